//! Filtering sessions by their facts: files, endings, actions and errors.

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Cause, EndState};

/// The part of a session's facts that lists and overviews show, and filter by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FilterableFacts {
    pub ending: Option<EndState>,
    pub error_count: usize,
    pub causes: Vec<Cause>,
    pub(super) files: Vec<String>,
    pub action_tools: Vec<String>,
    /// The beginnings of the first few requests, from which the session's theme is found.
    pub requests: Vec<String>,
}

/// Conditions on a session's facts. A session must meet all that are set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FactFilter {
    pub file: Option<FilePattern>,
    /// The endings that pass; all if empty.
    pub endings: Vec<EndState>,
    pub action: Option<String>,
    pub has_errors: Option<bool>,
    /// A [`Cause::key`].
    pub error: Option<String>,
    pub failed_tool: Option<String>,
}

impl FactFilter {
    pub fn passes(&self, facts: &FilterableFacts) -> bool {
        self.file.as_ref().is_none_or(|pattern| facts.files.iter().any(|path| pattern.0.is_match(path)))
            && (self.endings.is_empty() || facts.ending.is_some_and(|state| self.endings.contains(&state)))
            && self
                .action
                .as_ref()
                .is_none_or(|tool| facts.action_tools.iter().any(|it| it.eq_ignore_ascii_case(tool)))
            && self.has_errors.is_none_or(|wanted| wanted == (facts.error_count > 0))
            && (self.error.is_none() && self.failed_tool.is_none() || self.cause_in(facts).is_some())
    }

    /// The last cause of failure that matches `error` and `failed_tool`; `None` if neither is set.
    pub fn cause_in<'f>(&self, facts: &'f FilterableFacts) -> Option<&'f Cause> {
        let is_wanted = |cause: &&Cause| {
            self.error.as_ref().is_none_or(|key| *key == cause.key)
                && self.failed_tool.as_ref().is_none_or(|tool| cause.tool().eq_ignore_ascii_case(tool))
        };
        facts.causes.iter().rfind(is_wanted).filter(|_| self.error.is_some() || self.failed_tool.is_some())
    }
}

/// A list of endings, parsed as people type it: separated by commas, in any case.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct EndStates(pub Vec<EndState>);

impl TryFrom<String> for EndStates {
    type Error = String;

    fn try_from(input: String) -> Result<Self, String> {
        let read = |word: &str| {
            let word = word.trim().to_lowercase().replace([' ', '-'], "_");
            EndState::ALL.into_iter().find(|state| state.as_str() == word)
        };
        let states: Option<_> = input.trim().trim_end_matches(',').split(',').map(read).collect();
        states
            .map(Self)
            .ok_or_else(|| format!("expected some of {}", EndState::ALL.map(EndState::as_str).join(", ")))
    }
}

/// A file's name, a folder, an extension such as `.rs`, or a pattern with `*`, `**` and `?`, in any case. It matches
/// whole names, so that `auth.rs` is not `oauth.rs`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct FilePattern(Regex);

impl PartialEq for FilePattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl TryFrom<String> for FilePattern {
    type Error = &'static str;

    fn try_from(input: String) -> Result<Self, Self::Error> {
        let input = input.trim().replace('\\', "/");
        let names = input.trim_start_matches("./").trim_matches('/');
        let end = if input.ends_with('/') { "/" } else { "(?:/|$)" };
        let pattern = regex::escape(names).replace(r"\*\*/", "(?:.+/)?").replace(r"\*\*", ".*");
        let pattern = pattern.replace(r"\*", "[^/]*").replace(r"\?", "[^/]");
        let extension = if names.starts_with('.') { format!("|{pattern}$") } else { String::new() };
        Regex::new(&format!("(?i)(?:^|/){pattern}{end}{extension}"))
            .map(Self)
            .map_err(|_| "the pattern is too long")
    }
}

#[cfg(test)]
mod tests {
    use super::FilePattern;

    #[test]
    fn a_file_is_found_by_name_folder_or_pattern_in_any_case() {
        let matches = |input: &str| {
            FilePattern::try_from(input.to_owned()).unwrap().0.is_match("/srv/cmd/cli/OAuth.go")
        };
        for input in [
            "oauth.go",
            "./cli/oauth.go",
            r"cli\OAuth.go",
            ".go",
            "*.go",
            "cmd",
            "cmd/cli/",
            "cmd/**/*.go",
            "o?uth.*",
            "/srv/cmd",
        ] {
            assert!(matches(input), "{input}");
        }
        for input in ["auth.go", "cmd/*.go", "oauth.go/", "cm", ".g", "*.rs", "(cmd|cli)"] {
            assert!(!matches(input), "{input}");
        }
    }
}
