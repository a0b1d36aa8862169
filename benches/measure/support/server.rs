//! Starting and calling the `recap` binary under test, and reading a process's CPU time and memory.

use std::{path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

const RECAP: &str = env!("CARGO_BIN_EXE_recap");

/// The identity that a request is sent with.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// A user of the tenant `local`, or `tenant/user`.
    pub user: &'a str,
    pub session: &'a str,
}

impl<'a> Caller<'a> {
    pub const LOCAL: Self = Self::user("local");

    pub const fn user(user: &'a str) -> Self {
        Self { user, session: "s" }
    }
}

/// How a run of `recap import` ended.
pub struct ImportOutcome {
    pub succeeded: bool,
    pub peak_megabytes: u64,
}

/// A running `recap serve`, which is killed on drop.
pub struct Server {
    pub url: String,
    pub process: Child,
    http: reqwest::Client,
    _data: Option<TempDir>,
}

impl Server {
    /// Starts a server on an empty SQLite database, with default settings but for `flags`.
    pub async fn start(flags: &[&str]) -> Result<Self> {
        let data = TempDir::new()?;
        let server = Self::on(data.path(), flags).await?;
        Ok(Self { _data: Some(data), ..server })
    }

    /// Starts a server on the folder `data`. It may have 1,024 files open, as many systems allow by default.
    pub async fn on(data: &Path, flags: &[&str]) -> Result<Self> {
        let log = data.join("log");
        let mut command = without_settings("sh");
        command.args([
            "-c",
            r#"ulimit -n 1024 && exec "$@""#,
            "sh",
            RECAP,
            "serve",
            "--listen=127.0.0.1:0",
            "--data-dir",
        ]);
        let mut process = command.arg(data).args(flags).stderr(std::fs::File::create(&log)?).spawn()?;
        loop {
            let log = std::fs::read_to_string(&log)?;
            if let Some((url, _)) = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once(' '))
            {
                let server = Self { url: url.to_owned(), process, http: http_client()?, _data: None };
                server.wait_until("local", |status| status["semantic"] != "loading").await?;
                return Ok(server);
            }
            ensure!(process.try_wait()?.is_none(), "recap did not start: {log}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub async fn wait_until(&self, user: &str, holds: impl Fn(&Value) -> bool) -> Result<()> {
        while !holds(&serde_json::from_str(
            &self.send(Method::GET, "/status", Caller::user(user), String::new()).await?,
        )?) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }

    /// The body of a successful answer, unparsed.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        Caller { user, session }: Caller<'_>,
        body: String,
    ) -> Result<String> {
        let request = self.http.request(method, format!("{}{path}", self.url)).body(body);
        let (tenant, user) = user.split_once('/').unwrap_or(("local", user));
        let headers =
            [("X-Tenant-Id", tenant), ("X-User-Id", user), ("X-Session-Id", session), ("X-Run-Id", "run")];
        let response = headers
            .into_iter()
            .fold(request, |request, (name, value)| request.header(name, value))
            .send()
            .await?;
        let status = response.status();
        let text = response.text().await?;
        ensure!(status.is_success(), "{path}: {text}");
        Ok(text)
    }

    pub async fn get(&self, path: &str, user: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.send(Method::GET, path, Caller::user(user), String::new()).await?)?)
    }

    pub async fn post(&self, path: &str, caller: Caller<'_>, body: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.send(Method::POST, path, caller, body.to_string()).await?)?)
    }

    pub async fn store(&self, user: &str, session: &str, turns: &[Value]) -> Result<()> {
        let body = serde_json::json!({"turns": turns}).to_string();
        self.send(Method::PUT, &format!("/sessions/{session}"), Caller::user(user), body).await.map(drop)
    }

    /// Runs `recap import` on `path` against this server.
    pub async fn import(&self, path: &Path) -> Result<ImportOutcome> {
        let mut importer = recap_command().args(["import", "--url", &self.url]).arg(path).spawn()?;
        let mut peak = 0;
        while importer.try_wait()?.is_none() {
            peak = importer.id().and_then(|id| peak_megabytes(id).ok()).unwrap_or(peak);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(ImportOutcome { succeeded: importer.wait().await?.success(), peak_megabytes: peak })
    }

    pub fn peak_megabytes(&self) -> Result<u64> {
        peak_megabytes(self.pid()?)
    }

    pub fn pid(&self) -> Result<u32> {
        self.process.id().context("the server has ended")
    }
}

pub fn recap_command() -> Command {
    without_settings(RECAP)
}

/// A command without the developer's own settings. Only `RECAP_EMBED_MODEL` gets through, to save a download.
fn without_settings(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("RECAP_") && name != "RECAP_EMBED_MODEL")
    {
        command.env_remove(name);
    }
    command.env("RECAP_SETTINGS_FILE", concat!(env!("CARGO_TARGET_TMPDIR"), "/no-settings.env"));
    command.kill_on_drop(true).stdin(Stdio::null());
    command
}

pub fn http_client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().build()?)
}

/// The CPU time that a process has used so far. Linux only.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    const TICK: Duration = Duration::from_millis(10);
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").context("an unexpected /proc/PID/stat")?;
    Ok(TICK * fields.split(' ').skip(11).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

/// A number from `/proc/PID/status`. Linux only.
pub fn process_status(pid: u32, field: &str) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Ok(value.context("no such field")?.trim().trim_end_matches(" kB").parse()?)
}

/// The most resident memory that a process has had, mapped files included.
pub fn peak_megabytes(pid: u32) -> Result<u64> {
    Ok(process_status(pid, "VmHWM")? / 1000)
}

pub fn percentile(times: &mut [Duration], share: f64) -> Duration {
    times.sort_unstable();
    times[((times.len() - 1) as f64 * share).round() as usize]
}
