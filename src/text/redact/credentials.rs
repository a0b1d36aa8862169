//! The common forms of a credential: keys of known shapes, authorization headers, passwords in
//! URLs, and values assigned to a secret's name.

use std::ops::Range;

use super::rule::{Rule, always};

/// The patterns of API keys that their issuers made recognisable.
pub(super) const KEY_SHAPES: &[&str] = &[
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
/// A PEM private key. Without its END line, a key that was cut off runs for as long as it looks like one.
const PRIVATE_KEY: &str = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:(?:[\w\s+/=\\:,.]|-\w|→)*-----END [A-Z0-9 ]*-----|(?:(?:\s|\\[nr])*[A-Za-z0-9+/=]{16,})*)";
const AUTHORIZATION: &str =
    r#"(?i:bearer +|authorization\\?["']?: *\\?["']?(?:basic|token) +)([\w.~+/-]{8,}=*)"#;
const URL_PASSWORD: &str = r#"://[\w.%+~-]*:([!$-&(-.0-9:;=@-\[\]-~]+)@[\w\[]"#;
pub(super) const SECRET_NAME: &str = r"(?i:pass(?:word|wd|phrase)|_pwd|_pass|secret|token|(?:api|access|account|private|secret|signing|encryption)[_-]?key(?:_base)?)";
/// An assigned value: in double or single quotes, also inside a JSON string, or bare.
const ASSIGNED: &str = r#"\\?["']?[ \t]*(?::=|=>|[:=])[ \t]*(?:\\?"((?u:[^"\\\n])+)|'((?u:[^'\n])+)|([!#-&*+\-./0-9:?-Z^_a-z~][!#-&(-+\-./0-9:=?-\[^_a-z~]*))"#;
const FLAG: &str = r"--(?:password|token|api-key|secret) +([!#-&*+./0-9:?-Z^_a-z~][!#-&(-\[\]-~]*)";

pub(super) fn rules() -> Vec<Rule> {
    vec![
        Rule::ascii(&PRIVATE_KEY.replace('→', "(?u:→)"), always),
        Rule::ascii(&KEY_SHAPES.join("|"), starts_a_word),
        Rule::ascii(AUTHORIZATION, is_not_plain_word),
        Rule::ascii(URL_PASSWORD, is_not_placeholder),
        Rule::ascii(&format!("{SECRET_NAME}{ASSIGNED}"), is_assigned_secret),
        Rule::ascii(FLAG, is_not_plain_word),
    ]
}

/// Whether the match starts a word. `task-…` is no key, but one that follows `\n` in a JSON string is.
fn starts_a_word(text: &str, start: usize, _: Range<usize>) -> bool {
    match text.as_bytes()[..start] {
        [.., b'\\', b'n' | b't' | b'r'] | [.., b'%', _, _] | [] => true,
        [.., before] => !before.is_ascii_alphanumeric(),
    }
}

/// Whether the match is no placeholder. `$DB_PASSWORD`, `<password>` and `****` only stand for a secret.
pub(super) fn is_not_placeholder(text: &str, _: usize, secret: Range<usize>) -> bool {
    let value = &text[secret];
    let variable = value.strip_prefix('$').is_some_and(|name| {
        name.is_empty()
            || name.starts_with(['{', '('])
            || name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    });
    !variable && !value.starts_with(['<', '{']) && !value.bytes().all(|byte| b"*.x".contains(&byte))
}

/// Whether the match is no ordinary word, which tells "Bearer 8f3a…" from "bearer authentication".
fn is_not_plain_word(text: &str, start: usize, secret: Range<usize>) -> bool {
    let word = text[secret.clone()].trim_end_matches('.');
    let is_plain =
        word.len() < 24 && word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    !is_plain && is_not_placeholder(text, start, secret)
}

/// Whether an assigned value is a secret. Source code assigns to the same names: `token = next_token()`,
/// `password: String`.
fn is_assigned_secret(text: &str, start: usize, secret: Range<usize>) -> bool {
    let (lead, value) = (&text[start..secret.start], &text[secret.clone()]);
    let is_password = lead.to_ascii_lowercase().contains("pass") || lead.to_ascii_lowercase().contains("pwd");
    let shortest = if is_password { 4 } else { 8 };
    if value.len() < shortest || !is_not_placeholder(text, start, secret.clone()) {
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
