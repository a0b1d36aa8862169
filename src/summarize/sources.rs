//! The sources behind the routes: each turns a request into redacted material.

use std::marker::PhantomData;

use serde_json::value::RawValue;

use super::{
    CompactInput, FoldInput, RunInput, Source,
    compact::{Conversation, CountCache},
    rolling::Evicted,
    run::Steps,
};
use crate::{error::Result, store::NewTurn, text::Redactor, transcript::Message};

pub(crate) fn json_bytes(values: &[Box<RawValue>]) -> usize {
    values.iter().map(|value| value.get().len()).sum()
}

/// Parses and redacts a request's `turns`.
pub(crate) fn read_turns(values: &[Box<RawValue>], redactor: &Redactor) -> Result<Vec<NewTurn>> {
    let read = |(at, value): (usize, &RawValue)| {
        Ok(NewTurn::redacted(Message::read(value, format!("turns[{at}]"))?.into_turn(), redactor))
    };
    values.iter().map(AsRef::as_ref).enumerate().map(read).collect()
}

/// The source for a stored session, whose turns are redacted already. `T` names the session and says what is wanted
/// of it.
pub struct StoredSession<T>(pub(crate) PhantomData<fn(T)>);

impl<T: Send + 'static> Source for StoredSession<T> {
    type Input = T;
    type Material = T;

    fn size(_: &T) -> usize {
        0
    }

    fn render(&self, input: T, _: &Redactor) -> Result<T> {
        Ok(input)
    }
}

/// The source for turns that have left an agent's context.
pub struct FoldedTurns;

impl Source for FoldedTurns {
    type Input = FoldInput;
    type Material = Evicted;

    fn size(input: &FoldInput) -> usize {
        json_bytes(&input.turns) + input.previous_summary.as_ref().map_or(0, String::len)
    }

    fn render(&self, mut input: FoldInput, redactor: &Redactor) -> Result<Evicted> {
        let turns = read_turns(&std::mem::take(&mut input.turns), redactor)?;
        let previous = redactor.masked(input.previous_summary.as_deref().unwrap_or_default());
        Ok(Evicted { input, previous, turns })
    }
}

/// The source for an agent's whole message list.
#[derive(Default)]
pub struct MessageList(CountCache);

impl Source for MessageList {
    type Input = CompactInput;
    type Material = Conversation;

    fn size(input: &CompactInput) -> usize {
        json_bytes(&input.messages)
            + input.pinned.iter().flatten().map(String::len).sum::<usize>()
            + input.system.iter().chain(&input.tools).map(|raw| raw.get().len()).sum::<usize>()
    }

    fn render(&self, input: CompactInput, redactor: &Redactor) -> Result<Conversation> {
        Conversation::read(input, &self.0, redactor)
    }
}

/// The source for the steps of an agent's run.
pub struct RunSteps;

impl Source for RunSteps {
    type Input = RunInput;
    type Material = Steps;

    fn size(input: &RunInput) -> usize {
        input.trajectory.get().len()
    }

    fn render(&self, input: RunInput, redactor: &Redactor) -> Result<Steps> {
        Steps::read(input, redactor)
    }
}
