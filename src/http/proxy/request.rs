//! A provider's request, of which only the message list is ever changed.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use axum::body::Bytes;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::Protocol;
use crate::{
    error::{Error, Result},
    http::api::input::refuse_too_many_values,
    transcript::json::replace_broken_escapes,
};

#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow)]
    messages: Option<&'a RawValue>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    system: Option<Box<RawValue>>,
    instructions: Option<Box<RawValue>>,
    tools: Option<Box<RawValue>>,
    previous_response_id: Option<Box<RawValue>>,
    conversation: Option<Box<RawValue>>,
    context_management: Option<Box<RawValue>>,
    #[serde(default)]
    model: Value,
    #[serde(default)]
    max_tokens: Value,
    #[serde(default)]
    client_metadata: Value,
    #[serde(default)]
    user: Value,
    #[serde(default)]
    safety_identifier: Value,
    #[serde(default)]
    metadata: Value,
}

pub(super) struct Asked {
    pub messages: Vec<Box<RawValue>>,
    /// The messages before broken escapes were replaced, if any were.
    pub unrepaired: Option<Vec<Box<RawValue>>>,
    pub system: Option<Box<RawValue>>,
    pub tools: Option<Box<RawValue>>,
    pub model: Option<String>,
    pub max_tokens: Option<u64>,
    pub client_metadata: Value,
    /// The fields by which a client tells its provider whom it serves.
    pub end_user: [Value; 3],
    /// The bytes of the body that are the list.
    pub list: Range<usize>,
}

impl Asked {
    /// `None` unless the body holds a whole conversation. What is wrong with any other, its provider says best.
    pub fn read(body: &[u8], protocol: Protocol) -> Result<Option<Self>> {
        static HELD_BY_THE_PROVIDER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#""type"\s*:\s*"(?:item_reference|compaction|compaction_trigger)""#)
                .expect("a valid pattern")
        });
        let Ok(sent) = std::str::from_utf8(body) else { return Ok(None) };
        refuse_too_many_values(sent)?;
        // A replacement is as long as what it replaces.
        let repaired = replace_broken_escapes(sent);
        let Ok(fields) = serde_json::from_str::<Fields>(&repaired) else { return Ok(None) };
        let is_stateful = [&fields.previous_response_id, &fields.conversation, &fields.context_management]
            .iter()
            .any(|field| field.is_some());
        let list = match protocol {
            Protocol::Responses => {
                fields.input.filter(|input| !is_stateful && !HELD_BY_THE_PROVIDER.is_match(input.get()))
            }
            Protocol::Chat | Protocol::Messages => fields.messages,
        };
        let split = |list: &str| {
            serde_json::from_str::<Vec<Box<RawValue>>>(list).ok().filter(|list| !list.is_empty())
        };
        let Some((list, messages)) = list.and_then(|list| Some((list.get(), split(list.get())?))) else {
            return Ok(None);
        };
        let start = list.as_ptr().addr() - repaired.as_ptr().addr();
        let list = start..start + list.len();
        Ok(Some(Self {
            messages,
            unrepaired: matches!(repaired, Cow::Owned(_)).then(|| split(&sent[list.clone()])).flatten(),
            system: fields.system.or(fields.instructions),
            tools: fields.tools,
            model: fields.model.as_str().map(String::from),
            max_tokens: fields.max_tokens.as_u64(),
            client_metadata: fields.client_metadata,
            end_user: [fields.user, fields.safety_identifier, fields.metadata["user_id"].clone()],
            list,
        }))
    }
}

/// `body` with `messages` in the place of its `list`.
pub(super) fn with_messages(body: &[u8], list: Range<usize>, messages: &[Box<RawValue>]) -> Result<Bytes> {
    let messages = serde_json::to_vec(messages).map_err(Error::internal)?;
    Ok([&body[..list.start], &messages, &body[list.end..]].concat().into())
}
