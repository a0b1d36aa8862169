//! Gemini CLI's chats. A later line may replace any earlier message, so none is sent before the end.

use std::{collections::HashMap, path::Path};

use serde_json::Value;

use super::{Output, output::rollback};
use crate::{
    error::Result,
    model::{NoteKind, Role, Time},
    transcript::{Block, Message, json::Object},
};

pub(super) fn recognizes(header: &Object<'_>) -> bool {
    header.has("sessionId") && header.has("projectHash")
}

#[derive(Default)]
pub(super) struct Log {
    /// What each of its messages has become: a reply is followed by its calls' results.
    steps: Vec<Vec<Message>>,
    places: HashMap<String, usize>,
    /// The places of the user's messages that are not rewound.
    prompts: Vec<usize>,
    latest: Option<Time>,
    summary: Option<String>,
}

impl Log {
    pub fn read(&mut self, line: &Object<'_>, out: &mut Output) -> Result<()> {
        if let Some(target) = line.hint("$rewindTo") {
            let kept =
                self.prompts.partition_point(|at| self.places.get(&target).is_none_or(|target| at < target));
            let rewound = self.prompts.drain(kept..).count();
            self.steps.extend((rewound > 0).then(|| vec![rollback(rewound, self.latest)]));
        } else if let Some(patch) = line.object("$set")? {
            self.read_header(&patch, out)?;
        } else if recognizes(line) {
            self.read_header(line, out)?;
        } else {
            self.read_message(line)?;
        }
        Ok(())
    }

    fn read_header(&mut self, header: &Object<'_>, out: &mut Output) -> Result<()> {
        out.session.id = out.session.id.take().or(header.hint("sessionId"));
        self.summary = header.hint("summary").or(self.summary.take());
        for message in header.objects("messages")? {
            self.read_message(&message).unwrap_or_else(|error| out.problem(error.detail));
        }
        Ok(())
    }

    fn read_message(&mut self, message: &Object<'_>) -> Result<()> {
        self.latest = message.get("timestamp").ok().flatten().or(self.latest);
        let role = match message.hint("type").as_deref() {
            Some("user") => Role::User,
            Some("gemini") => Role::Assistant,
            Some("error") => Role::System,
            _ => return Ok(()),
        };
        // `content` has the files that `@` names pasted in.
        let is_expanded = role == Role::User && message.has("displayContent");
        let mut said = Block::read_gemini(message, if is_expanded { "displayContent" } else { "content" })?;
        // Calls and results are taken from `toolCalls`, which has both.
        said.retain(|block| !matches!(block, Block::Call { .. } | Block::Result { .. }));
        let (is_prompt, mut results) = (role == Role::User && !said.is_empty(), Vec::new());
        for call in message.objects("toolCalls")? {
            let (id, name) = (call.hint("id"), call.hint("name").unwrap_or_default());
            let arguments = call.text(&["args"]).unwrap_or_default();
            said.push(Block::Call { id: id.clone(), name, arguments, awaits_result: true });
            results.extend(result(&call, id)?.map(|result| Message::new(Role::Tool, vec![result])));
        }
        let step = [Message::new(role, said)].into_iter().chain(results);
        let step = step.map(|message| Message { timestamp: self.latest, ..message }).collect();
        let end = self.steps.len();
        match message.hint("id").map_or(end, |id| *self.places.entry(id).or_insert(end)) {
            earlier if earlier < end => self.steps[earlier] = step,
            _ => {
                self.steps.push(step);
                self.prompts.extend(is_prompt.then_some(end));
            }
        }
        Ok(())
    }

    pub fn end(self, out: &mut Output) {
        let path = out.path.clone();
        if let Some(chats) = path.ancestors().skip(1).take(2).find(|folder| folder.ends_with("chats")) {
            out.note_folder(working_folder(chats));
            let parent = path.parent().filter(|folder| *folder != chats).and_then(Path::file_name);
            out.note_spawner(parent.map(|id| id.to_string_lossy().into()));
        }
        self.steps.into_iter().flatten().for_each(|message| out.push(message));
        out.agent_wrote(NoteKind::Title, self.summary.as_deref().unwrap_or_default());
        out.session.title = self.summary;
    }
}

fn result(call: &Object<'_>, call_id: Option<String>) -> Result<Option<Block>> {
    let mut failed = matches!(call.hint("status").as_deref(), Some("error" | "cancelled"));
    let mut content = Vec::new();
    for block in Block::read_gemini(call, "result")? {
        match block {
            Block::Result { content: inner, failed: says_so, .. } => {
                content.extend(inner);
                failed |= says_so;
            }
            other => content.push(other),
        }
    }
    Ok((failed || call.has("result")).then_some(Block::Result { call_id, content, failed, slot: None }))
}

/// `chats` is `HOME/tmp/NAME/chats`, and `HOME/projects.json` has each folder's name.
fn working_folder(chats: &Path) -> Option<String> {
    let (name, home) = (chats.parent()?.file_name()?, chats.ancestors().nth(3)?);
    let registry: Value = serde_json::from_slice(&std::fs::read(home.join("projects.json")).ok()?).ok()?;
    let mut projects = registry["projects"].as_object()?.iter();
    projects.find(|(_, known)| known.as_str() == name.to_str()).map(|(folder, _)| folder.clone())
}
