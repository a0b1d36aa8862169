//! Finding the git commits that a session has made, in its commands and their output.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Commit, Facts, Workspace, push_capped, wording, workspace::relative_to};
use crate::events::{CommandLine, CommitCommand, Outcome, pattern};

/// What `git commit` prints: `[main (root-commit) 4f2a91c] Subject`.
static COMMIT_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^\[([^\]\s]+)[^\]\n]* ([0-9a-f]{7,40})\] (.*)$"));
/// A line of `git log --oneline`.
static LOG_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^(?:\* )?([0-9a-f]{7,40}) (?:\([^)\n]*\) )?(.*)$"));
/// What `rtk` prints in place of git's commit line.
static RTK_COMMIT_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^ok (?:✓ )?([0-9a-f]{7,40})\b"));

/// The line that `git commit` prints.
struct PrintedCommit<'o> {
    branch: &'o str,
    sha: &'o str,
    subject: &'o str,
}

/// A commit, with the branch and folder in which it was made.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct CommitMade {
    commit: Commit,
    branch: Option<String>,
    folder: Option<String>,
    is_folder_inherited: bool,
}

/// All commits made so far. Whether a commit is the session's depends on its metadata, which may change. So all
/// are kept, with their folders.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Commits {
    made: Vec<CommitMade>,
    new_repositories: Vec<String>,
    new_worktrees: Vec<String>,
}

impl Commits {
    pub fn record(&mut self, turn: usize, line: &CommandLine, outcome: &Outcome) {
        for (known, new) in [
            (&mut self.new_repositories, &line.new_repositories),
            (&mut self.new_worktrees, &line.new_worktrees),
        ] {
            new.iter().for_each(|folder| push_capped(known, folder.clone()));
        }
        // A program that is run beside it may print the lines of commits of its own.
        let is_alone = !line.runs_other_program && line.checks.is_empty();
        let mut printed: Vec<_> = COMMIT_LINE
            .captures_iter(&outcome.output)
            .take(Facts::MAX_ENTRIES)
            .map(|found| found.extract())
            .map(|(_, [branch, sha, subject])| PrintedCommit { branch, sha, subject })
            .collect();
        let subjects: Vec<_> = line.commits.iter().filter_map(|command| command.subject.as_deref()).collect();
        for (at, command) in line.commits.iter().enumerate() {
            let own = match &command.subject {
                Some(subject) => {
                    printed.iter().position(|shown| shown.subject.trim().starts_with(subject.as_str()))
                }
                None => None,
            };
            let is_unclaimed =
                |shown: &PrintedCommit| !subjects.iter().any(|subject| shown.subject.starts_with(subject));
            let may_differ = is_alone || command.subject.as_ref().is_none_or(|subject| subject.contains('$'));
            match own.or_else(|| printed.iter().position(is_unclaimed).filter(|_| may_differ)) {
                Some(found) => {
                    // A loop or a cherry-pick makes several.
                    let is_last = at + 1 == line.commits.len() && is_alone;
                    for PrintedCommit { branch, sha, subject } in
                        printed.drain(found..if is_last { printed.len() } else { found + 1 })
                    {
                        self.add(turn, command, Some(branch), sha, subject);
                    }
                }
                None => self.record_unprinted(turn, command, line, outcome),
            }
        }
        if line.shows_log {
            for made in self.made.iter_mut().filter(|made| made.commit.sha.is_empty()) {
                made.commit.sha =
                    sha_in_log(&outcome.output, &made.commit.subject).unwrap_or_default().into();
            }
        }
    }

    /// Records a commit whose line was not printed, if a `git log` after it or the exit code shows it.
    fn record_unprinted(
        &mut self,
        turn: usize,
        command: &CommitCommand,
        line: &CommandLine,
        outcome: &Outcome,
    ) {
        let amended = self.made.last().filter(|_| command.amends).map(|made| made.commit.subject.clone());
        let Some(subject) = command.subject.as_deref().map(wording::excerpt).or(amended) else { return };
        let is_made = command.is_made_on_success
            && outcome.has_exited_cleanly()
            && !outcome.output.contains("nothing to commit");
        let abridged =
            || RTK_COMMIT_LINE.captures(&outcome.output).map(|found| found.extract()).map(|(_, [sha])| sha);
        let sha = sha_in_log(&outcome.output, &subject).filter(|_| line.shows_log).or_else(abridged);
        if sha.is_some() || is_made {
            self.add(turn, command, None, sha.unwrap_or_default(), &subject);
        }
    }

    fn add(&mut self, turn: usize, command: &CommitCommand, branch: Option<&str>, sha: &str, subject: &str) {
        // A process that is polled ends without printing its commit again.
        let is_last =
            || self.made.last().is_some_and(|made| made.commit.subject == subject) && !command.amends;
        let is_known =
            if sha.is_empty() { is_last() } else { self.made.iter().any(|made| made.commit.sha == sha) };
        if is_known {
            return;
        }
        let is_head =
            |made: &CommitMade| branch.zip(made.branch.as_deref()).is_none_or(|(now, then)| now == then);
        if let Some(amended) = self.made.iter().rposition(is_head).filter(|_| command.amends) {
            self.made.remove(amended);
        }
        let made = CommitMade {
            commit: Commit { message_index: turn, sha: sha.into(), subject: wording::excerpt(subject) },
            branch: branch.map(String::from),
            folder: command.folder.clone(),
            is_folder_inherited: command.is_folder_inherited,
        };
        push_capped(&mut self.made, made);
    }

    /// The commits that were made in the session's repository.
    pub fn of(&self, workspace: &Workspace) -> Vec<Commit> {
        let absolute = |folder: &String| workspace.absolute(folder, workspace.is_on_windows());
        let new_repositories: Vec<_> =
            self.new_repositories.iter().map(absolute).filter(|it| !workspace.is_own_folder(it)).collect();
        let new_worktrees: Vec<_> = self.new_worktrees.iter().map(absolute).collect();
        let is_own = |made: &&CommitMade| {
            let Some(folder) = made.folder.as_ref().map(absolute) else { return true };
            let is_in = |roots: &[String]| roots.iter().any(|root| relative_to(&folder, root).is_some());
            !is_in(&new_repositories)
                && (made.is_folder_inherited || is_in(&new_worktrees) || workspace.is_in_repository(&folder))
        };
        self.made.iter().filter(is_own).map(|made| made.commit.clone()).collect()
    }
}

/// The hash that a log gives for this subject.
fn sha_in_log<'o>(output: &'o str, subject: &str) -> Option<&'o str> {
    let mut lines = LOG_LINE.captures_iter(output).take(Facts::MAX_ENTRIES).map(|found| found.extract());
    lines.find_map(|(_, [sha, shown])| (wording::excerpt(shown) == subject).then_some(sha))
}
