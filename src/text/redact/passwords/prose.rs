//! Passwords stated in a sentence.

use std::sync::LazyLock;

use regex::Regex;

use super::{Kind, Mention, words};
use crate::text::redact::{
    rule::{ascii, first_group, unicode},
    value,
};

/// A password after its name: "the password for the database is …", "set the password to …", "with password …".
pub(super) fn stated_after<'a>(mention: &Mention<'a>) -> Option<&'a str> {
    static LINK: LazyLock<Regex> = LazyLock::new(|| {
        let word = r"[^ \t\r\n]*[^ \t\r\n.,;:!?]";
        let owner = format!(r"(?: (?:for|of|to|on|at|in|from|i|we|you|they)(?: {word}){{1,5}}?)??");
        let adverbs = "(?: (?:now|still|just|simply|currently|actually|always|probably|literally))?";
        let changed = "(?: is| was| has been| got)?(?: now)? (?:set|reset|changed|updated|defaults) to";
        let verb =
            "is|was|will be|should be|would be|used to be|happens to be|remains|becomes|ist|lautet|es|é";
        unicode(&format!(
            r"^(?i:[*`]*{owner}(?:,(?: [a-z]+){{1,4}},)?(?:{changed}|(?: (?:{verb})|['’]s){adverbs})(?:[:,]?[ \t\r\n]+(?:```[a-z]*\r?\n)?|:)| (?:->|→) | (?:for|of)(?: {word}){{1,5}}?: +| ?[是为為は] ?)"
        ))
    });
    static TO: LazyLock<Regex> = LazyLock::new(|| {
        unicode(r"^[*`]*(?: (?:for|of|on|from)(?: [^ \t\r\n]+){1,4}?)?? (?:back )?(?:to|as):? +")
    });
    static CHANGE: LazyLock<Regex> = LazyLock::new(|| {
        unicode(
            r"(?i-u:\b(?:(?:re)?set(?:ting)?|chang(?:e|ed|ing)|updat(?:e|ed|ing)|rotated?))(?: [^ \n]+){0,4} `?$",
        )
    });
    static USER: LazyLock<Regex> =
        LazyLock::new(|| unicode(r"(?i-u:\b(?:user(?:name)?|login|as)) [^ \n]+(?:,| and| with)(?: the)? $"));
    // These speak of any password: "if the password is weak".
    static CONDITION: LazyLock<Regex> = LazyLock::new(|| {
        ascii(
            r"(?i)\b(?:(?:if|when|whether|unless|until|ensure|sure) (?:[a-z']+ ){0,2}|(?:an?|no|each|every|any) )$",
        )
    });
    if mention.name.starts_with(|c: char| c.is_ascii_digit())
        || mention.name.eq_ignore_ascii_case("pass") && mention.kind != Kind::Password
    {
        return None;
    }
    let line = mention.line();
    let allows_plain = mention.kind == Kind::Password && !CONDITION.is_match(line);
    let linked =
        LINK.find(mention.after).and_then(|link| password_at(&mention.after[link.end()..], allows_plain));
    linked
        .or_else(|| {
            let to = TO.find(mention.after).filter(|_| CHANGE.is_match(line))?;
            password_at(&mention.after[to.end()..], allows_plain)
        })
        .or_else(|| {
            // With no verb between them, the next word is usually a noun: "password reset".
            let next = mention.after.strip_prefix(' ').filter(|_| mention.kind == Kind::Password)?;
            let next = next.trim_start_matches(['-', '–', '—', ' ']);
            let follows_user = USER.is_match(line);
            let password = password_at(next, follows_user)?;
            let is_mixed =
                password.contains(char::is_alphabetic) && password.contains(|c: char| c.is_ascii_digit());
            (follows_user || is_mixed && password.len() >= 6 && mention.after.len() - next.len() <= 5)
                .then_some(password)
        })
}

/// A password before its name: "use … as the password", "… is my password".
pub(super) fn stated_before<'a>(mention: &Mention<'a>) -> Option<&'a str> {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        unicode(
            r#"(?:^|[ \n"])(?:"([^ "\n]+)"|'([^ '\n]+)'|`([^ `\n]+)`|([^ \n"'`]+)) (?:is|as|was) (?:the|my|your|our|his|her|their) (?:[a-zA-Z]+ )?$"#,
        )
    });
    if mention.kind != Kind::Password || !words::ends_a_clause(mention.after) {
        return None;
    }
    let found = first_group(&VALUE, mention.before)?;
    let password = found.as_str();
    let is_quoted = !mention.before[found.end()..].starts_with(' ');
    (words::is_unmistakable(password) || is_quoted && words::is_plain_password(password)).then_some(password)
}

/// The password at the start of `text`, if that is what is there.
fn password_at(text: &str, allows_plain: bool) -> Option<&str> {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
        unicode(r#"^\**(?:"([^"\n]+)"|'([^'\n]+)'|`([^`\n]+)`|[“‘„]([^”’“\n]+)[”’“]|\*\*([^*\n]+)\*\*)"#)
    });
    static BARE: LazyLock<Regex> =
        LazyLock::new(|| unicode(r#"^[[!-~À-ԯ]--["'`\\]]*[[!-~À-ԯ]--["'`\\.,;:?)}\]]]"#));
    static WORDS: LazyLock<Regex> = LazyLock::new(|| ascii("^[a-z]+(?: [a-z]+)+"));
    if let Some(quoted) = first_group(&QUOTED, text).map(|found| found.as_str()) {
        let is_plain = if quoted.contains(' ') {
            quoted.starts_with(char::is_alphanumeric)
                && value::is_setting(quoted)
                && !words::is_sentence(quoted)
        } else {
            quoted == "secret" || words::is_plain_password(quoted)
        };
        return (words::is_unmistakable(quoted) || allows_plain && is_plain).then_some(quoted);
    }
    let ends_a_clause = |value: &str| words::ends_a_clause(&text[value.len()..]);
    let word = BARE.find(text)?.as_str();
    if words::is_unmistakable(word) {
        // A number may be a length: "1024 bytes".
        return (word.contains(char::is_alphabetic) || ends_a_clause(word)).then_some(word);
    }
    if !allows_plain {
        return None;
    }
    let phrase = WORDS.find(text).map(|found| found.as_str()).filter(|phrase| words::is_passphrase(phrase));
    let word = word.trim_end_matches('!');
    phrase
        .or_else(|| words::is_plain_password_in_prose(word).then_some(word))
        .filter(|value| ends_a_clause(value))
}
