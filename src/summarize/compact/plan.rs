//! Choosing where to cut, and how much room the summary gets.

use super::{Conversation, summary_message};
use crate::{
    engine::pinned,
    error::{Error, Result},
    text::Tokens,
    transcript::Message,
};

/// A summary longer than this is no longer a map.
const LONGEST_SUMMARY: Tokens = Tokens(2000);
/// Worth going past the target for, though never past the budget.
const USEFUL_SUMMARY: Tokens = Tokens(200);
/// Tokens can split where the summary meets the lines around it.
const SEAMS: Tokens = Tokens(2);

pub(super) struct Plan {
    pub cut: usize,
    /// Whether the summary message quotes the last user turn.
    pub quotes: bool,
    /// For the summary, pinned text included.
    pub room: Tokens,
}

/// The longest tail that leaves the summary its share of the target; failing that the newest
/// group, if the budget allows; failing that no tail.
pub(super) fn plan(conversation: &Conversation, pins: &[String]) -> Result<Plan> {
    let budget = conversation.input.token_budget;
    let target = conversation.input.target_tokens.unwrap_or(budget / 2);
    let end = conversation.len();
    let request = conversation.request_before(end);
    let must_quote = conversation.must_quote();
    let pinned = Tokens::of(&pinned::block(pins));
    let frame = |quote| {
        conversation.fixed
            + Message::FRAMING
            + Tokens::of(&summary_message::write("", quote))
            + pinned
            + SEAMS
    };
    let (plain, quoting) = (frame(None), frame(request.as_deref()));
    let needs = |cut| conversation.tail_cost(cut) + if must_quote(cut) { quoting } else { plain };

    // Without an earlier summary to shorten, a cut at 0 would evict nothing.
    let first = conversation.first_valid_cut().max(usize::from(conversation.earlier.is_none())).min(end);
    let cuts: Vec<_> = (first..end).filter(|cut| conversation.pairing.may_cut[*cut]).collect();
    let share =
        ((target - conversation.fixed) * 2 / 5).min(LONGEST_SUMMARY).max(USEFUL_SUMMARY.min(budget / 5));
    let on_target = cuts.iter().copied().find(|cut| needs(*cut) + share <= target);
    // Anthropic wants a tool loop back with the thinking that opened it, which is worth the target.
    let is_whole = conversation.keeps_thinking();
    let roomy = |cut: &usize| is_whole(*cut) && needs(*cut) + share <= budget * 9 / 10;
    let on_target = match on_target {
        Some(cut) if is_whole(cut) => Some(cut),
        _ => cuts.iter().copied().rfind(roomy).or(on_target),
    };
    let newest = cuts.last().copied().filter(|cut| needs(*cut) <= budget);
    let cut = on_target.or(newest).unwrap_or(end);
    if needs(cut) > budget {
        let minimum = cuts
            .last()
            .map_or(needs(end), |newest| needs(*newest).min(needs(end)))
            .min(conversation.tokens_before);
        let detail = format!(
            "the system messages, `system`, `tools`, `pinned` and the last user message need {minimum} tokens, \
             more than `token_budget` ({budget}); raise it or shorten them"
        );
        return Err(Error::cannot_fit(minimum.0, detail));
    }
    let words = (target - needs(cut)).min(LONGEST_SUMMARY).max(share).min(budget - needs(cut));
    Ok(Plan { cut, quotes: request.is_some() && must_quote(cut), room: words + pinned })
}
