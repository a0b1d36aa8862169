//! One message as recap keeps it, and a range of them.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    digest::Digest,
    text::{Redactor, head},
    time::Time,
};

pub(super) const CALL_MARK: &str = "[tool call] ";
pub(super) const RESULT_MARK: &str = "[tool result] ";
pub(super) const ERROR_MARK: &str = "[error] ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

impl Role {
    /// `None` for a word that names a speaker instead of a role.
    pub fn read(word: &str) -> Option<Self> {
        match word.trim().to_ascii_lowercase().as_str() {
            "system" | "developer" => Some(Self::System),
            "user" | "human" => Some(Self::User),
            "assistant" | "ai" | "model" | "agent" => Some(Self::Assistant),
            "tool" | "function" => Some(Self::Tool),
            _ => None,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

/// Its text holds the speaker's own words first, then a marked line for each tool call and
/// result. A `tool` turn is all result, and has no mark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Turn {
    pub role: Role,
    /// The speaker, or the tool that answered.
    pub name: Option<String>,
    /// Whole, with tool arguments and results. An image or file is a short placeholder.
    pub text: String,
    /// The tools that this turn calls.
    pub tools: Vec<String>,
    pub timestamp: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ToolCall<'a> {
    pub name: &'a str,
    /// Usually JSON; free text for custom tools and shell actions.
    pub arguments: &'a str,
}

impl Turn {
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, name: None, text: text.into(), tools: Vec::new(), timestamp: None }
    }

    /// What the speaker said or typed, without tool calls and results.
    pub fn prose(&self) -> &str {
        if self.role == Role::Tool { "" } else { self.sections().next().unwrap_or_default() }
    }

    pub fn calls(&self) -> impl Iterator<Item = ToolCall<'_>> {
        self.sections().filter(|_| self.role != Role::Tool).filter_map(|section| {
            let call = section.strip_prefix(CALL_MARK)?;
            let (name, arguments) = call.split_once(' ').unwrap_or((call, ""));
            Some(ToolCall { name, arguments })
        })
    }

    /// Tool output. A result that its sender flagged as failed starts with `[error] `.
    pub fn results(&self) -> impl Iterator<Item = &str> {
        let whole = (self.role == Role::Tool).then_some(self.text.as_str());
        let marked = self.sections().take_while(move |_| whole.is_none());
        whole.into_iter().chain(marked.filter_map(|section| section.strip_prefix(RESULT_MARK)))
    }

    /// The prose, which may be empty, and then each marked section.
    fn sections(&self) -> impl Iterator<Item = &str> {
        let text = self.text.as_str();
        let marks = text.match_indices("[tool ").map(|(at, _)| at).filter(move |&at| {
            (at == 0 || text.as_bytes()[at - 1] == b'\n')
                && [CALL_MARK, RESULT_MARK].iter().any(|mark| text[at..].starts_with(mark))
        });
        marks.map(Some).chain([None]).scan(0, move |start, mark| {
            let end = mark.map_or(text.len(), |mark| mark.saturating_sub(1).max(*start));
            let section = &text[*start..end];
            *start = mark.unwrap_or(end);
            Some(section)
        })
    }

    pub fn redacted(self, redactor: &Redactor) -> Self {
        self.redacted_with_former(redactor).0
    }

    /// With the fingerprint that it had in format 1, if that masked less of it.
    pub fn redacted_with_former(mut self, redactor: &Redactor) -> (Self, Option<i64>) {
        for name in self.name.iter_mut().chain(&mut self.tools) {
            redactor.mask(name);
        }
        let secrets = redactor.secrets(&self.text);
        let former = secrets.in_format_1().map(|fewer| self.fingerprint_with(&fewer.masked(&self.text)));
        if !secrets.is_empty() {
            self.text = secrets.masked(&self.text);
        }
        (self, former)
    }

    /// Equal for equal turns. It is stored, so its recipe never changes.
    pub fn fingerprint(&self) -> i64 {
        self.fingerprint_with(&self.text)
    }

    fn fingerprint_with(&self, text: &str) -> i64 {
        let header = (self.role, &self.name, &self.tools, self.timestamp.map(Time::millis));
        Digest::default().json(&header).text(text).short()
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
}

impl NumberedTurn {
    pub fn cut_to(mut self, max_chars: usize) -> Self {
        let kept = head(&self.turn.text, max_chars).len();
        self.truncated = kept < self.turn.text.len();
        self.turn.text.truncate(kept);
        self
    }

    pub fn from(start: usize, turns: impl IntoIterator<Item = Turn>) -> Vec<Self> {
        (start..)
            .zip(turns)
            .map(|(message_index, turn)| Self { message_index, turn, truncated: false })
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
mod tests {
    use super::*;

    #[test]
    fn text_splits_back_into_prose_calls_and_results() {
        let text = "Looking.\n[tool call] grep {\"q\":1}\n[tool result] a\nb\n[tool call] ls";
        let turn = Turn::new(Role::Assistant, text);
        assert_eq!(turn.prose(), "Looking.");
        let calls: Vec<_> = turn.calls().map(|call| (call.name, call.arguments)).collect();
        assert_eq!(calls, [("grep", "{\"q\":1}"), ("ls", "")]);
        assert_eq!(turn.results().collect::<Vec<_>>(), ["a\nb"]);
    }

    #[test]
    fn a_turn_that_only_calls_has_no_prose() {
        let turn = Turn::new(Role::Assistant, "[tool call] ls {}");
        assert_eq!((turn.prose(), turn.calls().count()), ("", 1));
    }
}
