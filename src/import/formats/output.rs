//! The output of the format readers: sessions under valid ids, in batches that fit a request.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io, mem,
    path::{Path, PathBuf},
};

use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::{Position, files, position::SessionState};
use crate::{
    model::{
        AgentNote, Charge, Digest, NoteKind, PackedTurn, REPOSITORY, Role, SUBAGENT, SessionId, Time,
        TokenCounts,
    },
    repository::{Repository, add_repository},
    text,
    transcript::{Block, Message, wrappers::ROLLED_BACK},
};

/// The size at which a batch is sent. Even at six bytes an escape, it stays below the body limit.
const MAX_BATCH_BYTES: usize = 8 << 20;
/// An estimate of the JSON around a turn's text.
const FRAMING_BYTES: usize = 128;
/// The largest turn, as JSON, that is sent whole. A larger one keeps `SHORTENED_TURN_CHARS` of its two ends.
const MAX_TURN_JSON_BYTES: usize = 60 << 20;
const SHORTENED_TURN_CHARS: usize = 8_000_000;
const MAX_SAVED_CALLS: usize = 200;
const MAX_UNKNOWN_KINDS: usize = 20;
const MAX_KIND_CHARS: usize = 60;
/// The notice for a reply that the user stopped, in Claude Code's words.
pub(super) const INTERRUPTED: &str = "[Request interrupted by user]";

/// What reading a file yields. `End` comes last.
pub enum ReadEvent {
    Batch(Batch),
    /// A record of recap's own export, with its line.
    Exported(usize, Box<RawValue>),
    Problem(Problem),
    End(ReadOutcome),
}

/// Consecutive turns of one session. The title and metadata are complete in its last batch.
pub struct Batch {
    pub id: SessionId,
    /// Whether the file gives the session no id, so that `id` comes from the file's path.
    pub is_unnamed: bool,
    pub title: Option<String>,
    pub metadata: BTreeMap<String, String>,
    /// Every folder that it has run in since the batch before, or its agent's name for one.
    pub folders: BTreeSet<String>,
    /// The agent's own titles and summaries. Only the last batch has them.
    pub notes: Vec<AgentNote>,
    pub charges: Vec<Charge>,
    pub start: usize,
    pub turns: Vec<PackedTurn>,
    pub is_last: bool,
    /// Where a later import can resume. Only the last batch has it, and only if the format allows that.
    pub position: Option<Box<Position>>,
}

impl Batch {
    pub fn end(&self) -> usize {
        self.start + self.turns.len()
    }
}

/// A fault in a file, to be reported to the user.
pub struct Problem {
    pub line: Option<usize>,
    /// What is wrong. It may quote the file, so it is for the user and not for a log.
    pub reason: String,
}

/// How the reading of a file ended.
pub enum ReadOutcome {
    Read {
        /// How many records were skipped as known to be no part of a conversation.
        skipped: usize,
        /// How many records and parts of each unknown kind were left out.
        unknown: BTreeMap<String, usize>,
        /// Messages that their sender wrote with nothing in them.
        empty_turns: usize,
        /// Whether the last line is still being written.
        unfinished: bool,
    },
    NotATranscript {
        reason: &'static str,
        /// False for what is plainly something else, such as settings.
        may_be_log: bool,
    },
    Unreadable(io::Error),
}

/// The session that is being read, with the turns that are not sent yet.
#[derive(Default)]
pub(super) struct Session {
    /// The id as the file gives it. It can change until the first batch is sent.
    pub id: Option<String>,
    pub title: Option<String>,
    pub metadata: BTreeMap<String, String>,
    /// How many user turns it has had.
    pub prompt_count: usize,
    pub position: Option<Position>,
    pub folders: BTreeSet<String>,
    charges: Vec<Charge>,
    notes: Vec<AgentNote>,
    chosen_id: Option<SessionId>,
    sent_turns: usize,
    turns: Vec<PackedTurn>,
    bytes: usize,
    /// The tool behind each call that awaits its result.
    open_calls: HashMap<String, String>,
    /// Whether some open calls were too many to save in a position.
    has_lost_calls: bool,
    /// Whether an earlier import has sent its first turns.
    is_resumed: bool,
}

/// Collects what a format's reader finds in one file, and sends it on as [`ReadEvent`]s.
pub(super) struct Output {
    pub session: Session,
    /// The file's absolute path, for the formats that keep part of a session in other files.
    pub path: PathBuf,
    pub stem: String,
    pub line: usize,
    pub skipped: usize,
    /// Set when reading from a [`Position`] meets a line whose meaning depends on the lines before that.
    pub needs_whole_log: bool,
    unknown: BTreeMap<String, usize>,
    empty_turns: usize,
    origin: String,
    /// How many of the file's sessions have had each id. A repeated id gets a number.
    id_counts: HashMap<String, usize>,
    sender: mpsc::Sender<ReadEvent>,
}

impl Output {
    pub fn new(path: &Path, sender: mpsc::Sender<ReadEvent>) -> Self {
        let stem = files::stem(path);
        let origin = files::origin_of(path);
        let session = Session::default();
        Self {
            session,
            path: path.canonicalize().unwrap_or_else(|_| path.to_owned()),
            stem,
            line: 1,
            skipped: 0,
            needs_whole_log: false,
            unknown: BTreeMap::new(),
            empty_turns: 0,
            origin,
            id_counts: HashMap::new(),
            sender,
        }
    }

    pub fn session_state(&self) -> SessionState {
        let Session { id, metadata, open_calls, has_lost_calls, .. } = &self.session;
        let saved_calls = open_calls.iter().take(MAX_SAVED_CALLS);
        SessionState {
            id: id.clone(),
            turn_count: self.turn_count(),
            metadata_keys: metadata.keys().cloned().collect(),
            open_calls: saved_calls.map(|(id, tool)| (id.clone(), tool.clone())).collect(),
            has_lost_calls: *has_lost_calls || open_calls.len() > MAX_SAVED_CALLS,
        }
    }

    pub fn resume_session(&mut self, state: SessionState) {
        self.session = Session {
            id: state.id,
            sent_turns: state.turn_count,
            // An empty value holds the key's place against later values, and is not sent.
            metadata: state.metadata_keys.into_iter().map(|key| (key, String::new())).collect(),
            open_calls: state.open_calls,
            has_lost_calls: state.has_lost_calls,
            is_resumed: true,
            ..Session::default()
        };
    }

    pub fn is_resumed(&self) -> bool {
        self.session.is_resumed
    }

    pub fn turn_count(&self) -> usize {
        self.session.sent_turns + self.session.turns.len()
    }

    pub fn send(&self, event: ReadEvent) {
        let _ = self.sender.blocking_send(event);
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub fn report_problem(&self, reason: String) {
        self.send(ReadEvent::Problem(Problem { line: Some(self.line), reason }));
    }

    pub fn is_at_start(&self) -> bool {
        self.turn_count() == 0
    }

    /// Sets a metadata key, unless it has a value already.
    pub fn add_metadata(&mut self, key: &str, value: Option<String>) {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            self.session.metadata.entry(key.into()).or_insert(value);
        }
    }

    /// Records a working folder. The first one gives the session's `cwd`, project and repository.
    pub fn add_folder(&mut self, folder: Option<String>) {
        self.session.folders.extend(folder.clone());
        let is_first = !self.session.metadata.contains_key("cwd");
        let Some(folder) = folder.filter(|folder| is_first && !folder.is_empty()) else { return };
        let repository = Repository::find(&folder);
        self.add_metadata("project", repository.name);
        self.add_metadata(REPOSITORY, Some(repository.path));
        self.add_metadata("cwd", Some(folder));
    }

    /// Marks the session as a subagent of `parent`, if there is one.
    pub fn mark_subagent_of(&mut self, parent: Option<String>) {
        self.add_metadata(SUBAGENT, parent.as_ref().map(|_| "true".into()));
        self.add_metadata("parent_session_id", parent);
    }

    /// Sets the git branch. The last one given stays, since work often begins on the main branch. `HEAD` is
    /// ignored.
    pub fn set_branch(&mut self, branch: Option<String>) {
        let branch = branch.filter(|branch| !matches!(branch.as_str(), "" | "HEAD"));
        self.session.metadata.extend(branch.map(|branch| ("branch".into(), branch)));
    }

    /// Sets the model. The last one given stays.
    pub fn set_model(&mut self, model: Option<String>) {
        self.session.metadata.extend(model.filter(|it| !it.is_empty()).map(|model| ("model".into(), model)));
    }

    /// Records the tokens of one model call. `identity` must be the same in every log that repeats the call,
    /// and differ for any other. Its digest is stored as the charge's id.
    pub fn add_charge(
        &mut self,
        identity: impl Serialize,
        at: Option<Time>,
        model: Option<String>,
        tokens: TokenCounts,
    ) {
        if tokens != TokenCounts::default() {
            let id = Digest::default().json(&identity).short();
            let model = model.unwrap_or_default();
            self.session.bytes += 2 * FRAMING_BYTES + model.len();
            self.session.charges.push(Charge { id, at, model, tokens, saving: None });
        }
    }

    /// Counts a skipped record or block. Unless its kind is `known` to hold no conversation, the user is
    /// told. A known kind that ends in a dot stands for all that begin with it.
    pub fn skip_kind(&mut self, kind: &str, known: &[&str]) {
        if known.iter().any(|known| kind == *known || known.ends_with('.') && kind.starts_with(known)) {
            self.skipped += 1;
            return;
        }
        let source = self.session.metadata.get("source").map_or("", String::as_str);
        let mut name = match kind {
            "" => format!("{source} without a type"),
            kind => format!("{source} `{}`", text::clip(kind, MAX_KIND_CHARS)),
        };
        if self.unknown.len() >= MAX_UNKNOWN_KINDS && !self.unknown.contains_key(&name) {
            name = format!("{source} of further kinds");
        }
        *self.unknown.entry(name).or_default() += 1;
    }

    /// Records a title or summary that the agent's own model wrote of the turns so far.
    pub fn add_note(&mut self, kind: NoteKind, text: &str) {
        self.add_note_after(self.turn_count(), kind, text);
    }

    pub fn add_note_after(&mut self, turns_before: usize, kind: NoteKind, text: &str) {
        AgentNote { kind, text: text.into(), turns_before }.add_to(&mut self.session.notes);
    }

    pub fn ending(&self, unfinished: bool) -> ReadOutcome {
        ReadOutcome::Read {
            skipped: self.skipped,
            unknown: self.unknown.clone(),
            empty_turns: self.empty_turns,
            unfinished,
        }
    }

    /// Pushes a message that no reader has filtered, and counts it for the report if it is dropped as empty.
    pub fn push_counting_empty(&mut self, message: Message) {
        let before = self.turn_count();
        self.push(message);
        self.empty_turns += usize::from(self.turn_count() == before);
    }

    pub fn push_blocks(&mut self, role: Role, blocks: Vec<Block>, timestamp: Option<Time>) {
        self.push(Message { timestamp, ..Message::new(role, blocks) });
    }

    /// Pushes a `system` turn that says what happened, in words that are not the user's.
    pub fn push_notice(&mut self, text: &str, timestamp: Option<Time>) {
        self.push_blocks(Role::System, vec![Block::Text(text.trim().into())], timestamp);
    }

    /// Adds a message as the next turn, and sends a batch when one is full. An empty message is dropped.
    pub fn push(&mut self, mut message: Message) {
        let open_calls = &mut self.session.open_calls;
        for block in &message.blocks {
            match block {
                Block::Call { id: Some(id), name, awaits_result: true, .. } => {
                    open_calls.insert(id.clone(), name.clone());
                }
                Block::Result { call_id: Some(id), .. } => {
                    self.needs_whole_log |= self.session.has_lost_calls && !open_calls.contains_key(id);
                    let tool = open_calls.remove(id).filter(|_| message.role == Role::Tool);
                    message.name = message.name.take().or(tool);
                }
                _ => {}
            }
        }
        let mut turn = message.into_turn();
        // A tool that prints nothing has still answered.
        if turn.role != Role::Tool && turn.text.trim().is_empty() {
            return;
        }
        let json_bytes = |text: &str| serde_json::to_string(text).map_or(0, |json| json.len());
        if turn.text.len() > MAX_BATCH_BYTES && json_bytes(&turn.text) > MAX_TURN_JSON_BYTES {
            let text = text::head_and_tail(&turn.text, SHORTENED_TURN_CHARS).into_owned();
            let middle = text::middle(&turn.text, SHORTENED_TURN_CHARS);
            let length = text.len() + middle.len() - turn.text.len();
            turn.shorten_to(text, middle, length);
            self.report_problem("a turn is too large for a request, so its middle was left out".into());
        }
        let bytes = turn.text.len() + FRAMING_BYTES * (1 + turn.parts.len() / 2);
        if self.session.bytes + bytes > MAX_BATCH_BYTES && !self.session.turns.is_empty() {
            self.send_batch(false);
        }
        self.session.bytes += bytes;
        self.session.prompt_count += usize::from(turn.role == Role::User);
        self.session.turns.push(turn.into());
    }

    /// Starts another session. The rest of this one is sent only if it `is_complete`.
    pub fn end_session(&mut self, is_complete: bool) {
        if is_complete && (self.session.is_resumed || !self.session.turns.is_empty()) {
            self.send_batch(true);
        }
        self.session = Session::default();
    }

    fn send_batch(&mut self, is_last: bool) {
        let id = self.session.chosen_id.take().unwrap_or_else(|| self.choose_id());
        let session = &mut self.session;
        // A file may give `cwd` among metadata of its own.
        add_repository(&mut session.metadata, Repository::find);
        let title = session.title.clone().filter(|title| !title.trim().is_empty());
        let turns = mem::take(&mut session.turns);
        let mut metadata = session.metadata.clone();
        metadata.retain(|_, value| !(session.is_resumed && value.is_empty()));
        let notes = if is_last { mem::take(&mut session.notes) } else { Vec::new() };
        let batch = Batch {
            notes,
            id: id.clone(),
            is_unnamed: session.id.as_ref().is_none_or(|id| id.trim().is_empty()),
            title,
            metadata,
            folders: session.folders.clone(),
            charges: mem::take(&mut session.charges),
            start: session.sent_turns,
            turns,
            is_last,
            position: session.position.take().map(Box::new),
        };
        session.chosen_id = Some(id);
        session.sent_turns = batch.end();
        session.bytes = 0;
        self.send(ReadEvent::Batch(batch));
    }

    fn choose_id(&mut self) -> SessionId {
        let own = self.session.id.clone().filter(|id| !id.trim().is_empty());
        let id = own.unwrap_or_else(|| format!("{}-{}", self.stem, self.origin));
        let times = self.id_counts.entry(id.clone()).or_default();
        *times += 1;
        if *times == 1 { SessionId::sanitized(&id) } else { SessionId::sanitized(&format!("{id}-{times}")) }
    }
}

/// The notice for a request that the provider failed, in Claude Code's words.
pub(super) fn api_error_notice(message: Option<String>) -> String {
    message.filter(|it| !it.trim().is_empty()).map_or("API Error".into(), |it| format!("API Error: {it}"))
}

/// A command's output with the exit code that its log records beside it.
pub(super) fn with_exit_code(code: Option<i64>, output: String) -> String {
    match code {
        Some(code) if output.is_empty() => format!("Exit code: {code}"),
        Some(code) => format!("Exit code: {code}\n{output}"),
        None => output,
    }
}

/// The notice that the user took back their last `turns`.
pub(super) fn rollback_notice(turns: usize, timestamp: Option<Time>) -> Message {
    Message {
        timestamp,
        takes_back: turns,
        ..Message::new(Role::System, vec![Block::Text(ROLLED_BACK.into())])
    }
}
