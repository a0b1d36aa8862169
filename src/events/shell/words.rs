//! A shell lexer: splitting a command line into commands and their words. Nothing is expanded.

use std::sync::LazyLock;

use regex::Regex;

use crate::events::pattern;

static HEREDOC: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:^|[^<])<<-? ?['"\\]?([A-Za-z_][A-Za-z0-9_]*)"#));

/// The shell whose quoting rules apply.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    #[default]
    Posix,
    /// A backslash is part of a path there, and a backtick escapes.
    PowerShell,
}

/// The operator after a command.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Operator {
    And,
    Or,
    Pipe,
    Background,
    /// `;`, a line break, or the end.
    #[default]
    Next,
}

/// One simple command of a command line.
#[derive(Debug, Default)]
pub(super) struct Command {
    /// The command as it was written.
    pub text: String,
    /// Its words, without quotes and redirections.
    pub words: Vec<String>,
    /// The files that its output goes to.
    pub writes: Vec<String>,
    /// The first line of its here-document.
    pub heredoc: Option<String>,
    pub operator: Operator,
    /// How many brackets are open around it.
    pub depth: usize,
}

/// Splits a script into its commands. A command whose quote never closes is left out.
pub(super) fn commands(script: &str, dialect: Dialect) -> Vec<Command> {
    let (script, heredocs) = strip_heredocs(script);
    let mut commands = Lexer::default().split(&script, dialect);
    let mut heredocs = heredocs.into_iter();
    for command in &mut commands {
        let count = HEREDOC.find_iter(&command.text).count();
        command.heredoc = heredocs.by_ref().take(count).reduce(|first, _| first);
    }
    commands
}

/// The script without the text of its here-documents and here-strings, which is data; and the first line of each
/// here-document. A here-string leaves its first line in its place.
fn strip_heredocs(script: &str) -> (String, Vec<String>) {
    let mut lines = script.lines();
    let mut kept = String::new();
    let mut heredocs = Vec::new();
    while let Some(mut line) = lines.next() {
        while let Some((before, end)) = [("@'", "'@"), ("@\"", "\"@")]
            .iter()
            .find_map(|(start, end)| Some((line.trim_end().strip_suffix(start)?, end)))
        {
            let first = lines.clone().next().unwrap_or_default();
            kept.extend([before, "'", &first.replace('\'', r#"'"'"'"#), "'"]);
            line = lines.find_map(|line| line.strip_prefix(end)).unwrap_or_default();
        }
        kept.extend([line, "\n"]);
        for start in HEREDOC.captures_iter(line) {
            let text = lines.by_ref().take_while(|line| line.trim() != &start[1]);
            heredocs.push(text.reduce(|first, _| first).unwrap_or_default().trim().to_owned());
        }
    }
    (kept, heredocs)
}

/// What the next word is for.
#[derive(Clone, Copy, Default, PartialEq)]
enum WordRole {
    #[default]
    Argument,
    Output,
    Input,
}

/// The lexer's state.
#[derive(Default)]
struct Lexer {
    done: Vec<Command>,
    command: Command,
    word: Option<String>,
    next_role: WordRole,
    depth: usize,
}

impl Lexer {
    fn split(mut self, script: &str, dialect: Dialect) -> Vec<Command> {
        let escape = if dialect == Dialect::PowerShell { '`' } else { '\\' };
        // `nesting` counts the brackets of `$(…)`, all of which is one word.
        let mut chars = script.chars().peekable();
        let mut quote = None;
        let mut nesting = 0;
        while let Some(c) = chars.next() {
            match (quote, c) {
                (None | Some('"'), _) if c == escape => {
                    let Some(escaped) = chars.next().filter(|c| *c != '\n') else { continue };
                    let is_literal = quote.is_some() && !"\"$`\\".contains(escaped);
                    self.word
                        .get_or_insert_default()
                        .extend(is_literal.then_some(c).into_iter().chain([escaped]));
                    self.command.text.extend([c, escaped]);
                    continue;
                }
                (None, '"' | '\'') => quote = self.quote(Some(c)),
                (Some(open), _) if c == open => quote = self.quote(None),
                (Some(_), _) => self.push_char(c),
                (None, '(') if nesting > 0 || self.command.text.ends_with(['$', '<', '=', '@']) => {
                    nesting += 1;
                    self.push_char(c);
                }
                (None, _) if nesting > 0 => {
                    nesting -= usize::from(c == ')');
                    self.push_char(c);
                }
                (None, '#') if self.word.is_none() => {
                    while chars.next_if(|c| *c != '\n').is_some() {}
                    continue;
                }
                (None, ' ' | '\t') => self.end_word(),
                // An arrow or a comparison, in text that is no shell's.
                (None, '>') if self.command.text.ends_with(['-', '=']) || chars.peek() == Some(&'=') => {
                    self.push_char(c)
                }
                (None, '>' | '<') => {
                    self.word.take_if(|stream| matches!(stream.as_str(), "1" | "2" | "&" | "*"));
                    self.end_word();
                    self.next_role = if c == '>' { WordRole::Output } else { WordRole::Input };
                }
                (None, '&') if self.command.text.ends_with('>') || chars.peek() == Some(&'>') => {
                    self.push_char(c)
                }
                (None, ';' | '\n' | '&' | '|' | '(' | ')') => {
                    let is_doubled = matches!(c, '&' | '|') && chars.next_if_eq(&c).is_some();
                    self.end_command(c, is_doubled);
                    continue;
                }
                (None, _) => self.push_char(c),
            }
            self.command.text.push(c);
        }
        self.done
    }

    fn push_char(&mut self, c: char) {
        self.word.get_or_insert_default().push(c);
    }

    /// Opens or closes a quote. Quotes make a word even if they are empty.
    fn quote(&mut self, quote: Option<char>) -> Option<char> {
        self.word.get_or_insert_default();
        quote
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        match std::mem::take(&mut self.next_role) {
            WordRole::Argument => self.command.words.push(word),
            WordRole::Output => self.command.writes.push(word),
            WordRole::Input => {}
        }
    }

    fn end_command(&mut self, symbol: char, is_doubled: bool) {
        self.end_word();
        let operator = match (symbol, is_doubled) {
            ('&', true) => Operator::And,
            ('|', true) => Operator::Or,
            ('|', false) => Operator::Pipe,
            ('&', false) => Operator::Background,
            _ => Operator::Next,
        };
        let command = std::mem::take(&mut self.command);
        if !command.words.is_empty() || !command.writes.is_empty() {
            self.done.push(Command {
                text: command.text.trim().into(),
                operator,
                depth: self.depth,
                ..command
            });
        } else if let Some(last) =
            self.done.last_mut().filter(|last| last.depth > self.depth && operator != Operator::Next)
        {
            // The operator follows a closing bracket.
            last.operator = operator;
        }
        self.next_role = WordRole::Argument;
        self.depth = (self.depth + usize::from(symbol == '(')).saturating_sub(usize::from(symbol == ')'));
    }
}
