//! `recap hook`, for Claude Code, Codex and Cursor. Whatever goes wrong, the agent goes on, and soon.

mod child;
pub(super) mod history;
pub(super) mod last_failure;

use std::{io::Write, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use clap::Args;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, json};
use tokio::{
    io::AsyncReadExt,
    time::{Instant, timeout, timeout_at},
};

use super::{
    agents::Agent,
    client::{Client, Connection, Needs},
    project::stored_repository,
    summarizer,
    terminal::{printable, report_problem},
};
use crate::{
    error::{Code, Error},
    model::SessionId,
    text::clip,
};

/// How long a hook holds up the agent at most.
const MAX_WAIT: Duration = Duration::from_secs(4);
/// The limit after a compaction. The agent has just waited far longer for that, and needs the reminder. This
/// applies only once the service or the database has answered.
const MAX_WAIT_AFTER_COMPACTION: Duration = Duration::from_secs(20);
/// The limit at `SessionEnd`, for which Codex allows one second.
const MAX_WAIT_AT_SESSION_END: Duration = Duration::from_millis(700);
const MAX_INPUT_BYTES: u64 = 16 << 20;
const GAVE_UP: &str = "the hook gave up, so as not to hold up the agent";
/// The limits on the context that a hook gives. Past about 2,500 tokens or 10,000 characters, the agents show
/// their model only a preview.
const BRIEFING_TOKENS: &str = "500";
const REMINDER_TOKENS: &str = "1500";
const MAX_CONTEXT_CHARS: usize = 9000;

#[derive(Args, Debug)]
pub struct Hook {
    /// Be the child process that stores this log
    #[arg(long, hide = true, value_name = "LOG")]
    store_log: Option<PathBuf>,

    /// Be the process that has the model summarize sessions once they are quiet
    #[arg(long, hide = true)]
    summarize: bool,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

/// The JSON that an agent sends to its hook on standard input.
#[derive(Deserialize)]
struct Event {
    hook_event_name: String,
    session_id: Option<String>,
    transcript_path: Option<PathBuf>,
    cwd: Option<String>,
    /// Why a session starts.
    source: Option<String>,
    /// Cursor sends this field and the next in place of `cwd` and `session_id`.
    workspace_roots: Option<Vec<String>>,
    conversation_id: Option<String>,
}

impl Event {
    /// Converts Cursor's event name and fields to those of the other agents.
    fn normalized(mut self) -> Self {
        if let Some(initial) = self.hook_event_name.get_mut(..1) {
            initial.make_ascii_uppercase();
        }
        let cwd = self.folders().next().map(String::from);
        Self { cwd, session_id: self.session_id.take().or(self.conversation_id.take()), ..self }
    }

    fn folders(&self) -> impl Iterator<Item = &str> {
        let folders = self.cwd.iter().chain(self.workspace_roots.iter().flatten());
        folders.map(String::as_str).filter(|folder| !folder.is_empty())
    }

    /// Guesses which agent sent the event. Only Codex names its logs `rollout-…`, or may have none.
    fn agent(&self) -> Agent {
        let log = self.transcript_path.as_ref().and_then(|log| log.file_name()?.to_str());
        match log {
            _ if self.workspace_roots.is_some() => Agent::Cursor,
            Some(name) if !name.starts_with("rollout-") => Agent::Claude,
            _ => Agent::Codex,
        }
    }

    fn follows_compaction(&self) -> bool {
        self.hook_event_name == "SessionStart" && self.source.as_deref() == Some("compact")
    }

    /// Whether the agent can be relied on to show this hook's `systemMessage`.
    fn shows_messages(&self) -> bool {
        !matches!(self.hook_event_name.as_str(), "SessionEnd" | "PreCompact" | "PostCompact")
    }
}

/// What a hook prints.
#[derive(Default)]
struct HookOutput {
    /// Context for the agent's model.
    context: Option<String>,
    /// Cursor reads the context from a field of its own.
    is_for_cursor: bool,
    /// Failures to show to the user.
    failures: Vec<String>,
}

impl HookOutput {
    fn stored_nothing(reason: &str) -> Self {
        Self { failures: vec![format!("the hook stored nothing: {reason}")], ..Self::default() }
    }

    /// Prints the hook's JSON, or nothing if there is nothing to say.
    fn print(self) -> std::io::Result<()> {
        let mut output = Map::new();
        if let Some(context) = self.context {
            let context = clip(&context, MAX_CONTEXT_CHARS);
            if self.is_for_cursor {
                output.insert("additional_context".into(), context.as_ref().into());
            }
            let for_agent = json!({"hookEventName": "SessionStart", "additionalContext": context});
            output.insert("hookSpecificOutput".into(), for_agent);
        }
        if !self.failures.is_empty() {
            let lines: Vec<_> = self.failures.iter().map(|it| printable(&format!("recap: {it}"))).collect();
            output.insert("systemMessage".into(), lines.join("\n").into());
        }
        if output.is_empty() { Ok(()) } else { writeln!(std::io::stdout(), "{}", json!(output)) }
    }
}

/// Tells the user of a flag, variable or setting that keeps the hook from running.
pub(super) fn report_usage(error: &str) {
    let reason = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
    let _ = HookOutput::stored_nothing(reason).print();
}

pub(super) async fn run(Hook { store_log, summarize, connection }: Hook) -> anyhow::Result<()> {
    if let Some(log) = store_log {
        return child::run(&log, connection).await;
    } else if summarize {
        return summarizer::run(connection).await;
    }
    let started = Instant::now();
    let answer = match read_event().await {
        Ok(event) => answer(&event, connection, started).await,
        Err(error) => HookOutput::stored_nothing(&format!("{error:#}")),
    };
    answer.failures.iter().for_each(|failure| report_problem("recap", failure));
    Ok(answer.print()?)
}

async fn read_event() -> anyhow::Result<Event> {
    let mut stdin = tokio::io::stdin().take(MAX_INPUT_BYTES);
    let mut input = Vec::new();
    timeout(MAX_WAIT, stdin.read_to_end(&mut input)).await.context(GAVE_UP)??;
    let (input, ..) = encoding_rs::UTF_8.decode(&input);
    serde_json::from_str(&input).map(Event::normalized).context("standard input is not a hook's JSON")
}

async fn answer(event: &Event, connection: Connection, started: Instant) -> HookOutput {
    let store = connection.store.clone();
    let exclusions = connection.store.exclusions();
    let mut answer = HookOutput { is_for_cursor: event.agent() == Agent::Cursor, ..HookOutput::default() };
    if event.folders().any(|folder| exclusions.covers(folder)) {
        history::note_run(&store, event.agent(), None);
        return answer;
    }
    let earlier_failure = event.shows_messages().then(|| last_failure::take(&store)).flatten();
    // A new session has no log yet. Why any other cannot be read is for the child to say.
    let log = event.transcript_path.as_ref().filter(|log| match log.metadata() {
        Ok(file) => file.len() > 0,
        Err(cause) => cause.kind() != std::io::ErrorKind::NotFound,
    });
    let child = log.map(|log| child::Child::spawn(log));

    let mut max_wait = MAX_WAIT;
    if event.follows_compaction()
        && let Ok(Ok(client)) =
            timeout_at(started + MAX_WAIT, Client::connect(connection.clone(), Needs::QuickAnswer)).await
    {
        // Closing would sweep, which is for the child to do.
        drop(client);
        max_wait = MAX_WAIT_AFTER_COMPACTION;
    }
    let wait = if event.hook_event_name == "SessionEnd" { MAX_WAIT_AT_SESSION_END } else { max_wait / 2 };
    // A child that takes longer goes on by itself, and leaves a failure for the next hook.
    let stored = match child {
        Some(child) => timeout_at(started + wait, child.outcome()).await.ok(),
        None => Some(Ok(())),
    };
    if let Some(Err(failure)) = &stored {
        if event.shows_messages() {
            last_failure::clear(&store, failure);
        } else {
            last_failure::save(&store, failure);
        }
        answer.failures.push(failure.clone());
    }
    // A resumed session still has its briefing.
    if event.hook_event_name == "SessionStart" && event.source.as_deref() != Some("resume") {
        let context = timeout_at(started + max_wait, context(connection, event)).await;
        match context.unwrap_or_else(|_| Err(anyhow!(GAVE_UP))) {
            Ok(context) => answer.context = context,
            // The session was deleted, or has no turns.
            Err(error) if stored.is_some() && is_not_found(&error) => {}
            Err(error) => answer.failures.push(format!("the agent got no context: {error:#}")),
        }
    }
    history::note_run(&store, event.agent(), answer.failures.first());
    let earlier_failure = earlier_failure.filter(|failure| !answer.failures.contains(failure));
    answer.failures.extend(earlier_failure.map(|failure| format!("an earlier hook {failure}")));
    answer
}

fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Error>().is_some_and(|error| error.code == Code::NotFound)
}

/// The context for a starting session: a briefing, or after a compaction a reminder. It is worded as a
/// record, since an agent may take a hook's orders for a prompt injection.
async fn context(connection: Connection, event: &Event) -> anyhow::Result<Option<String>> {
    let compacted = event.session_id.as_ref().filter(|_| event.source.as_deref() == Some("compact"));
    let client = Client::connect(connection, Needs::QuickAnswer).await?;
    let (lead, parameters) = match (compacted, &event.cwd) {
        (Some(session), _) => (
            format!(
                "recap's record of this session ({session}) up to the compaction. Each #N is a turn, which `recap show ID --turn N` prints whole."
            ),
            vec![("session_id", session.clone()), ("max_tokens", REMINDER_TOKENS.into())],
        ),
        (None, Some(folder)) => {
            let repository = stored_repository(&client, folder).await?;
            let lead = format!(
                "recap's record of recent sessions in {repository}, newest first. `recap show ID` prints more of one."
            );
            let own = event.session_id.iter().map(|id| ("exclude", SessionId::sanitized(id).to_string()));
            (
                lead,
                own.chain([("metadata.repository", repository), ("max_tokens", BRIEFING_TOKENS.into())])
                    .collect(),
            )
        }
        (None, None) => return Ok(None),
    };
    let briefing = client.send(client.request(Method::GET, &["briefing"]).query(&parameters)).await?;
    Ok(briefing["text"].as_str().filter(|text| !text.is_empty()).map(|text| format!("{lead}\n\n{text}")))
}
