//! The user's own `claude` command as a model, with no tools, hooks, MCP, attachments or log.

use std::{
    io,
    path::Path,
    process::{Output, Stdio},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command};

use super::{
    Attempt, Failure, Reply,
    answer::{Answer, StopReason},
    anthropic,
    failure::ProviderError,
};
use crate::{error::UpstreamKind as Kind, text::Redactor};

pub const PROGRAM: &str = "claude";
/// How the session id of each such call begins. The proxy stores none of them: each would be summarized in turn.
pub const OWN_SESSION_PREFIX: &str = "7eca9000-0000-4000-8000-";

const FLAGS: [&str; 9] = [
    "-p",
    "--safe-mode",
    "--tools",
    "",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--no-session-persistence",
    "--output-format",
    "json",
];
/// The text put before every input, since `claude` takes a leading `/` for a command.
const INPUT_PREFIX: &str = "The input follows.\n\n";
/// How long to wait after a failed login or a plan's limit, which does not mend itself sooner.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(3600);

/// The provider that runs `claude -p` for each call.
pub(super) struct ClaudeCode {
    model: String,
    timeout: Duration,
    /// Masks secrets in error messages, whatever the setting for conversations is.
    redactor: Redactor,
}

/// What `--output-format json` prints.
#[derive(Deserialize)]
struct JsonOutput {
    is_error: bool,
    subtype: Option<String>,
    result: Option<String>,
    structured_output: Option<Value>,
    api_error_status: Option<u16>,
    #[serde(default)]
    usage: Value,
}

impl ClaudeCode {
    pub fn new(model: &str, timeout: Duration) -> anyhow::Result<Self> {
        Ok(Self { model: model.into(), timeout, redactor: Redactor::new(&[])? })
    }

    pub async fn call(&self, attempt: &Attempt) -> Result<Reply, Failure> {
        let output = match tokio::time::timeout(self.timeout, self.run(attempt)).await {
            Ok(Ok(output)) => output,
            Ok(Err(cause)) => {
                let advice = "cannot be run; install Claude Code, or put it on the PATH";
                return Err(self.final_failure(advice, Kind::Unavailable, None, &cause.to_string()));
            }
            Err(_) => {
                return Err(Failure { is_final: true, ..Failure::timeout(self.timeout) }
                    .with_usage(attempt.worst_case()));
            }
        };
        let Ok(printed) = serde_json::from_slice::<JsonOutput>(&output.stdout) else {
            let message = format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim());
            let advice = "printed no result; see whether `claude -p hi` works, and update it";
            return Err(self.final_failure(advice, Kind::Unavailable, None, &message));
        };
        let text = printed.structured_output.as_ref().map(Value::to_string).or(printed.result.clone());
        let answer = Answer {
            text: text.unwrap_or_default(),
            stop_reason: StopReason::Complete,
            input_tokens: anthropic::input_tokens(&printed.usage),
            output_tokens: printed.usage["output_tokens"].as_u64(),
        };
        match printed.is_error {
            true => Err(self.classify_error(&printed).with_usage(answer.reported_usage())),
            false => answer.accept(attempt, |kind, message| self.failure(kind, None, message)),
        }
    }

    async fn run(&self, attempt: &Attempt) -> io::Result<Output> {
        // An empty folder has no project's settings or rule files.
        let folder = tempfile::tempdir()?;
        // Any account can read a command's arguments.
        let system = folder.path().join("system.txt");
        tokio::fs::write(&system, attempt.system()).await?;
        let mut child = self.command(attempt, &system)?.current_dir(&folder).spawn()?;
        let _group = ProcessGroup(child.id());
        let mut input = child.stdin.take().expect("it is piped");
        let write = async move {
            // A child that ends without reading says why in its output.
            let _ = input.write_all([INPUT_PREFIX, &attempt.request.body.user].concat().as_bytes()).await;
        };
        let ((), output) = tokio::join!(write, child.wait_with_output());
        output
    }

    fn command(&self, attempt: &Attempt, system: &Path) -> io::Result<Command> {
        let mut command = Command::new(which::which(PROGRAM).map_err(io::Error::other)?);
        let variables = [
            // Otherwise `@path` in a transcript sends that file.
            ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1".into()),
            ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", attempt.output_cap.to_string()),
            ("CLAUDE_CODE_MAX_RETRIES", "0".into()),
            ("MAX_THINKING_TOKENS", "0".into()),
        ];
        // The `env` of the user's settings wins over the process's, and this wins over both.
        let settings = json!({"env": Value::from_iter(variables.clone())});
        let session = format!("{OWN_SESSION_PREFIX}{:012x}", fastrand::u64(..1 << 48));
        command.args(FLAGS).args(["--model", &self.model, "--session-id", &session]);
        command.args(["--settings", &settings.to_string(), "--system-prompt-file"]).arg(system);
        if let Some(schema) = attempt.request.body.schema {
            command.args(["--json-schema", &schema.json.to_string()]);
        }
        // Under a hook, these describe the agent that ran it.
        let inherited = std::env::vars_os().map(|(name, _)| name).filter(|name| {
            name.to_str().is_some_and(|name| name.starts_with("RECAP_") || name == "CLAUDECODE")
        });
        for name in inherited {
            command.env_remove(name);
        }
        command.envs(variables).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        #[cfg(unix)]
        command.process_group(0);
        command.kill_on_drop(true);
        Ok(command)
    }

    /// The failure for an error that `claude` printed. It has no HTTP status if no provider answered.
    fn classify_error(&self, printed: &JsonOutput) -> Failure {
        let message = printed.result.as_deref().or(printed.subtype.as_deref()).unwrap_or_default();
        let status = printed.api_error_status;
        let kind = match ProviderError::read(status.unwrap_or(503), message, &Value::Null) {
            _ if message.contains("structured_output") => Kind::Malformed,
            _ if status.is_none() && message.contains("/login") => Kind::Auth,
            _ if status.is_none() && message.contains("output token maximum") => Kind::Truncated,
            provider_error => {
                provider_error.map_or(Kind::Unavailable, |provider_error| provider_error.kind())
            }
        };
        self.failure(kind, status, message)
    }

    fn failure(&self, kind: Kind, status: Option<u16>, message: &str) -> Failure {
        let advice = match kind {
            Kind::Auth => "is not logged in; run `claude`, and /login there",
            Kind::Quota | Kind::RateLimited => "has reached a limit of your plan; wait until that is reset",
            Kind::Unavailable => "cannot reach its provider; try again later",
            Kind::BadRequest => "was refused by its provider; check RECAP_LLM_MODEL",
            Kind::Malformed | Kind::Empty => "answered in the wrong form; try another RECAP_LLM_MODEL",
            // The retry stage asks for something else, and has its own advice.
            _ => return Failure::new(kind, status, &self.redactor.masked(message.to_owned())),
        };
        self.final_failure(advice, kind, status, message)
    }

    /// A failure that is not retried, since `claude` has asked again itself where that could help, and each call
    /// counts against a plan.
    fn final_failure(&self, advice: &str, kind: Kind, status: Option<u16>, message: &str) -> Failure {
        let mut failure = Failure::new(kind, status, &self.redactor.masked(message.to_owned()));
        failure.error.detail = format!("`{PROGRAM}` {advice}");
        failure.error.retry_after =
            matches!(kind, Kind::Auth | Kind::Quota | Kind::RateLimited).then_some(PAUSE_AFTER_REFUSAL);
        Failure { is_final: true, ..failure }
    }
}

/// The id of a child that leads a process group. Dropping it ends all that the child has started.
struct ProcessGroup(#[cfg_attr(not(unix), expect(dead_code))] Option<u32>);

#[cfg(unix)]
impl Drop for ProcessGroup {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};
        if let Some(leader) = self.0.and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
