//! Running the `recap` command against a service, on files made for the test.

use std::{path::PathBuf, process::Stdio};

use serde_json::Value;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use super::{Client, Data, Server};

#[derive(Debug)]
pub struct Printed {
    pub succeeded: bool,
    pub out: String,
    pub err: String,
}

impl Printed {
    pub async fn by(command: &mut tokio::process::Command) -> Self {
        let output = command.output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { succeeded: output.status.success(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.succeeded, "{self:?}");
        self.out
    }

    #[track_caller]
    pub fn fails_with(&self, message: &str) {
        assert!(!self.succeeded && self.err.contains(message), "no `{message}` in {self:?}");
    }
}

impl Client {
    /// As tenant `acme` and user `ann`.
    pub async fn recap(&self, arguments: &[&str]) -> Printed {
        let settings = [("RECAP_URL", &*self.url), ("RECAP_TENANT", "acme"), ("RECAP_USER", "ann")];
        Printed::by(Server::command().args(arguments).envs(settings)).await
    }

    pub async fn import(&self, folder: &Folder) -> Printed {
        self.recap(&["import", folder.path()]).await
    }
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write(name, content);
        folder
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }
}

/// An account with no service: its home folder, and recap's data.
pub struct Home {
    pub folder: Folder,
    pub data: Data,
}

impl Home {
    pub async fn new() -> Self {
        Self { folder: Folder::new(), data: Data::new().await }
    }

    pub fn settings(&self) -> Vec<(&str, String)> {
        let database = self.data.flags.iter().find_map(|flag| flag.strip_prefix("--database-url="));
        let settings = [
            ("HOME", self.folder.path()),
            ("TZ", "UTC"),
            ("RECAP_DATA_DIR", self.data.folder.path().to_str().unwrap()),
            ("RECAP_LISTEN", "127.0.0.1:0"),
            ("RECAP_EMBED_MODEL", "off"),
        ];
        let settings = settings.into_iter().chain(database.map(|url| ("RECAP_DATABASE_URL", url)));
        settings.map(|(name, value)| (name, value.to_owned())).collect()
    }

    pub fn command(&self, arguments: &[&str]) -> tokio::process::Command {
        let mut command = Server::command();
        command.args(arguments).envs(self.settings()).env("PATH", self.path("bin"));
        command.env("RECAP_SETTINGS_FILE", self.path(".config/recap/settings.env"));
        command
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.0.path().join(name)
    }

    /// Puts a shell script on its `PATH`, which has no other programs.
    #[cfg(unix)]
    pub fn install(&self, program: &str, script: &str) {
        let path = self.folder.write(&format!("bin/{program}"), format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// What `recap hook` printed, and what it said on standard error. It has exited with 0.
    pub async fn hook(&self, flags: &[&str], input: impl ToString) -> (String, String) {
        let mut command = self.command(&[&["hook"], flags].concat());
        let mut hook =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _ = hook.stdin.take().unwrap().write_all(input.to_string().as_bytes()).await;
        let output = hook.wait_with_output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    pub async fn recap(&self, arguments: &[&str]) -> Printed {
        Printed::by(&mut self.command(arguments)).await
    }

    pub async fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&Printed::by(self.command(arguments).arg("--json")).await.ok()).unwrap()
    }
}

/// As JSON Lines.
pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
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
