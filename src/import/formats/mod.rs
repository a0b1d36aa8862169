//! Detecting a transcript file's format, and reading it as a stream of sessions.
//!
//! The content tells the format. Only what someone typed becomes a `user` turn: a harness's own text is
//! dropped, or becomes a `system` turn where it says what happened. Memory follows the largest record, not
//! the file, except for Gemini CLI's chats and Copilot CLI's subagents, which are held until the file ends.

mod branches;
mod chat_exports;
mod claude_code;
mod codex;
mod copilot;
mod cursor;
mod documents;
mod files;
mod gemini;
mod homes;
mod opencode;
mod output;
mod pi;
mod position;
mod qwen;
mod records;
#[cfg(test)]
mod tests;
mod zip_archive;

use std::{fs::File, io, ops::ControlFlow, path::PathBuf};

pub use files::{file_state, find, is_json_lines, key_of, origin_of};
use futures_util::{Stream, stream};
pub use homes::default_log_paths;
use output::Output;
pub use output::{Batch, Problem, ReadEvent, ReadOutcome};
use position::LineStart;
pub use position::Position;
use records::{Record, RecordsEnd};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use crate::{
    error::{Error, Result},
    transcript::{Message, MessageFormat, json::Object},
};

/// After so many unrecognized records at its start, a file is given up as no transcript.
const MAX_UNRECOGNIZED_RECORDS: usize = 100;
const UNKNOWN_FORMAT: &str = "not a known transcript format; a plain message needs `role` and `content`";
/// A JSON document with none of these keys is plainly no conversation.
const CONVERSATION_KEYS: [&str; 9] = [
    r#""role""#,
    r#""content""#,
    r#""text""#,
    r#""message""#,
    r#""messages""#,
    r#""prompt""#,
    r#""sender""#,
    r#""speaker""#,
    r#""conversation""#,
];

/// Reads the file on a thread of its own, a little ahead of the receiver, until that is dropped.
pub fn read<R: io::Read>(
    path: PathBuf,
    open: impl FnOnce(&PathBuf) -> io::Result<R> + Send + 'static,
) -> impl Stream<Item = ReadEvent> + Unpin {
    spawn_reader(path, move |path, reader| {
        if files::is_zip(path) {
            if !zip_archive::read_records(File::open(path)?, &mut |record| reader.on_record(record))? {
                reader.refusal = Some("not a known transcript format: the zip has no conversations.json");
            }
            return Ok(RecordsEnd::default());
        }
        if files::is_database(path) {
            if !opencode::database::read(path, &mut reader.out)? {
                reader.refusal = Some("not a known transcript format: the database is not opencode's");
            }
            return Ok(RecordsEnd::default());
        }
        if files::has_unsupported_compression(path) {
            reader.refusal = Some("recap reads only zstd and zip compression; unpack it first");
            return Ok(RecordsEnd::default());
        }
        records::read_all(open(path)?, files::is_json_lines(path), &mut |record| reader.on_record(record))
    })
}

/// Reads what follows `position`, as further batches of its session. It ends as [`ReadOutcome::Unreadable`] if
/// only reading from the start would give the right turns.
pub fn read_from(path: PathBuf, position: Position) -> impl Stream<Item = ReadEvent> + Unpin {
    spawn_reader(path, move |path, reader| {
        let file = position.open(path)?;
        reader.out.resume_session(position.session);
        reader.held_problems = None;
        reader.log = Some(match serde_json::from_value(position.log).map_err(io::Error::other)? {
            LogState::ClaudeCode(state) => Log::ClaudeCode(Box::new(state.into())),
            LogState::Codex(state) => Log::Codex(state.into()),
        });
        let end = records::read_from(file, position.next, &mut |record| reader.on_record(record))?;
        if reader.out.needs_whole_log {
            return Err(io::Error::other("a new line refers to an earlier one").into());
        }
        Ok(end)
    })
}

fn spawn_reader(
    path: PathBuf,
    read: impl FnOnce(&PathBuf, &mut Reader) -> Result<RecordsEnd, records::ReadError> + Send + 'static,
) -> impl Stream<Item = ReadEvent> + Unpin {
    let (sender, mut receiver) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let mut reader = Reader {
            out: Output::new(&path, sender),
            log: None,
            held_problems: Some(Vec::new()),
            may_be_log: files::is_json_lines(&path),
            refusal: None,
        };
        let outcome = read(&path, &mut reader);
        reader.finish(outcome);
    });
    stream::poll_fn(move |context| receiver.poll_recv(context))
}

/// The reader of a format that spreads one session over many records.
enum Log {
    ClaudeCode(Box<claude_code::Log>),
    Codex(codex::Log),
    Copilot(copilot::Log),
    Cursor(cursor::Log),
    Gemini(gemini::Log),
    Pi(pi::Log),
    Qwen(qwen::Log),
    Messages,
    Export,
}

/// Detects a file's format from its records, and hands them to that format's reader.
struct Reader {
    out: Output,
    log: Option<Log>,
    /// Problems that are held back until a record shows the file to be a transcript, and `None` from then on.
    /// The flag marks a JSON syntax error.
    held_problems: Option<Vec<(Problem, bool)>>,
    /// Whether the file looks like a conversation, even if its format is unknown.
    may_be_log: bool,
    /// Why a file that is not read as records is no transcript.
    refusal: Option<&'static str>,
}

impl Reader {
    fn on_record(&mut self, record: Record<'_>) -> ControlFlow<()> {
        match record {
            Record::Value(line, value) => {
                self.out.line = line;
                if let Err(error) = self.read_value(value) {
                    self.report_problem(Problem { line: Some(line), reason: error.detail }, false);
                }
            }
            Record::Broken(problem) => self.report_problem(problem, true),
            Record::EndOfList if matches!(self.log, Some(Log::Messages)) => self.end_log(None),
            Record::EndOfList => {}
        }
        let gives_up = self
            .held_problems
            .as_ref()
            .is_some_and(|held_problems| held_problems.len() >= MAX_UNRECOGNIZED_RECORDS);
        let stops = gives_up || self.out.needs_whole_log || self.out.is_closed();
        if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn read_value(&mut self, value: &RawValue) -> Result<()> {
        let record = Object::parse(value, "").map_err(|_| Error::invalid("expected a JSON object"))?;
        if self.log.is_none() {
            if let Some(read) = documents::reader_for(&record) {
                self.mark_recognized();
                let outcome = read(&record, value, &mut self.out);
                self.out.end_session(outcome.is_ok());
                return outcome;
            }
            self.may_be_log =
                self.may_be_log || CONVERSATION_KEYS.iter().any(|key| value.get().contains(key));
            self.log = Some(self.start_log(&record)?);
            self.mark_recognized();
        }
        match &mut self.log {
            Some(Log::ClaudeCode(log)) => log.read(&record, &mut self.out),
            Some(Log::Export) => {
                self.out.send(ReadEvent::Exported(self.out.line, value.to_owned()));
                Ok(())
            }
            Some(Log::Codex(log)) => log.read(&record, value, &mut self.out),
            Some(Log::Copilot(log)) => log.read(&record, &mut self.out),
            Some(Log::Pi(log)) => log.read(&record, &mut self.out),
            Some(Log::Qwen(log)) => log.read(&record, &mut self.out),
            Some(Log::Cursor(log)) => log.read(&record, &mut self.out),
            Some(Log::Gemini(log)) => log.read(&record, &mut self.out),
            _ => Message::read(value, "").map(|message| self.out.push_counting_empty(message)),
        }
    }

    fn start_log(&mut self, record: &Object<'_>) -> Result<Log> {
        if record.has("recap_export") {
            return Ok(Log::Export);
        }
        let (source, log) = if cursor::recognizes(record) {
            ("cursor", Log::Cursor(cursor::Log::start(&mut self.out)))
        } else if gemini::recognizes(record) {
            ("gemini-cli", Log::Gemini(Default::default()))
        } else if record.has("role") || record.has("call_id") {
            ("messages", Log::Messages)
        } else if copilot::recognizes(record) {
            ("copilot-cli", Log::Copilot(Default::default()))
        } else if pi::recognizes(record) {
            ("pi", Log::Pi(Default::default()))
        } else if qwen::recognizes(record) {
            ("qwen-code", Log::Qwen(Default::default()))
        } else if codex::recognizes(record) {
            self.out.session.id = codex::id_in_name(record, &self.out.stem);
            ("codex", Log::Codex(Default::default()))
        } else if claude_code::recognizes(record) {
            ("claude-code", Log::ClaudeCode(Box::default()))
        } else if MessageFormat::is_framework_message(record) {
            ("messages", Log::Messages)
        } else {
            return Err(Error::invalid("neither a message with a `role` nor a conversation"));
        };
        self.out.add_metadata("source", Some(source.into()));
        Ok(log)
    }

    fn end_log(&mut self, next: Option<LineStart>) {
        let state = match self.log.take() {
            Some(Log::ClaudeCode(log)) => log.end(&mut self.out).map(LogState::ClaudeCode),
            Some(Log::Codex(log)) => log.end(&mut self.out).map(LogState::Codex),
            Some(Log::Copilot(log)) => {
                log.end(&mut self.out);
                None
            }
            Some(Log::Gemini(log)) => {
                log.end(&mut self.out);
                None
            }
            _ => None,
        };
        let out = &mut self.out;
        out.session.position = next
            .zip(state)
            .and_then(|(next, state)| Position::new(&out.path, next, out.session_state(), state));
        out.end_session(true);
    }

    fn mark_recognized(&mut self) {
        for (problem, _) in self.held_problems.take().into_iter().flatten() {
            self.out.send(ReadEvent::Problem(problem));
        }
    }

    fn report_problem(&mut self, problem: Problem, is_syntax: bool) {
        match &mut self.held_problems {
            Some(held_problems) => held_problems.push((problem, is_syntax)),
            None => self.out.send(ReadEvent::Problem(problem)),
        }
    }

    /// Ends the file and sends its [`ReadOutcome`]. After a failure the open session is left out: its beginning
    /// must not replace the whole.
    fn finish(mut self, outcome: Result<RecordsEnd, records::ReadError>) {
        let ending = match outcome {
            Err(records::ReadError::Unreadable(cause)) => ReadOutcome::Unreadable(cause),
            Err(records::ReadError::Syntax(problem)) => {
                self.out.send(ReadEvent::Problem(problem));
                self.out.ending(false)
            }
            Ok(RecordsEnd { unfinished, next }) => {
                self.end_log(next);
                let held_problems = self.held_problems.take().unwrap_or_default();
                let is_unknown_format =
                    !held_problems.is_empty() && held_problems.iter().all(|(_, is_syntax)| !is_syntax);
                if let Some((problem, _)) = held_problems.into_iter().find(|(_, is_syntax)| *is_syntax) {
                    self.out.send(ReadEvent::Problem(problem));
                }
                match self.refusal {
                    Some(reason) => ReadOutcome::NotATranscript { reason, may_be_log: true },
                    None if is_unknown_format => {
                        ReadOutcome::NotATranscript { reason: UNKNOWN_FORMAT, may_be_log: self.may_be_log }
                    }
                    None => self.out.ending(unfinished),
                }
            }
        };
        self.out.send(ReadEvent::End(ending));
    }
}

/// The saved state of a format's reader, for the formats that can be resumed.
#[derive(Serialize, Deserialize)]
enum LogState {
    ClaudeCode(claude_code::State),
    Codex(codex::State),
}
