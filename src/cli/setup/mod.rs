//! `recap setup`: hooks and MCP for the agents on this machine, a first import, and the offer of a model.

mod entry;
mod model;
mod plan;
pub(super) mod receipt;

use anyhow::ensure;
use clap::Args;
use plan::Plan;
use receipt::Receipt;
use reqwest::Method;

use super::{
    agents::Agent,
    client::{Client, Connection, Needs},
    import::{self, Import},
    terminal::{self, counted, printable, report_problem},
};
use crate::text::terms::is_stop_word;

const SUGGESTED_WORDS: usize = 4;

#[derive(Args, Debug)]
pub struct Setup {
    /// Ask nothing, and take each default: add the hooks and MCP, import, and use no model
    #[arg(long, short)]
    yes: bool,

    /// Only show what would change
    #[arg(long)]
    dry_run: bool,

    /// Remove what setup has added, and keep the stored sessions
    #[arg(long, conflicts_with_all = ["model", "summarize_since"])]
    undo: bool,

    /// Have your own `claude` summarize new sessions. Their text goes to your provider, and counts against
    /// your plan
    ///
    /// This puts RECAP_LLM_PROVIDER=claude-code in settings.env; remove that line to turn it off. `claude`
    /// then writes the title, card and topics of each session that a hook has stored, once the session has
    /// been idle for five minutes. Until then the session has an extractive summary. Secrets are masked
    /// before the text is sent.
    ///
    /// `claude` runs with no tools, hooks, MCP servers, attachments or log. The model is haiku, unless
    /// RECAP_LLM_MODEL names another. Earlier sessions are sent only if you accept setup's estimate or give
    /// --summarize-since. New sessions of subagents are not sent.
    ///
    /// Summarizing stops for the day at 500,000 tokens, or at RECAP_DAILY_TOKEN_BUDGET. After a failed login,
    /// or when your plan's limit is reached, it pauses for an hour or until you run `recap setup`. Without a
    /// running service, a background process does the work and then exits. No hook waits for it.
    ///
    /// This is tested with an API key and a mock provider, but not with a subscription login.
    #[arg(long)]
    model: bool,

    /// Like --model, and also summarize the sessions since this time: 2026-03-01, 7d, yesterday
    #[arg(long, value_name = "TIME")]
    summarize_since: Option<String>,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

/// Puts questions to the user, or with `--yes` takes their defaults.
#[derive(Clone, Copy)]
struct Asker {
    takes_defaults: bool,
}

impl Asker {
    fn ask(self, question: &str, default: bool) -> anyhow::Result<bool> {
        if self.takes_defaults { Ok(default) } else { terminal::ask(question, default) }
    }
}

pub(super) async fn run(setup: Setup) -> anyhow::Result<()> {
    let Setup { yes, dry_run, undo, model, summarize_since, connection } = setup;
    let asker = Asker { takes_defaults: yes };
    let agents = Agent::installed();
    let mut receipt = Receipt::read()?;
    let plan = if undo { plan::to_undo(&receipt) } else { plan::to_set_up(&agents, &connection, &receipt)? };
    match plan.is_empty() {
        true if undo => println!("Setup has added nothing that is left to remove."),
        _ if agents.is_empty() && !undo => {
            println!("Found neither Claude Code nor Codex, so no hooks are added.")
        }
        true => println!("The hooks and MCP are in place."),
        false => {}
    }
    let mut failures = show(&plan);
    let changes: Vec<_> = plan.into_iter().flatten().collect();
    if dry_run {
        println!("Nothing was changed.");
    } else if !changes.is_empty() && asker.ask("Make these changes?", true)? {
        let failed: Vec<_> = changes.iter().filter_map(|change| receipt.apply(change).err()).collect();
        failed.iter().for_each(report);
        println!("Changed {}.", counted(changes.len() - failed.len(), "file", "files"));
        failures += failed.len();
    }
    if !dry_run && !undo {
        if asker.ask("Import the logs that your agents have so far?", true)? {
            failures += import::run(Import::with_default_paths(connection.clone()))
                .await
                .err()
                .iter()
                .inspect(|it| report(it))
                .count();
        }
        let answers = model::Answers { wants_model: model || summarize_since.is_some(), summarize_since };
        model::offer(connection.clone(), answers, asker, &mut receipt).await?;
        println!();
        agents.into_iter().filter_map(hook_blocker).for_each(|hook_blocker| println!("{hook_blocker}"));
        println!("{}", suggestion(connection).await?);
    }
    ensure!(failures == 0, "{}, listed above", counted(failures, "step failed", "steps failed"));
    Ok(())
}

fn report(error: &anyhow::Error) {
    report_problem("recap", format_args!("{error:#}"));
}

/// Prints the plan, and returns how many files cannot be changed.
fn show(plan: &Plan) -> usize {
    for change in plan.iter().flatten() {
        println!("{}", printable(&change.file.to_string_lossy()));
        for (sign, entries) in [('-', &change.remove), ('+', &change.add)] {
            entries.iter().for_each(|entry| println!("  {sign} {}", printable(&entry.to_string())));
        }
    }
    let errors = plan.iter().filter_map(|change| change.as_ref().err());
    errors.inspect(|error| report_problem("recap", format_args!("{error:#}; it is left as it is"))).count()
}

/// What the user must still do before `agent` runs the hooks.
pub(super) fn hook_blocker(agent: Agent) -> Option<String> {
    let name = agent.name();
    let hooks = agent.hooks().ok().filter(|hooks| !hooks.is_empty())?;
    match agent.hooks_switched_off_by() {
        Some(setting) => Some(format!("{name} runs no hooks until you change `{setting}` in its settings.")),
        None if hooks.iter().all(|hook| hook.is_trusted) => None,
        None => Some(format!(
            "{name} runs the hooks only once you trust them: start it, and review them in /hooks."
        )),
    }
}

/// Suggests a first search, with words from the newest session's title.
async fn suggestion(connection: Connection) -> anyhow::Result<String> {
    let client = Client::connect(connection, Needs::Nothing).await?;
    let newest = client.send(client.request(Method::GET, &["sessions"]).query(&[("limit", 1)])).await;
    client.close().await;
    let title = newest?["sessions"][0]["title"].as_str().unwrap_or_default().to_lowercase();
    let words =
        title.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 2 && !is_stop_word(word));
    Ok(match words.take(SUGGESTED_WORDS).collect::<Vec<_>>().join(" ") {
        words if words.is_empty() => "After your next session, try: recap search WHAT IT WAS ABOUT".into(),
        words => format!("Try: recap search {words}"),
    })
}
