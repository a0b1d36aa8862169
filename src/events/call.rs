//! Parsing a tool call's name and arguments into what it sets out to do.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    Action, Step, StepStatus,
    action::patched_files,
    paths::{self, file_name},
    pattern,
    script::literal,
    shell::{self, CommandLine, Dialect, ShellContext},
    tools::{self, Tool},
};
use crate::{
    model::ToolCall,
    text::{head, identifiers::clip, single_line},
    transcript::json::Object,
};

const MAX_SHOWN_CHARS: usize = 90;
const MAX_ARGUMENT_CHARS: usize = 2000;
const MAX_PROPOSAL_CHARS: usize = 6000;
const MAX_SCRIPT_STEPS: usize = 40;
const MAX_VALUES: usize = 4;

/// A tool call, with the actions that its arguments ask for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub turn: usize,
    /// Which of its turn's calls it is, if a [`super::Reader`] has seen it made.
    pub nth: Option<usize>,
    pub tool: String,
    /// The arguments, clipped.
    pub arguments: String,
    /// The call for display: `` `a command` `` or `tool(its, values)`.
    pub shown: String,
    /// The arguments that say what a function's call is about.
    pub values: Vec<String>,
    /// What the call does. There may be several actions for a command line.
    pub actions: Vec<Action>,
    pub(super) id: Option<String>,
    /// Its harness flags any exit code but 0.
    pub(super) flags_exit: bool,
    /// The parsed command line, for a call to a shell.
    pub line: Option<CommandLine>,
    /// The plan that it puts to the user, in Markdown.
    pub proposal: Option<String>,
    /// The title of the pull request that it opens.
    pub title: Option<String>,
    pub(super) script: Option<Script>,
    /// The id under which it is still running.
    pub(super) process: Option<String>,
}

impl Call {
    pub fn read(turn: usize, call: ToolCall<'_>) -> Self {
        Self::read_in(None, turn, call)
    }

    /// Like [`Call::read`]. `folder` is where an earlier call has left the shell.
    pub(super) fn read_in(
        folder: Option<&str>,
        turn: usize,
        ToolCall { id, name, arguments }: ToolCall<'_>,
    ) -> Self {
        let call = Self {
            turn,
            tool: head(name, 200).into(),
            arguments: crate::text::clip(arguments, MAX_ARGUMENT_CHARS).into(),
            id: id.map(|id| head(id, 200).into()),
            ..Self::default()
        };
        let json =
            serde_json::from_str::<&RawValue>(arguments).ok().and_then(|json| Object::parse(json, "").ok());
        match (tools::by_name(name), json) {
            (tool, Some(json)) => {
                let mut inner = ["args", "arguments", "input", "parameters"]
                    .iter()
                    .filter_map(|key| json.object(key).ok()?);
                call.with_fields(tool, inner.next().as_ref().unwrap_or(&json), folder)
            }
            _ if name == "exec"
                && (arguments.contains("tools.")
                    || arguments.contains("text(")
                    || arguments.contains("=>")) =>
            {
                call.with_script(Script::read(turn, arguments))
            }
            (tool, None) => call.with_text(tool, arguments),
        }
    }

    /// A stand-in call for a result whose call is not in view.
    pub(super) fn unknown(turn: usize, tool: Option<&str>) -> Self {
        let tool = head(tool.unwrap_or("tool"), 200).into();
        Self { turn, tool, ..Self::default() }.with_action(Action::Lookup, "")
    }

    /// The most significant of its actions.
    pub fn action(&self) -> &Action {
        self.actions.iter().reduce(|a, b| if b > a { b } else { a }).unwrap_or(&Action::Browse)
    }

    /// Whether an earlier result has said that the call is still running.
    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// Whether `result` may be this call's. Some results begin with their command.
    pub(super) fn may_print(&self, result: &str) -> bool {
        let Some(echo) = result.strip_prefix("Command: ") else { return true };
        let command = self.shown.trim_matches(['`', '…']).split(['\'', '"']).next().unwrap_or_default();
        head(echo, 300).lines().next().is_some_and(|line| line.contains(command))
    }

    fn with_fields(
        mut self,
        tool: Option<Tool>,
        fields: &Object<'_>,
        inherited_folder: Option<&str>,
    ) -> Self {
        let first = |keys: &[&str]| keys.iter().find_map(|key| fields.hint(key));
        let path = first(&[
            "file_path",
            "filePath",
            "absolute_path",
            "path",
            "filename",
            "file",
            "notebook_path",
            "target_file",
        ]);
        let command =
            ["command", "cmd", "keystrokes"].iter().find_map(|key| match fields.get::<Vec<String>>(key) {
                Ok(Some(words)) if matches!(words.get(1).map(String::as_str), Some("-c" | "-lc")) => {
                    words.get(2).cloned()
                }
                Ok(Some(words)) if words.iter().any(|word| word == "-Command") => words.last().cloned(),
                Ok(Some(words)) if words.first().is_some_and(|word| word == "apply_patch") => {
                    Some(words.join(" <<END\n"))
                }
                Ok(words) => Some(words?.join(" ")),
                Err(_) => fields.hint(key),
            });
        let verb = tools::by_verb(&self.tool);
        let words = tools::words_of(&self.tool);
        let is_about =
            |things: [&str; 2]| words.iter().any(|word| things.iter().any(|thing| word.starts_with(thing)));
        if let Some(steps) = plan_steps(fields).filter(|_| is_about(["todo", "plan"])) {
            return self.with_action(Action::Plan(steps), "");
        }
        if matches!(self.tool.as_str(), "TaskCreate" | "TaskUpdate") {
            let step = Step {
                text: step_text(&first(&["subject"]).unwrap_or_default()),
                status: first(&["status"]).map(|it| step_status(&it)),
            };
            return self.with_action(
                Action::PlanStep(fields.text(&["taskId"]).map(|id| head(&id, 40).into()), step),
                "",
            );
        }
        let is_plan_file =
            path.as_ref().is_some_and(|path| path.replace('\\', "/").contains(".claude/plans/"));
        self.proposal = first(&[if is_plan_file { "content" } else { "plan" }])
            .map(|plan| head(&plan, MAX_PROPOSAL_CHARS).into());
        self.title = first(&["title"]).filter(|_| is_about(["pull", "merge"])).map(|title| step_text(&title));
        let action = match (tool, command, path) {
            (Some(Tool::Shell(_)), Some(script), _) | (None, Some(script), None)
                if tool.is_some() || verb.is_none() =>
            {
                let folder = first(&["workdir", "cwd", "dir_path", "directory", "working_directory"]);
                let is_windows = self.tool.eq_ignore_ascii_case("powershell")
                    || !self.tool.eq_ignore_ascii_case("bash")
                        && (folder.as_deref().is_some_and(paths::has_drive) || script.contains(":\\"));
                let dialect = if is_windows { Dialect::PowerShell } else { Dialect::Posix };
                return Self { flags_exit: tool == Some(Tool::Shell(true)), ..self }
                    .with_command_line(&script, ShellContext { dialect, folder, inherited_folder });
            }
            (Some(Tool::Poll), ..) => {
                let cell = fields.text(&["cell_id"]).map(|id| format!("cell{id}"));
                cell.or(fields.text(&["session_id", "shellId", "sessionId"]))
                    .map_or(Action::Browse, |id| Action::Poll(head(&id, 100).into()))
            }
            (Some(Tool::Patch), _, None) => {
                Action::Edit(patched_files(&first(&["input", "patch", "patchText"]).unwrap_or_default()))
            }
            (Some(Tool::Editor), Some(operation), Some(path)) if operation == "view" => {
                Action::Read(vec![path])
            }
            (Some(Tool::Edit), _, None) if self.tool != "create" => Action::Edit(Vec::new()),
            (tool, _, path) => {
                let is_about_files = tool.is_some() || is_about(["file", "notebook"]);
                match (tool.unwrap_or_else(|| tools::guess(&self.tool)), path) {
                    (Tool::Read, Some(path)) => Action::Read(vec![path]),
                    (Tool::Edit | Tool::Editor | Tool::Patch, Some(path)) => Action::Edit(vec![path]),
                    (Tool::Create | Tool::Change, Some(path)) if is_about_files => Action::Edit(vec![path]),
                    (tool, _) => Action::of(tool),
                }
            }
        };
        let values = key_arguments(fields, &self.tool);
        let shown = values.join(", ");
        Self { values, ..self }.with_action(action, &shown)
    }

    /// Reads arguments that are no JSON: a patch, a step of SWE-agent's, or a command line whose first word was
    /// taken for the tool.
    fn with_text(self, tool: Option<Tool>, text: &str) -> Self {
        let line = text.lines().next().unwrap_or_default();
        let words = shlex::split(line).unwrap_or_default();
        let is_function = text.starts_with('(') || self.tool.contains('_') && !self.tool.contains(['/', '.']);
        let action = match (tool, &words[..]) {
            _ if text.starts_with("*** Begin Patch") => Action::Edit(patched_files(text)),
            (Some(Tool::Editor), [operation, path, ..]) if operation == "view" => {
                Action::Read(vec![path.clone()])
            }
            (Some(Tool::Editor), [_, path, ..]) => Action::Edit(vec![path.clone()]),
            (Some(Tool::Edit), [path]) if self.tool == "create" => Action::Edit(vec![path.clone()]),
            (Some(Tool::Edit), _) => Action::Edit(Vec::new()),
            (Some(Tool::Read), [path, ..]) => Action::Read(vec![path.clone()]),
            (Some(Tool::Shell(_)), _) => return self.with_command_line(text, ShellContext::default()),
            (None, _) if is_function => Action::of(tools::guess(&self.tool)),
            (Some(tool), _) if self.tool != "python" => Action::of(tool),
            _ => {
                let script = format!("{} {text}", self.tool);
                return self.with_command_line(&script, ShellContext::default());
            }
        };
        let value = line.trim_matches(['(', ')']);
        Self { values: vec![clip(value, MAX_SHOWN_CHARS)], ..self }.with_action(action, value)
    }

    /// Makes this the call of a script, which does what its steps do and is shown as those.
    fn with_script(self, script: Script) -> Self {
        let shown: Vec<_> = script.steps.iter().take(MAX_VALUES).map(|step| step.shown.as_str()).collect();
        if shown.is_empty() {
            return Self { script: Some(script), ..self.with_action(Action::Lookup, "") };
        }
        let actions = script.steps.iter().flat_map(|step| step.actions.clone()).collect();
        Self { shown: shown.join(", "), actions, script: Some(script), ..self }
    }

    pub(super) fn with_action(self, mut action: Action, values: &str) -> Self {
        let shown = match &mut action {
            Action::Edit(files) | Action::Read(files) if !files.is_empty() => {
                files.retain(|file| file.len() < paths::MAX_PATH_CHARS);
                files.iter().take(MAX_VALUES).map(|file| file_name(file)).collect::<Vec<_>>().join(", ")
            }
            _ => values.to_owned(),
        };
        Self {
            shown: format!("{}({})", self.tool, clip(&shown, MAX_SHOWN_CHARS)),
            actions: vec![action],
            ..self
        }
    }

    fn with_command_line(self, script: &str, context: ShellContext<'_>) -> Self {
        let shell::ParsedCommands { actions, shown, title, line } = shell::read(script, context);
        let shown = if shown.len() > MAX_SHOWN_CHARS {
            shown.split(" | ").next().unwrap_or_default()
        } else {
            &shown
        };
        let shown = format!("`{}`", clip(&single_line(&shown.replace('`', "'")), MAX_SHOWN_CHARS));
        Self { shown, actions, title, line: Some(line), ..self }
    }
}

/// The arguments that say what a call is about: its texts, or its figures if it has none.
fn key_arguments(fields: &Object<'_>, tool: &str) -> Vec<String> {
    let texts = fields
        .fields()
        .filter_map(|(_, value)| serde_json::from_str::<String>(value.get()).ok())
        .filter(|text| !text.is_empty() && text != tool);
    let mut shown: Vec<_> =
        texts.take(MAX_VALUES).map(|text| single_line(&clip(&text, MAX_SHOWN_CHARS * 2 / 3))).collect();
    if shown.is_empty() {
        let figures =
            fields.fields().map(|(_, value)| value.get()).filter(|value| value.parse::<f64>().is_ok());
        shown.extend(figures.take(MAX_VALUES).map(String::from));
    }
    shown
}

/// A list of steps that each have a status, as to-do tools take it.
fn plan_steps(fields: &Object<'_>) -> Option<Vec<Step>> {
    let steps: Vec<Value> =
        ["todos", "plan", "tasks", "steps"].iter().find_map(|key| fields.get(key).ok()?)?;
    let read = |step: &Value| {
        let text = ["content", "step", "title", "description"].iter().find_map(|key| step[key].as_str())?;
        Some(Step { text: step_text(text), status: Some(step_status(step["status"].as_str()?)) })
    };
    steps.iter().take(30).map(read).collect()
}

fn step_text(text: &str) -> String {
    single_line(&clip(text, 2 * MAX_SHOWN_CHARS))
}

fn step_status(word: &str) -> StepStatus {
    match word {
        "completed" | "done" => StepStatus::Done,
        "in_progress" => StepStatus::InProgress,
        "deleted" | "cancelled" => StepStatus::Dropped,
        _ => StepStatus::Pending,
    }
}

/// A program that Codex runs as one call, and the calls that it makes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Script {
    pub steps: Vec<Call>,
    /// What the program prints before a command's exit code, and before the id of one that still runs.
    pub exit_label: Option<String>,
    pub process_label: Option<String>,
}

impl Script {
    pub fn read(turn: usize, source: &str) -> Self {
        static LABEL: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"`(?:\\n)?([^`$\\]{2,40})\$\{[A-Za-z_]+\.(exit_code|session_id)\}`"));
        let label =
            |field: &str| Some(LABEL.captures_iter(source).find(|found| &found[2] == field)?[1].to_owned());
        let step = |literal::LiteralCall { tool, argument }| {
            let is_whole = match tool.as_str() {
                "exec_command" => argument["cmd"].is_string(),
                "shell" | "shell_command" => !argument["command"].is_null(),
                _ => tool != "exec",
            };
            is_whole.then(|| Call::from_script_step(turn, &tool, &argument))
        };
        let steps = literal::calls(source).into_iter().filter_map(step).take(MAX_SCRIPT_STEPS).collect();
        Self { steps, exit_label: label("exit_code"), process_label: label("session_id") }
    }
}

impl Call {
    pub(super) fn from_script_step(turn: usize, name: &str, argument: &Value) -> Self {
        let arguments = argument.as_str().map_or_else(|| argument.to_string().into(), Cow::Borrowed);
        Self::read(turn, ToolCall { id: None, name, arguments: &arguments })
    }
}
