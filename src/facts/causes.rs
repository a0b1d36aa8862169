//! Grouping failed calls by cause: a tool, and its message without what varies from call to call.

use serde::{Deserialize, Serialize};

use crate::text::identifiers::{self, Kind};

/// The limit on one session's causes. The failures of further ones count under their tool alone.
const MAX_CAUSES: usize = 100;
const WILDCARD: &str = "…";

/// A group of failed calls with the same tool and message template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    /// The tool, a colon and the message.
    pub key: String,
    tool_bytes: usize,
    pub calls: usize,
    /// The turn of the latest call.
    pub turn: usize,
}

impl Cause {
    pub fn tool(&self) -> &str {
        self.key.get(..self.tool_bytes).unwrap_or_default()
    }

    pub fn message(&self) -> &str {
        self.key.get(self.tool_bytes + 2..).unwrap_or_default()
    }
}

/// The causes of one session's failed calls.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Causes {
    pub list: Vec<Cause>,
    /// The key that was counted last.
    last: String,
}

impl Causes {
    pub fn add(&mut self, turn: usize, tool: &str, message: &str, arguments: &str) {
        let mut key = format!("{tool}: {}", template(message, arguments));
        if self.list.len() >= MAX_CAUSES && self.list.iter().all(|cause| cause.key != key) {
            key = format!("{tool}: {WILDCARD}");
        }
        match self.list.iter_mut().find(|cause| cause.key == key) {
            Some(cause) => (cause.calls, cause.turn) = (cause.calls + 1, turn),
            None => self.list.push(Cause { key: key.clone(), tool_bytes: tool.len(), calls: 1, turn }),
        }
        self.last = key;
    }

    pub fn remove_last(&mut self) {
        self.list.iter_mut().filter(|cause| cause.key == self.last).for_each(|cause| cause.calls -= 1);
        self.list.retain(|cause| cause.calls > 0);
    }
}

/// `message` with a gap for each run of words that vary: those with a digit, paths and addresses, what is quoted, and
/// the names that the call's `arguments` gave. The number of an exit code or a status tells causes apart, and stays.
fn template(message: &str, arguments: &str) -> String {
    let words: Vec<_> = message.split_whitespace().collect();
    let bare = |at: usize| words.get(at).map_or("", |word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    let mut kept = Vec::<String>::new();
    let mut open_quote = None;
    for (at, word) in words.iter().enumerate() {
        let has_digit = |at| bare(at).contains(|c: char| c.is_ascii_digit());
        let before = at.checked_sub(1).map_or(String::new(), |before| bare(before).to_lowercase());
        let is_code = bare(at).len() <= 3 && ["code", "status", "http", "errno"].contains(&&*before)
            || word.starts_with("error[");
        let is_month = (has_digit(at + 1) || at > 0 && has_digit(at - 1))
            && bare(at).starts_with(char::is_uppercase)
            && ["%B", "%b"].iter().any(|format| jiff::fmt::strtime::parse(format, bare(at)).is_ok());
        let is_given = at > 0
            && bare(at).contains(|c: char| c.is_uppercase() || c == '_')
            && ['"', ' '].iter().any(|edge| {
                arguments.contains(&format!("\"{}{edge}", bare(at)))
                    || arguments.contains(&format!("{edge}{}\"", bare(at)))
            })
            && !arguments.contains(&format!("\"{}\":", bare(at)));
        let is_address = identifiers::find(word)
            .any(|found| matches!(found.kind, Kind::Path | Kind::File | Kind::Url | Kind::Email));
        open_quote =
            open_quote.or(word.trim_start_matches(['(', '[']).chars().next().filter(|c| "'\"`".contains(*c)));
        let varies = open_quote.is_some() || has_digit(at) && !is_code || is_month || is_given || is_address;
        let end = word.trim_end_matches([',', '.', ':', ';', ')', ']']);
        open_quote.take_if(|quote| end.ends_with(*quote));
        match varies {
            true => {
                kept.pop_if(|last| last.starts_with(WILDCARD));
                kept.push(format!("{WILDCARD}{}", word[end.len()..].trim_matches(['.', ')', ']'])));
            }
            false => kept.push((*word).into()),
        }
    }
    kept.join(" ").trim_end_matches('.').into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_varies_is_left_out_and_what_tells_a_cause_stays() {
        let arguments = r#"{"booking":"NTIRXF","name":"Mia Holm","seat_class":"economy"}"#;
        for (message, template) in [
            ("ferry F12 is full on 2026-05-13.", "ferry … is full on …"),
            ("ferry F9 is full on May 3, 2026", "ferry … is full on …"),
            ("the total is $1,203.50, but 833 was paid", "the total is …, but … was paid"),
            ("booking NTIRXF of Mia Holm not found", "booking … of … not found"),
            ("unknown seat_class in economy", "unknown seat_class in economy"),
            ("ENOENT: no such file, open '/srv/a b.txt' again", "ENOENT: no such file, open … again"),
            ("src/db.rs:12:5: undefined: pool", "…: undefined: pool"),
            ("Exit code 127", "Exit code 127"),
            ("HTTP 404 from https://example.com/a", "HTTP 404 from …"),
            ("can't reach ann@example.com", "can't reach …"),
        ] {
            assert_eq!(super::template(message, arguments), template);
        }
    }
}
