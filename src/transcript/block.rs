//! The pieces of a message's content, in OpenAI's and Anthropic's spellings.

use serde_json::value::RawValue;

use crate::{
    error::{Error, Result},
    model::ShownPart,
    text::Tokens,
    transcript::json::{self, Object},
};

const IMAGE_TOKENS: Tokens = Tokens(1600);
/// Real results nest twice; the bound keeps a crafted body from costing quadratic time.
const DEEPEST_RESULT: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Text(String),
    Image,
    /// A short placeholder for a file, a sound or a block that recap cannot read.
    Attachment(String),
    /// Never stored, but it takes room in the caller's context.
    Reasoning(String),
    Call {
        id: Option<String>,
        name: String,
        arguments: String,
        /// False for a tool that the provider runs itself.
        awaits_result: bool,
    },
    Result {
        call_id: Option<String>,
        content: Vec<Block>,
        failed: bool,
    },
}

impl Block {
    /// Reads `holder[key]`: a string, a list of parts, or any other JSON, which stays JSON.
    pub fn read_all(holder: &Object<'_>, key: &str) -> Result<Vec<Self>> {
        Self::read_nested(holder, key, 0)
    }

    fn read_nested(holder: &Object<'_>, key: &str, depth: usize) -> Result<Vec<Self>> {
        let Some(content) = holder.raw(key) else { return Ok(Vec::new()) };
        let values: Vec<&RawValue> = match content.get().as_bytes()[0] {
            b'[' if depth < DEEPEST_RESULT => holder.get(key)?.unwrap_or_default(),
            _ => return Ok(vec![Self::Text(json::to_text(content))]),
        };
        let read = |(at, value): (usize, &RawValue)| {
            if !value.get().starts_with('{') {
                return Ok(Self::Text(json::to_text(value)));
            }
            let block = Object::parse(value, format!("{}[{at}]", holder.path_of(key)))?;
            Ok(Self::read_block(&block, depth)?.unwrap_or_else(|| Self::Text(json::to_text(value))))
        };
        values.into_iter().enumerate().map(read).collect()
    }

    /// `None` for a block of no known kind, such as a row of a tool's own data.
    pub fn read_block(block: &Object<'_>, depth: usize) -> Result<Option<Self>> {
        let kind = block.hint("type").unwrap_or_default();
        Ok(Some(match kind.as_str() {
            "text" | "input_text" | "output_text" => match block.get("text")? {
                Some(text) => Self::Text(text),
                None if depth > 0 => return Ok(None),
                None => return Err(Error::invalid(format!("`{}` is missing", block.path_of("text")))),
            },
            "refusal" => Self::Text(block.hint("refusal").unwrap_or_default()),
            "image" | "image_url" | "input_image" | "computer_screenshot" => Self::Image,
            "input_audio" | "audio" | "output_audio" => Self::Attachment("[audio]".into()),
            "file" | "input_file" | "document" if is_upload(block) => Self::file(block)?,
            "thinking" | "redacted_thinking" | "reasoning" | "reasoning_text" | "summary_text" => {
                Self::Reasoning(block.text(&["thinking", "text"]).unwrap_or_default())
            }
            "compaction" => block.hint("content").map_or(Self::Attachment("[compaction]".into()), Self::Text),
            "image_generation_call" => Self::Image,
            "function_call" => Self::call(block, "")?,
            kind if kind.ends_with("tool_use") => Self::call(block, kind)?,
            kind if kind.ends_with("_call") => Self::call(block, kind.trim_end_matches("_call"))?,
            kind if kind.ends_with("tool_result") => Self::result(block, "content", depth)?,
            kind if kind.ends_with("_call_output") => Self::result(block, "output", depth)?,
            "web_search_result" => {
                Self::Text(["title", "url"].map(|key| block.hint(key).unwrap_or_default()).join(" "))
            }
            "" if block.fields().count() == 1 => return Ok(block.hint("text").map(Self::Text)),
            _ => return Ok(None),
        }))
    }

    fn file(block: &Object<'_>) -> Result<Self> {
        let inner = block.object("file").ok().flatten();
        let name = inner.as_ref().unwrap_or(block).text(&["filename", "title"]);
        let placeholder =
            name.map_or("[file]".into(), |name| format!("[file: {}]", crate::text::clip(&name, 100)));
        let source = block.object("source").ok().flatten();
        Ok(match source.filter(|source| source.hint("type").as_deref() == Some("text")) {
            Some(source) => {
                Self::Text(format!("{placeholder}\n{}", source.get::<String>("data")?.unwrap_or_default()))
            }
            None => Self::Attachment(placeholder),
        })
    }

    /// A call in any spelling. Built-in tools have no name of their own, and go by `default_name`.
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
        let is_hosted = kind.ends_with("_tool_use") || kind.ends_with("_call") && !block.has("call_id");
        let id = block.text(&["call_id", "tool_call_id", "id"]);
        Ok(Self::Call { id, name, arguments, awaits_result: !is_hosted })
    }

    pub fn result(block: &Object<'_>, key: &str, depth: usize) -> Result<Self> {
        let screenshot = block.object(key).ok().flatten().and_then(|output| output.hint("type"));
        let content = match screenshot.as_deref() {
            Some("computer_screenshot") => vec![Self::Image],
            _ => Self::read_nested(block, key, depth + 1)?,
        };
        let call_id = block.text(&["tool_use_id", "tool_call_id", "call_id", "source_call_id"]);
        Ok(Self::Result { call_id, content, failed: block.is_true("is_error") })
    }

    /// The room it takes in a model's context.
    pub fn cost(&self) -> Tokens {
        match self {
            Self::Text(text) | Self::Attachment(text) | Self::Reasoning(text) => Tokens::of(text),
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
            ShownPart::Result { call_id, text, is_error } => {
                Self::Result { call_id, content: vec![Self::Text(text)], failed: is_error }
            }
        }
    }
}

/// Tools also return rows such as `{"type": "file", "path": …}`, which are data to keep.
fn is_upload(block: &Object<'_>) -> bool {
    ["file", "source", "file_data", "file_id", "file_url", "data"].iter().any(|key| block.has(key))
}
