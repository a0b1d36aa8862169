//! What a command line does. This is no shell: it finds the commands, and the files that they name outright.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    Action,
    call::patched_files,
    pattern,
    tools::{self, Tool},
};
use crate::text::{clip, head, single_line};

/// Of a script's later commands, only the files that they change are noted.
const MAX_COMMANDS: usize = 40;
/// Each changed path repeats its folder, so a script of many `cd`s must not grow that without limit.
const MAX_FOLDER_CHARS: usize = 1000;
const LONGEST_COMMAND: usize = 200;
const SCRATCH: [&str; 2] = ["/tmp/", "/var/folders/"];
const WRITES_TO: &str = "\u{1}";
const READS_FROM: &str = "\u{2}";
/// They only say how the command after them is run.
const WRAPPERS: [&str; 13] =
    ["env", "sudo", "time", "timeout", "command", "exec", "npx", "do", "then", "else", "if", "!", "{"];

/// One command of a script.
#[derive(Debug, Default, PartialEq)]
struct Command {
    text: String,
    /// The text, with each redirection that stands outside quotes as a word that no file has.
    marked: String,
    /// It is the last within brackets, where a `cd` ends.
    ends_subshell: bool,
    /// Another one reads its output, and so hides its exit code.
    is_piped: bool,
    reads_pipe: bool,
}

#[derive(Default)]
pub(super) struct Script {
    pub actions: Vec<Action>,
    /// The first line, without the `cd` before it.
    pub shown: String,
    /// The exit code may be that of another command than a check.
    pub hides_exit: bool,
}

/// `folder` is where it runs, if the call says so.
pub(super) fn read(script: &str, folder: Option<String>) -> Script {
    let mut folder = folder.map(|folder| head(&folder, MAX_FOLDER_CHARS).to_owned());
    let bare = without_here_documents(script);
    let mut read = Script { shown: opening(&bare), ..Script::default() };
    let outer = folder.clone();
    let mut has_patched = false;
    for (nth, Command { text, marked, ends_subshell, is_piped, reads_pipe }) in
        commands(&bare).into_iter().enumerate()
    {
        let all =
            shlex::split(&marked).unwrap_or_else(|| marked.split_whitespace().map(String::from).collect());
        let (words, mut written) = without_redirections(&all);
        let words = unwrapped(&words);
        let operands =
            || words.iter().skip(1).copied().filter(|word| !word.starts_with('-') && !word.is_empty());
        let is_in_place = words.iter().any(|word| word.starts_with("-i") || *word == "--in-place");
        let sends = words.iter().any(|word| {
            ["POST", "PUT", "PATCH", "DELETE", "-XPOST", "-XPUT", "-XPATCH", "-XDELETE", "-d", "--data"]
                .contains(word)
                || words[0] == "gh"
                    && ["-f", "-F"].contains(word)
                    && !words.contains(&"graphql")
                    && !words.contains(&"GET")
        });
        let shown =
            || clip(&single_line(text.split(" 2>").next().unwrap_or_default()), LONGEST_COMMAND).into_owned();
        let action = match words[..] {
            [] => None,
            ["cd", to, ..] => {
                folder = Some(head(&inside(folder.as_deref(), to), MAX_FOLDER_CHARS).to_owned());
                None
            }
            // The first one stands for all of the script's patches.
            ["apply_patch", ..] => {
                (!std::mem::replace(&mut has_patched, true)).then(|| Action::Edit(patched_files(script)))
            }
            ["git", "commit" | "revert" | "cherry-pick", ..] => Some(Action::Commit),
            ["rm" | "mv" | "tee" | "touch", ..] | ["git", "rm" | "mv", ..] => {
                written.extend(operands().skip(usize::from(words[0] == "git")));
                None
            }
            ["cp", _, .., to] if !to.ends_with(['/', '.']) => {
                written.push(to);
                None
            }
            ["sed", ..] if is_in_place => {
                written.extend(operands().skip(1).filter(|word| !word.starts_with("s/")));
                None
            }
            _ if reads_pipe => None,
            _ => Some(match tools::program(&words) {
                Tool::Lookup if sends && matches!(words[0], "curl" | "gh") => Action::Create,
                Tool::Read => Action::Read(
                    operands().filter(|word| is_file(word) && word.contains('.')).map(String::from).collect(),
                ),
                Tool::Check => Action::Check(shown()),
                Tool::Run if words[0] != "git" => Action::Run(Some(shown())),
                tool => Action::of(tool),
            }),
        };
        let action = action.filter(|action| nth < MAX_COMMANDS || matches!(action, Action::Edit(_)));
        read.hides_exit |= is_piped && action > Some(Action::Run(None));
        read.actions.extend(action);
        let written =
            written.into_iter().filter(|file| is_file(file)).map(|file| inside(folder.as_deref(), file));
        // What goes to a scratch folder is no part of the work.
        let written: Vec<_> = written
            .filter(|file| !file.contains('$') && !SCRATCH.iter().any(|folder| file.starts_with(folder)))
            .collect();
        read.actions.extend((!written.is_empty()).then_some(Action::Edit(written)));
        if ends_subshell {
            folder.clone_from(&outer);
        }
    }
    read.hides_exit |= bare.contains("||") || bare.trim().contains([';', '\n']);
    read
}

pub(super) fn inside(folder: Option<&str>, path: &str) -> String {
    let is_absolute = path.starts_with(['/', '~', '$']) || path.get(1..2) == Some(":");
    let mut path = path.trim_start_matches("./");
    let Some(mut folder) = folder.filter(|_| !is_absolute).map(|folder| folder.trim_end_matches('/')) else {
        return path.to_owned();
    };
    while let Some(rest) = path.strip_prefix("../").filter(|_| !folder.is_empty() && !folder.ends_with(".."))
    {
        (folder, path) = (folder.rsplit_once('/').map_or("", |(parent, _)| parent), rest);
    }
    if folder.is_empty() { path.to_owned() } else { format!("{folder}/{path}") }
}

fn is_file(word: &str) -> bool {
    word.contains(char::is_alphabetic)
        && !word.contains(['*', '$', '{', '&', '\n', '`', '('])
        && !word.starts_with("/dev/")
        && word.len() < 1000
}

fn opening(script: &str) -> String {
    let is_cd = |line: &&str| line.starts_with("cd ") && !line.contains("&&") || line.starts_with('#');
    let mut line = script.trim().lines().find(|line| !is_cd(line)).unwrap_or(script.trim());
    while let Some((_, rest)) = line.split_once("&& ").filter(|_| line.starts_with("cd ")) {
        line = rest;
    }
    crate::text::head(line.split(" 2>&1").next().unwrap_or_default(), 2 * LONGEST_COMMAND).to_owned()
}

/// Their text is data, with any quotes and commands in it.
fn without_here_documents(script: &str) -> String {
    static START: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|[^<])<<-? ?['"]?([A-Za-z_]+)"#));
    let (mut lines, mut kept) = (script.lines(), String::new());
    while let Some(line) = lines.next() {
        kept.extend([line, "\n"]);
        if let Some(start) = START.captures(line) {
            lines.find(|line| line.trim() == &start[1]);
        }
    }
    kept.replace("\\\n", " ")
}

/// Splits at the operators that stand outside quotes.
fn commands(script: &str) -> Vec<Command> {
    let (mut done, mut command, mut quote) = (Vec::new(), Command::default(), None);
    let mut chars = script.chars().chain(['\n']).peekable();
    while let Some(c) = chars.next() {
        let is_redirection = c == '&' && (command.text.ends_with('>') || chars.peek() == Some(&'>'));
        let escaped = chars.next_if(|_| c == '\\' && quote != Some('\''));
        match (quote, c) {
            (None, '#') if command.text.is_empty() || command.text.ends_with(' ') => {
                while chars.next_if(|c| *c != '\n').is_some() {}
                continue;
            }
            (None, ';' | '\n' | '&' | '|' | '(' | ')') if !is_redirection => {
                let is_piped = chars.next_if_eq(&c).is_none() && c == '|';
                let ended =
                    std::mem::replace(&mut command, Command { reads_pipe: is_piped, ..Command::default() });
                done.push(Command {
                    text: ended.text.trim().into(),
                    is_piped,
                    ends_subshell: c == ')',
                    ..ended
                });
                continue;
            }
            (None, '>' | '<') if command.text.ends_with(c) => {}
            (None, '>' | '<') => {
                let stream = [" 1", " 2", "&"].iter().any(|stream| command.marked.ends_with(stream));
                command.marked.truncate(command.marked.len() - usize::from(stream));
                command.marked.extend([" ", if c == '>' { WRITES_TO } else { READS_FROM }, " "]);
            }
            _ => {
                if matches!(c, '"' | '\'') && quote.is_none_or(|open| open == c) {
                    quote = quote.xor(Some(c));
                }
                command.marked.extend([c].into_iter().chain(escaped));
            }
        }
        command.text.extend([c].into_iter().chain(escaped));
    }
    done.push(command);
    done.retain(|command| !command.text.is_empty());
    done
}

/// The other words, and the files that output goes to.
fn without_redirections(all: &[String]) -> (Vec<&str>, Vec<&str>) {
    let (mut words, mut written, mut all) = (Vec::new(), Vec::new(), all.iter().map(String::as_str));
    while let Some(word) = all.next() {
        match word {
            WRITES_TO | READS_FROM => written.extend(all.next().filter(|_| word == WRITES_TO)),
            _ => words.push(word),
        }
    }
    (words, written)
}

/// From the program's bare name on, without what only prepares its run.
fn unwrapped<'w>(mut words: &[&'w str]) -> Vec<&'w str> {
    loop {
        words = match words {
            ["uv" | "poetry" | "pipenv", "run", rest @ ..]
            | ["bundle" | "pnpm" | "mise", "exec", rest @ ..]
            | ["python" | "python3", "-m", rest @ ..] => rest,
            [first, rest @ ..]
                if WRAPPERS.contains(first)
                    || first.contains('=')
                    || first.starts_with(|c: char| c.is_ascii_digit() || c == '-') =>
            {
                rest
            }
            _ => break,
        };
    }
    let Some((program, mut rest)) = words.split_first() else { return Vec::new() };
    let program = program.rsplit('/').next().unwrap_or_default();
    while let ("git", ["-C" | "-c", _, after @ ..] | ["--no-pager", after @ ..]) = (program, rest) {
        rest = after;
    }
    [&[program], rest].concat()
}
