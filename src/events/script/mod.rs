//! Codex's `exec` tool, whose argument is a JavaScript program that calls the other tools.
//!
//! Each of those calls is a step, and an event of its own. What Codex has recorded of a step takes precedence
//! over what the program's text says.

pub(super) mod literal;

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde_json::{Value, json};

use super::{Action, Call, call::Script, command_result::CommandResult, pattern};
use crate::transcript::script_events::ScriptEvent;

/// How the JSON of a command's result begins, if the program prints that whole.
const CHUNK: &str = r#"{"chunk_id":"#;

impl Script {
    /// The steps that Codex has recorded, with their results. They are no longer expected in the program's output.
    pub fn take_recorded<'a>(
        &mut self,
        turn: usize,
        events: Vec<ScriptEvent>,
        printed: &'a str,
    ) -> Vec<(Call, CommandResult<'a>)> {
        let recorded = |event| match event {
            ScriptEvent::Patch { changed } => {
                self.steps.retain(|step| step.tool != "apply_patch");
                let call = Call { turn, tool: "apply_patch".into(), ..Call::default() };
                (call.with_action(Action::Edit(changed), ""), CommandResult::default())
            }
            ScriptEvent::Command { cmd, workdir, exit_code, output } => {
                let call =
                    Call::from_script_step(turn, "exec_command", &json!({"cmd": cmd, "workdir": workdir}));
                self.steps
                    .retain(|step| step.shown != call.shown && !matches!(step.action(), Action::Poll(_)));
                let output = output
                    .map_or_else(|| chunks(printed).pop().map_or(printed.into(), |it| it.output), Cow::Owned);
                (call, CommandResult { output, exit_code: Some(exit_code), ..CommandResult::default() })
            }
        };
        events.into_iter().map(recorded).collect()
    }

    /// The steps of a program that has run to its end, each with its share of what that has `printed`.
    pub fn finish<'a>(&self, printed: &'a str) -> Vec<(Call, CommandResult<'a>)> {
        let is_process = |step: &Call| step.line.is_some() || matches!(step.action(), Action::Poll(_));
        let processes = self.steps.iter().filter(|step| is_process(step)).count();
        let mut chunks = chunks(printed);
        chunks.truncate(if chunks.len() == processes { processes } else { 0 });
        let mut chunks = chunks.into_iter();
        let command_result = |step: &Call| match step {
            _ if is_process(step) => {
                chunks.next().unwrap_or_else(|| self.result_from_labels(printed, processes > 1))
            }
            _ if self.steps.len() == 1 => {
                CommandResult { output: printed.into(), ..CommandResult::default() }
            }
            _ => CommandResult { is_shared: step.tool != "apply_patch", ..CommandResult::default() },
        };
        self.steps.iter().cloned().zip(self.steps.iter().map(command_result)).collect()
    }

    /// Reads a step's exit code or process id from the label that the program prints on its last line.
    fn result_from_labels<'a>(&self, printed: &'a str, is_shared: bool) -> CommandResult<'a> {
        let (output, last) = printed.rsplit_once('\n').unwrap_or(("", printed));
        let after = |label: &Option<String>| {
            last.strip_prefix(label.as_deref()?)?.parse::<i64>().ok().filter(|_| !is_shared)
        };
        match (after(&self.exit_label), after(&self.process_label)) {
            (None, None) => {
                let may_be_running = self.process_label.is_none() || is_shared;
                CommandResult {
                    output: printed.into(),
                    is_shared,
                    may_be_running,
                    is_bare: true,
                    ..CommandResult::default()
                }
            }
            (exit_code, process) => CommandResult {
                output: output.into(),
                exit_code,
                is_running: process.is_some(),
                process: process.map(|id| id.to_string()),
                ..CommandResult::default()
            },
        }
    }
}

/// The commands' results that are printed as JSON. A command's output is in that, or follows it.
fn chunks(printed: &str) -> Vec<CommandResult<'_>> {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^[^\\]{0,200}?"(exit_code|session_id)":(-?[0-9]+)"#));
    let begins_line = |at: &usize| *at == 0 || printed[..*at].ends_with('\n');
    let starts: Vec<_> = printed.match_indices(CHUNK).map(|(at, _)| at).filter(begins_line).collect();
    let ends = starts.iter().skip(1).copied().chain([printed.len()]);
    let read = |(start, end): (&usize, usize)| {
        let chunk = &printed[*start..end];
        let (line, after) = chunk.split_once('\n').unwrap_or((chunk, ""));
        // A long one is cut in the middle, and then is no JSON.
        let output = match serde_json::from_str::<Value>(line) {
            Ok(fields) => fields["output"].as_str().map_or(after.into(), |output| output.to_owned().into()),
            Err(_) => chunk.replace(r"\n", "\n").into(),
        };
        let found = FIELD.captures(line);
        let field =
            |name: &str| found.as_ref().filter(|found| &found[1] == name).map(|found| found[2].to_owned());
        let exit_code = field("exit_code").and_then(|code| code.parse().ok());
        let process = field("session_id");
        CommandResult {
            output,
            exit_code,
            is_running: process.is_some(),
            process,
            ..CommandResult::default()
        }
    };
    starts.iter().zip(ends).map(read).collect()
}
