//! The `facts` benchmark: the accuracy of sessions' facts.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    data::{self, entries, text},
    server::{Caller, Server, recap_command},
    share::Share,
};

/// The facts of coding logs and of tau-bench's runs, beside a plain reading that shares no code with recap's
///
/// In CODING, it counts how many of the committed files that an edit names are in `files_changed`, and how
/// many of the commits made are in `commits`. A commit was made where a call runs `git commit` in the log's
/// folder, the call or its process prints git's own line, and the next commit is no `--amend`. It also prints
/// the database's size, beside a copy without facts and parts.
///
/// In VARIED, it counts for each agent how many of the files that an edit or a file event names are in
/// `files_changed`. An edit that failed names a file too, and counts as a miss. Codex's logs with the script
/// tool are counted apart.
///
/// In tau-bench, an action is a call that books, updates, cancels, sends or transfers, and a call has failed
/// if its result starts with "Error". It counts the actions that are listed with the right `ok`, the failed
/// calls that are listed, and any other call that is listed as either.
///
/// recap's reader was written with CODING and four fifths of VARIED in view.
#[derive(clap::Args)]
pub struct Args {
    /// A folder with `logs/ID.jsonl.zst`, and `labels.json` with each ID's commit `subjects`, committed
    /// `files` and `digests`
    coding: PathBuf,
    /// A folder with `logs/`, and `labels.json` with each log's `agent`
    varied: PathBuf,
    /// A JSON list of tau-bench runs (sierra-research/tau-bench)
    tau_bench: PathBuf,
}

/// A tool call with its result.
struct Step {
    tool: String,
    arguments: Value,
    result: String,
}

fn steps(log: &[u8]) -> Vec<Step> {
    let lines = log.split(|byte| *byte == b'\n');
    let records = lines.flat_map(|line| {
        serde_json::Deserializer::from_slice(line).into_iter::<Value>().map_while(Result::ok)
    });
    let mut steps: Vec<Step> = Vec::new();
    let mut step_indexes = HashMap::new();
    for record in records {
        let item = (record["type"] == "response_item").then_some(&record["payload"]);
        for block in entries(&record["message"]["content"]).chain(item) {
            let field =
                |keys: &[&str]| keys.iter().find_map(|key| block.get(key)).cloned().unwrap_or_default();
            let id = field(&["call_id", "tool_use_id", "id"]).to_string();
            if let Some(tool) = block["name"].as_str() {
                let arguments = field(&["input", "arguments"]);
                step_indexes.insert(id, steps.len());
                steps.push(Step {
                    tool: tool.into(),
                    arguments: serde_json::from_str(text(&arguments)).unwrap_or(arguments),
                    result: String::new(),
                });
            } else if let Some(index) = step_indexes.get(&id) {
                let result = field(&["content", "output"]);
                steps[*index].result =
                    entries(&result).map(|block| text(&block["text"])).chain([text(&result)]).collect();
            }
        }
    }
    steps
}

fn edited_paths(steps: &[Step]) -> Vec<&str> {
    let edits = steps
        .iter()
        .filter(|Step { tool, .. }| ["Edit", "MultiEdit", "Write", "apply_patch"].contains(&tool.as_str()));
    let patched = |line| str::strip_prefix(line, "*** ")?.split_once(": ").map(|(_, path)| path);
    edits
        .flat_map(|Step { arguments, .. }| {
            text(arguments).lines().filter_map(patched).chain(arguments["file_path"].as_str())
        })
        .collect()
}

/// The commits that a call of `git commit` printed, at once or when its process was asked for more. Those
/// that were amended, or made after a `cd` out of the log's folder, are left out.
fn commit_hashes(steps: &[Step], log: &str) -> Result<BTreeSet<String>> {
    let commits = Regex::new(r"git (-[cC] \S+ )*commit")?;
    let line = Regex::new(r"(?m)^\[[^\]\n]+ ([0-9a-f]{7,})\] ")?;
    let process = Regex::new(r"running with session ID (\d+)")?;
    let moves = Regex::new(r"^cd (/\S+)")?;
    let own = Regex::new(r#""cwd": ?"([^"]+)""#)?
        .captures(log)
        .map(|found| found[1].to_owned())
        .unwrap_or_default();
    let mut running = HashMap::<String, String>::new();
    let mut made = Vec::new();
    for Step { arguments, result, .. } in steps {
        let command = [&arguments["command"], &arguments["cmd"]].map(text).concat();
        let command = running.get(&arguments["session_id"].to_string()).cloned().unwrap_or(command);
        let is_elsewhere =
            moves.captures(&command).is_some_and(|to| !to[1].starts_with(&own) && !own.starts_with(&to[1]));
        if commits.is_match(&command) && !is_elsewhere {
            running.extend(process.captures(result).map(|found| (found[1].to_owned(), command.clone())));
            for found in line.captures_iter(result) {
                made.pop_if(|_| command.contains("--amend"));
                made.push(found[1].to_owned());
            }
        }
    }
    Ok(made.into_iter().collect())
}

async fn facts(server: &Server, user: &str, session: &str) -> Result<Value> {
    let row = server
        .send(Method::GET, &format!("/sessions/{session}/summary"), Caller::user(user), String::new())
        .await?;
    Ok(serde_json::from_str::<Value>(&row)?["facts"].take())
}

fn print_recall(what: &str, share: Share) {
    println!("{what}: {} of {}, {:.1}%", share.hits, share.total, share.percent());
}

async fn report_coding(server: &Server, folder: &Path) -> Result<()> {
    let labels: serde_json::Map<_, _> = serde_json::from_slice(&std::fs::read(folder.join("labels.json"))?)?;
    let mut files = Share::default();
    let mut commits = Share::default();
    let mut strays = 0;
    for (session, label) in &labels {
        let log = std::fs::File::open(folder.join(format!("logs/{session}.jsonl.zst")))?;
        let log = zstd::decode_all(log)?;
        let steps = steps(&log);
        let facts = facts(server, "local", session).await?;
        let edited_paths = edited_paths(&steps);
        let made = commit_hashes(&steps, &String::from_utf8_lossy(&log))?;
        for file in entries(&label["files"])
            .map(text)
            .filter(|file| edited_paths.iter().any(|path| Path::new(path).ends_with(file)))
        {
            let is_listed = entries(&facts["files_changed"])
                .any(|listed| Path::new(text(&listed["path"])).ends_with(file));
            files.add(is_listed);
            if !is_listed {
                eprintln!("{session} lacks {file}");
            }
        }
        let listed: BTreeSet<_> =
            entries(&facts["commits"]).map(|commit| text(&commit["sha"]).to_owned()).collect();
        made.symmetric_difference(&listed).for_each(|sha| eprintln!("{session} differs in {sha}"));
        made.iter().for_each(|sha| commits.add(listed.contains(sha)));
        strays += listed.difference(&made).count();
    }
    print_recall("committed files that an edit names", files);
    print_recall("commits made", commits);
    println!("commits listed but not made: {strays}");
    Ok(())
}

/// Adds the paths that the edit calls and the file events below `record` name, in any agent's log.
fn named_files(record: &Value, files: &mut BTreeSet<String>) {
    const EDITS: [&str; 8] =
        ["edit", "multiedit", "write", "write_file", "replace", "strreplace", "create", "delete"];
    let field = |holder: &'_ Value, keys: &[&str]| {
        keys.iter().find_map(|key| holder.get(key)).cloned().unwrap_or_default()
    };
    if record.is_object() {
        let tool = text(&field(record, &["name", "tool"])).to_lowercase();
        let arguments = || field(record.get("state").unwrap_or(record), &["input", "arguments", "args"]);
        if EDITS.contains(&tool.as_str()) {
            files.extend(field(&arguments(), &["file_path", "filePath", "path"]).as_str().map(String::from));
        } else if ["apply_patch", "applypatch", "exec"].contains(&tool.as_str()) {
            let patch =
                arguments().to_string().replace(r"\\n", "\n").replace(r"\n", "\n").replace(r"\\", "/");
            let path =
                |line| str::strip_prefix(line, "*** ")?.split_once(" File: ").map(|(_, path)| path.into());
            files.extend(patch.lines().filter_map(path));
        } else if ["patch_apply_end", "FileChange"].contains(&text(&record["type"])) {
            files.extend(
                record["changes"].as_object().into_iter().flat_map(|changes| changes.keys().cloned()),
            );
        }
    }
    let fields = record
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| *key != "data" || record["type"] != "progress");
    fields.map(|(_, inner)| inner).chain(entries(record)).for_each(|inner| named_files(inner, files));
}

/// Prints for each agent how many of the files that its edits name are listed.
async fn report_by_agent(server: &Server, folder: &Path) -> Result<()> {
    let labels: serde_json::Map<_, _> = serde_json::from_slice(&std::fs::read(folder.join("labels.json"))?)?;
    let plain = |path: &str| {
        format!(
            "/{}",
            path.replace('\\', "/").to_lowercase().trim_start_matches("./").trim_start_matches('/')
        )
    };
    let mut counts = BTreeMap::<String, Share>::new();
    for (session, label) in &labels {
        let mut paths =
            ["jsonl", "json"].iter().map(|ending| folder.join(format!("logs/{session}.{ending}.zst")));
        let log = zstd::decode_all(std::fs::File::open(paths.find(|path| path.exists()).context("a log")?)?)?;
        let log = String::from_utf8_lossy(&log);
        let mut named = BTreeSet::new();
        let records = serde_json::from_str(&log).map_or_else(
            |_| log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect(),
            |all| vec![all],
        );
        records.iter().for_each(|record| named_files(record, &mut named));
        let facts = facts(server, "varied", session).await?;
        let listed: Vec<_> =
            entries(&facts["files_changed"]).map(|file| plain(text(&file["path"]))).collect();
        let has_scripts = log.contains(r#""name":"exec""#);
        let agent = format!("{}{}", text(&label["agent"]), if has_scripts { ", script tool" } else { "" });
        let count = counts.entry(agent).or_default();
        for path in named.iter().map(|path| plain(path)).collect::<BTreeSet<_>>() {
            let is_listed = listed.iter().any(|listed| path.ends_with(listed) || listed.ends_with(&path));
            count.add(is_listed);
            if !is_listed {
                eprintln!("{session} lacks {path}");
            }
        }
    }
    counts.into_iter().for_each(|(agent, count)| {
        print_recall(&format!("{agent}: files that an edit or event names"), count)
    });
    Ok(())
}

async fn report_tau_bench(server: &Server, runs: &Path) -> Result<()> {
    let mut actions = Share::default();
    let mut errors = Share::default();
    let mut strays = 0;
    for (session, run) in data::tau_bench(runs)?.iter().enumerate() {
        server.store("airline", &session.to_string(), run).await?;
        let facts = facts(server, "airline", &session.to_string()).await?;
        let listed = |list: &str, fields: &[&str]| -> Vec<Value> {
            entries(&facts[list])
                .map(|entry| fields.iter().map(|field| entry[field].clone()).collect())
                .collect()
        };
        let mut done = Vec::new();
        let mut failed = Vec::new();
        for (at, result) in run.iter().enumerate().filter(|(_, message)| message["role"] == "tool") {
            let tool = text(&result["name"]);
            let ok = !text(&result["content"]).starts_with("Error");
            let changes = ["book_", "update_", "cancel_", "send_", "transfer_"]
                .iter()
                .any(|verb| tool.starts_with(verb));
            done.extend(changes.then(|| json!([at - 1, tool, ok])));
            failed.extend((!ok).then(|| json!([at, tool])));
        }
        for (count, wanted, listed) in [
            (&mut actions, done, listed("actions", &["message_index", "tool", "ok"])),
            (&mut errors, failed, listed("errors", &["message_index", "tool"])),
        ] {
            let found = wanted.iter().filter(|entry| listed.contains(entry)).count();
            count.hits += found;
            count.total += wanted.len();
            strays = strays + listed.len() - found;
        }
    }
    print_recall("actions with the right `ok`", actions);
    print_recall("failed calls", errors);
    println!("other calls listed as either: {strays}");
    Ok(())
}

/// Prints the database's size beside a copy without facts and parts, which format 2 added. Both are vacuumed,
/// so that free pages do not count.
fn report_database_size(data: &Path) -> Result<()> {
    let copy = data.join("copy.db");
    rusqlite::Connection::open(data.join("summarization.db"))?
        .execute("VACUUM INTO ?1", [copy.to_str().context("a path")?])?;
    let now = copy.metadata()?.len() as f64;
    rusqlite::Connection::open(&copy)?
        .execute_batch("DROP TABLE facts; ALTER TABLE turns DROP COLUMN parts; VACUUM")?;
    println!("database: {:.1} MB, {:.3} × format 1", now / 1e6, now / copy.metadata()?.len() as f64);
    Ok(())
}

pub async fn run(Args { coding, varied, tau_bench }: Args) -> Result<()> {
    let data = tempfile::tempdir()?;
    let server = Server::on(data.path(), &["--embed-model=off"]).await?;
    ensure!(
        recap_command()
            .args(["import", "--url", &server.url])
            .arg(coding.join("logs"))
            .status()
            .await?
            .success()
    );
    server.wait_until("local", |status| status["pending_jobs"] == 0).await?;
    report_coding(&server, &coding).await?;
    report_database_size(data.path())?;
    let mut import = recap_command();
    ensure!(
        import
            .args(["import", "--user=varied", "--url", &server.url])
            .arg(varied.join("logs"))
            .status()
            .await?
            .success()
    );
    report_by_agent(&server, &varied).await?;
    report_tau_bench(&server, &tau_bench).await
}
