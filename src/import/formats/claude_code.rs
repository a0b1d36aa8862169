//! Reading Claude Code's logs. Lines are read in file order: following `parentUuid` would lose parallel tool
//! results.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{Output, files, records::MAX_RECORD_BYTES};
use crate::{
    error::{Error, Result},
    model::{Digest, NoteKind, Role, Time},
    transcript::{Block, Message, json::Object, usage, wrappers},
};

const REMINDER: &str = "system-reminder";
/// The lines that set a title. One later in this list wins over an earlier one.
const TITLES: [TitleLine; 2] = [
    TitleLine { kind: "ai-title", field: "aiTitle" },
    TitleLine { kind: "custom-title", field: "customTitle" },
];
/// How many prompts a rewind can on_record back.
const MAX_REWOUND: usize = 1000;
/// Line types that hold no conversation.
const IGNORED_KINDS: &[&str] = &[
    "system",
    "attachment",
    "progress",
    "file-history-snapshot",
    "queue-operation",
    "last-prompt",
    "permission-mode",
    "mode",
    "pr-link",
    "frame-link",
    "bridge-session",
    "agent-name",
];

/// A line type that holds a title, and the field that the title is in.
struct TitleLine {
    kind: &'static str,
    field: &'static str,
}

pub(super) fn recognizes(line: &Object<'_>) -> bool {
    let is_message =
        matches!(line.hint("type").as_deref(), Some("user" | "assistant")) && line.has("message");
    is_message || line.has("type") && ["sessionId", "leafUuid", "snapshot"].iter().any(|key| line.has(key))
}

/// The reader of one Claude Code log.
#[derive(Default)]
pub(super) struct Log {
    /// The reply that is being read, with its message id. One reply spans the lines that share that id.
    reply: Option<(Option<String>, Message)>,
    /// Whether this is a subagent's log; `None` before the first message.
    is_subagent: Option<bool>,
    title_rank: usize,
    /// The `summary` lines, each with the id of the line that it sums up. That is often in another
    /// conversation's file.
    summaries: Vec<(Option<String>, String)>,
    line_ids: HashSet<String>,
    /// When each reply's first line was written.
    replies_began: HashMap<ReplyKey, Option<Time>>,
    /// For each user turn that is not rewound, the line that it follows.
    prompts_follow: Vec<Option<IdHash>>,
    /// Whether an earlier import has sent the open reply as a turn. If so, `reply` has none of its blocks.
    is_reply_sent: bool,
    /// The lines that an earlier reading's summaries sum up, and that it did not find.
    awaited_lines: Vec<IdHash>,
}

/// A short digest of a line's id.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct IdHash(i64);

impl IdHash {
    fn of(id: &str) -> Self {
        Self(Digest::default().text(id).short())
    }
}

/// A reply's id and the size of its prompt.
type ReplyKey = (Option<String>, u32);

/// The part of a [`Log`] that a position saves. It lacks the lines' ids, so a rewind or a summary line needs
/// the whole log.
#[derive(Serialize, Deserialize)]
pub(super) struct State {
    open_reply: Option<OpenReply>,
    is_subagent: Option<bool>,
    title_rank: usize,
    prompts_follow: Vec<Option<IdHash>>,
    awaited_lines: Vec<IdHash>,
    /// The newest entry of `replies_began`, whose reply may have further lines.
    last_reply: Option<(ReplyKey, Option<Time>)>,
}

/// The last reply of the lines that were read, which the next lines may continue.
#[derive(Serialize, Deserialize)]
struct OpenReply {
    id: Option<String>,
    timestamp: Option<Time>,
    /// Whether it was sent as a turn. False while it has only reasoning.
    is_sent: bool,
}

impl From<State> for Log {
    fn from(
        State { open_reply, is_subagent, title_rank, prompts_follow, awaited_lines, last_reply }: State,
    ) -> Self {
        Self {
            is_reply_sent: open_reply.as_ref().is_some_and(|reply| reply.is_sent),
            reply: open_reply.map(|OpenReply { id, timestamp, .. }| {
                (id, Message { timestamp, ..Message::new(Role::Assistant, Vec::new()) })
            }),
            is_subagent,
            title_rank,
            prompts_follow,
            awaited_lines,
            replies_began: last_reply.into_iter().collect(),
            ..Self::default()
        }
    }
}

impl Log {
    pub fn read(&mut self, line: &Object<'_>, out: &mut Output) -> Result<()> {
        let kind = line.hint("type").unwrap_or_default();
        let time = || line.get("timestamp").ok().flatten();
        if kind == "summary" {
            out.needs_whole_log |= out.is_resumed();
            self.summaries.extend(line.hint("summary").map(|summary| (line.hint("leafUuid"), summary)));
        } else if let Some(rank) = TITLES.iter().position(|line| line.kind == kind) {
            let turns_before = out.turn_count().saturating_sub(usize::from(self.is_reply_sent));
            out.add_note_after(turns_before, NoteKind::Title, &line.hint("aiTitle").unwrap_or_default());
            if let Some(title) = line.hint(TITLES[rank].field).filter(|_| rank >= self.title_rank) {
                out.session.title = Some(title);
                self.title_rank = rank;
            }
        } else if kind == "user" || kind == "assistant" {
            let message = line.object("message")?.ok_or_else(|| Error::invalid("`message` is missing"))?;
            let blocks = Block::read_all(&message, "content")?;
            self.read_session_info(line, out);
            if kind == "user" {
                self.read_user_line(line, blocks, time(), out);
            } else {
                self.read_assistant_line(line, &message, blocks, time(), out);
            }
        } else if let Some(queued) = line.object("attachment").ok().flatten().filter(is_queued) {
            // What is typed while the agent works may be nowhere else.
            let mut blocks = Block::read_all(&queued, "prompt")?;
            if let (Some("bash"), [Block::Text(command)]) =
                (queued.hint("commandMode").as_deref(), &mut *blocks)
            {
                command.insert_str(0, "! ");
            }
            self.read_user_line(&queued, blocks, time(), out);
        } else if let Some(text) = line.hint("content").filter(|_| is_local_command(line)) {
            self.read_user_line(line, vec![Block::Text(text)], time(), out);
        } else if line.hint("subtype").as_deref() == Some("away_summary") {
            let recap = line.hint("content").unwrap_or_default();
            self.end_reply(out);
            out.add_note(NoteKind::Recap, recap.trim_end_matches("(disable recaps in /config)"));
        } else {
            out.skip_kind(&kind, IGNORED_KINDS);
        }
        if let Some(id) = line.hint("uuid") {
            out.needs_whole_log |=
                !self.awaited_lines.is_empty() && self.awaited_lines.contains(&IdHash::of(&id));
            self.line_ids.insert(id);
        }
        Ok(())
    }

    /// Ends the log and returns the state to resume from. `None` if the last reply holds what neither a turn
    /// nor the state would keep.
    pub fn end(mut self, out: &mut Output) -> Option<State> {
        let shown = self.reply.iter().flat_map(|(_, reply)| &reply.blocks).any(Block::is_shown);
        let is_sent = self.is_reply_sent || shown;
        let open_reply = (self.reply.as_ref()).map(|(id, reply)| OpenReply {
            id: id.clone(),
            timestamp: reply.timestamp,
            is_sent,
        });
        let turns_before = out.turn_count();
        self.end_reply(out);
        let is_blank = shown && out.turn_count() == turns_before;

        while let Some((leaf, summary)) = self.summaries.pop() {
            if let Some(leaf) = leaf.filter(|leaf| !self.line_ids.contains(leaf)) {
                self.awaited_lines.push(IdHash::of(&leaf));
            } else {
                out.add_note(NoteKind::Title, &summary);
                out.session.title.get_or_insert(summary);
                break;
            }
        }
        let Self { is_subagent, title_rank, mut prompts_follow, awaited_lines, replies_began, .. } = self;
        let last_reply = replies_began.into_iter().max_by_key(|(_, began)| *began);
        prompts_follow.drain(..prompts_follow.len().saturating_sub(MAX_REWOUND));
        (!is_blank).then_some(State {
            open_reply,
            is_subagent,
            title_rank,
            prompts_follow,
            awaited_lines,
            last_reply,
        })
    }

    fn end_reply(&mut self, out: &mut Output) {
        if let Some((_, reply)) = self.reply.take() {
            out.push(reply);
        }
        self.is_reply_sent = false;
    }

    fn read_session_info(&mut self, line: &Object<'_>, out: &mut Output) {
        let session = line.hint("sessionId").or_else(|| line.hint("session_id"));
        if self.is_subagent.is_none() && line.is_true("isSidechain") {
            // A subagent's lines carry its parent's session id.
            out.session.id = line.hint("agentId").map(|agent| format!("agent-{agent}"));
            out.mark_subagent_of(session.filter(|id| Some(id) != out.session.id.as_ref()));
        } else if self.is_subagent != Some(true) && out.session.id != session {
            // A resumed log may begin with another session's lines, but is named after its own.
            if out.session.id.is_none() || session.as_ref() == Some(&out.stem) {
                out.needs_whole_log |= out.is_resumed();
                let earlier = std::mem::replace(&mut out.session.id, session);
                out.add_metadata("parent_session_id", earlier);
            }
        }
        self.is_subagent.get_or_insert(line.is_true("isSidechain"));
        out.add_folder(line.hint("cwd"));
        out.set_branch(line.hint("gitBranch"));
    }

    fn read_assistant_line(
        &mut self,
        line: &Object<'_>,
        message: &Object<'_>,
        blocks: Vec<Block>,
        timestamp: Option<Time>,
        out: &mut Output,
    ) {
        let id = message.hint("id");
        // Each line of a reply repeats its usage. Some servers give all their replies the same few ids.
        let usage = usage::anthropic(&message.value("usage"));
        let reply_id = id.clone().or_else(|| line.hint("uuid"));
        let file_line = reply_id.is_none().then(|| (out.stem.clone(), out.line));
        let reply = (reply_id, usage.prompt());
        let began = *self.replies_began.entry(reply.clone()).or_insert(timestamp);
        out.add_charge(("claude-code", reply, began, file_line), began, message.hint("model"), usage);
        if let Some((_, reply)) = self.reply.as_mut().filter(|(open, _)| id.is_some() && *open == id) {
            out.needs_whole_log |= self.is_reply_sent;
            return reply.blocks.extend(blocks);
        }
        self.end_reply(out);
        if line.is_true("isApiErrorMessage") {
            out.push_blocks(Role::System, blocks, timestamp);
        } else if message.hint("model").as_deref() != Some("<synthetic>") {
            out.set_model(message.hint("model"));
            self.reply = Some((id, Message { timestamp, ..Message::new(Role::Assistant, blocks) }));
        }
    }

    fn read_user_line(
        &mut self,
        line: &Object<'_>,
        blocks: Vec<Block>,
        time: Option<Time>,
        out: &mut Output,
    ) {
        self.end_reply(out);
        let is_recap = line.is_true("isCompactSummary");
        // A recap repeats the turns above it, unless the log begins with it.
        let is_noise = line.is_true("isMeta") || is_recap && !out.is_at_start();
        let mut words = Vec::new();
        for block in blocks {
            match block {
                Block::Result { call_id, mut content, failed, .. } => {
                    for block in &mut content {
                        if let Block::Text(text) = block {
                            *text = read_saved_output(text, &out.path)
                                .unwrap_or_else(|| wrappers::trim(text, REMINDER).into());
                        }
                    }
                    out.push_blocks(
                        Role::Tool,
                        vec![Block::Result { call_id, content, failed, slot: None }],
                        time,
                    );
                }
                Block::Text(text) if is_noise && is_recap => out.add_note(NoteKind::Compaction, &text),
                _ if is_noise => {}
                Block::Text(text) => words.push(Block::Text(typed_text(&text, time, out))),
                block => words.push(block),
            }
        }
        // Early logs hold their subagents' lines too, whose prompts the agent wrote.
        let is_delegated = line.is_true("isSidechain") && self.is_subagent == Some(false);
        let role = if is_recap || is_delegated { Role::System } else { Role::User };
        let is_prompt = role == Role::User && words.iter().any(has_content);
        let takes_back = if is_prompt { self.count_rewound(line, out) } else { 0 };
        out.push(Message { timestamp: time, takes_back, ..Message::new(role, words) });
    }

    /// How many earlier prompts `prompt` takes back. After a rewind, the new prompt has the same parent line
    /// as the first one that it replaces.
    fn count_rewound(&mut self, prompt: &Object<'_>, out: &mut Output) -> usize {
        let is_new = prompt.hint("uuid").is_some_and(|id| !self.line_ids.contains(&id));
        // A resumed import lacks the earlier ids, so it takes any parent for known. A match then needs the
        // whole log.
        let is_known = |parent: &String| out.is_resumed() || self.line_ids.contains(parent);
        let parent = prompt.hint("parentUuid").filter(|parent| is_new && is_known(parent));
        let parent = parent.as_deref().map(IdHash::of);
        let mut earlier = self.prompts_follow.iter().rev().take(MAX_REWOUND);
        let rewound = earlier.position(|line| line.is_some() && *line == parent).map_or(0, |after| after + 1);
        out.needs_whole_log |= out.is_resumed() && rewound > 0;
        self.prompts_follow.truncate(self.prompts_follow.len() - rewound);
        self.prompts_follow.push(parent);
        rewound
    }
}

/// Reads the full tool output that a preview stands for. Only the file's name is taken from the log, which
/// could name any path.
fn read_saved_output(preview: &str, log: &Path) -> Option<String> {
    let (_, rest) = preview.strip_prefix(wrappers::PREVIEW)?.split_once("saved to: ")?;
    let saved_path = rest.lines().next()?;
    let name = Path::new(saved_path.trim().rsplit(['/', '\\']).next()?).file_name()?;
    let folder = log.parent()?;
    let session =
        if folder.ends_with("subagents") { folder.parent()?.into() } else { folder.join(files::stem(log)) };
    let path = session.join(files::TOOL_RESULTS).join(name);
    path.symlink_metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_RECORD_BYTES as u64)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).replace('\0', "\u{fffd}"))
}

fn has_content(block: &Block) -> bool {
    block.is_shown() && !matches!(block, Block::Text(text) if text.trim().is_empty())
}

fn is_queued(attachment: &Object<'_>) -> bool {
    attachment.hint("type").as_deref() == Some("queued_command")
}

fn is_local_command(line: &Object<'_>) -> bool {
    line.hint("subtype").as_deref() == Some("local_command")
}

/// The part of `text` that the user typed. What the harness reports in it is pushed as a notice.
fn typed_text(text: &str, time: Option<Time>, out: &mut Output) -> String {
    let mut text = wrappers::trim(text, REMINDER);
    if text.starts_with("[Request interrupted") {
        let (notice, rest) = text.split_at(text.find(']').map_or(text.len(), |end| end + 1));
        out.push_notice(notice, time);
        text = rest;
    }
    let mut words = Vec::new();
    while let Some(element) = wrappers::leading(text) {
        match element.name {
            "command-name" | "command-args" | "user-memory-input" => words.push(element.inner.trim()),
            "bash-input" => words.extend(["!", element.inner.trim()]),
            // The log of an agent in a team opens with its task.
            "teammate-message" if out.is_at_start() && words.is_empty() => words.push(element.inner.trim()),
            "bash-stdout" | "bash-stderr" | "teammate-message" => out.push_notice(element.inner, time),
            "task-notification" | "bash-notification" => {
                let details = ["summary", "result"].map(|name| wrappers::inner(element.inner, name));
                let details = details.into_iter().flatten().collect::<Vec<_>>().join("\n");
                out.push_notice(if details.is_empty() { element.inner } else { &details }, time);
                // Only the harness's hint on where to read more follows.
                return words.join(" ");
            }
            "command-message" | "command-contents" | "skill-format" | REMINDER => {}
            name if name.starts_with("ide_")
                || name.starts_with("local-command-")
                || name.ends_with("-hook") => {}
            _ => break,
        }
        text = element.rest;
    }
    words.push(text.trim());
    words.retain(|word| !word.is_empty());
    words.join(" ")
}
