//! Running the `recap` command against a service, on files made for the test.

use super::{Client, Folder, Server, scrubbed};

/// What a command printed, and whether it exited with 0.
#[derive(Debug)]
pub struct CommandOutput {
    pub succeeded: bool,
    pub out: String,
    pub err: String,
}

impl CommandOutput {
    pub async fn of(command: &mut tokio::process::Command) -> Self {
        let output = command.output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { succeeded: output.status.success(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.succeeded, "{self:?}");
        self.out
    }

    /// Checks that the command succeeded, and that its [`scrubbed`] standard output is `expected`.
    #[track_caller]
    pub fn prints(self, expected: &str) {
        assert_eq!(scrubbed(&self.ok()), expected);
    }

    /// Checks that the command failed, and that its [`scrubbed`] standard error has the lines of `expected`.
    #[track_caller]
    pub fn fails_with(&self, expected: &str) {
        assert!(!self.succeeded, "{self:?}");
        assert_eq!(scrubbed(&self.err), format!("{expected}\n"));
    }

    /// Checks that the command failed with a message that has `message` in it. This is for wording that
    /// belongs to the operating system or a library.
    #[track_caller]
    pub fn fails_mentioning(&self, message: &str) {
        assert!(!self.succeeded && self.err.contains(message), "no `{message}` in {self:?}");
    }
}

impl Client {
    /// Runs `recap` against this service, as tenant `acme` and user `ann`.
    pub async fn recap(&self, arguments: &[&str]) -> CommandOutput {
        let settings = [("RECAP_URL", &*self.url), ("RECAP_TENANT", "acme"), ("RECAP_USER", "ann")];
        CommandOutput::of(Server::command().args(arguments).envs(settings)).await
    }

    pub async fn import(&self, folder: &Folder) -> CommandOutput {
        self.recap(&["import", folder.path()]).await
    }
}

/// Python on a script of this repository, with no proxy and no SDK's telemetry.
pub fn python(script: &str) -> tokio::process::Command {
    let mut python = tokio::process::Command::new("python3");
    python.arg(format!("{}/{script}", env!("CARGO_MANIFEST_DIR"))).kill_on_drop(true).envs([
        ("no_proxy", "*"),
        ("PYTHONDONTWRITEBYTECODE", "1"),
        ("OPENAI_AGENTS_DISABLE_TRACING", "1"),
        ("LANGSMITH_TRACING", "false"),
    ]);
    python
}
