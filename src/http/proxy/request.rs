//! Parsing and editing a request for a provider. Only its message list and `stream_options` are ever changed.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use axum::body::Bytes;
use regex::{Regex, bytes};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Protocol, skip::Skip};
use crate::{
    error::{Error, Result},
    http::api::input::refuse_too_many_values,
    repository::Exclusions,
    runtime::cpu,
    transcript::json::replace_broken_escapes,
};

/// The fields of a body that the proxy reads, in any of the protocols.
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
    #[serde(default)]
    thread: Value,
    #[serde(default)]
    stream: Value,
    /// `Some` even if the value is null, since adding the field would then give it twice.
    #[serde(borrow, default, deserialize_with = "as_given")]
    stream_options: Option<&'a RawValue>,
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

fn as_given<'a, D: serde::Deserializer<'a>>(value: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

/// A request's body as the client sent it.
pub(super) struct ClientBody {
    pub body: Bytes,
    pub protocol: Protocol,
}

impl ClientBody {
    /// Parses the body, and fails unless it holds a whole conversation. What is wrong with any other, its
    /// provider says best.
    pub async fn read(&self) -> Result<ConversationRequest, Skip> {
        let body = self.body.clone();
        let protocol = self.protocol;
        cpu::over(body.len() / 64, move || Ok(ConversationRequest::read(&body, protocol))).await?
    }

    /// Whether it names an excluded working folder, as agents do in a line or a tag of their environment.
    pub fn is_excluded(&self, exclusions: &Exclusions) -> bool {
        static FOLDER: LazyLock<bytes::Regex> = LazyLock::new(|| {
            bytes::Regex::new(r#"(?:[Ww]orking directory: |<cwd>)((?:[^"\\<]|\\[\\/u])+)"#)
                .expect("a valid pattern")
        });
        let is_covered = |named: bytes::Captures| {
            let folder = serde_json::from_slice::<String>(&[b"\"", &named[1], b"\""].concat());
            folder.is_ok_and(|folder| exclusions.covers(folder.trim()))
        };
        !exclusions.is_empty() && FOLDER.captures_iter(&self.body).any(is_covered)
    }

    /// Parses the body again, for a second compaction. Keeping the messages for that would double what every
    /// request holds.
    pub async fn read_again(&self) -> Result<ConversationRequest> {
        self.read().await.map_err(|_| Error::internal("a body was read once, and not again"))
    }
}

/// A request with a whole conversation.
pub(super) struct ConversationRequest {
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
    pub layout: BodyLayout,
}

/// What is known of a body beside its messages.
#[derive(Clone)]
pub(super) struct BodyLayout {
    /// The bytes of the message list.
    list: Range<usize>,
    /// How many messages the list has.
    pub messages: usize,
    /// The bytes of `stream_options`' value.
    stream_options: Option<Range<usize>>,
    pub streams_without_usage: bool,
    /// Whether the request asks the provider to clear or summarize some of the history.
    pub lets_provider_shorten: bool,
}

impl ConversationRequest {
    pub fn has_tools(&self) -> bool {
        self.tools.as_ref().is_some_and(|tools| tools.get() != "[]")
    }

    fn read(body: &[u8], protocol: Protocol) -> Result<Self, Skip> {
        static HELD_BY_THE_PROVIDER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#""type"\s*:\s*"(?:item_reference|compaction|compaction_trigger)""#)
                .expect("a valid pattern")
        });
        let sent = std::str::from_utf8(body).map_err(|_| Skip::UnknownShape)?;
        refuse_too_many_values(sent)?;
        // A replacement is as long as what it replaces.
        let repaired = replace_broken_escapes(sent);
        let fields = serde_json::from_str::<Fields>(&repaired).map_err(|_| Skip::UnknownShape)?;
        let list = if protocol == Protocol::Responses { fields.input } else { fields.messages };
        let is_held = match protocol {
            Protocol::Responses => {
                [&fields.previous_response_id, &fields.conversation, &fields.context_management]
                    .iter()
                    .any(|field| field.is_some())
                    || list.is_some_and(|input| HELD_BY_THE_PROVIDER.is_match(input.get()))
            }
            Protocol::Messages => !fields.thread.is_null() && fields.thread["type"] != "create",
            Protocol::Chat => false,
        };
        if is_held {
            return Err(Skip::ProviderHistory);
        }
        let split = |list: &str| {
            serde_json::from_str::<Vec<Box<RawValue>>>(list).ok().filter(|list| !list.is_empty())
        };
        let (list, messages) =
            list.and_then(|list| Some((list, split(list.get())?))).ok_or(Skip::UnknownShape)?;
        let bytes_of = |value: &RawValue| {
            let start = value.get().as_ptr().addr() - repaired.as_ptr().addr();
            start..start + value.get().len()
        };
        let options: Value =
            fields.stream_options.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
        let edits = fields.context_management.as_deref().map_or("", RawValue::get);
        Ok(Self {
            unrepaired: matches!(repaired, Cow::Owned(_)).then(|| split(&sent[bytes_of(list)])).flatten(),
            system: fields.system.or(fields.instructions),
            tools: fields.tools,
            model: fields.model.as_str().map(String::from),
            max_tokens: fields.max_tokens.as_u64(),
            client_metadata: fields.client_metadata,
            end_user: [fields.user, fields.safety_identifier, fields.metadata["user_id"].clone()],
            layout: BodyLayout {
                list: bytes_of(list),
                messages: messages.len(),
                stream_options: fields.stream_options.map(bytes_of),
                streams_without_usage: protocol == Protocol::Chat
                    && fields.stream == true
                    && options["include_usage"] != true,
                lets_provider_shorten: edits.contains("clear_tool_uses") || edits.contains("compact"),
            },
            messages,
        })
    }
}

impl BodyLayout {
    /// `body` with `messages` in the place of its list, and with `include_usage` if it `asks_usage`.
    pub fn write(&self, body: &Bytes, messages: Option<&[Box<RawValue>]>, asks_usage: bool) -> Result<Bytes> {
        let mut edits = Vec::new();
        if let Some(messages) = messages {
            edits.push((self.list.clone(), serde_json::to_string(messages).map_err(Error::internal)?));
        }
        if asks_usage {
            let given =
                self.stream_options.clone().and_then(|bytes| serde_json::from_slice(&body[bytes]).ok());
            let mut options: serde_json::Map<_, _> = given.unwrap_or_default();
            options.insert("include_usage".into(), true.into());
            edits.push(match self.stream_options.clone() {
                Some(bytes) => (bytes, Value::from(options).to_string()),
                None => {
                    (self.list.end..self.list.end, format!(r#","stream_options":{}"#, Value::from(options)))
                }
            });
        }
        if edits.is_empty() {
            return Ok(body.clone());
        }
        edits.sort_by_key(|(bytes, _)| bytes.start);
        let mut edited = Vec::new();
        let mut copied = 0;
        for (bytes, json) in edits {
            edited.extend_from_slice(&body[copied..bytes.start]);
            edited.extend_from_slice(json.as_bytes());
            copied = bytes.end;
        }
        edited.extend_from_slice(&body[copied..]);
        Ok(edited.into())
    }
}
