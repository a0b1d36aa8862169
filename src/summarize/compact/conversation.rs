//! A message list, counted, with the places where it may be cut.

use std::sync::{Arc, OnceLock};

use serde_json::value::RawValue;

use super::{CompactInput, Correction, Counts, Scale, counted::Counted, summary_message};
use crate::{
    error::{Error, Result},
    model::{Digest, Role},
    store::NewTurn,
    text::{Redactor, Tokens},
    transcript::{Block, Message, Pairing, Spelling, Unseen},
};

/// The assistant's turn between a summary and a user message, where roles must alternate.
const BRIDGE: &str = "[The conversation goes on.]";

/// A summary message that the client has sent back.
pub(super) struct Earlier {
    pub digest: Digest,
    /// Redacted.
    pub summary: String,
    request: Option<String>,
    answered: Option<String>,
}

struct Entry {
    counted: Arc<Counted>,
    /// If it was read to be counted.
    message: Option<Message>,
    turn: OnceLock<NewTurn>,
}

/// The list is the leading system messages, perhaps a summary message, and the body. Indices here
/// count within the body; a cut is the index of the first message kept. Costs are in recap's tokens.
pub struct Conversation {
    pub(super) input: CompactInput,
    pub(super) scale: Scale,
    pub(super) budget: Tokens,
    pub(super) tokens_before: Tokens,
    /// The cost of `system`, `tools`, the leading system messages and whatever else must last.
    pub(super) fixed: Tokens,
    pub(super) earlier: Option<Earlier>,
    pub(super) pairing: Pairing,
    pub(super) spelling: Spelling,
    redactor: Redactor,
    entries: Vec<Entry>,
    lead: usize,
    /// Where the body begins in the list.
    first: usize,
    /// At `n`: the cost of the body from `n` on.
    cost_from: Vec<Tokens>,
}

impl Conversation {
    pub(in crate::summarize) fn read(
        input: CompactInput,
        counts: &Counts,
        redactor: &Redactor,
    ) -> Result<Self> {
        let entries = counts.messages(&input.owner, &input.messages, input.forgives)?.into_iter();
        let entries: Vec<_> =
            entries.map(|(counted, message)| Entry { counted, message, turn: OnceLock::new() }).collect();
        let shapes = || entries.iter().map(|entry| &entry.counted.shape);
        let lead = shapes().take_while(|message| message.role == Role::System || message.lasts).count();
        // An empty message looks the same in several spellings.
        let newest = entries.iter().rposition(|entry| entry.counted.cost > Message::FRAMING);
        let spelling =
            input.messages.get(newest.unwrap_or(0)).map_or(Spelling::Common, |raw| Spelling::of(raw));

        let restart = shapes().rposition(restarts).unwrap_or(0);
        let cost = |(at, Entry { counted, .. }): (usize, &Entry)| {
            (if (lead..restart).contains(&at) { Tokens::ZERO } else { counted.cost }, counted.is_estimated)
        };
        let mut costs: Vec<_> = entries.iter().enumerate().map(cost).collect();
        let mut beside = beside_messages(&input, counts, spelling, &entries)?;
        let scale = match input.correction {
            Correction::Scaled(scale) => scale,
            Correction::Measured(measured) => {
                let too_many = || Error::invalid("`measured.messages` is more than there are `messages`");
                measured.correct(costs.get_mut(..measured.messages).ok_or_else(too_many)?, &mut beside)
            }
        };
        let mut cost_from = vec![Tokens::ZERO; entries.len() + 1];
        for at in (0..entries.len()).rev() {
            cost_from[at] = cost_from[at + 1] + costs[at].0;
        }
        let tokens_before = beside + scale.unseen + cost_from[0];

        let opening = input
            .messages
            .get(lead)
            .filter(|_| entries[lead].counted.is_request() || entries[lead].counted.is_summary);
        let opening = opening.and_then(|raw| Message::read_somehow(raw).typed());
        let earlier = opening.and_then(|text| {
            let pieces = summary_message::read(&text)?;
            Some(Earlier {
                digest: Digest::default().text(&text),
                summary: redactor.masked(pieces.summary),
                request: pieces.request.map(String::from),
                answered: pieces.answered.map(String::from),
            })
        });
        let is_bridge = |raw: &RawValue| Message::read_somehow(raw).words().as_deref() == Some(BRIDGE);
        let has_bridge =
            spelling.alternates() && input.messages.get(lead + 1).is_some_and(|raw| is_bridge(raw));
        let first = lead + if earlier.is_some() { 1 + usize::from(has_bridge) } else { 0 };
        Ok(Self {
            budget: scale.ours(input.token_budget),
            fixed: tokens_before - cost_from[lead],
            pairing: Pairing::of(shapes().skip(first)),
            cost_from: cost_from.split_off(first),
            redactor: redactor.clone(),
            input,
            scale,
            tokens_before,
            earlier,
            spelling,
            entries,
            lead,
            first,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len() - self.first
    }

    pub(super) fn at(&self, at: usize) -> &Counted {
        &self.entries[self.first + at].counted
    }

    fn body(&self) -> impl DoubleEndedIterator<Item = &Counted> + ExactSizeIterator {
        self.entries[self.first..].iter().map(|entry| &*entry.counted)
    }

    /// `place` counts in the whole list.
    fn message(&self, place: usize) -> Message {
        self.entries[place]
            .message
            .clone()
            .unwrap_or_else(|| Message::read_somehow(&self.input.messages[place]))
    }

    fn turn_in_list(&self, place: usize) -> &NewTurn {
        self.entries[place]
            .turn
            .get_or_init(|| NewTurn::redacted(self.message(place).into_turn(), &self.redactor))
    }

    /// The message as it would be stored.
    pub(super) fn turn(&self, at: usize) -> &NewTurn {
        self.turn_in_list(self.first + at)
    }

    pub(super) fn leading_turns(&self) -> impl Iterator<Item = &NewTurn> {
        (0..self.lead).map(|place| self.turn_in_list(place))
    }

    pub(super) fn fingerprint(&self, at: usize) -> i64 {
        *self.at(at).fingerprint.get_or_init(|| self.turn(at).fingerprint)
    }

    /// The index of the last user turn before `cut`; `None` if it is only quoted in the earlier summary, or absent.
    pub(super) fn last_request(&self, cut: usize) -> Option<usize> {
        self.body().take(cut).rposition(Counted::is_request)
    }

    /// The index of the assistant's words that the user turn at `request` answers.
    pub(super) fn answered_by(&self, request: usize) -> Option<usize> {
        let before = self
            .body()
            .take(request)
            .rposition(|message| !matches!(message.shape.role, Role::User | Role::System));
        before.filter(|at| self.at(*at).shape.role == Role::Assistant && self.at(*at).has_words)
    }

    /// What the user last typed before `cut`, and what that answered.
    pub(super) fn exchange_before(&self, cut: usize) -> [Option<String>; 2] {
        let words = |at: usize| self.message(self.first + at).words();
        match (self.last_request(cut), &self.earlier) {
            (Some(request), _) => {
                let answered = self.answered_by(request).and_then(words);
                [words(request), answered.filter(|words| summary_message::is_quotable(words))]
            }
            (None, Some(earlier)) => [earlier.request.clone(), earlier.answered.clone()],
            (None, None) => [None, None],
        }
    }

    /// Whether the last user turn is lost at `cut` unless the summary message quotes it.
    pub(super) fn must_quote(&self) -> impl Fn(usize) -> bool + use<> {
        let last = self.last_request(self.len());
        move |cut| last.is_none_or(|last| last < cut)
    }

    /// Whether a tail from a cut starts the current tool loop with thinking, if the loop has any.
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
        let rival = self.body().rposition(|message| message.is_summary || restarts(&message.shape));
        orphans.iter().chain(unanswered).chain(&rival).max().map_or(0, |broken| broken + 1)
    }

    /// Whether a tail may follow the summary message from `cut` on. Only an image or a file, which
    /// no quote can stand for, is worth a bridge.
    pub(super) fn may_cut(&self, cut: usize) -> bool {
        self.pairing.may_cut[cut] && (!self.needs_bridge(cut) || self.at(cut).is_estimated)
    }

    fn needs_bridge(&self, cut: usize) -> bool {
        self.spelling.alternates() && cut < self.len() && self.at(cut).shape.role == Role::User
    }

    /// Of all that follows the summary message.
    pub(super) fn cost_after_summary(&self, cut: usize) -> Tokens {
        let bridge =
            if self.needs_bridge(cut) { Message::FRAMING + Tokens::of(BRIDGE) } else { Tokens::ZERO };
        bridge + self.tail_cost(cut)
    }

    /// What a `part` of the message at `at` costs, if the provider's count has changed the whole's.
    pub(super) fn corrected(&self, at: usize, part: Tokens) -> Tokens {
        part * (self.cost_from[at] - self.cost_from[at + 1]).0 / self.at(at).cost.0.max(1)
    }

    pub(super) fn newest_group(&self) -> usize {
        (0..self.len()).rfind(|at| self.pairing.may_cut[*at]).unwrap_or(0)
    }

    pub(super) fn tail_cost(&self, cut: usize) -> Tokens {
        self.cost_from[cut]
    }

    pub(super) fn total(&self, summary_message: &str, cut: usize) -> Tokens {
        self.fixed + Message::FRAMING + Tokens::of(summary_message) + self.cost_after_summary(cut)
    }

    /// What was wrong with the list as it came, or is left open by cutting it at `cut`.
    pub(super) fn warnings(&self, cut: Option<usize>) -> Vec<String> {
        let fate = if cut.is_some() { "; it was summarized" } else { "" };
        let broken = [
            (&self.pairing.orphans, "a tool result without its call"),
            (&self.pairing.unanswered, "a tool call without its result"),
        ];
        let broken =
            broken.into_iter().flat_map(|(found, what)| found.iter().take(20).map(move |at| (at, what)));
        let mut warnings: Vec<_> =
            broken.map(|(at, what)| format!("messages[{}] has {what}{fate}", self.first + at)).collect();
        if let Some(waiting) =
            self.pairing.waiting_from.filter(|waiting| cut.is_some_and(|cut| cut > *waiting))
        {
            let place = self.first + waiting;
            warnings.push(format!("the call in messages[{place}] did not fit and was summarized; do not send its result as a tool result"));
        }
        warnings
    }

    /// The leading system messages, a summary message with its cut, and the tail, exactly as received.
    /// Without a summary, the whole list.
    pub(super) fn list(&self, summary: Option<(&str, usize)>) -> Result<Vec<Box<RawValue>>> {
        let received = self.input.unrepaired.as_ref().unwrap_or(&self.input.messages);
        let Some(((text, cut), newest)) = summary.zip(received.last()) else { return Ok(received.clone()) };
        let tail = self.first + cut;
        let lasting = (self.lead..tail).filter(|place| self.entries[*place].counted.lasting > Tokens::ZERO);
        let lasting: Vec<_> = lasting.map(|place| &*self.input.messages[place]).collect();
        let summary = self.spelling.summary(text, &lasting, newest)?;
        Ok(received[..self.lead]
            .iter()
            .cloned()
            .chain(summary)
            .chain(self.needs_bridge(cut).then(|| self.spelling.reply(BRIDGE)).transpose()?)
            .chain(received[tail..].iter().cloned())
            .collect())
    }
}

fn restarts(message: &Message) -> bool {
    message.blocks.contains(&Block::Unseen(Unseen::Restart))
}

/// All that no cut can remove, but for the leading messages.
fn beside_messages(
    input: &CompactInput,
    counts: &Counts,
    spelling: Spelling,
    entries: &[Entry],
) -> Result<Tokens> {
    let preamble = counts.preamble(&input.owner, [input.system.as_deref(), input.tools.as_deref()])?;
    let is_called = |tool: &str| {
        let mut blocks = entries.iter().flat_map(|entry| &entry.counted.shape.blocks);
        blocks.any(|block| matches!(block, Block::Call { name, .. } if name == tool))
    };
    let found = preamble.deferred.iter().filter(|(tool, _)| is_called(tool)).map(|(_, cost)| *cost);
    let instructions = input.messages.last().and_then(|newest| spelling.instructions(newest));
    let lasting = entries.iter().map(|entry| entry.counted.lasting);
    Ok(preamble.cost + found.chain(lasting).chain(instructions.as_deref().map(Tokens::of)).sum())
}
