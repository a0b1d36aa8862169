//! The service as a process of its own.

use std::{ops::Deref, process::Stdio};

use tokio::process::{Child, Command};

use super::{Client, app::Data, eventually};

/// The variables that would lead an import to the developer's own logs.
const AGENT_HOMES: [&str; 10] = [
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "COPILOT_HOME",
    "GEMINI_CLI_HOME",
    "OPENCODE_DB",
    "PI_CODING_AGENT_DIR",
    "PI_CODING_AGENT_SESSION_DIR",
    "QWEN_HOME",
    "QWEN_RUNTIME_DIR",
    "XDG_DATA_HOME",
];

/// The real binary, with its log in a file.
pub struct Server {
    child: Child,
    client: Client,
    pub data: Data,
}

impl Server {
    /// `recap`, without the developer's own settings or time zone.
    pub fn command() -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_recap"));
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("RECAP_")) {
            command.env_remove(name);
        }
        // No test may find a service of the developer's at the usual address.
        command.env("RECAP_LISTEN", "127.0.0.1:0");
        command.env("RECAP_SETTINGS_FILE", concat!(env!("CARGO_TARGET_TMPDIR"), "/no-settings.env"));
        for name in AGENT_HOMES {
            command.env_remove(name);
        }
        command.env("TZ", "UTC").kill_on_drop(true).stdin(Stdio::null());
        command
    }

    pub async fn start(flags: &[&str]) -> Self {
        Self::on(Data::new().await, flags).await
    }

    pub async fn on(data: Data, flags: &[&str]) -> Self {
        let log = data.folder.path().join("log");
        let mut command = Self::command();
        command
            .arg("serve")
            .args(&data.flags)
            .args(flags)
            .env("RECAP_EMBED_MODEL", "off")
            .env("RUST_LOG", "info,recap=trace");
        let child = command.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
        let url = eventually("the server listens", async || {
            let log = std::fs::read_to_string(&log).unwrap();
            assert!(!log.contains("recap: "), "{log}");
            Some(log.split_once("listening on ")?.1.split_once([' ', '"'])?.0.to_owned())
        });
        Self { client: Client::new(url.await), child, data }
    }

    /// `kill -9`, and a new start on the same data.
    pub async fn crash_and_restart(self, flags: &[&str]) -> Self {
        Self::on(self.crash().await, flags).await
    }

    pub async fn crash(mut self) -> Data {
        self.child.kill().await.unwrap();
        self.data
    }

    pub fn pid(&self) -> u32 {
        self.child.id().unwrap()
    }

    /// Sends SIGTERM, and says whether the server then exited cleanly.
    pub async fn terminate(&mut self) -> bool {
        let pid = self.pid().to_string();
        assert!(Command::new("sh").args(["-c", "kill -TERM $0", &pid]).status().await.unwrap().success());
        self.child.wait().await.unwrap().success()
    }

    pub fn data_flags(&self) -> &[String] {
        &self.data.flags
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.data.folder.path().join("log")).unwrap()
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
