//! Setup's offer to have the user's own `claude` write the summaries.

use anyhow::ensure;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Asker, plan, receipt::Receipt};
use crate::{
    cli::{
        client::{Client, Connection, Needs},
        filter, summarizer,
        terminal::{counted, entries},
    },
    config::{CLAUDE_CODE, Provider},
    llm::claude_code::PROGRAM,
};

pub const VARIABLE: &str = "RECAP_LLM_PROVIDER";

/// What the flags have answered beforehand.
pub struct Answers {
    pub wants_model: bool,
    pub summarize_since: Option<String>,
}

/// Offers to turn the model on, and to summarize earlier sessions. Nothing is sent until the user has seen
/// the estimate and agreed.
pub async fn offer(
    mut connection: Connection,
    answers: Answers,
    asker: Asker,
    receipt: &mut Receipt,
) -> anyhow::Result<()> {
    let configured = connection.settings()?.llm;
    let is_on = configured.provider == Provider::ClaudeCode;
    if !is_on && (configured.model.is_some() || which::which(PROGRAM).is_err()) {
        ensure!(!answers.wants_model, "--model needs `{PROGRAM}` on the PATH, and no other RECAP_LLM_MODEL");
        return Ok(());
    }
    connection.service_flags.push("--llm-provider=claude-code");
    let budget = connection.settings()?.llm.daily_token_budget.unwrap_or_default();
    if !is_on {
        println!(
            "\nSummaries quote your sessions. Your own `{PROGRAM}` can write better ones, once a session has gone \
             quiet.\nThe session's text then goes to your provider, with secrets masked, and counts against your \
             plan: up to {budget} tokens a day."
        );
        if !answers.wants_model && !asker.ask("Let it write the summaries of new sessions?", false)? {
            println!("No model is used. `recap setup --model` turns it on.");
            return Ok(());
        }
    }
    let change = plan::to_set([(VARIABLE.into(), CLAUDE_CODE.into())])?;
    if !change.add.is_empty() {
        receipt.apply(&change)?;
        println!("{VARIABLE}={CLAUDE_CODE} is now in {}.", change.file.display());
    }
    let client = Client::connect(connection, Needs::Nothing).await?;
    let status = client.status().await?;
    let outcome = match status["model"].is_null() {
        true => {
            println!("The running service has no model. Restart it with that setting, and run this again.");
            Ok(())
        }
        false => start(&client, answers.summarize_since, asker).await,
    };
    client.close().await;
    outcome
}

async fn start(client: &Client, summarize_since: Option<String>, asker: Asker) -> anyhow::Result<()> {
    let resummarize = async |dry_run: bool| {
        let since = summarize_since.as_deref().map(filter::since);
        let body = json!({"engine": "llm", "since": since, "dry_run": dry_run});
        client.send(client.request(Method::POST, &["resummarize"]).json(&body)).await
    };
    let backlog = resummarize(true).await?;
    if backlog["sessions"] != 0 {
        println!("{}", describe(&backlog));
        if summarize_since.is_some() || asker.ask("Summarize those too?", false)? {
            resummarize(false).await?;
            println!("That goes on in the background; `recap status` shows how far it is.");
        } else {
            println!(
                "They keep their quotes. `recap setup --summarize-since 7d` has the last week's rewritten."
            );
        }
    }
    // The user may have logged in since the model failed.
    let jobs = client.send(client.request(Method::GET, &["jobs"]).query(&[("limit", 1000)])).await?;
    for job in
        entries(&jobs["jobs"]).iter().filter(|job| !job["error"].is_null() && job["state"] != "running")
    {
        client.send(client.request(Method::POST, &["jobs", &job["id"].to_string(), "retry"])).await?;
    }
    summarizer::Pause::clear(&client.connection.store);
    summarizer::start(client).await
}

fn describe(backlog: &Value) -> String {
    let number = |value: &Value| value.as_u64().unwrap_or(0) as usize;
    let usage = &backlog["usage"];
    format!(
        "Summarizing {} would take up to about {} and {} tokens.",
        counted(number(&backlog["sessions"]), "earlier session", "earlier sessions"),
        counted(number(&usage["llm_calls"]), "call", "calls"),
        number(&usage["input_tokens"]) + number(&usage["output_tokens"]),
    )
}
