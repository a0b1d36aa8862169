//! The message list of a compaction: its token counts, and where it may be cut.

use std::sync::{Arc, OnceLock};

use super::{
    CompactInput, Correction, CountCache, TokenScale,
    carried::{self, Carried},
    counted::CountedMessage,
    earlier::EarlierSummary,
    scale::MessageCost,
    summary_message::{self, RecallTools},
};
use crate::{
    error::{Error, Result},
    model::Role,
    store::NewTurn,
    text::{Redactor, Tokens},
    transcript::{Block, Message, MessageFormat, Pairing, Unseen},
};

/// The assistant's turn between a summary and a user message, where roles must alternate.
pub(super) const BRIDGE: &str = "[The conversation goes on.]";

/// One message of the list.
struct Entry {
    counted: Arc<CountedMessage>,
    /// The parsed message, unless its counts came from the cache.
    message: Option<Message>,
    turn: OnceLock<NewTurn>,
}

/// A counted message list. It has the leading system messages, perhaps a summary message with what it carries, and
/// the body. A `list_index` counts in the whole list, and other indices within the body; a cut is the index of the
/// first message kept. Costs are in recap's tokens.
pub struct Conversation {
    pub(super) input: CompactInput,
    pub(super) scale: TokenScale,
    pub(super) budget: Tokens,
    pub(super) tokens_before: Tokens,
    /// The cost of `system`, `tools`, the leading system messages and whatever else must last.
    pub(super) fixed: Tokens,
    pub(super) earlier: Option<EarlierSummary>,
    pub(super) pairing: Pairing,
    pub(super) format: MessageFormat,
    pub(super) carried: Carried,
    pub(super) recall_tools: RecallTools,
    /// Whether a user's message may never follow another. If the client's never do, its server may insist.
    alternates: bool,
    redactor: Redactor,
    entries: Vec<Entry>,
    /// How many leading system messages there are.
    pub(super) leading_count: usize,
    /// Where the body begins in the list.
    pub(super) body_start: usize,
    /// At `n`: the cost of the body from `n` on.
    cost_from: Vec<Tokens>,
}

/// The two messages that a summary message may quote.
pub(super) struct Exchange {
    /// What the user last typed.
    pub request: Option<String>,
    /// The assistant's words that `request` answers.
    pub answered: Option<String>,
}

impl Conversation {
    pub(in crate::summarize) fn read(
        input: CompactInput,
        counts: &CountCache,
        redactor: &Redactor,
    ) -> Result<Self> {
        let entries = counts.messages(&input.owner, &input.messages, input.is_proxied)?.into_iter();
        let entries: Vec<_> =
            entries.map(|(counted, message)| Entry { counted, message, turn: OnceLock::new() }).collect();
        let shapes = || entries.iter().map(|entry| &entry.counted.shape);
        let leading_count = shapes()
            .take_while(|message| message.role == Role::System || message.survives_compaction)
            .count();
        // An empty message looks the same in several formats.
        let newest = entries.iter().rposition(|entry| entry.counted.cost > Message::FRAMING);
        let format = input
            .messages
            .get(newest.unwrap_or(0))
            .map_or(MessageFormat::Common, |raw| MessageFormat::of(raw));

        let restart = shapes().rposition(restarts).unwrap_or(0);
        let cost = |(at, Entry { counted, .. }): (usize, &Entry)| MessageCost {
            tokens: if (leading_count..restart).contains(&at) { Tokens::ZERO } else { counted.cost },
            is_estimated: counted.is_estimated,
        };
        let mut costs: Vec<_> = entries.iter().enumerate().map(cost).collect();
        let mut overhead = overhead_cost(&input, counts, format, &entries)?;
        // Not corrected, so that what is carried does not change with each count of the provider's.
        let room =
            input.token_budget - overhead - costs[..leading_count].iter().map(|cost| cost.tokens).sum();
        let scale = match input.correction {
            Correction::Scaled(scale) => scale,
            Correction::Measured(measured) => {
                let too_many = || Error::invalid("`measured.messages` is more than there are `messages`");
                measured.correct(costs.get_mut(..measured.messages).ok_or_else(too_many)?, &mut overhead)
            }
        };
        let mut cost_from = vec![Tokens::ZERO; entries.len() + 1];
        for at in (0..entries.len()).rev() {
            cost_from[at] = cost_from[at + 1] + costs[at].tokens;
        }
        let tokens_before = overhead + scale.unseen + cost_from[0];

        let words = |list_index: usize| Message::parse_lenient(&input.messages[list_index]).words();
        let opens = |entry: &&Entry| entry.counted.is_request || entry.counted.is_summary;
        let earlier = entries
            .get(leading_count)
            .filter(opens)
            .and_then(|_| EarlierSummary::read(&words(leading_count)?, redactor));
        let mut body_start = leading_count;
        let mut carried = Vec::new();
        let entries_of = |list_index: usize, first_cut, is_opening| {
            let carriables = entries[list_index].counted.carriables.iter().cloned();
            carriables.map(move |carriable| carried::Entry::new(carriable, list_index, first_cut, is_opening))
        };
        let role = |list_index: usize| entries.get(list_index).map(|entry| entry.counted.shape.role);
        if let Some(earlier) = &earlier {
            carried.extend(earlier.entries(leading_count));
            body_start += 1;
            for is_opening in earlier.messages() {
                if role(body_start) == Some(Role::System) {
                    carried.extend(entries_of(body_start, 0, is_opening));
                    body_start += 1;
                }
            }
            body_start += usize::from(
                role(body_start) == Some(Role::Assistant) && words(body_start).as_deref() == Some(BRIDGE),
            );
        }
        let first_answer =
            (body_start..entries.len()).find(|list_index| role(*list_index) == Some(Role::Assistant));
        for list_index in body_start..entries.len() {
            let is_opening = earlier.is_none() && first_answer.is_none_or(|answer| list_index < answer);
            carried.extend(entries_of(list_index, list_index + 1 - body_start, is_opening));
        }
        let is_request: Vec<_> = entries[body_start..].iter().map(|entry| entry.counted.is_request).collect();
        let speakers: Vec<_> =
            shapes().map(|message| message.role).filter(|role| *role != Role::System).collect();
        Ok(Self {
            budget: scale.ours(input.token_budget),
            fixed: tokens_before - cost_from[leading_count],
            pairing: Pairing::of(shapes().skip(body_start)),
            cost_from: cost_from.split_off(body_start),
            carried: Carried::select(carried, &is_request, room),
            recall_tools: recall_tools(&input, leading_count),
            alternates: format.alternates() || !speakers.windows(2).any(|pair| pair == [Role::User; 2]),
            redactor: redactor.clone(),
            input,
            scale,
            tokens_before,
            earlier,
            format,
            entries,
            leading_count,
            body_start,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len() - self.body_start
    }

    pub(super) fn counted(&self, at: usize) -> &CountedMessage {
        self.counted_in_list(self.body_start + at)
    }

    pub(super) fn counted_in_list(&self, list_index: usize) -> &CountedMessage {
        &self.entries[list_index].counted
    }

    fn body(&self) -> impl DoubleEndedIterator<Item = &CountedMessage> + ExactSizeIterator {
        self.entries[self.body_start..].iter().map(|entry| &*entry.counted)
    }

    pub(super) fn message_in_list(&self, list_index: usize) -> Message {
        self.entries[list_index]
            .message
            .clone()
            .unwrap_or_else(|| Message::parse_lenient(&self.input.messages[list_index]))
    }

    fn turn_in_list(&self, list_index: usize) -> &NewTurn {
        self.entries[list_index]
            .turn
            .get_or_init(|| NewTurn::redacted(self.message_in_list(list_index).into_turn(), &self.redactor))
    }

    /// The message at `at`, as it would be stored.
    pub(super) fn turn(&self, at: usize) -> &NewTurn {
        self.turn_in_list(self.body_start + at)
    }

    pub(super) fn leading_turns(&self) -> impl Iterator<Item = &NewTurn> {
        (0..self.leading_count).map(|list_index| self.turn_in_list(list_index))
    }

    pub(super) fn fingerprint(&self, at: usize) -> i64 {
        *self.counted(at).fingerprint.get_or_init(|| self.turn(at).fingerprint)
    }

    /// The index of the last user turn before `cut`; `None` if it is only quoted in the earlier summary, or absent.
    pub(super) fn last_request(&self, cut: usize) -> Option<usize> {
        self.body().take(cut).rposition(|message| message.is_request)
    }

    /// The index of the assistant's words that the user turn at `request` answers.
    pub(super) fn answered_by(&self, request: usize) -> Option<usize> {
        let before = self
            .body()
            .take(request)
            .rposition(|message| !matches!(message.shape.role, Role::User | Role::System));
        before.filter(|at| self.counted(*at).shape.role == Role::Assistant && self.counted(*at).has_words)
    }

    /// What the user last typed before `cut`, and what that answered.
    pub(super) fn exchange_before(&self, cut: usize) -> Exchange {
        let words = |at: usize| self.message_in_list(self.body_start + at).words();
        match (self.last_request(cut), &self.earlier) {
            (Some(request), _) => {
                let answered = self.answered_by(request).and_then(words);
                Exchange {
                    request: carried::typed_in(&self.message_in_list(self.body_start + request)),
                    answered: answered.filter(|words| summary_message::is_quotable(words)),
                }
            }
            (None, Some(earlier)) => {
                Exchange { request: earlier.request.clone(), answered: earlier.answered.clone() }
            }
            (None, None) => Exchange { request: None, answered: None },
        }
    }

    /// Returns a test of whether the last user turn is lost at a cut unless the summary message quotes it.
    pub(super) fn must_quote(&self) -> impl Fn(usize) -> bool + use<> {
        let last = self.last_request(self.len());
        move |cut| last.is_none_or(|last| last < cut)
    }

    /// Returns a test of whether the tail from a cut starts the current tool loop with thinking, if the loop has
    /// any.
    pub(super) fn keeps_thinking(&self) -> impl Fn(usize) -> bool {
        let thinks = |at: usize| {
            let message = self.body().nth(at).map(|message| &message.shape);
            message.is_some_and(|message| {
                !message.is_item && matches!(message.blocks.first(), Some(Block::Reasoning(_)))
            })
        };
        let opening = self.last_request(self.len()).map_or(0, |request| request + 1);
        let has_thinking = thinks(opening);
        move |cut| !has_thinking || cut <= opening || thinks(cut)
    }

    /// The earliest cut that leaves no broken pair, no second summary and nothing that would hide
    /// the summary in the tail.
    pub(super) fn first_valid_cut(&self) -> usize {
        let Pairing { orphans, unanswered, .. } = &self.pairing;
        let conflicting = self.body().rposition(|message| message.is_summary || restarts(&message.shape));
        orphans.iter().chain(unanswered).chain(&conflicting).max().map_or(0, |broken| broken + 1)
    }

    /// Whether a tail may follow the summary message from `cut` on. Only an image or a file, which
    /// no quote can stand for, is worth a bridge.
    pub(super) fn may_cut(&self, cut: usize) -> bool {
        self.pairing.may_cut[cut] && (!self.needs_bridge(cut) || self.counted(cut).is_estimated)
    }

    /// Whether [`BRIDGE`] must precede the tail from `cut`: where roles alternate, and after a carried system
    /// message, to which Anthropic also wants an answer.
    pub(super) fn needs_bridge(&self, cut: usize) -> bool {
        (self.alternates || self.carried.has_messages(cut))
            && cut < self.len()
            && self.counted(cut).shape.role == Role::User
    }

    /// The cost of what is carried, the bridge and the tail: all that follows the summary message as it is stored.
    pub(super) fn cost_after_summary(&self, cut: usize) -> Tokens {
        let bridge =
            if self.needs_bridge(cut) { Message::FRAMING + Tokens::of(BRIDGE) } else { Tokens::ZERO };
        self.carried.cost(cut) + bridge + self.tail_cost(cut)
    }

    /// Scales the cost of a `part` of the message at `at`, as the provider's count has scaled that of the whole
    /// message.
    pub(super) fn corrected_cost(&self, at: usize, part: Tokens) -> Tokens {
        part * (self.cost_from[at] - self.cost_from[at + 1]).0 / self.counted(at).cost.0.max(1)
    }

    /// The index of the last message at which a tail may start. Calls and their results form one group.
    pub(super) fn newest_group(&self) -> usize {
        (0..self.len()).rfind(|at| self.pairing.may_cut[*at]).unwrap_or(0)
    }

    pub(super) fn tail_cost(&self, cut: usize) -> Tokens {
        self.cost_from[cut]
    }

    /// The cost of the whole list, with this summary message and `cut`.
    pub(super) fn total(&self, summary_message: &str, cut: usize) -> Tokens {
        self.fixed + Message::FRAMING + Tokens::of(summary_message) + self.cost_after_summary(cut)
    }

    /// What was wrong with the list as it came, or is left open by cutting it at `cut`.
    pub(super) fn warnings(&self, cut: Option<usize>) -> Vec<String> {
        let suffix = if cut.is_some() { "; it was summarized" } else { "" };
        let broken = [
            (&self.pairing.orphans, "a tool result without its call"),
            (&self.pairing.unanswered, "a tool call without its result"),
        ];
        let broken =
            broken.into_iter().flat_map(|(found, what)| found.iter().take(20).map(move |at| (at, what)));
        let mut warnings: Vec<_> = broken
            .map(|(at, what)| format!("messages[{}] has {what}{suffix}", self.body_start + at))
            .collect();
        if let Some(waiting) =
            self.pairing.waiting_from.filter(|waiting| cut.is_some_and(|cut| cut > *waiting))
        {
            let list_index = self.body_start + waiting;
            warnings.push(format!("the call in messages[{list_index}] did not fit and was summarized; do not send its result as a tool result"));
        }
        warnings
    }

    /// The part of `total`, the cost of a list with this `cut`, that no provider can count for much less.
    pub(super) fn certain_cost(&self, total: Tokens, cut: usize) -> Tokens {
        let estimates =
            self.body().skip(cut).filter(|message| message.is_estimated).map(|message| message.cost);
        // Providers write a tool's schema in fewer tokens than its JSON has.
        total - estimates.sum() - self.fixed / 2
    }
}

/// Finds which of recap's tools the agent has. A caller that does not say which tools it has may have any. Codex
/// lists its own in a leading item.
fn recall_tools(input: &CompactInput, leading_count: usize) -> RecallTools {
    let is_unknown = input.tools.is_none() && !input.is_proxied;
    let lists =
        input.messages[..leading_count].iter().filter(|message| message.get().contains("additional_tools"));
    let lists: Vec<_> = lists.chain(&input.tools).collect();
    let has = |name_end: &str| is_unknown || lists.iter().any(|list| list.get().contains(name_end));
    RecallTools { search: has("session_search\""), expand: has("session_expand\"") }
}

fn restarts(message: &Message) -> bool {
    message.blocks.contains(&Block::Unseen(Unseen::Restart))
}

/// The cost of all that no cut can remove, apart from the leading messages.
fn overhead_cost(
    input: &CompactInput,
    counts: &CountCache,
    format: MessageFormat,
    entries: &[Entry],
) -> Result<Tokens> {
    let preamble = counts.preamble(&input.owner, input.system.as_deref(), input.tools.as_deref())?;
    let is_called = |tool: &str| {
        let mut blocks = entries.iter().flat_map(|entry| &entry.counted.shape.blocks);
        blocks.any(|block| matches!(block, Block::Call { name, .. } if name == tool))
    };
    let found = preamble.deferred.iter().filter(|(tool, _)| is_called(tool)).map(|(_, cost)| *cost);
    let instructions = input.messages.last().and_then(|newest| format.instructions(newest));
    let lasting = entries.iter().map(|entry| entry.counted.lasting);
    Ok(preamble.cost + found.chain(lasting).chain(instructions.as_deref().map(Tokens::of)).sum())
}
