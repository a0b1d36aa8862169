//! Reading a message in any accepted spelling, and flattening it into a turn.

use serde_json::value::RawValue;

use super::{Block, render::render};
use crate::{
    error::{Error, Result},
    model::{Part, PartKind, Role, ShownPart, Time, Turn, marks},
    text::Tokens,
    transcript::json::{self, Object},
};

/// A plain turn, an OpenAI chat message, an OpenAI Responses item or an Anthropic message.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub role: Role,
    pub name: Option<String>,
    pub blocks: Vec<Block>,
    pub timestamp: Option<Time>,
    /// Set by a turn that was read from recap and is written back without its parts: its calls are
    /// marked text by now.
    pub tools: Option<Vec<String>>,
    /// See [`PartKind::TakesBack`].
    pub takes_back: usize,
    /// A Responses item without a role: only a piece of a reply.
    pub is_item: bool,
}

impl Message {
    /// What a message costs beside its text.
    pub const FRAMING: Tokens = Tokens(4);

    pub fn new(role: Role, blocks: Vec<Block>) -> Self {
        Self { role, name: None, blocks, timestamp: None, tools: None, takes_back: 0, is_item: false }
    }

    /// Reads the list that a request calls `field`.
    pub fn read_all(values: &[impl AsRef<RawValue>], field: &str) -> Result<Vec<Self>> {
        let read = |(at, value): (usize, &RawValue)| Self::read(value, format!("{field}[{at}]"));
        values.iter().map(AsRef::as_ref).enumerate().map(read).collect()
    }

    /// `path` is what errors call this message.
    pub fn read(value: &RawValue, path: impl Into<String>) -> Result<Self> {
        let object = Object::parse(value, path)?;
        let role = object.get::<String>("role")?.filter(|role| !role.trim().is_empty());
        let mut message = match role {
            Some(role) => Self::with_role(&object, &role)?,
            None => Self { is_item: true, ..Self::responses_item(&object, value)? },
        };
        if object.hint("timestamp").is_none_or(|text| !text.is_empty()) {
            message.timestamp = object.get("timestamp")?;
        }
        let is_result = |part: &Block| matches!(part, Block::Result { .. });
        let is_blank = |part: &Block| matches!(part, Block::Text(text) if text.trim().is_empty());
        if message.role == Role::User
            && message.blocks.iter().any(is_result)
            && message.blocks.iter().all(|part| is_result(part) || is_blank(part))
        {
            message.role = Role::Tool;
        }
        Ok(message)
    }

    fn with_role(object: &Object<'_>, role: &str) -> Result<Self> {
        let name = object.get::<String>("name")?.filter(|name| !name.is_empty());
        let (role, name) = match Role::read(role) {
            Some(role) => (role, name),
            None => (Role::User, name.or_else(|| Some(role.trim().to_owned()))),
        };
        let key = if object.has("content") || !object.has("text") { "content" } else { "text" };
        let takes_back = object.get("takes_back")?.unwrap_or_default();
        if let Some(blocks) = own_parts(object, role, key) {
            return Ok(Self { name, takes_back, ..Self::new(role, blocks) });
        }
        let mut blocks = match object.raw(key).map(|content| content.get().as_bytes()[0]) {
            _ if role == Role::Tool && (object.has(key) || object.has("tool_call_id")) => {
                vec![Block::result(object, key, 0)?]
            }
            None | Some(b'"' | b'[') => Block::read_all(object, key)?,
            Some(_) => {
                let path = object.path_of(key);
                return Err(Error::invalid(format!("`{path}` must be a string or a list of content parts")));
            }
        };
        blocks.extend(object.get("refusal")?.map(Block::Text));
        blocks.extend(object.has("audio").then(|| Block::Attachment("[audio]".into())));
        blocks.extend(
            ["reasoning_content", "reasoning"].iter().find_map(|key| object.hint(key)).map(Block::Reasoning),
        );
        for call in object.objects("tool_calls")?.iter().chain(&object.object("function_call")?) {
            blocks.push(Block::call(call, "")?);
        }
        if blocks.is_empty() && !object.has(key) {
            return Err(Error::invalid(format!(
                "`{}` is missing: a turn needs `content` or `text`, unless it is a tool call or a refusal",
                object.path_of("content")
            )));
        }
        let tools = object.get("tools").ok().flatten().or(object.has("message_index").then(Vec::new));
        Ok(Self { name, tools, takes_back, ..Self::new(role, blocks) })
    }

    /// Responses items other than messages have a `type` and no role.
    fn responses_item(item: &Object<'_>, whole: &RawValue) -> Result<Self> {
        let is_message = item.has("content") || item.has("text");
        let kind = match item.hint("type") {
            Some(kind) if kind == "reasoning" => {
                let summary = Block::read_all(item, "summary")?;
                let blocks = summary.into_iter().filter(|part| matches!(part, Block::Reasoning(_)));
                return Ok(Self::new(
                    Role::Assistant,
                    blocks.chain([Block::Reasoning(String::new())]).collect(),
                ));
            }
            Some(kind) if kind != "message" && !is_message => kind,
            _ => {
                return Err(Error::invalid(format!(
                    "`{}` is missing: give user, assistant, system, tool or a speaker's name",
                    item.path_of("role")
                )));
            }
        };
        let part = match Block::read_block(item, 0)? {
            Some(part) => part,
            None if item.has("encrypted_content") => Block::Attachment(format!("[{kind}]")),
            None => Block::Text(json::to_text(whole)),
        };
        if matches!(part, Block::Result { .. }) {
            return Ok(Self::new(Role::Tool, vec![part]));
        }
        // The provider ran these tools itself, and put the outcome into the call.
        let outcome = ["output", "outputs", "results", "error"].into_iter().find(|key| item.has(key));
        let outcome =
            outcome.filter(|_| matches!(part, Block::Call { .. })).map(|key| Block::result(item, key, 0));
        Ok(Self::new(Role::Assistant, [part].into_iter().chain(outcome.transpose()?).collect()))
    }

    /// The room it takes in a model's context.
    pub fn cost(&self) -> Tokens {
        Self::FRAMING + self.blocks.iter().map(Block::cost).sum()
    }

    pub fn into_turn(self) -> Turn {
        let (role, is_one_piece) = (self.role, self.blocks.len() == 1);
        let (text, mut parts) = render(role, self.blocks);
        let tool =
            |part: &Part| if let PartKind::Call(_, tool) = &part.0 { Some(tool.clone()) } else { None };
        let mut tools: Vec<_> = parts.iter().filter_map(tool).collect();
        if let Some(named) = self.tools.filter(|_| tools.is_empty()) {
            if is_one_piece && matches!(parts[..], [Part(PartKind::Text | PartKind::Result(None, _), ..)]) {
                parts = marks::parse(role, &text, &named);
            }
            tools = named;
        }
        parts.extend((self.takes_back > 0).then(|| Part::new(PartKind::TakesBack(self.takes_back), 0..0)));
        Turn { role, name: self.name, text, tools, timestamp: self.timestamp, parts }
    }
}

/// The `parts` of a turn that is written back, unless the text under `key` says something else.
/// Other programs' messages have a field of that name too.
fn own_parts(object: &Object<'_>, role: Role, key: &str) -> Option<Vec<Block>> {
    let parts: Vec<ShownPart> = object.get("parts").ok()??;
    let blocks: Vec<Block> = parts.into_iter().map(Into::into).collect();
    let agrees = !object.has(key) || object.hint(key) == Some(render(role, blocks.clone()).0);
    (agrees && !object.has("tool_calls") && !object.has("tool_call_id")).then_some(blocks)
}
