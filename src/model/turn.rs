//! Turns, which are messages as recap stores them, and spans of turns.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Part, PartKind, Role, ShownPart, marks, part};
use crate::{
    error::{Error, Result},
    model::{Digest, Period, Time},
    text::{MASK, Redactor, head},
};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Turn {
    pub role: Role,
    /// The speaker, or the tool that answered.
    pub name: Option<String>,
    /// Whole, with tool arguments and results. An image or file is a short placeholder.
    pub text: String,
    /// The tools that this turn calls.
    pub tools: Vec<String>,
    pub timestamp: Option<Time>,
    /// In the order of the message.
    #[serde(skip)]
    pub parts: Vec<Part>,
}

/// A turn as the database, an export and an import hold it.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct PackedTurn {
    pub role: Role,
    pub name: Option<String>,
    pub text: String,
    #[serde(default)]
    pub tools: Vec<String>,
    pub timestamp: Option<Time>,
    /// Each as its kind and its range of bytes. Absent where the marks in `text` say it all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Value>>)]
    pub parts: Option<Vec<Part>>,
}

impl From<Turn> for PackedTurn {
    fn from(turn: Turn) -> Self {
        let parts = turn.needs_stored_parts().then_some(turn.parts);
        Self {
            role: turn.role,
            name: turn.name,
            text: turn.text,
            tools: turn.tools,
            timestamp: turn.timestamp,
            parts,
        }
    }
}

impl From<PackedTurn> for Turn {
    fn from(PackedTurn { role, name, text, tools, timestamp, parts }: PackedTurn) -> Self {
        Self {
            parts: parts.unwrap_or_else(|| marks::parse(role, &text, &tools)),
            role,
            name,
            text,
            tools,
            timestamp,
        }
    }
}

impl PackedTurn {
    /// Unpacks a turn that a caller has sent, and checks that its parts lie in its text.
    pub fn checked(self) -> Result<Turn> {
        if self.parts.iter().flatten().any(|Part(_, start, end)| self.text.get(*start..*end).is_none()) {
            return Err(Error::invalid("`parts` has a range that is not in the turn's `text`"));
        }
        Ok(self.into())
    }
}

/// A tool call, borrowed from its turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ToolCall<'a> {
    pub id: Option<&'a str>,
    pub name: &'a str,
    /// Usually JSON; free text for custom tools and shell actions.
    pub arguments: &'a str,
}

impl Turn {
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        let text = text.into();
        let kind = if role == Role::Tool { PartKind::Result(None, false) } else { PartKind::Text };
        Self {
            role,
            name: None,
            tools: Vec::new(),
            timestamp: None,
            parts: vec![Part::new(kind, 0..text.len())],
            text,
        }
    }

    /// What the speaker said or typed, without tool calls and results. The text begins with it.
    pub fn prose(&self) -> &str {
        let is_said = |part: &&Part| {
            matches!(part.kind(), PartKind::Text | PartKind::Attachment) && self.role != Role::Tool
        };
        let end = self.parts.iter().filter(is_said).map(|Part(.., end)| *end).max().unwrap_or(0);
        &self.text[..self.text.floor_char_boundary(end)]
    }

    pub fn calls(&self) -> impl Iterator<Item = ToolCall<'_>> {
        self.parts.iter().filter_map(|part| match part.kind() {
            PartKind::Call(id, name) => {
                Some(ToolCall { id: id.as_deref(), name, arguments: part.of(&self.text) })
            }
            _ => None,
        })
    }

    /// The output of each tool result.
    pub fn results(&self) -> impl Iterator<Item = &str> {
        self.parts
            .iter()
            .filter(|part| matches!(part.kind(), PartKind::Result(..)))
            .map(|part| part.of(&self.text))
    }

    /// How many earlier user turns this one rolls back. See [`PartKind::TakesBack`].
    pub fn takes_back(&self) -> Option<usize> {
        self.parts
            .iter()
            .find_map(|part| if let PartKind::TakesBack(turns) = part.kind() { Some(*turns) } else { None })
    }

    /// Sets how many earlier user turns this one rolls back. 0 takes nothing back.
    pub fn set_takes_back(&mut self, user_turns: usize) {
        self.parts.retain(|part| !matches!(part.kind(), PartKind::TakesBack(_)));
        self.parts.extend((user_turns > 0).then(|| Part::new(PartKind::TakesBack(user_turns), 0..0)));
    }

    /// Whether the parts must be stored, because [`marks::parse`] could not recover them from the text.
    pub fn needs_stored_parts(&self) -> bool {
        let has_id =
            |part: &Part| matches!(part.kind(), PartKind::Call(Some(_), _) | PartKind::Result(Some(_), _));
        self.parts.iter().any(has_id) || self.parts != marks::parse(self.role, &self.text, &self.tools)
    }

    /// Replaces the text with `text`, in which `middle` has become `length` other bytes, and moves the parts
    /// along.
    pub fn shorten_to(&mut self, text: String, middle: Range<usize>, length: usize) {
        part::shift_ranges(&mut self.parts, &[middle], length);
        self.text = text;
    }

    /// The turn without its first `skipped` characters; `None` if that is all of them.
    pub fn without_start(mut self, skipped: usize) -> Option<Self> {
        let (start, _) = self.text.char_indices().nth(skipped)?;
        self.parts.retain(|Part(_, from, to)| *to > start || from == to);
        self.shorten_to(self.text[start..].to_owned(), 0..start, 0);
        Some(self)
    }

    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        let in_parts = self.parts.iter_mut().flat_map(|Part(kind, ..)| match kind {
            PartKind::Call(id, name) => [id.as_mut(), Some(name)],
            PartKind::Result(id, _) => [id.as_mut(), None],
            _ => [None, None],
        });
        for name in self.name.iter_mut().chain(&mut self.tools).chain(in_parts.flatten()) {
            redactor.mask(name);
        }
        let secrets = redactor.secrets(&self.text);
        if !secrets.is_empty() {
            part::shift_ranges(&mut self.parts, secrets.ranges(), MASK.len());
            self.text = secrets.masked(&self.text);
        }
        self
    }

    /// A hash that is equal for equal turns. It is stored, so its recipe never changes.
    pub fn fingerprint(&self) -> i64 {
        let header = (self.role, &self.name, &self.tools, self.timestamp.map(Time::millis));
        Digest::default().json(&header).text(&self.text).short()
    }
}

/// A turn as the API shows it.
#[derive(Debug, Serialize, ToSchema)]
pub struct NumberedTurn {
    pub message_index: usize,
    #[serde(flatten)]
    pub turn: Turn,
    /// Whether `text` was cut to the length asked for.
    pub truncated: bool,
    /// With `parts=true`: what the turn is made of, in order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<Vec<ShownPart>>,
    /// With `parts=true`: how many earlier user turns were rolled back here, with all that followed them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub takes_back: Option<usize>,
}

impl NumberedTurn {
    pub fn cut_to(mut self, max_chars: usize) -> Self {
        let kept = head(&self.turn.text, max_chars).len();
        self.truncated = kept < self.turn.text.len();
        self.turn.text.truncate(kept);
        self
    }

    pub fn show_parts(&mut self) {
        self.parts = Some(self.turn.parts.iter().filter_map(|part| part.shown(&self.turn.text)).collect());
        self.takes_back = self.turn.takes_back();
    }

    pub fn from(start: usize, turns: impl IntoIterator<Item = Turn>) -> Vec<Self> {
        (start..)
            .zip(turns)
            .map(|(message_index, turn)| Self {
                message_index,
                turn,
                truncated: false,
                parts: None,
                takes_back: None,
            })
            .collect()
    }
}

/// Turn indices from 0, inclusive at both ends, so never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Span {
    #[serde(rename = "span_start")]
    pub start: usize,
    #[serde(rename = "span_end")]
    pub end: usize,
}

impl Period {
    /// From the earliest timestamp among `turns` to the latest.
    pub fn of<'a>(turns: impl IntoIterator<Item = &'a Turn>) -> Option<Self> {
        Self::around(turns.into_iter().filter_map(|turn| turn.timestamp).map(Self::at))
    }
}

impl Span {
    /// `None` for an empty range.
    pub fn of(range: Range<usize>) -> Option<Self> {
        (!range.is_empty()).then(|| Self { start: range.start, end: range.end - 1 })
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.end + 1
    }

    pub fn turn_count(self) -> usize {
        self.end + 1 - self.start
    }
}

#[cfg(test)]
impl Turn {
    /// An agent's turn from its marked text.
    pub fn marked(text: &str) -> Self {
        let calls = text.lines().filter_map(|line| line.strip_prefix("[tool call] ")?.split(' ').next());
        let tools = calls.map(String::from).collect();
        PackedTurn {
            role: Role::Assistant,
            name: None,
            text: text.into(),
            tools,
            timestamp: None,
            parts: None,
        }
        .into()
    }
}
