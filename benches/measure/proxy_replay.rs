//! The `proxy-replay` benchmark: the input cost that the proxy saves on long coding sessions.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Result, ensure};
use axum::{Json, body::Bytes, extract::DefaultBodyLimit};
use recap::{model::Digest, transcript::Message};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::support::{
    data::entries,
    logs::records,
    server::{Caller, Server},
};

/// The input cost that the proxy saves on the ten longest Claude Code logs, beside their own compactions
///
/// Sends the ten longest logs through the proxy to a mock upstream, request by request, each with its whole
/// history. Calls and results without a partner are left out, as are logs that still break Anthropic's rules
/// for a list.
///
/// An input token costs 0.1 if an earlier request began with the same messages up to it, and 1.25 if none
/// did. A saving is against sending each history whole. The baseline is the saving of Claude Code's own
/// compactions, with each summary in place of the messages before it. Both are printed for all ten logs, and
/// for those that Claude Code compacted.
///
/// It also counts the requests that the proxy skips, and those that reach the upstream against Anthropic's
/// rules: the user begins, roles alternate, and each result answers a call in the message before it.
#[derive(clap::Args)]
pub struct Args {
    /// Claude Code logs
    #[arg(required = true)]
    logs: Vec<PathBuf>,
    /// The proxy's token budget
    #[arg(long, default_value = "100000")]
    budget: usize,
}

const LOGS: usize = 10;
/// What an input token costs if an earlier request began with it, and if none did.
const CACHED_TOKEN_COST: f64 = 0.1;
const UNCACHED_TOKEN_COST: f64 = 1.25;

/// A log as the messages that were sent.
#[derive(Default)]
struct Session {
    messages: Vec<Box<RawValue>>,
    /// Claude Code's summaries, each with the index of the message that it came before.
    summaries: Vec<(usize, Box<RawValue>)>,
}

impl Session {
    fn read(records: &[Value]) -> Result<Self> {
        let records =
            || records.iter().filter(|record| record["isSidechain"] != true && record["message"].is_object());
        let ids = |key: &'static str| -> HashSet<&Value> {
            records()
                .flat_map(|record| entries(&record["message"]["content"]))
                .map(|block| &block[key])
                .collect()
        };
        let calls = ids("id");
        let results = ids("tool_use_id");
        let mut messages = Vec::<(&Value, Vec<Value>)>::new();
        let mut summaries = Vec::new();
        let mut seen = HashSet::new();
        for record in records().filter(|record| record["uuid"].is_null() || seen.insert(&record["uuid"])) {
            let role = &record["message"]["role"];
            let content = &record["message"]["content"];
            if record["isCompactSummary"] == true {
                summaries.push((
                    messages.len(),
                    serde_json::value::to_raw_value(&json!({"role": "user", "content": content}))?,
                ));
                continue;
            }
            let is_paired = |block: &&Value| match block["type"].as_str() {
                Some("tool_use") => results.contains(&block["id"]),
                Some("tool_result") => calls.contains(&block["tool_use_id"]),
                _ => true,
            };
            let text = content.as_str().map(|text| json!({"type": "text", "text": text}));
            let blocks: Vec<_> = entries(content).filter(is_paired).cloned().chain(text).collect();
            match messages.last_mut() {
                Some((last, earlier)) if *last == role => earlier.extend(blocks),
                None if role != "user" => {}
                _ if blocks.is_empty() => {}
                _ => messages.push((role, blocks)),
            }
        }
        let raw = |(role, blocks)| serde_json::value::to_raw_value(&json!({"role": role, "content": blocks}));
        Ok(Self { messages: messages.into_iter().map(raw).collect::<Result<_, _>>()?, summaries })
    }

    /// The lengths of its requests. Roles alternate, so each ends at an odd one.
    fn requests(&self) -> impl Iterator<Item = usize> {
        (1..self.messages.len()).step_by(2)
    }
}

/// The input cost of one session's requests.
#[derive(Default)]
struct InputCost {
    cost: f64,
    /// The tokens of each beginning that was sent.
    prefixes: HashMap<Digest, usize>,
    tokens: HashMap<Digest, usize>,
}

impl InputCost {
    fn add<'m>(&mut self, messages: impl IntoIterator<Item = &'m Box<RawValue>>) {
        let mut prefix = Digest::default();
        let mut total = 0;
        let mut cached = 0;
        for message in messages {
            let key = Digest::default().text(message.get());
            total += *self.tokens.entry(key).or_insert_with(|| Message::parse_lenient(message).cost().0);
            prefix = prefix.text(&key.hex());
            cached = self.prefixes.insert(prefix, total).unwrap_or(cached);
        }
        self.cost += CACHED_TOKEN_COST * cached as f64 + UNCACHED_TOKEN_COST * (total - cached) as f64;
    }
}

/// Anthropic's rules: the user begins, roles alternate, and each result answers a call in the message before it.
fn is_valid(messages: &[Box<RawValue>]) -> bool {
    #[derive(Deserialize)]
    struct Sent {
        role: String,
        content: Value,
    }
    let mut calls = HashSet::new();
    messages.iter().zip(["user", "assistant"].into_iter().cycle()).all(|(message, expected)| {
        let Ok(Sent { role, content }) = serde_json::from_str(message.get()) else { return false };
        let ids = |key| {
            entries(&content)
                .filter_map(|block| block[key].as_str().map(String::from))
                .collect::<HashSet<_>>()
        };
        role == expected && std::mem::replace(&mut calls, ids("id")) == ids("tool_use_id")
    })
}

pub async fn run(Args { logs, budget }: Args) -> Result<()> {
    #[derive(Deserialize)]
    struct Request {
        messages: Vec<Box<RawValue>>,
    }
    let received = Arc::new(Mutex::new(Bytes::new()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let last = received.clone();
    let upstream = format!("http://{}/v1", listener.local_addr()?);
    let answer = async move |body: Bytes| {
        *last.lock().expect("no panic under this lock") = body;
        Json(json!({}))
    };
    tokio::spawn(
        axum::serve(listener, axum::Router::new().fallback(answer).layer(DefaultBodyLimit::disable()))
            .into_future(),
    );
    let flags = [
        "--proxy-anthropic-url",
        &upstream,
        "--proxy-token-budget",
        &budget.to_string(),
        "--summarize-after=never",
    ];
    let server = Server::start(&flags).await?;

    let mut sessions = logs.iter().map(|log| Session::read(&records(log)?)).collect::<Result<Vec<_>>>()?;
    sessions.retain(|session| session.messages.len() > 1 && is_valid(&session.messages));
    sessions.sort_by_key(|session| {
        std::cmp::Reverse(session.messages.iter().map(|message| message.get().len()).sum::<usize>())
    });
    sessions.truncate(LOGS);
    ensure!(!sessions.is_empty(), "none of these is a Claude Code log");
    let mut bills = Vec::new();
    let mut requests = 0;
    let mut invalid = 0;
    for (number, session) in sessions.iter().enumerate() {
        let [mut whole, mut own, mut proxied] = <[InputCost; 3]>::default();
        for length in session.requests() {
            let messages = &session.messages[..length];
            whole.add(messages);
            match session.summaries.iter().rfind(|(before, _)| *before <= length) {
                Some((before, summary)) => own.add([summary].into_iter().chain(&messages[*before..])),
                None => own.add(messages),
            }
            let body = format!(r#"{{"messages":{}}}"#, serde_json::to_string(messages)?);
            server
                .send(
                    Method::POST,
                    "/v1/messages",
                    Caller { user: "local", session: &number.to_string() },
                    body,
                )
                .await?;
            let sent: Request = serde_json::from_slice(&received.lock().expect("no panic under this lock"))?;
            proxied.add(&sent.messages);
            requests += 1;
            invalid += usize::from(!is_valid(&sent.messages));
        }
        bills.push((!session.summaries.is_empty(), [whole.cost, own.cost, proxied.cost]));
    }
    for (which, needs_compaction) in [("all", false), ("compacted by Claude Code", true)] {
        let costs = || bills.iter().filter(|(is_compacted, _)| *is_compacted || !needs_compaction);
        let [whole, own, proxied] = [0, 1, 2].map(|at| costs().map(|(_, costs)| costs[at]).sum::<f64>());
        let [own, proxied] = [own, proxied].map(|cost| 100.0 * (1.0 - cost / whole));
        println!(
            "{which}, {} logs: the proxy saves {proxied:.1}%, and their own compactions {own:.1}%",
            costs().count()
        );
    }
    let metrics = server.send(Method::GET, "/metrics", Caller::LOCAL, String::new()).await?;
    let skipped: Vec<_> =
        metrics.lines().filter(|line| line.starts_with("recap_proxy_skipped_total")).collect();
    println!("{requests} requests at {budget} tokens, {invalid} invalid; skipped: {skipped:?}");
    Ok(())
}
