//! Parsing a command's result, as each harness wraps it, into output and exit code.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::pattern;
use crate::transcript::wrappers;

const MAX_HEADER_BYTES: usize = 1500;

static EXIT_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)^(?:\[error\] )?(?:error: )?(?:process )?exit(?:ed with)? (?:code|status):? (-?[0-9]+)")
});
/// A line that says that a command is still running. Codex names the process or the script, so that the agent
/// can read on.
static RUNNING_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^(?:Process running with session ID ([0-9]+)|Script running with (cell) ID ([0-9]+)|Command (?:(?:is )?running in|was manually|moved to) background)",
    )
});
/// How Copilot CLI and pi end an output.
static LAST_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:(?:<[^<>]* with exit code|Command exited with code) (-?[0-9]+)>?$|<command with (?:shell)?[iI]d: (\S+) is still running)",
    )
});

/// A tool's result without the harness's wrapping, and what that wrapping said.
#[derive(Clone, Debug, Default)]
pub(super) struct CommandResult<'a> {
    pub output: Cow<'a, str>,
    pub exit_code: Option<i64>,
    pub is_running: bool,
    /// The id by which a later call reads on.
    pub process: Option<String>,
    /// A script has printed the command's output alone, so nothing says how the command went.
    pub is_bare: bool,
    /// Nothing says whether the command has ended.
    pub may_be_running: bool,
    /// The output is that of several calls.
    pub is_shared: bool,
    /// Where Claude Code says that it has put the shell back.
    pub reset_folder: Option<String>,
}

impl<'a> CommandResult<'a> {
    /// Unwraps a result. Only a command's is searched for more than a header, since a file may end in any way.
    pub fn read(result: &'a str, is_command: bool) -> Self {
        let text = result.trim().trim_start_matches("[error]").trim_start();
        let wrapped =
            is_command.then(|| Self::with_fields(text).or_else(|| Self::with_footer(text))).flatten();
        let mut command_result = wrapped.unwrap_or_else(|| Self::with_header(text));
        if let Cow::Borrowed(output) = command_result.output
            && let Some((output, folder)) =
                output.rsplit_once("Shell cwd was reset to ").filter(|(_, it)| !it.contains('\n'))
        {
            command_result.output = output.trim_end().into();
            command_result.reset_folder = Some(folder.into());
        }
        command_result
    }

    /// Parses a header: Codex's lines up to `Output:`, or Claude Code's first line.
    fn with_header(text: &'a str) -> Self {
        let start = &text[..text.floor_char_boundary(MAX_HEADER_BYTES)];
        let (header, output) = match start.find("\nOutput:").filter(|at| start[..*at].contains("Wall time")) {
            Some(at) => (&text[..at], &text[at + "\nOutput:".len()..]),
            None => text.split_once('\n').unwrap_or((text, "")),
        };
        let exit_code = header.lines().rev().find_map(|line| EXIT_LINE.captures(line)?[1].parse().ok());
        let running = RUNNING_LINE.captures(header);
        let process = running
            .as_ref()
            .map(|found| found.iter().skip(1).flatten().map(|it| it.as_str()).collect::<String>());
        let is_header = header.contains("Wall time")
            || EXIT_LINE.find(header).is_some_and(|it| it.len() == header.trim_end().len());
        Self {
            output: if is_header { output.trim() } else { text }.into(),
            exit_code,
            is_running: running.is_some(),
            process: process.filter(|id| !id.is_empty()),
            ..Self::default()
        }
    }

    /// Parses a result that is given as JSON or in tags.
    fn with_fields(text: &'a str) -> Option<Self> {
        if let Some(code) = wrappers::leading(text).filter(|element| element.name == "returncode") {
            let output = wrappers::inner(code.rest, "output").unwrap_or(code.rest).into();
            return Some(Self { output, exit_code: Some(code.inner.parse().ok()?), ..Self::default() });
        }
        let fields: Value = text.starts_with('{').then(|| serde_json::from_str(text).ok())??;
        let codes = [
            &fields["exit_code"],
            &fields["exitCode"],
            &fields["returncode"],
            &fields["metadata"]["exit_code"],
        ];
        let exit_code = Some(codes.into_iter().find_map(Value::as_i64)?);
        let streams: Vec<_> =
            ["output", "stdout", "stderr"].iter().filter_map(|key| fields[key].as_str()).collect();
        (!streams.is_empty()).then(|| Self {
            output: streams.join("\n").into(),
            exit_code,
            ..Self::default()
        })
    }

    fn with_footer(text: &'a str) -> Option<Self> {
        let text = text
            .strip_prefix("<untrusted_context>")
            .and_then(|it| it.strip_suffix("</untrusted_context>"))
            .map_or(text, str::trim);
        let (mut output, last) = text.rsplit_once('\n').unwrap_or(("", text));
        if let Some(found) = LAST_LINE.captures(last) {
            let exit_code = found.get(1);
            let process = found.get(2).map(|id| id.as_str().to_owned());
            let exit_code = exit_code.and_then(|code| code.as_str().parse().ok());
            return Some(Self {
                output: output.trim().into(),
                exit_code,
                is_running: process.is_some(),
                process,
                ..Self::default()
            });
        }
        // Gemini CLI and Qwen Code. The first leaves out an exit code of 0.
        const FIELDS: [&str; 5] = ["Exit Code", "Error", "Signal", "Background PIDs", "Process Group PGID"];
        let mut exit_code = last.starts_with("Process Group PGID: ").then_some(0);
        output = text;
        while let Some((before, (name, value))) =
            output.rsplit_once('\n').and_then(|(before, line)| Some((before, line.split_once(": ")?)))
            && FIELDS.contains(&name)
            && (name != "Error" || value == "(none)")
        {
            match name {
                "Exit Code" => exit_code = value.parse().ok(),
                "Signal" if value != "(none)" => exit_code = Some(-1),
                _ => {}
            }
            output = before;
        }
        let output = output.strip_prefix("Output: ").or_else(|| {
            output.strip_prefix("Command: ")?.split_once("\nOutput: ").map(|(_, output)| output)
        })?;
        Some(Self {
            output: output.trim_start_matches("(empty)").trim().into(),
            exit_code,
            ..Self::default()
        })
        .filter(|command_result| command_result.exit_code.is_some())
    }
}
