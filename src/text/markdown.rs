//! Escaping stored text for a Markdown document, which that text must not break or steer.

use std::collections::HashSet;

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::single_line;

/// How often HTML is escaped, since escaping can uncover more of it. Text that still has some then goes in a code
/// block.
const MAX_ROUNDS: usize = 3;

/// Replaces the control characters that would steer a terminal.
fn printable(text: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control() && !"\n\t".contains(c)
            || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n").replace('\r', "\n").replace(is_unsafe, "\u{fffd}")
}

/// Escapes `text` as one line, to stand after other words. Only what is in backticks keeps a meaning, as code.
pub fn inline(text: &str) -> String {
    let text = printable(&single_line(text));
    let pieces: Vec<_> = text.split('`').collect();
    if pieces.len() % 2 == 0 || text.contains("``") {
        return escape_line(&text);
    }
    let shown =
        |(at, piece): (usize, &&str)| if at % 2 == 0 { escape_line(piece) } else { format!("`{piece}`") };
    pieces.iter().enumerate().map(shown).collect()
}

/// Escapes one character. `<` becomes an entity, since not every renderer takes a backslash before it.
fn escape_char(c: char) -> String {
    if c == '<' { "&lt;".into() } else { format!("\\{c}") }
}

/// Escapes each character of `line` that could be markup.
fn escape_line(line: &str) -> String {
    let mut result = String::new();
    let mut before = None;
    let mut rest = line.chars().peekable();
    while let Some(c) = rest.next() {
        let is_in_word =
            before.is_some_and(char::is_alphanumeric) && rest.peek().is_some_and(|it| it.is_alphanumeric());
        let is_markup = match c {
            '_' => !is_in_word,
            '&' => rest.peek().is_some_and(|it| !it.is_whitespace()),
            '#' => rest.peek().is_none(),
            _ => r"\`*[]<~|".contains(c),
        };
        if is_markup {
            result += &escape_char(c);
        } else {
            result.push(c);
        }
        before = Some(c);
    }
    result
}

/// A code block, whose fence is longer than any in `text`.
pub fn code_block(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}text\n{}\n{fence}\n", printable(text).trim_end_matches('\n'))
}

/// Shows what a person typed as it was typed: in a blockquote, or in a code block if it is laid out.
pub fn user_text(text: &str) -> String {
    let text = printable(text);
    if text.contains("```") || text.lines().any(|line| line.starts_with(char::is_whitespace)) {
        return code_block(&text);
    }
    let line = |line: &str| {
        let line = escape_line(line.trim_end());
        let digits = line.bytes().take_while(u8::is_ascii_digit).count();
        let opens_block =
            line[digits..].starts_with(if digits > 0 { &['.', ')'][..] } else { &['#', '>', '-', '+', '='] });
        let line = if opens_block { format!("{}\\{}", &line[..digits], &line[digits..]) } else { line };
        if line.is_empty() { ">\n".into() } else { format!("> {line}  \n") }
    };
    text.lines().map(line).collect()
}

/// Puts a model's own Markdown in a blockquote, which ends whatever it leaves open. HTML and images in it become
/// text.
pub fn blockquote(markdown: &str) -> String {
    let mut text: String = printable(markdown)
        .lines()
        .map(|line| format!("> {line}").trim_end_matches(' ').to_owned() + "\n")
        .collect();
    for _ in 0..MAX_ROUNDS {
        let mut marks = HashSet::new();
        for (event, range) in Parser::new_ext(&text, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Html(_) | Event::InlineHtml(_) => {
                    marks.extend(text[range.clone()].match_indices('<').map(|(at, _)| range.start + at));
                }
                Event::Start(Tag::Image { .. }) => marks.extend([range.start]),
                _ => {}
            }
        }
        if marks.is_empty() {
            return text;
        }
        let shown = |(at, c): (usize, char)| if marks.contains(&at) { escape_char(c) } else { c.into() };
        text = text.char_indices().map(shown).collect();
    }
    code_block(markdown)
}

/// A `<details>` element that hides `body` under `summary`, which is plain text.
pub fn collapsed(summary: &str, body: &str) -> String {
    let summary =
        printable(&single_line(summary)).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<details><summary>{summary}</summary>\n\n{body}\n</details>\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const HOSTILE: &str = r"(```|````|~~~|`|\n|\n\n|    |\t|<b>|</details>|<!--|!\[a\]\(u\)|# |- |1\. |> |===|\\|\*|__|&amp;|\||word| ){0,14}";

    /// The words that a reader sees, if the document has no HTML and no image, and its last heading still is one.
    fn rendered(piece: &str) -> Option<String> {
        let document = format!("{piece}\n## End\n");
        let events: Vec<_> =
            Parser::new_ext(&document, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).collect();
        let [body @ .., Event::Start(Tag::Heading { .. }), _, Event::End(pulldown_cmark::TagEnd::Heading(_))] =
            &events[..]
        else {
            return None;
        };
        let words = |event: &Event| match event {
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => None,
            Event::Text(text) | Event::Code(text) => Some(text.split_whitespace().collect::<String>()),
            _ => Some(String::new()),
        };
        body.iter().map(words).collect()
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 3000, ..crate::seeded() })]
        #[test]
        fn no_text_breaks_out_and_what_was_typed_is_read_as_typed(text in HOSTILE) {
            let words: String = text.split_whitespace().collect();
            prop_assert_eq!(rendered(&user_text(&text)), Some(words.clone()));
            prop_assert_eq!(rendered(&code_block(&text)), Some(words.clone()));
            let line = rendered(&format!("- x{}\n", inline(&text))).map(|line| line.replace('`', ""));
            prop_assert_eq!(line, Some(format!("x{}", words.replace('`', ""))));
            prop_assert!(rendered(&blockquote(&text)).is_some(), "{}", blockquote(&text));
        }
    }
}
