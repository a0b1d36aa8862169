//! Message formats: the ways in which frameworks and providers write a message, other than as `{role,
//! content}`.
//!
//! Each file reads its format, and says how a summary is written in it.

pub(super) mod bedrock;
pub(super) mod gemini;
pub(super) mod langchain;
pub(super) mod pydantic;
pub(super) mod responses;
pub(super) mod vercel;

use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::json::Object;
use crate::error::{Error, Result};

/// The format of a message list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MessageFormat {
    /// `{role, content}` makes a user's message for OpenAI, Anthropic and the Vercel AI SDK.
    Common,
    LangChain,
    /// LangChain's messages as `messages_to_dict` writes them.
    WrappedLangChain,
    Pydantic,
    Gemini,
    Bedrock,
}

impl MessageFormat {
    /// The format of the list which has this message.
    pub fn of(message: &RawValue) -> Self {
        let Ok(message) = Object::parse(message, "") else { return Self::Common };
        match Self::by_fields(&message) {
            Self::Common if bedrock::recognizes(&message) => Self::Bedrock,
            format => format,
        }
    }

    /// The format by a message's top-level fields. That misses Bedrock, which differs only in its blocks.
    pub(super) fn by_fields(message: &Object<'_>) -> Self {
        match () {
            () if pydantic::recognizes(message) => Self::Pydantic,
            () if gemini::recognizes(message) => Self::Gemini,
            () if !langchain::recognizes(message) => Self::Common,
            () if message.has("content") => Self::LangChain,
            () => Self::WrappedLangChain,
        }
    }

    /// Whether `message` is in a framework's format, which needs no `role`.
    pub fn is_framework_message(message: &Object<'_>) -> bool {
        Self::by_fields(message) != Self::Common
    }

    /// Whether two user messages in a row are refused by some of its models, or merged into one.
    pub fn alternates(self) -> bool {
        matches!(self, Self::Gemini | Self::Bedrock | Self::Pydantic)
    }

    /// A system prompt that travels in the `newest` message.
    pub fn instructions(self, newest: &RawValue) -> Option<String> {
        Object::parse(newest, "").ok().filter(|_| self == Self::Pydantic)?.hint("instructions")
    }

    /// An assistant's message with `text`, in this format.
    pub fn reply(self, text: &str) -> Result<Box<RawValue>> {
        let message = match self {
            Self::Pydantic => json!({"kind": "response", "parts": [{"part_kind": "text", "content": text}]}),
            Self::Gemini => json!({"role": "model", "parts": [{"text": text}]}),
            Self::Bedrock => json!({"role": "assistant", "content": [{"text": text}]}),
            Self::Common => json!({"role": "assistant", "content": text}),
            Self::LangChain => json!({"type": "ai", "content": text}),
            Self::WrappedLangChain => json!({"type": "ai", "data": {"type": "ai", "content": text}}),
        };
        to_raw_value(&message).map_err(Error::internal)
    }

    /// A user's message with `text`, after what must last of the `evicted` messages.
    pub fn summary(
        self,
        text: &str,
        cache_mark: Option<&Value>,
        evicted: &[&RawValue],
        newest: &RawValue,
    ) -> Result<Vec<Box<RawValue>>> {
        let content = cache_mark
            .map_or(json!(text), |mark| json!([{"type": "text", "text": text, "cache_control": mark}]));
        let message = match self {
            Self::Pydantic => {
                return pydantic::request(text, evicted, self.instructions(newest)).map(|one| vec![one]);
            }
            Self::Common => json!({"role": "user", "content": content}),
            Self::LangChain => json!({"type": "human", "content": content}),
            Self::WrappedLangChain => json!({"type": "human", "data": {"type": "human", "content": content}}),
            Self::Gemini => json!({"role": "user", "parts": [{"text": text}]}),
            Self::Bedrock => json!({"role": "user", "content": [{"text": text}]}),
        };
        let message = to_raw_value(&message).map_err(Error::internal)?;
        Ok(evicted.iter().map(|item| (*item).to_owned()).chain([message]).collect())
    }
}
