//! Agent notes: the titles, recaps and compaction summaries that an agent's own model wrote about its session.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AgentNote {
    pub kind: NoteKind,
    pub text: String,
    /// How many turns there were when it was written.
    pub turns_before: usize,
}

/// A `recap` is for a user who comes back; a `compaction` took the place of the earlier turns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NoteKind {
    Title,
    Recap,
    Compaction,
}

impl AgentNote {
    /// Adds the note to `notes` unless it is there, and drops the oldest notes beyond what a request can carry.
    pub fn add_to(self, notes: &mut Vec<Self>) {
        const MAX_NOTES: usize = 100;
        const MAX_NOTE_CHARS: usize = 30_000;
        let text = crate::text::clip(self.text.trim(), MAX_NOTE_CHARS).into_owned();
        if !text.is_empty() && !notes.iter().any(|note| note.kind == self.kind && note.text == text) {
            notes.push(Self { text, ..self });
            notes.drain(..notes.len().saturating_sub(MAX_NOTES));
        }
    }
}
