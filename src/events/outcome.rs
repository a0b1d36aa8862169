//! The outcome of a tool call: whether the call failed, and how each of its checks went.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{
    Action, Call, command_result::CommandResult, gist, harness, pattern, reply::without_markers,
    shell::CommandLine, totals::Totals,
};

const MAX_GIST_CHARS: usize = 150;
const MAX_DIGEST_CHARS: usize = 300;
/// The shell's own codes for a command that it could not start, or that was stopped from outside.
const ABORTED_EXIT_CODES: [i64; 7] = [-1, 124, 126, 127, 130, 137, 143];

/// The start of a tool's own error message, as opposed to an error in the content that it shows.
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"\[error\]|error\b|fatal:|failed\b|[a-z_]+ (?:[a-z]+ )?failed\b|[a-z.]+(?:error|exception):|traceback \(most";
    let translations = r"(?:fehler|erreur|errore?|erro|ошибка|错误|エラー|오류) ?[:：]";
    pattern(&format!(
        r"(?i)^(?:{words}|{translations}|<tool_use_error>|your proposed edit has introduced|\{{'error': '[^'])"
    ))
});
/// A result with which the harness says that the command did not run, or not to its end.
static NOT_RUN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:<tool_use_error>|Permission (?:to use|for this)|PreToolUse|Hook |Command (?:timed out|aborted|was )|command timed out|This command requires)",
    )
});

/// How a tool call ended, or that it has not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// There is no result.
    Pending,
    /// The result is only the start of the output.
    Running,
    /// Nothing says that it failed.
    Ok,
    Failed,
    /// The user stopped the call.
    Refused,
}

/// A tool's result, interpreted.
#[derive(Debug)]
pub struct Outcome<'a> {
    pub status: Status,
    /// The output, without a harness's wrapping.
    pub output: Cow<'a, str>,
    /// Which of its turn's results it comes from. A script's result gives an outcome for each step.
    pub nth_result: usize,
    /// A verdict for each of the call's checks, in order.
    pub verdicts: Vec<Verdict>,
    /// Whether what the call was to change has changed; `None` where the result does not say.
    pub has_succeeded: Option<bool>,
    /// The output is that of several calls.
    pub is_shared: bool,
    exit_code: Option<i64>,
    is_command: bool,
    /// The output is a file or search hits, where an error message is only text.
    shows_content: bool,
}

/// Whether one test, build or lint command passed.
#[derive(Debug, PartialEq)]
pub struct Verdict {
    /// The command, or several joined by `&&`, if the result does not say which of them failed.
    pub command: String,
    pub passed: Option<bool>,
}

impl<'a> Outcome<'a> {
    pub(super) fn pending(call: &Call) -> Self {
        Self {
            status: Status::Pending,
            has_succeeded: None,
            ..Self::read(call, CommandResult { is_running: true, ..CommandResult::default() }, false)
        }
    }

    pub(super) fn read(call: &Call, command_result: CommandResult<'a>, is_error: bool) -> Self {
        let output = &*command_result.output;
        let is_refusal =
            harness::is_refusal(output) && (is_error || !matches!(call.action(), Action::Read(_)));
        let is_flagged = is_error && !NOT_RUN.is_match(output);
        let flagged_code = is_flagged.then_some(1).or((call.flags_exit && !is_error).then_some(0));
        let has_ended = !command_result.is_running && !is_refusal;
        let exit_code = command_result.exit_code.or(flagged_code).filter(|_| has_ended);
        let verdicts = call
            .line
            .as_ref()
            .map(|line| verdicts(line, &command_result, exit_code, has_ended))
            .unwrap_or_default();
        // That is how grep says that nothing matches.
        let found_nothing =
            *call.action() == Action::Browse && command_result.exit_code == Some(1) && output.is_empty();
        let has_failed_check = verdicts.iter().any(|verdict| verdict.passed == Some(false));
        let reports_failure = output_reports_failure(call, &command_result, exit_code);
        let status = match exit_code {
            _ if is_refusal => Status::Refused,
            _ if command_result.is_running => Status::Running,
            _ if found_nothing && !is_error => Status::Ok,
            Some(code) if code != 0 => Status::Failed,
            _ if is_error || has_failed_check || reports_failure => Status::Failed,
            _ => Status::Ok,
        };
        let has_succeeded = match (status, &call.line) {
            (Status::Ok, _) => (!command_result.is_bare && !command_result.is_shared).then_some(true),
            (Status::Failed, Some(line))
                if !line.ends_with_change && !reports_failure && exit_code.is_some() =>
            {
                None
            }
            (Status::Failed, _) => Some(false),
            _ => None,
        };
        Self {
            status,
            nth_result: 0,
            verdicts,
            has_succeeded,
            is_shared: command_result.is_shared,
            exit_code: command_result.exit_code.or(exit_code.filter(|code| *code == 0)),
            is_command: call.line.is_some() || command_result.exit_code.is_some(),
            shows_content: *call.action() < Action::Edit(Vec::new()),
            output: command_result.output,
        }
    }

    pub(super) fn with_result_index(self, nth_result: usize) -> Self {
        Self { nth_result, ..self }
    }

    pub(super) fn into_owned(self) -> Outcome<'static> {
        Outcome { output: self.output.into_owned().into(), ..self }
    }

    /// Whether the exit code is known to be 0, and nothing else says that the call failed.
    pub fn has_exited_cleanly(&self) -> bool {
        self.exit_code == Some(0) && self.status == Status::Ok
    }

    /// Whether the call's checks have all passed; `None` where the result does not say, or it has none.
    pub fn passed(&self) -> Option<bool> {
        let has = |wanted| self.verdicts.iter().any(|verdict| verdict.passed == wanted);
        if has(Some(false)) { Some(false) } else { (has(Some(true)) && !has(None)).then_some(true) }
    }

    /// The line that says most, which may be empty.
    pub fn gist(&self) -> String {
        let start = || gist::preview(&self.output, MAX_GIST_CHARS);
        match self.status {
            Status::Failed if self.is_command => {
                let is_short = || match self.exit_code {
                    Some(_) => gist::lines(&self.output).nth(1).is_none() && !self.shows_content,
                    None => true,
                };
                gist::error_line(&self.output, MAX_GIST_CHARS)
                    .or_else(|| is_short().then(start).filter(|text| !text.is_empty()))
                    .or_else(|| {
                        self.exit_code.filter(|code| *code != 0).map(|code| format!("Exit code {code}"))
                    })
                    .unwrap_or_else(start)
            }
            Status::Failed => start(),
            _ if self.shows_content || gist::json(&self.output).is_some() => start(),
            _ => gist::verdict_line(&self.output, MAX_GIST_CHARS).unwrap_or_else(start),
        }
    }

    /// A little more than the gist, for the output that the agent saw last.
    pub fn digest(&self) -> String {
        let start = gist::preview(&self.output, MAX_DIGEST_CHARS);
        let gist = self.gist();
        let digest = if start.contains(gist.trim_end_matches('…')) { start } else { gist };
        match (self.status == Status::Failed, digest.is_empty()) {
            (true, _) => format!("Failed: {digest}").trim_end_matches([':', ' ']).to_owned(),
            (false, true) => "No output.".to_owned(),
            (false, false) => digest,
        }
    }
}

/// A verdict for each check: from the exit code, if that speaks for it, or else from its runner's total.
fn verdicts(
    line: &CommandLine,
    command_result: &CommandResult<'_>,
    exit_code: Option<i64>,
    has_ended: bool,
) -> Vec<Verdict> {
    let has_totals = has_ended && !line.checks.is_empty() && !command_result.is_shared;
    let output = if has_totals { &command_result.output } else { "" };
    let totals = Totals::read(gist::lines(output));
    let has_failed = exit_code.is_some_and(|code| code != 0);
    let was_cut_off =
        command_result.may_be_running || exit_code.is_some_and(|code| ABORTED_EXIT_CODES.contains(&code));
    let by_totals = |at: usize| {
        let check = &line.checks[at];
        let of_its_kind = line.checks.iter().filter(|other| other.runs_tests == check.runs_tests).count();
        let is_alone = line.checks.len() == 1 && !line.runs_other_program;
        totals
            .verdict(check.runs_tests, is_alone, check.shows_end && !was_cut_off)
            .filter(|_| of_its_kind == 1)
    };
    // A 0 may only be inferred from the lack of an error flag, which some message formats cannot carry.
    let is_contradicted = |at: usize| {
        command_result.exit_code.is_none()
            && (totals.verdict(line.checks[at].runs_tests, false, false) == Some(false)
                || gist::lines(output).any(|line| without_markers(line).trim().starts_with("FAIL ")))
    };
    let mut verdicts: Vec<_> = (0..line.checks.len())
        .map(|at| Verdict {
            command: line.checks[at].command.clone(),
            passed: if exit_code == Some(0) && line.checks[at].passes_on_success {
                (!is_contradicted(at)).then_some(true)
            } else {
                by_totals(at)
            },
        })
        .collect();
    if let Some(chain) = line.failing_chain.as_ref().filter(|_| has_failed && !was_cut_off) {
        let in_chain = || verdicts.iter().zip(&line.checks).filter(|(_, check)| check.is_in_failing_chain);
        if in_chain().all(|(verdict, _)| verdict.passed != Some(false)) {
            let mut checks = line.checks.iter();
            verdicts.retain(|_| checks.next().is_some_and(|check| !check.is_in_failing_chain));
            verdicts.push(Verdict { command: chain.clone(), passed: Some(false) });
        }
    }
    verdicts
}

/// Whether the output itself reports a failure, which must do where no exit code speaks for a call. A check's
/// output counts only in its totals.
fn output_reports_failure(call: &Call, command_result: &CommandResult<'_>, exit_code: Option<i64>) -> bool {
    let output = &*command_result.output;
    let has_error_line = || gist::lines(output).any(|line| gist::ERROR_MESSAGE.is_match(line));
    match &call.line {
        _ if command_result.is_shared => false,
        Some(line) if !line.checks.is_empty() => false,
        // `rtk` passes no exit code on.
        Some(line) if *call.action() >= Action::Commit => {
            (line.hides_exit || exit_code.is_none()) && !line.runs_other_program && has_error_line()
                || gist::lines(output).any(|line| line.starts_with("FAILED: git "))
        }
        _ if exit_code.is_some() || command_result.is_bare => false,
        _ => {
            ERROR.is_match(output) && !is_file_content(call, output)
                || json_reports_error(call, output)
                || matches!(call.action(), Action::Run(_)) && call.line.is_some() && has_error_line()
        }
    }
}

/// Whether a JSON output reports an error. A record that was looked up has a `status` of its own.
fn json_reports_error(call: &Call, output: &str) -> bool {
    let is_set =
        |error: &Value| !matches!(error, Value::Null | Value::Bool(false)) && error != "" && error != 0;
    let Some(answer) = gist::json(output).filter(|_| !matches!(call.action(), Action::Read(_))) else {
        return false;
    };
    is_set(&answer["error"])
        || answer["isError"] == true
        || answer["ok"] == false
        || answer["success"] == false
        || answer["status"] == "error"
        || answer["status"] == "failed" && *call.action() >= Action::Change
}

/// Whether a result is a file's content or a listing. A log that was read may begin with an error, but a tool's
/// own takes a line or two.
fn is_file_content(call: &Call, result: &str) -> bool {
    matches!(call.action(), Action::Read(_) | Action::Browse) && result.trim().lines().nth(2).is_some()
}
