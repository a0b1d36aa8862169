//! What an import tells its user.

use std::fmt::Display;

use crate::{
    cli::terminal::tell,
    import::{Report, formats::Ending},
};

#[derive(Default)]
pub(super) struct Tally {
    files: usize,
    pub sessions: usize,
    turns: usize,
    pub unchanged: usize,
    /// Files with a session that was deleted.
    withheld: usize,
    other_files: usize,
    passed_over: usize,
    unfinished: usize,
    pub problems: usize,
}

impl Tally {
    pub fn add(&mut self, path: impl Display, was_named: bool, report: Report, ending: Ending) {
        self.files += usize::from(report.sessions > 0 || report.is_export);
        self.sessions += report.sessions;
        self.turns += report.turns;
        self.withheld += usize::from(report.withheld);
        let unlisted = report.problem_count - report.problems.len();
        for problem in report.problems {
            let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
            self.problem(format!("{path}{line}"), problem.reason);
        }
        if unlisted > 0 {
            self.problems += unlisted;
            tell(&path, format!("and {}", count(unlisted, "further problem")));
        }
        for (id, instead) in report.renamed {
            tell(&path, format!("session {id} holds another conversation, so this one is {instead}"));
        }
        match ending {
            Ending::Read { passed_over, empty_turns, unfinished } => {
                self.passed_over += passed_over;
                if empty_turns > 0 {
                    tell(&path, format!("left out {} with empty content", count(empty_turns, "turn")));
                }
                if unfinished {
                    self.unfinished += 1;
                    tell(path, "the last line is unfinished, and waits for the next import");
                }
            }
            Ending::NotATranscript if was_named => {
                self.problem(
                    path,
                    "not a known transcript format; a plain message needs `role` and `content`",
                );
            }
            Ending::NotATranscript => self.other_files += 1,
            Ending::Unreadable(cause) => self.problem(path, cause),
        }
    }

    pub fn problem(&mut self, place: impl Display, reason: impl Display) {
        self.problems += 1;
        tell(place, reason);
    }

    pub fn found_nothing(&self) -> bool {
        self.files + self.unfinished + self.unchanged + self.withheld == 0
    }

    /// A line for each kind of thing that was left out.
    pub fn omissions(&self) -> String {
        let (files, records) = (count(self.other_files, "file"), count(self.passed_over, "record"));
        let lines = [
            (self.unchanged, format!("Skipped {}.\n", count(self.unchanged, "unchanged file"))),
            (self.withheld, format!("Left deleted sessions out of {}.\n", count(self.withheld, "file"))),
            (
                self.other_files + self.passed_over,
                format!("Passed over {files} and {records} that hold no conversation.\n"),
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
