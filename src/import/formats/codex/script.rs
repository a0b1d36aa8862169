//! The commands and patches that a Codex script has run. The log has their events before the script's result.

use serde_json::Value;

use crate::{
    text::head_and_tail,
    transcript::{
        Block,
        json::Object,
        script_events::{self, ScriptEvent},
    },
};

const MAX_OUTPUT_CHARS: usize = 4000;
/// How many of a script's events are kept: the last ones.
const MAX_EVENTS: usize = 200;

/// The events of a script whose result has not come yet.
#[derive(Default)]
pub(super) struct PendingEvents(Vec<ScriptEvent>);

impl PendingEvents {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Keeps `event` if it is a script's command or patch. Other events only repeat a call and its result.
    pub fn read(&mut self, event: &Object<'_>) {
        let item = event.object("item").ok().flatten();
        let item = item.as_ref().unwrap_or(event);
        if item.text(&["call_id", "id"]).is_some_and(|id| id.starts_with("exec-")) {
            self.0.extend(match item.hint("type").as_deref() {
                Some("CommandExecution" | "exec_command_end") => command(item),
                Some("FileChange" | "patch_apply_end") => patch(item),
                _ => None,
            });
            self.0.drain(..self.0.len().saturating_sub(MAX_EVENTS));
        }
    }

    /// Moves the pending events into `result`, if that is a script's.
    pub fn add_to(&mut self, result: &mut Block) {
        let Block::Result { content, .. } = result else { return };
        let texts = content
            .iter()
            .filter_map(|block| if let Block::Text(text) = block { Some(&**text) } else { None });
        let Some(printed) =
            (!self.is_empty()).then(|| texts.collect::<String>()).filter(|it| it.starts_with("Script "))
        else {
            return;
        };
        let mut commands = self.0.iter_mut().filter_map(|event| match event {
            ScriptEvent::Command { output, .. } => Some(output),
            ScriptEvent::Patch { .. } => None,
        });
        if let (Some(output), None) = (commands.next(), commands.next()) {
            let as_json = |text: &str| Value::from(text).to_string();
            output.take_if(|text| {
                !text.is_empty() && (printed.ends_with(&*text) || printed.contains(&as_json(text)))
            });
        }
        for event in &mut self.0 {
            if let ScriptEvent::Command { output: Some(output), .. } = event {
                *output = head_and_tail(output, MAX_OUTPUT_CHARS).into_owned();
            }
        }
        content.push(Block::Text(script_events::write(&std::mem::take(&mut self.0))));
    }
}

fn command(item: &Object<'_>) -> Option<ScriptEvent> {
    let words: Vec<String> = item.get("command").ok()??;
    let is_for_a_shell = words
        .iter()
        .rev()
        .nth(1)
        .is_some_and(|flag| ["-c", "-lc", "-Command", "/c"].contains(&flag.as_str()));
    let folder = |folder: String| {
        let path = folder
            .strip_prefix("file://")
            .map(|path| percent_encoding::percent_decode_str(path).decode_utf8_lossy());
        path.map_or(folder.clone(), |path| {
            path.strip_prefix('/').filter(|rest| rest.get(1..2) == Some(":")).unwrap_or(&path).into()
        })
    };
    Some(ScriptEvent::Command {
        cmd: if is_for_a_shell {
            words.last()?.clone()
        } else {
            shlex::try_join(words.iter().map(String::as_str)).ok()?
        },
        workdir: item.hint("cwd").map(folder),
        exit_code: item.get("exit_code").ok()??,
        output: Some(item.hint("aggregated_output").unwrap_or_default()),
    })
}

fn patch(item: &Object<'_>) -> Option<ScriptEvent> {
    let changes = item.object("changes").ok()??;
    let moved_to = |change| Object::parse(change, "").ok()?.hint("move_path");
    let changed =
        changes.fields().flat_map(|(path, change)| [Some(path.to_owned()), moved_to(change)]).flatten();
    let is_applied = item.is_true("success") || item.hint("status").as_deref() == Some("completed");
    is_applied.then(|| ScriptEvent::Patch { changed: changed.collect() })
}
