//! Notices: the events that are neither words nor calls.

/// What a harness reports, often in the user's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notice<'a> {
    /// A system prompt, or a project's permanent instructions.
    Instructions(&'a str),
    /// A summary of earlier turns, as a harness or recap has written it.
    Summary(&'a str),
    Interrupted,
    /// A simulated user has ended the conversation.
    HungUp,
    /// The model could not be called.
    Failure(&'a str),
    /// The turns from this index on were rolled back.
    RolledBackTo(usize),
    Other,
}
