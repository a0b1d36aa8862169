//! Reading Cursor's agent transcripts. They have no tool results, and only their path gives the session and
//! the project.

use std::path::Path;

use jiff::{civil::DateTime, tz::Offset};

use super::{
    Output,
    output::{INTERRUPTED, api_error_notice},
};
use crate::{
    error::{Error, Result},
    model::{Role, Time},
    transcript::{Block, json::Object, wrappers},
};

/// What Cursor logs in place of the model's thinking.
const HIDDEN: &str = "[REDACTED]";

pub(super) fn recognizes(line: &Object<'_>) -> bool {
    let has_content = line.object("message").is_ok_and(|message| message.is_some_and(|it| it.has("content")));
    line.has("role") && has_content && !line.has("content") && !line.has("type")
}

/// The reader of one Cursor transcript.
pub(super) struct Log {
    /// The time of the last user message. No other message has one.
    latest: Option<Time>,
}

impl Log {
    /// Takes the session's id, project and parent from the file's path:
    /// `PROJECT/agent-transcripts/ID/ID.jsonl`, or a file in `ID/subagents/`.
    pub fn start(out: &mut Output) -> Self {
        let path = out.path.clone();
        let above = |name| {
            let folder = path.ancestors().find(|folder| folder.ends_with(name))?;
            folder.parent().and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned())
        };
        let project = above("agent-transcripts");
        if project.is_some() || uuid::Uuid::try_parse(&out.stem).is_ok() {
            out.session.id = Some(out.stem.clone());
        }
        out.session.folders.extend(project.clone());
        out.add_metadata("project", project);
        out.mark_subagent_of(above("subagents"));
        Self { latest: None }
    }

    pub fn read(&mut self, line: &Object<'_>, out: &mut Output) -> Result<()> {
        let Some(role) = line.hint("role").and_then(|role| Role::read(&role)) else {
            match (line.hint("type").unwrap_or_default().as_str(), line.hint("status").as_deref()) {
                ("turn_ended", Some("aborted" | "cancelled")) => out.push_notice(INTERRUPTED, self.latest),
                ("turn_ended", Some("error")) => {
                    out.push_notice(&failure_notice(line.text(&["error"])), self.latest)
                }
                (kind, _) => out.skip_kind(kind, &["turn_ended"]),
            }
            return Ok(());
        };
        let message = line.object("message")?.ok_or_else(|| Error::invalid("`message` is missing"))?;
        let mut blocks = Block::read_all(&message, "content")?;
        if role == Role::Assistant {
            blocks.retain(|block| !matches!(block, Block::Text(text) if without_hidden(text).is_empty() && !text.is_empty()));
        }
        for block in &mut blocks {
            match block {
                Block::Text(text) if role == Role::User => {
                    self.latest = wrappers::inner(text, "timestamp").and_then(parse_time).or(self.latest);
                    *text = wrappers::inner(text, "user_query").unwrap_or(text).to_owned();
                }
                Block::Text(text) if role == Role::Assistant => text.truncate(without_hidden(text).len()),
                Block::Call { awaits_result, .. } => *awaits_result = false,
                _ => {}
            }
        }
        out.push_blocks(role, blocks, self.latest);
        Ok(())
    }
}

fn without_hidden(mut text: &str) -> &str {
    while let Some(before) = text.trim_end().strip_suffix(HIDDEN)
        && !before.ends_with('=')
    {
        text = before.trim_end();
    }
    text
}

/// The notice for a turn that ended in an error. An abort is logged as an error too, with no text or one such
/// as `User aborted request`.
fn failure_notice(error: Option<String>) -> String {
    let text = error.as_deref().unwrap_or_default().trim().to_lowercase();
    let is_by_user =
        text.contains("user") && ["abort", "cancel", "interrupt"].iter().any(|it| text.contains(it));
    let is_bare = matches!(
        text.trim_start_matches("request ").trim_end_matches('.'),
        "" | "aborted" | "cancelled" | "canceled"
    );
    if is_by_user || is_bare { INTERRUPTED.into() } else { api_error_notice(error) }
}

/// Parses a time such as `Tuesday, Apr 14, 2026, 3:05 PM (UTC+5:30)`.
fn parse_time(text: &str) -> Option<Time> {
    let (local, offset) = text.strip_suffix(')')?.split_once(" (UTC")?;
    let (_weekday, local) = local.split_once(", ")?;
    let local = DateTime::strptime("%b %d, %Y, %I:%M %p", local).ok()?;
    let (hours, minutes) = offset.split_once(':').unwrap_or((offset, "0"));
    let hours = if hours.is_empty() { 0 } else { hours.parse::<i8>().ok()? };
    let seconds =
        i32::from(hours) * 3600 + i32::from(hours.signum()) * i32::from(minutes.parse::<u8>().ok()?) * 60;
    Some(Time::from_millis(Offset::from_seconds(seconds).ok()?.to_timestamp(local).ok()?.as_millisecond()))
}
