//! Recognizing the text that agents' harnesses write, in their own name or the user's.

use std::sync::LazyLock;

use regex::Regex;

use super::{Notice, pattern};
use crate::{
    model::{PartKind, Turn},
    transcript::wrappers::{self, CODEX_OPENINGS, ROLLED_BACK},
};

pub(super) const INTERRUPTED: &str = "[Request interrupted";
pub(super) const SKILL_OPENING: &str = "Base directory for this skill:";
/// How the summaries begin that Claude Code, Codex and recap put in place of earlier turns.
const SUMMARY_OPENINGS: [&str; 3] = [
    "This session is being continued from a previous",
    CODEX_OPENINGS[1],
    "[Summary of the earlier conversation]",
];
/// Claude Code adds this to a plan that it sends in the user's name.
const PLAN_TRAILER: &str = "\nIf you need specific details from before exiting plan mode";
const HANG_UP: &str = "###STOP###";
/// Claude Code puts this beside the result of a search for tools.
pub(super) const TOOL_LOADED: &str = "Tool loaded.";
/// How the harness's whole messages begin where no tag marks them: caveats and complaints.
const HARNESS_OPENINGS: [&str; 8] = [
    "Unknown skill:",
    "Unknown slash command:",
    "Unknown command: /",
    "Args from unknown skill:",
    "Operation stopped by hook:",
    "Stop hook feedback:",
    "Caveat: The messages below were generated",
    SKILL_OPENING,
];

/// A stretch of a user's turn, by who wrote it.
pub(super) enum Segment<'a> {
    Notice(Notice<'a>),
    /// A slash command, or a shell command after `!`, with its arguments.
    Command(String),
    Typed(&'a str),
    /// What another agent of its team has sent. As a session's opening, it is the request.
    FromTeammate(&'a str),
}

/// Whether a system turn says that the agent was stopped, by the user or by an error.
pub fn is_stop_notice(text: &str) -> bool {
    matches!(system_notice(text), Notice::Interrupted | Notice::Failure(_))
}

pub(super) fn system_notice(text: &str) -> Notice<'_> {
    match text {
        ROLLED_BACK => Notice::Other,
        _ if is_summary(text) => Notice::Summary(text),
        _ if text.starts_with(INTERRUPTED) => Notice::Interrupted,
        _ if text.starts_with("API Error") || text.starts_with("Prompt is too long") => Notice::Failure(text),
        _ => Notice::Instructions(text),
    }
}

fn is_summary(text: &str) -> bool {
    SUMMARY_OPENINGS.iter().any(|opening| text.starts_with(opening))
}

/// Splits a user's turn into what the user and the harness wrote.
pub(super) fn segments_of(turn: &Turn) -> Vec<Segment<'_>> {
    let mut segments = Vec::new();
    for part in turn.parts.iter().filter(|part| *part.kind() == PartKind::Text) {
        split_segments(part.of(&turn.text).trim(), &mut segments);
    }
    segments
}

fn split_segments<'a>(mut text: &'a str, segments: &mut Vec<Segment<'a>>) {
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:/[a-z][a-z0-9:_-]*(?:\s|$)|! )"));
    const FOLDERS: [&str; 8] = ["/tmp ", "/var ", "/etc ", "/usr ", "/home ", "/opt ", "/dev ", "/srv "];
    if text.starts_with(CODEX_OPENINGS[0]) || text.ends_with("</INSTRUCTIONS>") {
        return segments.push(Segment::Notice(Notice::Instructions(text)));
    } else if is_summary(text) {
        return segments.push(Segment::Notice(Notice::Summary(text)));
    } else if text == TOOL_LOADED
        || text.starts_with("<skill>")
        || HARNESS_OPENINGS.iter().chain(&CODEX_OPENINGS).any(|opening| text.starts_with(opening))
    {
        return segments.push(Segment::Notice(Notice::Other));
    } else if let Some(request) = wrappers::after_preamble(text) {
        text = request;
    } else if let Some(rest) = text.strip_prefix(INTERRUPTED) {
        segments.push(Segment::Notice(Notice::Interrupted));
        text = rest.split_once(']').map_or("", |(_, typed)| typed);
    }
    text = text.split(PLAN_TRAILER).next().unwrap_or_default();
    let hangs_up = text.ends_with(HANG_UP);
    text = text.trim_end_matches(HANG_UP);
    let mut command = Vec::new();
    // People write plain tags such as `<div>` too, but hardly ones of several words.
    while let Some(element) = wrappers::leading(text)
        .filter(|found| found.name.contains(['-', '_']) || found.name == "INSTRUCTIONS")
    {
        let name = element.name.to_lowercase();
        let inner = element.inner.trim();
        text = element.rest;
        segments.push(match name.as_str() {
            "command-name" | "command-args" => {
                command.push(inner);
                continue;
            }
            "teammate-message" => Segment::FromTeammate(inner),
            "turn_aborted" => Segment::Notice(Notice::Interrupted),
            "user_query" | "user_message" | "user_request" | "task_description" | "pr_description" => {
                Segment::Typed(inner)
            }
            name if name.ends_with("instructions") => Segment::Notice(Notice::Instructions(inner)),
            name if name.ends_with("-notification") => return segments.push(Segment::Notice(Notice::Other)),
            _ => Segment::Notice(Notice::Other),
        });
    }
    let text = wrappers::trim(wrappers::trim(text, "system-reminder"), "environment_details");
    let text = wrappers::trim(text, "hook_context").trim();
    if COMMAND.is_match(text) && text.len() < 2000 && !FOLDERS.iter().any(|folder| text.starts_with(folder)) {
        command.push(text);
    } else if !text.is_empty() {
        segments.push(Segment::Typed(text));
    }
    // The agent goes on after a compaction, but not because it was asked to.
    if command.first().is_some_and(|name| !name.starts_with("/compact")) {
        segments.push(Segment::Command(crate::text::head(command.join(" ").trim(), 2000).to_owned()));
    }
    segments.extend(hangs_up.then_some(Segment::Notice(Notice::HungUp)));
}

/// Whether a result says that the user stopped the call.
pub(super) fn is_refusal(result: &str) -> bool {
    static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:The user doesn't want to (?:proceed with this tool use|take this action)|\[Request interrupted|(?:Wall time: .*\n)?aborted by user|(?:exec command|patch) rejected by user|The user rejected (?:this|permission)|\[Operation Cancelled\] Reason: (?:User|Operation cancelled)|Command was cancelled by user)",
        )
    });
    REFUSAL.is_match(result)
}

/// What the user typed when they stopped a call.
pub fn reason_for_refusal(result: &str) -> Option<&str> {
    let (_, typed) =
        result.split_once("the user said:").or_else(|| result.split_once("reason for the rejection:"))?;
    let typed = typed.split("\n\nNote: The user's next message").next().unwrap_or_default();
    Some(wrappers::trim(typed, "system-reminder").trim())
}

/// What the user typed or pasted, without what the harness added.
pub fn entered(turn: &Turn) -> String {
    let typed = |segment| if let Segment::Typed(text) = segment { Some(text) } else { None };
    segments_of(turn).into_iter().filter_map(typed).collect::<Vec<_>>().join("\n")
}

/// What the user typed or pasted, with their commands, for display. Only the harness's own text is left out.
pub fn shown_as_typed(turn: &Turn) -> String {
    let texts = turn
        .parts
        .iter()
        .filter(|part| *part.kind() == PartKind::Text)
        .map(|part| part.of(&turn.text).trim());
    let shown = |text: &str| entered_in(text).or_else(|| text.starts_with("/compact").then(|| text.into()));
    texts.filter_map(shown).collect::<Vec<_>>().join("\n")
}

/// What the user typed or commanded in one text of their turn; `None` if all of it is the harness's.
pub fn entered_in(text: &str) -> Option<String> {
    let mut segments = Vec::new();
    split_segments(text.trim(), &mut segments);
    let entered = segments.iter().filter_map(|segment| match segment {
        Segment::Typed(text) => Some(*text),
        Segment::Command(command) => Some(command.as_str()),
        Segment::Notice(_) | Segment::FromTeammate(_) => None,
    });
    Some(entered.collect::<Vec<_>>().join("\n")).filter(|entered| !entered.is_empty())
}
