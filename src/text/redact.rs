//! Masking credentials. Commit hashes and UUIDs are identifiers, not secrets, and stay.

use std::{borrow::Cow, ops::Range, sync::Arc};

use regex::{Regex, RegexBuilder};

use crate::error::{Error, Result};

const MASK: &str = "[REDACTED]";

/// Keys that their issuers made recognisable.
const KEY_SHAPES: &[&str] = &[
    r"sk-(?:ant|proj|or|svcacct|admin)-[\w-]{16,}",
    r"sk-[A-Za-z0-9]{20,}[\w-]*",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    r"whsec_[A-Za-z0-9+/=]{24,}",
    r"gh[pousr]_[A-Za-z0-9]{20,}",
    r"github_pat_\w{22,}",
    r"recap_[0-9a-f]{8}_[0-9a-f]{64}",
    r"glpat-[\w-]{20,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16,}",
    r"AIza[\w-]{30,}",
    r"ya29\.[\w-]{30,}",
    r"GOCSPX-[\w-]{20,}",
    r"(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}",
    r"hooks\.slack\.com/services/[A-Za-z0-9/]{20,}",
    r"(?:hf|npm|gsk|dop_v1|shpat|r8)_[A-Za-z0-9]{30,}",
    r"xai-[A-Za-z0-9]{40,}",
    r"pypi-AgE[\w-]{40,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
];
/// Without its END line, a key that was cut off runs for as long as it looks like one.
const PRIVATE_KEY: &str = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:(?:[\w\s+/=\\:,.]|-\w|→)*-----END [A-Z0-9 ]*-----|(?:(?:\s|\\[nr])*[A-Za-z0-9+/=]{16,})*)";
const AUTHORIZATION: &str =
    r#"(?i:bearer +|authorization\\?["']?: *\\?["']?(?:basic|token) +)([\w.~+/-]{8,}=*)"#;
const URL_PASSWORD: &str = r#"://[\w.%+~-]*:([!$-&(-.0-9:;=@-\[\]-~]+)@[\w\[]"#;
const SECRET_NAME: &str = r"(?i:pass(?:word|wd|phrase)|_pwd|_pass|secret|token|(?:api|access|account|private|secret|signing|encryption)[_-]?key(?:_base)?)";
/// In double or single quotes, also inside a JSON string, or bare.
const ASSIGNED: &str = r#"\\?["']?[ \t]*(?::=|=>|[:=])[ \t]*(?:\\?"((?u:[^"\\\n])+)|'((?u:[^'\n])+)|([!#-&*+\-./0-9:?-Z^_a-z~][!#-&(-+\-./0-9:=?-\[^_a-z~]*))"#;
const FLAG: &str = r"--(?:password|token|api-key|secret) +([!#-&*+./0-9:?-Z^_a-z~][!#-&(-\[\]-~]*)";

#[derive(Clone)]
pub struct Redactor(Arc<[Rule]>);

struct Rule {
    /// Masks its first group that matched, or else the whole match.
    pattern: Regex,
    /// Given the text, where the match starts and where the secret lies.
    confirm: fn(&str, usize, Range<usize>) -> bool,
}

impl Redactor {
    /// The built-in rules, and the operator's patterns.
    pub fn new(patterns: &[String]) -> Result<Self> {
        // ASCII classes keep the patterns on the regex crate's fast path.
        let ascii = |pattern: &str| RegexBuilder::new(&pattern.replace('→', "(?u:→)")).unicode(false).build();
        let mut rules = vec![
            (ascii(PRIVATE_KEY), always as fn(&str, usize, Range<usize>) -> bool),
            (ascii(&KEY_SHAPES.join("|")), starts_a_word),
            (ascii(AUTHORIZATION), is_no_plain_word),
            (ascii(URL_PASSWORD), is_no_reference),
            (ascii(&format!("{SECRET_NAME}{ASSIGNED}")), is_assigned_secret),
            (ascii(FLAG), is_no_plain_word),
        ];
        let own = patterns
            .iter()
            .map(|pattern| pattern.trim_end_matches('\r'))
            .filter(|pattern| !pattern.is_empty());
        rules.extend(own.map(|pattern| (Regex::new(pattern), always as _)));
        let compile = |(pattern, confirm): (Result<Regex, regex::Error>, _)| match pattern {
            Ok(pattern) => Ok(Rule { pattern, confirm }),
            Err(cause) => Err(Error::invalid(format!("RECAP_REDACT_PATTERNS: {cause}"))),
        };
        rules.into_iter().map(compile).collect::<Result<_>>().map(Self)
    }

    pub fn off() -> Self {
        Self(Arc::new([]))
    }

    /// Masks the secrets in `text`, and says how many there were. Masking twice changes nothing.
    pub fn mask(&self, text: &mut String) -> usize {
        let mut secrets: Vec<Range<usize>> = Vec::new();
        for rule in self.0.iter().filter(|rule| rule.pattern.is_match(text)) {
            for found in rule.pattern.captures_iter(text) {
                let whole = found.get_match();
                let secret = found.iter().skip(1).flatten().next().unwrap_or(whole);
                let is_new = !secret.is_empty() && !secret.as_str().starts_with(MASK);
                if is_new && (rule.confirm)(text, whole.start(), secret.range()) {
                    secrets.push(secret.range());
                }
            }
        }
        if secrets.is_empty() {
            return 0;
        }
        secrets.sort_by_key(|secret| secret.start);
        let (mut masked, mut copied, mut count) = (String::with_capacity(text.len()), 0, 0);
        for secret in secrets {
            if secret.start >= copied {
                masked.push_str(&text[copied..secret.start]);
                masked.push_str(MASK);
                count += 1;
            }
            copied = copied.max(secret.end);
        }
        *text = masked + &text[copied..];
        count
    }

    pub fn masked<'a>(&self, text: impl Into<Cow<'a, str>>) -> String {
        let mut text = text.into().into_owned();
        self.mask(&mut text);
        text
    }
}

fn always(_: &str, _: usize, _: Range<usize>) -> bool {
    true
}

/// `task-…` is no key, but one that follows `\n` in a JSON string is.
fn starts_a_word(text: &str, start: usize, _: Range<usize>) -> bool {
    match text.as_bytes()[..start] {
        [.., b'\\', b'n' | b't' | b'r'] | [.., b'%', _, _] | [] => true,
        [.., before] => !before.is_ascii_alphanumeric(),
    }
}

/// `$DB_PASSWORD`, `<password>` and `****` only stand for a secret.
fn is_no_reference(text: &str, _: usize, secret: Range<usize>) -> bool {
    let value = &text[secret];
    let variable = value.strip_prefix('$').is_some_and(|name| {
        name.is_empty()
            || name.starts_with(['{', '('])
            || name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    });
    !variable && !value.starts_with(['<', '{']) && !value.bytes().all(|byte| b"*.x".contains(&byte))
}

/// Tells "Bearer 8f3a…" from "bearer authentication".
fn is_no_plain_word(text: &str, start: usize, secret: Range<usize>) -> bool {
    let word = text[secret.clone()].trim_end_matches('.');
    let is_plain =
        word.len() < 24 && word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    !is_plain && is_no_reference(text, start, secret)
}

/// Source code assigns to the same names: `token = next_token()`, `password: String`.
fn is_assigned_secret(text: &str, start: usize, secret: Range<usize>) -> bool {
    let (lead, value) = (&text[start..secret.start], &text[secret.clone()]);
    let is_password = lead.to_ascii_lowercase().contains("pass") || lead.to_ascii_lowercase().contains("pwd");
    let shortest = if is_password { 4 } else { 8 };
    if value.len() < shortest || !is_no_reference(text, start, secret.clone()) {
        return false;
    }
    if lead.ends_with(['"', '\'']) {
        return is_password || !value.contains(' ');
    }
    let is_code =
        value.contains(['(', '[', ')']) || value.contains("::") || text[secret.end..].starts_with('<');
    let is_name = value
        .trim_end_matches(['.', '?', '!'])
        .bytes()
        .all(|byte| byte.is_ascii_alphabetic() || b"_.&".contains(&byte));
    let is_keyword = matches!(
        value.to_ascii_lowercase().as_str(),
        "null" | "none" | "true" | "false" | "undefined" | "string"
    );
    // `PASSWORD=letters` is a setting; `password = letters` and `password=args.password` are code.
    let is_setting = lead.ends_with('=') && !lead.contains(' ') && !value.contains(['.', '_']);
    let is_passphrase = value.len() >= 16 && value.bytes().all(|byte| byte.is_ascii_alphabetic());
    !is_code && !is_keyword && (!is_name || is_setting || is_passphrase)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(text: &str) -> String {
        Redactor::new(&[]).unwrap().masked(text)
    }

    #[test]
    fn credentials_are_masked_and_their_surroundings_kept() {
        let filler = "a1B2c3D4".repeat(5);
        let cases = [
            (format!("key sk-proj-{filler}, ok"), "key [REDACTED], ok"),
            (format!(r"x\nghp_{filler}"), r"x\n[REDACTED]"),
            (format!("id=AKIA{}", "Q7".repeat(8)), "id=[REDACTED]"),
            (format!("Authorization: Bearer {filler}\nHost: a"), "Authorization: Bearer [REDACTED]\nHost: a"),
            (format!("eyJ{filler}.eyJ{filler}.{filler} expired"), "[REDACTED] expired"),
            (
                format!("-----BEGIN RSA PRIVATE KEY-----\n{filler}\n-----END RSA PRIVATE KEY-----\ndone"),
                "[REDACTED]\ndone",
            ),
            (format!("-----BEGIN PRIVATE KEY-----\n{filler}\n(output cut)"), "[REDACTED]\n(output cut)"),
            ("postgres://app:p@ss!w0rd@db:5432/x".into(), "postgres://app:[REDACTED]@db:5432/x"),
            ("DB_PASSWORD=swordfish make".into(), "DB_PASSWORD=[REDACTED] make"),
            ("password: hunter2".into(), "password: [REDACTED]"),
            (r#"{"password": "two wörds"}"#.into(), r#"{"password": "[REDACTED]"}"#),
            (r#"{\"api_key\":\"abcd1234efgh\"}"#.into(), r#"{\"api_key\":\"[REDACTED]\"}"#),
            ("AWS_SECRET_ACCESS_KEY=wJal/K7MD+bPx9 x".into(), "AWS_SECRET_ACCESS_KEY=[REDACTED] x"),
            ("mysql --password s3cr3t! db".into(), "mysql --password [REDACTED] db"),
        ];
        for (text, expected) in cases {
            assert_eq!(masked(&text), expected);
            assert_eq!(masked(expected), expected, "masking twice");
        }
    }

    #[test]
    fn identifiers_code_and_prose_stay() {
        for text in [
            "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, run 123e4567-e89b-12d3-a456-426614174000",
            "task-0123456789abcdefghijklmnop and max_tokens=40000000",
            "let token = lexer.next_token(); password: String, secret = os.environ[\"S\"]",
            "connect(password=args.password) with PASSWORD=$DB_PASSWORD",
            "Use bearer authentication at https://example.com:8443/a@b",
        ] {
            assert_eq!(masked(text), text);
        }
    }

    #[test]
    fn an_operators_pattern_masks_its_group_or_all_of_it() {
        let redactor = Redactor::new(&[r"ACME-\d{6}".into(), r"pin (\d+)".into()]).unwrap();
        let mut text = "ACME-123456 with pin 4711".to_owned();
        assert_eq!(redactor.mask(&mut text), 2);
        assert_eq!(text, "[REDACTED] with pin [REDACTED]");
    }
}
