//! Printing `recap status` to a terminal.

use std::{io::Write, time::Duration};

use super::{AgentStatus, Model, StatusReport, StoredData};
use crate::{
    cli::terminal::{HEADING, counted, printable},
    model::Time,
};

pub(super) fn write(out: &mut impl Write, report: &StatusReport) -> std::io::Result<()> {
    let mut rows: Vec<_> = report.agents.iter().map(|agent| (agent.name, describe_agent(agent))).collect();
    if rows.is_empty() {
        rows.push(("Agents", "found neither Claude Code nor Codex".into()));
    }
    if let Some(StoredData { place, sessions, turns, pending_jobs, .. }) = &report.stored {
        let [sessions, turns, jobs] = [sessions, turns, pending_jobs].map(|count| *count as usize);
        let (sessions, turns) = (counted(sessions, "session", "sessions"), counted(turns, "turn", "turns"));
        rows.push(("Stored", format!("{sessions} with {turns}, in {place}")));
        let waiting = (jobs > 0).then(|| counted(jobs, "summary or embedding", "summaries and embeddings"));
        rows.push(("Waiting", waiting.unwrap_or("nothing".into())));
        rows.push((
            "Model",
            report.model.as_ref().map_or("none; summaries quote the sessions".into(), describe_model),
        ));
    }
    rows.extend(report.settings_file.iter().map(|file| ("Settings", file.display().to_string())));
    rows.extend(report.excluded.iter().map(|folder| ("Excluded", folder.display().to_string())));
    rows.extend(
        report.last_failure.iter().map(|it| ("Last failure", format!("{}: {}", ago(it.at), it.message))),
    );
    rows.extend(report.notes.iter().map(|note| ("Note", note.clone())));
    rows.extend(report.problems.iter().map(|problem| ("Problem", problem.clone())));
    rows.iter()
        .try_for_each(|(label, text)| writeln!(out, "{HEADING}{label:12}{HEADING:#}  {}", printable(text)))
}

fn describe_agent(agent: &AgentStatus) -> String {
    let parts = match (agent.hooks, agent.mcp) {
        (true, true) => "hooks and MCP in place",
        (true, false) => "hooks in place",
        (false, true) => "MCP in place, but not all hooks",
        (false, false) => "not set up",
    };
    let run = agent.last_hook_at.map_or("no hook has run yet".into(), |at| format!("a hook ran {}", ago(at)));
    format!("{parts}; {run}")
}

fn describe_model(model: &Model) -> String {
    let used = |key: &str| model.today[key].as_u64().unwrap_or(0);
    format!(
        "{}{}; today {} and {}{} tokens",
        model.name,
        if model.paused { ", paused" } else { "" },
        counted(used("llm_calls") as usize, "call", "calls"),
        used("input_tokens") + used("output_tokens"),
        model.daily_token_budget.map(|budget| format!(" of {budget}")).unwrap_or_default(),
    )
}

fn ago(time: Time) -> String {
    format!("{} ago", indicatif::HumanDuration(Time::now().since(time).max(Duration::from_secs(1))))
}
