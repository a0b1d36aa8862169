//! Finding the `tools.NAME(LITERAL)` calls in a JavaScript program, without running it.

use std::collections::HashMap;

use serde_json::{Map, Value};

const MAX_NESTING: usize = 16;
/// Constants may double each other, so all their uses together are limited to this multiple of the source.
const MAX_EXPANSION: usize = 4;

/// A JavaScript token.
#[derive(Debug, PartialEq)]
enum Token<'s> {
    Word(&'s str),
    Text(String),
    Punct(char),
    /// A regular expression, or a template with a value in it.
    Opaque,
}

/// A call to a tool whose argument is written out in the program.
pub(in crate::events) struct LiteralCall {
    pub tool: String,
    /// The argument. An object lacks the fields that are computed.
    pub argument: Value,
}

/// The calls that the program is sure to make unless it fails: none in a block, a function or a condition.
pub(in crate::events) fn calls(source: &str) -> Vec<LiteralCall> {
    let tokens = tokens(source);
    let mut parser =
        Parser { tokens: &tokens, at: 0, constants: HashMap::new(), budget: MAX_EXPANSION * source.len() };
    let mut calls = Vec::new();
    let mut braces = 0_usize;
    let mut brackets = 0_usize;
    let mut is_conditional = false;
    for at in 0..tokens.len() {
        let is_outermost = braces + brackets == 0;
        match &tokens[at..] {
            [Token::Punct('{'), ..] => braces += 1,
            [Token::Punct('}'), ..] => braces = braces.saturating_sub(1),
            [Token::Punct('(' | '['), ..] => brackets += 1,
            [Token::Punct(')' | ']'), ..] => brackets = brackets.saturating_sub(1),
            [Token::Punct(';'), ..] if is_outermost => is_conditional = false,
            [Token::Word("const"), Token::Word(name), Token::Punct('='), ..] if is_outermost => {
                is_conditional = false;
                if let Some(value) = parser.value_at(at + 3) {
                    parser.constants.insert(name, value);
                }
            }
            [Token::Word("const" | "let" | "var"), ..] if is_outermost => is_conditional = false,
            [Token::Word("if" | "else" | "for" | "while") | Token::Punct('?' | '&' | '|'), ..]
            | [Token::Punct('='), Token::Punct('>'), ..] => is_conditional = true,
            [Token::Word("tools"), Token::Punct('.'), Token::Word(tool), Token::Punct('('), ..]
                if braces == 0 && !is_conditional =>
            {
                calls.extend(
                    parser.value_at(at + 4).map(|argument| LiteralCall { tool: (*tool).into(), argument }),
                );
            }
            _ => {}
        }
    }
    calls
}

fn tokens(mut rest: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    while let Some(c) = rest.chars().next() {
        let after = |end: &str| rest[2..].split_once(end).map_or("", |(_, after)| after);
        rest = match c {
            _ if c.is_whitespace() => rest.trim_start(),
            '/' if rest.starts_with("//") => after("\n"),
            '/' if rest.starts_with("/*") => after("*/"),
            '/' if !matches!(tokens.last(), Some(Token::Word(_) | Token::Punct(')' | ']'))) => {
                tokens.push(Token::Opaque);
                quoted(rest).rest
            }
            '"' | '\'' | '`' => {
                let Quoted { inner, rest } = quoted(rest);
                let is_raw =
                    tokens.ends_with(&[Token::Word("String"), Token::Punct('.'), Token::Word("raw")]);
                tokens.truncate(tokens.len() - if is_raw { 3 } else { 0 });
                tokens.push(match c {
                    '`' if inner.replace(r"\$", "").contains("${") => Token::Opaque,
                    _ if is_raw => Token::Text(inner.into()),
                    _ => Token::Text(unescaped(inner)),
                });
                rest
            }
            _ if is_in_word(c) => {
                let (word, rest) = rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()));
                tokens.push(Token::Word(word));
                rest
            }
            _ => {
                tokens.push(Token::Punct(c));
                &rest[c.len_utf8()..]
            }
        };
    }
    tokens
}

/// A string without its quotes, and the text after it.
#[derive(Default)]
struct Quoted<'s> {
    inner: &'s str,
    rest: &'s str,
}

/// Splits off the string that `text` starts with. Its first character is the quote.
fn quoted(text: &str) -> Quoted<'_> {
    let mark = text.as_bytes()[0];
    let mut is_escaped = false;
    let length = text.bytes().skip(1).position(|byte| {
        let closes = byte == mark && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    length.map(|length| Quoted { inner: &text[1..=length], rest: &text[length + 2..] }).unwrap_or_default()
}

fn unescaped(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        plain.extend(match (c == '\\').then(|| chars.next()).flatten() {
            None => Some(c),
            Some('n') => Some('\n'),
            Some('t') => Some('\t'),
            Some('r' | '\n') => None,
            Some('u') => u32::from_str_radix(&chars.by_ref().take(4).collect::<String>(), 16)
                .ok()
                .and_then(char::from_u32),
            escaped => escaped,
        });
    }
    plain
}

/// Evaluates literal expressions into JSON.
struct Parser<'t> {
    tokens: &'t [Token<'t>],
    at: usize,
    constants: HashMap<&'t str, Value>,
    /// How many more tokens and bytes of constants may be read.
    budget: usize,
}

impl<'t> Parser<'t> {
    fn value_at(&mut self, at: usize) -> Option<Value> {
        self.at = at;
        self.value(0)
    }

    fn next(&mut self) -> Option<&'t Token<'t>> {
        (self.at, self.budget) = (self.at + 1, self.budget.checked_sub(1)?);
        self.tokens.get(self.at - 1)
    }

    fn skip(&mut self, expected: &[Token]) -> bool {
        let is_there = self.tokens.get(self.at..).is_some_and(|rest| rest.starts_with(expected));
        self.at += if is_there { expected.len() } else { 0 };
        is_there
    }

    /// Parses an expression; `None` unless all of the expression is literal.
    fn value(&mut self, depth: usize) -> Option<Value> {
        let mut value = self.operand(depth)?;
        while self.skip(&[Token::Punct('+')]) {
            let Value::String(text) = &mut value else { return None };
            text.push_str(self.operand(depth)?.as_str()?);
        }
        let ends = matches!(
            self.tokens.get(self.at),
            None | Some(Token::Word(_) | Token::Punct(',' | ';' | ')' | ']' | '}'))
        );
        ends.then_some(value)
    }

    fn operand(&mut self, depth: usize) -> Option<Value> {
        match self.next().filter(|_| depth < MAX_NESTING)? {
            Token::Text(text) => Some(text.as_str().into()),
            Token::Word(word) => serde_json::from_str(word).ok().or_else(|| self.constant(word)),
            Token::Punct('[') => self.list(depth + 1),
            Token::Punct('{') => self.object(depth + 1),
            _ => None,
        }
    }

    fn constant(&mut self, name: &str) -> Option<Value> {
        let value = self.constants.get(name).filter(|_| self.budget > 0)?;
        let size = value.as_str().map_or_else(|| value.to_string().len(), str::len);
        self.budget = self.budget.saturating_sub(size);
        // Nesting must not add up from one constant to the next.
        Some(value.clone()).filter(|value| value.is_string() || size < 2000)
    }

    fn list(&mut self, depth: usize) -> Option<Value> {
        let mut items = Vec::new();
        while !self.skip(&[Token::Punct(']')]) {
            items.push(self.value(depth)?);
            self.skip(&[Token::Punct(',')]);
        }
        if !self.skip(&[Token::Punct('.'), Token::Word("join"), Token::Punct('(')]) {
            return Some(items.into());
        }
        let separator = self.value(depth).filter(|_| self.skip(&[Token::Punct(')')]))?;
        let separator = separator.as_str().filter(|separator| separator.len() < 8)?;
        let texts = items.iter().map(Value::as_str);
        Some(texts.collect::<Option<Vec<_>>>()?.join(separator).into())
    }

    fn object(&mut self, depth: usize) -> Option<Value> {
        let mut fields = Map::new();
        while !self.skip(&[Token::Punct('}')]) {
            let key = match self.next()? {
                Token::Word(key) => *key,
                Token::Text(key) => key,
                _ => return None,
            };
            let start = self.at;
            match if self.skip(&[Token::Punct(':')]) { self.value(depth) } else { self.constant(key) } {
                Some(value) => drop(fields.insert(key.into(), value)),
                // Without its folder, a command would be taken to run in the session's.
                None if key == "workdir" => return None,
                None => self.skip_expression(start)?,
            }
            self.skip(&[Token::Punct(',')]);
        }
        Some(fields.into())
    }

    /// Skips to the comma or brace that ends the field which begins at `start`.
    fn skip_expression(&mut self, start: usize) -> Option<()> {
        let mut open = 0_usize;
        self.at = start;
        while open > 0 || !matches!(self.tokens.get(self.at)?, Token::Punct(',' | '}')) {
            match self.next()? {
                Token::Punct('(' | '[' | '{') => open += 1,
                Token::Punct(')' | ']' | '}') => open = open.checked_sub(1)?,
                _ => {}
            }
        }
        Some(())
    }
}
