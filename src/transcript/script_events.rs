//! What Codex records of the commands and patches that a script runs. The script's result need not show them, so
//! an import writes them at the end of that result, one JSON object a line.

use serde::{Deserialize, Serialize};

const OPENING: &str = "<script_events>\n";
const CLOSING: &str = "</script_events>";

/// A command or a patch that a script ran.
#[derive(Debug, Deserialize, Serialize)]
#[serde(untagged)]
pub enum ScriptEvent {
    Command {
        cmd: String,
        workdir: Option<String>,
        exit_code: i64,
        /// The command's output. Absent where the result has it, and no other command's.
        #[serde(skip_serializing_if = "Option::is_none")]
        output: Option<String>,
    },
    Patch {
        changed: Vec<String>,
    },
}

pub fn write(events: &[ScriptEvent]) -> String {
    let lines: String =
        events.iter().filter_map(|event| Some(serde_json::to_string(event).ok()? + "\n")).collect();
    format!("{OPENING}{lines}{CLOSING}")
}

/// The result as the model saw it, and the events that were added to it.
pub fn split(result: &str) -> (&str, Vec<ScriptEvent>) {
    match result.strip_suffix(CLOSING).and_then(|rest| rest.rsplit_once(OPENING)) {
        Some((printed, lines)) => {
            (printed, lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
        }
        None => (result, Vec::new()),
    }
}
