//! The `hook-cost` benchmark: the CPU time and memory of `recap hook` with all its processes. Linux only.

use std::{
    collections::HashMap,
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::{Map, Value, json};
use tokio::io::AsyncWriteExt;

use crate::support::server::{Caller, Server, process_status, recap_command};

/// The hook's CPU and memory for one more exchange, in a long log and in a large archive
///
/// Appends ten exchanges to a made-up Claude Code log, and runs `recap hook` after each: first with no
/// service, and then with one. An exchange is a request, three calls with their results, and an answer. It
/// also runs the hook once for the reminder after a compaction, with no service.
///
/// It counts the CPU time and the summed peak memory of the hook and its child, but not a service's. Of the
/// ten runs it takes the mean time and the highest peak. The CPU clock ticks every 10 ms, so short times are
/// noisy.
///
/// The baseline is a log that starts with 40 exchanges, in an empty archive. Each figure is also given as a
/// ratio to that: for a log that starts 100 times as long, and for the short log in an archive of many other
/// sessions.
#[derive(clap::Args)]
pub struct Args {
    /// How many sessions the large archive has
    #[arg(long, default_value = "100000")]
    sessions: usize,
}

/// The length of the short log: about 500 kB.
const SHORT_LOG_EXCHANGES: usize = 40;
const ROUNDS: u32 = 10;

/// A Claude Code log that grows.
struct Log {
    path: PathBuf,
    id: String,
    lines: usize,
}

impl Log {
    fn add(&mut self, kind: &str, content: Value) -> Result<()> {
        let at = self.lines;
        let line = json!({"type": kind, "sessionId": self.id, "cwd": "/srv/shop", "timestamp": 1_780_000_000 + at,
            "uuid": format!("u{at}"), "parentUuid": at.checked_sub(1).map(|parent| format!("u{parent}")),
            "message": {"id": format!("m{at}"), "role": kind, "content": content}});
        self.lines += 1;
        Ok(File::options()
            .append(true)
            .create(true)
            .open(&self.path)?
            .write_all(format!("{line}\n").as_bytes())?)
    }

    /// A request, three calls with their results, and an answer.
    fn add_exchange(&mut self) -> Result<()> {
        let at = self.lines;
        let file = format!("/srv/shop/src/part{}.rs", at % 997);
        self.add("user", json!(format!("Fix the rounding of price {at} in {file}, and test it.")))?;
        let source: String =
            (0..70).map(|line| format!("let total_{line} = round(price_{at} * rate_{line});\n")).collect();
        for (tool, input) in [
            ("Read", json!({"file_path": file})),
            ("Edit", json!({"file_path": file, "old_string": "floor", "new_string": "round"})),
            ("Bash", json!({"command": format!("cargo test price_{at}")})),
        ] {
            let id = format!("call{}", self.lines);
            self.add("assistant", json!([{"type": "tool_use", "id": id, "name": tool, "input": input}]))?;
            self.add("user", json!([{"type": "tool_result", "tool_use_id": id, "content": source}]))?;
        }
        self.add("assistant", json!(format!("Price {at} is now rounded in {file}, and its test passes.")))
    }
}

/// What a hook's processes took.
#[derive(Default)]
struct Cost {
    cpu: Duration,
    /// The sum of each process's peak.
    peak_kilobytes: u64,
}

/// The fields of `/proc/PID/stat` that follow the name.
fn stat(pid: u32) -> Option<Vec<String>> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (_, fields) = stat.rsplit_once(") ")?;
    Some(fields.split(' ').map(String::from).collect())
}

/// The CPU time of the processes that this one has waited for, and of those that they waited for.
fn cpu_of_children() -> Result<Duration> {
    let fields = stat(std::process::id()).context("no /proc/self/stat")?;
    Ok(Duration::from_millis(10) * (fields[13].parse::<u32>()? + fields[14].parse::<u32>()?))
}

fn children_of(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

/// Makes this process the parent of those that a hook leaves behind.
#[cfg(target_os = "linux")]
fn adopt_orphans() -> Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

#[cfg(target_os = "linux")]
fn reap_if_ended(pid: u32) {
    use rustix::process::{Pid, WaitOptions, waitpid};
    let _ = waitpid(Pid::from_raw(pid.cast_signed()), WaitOptions::NOHANG);
}

#[cfg(not(target_os = "linux"))]
fn adopt_orphans() -> Result<()> {
    anyhow::bail!("this benchmark needs Linux")
}

#[cfg(not(target_os = "linux"))]
fn reap_if_ended(_: u32) {}

/// Runs a hook until the last of its processes has ended, and gives what it printed.
async fn hook(data: &Path, log: &Log, event: &str) -> Result<(Cost, String)> {
    let others = children_of(std::process::id());
    let cpu_before = cpu_of_children()?;
    let mut command = recap_command();
    command.args(["hook", "--data-dir"]).arg(data).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut hook = command.spawn()?;
    let hook_pid = hook.id().context("the hook has no id")?;
    let input = json!({"hook_event_name": event, "source": "compact", "session_id": log.id, "transcript_path": log.path});
    hook.stdin.take().context("the hook has no input")?.write_all(input.to_string().as_bytes()).await?;
    let mut peaks = HashMap::new();
    loop {
        let has_ended = hook.try_wait()?.is_some();
        let mut own = children_of(std::process::id());
        own.retain(|pid| !others.contains(pid));
        if has_ended && own.is_empty() {
            break;
        }
        for pid in own.iter().flat_map(|pid| children_of(*pid)).chain(own.iter().copied()) {
            peaks.extend(process_status(pid, "VmHWM").map(|peak| (pid, peak)));
        }
        own.into_iter().filter(|pid| *pid != hook_pid).for_each(reap_if_ended);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let output = String::from_utf8(hook.wait_with_output().await?.stdout)?;
    Ok((Cost { cpu: cpu_of_children()? - cpu_before, peak_kilobytes: peaks.values().sum() }, output))
}

/// The mean CPU time and the highest peak of some exchanges.
async fn exchanges(data: &Path, log: &mut Log) -> Result<Cost> {
    let mut all = Cost::default();
    for _ in 0..ROUNDS {
        log.add_exchange()?;
        let (cost, output) = hook(data, log, "Stop").await?;
        ensure!(output.is_empty(), "{output}");
        all = Cost {
            cpu: all.cpu + cost.cpu / ROUNDS,
            peak_kilobytes: all.peak_kilobytes.max(cost.peak_kilobytes),
        };
    }
    Ok(all)
}

/// Stores small sessions, each as from a file of its own. Their summaries stay queued.
async fn fill(data: &Path, sessions: usize) -> Result<()> {
    let mut server = Server::on(data, &["--summarize-after=2h", "--embed-model=off"]).await?;
    let store = async |at: usize| {
        let turns = [json!({"role": "user", "content": format!("Where is order {at}?")})];
        server.store("local", &format!("old-{at}"), &turns).await
    };
    stream::iter(0..sessions).map(store).buffer_unordered(64).try_collect::<()>().await?;
    for start in (0..sessions).step_by(1000) {
        let file = |at| (format!("{at:032x}"), json!({"bytes": at, "modified": "2026-03-01T09:30:00Z"}));
        let files: Map<_, _> = (start..sessions.min(start + 1000)).map(file).collect();
        server
            .send(Method::POST, "/import/files", Caller::LOCAL, json!({"files": files}).to_string())
            .await?;
    }
    Ok(server.process.kill().await?)
}

pub async fn run(Args { sessions }: Args) -> Result<()> {
    adopt_orphans()?;
    let mut baseline = None;
    for (times_as_long, sessions) in [(1, 0), (100, 0), (1, sessions)] {
        let folder = tempfile::tempdir()?;
        let data = folder.path();
        let id = "current".to_owned();
        let mut log = Log { path: data.join("current.jsonl"), id, lines: 0 };
        fill(data, sessions).await?;
        (0..SHORT_LOG_EXCHANGES * times_as_long).try_for_each(|_| log.add_exchange())?;
        hook(data, &log, "Stop").await?;
        let alone = exchanges(data, &mut log).await?;
        let (reminder, output) = hook(data, &log, "SessionStart").await?;

        let mut server = Server::on(data, &[]).await?;
        let served = exchanges(data, &mut log).await?;
        let stored = server.send(Method::GET, "/sessions/current", Caller::LOCAL, String::new()).await?;
        ensure!(serde_json::from_str::<Value>(&stored)?["turn_count"] == log.lines, "{stored}");
        server.process.kill().await?;

        println!("a log of {:.1} MB, {sessions} other sessions", log.path.metadata()?.len() as f64 / 1e6);
        let costs = [("no service", alone), ("with a service", served), ("after a compaction", reminder)];
        for (at, (how, cost)) in costs.iter().enumerate() {
            let (_, base) = &baseline.as_ref().unwrap_or(&costs)[at];
            println!(
                "  {how}: CPU {:.0?} ({:.2} ×), peak memory {} MB ({:.2} ×)",
                cost.cpu,
                cost.cpu.div_duration_f64(base.cpu),
                cost.peak_kilobytes / 1000,
                cost.peak_kilobytes as f64 / base.peak_kilobytes as f64,
            );
        }
        if !output.contains("rounding") {
            println!("  NO REMINDER after the compaction: {}", output.trim());
        }
        baseline.get_or_insert(costs);
    }
    Ok(())
}
