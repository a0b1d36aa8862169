//! Whether tau-bench's runs of one task share a theme.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use anyhow::Result;
use serde_json::Value;

use crate::support::{
    data::{self, entries, text},
    server::Server,
};

const ACTION_VERBS: [&str; 5] = ["book", "update", "cancel", "send", "transfer"];

pub async fn run(tau_bench: &Path) -> Result<()> {
    let (server, runs) = (Server::start(&["--embed-model=off"]).await?, data::tau_bench(tau_bench)?);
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
        // Of the runs that differ, and of those that are alike: the pairs, and those in one theme.
        let mut counts = [(0, 0); 2];
        for (a, b) in (0..runs.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let (pairs, together) = &mut counts[usize::from(are_alike(a, b))];
            *pairs += 1;
            *together += u32::from(theme_of.contains_key(&a) && theme_of.get(&a) == theme_of.get(&b));
        }
        let [other, same] = counts.map(|(pairs, together)| 100.0 * f64::from(together) / f64::from(pairs));
        println!(
            "in one theme: {same:.1}% of {} pairs {relation}, {other:.1}% of {} others: {:.2} times",
            counts[1].0,
            counts[0].0,
            same / other
        );
    };
    compare("of one task", &|a, b| tasks[a]["task_id"] == tasks[b]["task_id"]);
    compare("with an action in common", &|a, b| !actions[a].is_disjoint(&actions[b]));
    Ok(())
}
