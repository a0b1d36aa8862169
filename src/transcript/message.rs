//! A message of any accepted format, and flattening it into a turn.

use serde_json::value::RawValue;

use super::{
    Block, Unseen,
    formats::vercel,
    render::{Rendered, render},
};
use crate::{
    error::{Error, Result},
    model::{Part, PartKind, Role, ShownPart, Time, Turn, marks},
    text::Tokens,
    transcript::json::{Object, to_text},
};

/// One entry of a message list, in whatever format it came.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub role: Role,
    pub name: Option<String>,
    pub blocks: Vec<Block>,
    pub timestamp: Option<Time>,
    /// The names of the tools called, for a turn that was read from recap and is written back without its
    /// parts. Its calls are then only marked text.
    pub tools: Option<Vec<String>>,
    /// See [`PartKind::TakesBack`].
    pub takes_back: usize,
    /// Whether it is a Responses item without a role: only a piece of a reply.
    pub is_item: bool,
    /// No summary can replace the message, so it must stay in a compacted list.
    pub survives_compaction: bool,
}

impl Message {
    /// What a message costs beside its text.
    pub const FRAMING: Tokens = Tokens(4);

    pub fn new(role: Role, blocks: Vec<Block>) -> Self {
        Self {
            role,
            name: None,
            blocks,
            timestamp: None,
            tools: None,
            takes_back: 0,
            is_item: false,
            survives_compaction: false,
        }
    }

    /// Like [`Message::read`], but a message that cannot be read becomes its JSON as text.
    pub fn parse_lenient(value: &RawValue) -> Self {
        Self::read(value, "").unwrap_or_else(|_| {
            let hint = |key| Object::parse(value, "").ok()?.hint(key);
            let role = hint("role").and_then(|role| Role::read(&role)).unwrap_or(Role::User);
            let block = match role {
                Role::Tool => Block::plain_result(hint("tool_call_id"), to_text(value), false),
                _ => Block::Text(to_text(value)),
            };
            Self::new(role, vec![block])
        })
    }

    /// The message that has only the parts of `turn` with these `indices`.
    pub fn from_parts_of(turn: &Turn, indices: &[usize]) -> Self {
        let blocks = indices.iter().filter_map(|at| turn.parts[*at].shown(&turn.text)).map(Into::into);
        let message = Self::new(turn.role, blocks.collect());
        Self { name: turn.name.clone(), timestamp: turn.timestamp, ..message }.with_role_of_content()
    }

    /// Makes a user's message that has only tool results a tool's.
    pub(super) fn with_role_of_content(mut self) -> Self {
        let is_typed = |part: &Block| match part {
            Block::Text(text) => !text.trim().is_empty(),
            Block::Result { .. } | Block::Lasting(_) => false,
            other => other.is_shown(),
        };
        if self.role == Role::User && self.has_results() && !self.blocks.iter().any(is_typed) {
            self.role = Role::Tool;
        }
        self
    }

    /// A message by `role`. A word that is no role names a speaker.
    pub(super) fn from_speaker(role: &str, name: Option<String>, blocks: Vec<Block>) -> Self {
        let name = name.filter(|name| !name.is_empty());
        match Role::read(role) {
            Some(role) => Self { name, ..Self::new(role, blocks) },
            None => {
                Self { name: name.or_else(|| Some(role.trim().to_owned())), ..Self::new(Role::User, blocks) }
            }
        }
    }

    pub(super) fn with_role(object: &Object<'_>, role: &str) -> Result<Self> {
        let Self { role, name, .. } = Self::from_speaker(role, object.get("name")?, Vec::new());
        let key = if object.has("content") || !object.has("text") { "content" } else { "text" };
        let takes_back = object.get("takes_back")?.unwrap_or_default();
        if let Some(blocks) = own_parts(object, role, key) {
            return Ok(Self { name, takes_back, ..Self::new(role, blocks) });
        }
        let mut blocks = match object.raw(key).map(|content| content.get().as_bytes()[0]) {
            // Its `tool` message is a list of results, where others' is one.
            _ if role == Role::Tool && vercel::recognizes(object) => Block::read_all(object, key)?,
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

    /// The tokens that the message takes in a model's context.
    pub fn cost(&self) -> Tokens {
        Self::FRAMING + self.blocks.iter().map(Block::cost).sum()
    }

    pub fn has_results(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, Block::Result { .. }))
    }

    /// What the user typed.
    pub fn typed(&self) -> Option<String> {
        self.words().filter(|_| self.role == Role::User)
    }

    /// Its texts, without calls, results and attachments.
    pub fn words(&self) -> Option<String> {
        let texts = self
            .blocks
            .iter()
            .filter_map(|block| if let Block::Text(text) = block { Some(&**text) } else { None });
        Some(texts.collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty())
    }

    /// A copy with no more than [`super::Pairing`] reads, and the tools' names.
    pub fn without_text(&self) -> Self {
        let emptied = |block: &Block| match block {
            Block::Call { id, name, awaits_result, .. } => Block::Call {
                id: id.clone(),
                name: name.clone(),
                arguments: String::new(),
                awaits_result: *awaits_result,
            },
            Block::Result { call_id, .. } => Block::plain_result(call_id.clone(), String::new(), false),
            Block::Unseen(Unseen::Anchor(_) | Unseen::Tie(_) | Unseen::Restart) => block.clone(),
            Block::Reasoning(_) => Block::Reasoning(String::new()),
            Block::Unseen(_) => Block::Unseen(Unseen::Encrypted(0)),
            _ => Block::Text(String::new()),
        };
        Self {
            is_item: self.is_item,
            survives_compaction: self.survives_compaction,
            ..Self::new(self.role, self.blocks.iter().map(emptied).collect())
        }
    }

    pub fn into_turn(self) -> Turn {
        let role = self.role;
        let is_one_piece = self.blocks.len() == 1;
        let Rendered { text, mut parts } = render(role, self.blocks);
        let tool =
            |part: &Part| if let PartKind::Call(_, tool) = part.kind() { Some(tool.clone()) } else { None };
        let mut tools: Vec<_> = parts.iter().filter_map(tool).collect();
        if let Some(named) = self.tools.filter(|_| tools.is_empty()) {
            if is_one_piece && matches!(parts[..], [Part(PartKind::Text | PartKind::Result(None, _), ..)]) {
                parts = marks::parse(role, &text, &named);
            }
            tools = named;
        }
        let mut turn = Turn { role, name: self.name, text, tools, timestamp: self.timestamp, parts };
        turn.set_takes_back(self.takes_back);
        turn
    }
}

/// The `parts` of a turn that is written back, unless the text under `key` says something else.
/// Other programs' messages have a field of that name too.
fn own_parts(object: &Object<'_>, role: Role, key: &str) -> Option<Vec<Block>> {
    let parts: Vec<ShownPart> = object.get("parts").ok()??;
    let blocks: Vec<Block> = parts.into_iter().map(Into::into).collect();
    let agrees = !object.has(key) || object.hint(key) == Some(render(role, blocks.clone()).text);
    (agrees && !object.has("tool_calls") && !object.has("tool_call_id")).then_some(blocks)
}
