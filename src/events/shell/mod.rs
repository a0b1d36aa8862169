//! Parsing what a shell command line does. This is no shell: it finds the commands, the files that they name
//! outright, and which of them the line's exit code speaks for.

mod programs;
mod words;

use serde::{Deserialize, Serialize};
pub(super) use words::Dialect;
use words::{Command, Operator};

use super::{
    Action,
    action::patched_files,
    paths::{self, is_scratch},
    tools::Tool,
};
use crate::text::{clip, head, single_line};

/// How many of a script's commands are classified. Of later ones, only the files that they change are noted.
const MAX_COMMANDS: usize = 40;
const MAX_COMMAND_CHARS: usize = 200;

/// What is known of a command line before it runs, and is needed to interpret its result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandLine {
    pub checks: Vec<CheckCommand>,
    pub commits: Vec<CommitCommand>,
    /// The folders in which the line makes a repository of its own.
    pub new_repositories: Vec<String>,
    pub new_worktrees: Vec<String>,
    /// The commands, joined by `&&`, of which a failing exit code means that one has failed. It ends with a check.
    pub(super) failing_chain: Option<String>,
    /// The line runs a program that may print anything, such as another runner's totals.
    pub runs_other_program: bool,
    /// Whether it prints commits with `git log`.
    pub shows_log: bool,
    /// A command that changes something may fail although the exit code is 0.
    pub(super) hides_exit: bool,
    /// The command that changes something comes last, so a failing exit code is its own or kept it from
    /// running.
    pub(super) ends_with_change: bool,
    /// The last of its commands that changes something beyond the working folder.
    pub change: Option<String>,
    /// Where the shell is afterwards, if it has moved.
    pub(super) last_folder: Option<String>,
}

/// A test, build or lint command within a command line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckCommand {
    pub command: String,
    pub runs_tests: bool,
    /// An exit code of 0 means that it passed.
    pub(super) passes_on_success: bool,
    pub(super) is_in_failing_chain: bool,
    /// No filter may have cut off the end of its output.
    pub(super) shows_end: bool,
}

/// A git command within a command line that makes a commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitCommand {
    /// Where it runs, if that is known not to be simply the session's folder.
    pub folder: Option<String>,
    /// The folder is only where an earlier call has left the shell.
    pub is_folder_inherited: bool,
    /// The first line of its message, if the command has that.
    pub subject: Option<String>,
    pub amends: bool,
    /// An exit code of 0 means that it was made.
    pub is_made_on_success: bool,
}

/// Where and by which shell a command line is run.
#[derive(Default)]
pub(super) struct ShellContext<'a> {
    pub dialect: Dialect,
    /// The working folder, as the call gives it.
    pub folder: Option<String>,
    /// Where an earlier call has left the shell.
    pub inherited_folder: Option<&'a str>,
}

/// The result of parsing a command line.
#[derive(Default)]
pub(super) struct ParsedCommands {
    pub actions: Vec<Action>,
    /// The first line, without the `cd` before it.
    pub shown: String,
    /// The title of the pull request that it opens.
    pub title: Option<String>,
    pub line: CommandLine,
}

pub(super) fn read(script: &str, context: ShellContext<'_>) -> ParsedCommands {
    let commands = words::commands(script, context.dialect);
    let start =
        context.folder.as_deref().or(context.inherited_folder).map(|folder| paths::join(None, folder));
    let mut analyzer = Analyzer {
        script,
        commands: &commands,
        parsed: ParsedCommands { shown: first_line(script), ..ParsedCommands::default() },
        folders: vec![start.clone()],
        has_own_folder: context.folder.is_some(),
        and_chain_to_end: commands
            .windows(2)
            .rposition(|pair| !matches!(pair[0].operator, Operator::And | Operator::Pipe))
            .map_or(0, |at| at + 1),
        ..Analyzer::default()
    };
    (0..commands.len()).for_each(|at| analyzer.read_command(at));
    let Analyzer { mut parsed, mut folders, chain, .. } = analyzer;
    if parsed.line.checks.iter().any(|check| check.is_in_failing_chain) {
        parsed.line.failing_chain = Some(chain.join(" && "));
    }
    parsed.line.last_folder = folders.swap_remove(0).filter(|folder| Some(folder) != start.as_ref());
    parsed
}

/// The state of one pass over a line's commands.
#[derive(Default)]
struct Analyzer<'a> {
    script: &'a str,
    commands: &'a [Command],
    parsed: ParsedCommands,
    /// The shell's folder, and that of each open subshell.
    folders: Vec<Option<String>>,
    has_own_folder: bool,
    has_patched: bool,
    /// The first of the commands that `&&` joins up to the end.
    and_chain_to_end: usize,
    /// The commands of that chain that may well fail.
    chain: Vec<String>,
    stops_on_error: bool,
    has_pipefail: bool,
    /// How many `if`s and loops are open.
    blocks: usize,
}

impl Analyzer<'_> {
    fn read_command(&mut self, at: usize) {
        let command = &self.commands[at];
        let folder = self.folders.last().cloned().flatten();
        self.folders.resize(command.depth + 1, folder);
        match command.words.first().map(String::as_str) {
            Some("if" | "for" | "while" | "until" | "case") => self.blocks += 1,
            Some("fi" | "done" | "esac") => self.blocks = self.blocks.saturating_sub(1),
            _ => {}
        }
        let (words, folder) = self.without_git_options(programs::strip_wrappers(&command.words));
        let changed = programs::changed_files(&words);
        let action = match words[..] {
            ["cd" | "pushd" | "Set-Location" | "Push-Location", .., to] => {
                // Not every agent's shell stays where it was left, and an agent knows whether its own does.
                let is_there = !self.has_own_folder
                    && folder.as_ref().is_some_and(|it| format!("/{it}").ends_with(&format!("/{to}")));
                let to = if is_there { "." } else { to };
                self.folders[command.depth] = Some(paths::join(folder.as_deref(), to));
                self.has_own_folder = true;
                None
            }
            ["set", ..] => {
                self.stops_on_error |= words.iter().any(|word| word.starts_with('-') && word.contains('e'));
                self.stops_on_error &= !words.contains(&"+e");
                self.has_pipefail |= words.contains(&"pipefail");
                None
            }
            // The first one stands for all of the script's patches.
            ["apply_patch", ..] => (!std::mem::replace(&mut self.has_patched, true)).then(|| {
                let files = patched_files(self.script);
                Action::Edit(files.iter().map(|file| paths::join(folder.as_deref(), file)).collect())
            }),
            _ if words.is_empty() || changed.is_some() || at >= MAX_COMMANDS => None,
            _ => self.read_program(at, &words, folder.clone()),
        };
        if action >= Some(Action::Change) {
            self.parsed.line.change = Some(command_text(command));
        }
        self.track_exit_code(at, &words, action.as_ref());
        self.parsed.actions.extend(action);

        let written = changed.into_iter().flatten().chain(command.writes.iter().map(String::as_str));
        let written =
            written.filter(|file| is_file(file) && self.is_sure_to_run(at) && words.first() != Some(&"[["));
        let written = written.map(|file| paths::join(folder.as_deref(), file));
        // What goes to a scratch folder is no part of the work.
        let written: Vec<_> = written.filter(|file| !file.contains('$') && !is_scratch(file)).collect();
        self.parsed.actions.extend((!written.is_empty()).then_some(Action::Edit(written)));
    }

    /// Strips git's global options, and also returns the folder that the command works in.
    fn without_git_options<'w>(&self, mut words: Vec<&'w str>) -> (Vec<&'w str>, Option<String>) {
        let mut folder = self.folders.last().cloned().flatten();
        for _ in 0..MAX_COMMANDS {
            match words[..] {
                ["git", "-C", to, ..] => folder = Some(paths::join(folder.as_deref(), to)),
                ["git", "-c", _, ..] => {}
                ["git", "--no-pager", ..] => words.insert(2, ""),
                _ => break,
            }
            words.drain(1..3);
        }
        (words, folder)
    }

    fn read_program(&mut self, at: usize, words: &[&str], folder: Option<String>) -> Option<Action> {
        let command = &self.commands[at];
        let is_proven = self.is_proven_by_exit_zero(at);
        let is_filter = at > 0 && self.commands[at - 1].operator == Operator::Pipe;
        let operands =
            || words.iter().skip(1).copied().filter(|word| !word.starts_with('-') && !word.is_empty());
        let line = &mut self.parsed.line;
        match words {
            ["git", "commit" | "revert" | "cherry-pick", ..] if !words.contains(&"--dry-run") => {
                line.commits.push(CommitCommand {
                    is_folder_inherited: !self.has_own_folder
                        && !command.words.iter().any(|word| word == "-C"),
                    folder,
                    subject: commit_subject(command, words).filter(|_| words[1] == "commit"),
                    amends: words.contains(&"--amend"),
                    is_made_on_success: is_proven,
                });
                return Some(Action::Commit);
            }
            ["git", "init" | "clone", ..] => {
                let named = positional(&words[2..]).nth(usize::from(words[1] == "clone"));
                let named = named.filter(|to| *to != ".").map(|to| paths::join(folder.as_deref(), to));
                line.new_repositories.extend(named.or(folder.filter(|_| words[1] == "init")));
            }
            ["git", "worktree", "add", rest @ ..] if folder.is_none() => {
                line.new_worktrees.extend(positional(rest).next().map(|to| paths::join(None, to)));
            }
            ["gh", "pr", "create", rest @ ..] => {
                let title = rest
                    .windows(2)
                    .find(|pair| matches!(pair[0], "--title" | "-t") && !pair[1].contains('$'));
                self.parsed.title = title.map(|pair| head(pair[1], MAX_COMMAND_CHARS).to_owned());
            }
            ["git", "log" | "show", ..] => line.shows_log = true,
            _ if is_filter => return None,
            _ => {}
        }
        Some(match programs::classify(words) {
            Tool::Lookup if programs::sends_data(words) => Action::Create,
            Tool::Read => Action::Read(
                operands().filter(|word| is_file(word) && word.contains('.')).map(String::from).collect(),
            ),
            Tool::Check => {
                let mut filters =
                    self.commands[at..].windows(2).take_while(|pair| pair[0].operator == Operator::Pipe);
                let keeps_end = |filter: &Command| {
                    filter.words.first().is_some_and(|name| ["tail", "tee", "cat"].contains(&name.as_str()))
                };
                line.checks.push(CheckCommand {
                    command: command_text(command),
                    runs_tests: programs::runs_tests(words),
                    passes_on_success: is_proven,
                    is_in_failing_chain: false,
                    shows_end: filters.all(|pair| keeps_end(&pair[1]))
                        && command.writes.iter().all(|to| !is_file(to)),
                });
                Action::Check(command_text(command))
            }
            Tool::Run if words[0] != "git" => {
                line.runs_other_program = true;
                Action::Run(Some(command_text(command)))
            }
            tool => Action::of(tool),
        })
    }

    fn is_sure_to_run(&self, at: usize) -> bool {
        self.blocks == 0 && (at == 0 || self.commands[at - 1].operator != Operator::Or)
    }

    /// Whether the exit code of the command `at` is its pipeline's.
    fn gives_exit_code(&self, at: usize) -> bool {
        let Command { operator, words, .. } = &self.commands[at];
        self.is_sure_to_run(at)
            && (*operator != Operator::Pipe || self.has_pipefail)
            && self.commands.last().is_some_and(|last| last.operator != Operator::Background)
            && words.first().is_some_and(|word| word != "!")
    }

    /// Whether an exit code of 0 for the whole line proves that the command `at` succeeded.
    fn is_proven_by_exit_zero(&self, at: usize) -> bool {
        let ends_pipeline =
            self.commands[at..].iter().take(MAX_COMMANDS).find(|it| it.operator != Operator::Pipe);
        let stops_script =
            self.stops_on_error && ends_pipeline.is_some_and(|it| it.operator == Operator::Next);
        self.gives_exit_code(at) && (at >= self.and_chain_to_end || stops_script)
    }

    /// Keeps track of whose failure a failing exit code would be.
    fn track_exit_code(&mut self, at: usize, words: &[&str], action: Option<&Action>) {
        let is_filter = at > 0 && self.commands[at - 1].operator == Operator::Pipe;
        let is_proven = self.is_proven_by_exit_zero(at);
        if is_filter
            || matches!(words, [] | ["cd" | "echo" | "printf" | "export" | "set" | "Set-Location", ..])
                && is_proven
        {
            return;
        }
        let counts = self.gives_exit_code(at) && (at >= self.and_chain_to_end || is_proven);
        let line = &mut self.parsed.line;
        let is_change = action >= Some(&Action::Commit);
        line.hides_exit |= is_change && !is_proven;
        line.ends_with_change = is_change && counts;
        match line.checks.last_mut().filter(|_| counts && matches!(action, Some(Action::Check(_)))) {
            Some(check) => check.is_in_failing_chain = true,
            None => line.checks.iter_mut().for_each(|check| check.is_in_failing_chain = false),
        }
        if !counts {
            self.chain.clear();
        } else if self.chain.len() < MAX_COMMANDS {
            self.chain.push(command_text(&self.commands[at]));
        }
    }
}

/// The arguments that are neither options nor their values, as far as git's usual ones go.
fn positional<'w>(arguments: &[&'w str]) -> impl Iterator<Item = &'w str> {
    let takes_value = |word: &str| ["-b", "-B", "--branch", "--depth", "--initial-branch"].contains(&word);
    let with_earlier = arguments.iter().zip([""].iter().chain(arguments));
    with_earlier
        .filter(move |(word, before)| !word.starts_with('-') && !takes_value(before))
        .map(|(word, _)| *word)
}

/// The first line of a commit's message.
fn commit_subject(command: &Command, words: &[&str]) -> Option<String> {
    let is_message_flag = |word: &str| {
        word == "--message" || !word.starts_with("--") && word.starts_with('-') && word.ends_with('m')
    };
    let given = words.windows(2).find(|pair| is_message_flag(pair[0])).map(|pair| pair[1]);
    let given = given.or_else(|| words.iter().find_map(|word| word.strip_prefix("--message=")));
    let literal = given.filter(|message| !message.starts_with('$') && !message.contains("$("));
    let line = literal.or(command.heredoc.as_deref())?.trim().lines().next()?;
    Some(head(line.trim(), 2 * MAX_COMMAND_CHARS).to_owned())
}

fn command_text(command: &Command) -> String {
    let text = command.text.split(" 2>").next().unwrap_or_default();
    let text =
        ["do ", "then ", "else ", "if ", "{ "].iter().fold(text, |text, word| text.trim_start_matches(word));
    clip(&single_line(text), MAX_COMMAND_CHARS).into_owned()
}

fn is_file(word: &str) -> bool {
    word.contains(char::is_alphabetic)
        && !word.contains(['*', '?', '$', '{', '&', '\n', '`', '(', '<', '>', '|', '"'])
        && !word.starts_with("/dev/")
        && !word.eq_ignore_ascii_case("nul")
        && word.len() < paths::MAX_PATH_CHARS
}

fn first_line(script: &str) -> String {
    let is_preamble = |line: &&str| {
        (line.starts_with("cd ") || line.starts_with("set -")) && !line.contains(['&', ';'])
            || line.starts_with('#')
    };
    let mut line = script.trim().lines().find(|line| !is_preamble(line)).unwrap_or(script.trim());
    while let Some((_, rest)) = line.split_once("&& ").filter(|_| line.starts_with("cd ")) {
        line = rest;
    }
    head(line.split(" 2>&1").next().unwrap_or_default(), 2 * MAX_COMMAND_CHARS).to_owned()
}
