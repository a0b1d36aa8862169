//! The parts of a turn: text, attachments, tool calls and results. A part is a range of the turn's text, so the
//! text is kept, masked and erased once.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A range of a turn's text: its kind, and the bytes at which it starts and ends. The database and exports hold
/// it as this tuple.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part(pub PartKind, pub usize, pub usize);

/// What a [`Part`] holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PartKind {
    Text,
    Attachment,
    /// A tool call, with its id and its tool's name. The range is the arguments.
    Call(Option<String>, String),
    /// A tool result, with its call's id, and whether its sender flagged it as failed.
    Result(Option<String>, bool),
    /// This many earlier user turns were rolled back, with all that followed them. The range is empty.
    TakesBack(usize),
}

/// A part as the API shows and takes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
#[schema(as = Part)]
pub enum ShownPart {
    Text {
        text: String,
    },
    /// A placeholder for an image or a file.
    Attachment {
        text: String,
    },
    Call {
        id: Option<String>,
        name: String,
        arguments: String,
    },
    Result {
        call_id: Option<String>,
        text: String,
        #[serde(default)]
        is_error: bool,
    },
}

impl Part {
    pub fn new(kind: PartKind, range: Range<usize>) -> Self {
        Self(kind, range.start, range.end)
    }

    pub fn kind(&self) -> &PartKind {
        let Self(kind, ..) = self;
        kind
    }

    /// The part's slice of `text`, or what is left of it if `text` was cut.
    pub fn of<'t>(&self, text: &'t str) -> &'t str {
        let Self(_, start, end) = *self;
        text.get(start..end.min(text.len())).unwrap_or_default()
    }

    pub fn shown(&self, text: &str) -> Option<ShownPart> {
        let Self(kind, start, _) = self;
        let text = (*start <= text.len()).then(|| self.of(text).to_owned())?;
        Some(match kind.clone() {
            PartKind::Text => ShownPart::Text { text },
            PartKind::Attachment => ShownPart::Attachment { text },
            PartKind::Call(id, name) => ShownPart::Call { id, name, arguments: text },
            PartKind::Result(call_id, is_error) => ShownPart::Result { call_id, text, is_error },
            PartKind::TakesBack(_) => return None,
        })
    }
}

/// Moves `parts` along with a text in which `replaced`, sorted and apart, became `length` bytes each.
pub(super) fn shift_ranges(parts: &mut [Part], replaced: &[Range<usize>], length: usize) {
    let mut removed = vec![0];
    replaced.iter().for_each(|range| removed.push(removed[removed.len() - 1] + range.len()));
    // A part that begins or ends within a replaced range gets all of the replacement.
    let moved = |at: usize, is_end: bool| {
        let before = replaced.partition_point(|range| range.end <= at);
        let within = replaced.get(before).filter(|range| range.start < at);
        let at = within.map_or(at, |range| range.start + usize::from(is_end) * length);
        at + before * length - removed[before]
    };
    for Part(_, start, end) in parts {
        (*start, *end) = (moved(*start, false), moved(*end, true));
    }
}
