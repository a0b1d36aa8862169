//! Content blocks: the text, images, tool calls and results in a message.

use serde_json::value::RawValue;

use super::{
    TextSlot, Unseen,
    json::{self, Object},
};
use crate::{
    error::{Error, Result},
    model::ShownPart,
    text::Tokens,
};

const IMAGE_TOKENS: Tokens = Tokens(1600);
/// Real results nest twice; the bound keeps a crafted body from costing quadratic time.
const MAX_RESULT_DEPTH: usize = 4;

/// One piece of a message's content, in a form common to all message formats.
#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Text(String),
    Image,
    /// A short placeholder for a file, a sound or a block that recap cannot read.
    Attachment(String),
    /// The model's reasoning. It is never stored, but it takes room in the caller's context.
    Reasoning(String),
    /// Instructions that travel in another's message, and that must outlast it in a compacted list.
    Lasting(String),
    Unseen(Unseen),
    Call {
        id: Option<String>,
        name: String,
        arguments: String,
        /// Whether a result must follow. False for a tool that the provider runs itself.
        awaits_result: bool,
    },
    Result {
        call_id: Option<String>,
        content: Vec<Block>,
        failed: bool,
        /// Where the output is in the message's JSON. `None` where the provider would take no plain text
        /// instead.
        slot: Option<TextSlot>,
    },
}

impl Block {
    /// Reads `holder[key]`: a string, a list of parts, or any other JSON, which stays JSON.
    pub fn read_all(holder: &Object<'_>, key: &str) -> Result<Vec<Self>> {
        Self::read_nested(holder, key, 0)
    }

    pub(super) fn read_nested(holder: &Object<'_>, key: &str, depth: usize) -> Result<Vec<Self>> {
        Self::read_with(holder, key, depth, |block| Self::read_block(block, depth))
    }

    /// [`Block::read_all`] where `read` knows the objects. One of which it makes nothing stays JSON.
    pub(crate) fn read_with(
        holder: &Object<'_>,
        key: &str,
        depth: usize,
        read: impl Fn(&Object<'_>) -> Result<Vec<Self>>,
    ) -> Result<Vec<Self>> {
        let Some(content) = holder.raw(key) else { return Ok(Vec::new()) };
        let values: Vec<&RawValue> = match content.get().as_bytes()[0] {
            b'[' if depth < MAX_RESULT_DEPTH => holder.get(key)?.unwrap_or_default(),
            _ => return Ok(vec![Self::Text(json::to_text(content))]),
        };
        let mut blocks = Vec::with_capacity(values.len());
        for (at, value) in values.into_iter().enumerate() {
            let count = blocks.len();
            if value.get().starts_with('{') {
                blocks.extend(read(&Object::parse(value, format!("{}[{at}]", holder.path_of(key)))?)?);
            }
            blocks.extend((blocks.len() == count).then(|| Self::Text(json::to_text(value))));
        }
        Ok(blocks)
    }

    /// The blocks for a model's reasoning. `encrypted` holds the whole reasoning, of which `shown` may be only a
    /// summary.
    pub(super) fn reasoning(shown: Option<String>, encrypted: Option<&RawValue>) -> Vec<Self> {
        let shown = shown.unwrap_or_default();
        let more = encrypted.map_or(0, |encrypted| encrypted.get().len().saturating_sub(shown.len()));
        vec![Self::Reasoning(shown), Self::Unseen(Unseen::Encrypted(more))]
    }

    pub(super) fn encrypted(text: Option<&RawValue>) -> Option<Self> {
        text.map(|text| Self::Unseen(Unseen::Encrypted(text.get().len())))
    }

    /// The blocks for audio or video. All of `holder` counts as the recording, since nothing else in it is
    /// long.
    pub(super) fn recording(placeholder: &str, holder: &Object<'_>) -> Vec<Self> {
        let length = holder.fields().map(|(_, value)| value.get().len()).sum();
        vec![Self::Attachment(placeholder.into()), Self::Unseen(Unseen::Recording(length))]
    }

    /// The blocks for an attached file. `data` is in base64, if the message has it.
    pub(super) fn file(name: Option<String>, data: Option<String>) -> Vec<Self> {
        vec![Self::Attachment(placeholder(name)), Self::Unseen(Unseen::File(data.unwrap_or_default()))]
    }

    /// An image, a recording or a file, by the media type that `holder` gives.
    pub(super) fn media(holder: &Object<'_>) -> Vec<Self> {
        let media_type =
            holder.text(&["media_type", "mediaType", "mime_type", "mimeType"]).unwrap_or_default();
        match media_type.split('/').next().unwrap_or_default() {
            "image" => vec![Self::Image],
            kind @ ("audio" | "video") => Self::recording(&format!("[{kind}]"), holder),
            _ => Self::file(holder.text(&["filename", "displayName", "display_name"]), holder.hint("data")),
        }
    }

    pub(super) fn upload(block: &Object<'_>, depth: usize) -> Result<Vec<Self>> {
        let inner = block.object("file").ok().flatten();
        let source = block.object("source").ok().flatten();
        let name = inner.as_ref().unwrap_or(block).text(&["filename", "title"]);
        let holder = source.as_ref().or(inner.as_ref()).unwrap_or(block);
        Ok(match source.as_ref().and_then(|source| source.hint("type")).as_deref() {
            Some("text") => {
                let text: String = holder.get("data")?.unwrap_or_default();
                vec![Self::Text(format!("{}\n{text}", placeholder(name)))]
            }
            Some("content") => {
                [vec![Self::Attachment(placeholder(name))], Self::read_nested(holder, "content", depth + 1)?]
                    .concat()
            }
            _ if holder.hint("mediaType").is_some_and(|kind| kind.starts_with("image/")) => {
                vec![Self::Attachment(placeholder(name)), Self::Unseen(Unseen::Encrypted(4 * IMAGE_TOKENS.0))]
            }
            _ => Self::file(name, ["file_data", "data", "base64"].iter().find_map(|key| holder.hint(key))),
        })
    }

    /// A call in any format. Built-in tools have no name of their own, and go by `default_name`.
    pub fn call(block: &Object<'_>, default_name: &str) -> Result<Self> {
        let nested = block.object("function")?.or(block.object("custom")?);
        let call = nested.as_ref().unwrap_or(block);
        let name =
            call.get("name")?.or(call.get("function_name")?).unwrap_or_else(|| default_name.to_owned());
        if name.trim().is_empty() {
            return Err(Error::invalid(format!(
                "`{}` is missing: a tool call names its tool",
                call.path_of("name")
            )));
        }
        let keys = ["arguments", "input", "args", "action", "actions", "operation", "queries", "code"];
        let mut arguments = call.text(&keys).unwrap_or_default();
        if arguments.contains(r"\u") && serde_json::from_str::<&RawValue>(&arguments).is_ok() {
            arguments = json::one_line(&json::replace_broken_escapes(&arguments));
        }
        let kind = block.hint("type").unwrap_or_default();
        let is_hosted = kind.ends_with("_tool_use")
            || kind.ends_with("_call") && !block.has("call_id") && kind != "tool_call";
        let id = block.text(&["call_id", "tool_call_id", "id"]);
        Ok(Self::Call { id, name, arguments, awaits_result: !is_hosted })
    }

    pub fn result(block: &Object<'_>, key: &str, depth: usize) -> Result<Self> {
        let output = block.object(key).ok().flatten();
        let content = match output.as_ref().and_then(|output| Some((output.hint("type")?, output))) {
            Some((kind, _)) if kind == "computer_screenshot" => vec![Self::Image],
            Some((kind, fetched)) if kind == "web_fetch_result" => {
                let page =
                    fetched.object("content")?.map(|page| Self::upload(&page, depth + 1)).transpose()?;
                fetched.hint("url").map(Self::Text).into_iter().chain(page.into_iter().flatten()).collect()
            }
            _ => Self::read_nested(block, key, depth + 1)?,
        };
        let kind = block.hint("type").unwrap_or_default();
        // A provider's own tools answer in shapes of their own, and a reference loads a deferred tool.
        let takes_text = |output: &&RawValue| {
            matches!(&*kind, "" | "tool" | "tool_result" | "function_call_output" | "custom_tool_call_output")
                && !output.get().contains(r#""tool_reference""#)
                || kind.ends_with("_call_output") && output.get().starts_with('"')
        };
        Ok(Self::Result {
            call_id: block
                .text(&["tool_use_id", "tool_call_id", "call_id", "source_call_id"])
                .or_else(|| block.hint("id").filter(|_| kind == "local_shell_call_output")),
            content,
            failed: block.is_true("is_error"),
            slot: block.raw(key).filter(takes_text).map(|output| TextSlot::of(output, TextSlot::BARE)),
        })
    }

    /// A result that is one text, and that is in no provider's list.
    pub fn plain_result(call_id: Option<String>, text: String, failed: bool) -> Self {
        Self::Result { call_id, content: vec![Self::Text(text)], failed, slot: None }
    }

    /// Whether the block appears in a turn's text.
    pub fn is_shown(&self) -> bool {
        !matches!(self, Self::Reasoning(_) | Self::Unseen(_))
    }

    /// Whether its cost is a guess.
    pub fn is_estimated(&self) -> bool {
        match self {
            Self::Image | Self::Reasoning(_) => true,
            Self::Unseen(unseen) => {
                matches!(unseen, Unseen::Encrypted(_) | Unseen::File(_) | Unseen::Recording(_))
            }
            Self::Result { content, .. } => content.iter().any(Self::is_estimated),
            _ => false,
        }
    }

    /// The tokens that the block takes in a model's context.
    pub fn cost(&self) -> Tokens {
        match self {
            Self::Text(text) | Self::Attachment(text) | Self::Reasoning(text) | Self::Lasting(text) => {
                Tokens::of(text)
            }
            Self::Unseen(unseen) => unseen.cost(),
            Self::Image => IMAGE_TOKENS,
            Self::Call { name, arguments, .. } => Tokens::of(name) + Tokens::of(arguments),
            Self::Result { content, .. } => content.iter().map(Self::cost).sum(),
        }
    }
}

impl From<ShownPart> for Block {
    fn from(part: ShownPart) -> Self {
        match part {
            ShownPart::Text { text } => Self::Text(text),
            ShownPart::Attachment { text } => Self::Attachment(text),
            ShownPart::Call { id, name, arguments } => {
                Self::Call { awaits_result: id.is_some(), id, name, arguments }
            }
            ShownPart::Result { call_id, text, is_error } => Self::plain_result(call_id, text, is_error),
        }
    }
}

fn placeholder(file_name: Option<String>) -> String {
    file_name.map_or("[file]".into(), |name| format!("[file: {}]", crate::text::clip(&name, 100)))
}
