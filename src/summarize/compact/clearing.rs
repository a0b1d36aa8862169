//! Clearing old tool results: each is replaced by a line that says what it was and where it is stored.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    Conversation,
    pointer::{BY_TOOL, Pointer},
};
use crate::{
    error::{Error, Result},
    events::{self, EventKind, Status},
    model::{ItemId, Turn},
    store::MAX_TURNS,
    text::Tokens,
};

/// How much of its call a line quotes.
const MAX_CALL: Tokens = Tokens(24);
/// Replaces [`BY_TOOL`] for an agent that lacks `session_expand`.
const BY_RECAP: &str = ". recap has it:";

/// The lines that replace results in the first `covered` messages of a tail. They are stored, so that they never
/// change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Cleared {
    pub covered: usize,
    /// Each message's index in the tail, with a line for each of its outputs.
    messages: Vec<(usize, Vec<String>)>,
    line_tokens: Tokens,
    /// The tokens that clearing saves. They are not stored: how the provider counts may differ from call to call.
    #[serde(skip)]
    pub saved: Tokens,
}

/// The results that are to be cleared, before it is known where they will be stored.
pub(super) struct ClearingDraft {
    cleared: Cleared,
    cut: usize,
    /// The messages that it adds, all of which are stored.
    pub range: Range<usize>,
    outputs: Vec<MessageOutputs>,
}

/// The tool results of one message that are to be cleared.
struct MessageOutputs {
    /// The message's index in the body.
    at: usize,
    descriptions: Vec<String>,
    cost: Tokens,
}

/// The most that clearing the messages in `range` could save.
pub(super) fn max_saving(conversation: &Conversation, range: Range<usize>) -> Tokens {
    let outputs = |at| conversation.counted(at).outputs.iter().map(|output| output.cost).sum();
    range.map(|at| conversation.corrected_cost(at, outputs(at))).sum()
}

impl Cleared {
    /// Chooses further results to clear, oldest first, until `excess` more is saved in the tail from `cut`. The
    /// model has not seen the newest group's results, so those stay.
    pub fn draft(self, conversation: &Conversation, cut: usize, mut excess: Tokens) -> Option<ClearingDraft> {
        let range = cut + self.covered..conversation.newest_group();
        if max_saving(conversation, range.clone()) < excess {
            return None;
        }
        let turns: Vec<Turn> = range.clone().map(|at| conversation.turn(at).turn.clone()).collect();
        let mut calls = vec![Vec::new(); turns.len()];
        for event in events::read(&turns) {
            if let EventKind::Tool(call, outcome) = event.kind
                && outcome.status != Status::Pending
                && outcome.nth_result == calls[event.turn].len()
            {
                calls[event.turn].push((call.shown, outcome.status == Status::Failed));
            }
        }
        let furthest = Pointer { memory: conversation.input.session.memory_item(), position: MAX_TURNS };
        let mut outputs = Vec::new();
        for (at, calls) in range.clone().zip(calls) {
            let describe = |output: &super::counted::Output| {
                let (call, failed) =
                    calls.get(output.ordinal).map_or(("a tool", false), |(call, failed)| (call, *failed));
                let call = crate::text::single_line(call);
                let kind = if failed { "error" } else { "output" };
                format!("{} tokens of {kind} from {}", output.cost, MAX_CALL.clip(&call))
            };
            let described: Vec<_> = conversation.counted(at).outputs.iter().map(describe).collect();
            let lines = described.iter().map(|what| Tokens::of(&furthest.line(what))).sum();
            let cost = max_saving(conversation, at..at + 1);
            outputs.extend((cost > lines).then_some(MessageOutputs { at, descriptions: described, cost }));
            excess = excess - (cost - lines);
            if excess == Tokens::ZERO && conversation.pairing.may_cut[at + 1] {
                return Some(ClearingDraft { cleared: self, cut, range: range.start..at + 1, outputs });
            }
        }
        None
    }

    /// Puts the lines in place of the results in `tail`, the messages from `cut` on.
    pub fn apply(&self, conversation: &Conversation, cut: usize, tail: &mut [Box<RawValue>]) -> Result<()> {
        for (at, lines) in &self.messages {
            let mut message = tail[*at].get().to_owned();
            for (output, line) in conversation.counted(cut + at).outputs.iter().zip(lines).rev() {
                let holder = if conversation.recall_tools.expand { BY_TOOL } else { BY_RECAP };
                output.slot.fill(&mut message, &line.replace(BY_TOOL, holder));
            }
            tail[*at] = RawValue::from_string(message).map_err(Error::internal)?;
        }
        Ok(())
    }

    /// Checks a stored clearing against the tail from `cut`, and computes what it saves. Returns `None` unless each
    /// line finds its output: messages with equal turns may be in another format.
    pub fn matched_to(self, conversation: &Conversation, cut: usize) -> Option<Self> {
        let messages = || self.messages.iter().map(|(at, lines)| (cut + at, lines));
        let matches_outputs =
            messages().all(|(at, lines)| conversation.counted(at).outputs.len() == lines.len());
        let cost: Tokens = messages().map(|(at, _)| max_saving(conversation, at..at + 1)).sum();
        matches_outputs.then_some(Self { saved: cost - self.line_tokens, ..self })
    }
}

impl ClearingDraft {
    /// Writes the lines. `positions` says where in `memory` each message of the range is.
    pub fn finish(self, memory: &ItemId, positions: &[usize]) -> Cleared {
        let Self { mut cleared, cut, range, outputs } = self;
        for MessageOutputs { at, descriptions, cost } in outputs {
            let pointer = Pointer { memory: memory.clone(), position: positions[at - range.start] };
            let lines: Vec<_> = descriptions.iter().map(|what| pointer.line(what)).collect();
            let line_tokens = lines.iter().map(|line| Tokens::of(line)).sum();
            cleared.line_tokens += line_tokens;
            cleared.saved += cost - line_tokens;
            cleared.messages.push((at - cut, lines));
        }
        Cleared { covered: range.end - cut, ..cleared }
    }
}
