//! Reading Gemini CLI's chats. A later line may replace any earlier message, so none is sent before the end.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use serde_json::Value;

use super::{Output, output::rollback_notice};
use crate::{
    error::Result,
    model::{Digest, NoteKind, Role, Time, TokenCounts},
    transcript::{Block, Message, json::Object, usage, wrappers},
};

/// The elements in which the harness and its hooks add context to a user's message.
const CONTEXTS: [&str; 2] = ["session_context", "hook_context"];
/// How the summary of a compression begins.
const SNAPSHOT_OPENINGS: [&str; 2] = ["<state_snapshot>", "<scratchpad>"];
/// What the harness answers to its own messages, in the model's name.
const STOCK_REPLIES: [&str; 2] =
    ["Got it. Thanks for the additional context!", "Got it. Thanks for the context!"];

pub(super) fn recognizes(header: &Object<'_>) -> bool {
    header.has("sessionId") && header.has("projectHash")
}

/// What one message of the log has become.
#[derive(Default)]
struct Step {
    id: Option<String>,
    /// The message, and after a reply the results of its calls.
    messages: Vec<Message>,
    /// A digest of its role and words, which a copy under another id has too.
    content_hash: Option<i64>,
    /// The summary that a compression wrote.
    snapshot: Option<String>,
    /// Whether the harness wrote it in the user's name.
    is_injected: bool,
    model: Option<String>,
    tokens: TokenCounts,
}

/// The reader of one Gemini CLI chat.
#[derive(Default)]
pub(super) struct Log {
    steps: Vec<Step>,
    /// The index in `steps` of each message id. A copy's id leads to its original.
    step_indexes: HashMap<String, usize>,
    /// The ids that the agent's history still has.
    live_ids: HashSet<String>,
    /// The indexes in `steps` of the user's messages that are not rewound.
    prompts: Vec<usize>,
    latest: Option<Time>,
    summary: Option<String>,
}

impl Log {
    pub fn read(&mut self, line: &Object<'_>, out: &mut Output) -> Result<()> {
        if let Some(target) = line.hint("$rewindTo") {
            let kept = self
                .prompts
                .partition_point(|at| self.step_indexes.get(&target).is_none_or(|target| at < target));
            let rewound = self.prompts.drain(kept..).count();
            if rewound > 0 {
                self.steps
                    .push(Step { messages: vec![rollback_notice(rewound, self.latest)], ..Step::default() });
            }
        } else if let Some(patch) = line.object("$set")? {
            self.read_header(&patch, out)?;
        } else if let Some(patch) = line.object("$patch")? {
            // `updates` restate or shorten messages for the model. What was said stays.
            for (key, _) in patch.fields().filter(|(key, _)| *key != "removeIds") {
                out.skip_kind(&format!("$patch.{key}"), &["$patch.updates", "$patch.orderIds"]);
            }
            self.remove(patch.get("removeIds")?.unwrap_or_default());
        } else if recognizes(line) {
            self.read_header(line, out)?;
        } else {
            self.read_message(line, out)?;
        }
        Ok(())
    }

    fn read_header(&mut self, header: &Object<'_>, out: &mut Output) -> Result<()> {
        out.session.id = out.session.id.take().or(header.hint("sessionId"));
        out.session.folders.extend(header.hint("projectHash"));
        self.summary = header.hint("summary").or(self.summary.take());
        if header.has("messages") {
            // The list replaces the whole history.
            let earlier = std::mem::take(&mut self.live_ids);
            for message in header.objects("messages")? {
                self.read_message(&message, out).unwrap_or_else(|error| out.report_problem(error.detail));
            }
            self.remove(earlier.difference(&self.live_ids).cloned().collect());
        }
        Ok(())
    }

    /// Takes `ids` out of the agent's history, and drops the copies of their messages. A compression writes
    /// the messages that it keeps again under new ids, and then removes all the old ids. The originals stay,
    /// since only they have their time and results.
    fn remove(&mut self, ids: Vec<String>) {
        let ids = ids.iter().filter(|id| self.step_indexes.contains_key(*id));
        let mut removed: Vec<_> = ids
            .map(|id| {
                self.live_ids.remove(id);
                self.step_indexes[id]
            })
            .collect();
        removed.sort_unstable();
        let Some(&last) = removed.last() else { return };
        let mut originals: HashMap<_, Vec<_>> = HashMap::new();
        for at in removed {
            originals.entry(self.steps[at].content_hash).or_default().push(at);
        }
        let mut copies = HashMap::new();
        for (at, step) in self.steps.iter_mut().enumerate().skip(last + 1).rev() {
            if step.content_hash.is_some()
                && let Some(original) = originals.get_mut(&step.content_hash).and_then(Vec::pop)
            {
                *step = Step::default();
                copies.insert(at, original);
            }
        }
        self.prompts.retain(|at| !copies.contains_key(at));
        for index in self.step_indexes.values_mut() {
            *index = copies.get(index).copied().unwrap_or(*index);
        }
    }

    fn read_message(&mut self, message: &Object<'_>, out: &mut Output) -> Result<()> {
        self.latest = message.get("timestamp").ok().flatten().or(self.latest);
        let role = match message.hint("type").as_deref() {
            Some("user") => Role::User,
            Some("gemini") => Role::Assistant,
            Some("error") => Role::System,
            kind => {
                let first_key = message.fields().next().map(|(key, _)| key);
                out.skip_kind(kind.or(first_key).unwrap_or_default(), &["info", "warning"]);
                return Ok(());
            }
        };
        out.set_model(message.hint("model"));
        let end = self.steps.len();
        let index = message.hint("id").and_then(|id| self.step_indexes.get(&id).copied()).unwrap_or(end);
        let follows_injected = index.checked_sub(1).is_some_and(|before| self.steps[before].is_injected);
        let mut step = read_step(message, role, follows_injected)?;
        step.id = message.hint("id");
        step.model = message.hint("model");
        step.tokens = usage::gemini_cli(&message.value("tokens"));
        let mut time = self.latest;
        let original = self.steps.get(index).filter(|earlier| earlier.id != step.id);
        let adds_nothing = original.is_some_and(|original| step.messages.len() <= original.messages.len());
        if let Some(original) = original {
            // Results may still be added to a copy.
            step.id = original.id.clone();
            step.model = original.model.clone();
            step.tokens = original.tokens;
            time = original.messages.first().and_then(|message| message.timestamp);
        }
        step.messages.iter_mut().for_each(|message| message.timestamp = time);
        if let Some(id) = message.hint("id") {
            self.step_indexes.insert(id.clone(), index);
            self.live_ids.insert(id);
        }
        if index == end {
            let is_prompt =
                step.messages.first().is_some_and(|it| role == Role::User && !it.blocks.is_empty());
            self.prompts.extend(is_prompt.then_some(end));
            self.steps.push(step);
        } else if !adds_nothing {
            self.steps[index] = step;
        }
        Ok(())
    }

    pub fn end(self, out: &mut Output) {
        let path = out.path.clone();
        if let Some(chats) = path.ancestors().skip(1).take(2).find(|folder| folder.ends_with("chats")) {
            out.add_folder(working_folder(chats));
            let parent = path.parent().filter(|folder| *folder != chats).and_then(Path::file_name);
            out.mark_subagent_of(parent.map(|id| id.to_string_lossy().into()));
        }
        for (index, step) in self.steps.into_iter().enumerate() {
            let time = step.messages.first().and_then(|message| message.timestamp);
            let id = step.id.ok_or_else(|| (out.session.id.clone(), index));
            out.add_charge(("gemini-cli", id, time), time, step.model, step.tokens);
            out.add_note(NoteKind::Compaction, &step.snapshot.unwrap_or_default());
            step.messages.into_iter().for_each(|message| out.push(message));
        }
        out.add_note(NoteKind::Title, self.summary.as_deref().unwrap_or_default());
        out.session.title = self.summary;
    }
}

fn read_step(message: &Object<'_>, role: Role, follows_injected: bool) -> Result<Step> {
    let content = read_content(message, "content", role)?;
    let words = content.words().unwrap_or_default();
    let is_snapshot = SNAPSHOT_OPENINGS.iter().any(|opening| words.trim_start().starts_with(opening));
    if role == Role::User && !message.has("displayContent") && is_snapshot {
        let snapshot = wrappers::inner(&words, "state_snapshot").unwrap_or(&words);
        return Ok(Step { snapshot: Some(snapshot.into()), is_injected: true, ..Step::default() });
    }
    if follows_injected && role == Role::Assistant && STOCK_REPLIES.contains(&words.trim()) {
        return Ok(Step::default());
    }
    let letters: String = words.split_whitespace().collect();
    let content_hash =
        Digest::default().text(&message.hint("type").unwrap_or_default()).text(&letters).short();
    let is_injected = role == Role::User && content.blocks.is_empty();
    // `content` has the files that `@` names pasted in.
    let is_expanded = role == Role::User && message.has("displayContent");
    let mut messages =
        vec![if is_expanded { read_content(message, "displayContent", role)? } else { content }];
    for call in message.objects("toolCalls")? {
        let id = call.hint("id");
        let name = call.hint("name").unwrap_or_default();
        let arguments = call.text(&["args"]).unwrap_or_default();
        messages[0].blocks.push(Block::Call { id: id.clone(), name, arguments, awaits_result: true });
        messages.extend(read_result(&call, id)?.map(|result| Message::new(Role::Tool, vec![result])));
    }
    Ok(Step {
        messages,
        content_hash: (!letters.is_empty()).then_some(content_hash),
        is_injected,
        ..Step::default()
    })
}

/// Reads a message without added context, and without calls and results: those are taken from `toolCalls`,
/// which has both.
fn read_content(message: &Object<'_>, key: &str, role: Role) -> Result<Message> {
    let mut blocks = Block::read_gemini(message, key)?;
    blocks.retain_mut(|block| match block {
        Block::Text(text) if role == Role::User => {
            // Twice, since they come in either order.
            let typed =
                CONTEXTS.iter().chain(&CONTEXTS).fold(text.as_str(), |text, name| wrappers::trim(text, name));
            let is_only_context = typed.len() < text.len() && typed.trim().is_empty();
            *text = typed.to_owned();
            !is_only_context
        }
        Block::Call { .. } | Block::Result { .. } => false,
        _ => true,
    });
    Ok(Message::new(role, blocks))
}

fn read_result(call: &Object<'_>, call_id: Option<String>) -> Result<Option<Block>> {
    let mut failed = matches!(call.hint("status").as_deref(), Some("error" | "cancelled"));
    let mut content = Vec::new();
    for block in Block::read_gemini(call, "result")? {
        match block {
            Block::Result { content: inner, failed: has_failed, .. } => {
                content.extend(inner);
                failed |= has_failed;
            }
            other => content.push(other),
        }
    }
    Ok((failed || call.has("result")).then_some(Block::Result { call_id, content, failed, slot: None }))
}

/// The folder that the chats ran in. `chats` is `HOME/tmp/NAME/chats`, and `HOME/projects.json` has each
/// folder's name.
fn working_folder(chats: &Path) -> Option<String> {
    let name = chats.parent()?.file_name()?;
    let home = chats.ancestors().nth(3)?;
    let registry: Value = serde_json::from_slice(&std::fs::read(home.join("projects.json")).ok()?).ok()?;
    let mut projects = registry["projects"].as_object()?.iter();
    projects.find(|(_, known)| known.as_str() == name.to_str()).map(|(folder, _)| folder.clone())
}
