//! The `compact-actions` benchmark: whether an agent still knows what it has done once that has left its
//! context.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use crate::support::{
    data::{entries, text},
    server::{Caller, Server},
    share::Share,
};

/// Whether /compact still names the actions that it evicts, and keeps the message that the user answered
///
/// Calls /compact with a run's whole history before each assistant message, with a budget of 3,000 tokens.
///
/// An action is a successful call that books, updates, cancels or sends. It counts at each call of /compact
/// after it has left the context. It is named if one line of the summary has its tool and its reservation (or
/// else its user), and does not say that it failed. It is open if a to-do list has that reservation, or if an
/// earlier request has it and is said to have no answer.
///
/// It also counts the compacted lists that keep the message that the user last answered, whole or quoted in
/// the summary: right after the user's reply, and in the tool loop that follows.
///
/// recap was tuned on the data of the published figures.
#[derive(clap::Args)]
pub struct Args {
    /// A JSON list of tau-bench runs (sierra-research/tau-bench)
    tau_bench: PathBuf,
}

const BUDGET: usize = 3000;

/// A successful call that changed something.
struct Action {
    tool: String,
    /// The id of the reservation, or else of the user.
    subject: String,
}

/// The action whose result is the message `at`, if there is one.
fn action(run: &[Value], at: usize) -> Option<Action> {
    let call = &run[at.checked_sub(1)?]["tool_calls"][0]["function"];
    let tool = call["name"].as_str()?;
    let result = text(&run[at]["content"]);
    let changes = ["book", "update", "cancel", "send"].iter().any(|verb| tool.starts_with(verb));
    let [arguments, record] = [text(&call["arguments"]), result]
        .map(|json| serde_json::from_str::<Value>(json).unwrap_or_default());
    let subjects = [&arguments["reservation_id"], &record["reservation_id"], &arguments["user_id"]];
    let subject = subjects.into_iter().find_map(Value::as_str)?;
    (changes && !result.starts_with("Error"))
        .then(|| Action { tool: tool.to_owned(), subject: subject.to_owned() })
}

pub async fn run(Args { tau_bench }: Args) -> Result<()> {
    let server = Server::start(&[]).await?;
    let runs: Vec<Value> = serde_json::from_slice(&std::fs::read(tau_bench)?)?;
    let mut evicted = 0;
    let mut named = 0;
    let mut open = 0;
    // Right after a user's turn, and in the tool loop that follows: how many lists, and how many keep it.
    let mut answers = [Share::default(); 2];
    for (number, run) in runs.iter().enumerate() {
        let run: Vec<_> = entries(&run["traj"]).cloned().collect();
        for end in (0..run.len()).filter(|at| run[*at]["role"] == "assistant") {
            let request = json!({"messages": run[..end], "token_budget": BUDGET});
            let answer = server
                .post("/compact", Caller { user: "local", session: &number.to_string() }, &request)
                .await?;
            let Some(summary) = answer["summary"].as_str() else { continue };
            if let Some(request) =
                run[..end].iter().rposition(|message| message["role"] == "user").filter(|at| *at > 1)
            {
                let answered = &run[request - 1];
                let is_kept = entries(&answer["messages"]).any(|kept| kept == answered)
                    || summary.contains(text(&answered["content"]));
                answers[usize::from(request + 1 < end)].add(is_kept);
            }
            let summary = summary.split("\n[Earlier turns").next().unwrap_or_default();
            let summary = summary.split("\n[Latest user message").next().unwrap_or_default();
            // The system message and the summary stand before the tail.
            let cut = end + 2 - entries(&answer["messages"]).count();
            for (at, Action { tool, subject }) in (0..cut).filter_map(|at| Some((at, action(&run, at)?))) {
                let is_named = summary.lines().any(|line| {
                    line.contains(&tool) && line.contains(&subject) && !line.contains(" failed: ")
                });
                // Open is a to-do list, or a request from before the action that is said to have no answer.
                let is_unanswered = |request: usize| {
                    summary.contains(&format!("#{request}, the user's message has no answer"))
                        && text(&run[request]["content"]).contains(&subject)
                };
                let is_listed = |line: &str| line.contains("to-do list") && line.contains(&subject);
                let is_open = (0..at).any(is_unanswered) || summary.lines().any(is_listed);
                if !is_named || is_open {
                    eprintln!("run {number} before message {end}: {tool} {subject}\n{summary}\n");
                }
                evicted += 1;
                named += usize::from(is_named);
                open += usize::from(is_open);
            }
        }
    }
    println!("{evicted} evicted actions, counted at each model call: {named} named, {open} listed as open");
    for (when, Share { hits: kept, total: lists }) in
        ["right after it", "in the tool loop after it"].into_iter().zip(answers)
    {
        println!("the message that the user answered, {when}: kept in {kept} of {lists} compacted lists");
    }
    Ok(())
}
