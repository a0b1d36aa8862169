//! `recap status`: what is set up, what is stored, and what is broken.

mod print;

use std::{io::Write, path::PathBuf};

use anyhow::ensure;
use clap::Args;
use reqwest::Method;
use serde::Serialize;
use serde_json::Value;

use super::{
    agents::{Agent, EVENTS},
    client::{Client, Connection, Needs},
    hook::{history::Last, last_failure},
    settings_file,
    setup::{hook_blocker, receipt::Receipt},
    summarizer::Pause,
    terminal::{counted, entries},
};
use crate::{
    config::{Provider, StoreSettings, expand_home},
    error::{Code, Error},
    llm::claude_code,
    model::Time,
};

#[derive(Args, Debug)]
pub struct Status {
    /// Print the status as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

/// All that `recap status` has found. `--json` prints it as it is.
#[derive(Default, Serialize)]
struct StatusReport {
    ok: bool,
    agents: Vec<AgentStatus>,
    settings_file: Option<PathBuf>,
    excluded: Vec<PathBuf>,
    /// What the database holds. Null if it cannot be opened.
    stored: Option<StoredData>,
    model: Option<Model>,
    last_failure: Option<Failure>,
    /// What is broken now, each with what to do.
    problems: Vec<String>,
    /// What is left for the user to do, although nothing is broken.
    notes: Vec<String>,
}

#[derive(Serialize)]
struct AgentStatus {
    name: &'static str,
    hooks: bool,
    mcp: bool,
    last_hook_at: Option<Time>,
}

#[derive(Default, Serialize)]
struct StoredData {
    place: String,
    sessions: u64,
    turns: u64,
    pending_jobs: u64,
    failed_jobs: u64,
}

#[derive(Serialize)]
struct Model {
    name: String,
    /// The usage of this UTC day, as in `GET /usage`.
    today: Value,
    daily_token_budget: Option<u64>,
    paused: bool,
}

#[derive(Serialize)]
struct Failure {
    at: Time,
    message: String,
}

/// `settings` is the outcome of loading `settings.env`.
pub(super) async fn run(
    Status { json, connection }: Status,
    settings: anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut excluded = connection.store.exclude.clone();
    excluded.retain(|folder| !folder.as_os_str().is_empty());
    let mut report =
        StatusReport { settings_file: settings_file::path(), excluded, ..StatusReport::default() };
    report.check_agents(&connection.store);
    // Without its settings, it would look at other data than the user's.
    let outcome = match settings {
        Ok(()) => report.check_data(connection).await,
        Err(error) => Err(error),
    };
    report.problems.extend(outcome.err().map(|error| format!("{error:#}")));
    report.ok = report.problems.is_empty();
    match json {
        true => writeln!(std::io::stdout(), "{}", serde_json::to_string(&report)?)?,
        false => print::write(&mut anstream::stdout(), &report)?,
    }
    ensure!(report.ok, "{}", counted(report.problems.len(), "problem", "problems"));
    Ok(())
}

impl StatusReport {
    fn check_agents(&mut self, store: &StoreSettings) {
        let receipt = Receipt::read().map_err(|error| self.problems.push(format!("{error:#}"))).ok();
        let cursor = Last::Run.read(store, Agent::Cursor).map(|_| Agent::Cursor);
        for agent in Agent::installed().into_iter().chain(cursor) {
            let name = agent.name();
            let run = Last::Run.read(store, agent);
            let mut status =
                AgentStatus { name, hooks: true, mcp: false, last_hook_at: run.as_ref().map(|run| run.at) };
            if agent != Agent::Cursor {
                self.check_agent_settings(agent, receipt.as_ref(), &mut status);
            }
            self.agents.push(status);
            if let Some(failure) = run.and_then(|run| run.failure) {
                self.problems.push(format!(
                    "{name}'s last hook failed: {failure}. Mend that, and run `recap import`."
                ));
            }
            if let Some(run) = Last::Failure.read(store, agent)
                && self.last_failure.as_ref().is_none_or(|other| other.at < run.at)
            {
                self.last_failure = run.failure.map(|message| Failure { at: run.at, message });
            }
        }
        if let Some(failure) =
            last_failure::peek(store).filter(|it| !self.problems.iter().any(|problem| problem.contains(it)))
        {
            self.problems.push(format!("A hook {failure}. Mend that, and run `recap import`."));
        }
    }

    fn check_agent_settings(&mut self, agent: Agent, receipt: Option<&Receipt>, status: &mut AgentStatus) {
        let name = agent.name();
        let problems_before = self.problems.len();
        let mut unreadable = |error: anyhow::Error| self.problems.push(format!("{error:#}. Mend that file."));
        let hooks = agent.hooks().map_err(&mut unreadable).unwrap_or_default();
        let server = agent.server().map_err(&mut unreadable).unwrap_or_default();
        status.hooks = EVENTS.iter().all(|event| hooks.iter().any(|hook| hook.event == *event));
        status.mcp = server.is_some();
        self.notes.extend(hook_blocker(agent));
        // A command that has a variable or is a URL cannot be checked from here.
        let is_missing = |program: &String| {
            !program.contains(['$', '%'])
                && !program.contains("://")
                && which::which(expand_home(program.into())).is_err()
        };
        if let Some(program) = hooks.into_iter().map(|hook| hook.program).chain(server).find(is_missing) {
            self.problems.push(format!(
                "{name} runs {program}, which is not there. Run `recap setup`, or mend that path."
            ));
        }
        let was_added =
            |file: PathBuf| receipt.is_some_and(|receipt| receipt.entries_in(&file).next().is_some());
        if self.problems.len() > problems_before || status.hooks && status.mcp {
        } else if !status.hooks && was_added(agent.hooks_file())
            || !status.mcp && was_added(agent.servers_file())
        {
            self.problems.push(format!("{name} has lost some of what setup added. Run `recap setup` again."));
        } else {
            self.notes.push(format!("`recap setup` adds what {name} lacks."));
        }
    }

    /// Checks the stored data, the jobs and the model, without creating a database.
    async fn check_data(&mut self, connection: Connection) -> anyhow::Result<()> {
        let settings = connection.settings()?.llm;
        let store = connection.store.clone();
        let lacks_claude =
            settings.provider == Provider::ClaudeCode && which::which(claude_code::PROGRAM).is_err();
        if lacks_claude {
            self.problems
                .push("The model needs `claude`, which is not on the PATH. Install Claude Code.".into());
        }
        if let Some(file) = store.missing_file()?.filter(|_| connection.url.is_none())
            && !connection.finds_service().await?
        {
            self.stored = Some(StoredData { place: file.display().to_string(), ..StoredData::default() });
            let today = Value::Null;
            let daily_token_budget = settings.daily_token_budget.map(|tokens| tokens as u64);
            self.model = settings.model.map(|name| Model { name, today, daily_token_budget, paused: false });
            return Ok(());
        }
        let client = Client::connect(connection, Needs::Nothing).await?;
        let status = client.status().await?;
        let usage = client.send(client.request(Method::GET, &["usage"])).await;
        let jobs = client.send(client.request(Method::GET, &["jobs"]).query(&[("limit", 1000)])).await;
        let place = client.data_location()?;
        let is_local = client.local.is_some();
        client.close().await;
        let mut usage = usage?;
        let jobs = jobs?;

        let count = |key: &str| status[key].as_u64().unwrap_or(0);
        let (pending_jobs, failed_jobs) = (count("pending_jobs"), count("failed_jobs"));
        self.stored = Some(StoredData {
            place,
            sessions: count("sessions"),
            turns: count("turns"),
            pending_jobs,
            failed_jobs,
        });
        let error = |value: &Value| serde_json::from_value::<Error>(value.clone()).ok();
        if let Some(job) = entries(&jobs["jobs"]).iter().find(|job| job["state"] == "failed") {
            self.problems.push(format!(
                "{} failed, such as that of {}: {}. It is tried again when the session changes.",
                counted(failed_jobs as usize, "background job", "background jobs"),
                job["item_id"].as_str().unwrap_or_default(),
                error(&job["error"]).map_or_else(String::new, |error| explain(&error)),
            ));
        }
        let Some(name) = status["model"].as_str() else { return Ok(()) };
        let pause = Pause::read(&store)
            .filter(|pause| is_local && (pause.until > Time::now() || pause.cause.is_outage()));
        let cause = pause
            .map(|pause| pause.cause)
            .or(error(&status["paused"]))
            .or(error(&status["outages"][0]["error"]));
        match &cause {
            Some(cause) if cause.code == Code::BudgetExceeded => self.notes.push(
                "The model is paused until the next UTC day by its daily cap, which RECAP_DAILY_TOKEN_BUDGET sets.".into(),
            ),
            Some(cause) if !lacks_claude => self.problems.push(format!(
                "The model is paused: {}. It is tried again later, or at once by `recap setup`.",
                explain(cause)
            )),
            _ => {}
        }
        let today = usage["today"].take();
        let daily_token_budget = usage["daily_token_budget"].as_u64();
        self.model = Some(Model { name: name.into(), today, daily_token_budget, paused: cause.is_some() });
        Ok(())
    }
}

/// An error's detail, with the provider's own message.
fn explain(error: &Error) -> String {
    error
        .upstream
        .as_ref()
        .map_or(error.detail.clone(), |upstream| format!("{} ({})", error.detail, upstream.message))
}
