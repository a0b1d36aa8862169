//! An account that runs `recap` with no service, and the settings files in its home folder.

use std::{path::PathBuf, process::Stdio};

use serde_json::Value;
use tokio::io::AsyncWriteExt;

use super::{CommandOutput, Data, Folder, Server};

pub const SETTINGS_FILE: &str = ".config/recap/settings.env";
pub const CLAUDE_SETTINGS: &str = ".claude/settings.json";
pub const CLAUDE_SERVERS: &str = ".claude.json";
pub const CODEX_HOOKS: &str = ".codex/hooks.json";
pub const CODEX_SERVERS: &str = ".codex/config.toml";

/// Settings with which `claude` summarizes each session without waiting for it to fall quiet.
pub const CLAUDE_CODE_AT_ONCE: &str = "RECAP_LLM_PROVIDER=claude-code\nRECAP_SUMMARIZE_AFTER=0s\n";

/// The agents' files with other hooks and servers, as their user has laid them out.
pub const AGENT_SETTINGS: [(&str, &str); 4] = [
    (
        CLAUDE_SETTINGS,
        "{\n    \"permissions\": {\"allow\": []},\n    \"hooks\": {\n        \"Stop\": [\n            \
         {\"hooks\": [{\"type\": \"command\", \"command\": \"true\"}]}\n        ],\n        \"SessionEnd\": []\n    },\n    \
         \"cleanupPeriodDays\": 90\n}\n",
    ),
    (
        CLAUDE_SERVERS,
        "{\n  \"numStartups\": 12345678901234567890,\n  \"mcpServers\": {\n    \"other\": {\"command\": \"true\"}\n  }\n}",
    ),
    (
        CODEX_HOOKS,
        "{\n  \"hooks\": {\n    \"Stop\": [\n      {\"hooks\": [{\"type\": \"command\", \"command\": \"true\"}]}\n    ]\n  }\n}\n",
    ),
    (
        CODEX_SERVERS,
        "# Mine.\n\n[mcp_servers.other]\ncommand = 'true' # Keep.\n\n[history]\npersistence = 'save-all'\n",
    ),
];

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
        command.env("RECAP_SETTINGS_FILE", self.path(SETTINGS_FILE));
        command
    }

    pub fn path(&self, name: &str) -> PathBuf {
        PathBuf::from(self.folder.path()).join(name)
    }

    /// Puts a shell script on the account's `PATH`, which has no other programs.
    #[cfg(unix)]
    pub fn install(&self, program: &str, script: &str) {
        let path = self.folder.write(&format!("bin/{program}"), format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Runs `recap hook`, checks that it exits with 0, and gives its standard output and standard error.
    pub async fn hook(&self, flags: &[&str], input: impl ToString) -> (String, String) {
        let mut command = self.command(&[&["hook"], flags].concat());
        let mut hook =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _ = hook.stdin.take().unwrap().write_all(input.to_string().as_bytes()).await;
        let output = hook.wait_with_output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    pub async fn recap(&self, arguments: &[&str]) -> CommandOutput {
        CommandOutput::of(&mut self.command(arguments)).await
    }

    pub async fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&CommandOutput::of(self.command(arguments).arg("--json")).await.ok()).unwrap()
    }
}

/// The output of `recap status --json`, after checking that its `ok` agrees with the exit code.
pub async fn status_report(home: &Home) -> Value {
    let printed = home.recap(&["status", "--json"]).await;
    let status: Value = serde_json::from_str(&printed.out).unwrap_or_else(|_| panic!("{printed:?}"));
    assert_eq!(status["ok"], printed.succeeded);
    status
}
