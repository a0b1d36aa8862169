//! Passwords that only their context gives away. Each mention of a password is found first, and the
//! text around it is then read as a connection string, code, configuration and prose.

mod code;
mod config;
mod prose;
#[cfg(test)]
mod tests;
mod words;

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    rule::{ascii, range_of, unicode},
    value,
};

/// How much is read on each side of a name. The limit keeps the work linear in the text's length.
const MAX_CONTEXT_BYTES: usize = 400;

/// A name for a password, and the text around it.
struct Mention<'a> {
    before: &'a str,
    /// The whole identifier: `spring.datasource.password`, `setPassword`, `--db-password`.
    name: &'a str,
    after: &'a str,
    kind: Kind,
}

/// What kind of secret a name is for.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Password,
    /// Perhaps a password. `pass`, `pw` and `pwd` have other meanings, and the word lists are only English. So
    /// after these and foreign names, a plain word is not taken for a password.
    Uncertain,
    /// An API key or a token. It appears in the same places, but a machine made it.
    Key,
}

impl<'a> Mention<'a> {
    /// The mention around `word`, the range of a word for password. `None` if it is part of another, as in
    /// `bypass`.
    fn at(text: &'a str, word: Range<usize>) -> Option<Self> {
        static OWNER: LazyLock<Regex> = LazyLock::new(|| {
            ascii(
                r"(?i)(?:db|database|sql|pg|postgres|redis|mongo|rabbit(?:mq)?|smtp|mail|ftp|ssh|ldap|wifi|proxy|admin|root|user|login|auth|default|store)[_.-]?$",
            )
        });
        static USER_BEFORE: LazyLock<Regex> = LazyLock::new(|| {
            unicode(r#"(?i)(?:user(?:name)?|login|uid)["']? *[:=] *[^ \n]+[ \t\r\n,/+0-9→"'$]*$"#)
        });
        let from = text.ceil_char_boundary(word.start.saturating_sub(MAX_CONTEXT_BYTES));
        let to = text.floor_char_boundary(word.end + MAX_CONTEXT_BYTES);
        let before =
            text[from..word.start].trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_.-".contains(c));
        let start = from + before.len();
        let prefix = &text[start..word.start];
        let found = &text[word.clone()];
        let lowercase = found.to_ascii_lowercase();
        let kind = if ["password", "passwd", "passphrase", "passcode"]
            .iter()
            .any(|full| lowercase.starts_with(full))
        {
            Kind::Password
        } else if ["key", "token"].iter().any(|end| lowercase.ends_with(end)) {
            Kind::Key
        } else if !["pass", "pw", "pwd"].contains(&&*lowercase) {
            Kind::Uncertain
        } else if OWNER.is_match(prefix) || prefix == "require" || USER_BEFORE.is_match(before) {
            Kind::Password
        } else {
            let is_hump = found.starts_with('P') && prefix.ends_with(|c: char| c.is_ascii_lowercase());
            // Test runners print `PASS: test_1`.
            if found == "PASS"
                && text[word.end..].starts_with([':', ' '])
                && !text[word.end..].starts_with(" =")
                || prefix.ends_with(|c: char| c.is_ascii_alphabetic()) && !is_hump
            {
                return None;
            }
            Kind::Uncertain
        };
        Some(Self { before, name: &text[start..word.end], after: &text[word.end..to], kind })
    }

    /// The text before the name on its line.
    fn line(&self) -> &'a str {
        self.before.rsplit('\n').next().unwrap_or_default()
    }
}

pub(super) fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    for mention in names(text).filter_map(|word| Mention::at(text, word)) {
        let password = config::in_connection_string(&mention)
            .or_else(|| code::literal(&mention))
            .or_else(|| code::literal_with_quote(&mention))
            .or_else(|| config::setting(&mention))
            .or_else(|| config::argument(&mention))
            .or_else(|| config::piped(&mention))
            .or_else(|| prose::stated_after(&mention))
            .or_else(|| prose::stated_before(&mention))
            .filter(|found| mention.kind != Kind::Key || found.len() >= 12 && value::is_key(found));
        secrets.extend(password.map(|password| range_of(text, password)));
    }
    secrets.extend(code::positional_arguments(text).map(|password| range_of(text, password)));
}

/// Where `text` has a word for a password or a key.
fn names(text: &str) -> impl Iterator<Item = Range<usize>> {
    // A few literals are found several times as fast as the whole pattern.
    static START: LazyLock<Regex> = LazyLock::new(|| {
        unicode(
            "[pP]ass|PASS|[pP]wd|PWD|(?:pw|Pw|PW)[ :=\"']|api[ _kK-]|ApiK|API[ _K]|[sS]ecret|SECRET|\
            Kennw|[cC]ontrase|senha|密码|密碼|パスワ",
        )
    });
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let suffix = "_?(?:[0-9]|confirm(?:ation)?|plain(?:text)?|str(?:ing)?|value|prod|dev|test|staging)|\
            _(?:admin|root|db|for_[a-z]+)";
        let english = format!("pass(?:word|wd|phrase|code)(?:{suffix})?|pass|pwd?");
        let key = "api[ _-]?(?:key|token)|secret[ _-]?key";
        let foreign = "passwort|kennwort|contrase(?:n|(?u:ñ))a|senha";
        unicode(&format!(r"^(?:(?i-u:{english}|{key}|{foreign})\b|密码|密碼|パスワード)"))
    });
    START.find_iter(text).filter_map(|start| {
        let name = NAME.find(&text[start.start()..])?;
        Some(start.start()..start.start() + name.end())
    })
}
