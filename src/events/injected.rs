//! The context that a harness injects into user messages: rule files, skills and reminders, which it sends once
//! and relies on from then on. It is known by its markup, never by what it says.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    harness::{INTERRUPTED, SKILL_OPENING, TOOL_LOADED},
    pattern,
};
use crate::transcript::wrappers::{self, CODEX_OPENINGS};

const REMINDER: &str = "system-reminder";

/// For how long a harness's text holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifetime {
    /// Until a later version replaces it: a rule file, the environment, a change of tools.
    Rules,
    /// While the agent follows it.
    Skill,
    /// Unknown: a directive for the rest of the conversation, or a remark on one moment.
    Directive,
}

/// One element of a harness's text.
#[derive(Debug, PartialEq)]
pub struct HarnessElement {
    pub lifetime: Lifetime,
    pub range: Range<usize>,
    /// The parts that a later version may replace, each with what it is about. The rest is their frame.
    pub sections: Vec<(String, Range<usize>)>,
}

/// A text of a user's message, split into the harness's elements and the user's own words.
#[derive(Debug, Default, PartialEq)]
pub struct SplitMessage {
    pub elements: Vec<HarnessElement>,
    /// The user's own words, between the harness's.
    pub typed: Range<usize>,
    /// The harness says that the user has stopped the agent.
    pub interrupts: bool,
}

impl SplitMessage {
    pub fn of(text: &str) -> Self {
        let mut split = Self { typed: 0..text.len(), ..Self::default() };
        let trimmed = text.trim();
        let whole = |lifetime, subject: &str| {
            let element = HarnessElement {
                lifetime,
                range: 0..text.len(),
                sections: vec![(subject.into(), 0..text.len())],
            };
            Self { elements: vec![element], ..Self::default() }
        };
        if trimmed.starts_with(SKILL_OPENING) {
            return whole(Lifetime::Skill, trimmed.lines().next().unwrap_or_default());
        } else if trimmed.starts_with(CODEX_OPENINGS[0]) && trimmed.ends_with("</INSTRUCTIONS>") {
            return whole(Lifetime::Rules, CODEX_OPENINGS[0]);
        } else if trimmed == TOOL_LOADED {
            return Self::default();
        } else if trimmed.starts_with(INTERRUPTED) {
            split.interrupts = true;
            split.typed.start = text.find(']').map_or(text.len(), |end| end + 1);
        }
        while let Some(element) =
            wrappers::leading(&text[split.typed.clone()]).filter(|found| is_markup(found.name))
        {
            let start = split.typed.end - text[split.typed.clone()].trim_start().len();
            split.typed.start = split.typed.end - element.rest.len();
            split.elements.extend(parse_element(text, element.name, start..split.typed.start));
        }
        let leading = split.elements.len();
        while let Some((name, range)) =
            trailing(&text[..split.typed.end]).filter(|(_, range)| range.start >= split.typed.start)
        {
            split.typed.end = range.start;
            split.elements.extend(parse_element(text, name, range));
        }
        split.elements[leading..].reverse();
        if split.typed != (0..text.len()) {
            let typed = &text[split.typed.clone()];
            let start = split.typed.end - typed.trim_start().len();
            split.typed = start..start + typed.trim().len();
        }
        split
    }
}

/// Whether a harness wraps its own text in an element of this name. A user's may have any other.
fn is_markup(name: &str) -> bool {
    matches!(name, REMINDER | "skill" | "turn_aborted" | "user_info" | "rules")
        || name.starts_with("environment_")
        || name.starts_with("local-command-")
        || ["_instructions", "notification", "session_context"]
            .iter()
            .any(|end| name.ends_with(end) && name.contains(['-', '_']))
}

/// The harness's element that `text` ends with.
fn trailing(text: &str) -> Option<(&str, Range<usize>)> {
    let text = text.trim_end();
    let name =
        text.strip_suffix('>')?.rsplit_once("</").map(|(_, name)| name).filter(|name| is_markup(name))?;
    Some((name, text.rfind(&format!("<{name}>"))?..text.len()))
}

/// Parses the element `name` at `range`. `None` for the notice of an event, which a summary can cover.
fn parse_element(text: &str, name: &str, range: Range<usize>) -> Option<HarnessElement> {
    static RULE_FILE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?m)^Contents of ((?:[/~]|[A-Za-z]:\\).*?)(?: \([^()]*\))?:\r?$"));
    let element = &text[range.clone()];
    let (inner_start, inner_end) = (range.start + element.find('>')? + 1, range.start + element.rfind("</")?);
    let as_one = |subject: &str| vec![(subject.to_owned(), range.clone())];
    let (lifetime, sections) = match name {
        REMINDER if RULE_FILE.is_match(element) => {
            let heads: Vec<_> = RULE_FILE.captures_iter(element).collect();
            let starts = || heads.iter().map(|head| range.start + head.get_match().start());
            let ranges = starts().zip(starts().skip(1).chain([inner_end])).map(|(start, end)| start..end);
            (Lifetime::Rules, heads.iter().map(|head| head[1].to_owned()).zip(ranges).collect())
        }
        REMINDER if element.contains("-notification>") => return None,
        REMINDER => (Lifetime::Directive, as_one(element)),
        "skill" => (Lifetime::Skill, as_one(wrappers::inner(element, "name").unwrap_or(element))),
        // Codex repeats only the fields that have changed.
        "environment_context" => {
            let mut fields = Vec::new();
            let mut start = inner_start;
            while let Some(field) = wrappers::leading(&text[start..inner_end]) {
                let end = inner_end - field.rest.len();
                fields.push((format!("{name} {}", field.name), start..end));
                start = end;
            }
            (Lifetime::Rules, if fields.is_empty() { as_one(name) } else { fields })
        }
        _ if name.ends_with("notification")
            || name.starts_with("local-command-")
            || name == "turn_aborted" =>
        {
            return None;
        }
        _ => (Lifetime::Rules, as_one(name)),
    };
    Some(HarnessElement { lifetime, range, sections })
}

/// What a system message is about, if it is one element whose name says so.
pub fn subject_of(system_text: &str) -> Option<&str> {
    let element = wrappers::leading(system_text).filter(|element| element.rest.trim().is_empty())?;
    (element.name != REMINDER && element.name.contains('_')).then_some(element.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The typed words, and each element's lifetime with its sections' subjects.
    fn split(text: &str) -> (&str, Vec<(Lifetime, Vec<String>)>) {
        let SplitMessage { elements, typed, .. } = SplitMessage::of(text);
        let subjects = |element: HarnessElement| {
            (element.lifetime, element.sections.into_iter().map(|(subject, _)| subject).collect())
        };
        (&text[typed], elements.into_iter().map(subjects).collect())
    }

    #[test]
    fn harness_elements_are_taken_from_both_ends_and_rule_files_by_their_paths() {
        let rules = "<system-reminder>\nObey.\n\nContents of /a b/CLAUDE.md (project):\n\nTabs.\nContents of C:\\x.md:\nNo.\n</system-reminder>";
        let text = format!("{rules}\nFix é.\n<environment_details>a</environment_details>\n");
        let expected = [
            (Lifetime::Rules, vec!["/a b/CLAUDE.md".into(), "C:\\x.md".into()]),
            (Lifetime::Rules, vec!["environment_details".into()]),
        ];
        assert_eq!(split(&text), ("Fix é.", expected.to_vec()));
    }

    #[test]
    fn a_users_own_tags_and_a_quoted_reminder_are_the_users_words() {
        for text in [
            " <div>a</div> ",
            "<order_id>7</order_id>",
            "<instructions>Go</instructions>",
            "Why <system-reminder>a</system-reminder> here?",
        ] {
            assert_eq!(split(text), (text, Vec::new()));
        }
    }

    #[test]
    fn a_notice_is_neither_user_text_nor_a_kept_element() {
        for text in [
            "Tool loaded.",
            "[Request interrupted by user]",
            "<system-reminder><task-notification>a</task-notification></system-reminder>",
        ] {
            assert_eq!(split(text), ("", Vec::new()));
        }
    }
}
