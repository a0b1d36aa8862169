//! The event type: a message, a notice or a tool call with its outcome.

use std::borrow::Cow;

use super::{Call, Notice, Outcome};
use crate::model::Role;

/// One thing that happened in a turn.
#[derive(Debug)]
pub struct Event<'a> {
    /// The turn that shows it. For a tool that is its result's, if it has one.
    pub turn: usize,
    pub kind: EventKind<'a>,
}

/// What an [`Event`] is.
#[derive(Debug)]
pub enum EventKind<'a> {
    /// The speaker's own words. A user's are without what they quoted or pasted.
    Said(Role, Cow<'a, str>),
    /// A user's message that has no words of their own.
    Pasted(&'a str),
    Notice(Notice<'a>),
    Tool(Box<Call>, Outcome<'a>),
}
