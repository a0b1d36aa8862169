//! The `themes` benchmark: the quality of the dashboard's themes.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
};

use anyhow::Result;
use serde_json::Value;

use crate::support::{
    data::{self, entries, text},
    server::Server,
    share::Share,
};

/// Whether tau-bench's runs of one task share a theme
///
/// Stores the runs with no embedding model, and asks /overview for their themes. It prints the share of pairs
/// of runs that are in one theme: for the pairs of one task, and as the baseline for all other pairs.
///
/// It does the same for the pairs with an action in common. An action is a tool that books, updates, cancels,
/// sends or transfers.
///
/// The weights were chosen on these runs, and the themes depend on the runs' order.
#[derive(clap::Args)]
pub struct Args {
    /// A JSON list of tau-bench runs (sierra-research/tau-bench)
    tau_bench: PathBuf,
}

const ACTION_VERBS: [&str; 5] = ["book", "update", "cancel", "send", "transfer"];

pub async fn run(Args { tau_bench }: Args) -> Result<()> {
    let server = Server::start(&["--embed-model=off"]).await?;
    let runs = data::tau_bench(&tau_bench)?;
    for (at, run) in runs.iter().enumerate() {
        server.store("local", &at.to_string(), run).await?;
    }
    server.wait_until("local", |status| status["pending_jobs"] == 0).await?;
    let overview = server.get("/overview?group_by=theme", "local").await?;
    let mut theme_of = HashMap::new();
    for group in entries(&overview["groups"]) {
        println!("{:4} {}", group["sessions"], group["key"]);
        for id in entries(&group["session_ids"]).filter(|_| !group["key"].is_null()) {
            theme_of.insert(text(id).parse::<usize>()?, &group["key"]);
        }
    }
    let actions = |run: &'_ Vec<Value>| -> BTreeSet<String> {
        let calls = run.iter().flat_map(|message| entries(&message["tool_calls"]));
        let tools = calls.map(|call| text(&call["function"]["name"]));
        tools
            .filter(|tool| ACTION_VERBS.iter().any(|verb| tool.starts_with(verb)))
            .map(String::from)
            .collect()
    };
    let actions: Vec<_> = runs.iter().map(actions).collect();
    let tasks: Vec<Value> = serde_json::from_str(&std::fs::read_to_string(tau_bench)?)?;
    let compare = |relation: &str, are_alike: &dyn Fn(usize, usize) -> bool| {
        // How many pairs are in one theme, of the runs that are alike and of the others.
        let mut alike = Share::default();
        let mut others = Share::default();
        for (a, b) in (0..runs.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let pairs = if are_alike(a, b) { &mut alike } else { &mut others };
            pairs.add(theme_of.contains_key(&a) && theme_of.get(&a) == theme_of.get(&b));
        }
        let [same, other] = [alike, others].map(Share::percent);
        println!(
            "in one theme: {same:.1}% of {} pairs {relation}, {other:.1}% of {} others: {:.2} times",
            alike.total,
            others.total,
            same / other
        );
    };
    compare("of one task", &|a, b| tasks[a]["task_id"] == tasks[b]["task_id"]);
    compare("with an action in common", &|a, b| !actions[a].is_disjoint(&actions[b]));
    Ok(())
}
