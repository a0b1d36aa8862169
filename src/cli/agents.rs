//! The coding agents that run recap's hooks, and what their settings say of recap.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{config_file, terminal::entries};
use crate::config::expand_home;

/// The hook events on which `recap hook` runs.
pub const EVENTS: [&str; 3] = ["SessionStart", "Stop", "SessionEnd"];
/// The name of recap's MCP server in an agent's settings.
pub const SERVER: &str = "recap";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Agent {
    #[value(alias = "claude-code")]
    Claude,
    Codex,
    /// It runs the hooks in Claude Code's settings.
    #[value(skip)]
    Cursor,
}

/// One of recap's hooks in an agent's settings, whoever put it there.
pub struct InstalledHook {
    pub event: &'static str,
    pub program: String,
    /// False where the agent will not run it until its user has agreed.
    pub is_trusted: bool,
}

impl Agent {
    /// The agents that have settings of their own and are installed for this account.
    pub fn installed() -> Vec<Self> {
        let is_installed = |agent: &Self| agent.folder().is_dir() || which::which(agent.program()).is_ok();
        [Self::Claude, Self::Codex].into_iter().filter(is_installed).collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Cursor => "Cursor",
        }
    }

    pub fn program(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Cursor => "cursor-agent",
        }
    }

    fn folder_from_env(self) -> Option<PathBuf> {
        let variable = if self == Self::Codex { "CODEX_HOME" } else { "CLAUDE_CONFIG_DIR" };
        std::env::var_os(variable)
            .filter(|folder| !folder.is_empty())
            .map(|folder| expand_home(folder.into()))
    }

    fn folder(self) -> PathBuf {
        let usual = if self == Self::Codex { "~/.codex" } else { "~/.claude" };
        self.folder_from_env().unwrap_or_else(|| expand_home(usual.into()))
    }

    pub fn hooks_file(self) -> PathBuf {
        self.folder().join(if self == Self::Codex { "hooks.json" } else { "settings.json" })
    }

    pub fn servers_file(self) -> PathBuf {
        match self {
            Self::Codex => self.folder().join("config.toml"),
            _ => self.folder_from_env().unwrap_or_else(|| expand_home("~".into())).join(".claude.json"),
        }
    }

    /// The hooks in the agent's settings that run `recap hook`.
    pub fn hooks(self) -> anyhow::Result<Vec<InstalledHook>> {
        let file = self.hooks_file();
        let settings = config_file::value(&file)?;
        let states = self.codex_config()["hooks"]["state"].take();
        let mut hooks = Vec::new();
        for (event, key) in EVENTS.into_iter().zip(["session_start", "stop", "session_end"]) {
            for (group, listed) in entries(&settings["hooks"][event]).iter().enumerate() {
                for (index, hook) in entries(&listed["hooks"]).iter().enumerate() {
                    let state = &states[format!("{}:{key}:{group}:{index}", file.display())];
                    let is_trusted = self != Self::Codex || state["trusted_hash"].is_string();
                    let program = hook["command"].as_str().and_then(program_of_hook);
                    hooks.extend(program.map(|program| InstalledHook { event, program, is_trusted }));
                }
            }
        }
        Ok(hooks)
    }

    /// The setting that keeps the agent from running any hook, if one does.
    pub fn hooks_switched_off_by(self) -> Option<&'static str> {
        let settings = config_file::value(&self.hooks_file()).unwrap_or_default();
        (settings["disableAllHooks"] == true)
            .then_some("disableAllHooks")
            .or((self.codex_config()["features"]["hooks"] == false).then_some("features.hooks"))
    }

    /// Codex's `config.toml`. Null for another agent, and if it cannot be read, which [`Self::server`]
    /// reports.
    fn codex_config(self) -> Value {
        (self == Self::Codex)
            .then(|| config_file::value(&self.servers_file()).ok())
            .flatten()
            .unwrap_or_default()
    }

    /// The program or the URL of recap's MCP server in the agent's settings, if it is there.
    pub fn server(self) -> anyhow::Result<Option<String>> {
        let file = self.servers_file();
        let servers = config_file::value(&file)?[config_file::servers_key(&file)].take();
        let is_ours = |(name, server): &(&String, &Value)| {
            *name == SERVER || server["command"].as_str().is_some_and(is_recap)
        };
        let ours = servers.as_object().into_iter().flatten().find(is_ours);
        Ok(ours.map(|(_, server)| {
            server["command"].as_str().or(server["url"].as_str()).unwrap_or_default().into()
        }))
    }
}

/// The program, if `command` runs `recap hook`.
fn program_of_hook(command: &str) -> Option<String> {
    let words = shlex::split(command)?;
    words.windows(2).find(|pair| is_recap(&pair[0]) && pair[1] == "hook").map(|pair| pair[0].clone())
}

fn is_recap(program: &str) -> bool {
    let own = std::env::current_exe().unwrap_or_default();
    Path::new(program).file_stem() == Some(OsStr::new("recap")) || Path::new(program) == own
}
