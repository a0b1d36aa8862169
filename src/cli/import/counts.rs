//! Counting what an import stored and skipped, and reporting that to the user.

use std::{collections::BTreeMap, fmt::Display};

use crate::{
    cli::terminal::{printable, report_problem},
    import::{Report, formats::ReadOutcome},
};

/// The most files that are listed by name as not being logs. If there are more, they are only counted.
const MAX_OTHER_FILES_NAMED: usize = 10;

/// A file that holds no conversation.
struct OtherFile {
    path: String,
    reason: &'static str,
}

#[derive(Default)]
pub(super) struct ImportCounts {
    files: usize,
    pub sessions: usize,
    turns: usize,
    pub unchanged: usize,
    /// Files with a session that was deleted.
    withheld: usize,
    excluded: usize,
    /// Files that may be logs, in a format that recap does not know. Each is named.
    unread_files: usize,
    /// Files that plainly hold no conversation.
    other_files: Vec<OtherFile>,
    /// How many records and parts of each unknown kind were left out.
    unknown: BTreeMap<String, usize>,
    skipped: usize,
    unfinished: usize,
    pub problems: usize,
}

impl ImportCounts {
    pub fn add(&mut self, path: impl Display, was_named: bool, report: Report, outcome: ReadOutcome) {
        self.files += usize::from(report.sessions > 0 || report.is_export);
        self.sessions += report.sessions;
        self.turns += report.turns;
        self.withheld += usize::from(report.withheld && report.excluded == 0);
        self.excluded += report.excluded;
        let gave_nothing =
            report.sessions + report.problem_count == 0 && !report.is_export && !report.withheld;
        let unlisted = report.problem_count - report.problems.len();
        for problem in report.problems {
            let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
            self.problem(format!("{path}{line}"), problem.reason);
        }
        if unlisted > 0 {
            self.problems += unlisted;
            report_problem(&path, format!("and {}", count(unlisted, "further problem")));
        }
        for (id, instead) in report.renamed {
            report_problem(
                &path,
                format!("session {id} holds another conversation, so this one is {instead}"),
            );
        }
        match outcome {
            ReadOutcome::Read { skipped, unknown, empty_turns, unfinished } => {
                if gave_nothing && !unknown.is_empty() {
                    self.report_unread(&path, "none of its records is a message of a known kind");
                } else if gave_nothing && !unfinished {
                    self.other_files.push(OtherFile { path: path.to_string(), reason: "it has no messages" });
                }
                for (kind, number) in unknown {
                    *self.unknown.entry(kind).or_default() += number;
                }
                self.skipped += skipped;
                if empty_turns > 0 {
                    report_problem(
                        &path,
                        format!("left out {} with empty content", count(empty_turns, "turn")),
                    );
                }
                if unfinished {
                    self.unfinished += 1;
                    report_problem(path, "the last line is unfinished, and waits for the next import");
                }
            }
            ReadOutcome::NotATranscript { reason, .. } if was_named => self.problem(path, reason),
            ReadOutcome::NotATranscript { reason, may_be_log: true } => self.report_unread(path, reason),
            ReadOutcome::NotATranscript { .. } => {
                self.other_files
                    .push(OtherFile { path: path.to_string(), reason: "it is not a conversation" });
            }
            ReadOutcome::Unreadable(cause) => self.problem(path, cause),
        }
    }

    fn report_unread(&mut self, path: impl Display, reason: &str) {
        self.unread_files += 1;
        report_problem(path, format!("passed over: {reason}"));
    }

    pub fn list_other_files(&self) {
        if self.other_files.len() <= MAX_OTHER_FILES_NAMED {
            for OtherFile { path, reason } in &self.other_files {
                report_problem(path, format!("passed over: {reason}"));
            }
        }
    }

    pub fn problem(&mut self, location: impl Display, reason: impl Display) {
        self.problems += 1;
        report_problem(location, reason);
    }

    pub fn found_nothing(&self) -> bool {
        self.files + self.unfinished + self.unchanged + self.withheld + self.excluded == 0
    }

    /// A line for each kind of thing that was left out.
    pub fn omissions(&self) -> String {
        let others = [(self.other_files.len(), "file"), (self.skipped, "record")];
        let others =
            others.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun));
        let others = others.collect::<Vec<_>>().join(" and ");
        let kinds: Vec<_> = self.unknown.iter().map(|(kind, number)| format!("{kind} ({number})")).collect();
        let lines = [
            (self.unchanged, format!("Skipped {}.\n", count(self.unchanged, "unchanged file"))),
            (self.withheld, format!("Left deleted sessions out of {}.\n", count(self.withheld, "file"))),
            (self.excluded, format!("Left out {} from excluded folders.\n", count(self.excluded, "session"))),
            (
                self.unread_files,
                format!(
                    "Passed over {} that recap cannot read, listed above.\n",
                    count(self.unread_files, "file")
                ),
            ),
            (kinds.len(), format!("Left out records of unknown kinds: {}.\n", printable(&kinds.join(", ")))),
            (
                self.other_files.len() + self.skipped,
                format!("Passed over {others} without a conversation.\n"),
            ),
        ];
        lines.into_iter().filter(|(number, _)| *number > 0).map(|(_, line)| line).collect()
    }

    pub fn totals(&self) -> String {
        let (sessions, turns) = (count(self.sessions, "session"), count(self.turns, "turn"));
        format!("{sessions} with {turns} from {}", count(self.files, "file"))
    }
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
