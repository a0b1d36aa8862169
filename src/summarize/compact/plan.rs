//! Choosing where to cut, and how much room the summary gets.

use std::ops::RangeInclusive;

use super::{
    Conversation,
    conversation::Exchange,
    summary_message::{self, SummaryMessage},
};
use crate::{
    engine::pinned,
    error::{Error, Result},
    store::MAX_TURNS,
    text::Tokens,
    transcript::Message,
};

/// The bounds on a summary's limit, which is a twentieth of the budget. A longer summary is no longer an overview.
const MAX_SUMMARY: RangeInclusive<usize> = 2000..=10_000;
/// A summary of this length is worth going past the target for, though never past the budget.
const USEFUL_SUMMARY: Tokens = Tokens(200);
/// The allowance for tokens that split where the summary meets the lines around it.
const JOIN_MARGIN: Tokens = Tokens(2);

/// Where to cut a list, and what its summary message holds.
pub(super) struct CutPlan {
    pub cut: usize,
    /// Whether the summary message quotes the last user turn, and the message that it answers.
    pub quotes: bool,
    pub quotes_answered: bool,
    /// The longest form of the note on where the evicted turns are; `None` if the message has no room for it.
    pub longest_whereabouts: Option<String>,
    /// A message of the newest group that is evicted for its size, and that size.
    pub too_large: Option<(usize, Tokens)>,
    /// The summary's budget, pinned text included.
    pub room: Tokens,
}

/// Chooses a [`CutPlan`], from what a summary message and a tail cost before the summary has a word.
pub(super) struct Planner<'a> {
    conversation: &'a Conversation,
    pinned: Tokens,
    has_request: bool,
    frames: FrameCosts,
    pub target: Tokens,
    /// The summary's share of the target.
    share: Tokens,
    max_summary: Tokens,
}

/// The cost of a list that is only a summary message, before the summary has a word.
#[derive(Clone, Copy)]
struct FrameCosts {
    plain: Tokens,
    /// With the last request quoted.
    quoting: Tokens,
    /// With the message that it answers quoted too.
    quoting_both: Tokens,
}

impl<'a> Planner<'a> {
    pub fn new(conversation: &'a Conversation, pins: &[String]) -> Self {
        let Exchange { request, answered } = conversation.exchange_before(conversation.len());
        let (request, answered) = (request.as_deref(), answered.as_deref());
        let pinned = Tokens::of(&pinned::block(pins));
        let frame_cost = |request, answered| {
            let text = SummaryMessage { request, answered, ..SummaryMessage::default() }.write();
            conversation.fixed + Message::FRAMING + Tokens::of(&text) + pinned + JOIN_MARGIN
        };
        let frames = FrameCosts {
            plain: frame_cost(None, None),
            quoting: frame_cost(request, None),
            quoting_both: frame_cost(request, answered),
        };
        let budget = conversation.budget;
        let asked = conversation.input.target_tokens.map(|target| conversation.scale.ours(target));
        let carried = conversation.carried.cost(conversation.len());
        let target = asked.unwrap_or(budget - (budget - frames.quoting - carried) / 2);
        let max_summary = Tokens((budget.0 / 20).clamp(*MAX_SUMMARY.start(), *MAX_SUMMARY.end()));
        let share = (target - conversation.fixed - carried) * 2 / 5;
        let share = share.min(max_summary).max(USEFUL_SUMMARY.min(budget / 5));
        Self { conversation, pinned, has_request: request.is_some(), frames, target, share, max_summary }
    }

    /// Keeps the longest tail that leaves the summary its share of the target; failing that the newest group, if
    /// the budget allows; failing that no tail. The last request is parted from what it answers only if the budget
    /// leaves no choice.
    pub fn plan(&self) -> Result<CutPlan> {
        let conversation = self.conversation;
        let FrameCosts { plain, quoting, quoting_both } = self.frames;
        let budget = conversation.budget;
        let end = conversation.len();
        let must_quote = conversation.must_quote();
        let needs = |cut, quoting| {
            conversation.cost_after_summary(cut) + if must_quote(cut) { quoting } else { plain }
        };
        // Without an earlier summary to shorten, a cut at 0 would evict nothing.
        let first = conversation.first_valid_cut().max(usize::from(conversation.earlier.is_none())).min(end);
        let cuts: Vec<_> = (first..end).filter(|cut| conversation.may_cut(*cut)).collect();

        // A quote is in every list until the user speaks again, so it must leave the work room.
        let may_quote_both = quoting_both > quoting && quoting_both - quoting <= (budget - quoting) / 3;
        let answered = conversation.last_request(end).and_then(|request| conversation.answered_by(request));
        let keeps_both = |cut: &usize| {
            if must_quote(*cut) { may_quote_both } else { answered.is_none_or(|at| *cut <= at) }
        };
        let together: Vec<_> = cuts.iter().copied().filter(keeps_both).collect();
        let least_summary = self.share.min(USEFUL_SUMMARY) / 2;
        let together = self.choose(&together, |cut| needs(cut, quoting_both), budget - least_summary);
        // Far past the target, a long tail would be compacted again at once.
        let is_last = |cut: &usize| {
            conversation.last_request(end) == Some(end - 1)
                || needs(*cut, quoting_both) + self.share <= budget * 9 / 10
        };
        let together = together.filter(|cut| (may_quote_both || answered.is_some()) && is_last(cut));
        let cut = together.or_else(|| self.choose(&cuts, |cut| needs(cut, quoting), budget)).unwrap_or(end);
        let quotes_answered = must_quote(cut) && may_quote_both && (together.is_some() || cut == end);
        let needed = needs(cut, if quotes_answered { quoting_both } else { quoting });
        if needed > budget {
            let newest = cuts.last().map_or(needed, |newest| needs(*newest, quoting));
            return Err(self.cannot_fit(needed.min(newest).min(conversation.tokens_before)));
        }

        let costs = (conversation.newest_group()..cut).map(|at| (at, conversation.counted(at).cost));
        let results = costs.filter(|(at, _)| conversation.counted(*at).shape.has_results());
        let too_large = results.max_by_key(|(_, cost)| *cost).filter(|(_, cost)| *cost > self.share);
        let memory = conversation.input.session.memory_item();
        let whereabouts =
            summary_message::whereabouts(&memory, MAX_TURNS, too_large.map(|(_, cost)| (MAX_TURNS, cost)));
        let pointing =
            SummaryMessage { whereabouts: Some(&whereabouts), ..SummaryMessage::default() }.write();
        let pointer = Tokens::of(&pointing) - Tokens::of(&SummaryMessage::default().write()) + JOIN_MARGIN;
        let pointer = if budget - needed >= pointer * 2 { pointer } else { Tokens::ZERO };
        let words = (self.target - needed).min(self.max_summary + pointer).max(self.share).max(pointer * 2);
        Ok(CutPlan {
            cut,
            quotes: self.has_request && must_quote(cut),
            quotes_answered,
            longest_whereabouts: (pointer > Tokens::ZERO).then_some(whereabouts),
            too_large,
            room: words.min(budget - needed) - pointer + self.pinned,
        })
    }

    /// Of `cuts`, the first that is on target, or else the last if it `needs` no more than `most`.
    fn choose(&self, cuts: &[usize], needs: impl Fn(usize) -> Tokens, most: Tokens) -> Option<usize> {
        let on_target = cuts.iter().copied().find(|cut| needs(*cut) + self.share <= self.target);
        // Anthropic wants a tool loop back with the thinking that opened it, which is worth the target.
        let is_whole = self.conversation.keeps_thinking();
        let roomy =
            |cut: &usize| is_whole(*cut) && needs(*cut) + self.share <= self.conversation.budget * 9 / 10;
        let whole = on_target.filter(|cut| is_whole(*cut)).or_else(|| cuts.iter().copied().rfind(roomy));
        whole.or(on_target).or(cuts.last().copied().filter(|cut| needs(*cut) <= most))
    }

    fn cannot_fit(&self, minimum: Tokens) -> Error {
        let minimum = self.conversation.scale.theirs(minimum);
        let budget = self.conversation.input.token_budget;
        let detail = format!(
            "the system messages, rule files, `system`, `tools`, `pinned` and the last user message need {minimum} \
             tokens, more than `token_budget` ({budget}); raise it or shorten them"
        );
        Error::cannot_fit(minimum.0, detail)
    }
}
