//! Where coding agents keep their logs.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::files::is_opencode_database;

/// The folders and databases of this account's coding agents, as far as they exist.
pub fn default_log_paths() -> Vec<PathBuf> {
    let Some(home) = env::home_dir() else { return Vec::new() };
    let variable = |name: &str| {
        let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
        Some(path.strip_prefix("~").map_or(path.clone(), |rest| home.join(rest)))
    };
    let folder = |name, default| variable(name).unwrap_or_else(|| home.join(default));

    let codex = folder("CODEX_HOME", ".codex");
    let mut locations = vec![
        folder("CLAUDE_CONFIG_DIR", ".claude").join("projects"),
        codex.join("sessions"),
        codex.join("archived_sessions"),
        folder("COPILOT_HOME", ".copilot").join("session-state"),
        folder("PI_CODING_AGENT_DIR", ".pi/agent").join("sessions"),
    ];
    locations.extend(variable("PI_CODING_AGENT_SESSION_DIR"));

    let gemini = folder("GEMINI_CLI_HOME", "");
    let qwen = variable("QWEN_RUNTIME_DIR").unwrap_or_else(|| folder("QWEN_HOME", ".qwen"));
    for (projects, logs) in [
        (gemini.join(".gemini/tmp"), "chats"),
        // Where it writes from inside the macOS sandbox.
        (gemini.join(".cache/.gemini/tmp"), "chats"),
        (home.join(".cursor/projects"), "agent-transcripts"),
        (qwen.join("projects"), "chats"),
        (qwen.join("projects"), "subagents"),
    ] {
        locations.extend(entries(&projects).map(|project| project.join(logs)));
    }
    locations.retain(|location| location.is_dir());

    let opencode = folder("XDG_DATA_HOME", ".local/share").join("opencode");
    let chosen = variable("OPENCODE_DB").map(|name| opencode.join(name));
    let databases = entries(&opencode).filter(|path| is_opencode_database(path)).chain(chosen);
    locations.extend(databases.filter(|path| path.is_file()));
    locations
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
