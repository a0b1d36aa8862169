//! Passwords without quotes: in settings, connection strings and command lines.

use std::sync::LazyLock;

use regex::Regex;

use super::{Kind, Mention, words};
use crate::text::redact::{
    MASK,
    rule::{ascii, first_group, unicode},
    value,
};

/// The password in `Uid=ann;Pwd=…;`, `?user=ann&password=…` and `host=db password=…`. The separator before the
/// name says where the value ends, so any value counts, and one that is masked in part is masked whole.
pub(super) fn in_connection_string<'a>(mention: &Mention<'a>) -> Option<&'a str> {
    static OTHER_KEY: LazyLock<Regex> = LazyLock::new(|| {
        ascii(
            r#"(?i)(?:^|[;?&"' :])(?:server|host|hostaddr|data source|dsn|driver|database|dbname|uid|user|user id|username|port) ?=|jdbc:"#,
        )
    });
    static TO_SEMICOLON: LazyLock<Regex> = LazyLock::new(|| {
        unicode(
            r#"^ ?= ?(?:\{((?:[^}\n]|\}\})+)\}|([^ ;"'`{\r\n][^;"`=\r\n]*);|([^ ;"'`{\r\n][^ ;"`\r\n]*[^ ;"'`\r\n.,)]))"#,
        )
    });
    static TO_AMPERSAND: LazyLock<Regex> =
        LazyLock::new(|| unicode(r#"^=([^ \t\r\n&"'`<>]*[^ \t\r\n&"'`<>.,;)])"#));
    static TO_SPACE: LazyLock<Regex> =
        LazyLock::new(|| unicode(r#"^=([^ \t\r\n"'`]*[^ \t\r\n"'`.,;)])(?:$|[ \t\r\n"'`])"#));
    if !mention.after.trim_start_matches(' ').starts_with('=') || mention.name.contains(['_', '.', '-']) {
        return None;
    }
    let line = mention.line();
    let rest = mention.after.lines().next()?;
    let is_odbc = mention.name == "Pwd" && rest.starts_with('=');
    if !is_odbc && !OTHER_KEY.is_match(line) && !OTHER_KEY.is_match(rest) {
        return None;
    }
    let is_tight = rest.starts_with('=');
    let pattern = match line.as_bytes() {
        _ if is_odbc => &TO_SEMICOLON,
        [.., b';'] => &TO_SEMICOLON,
        [.., b';', b' '] if is_tight => &TO_SEMICOLON,
        [.., b'?' | b'&'] => &TO_AMPERSAND,
        [.., b'"' | b'\''] if is_tight && rest.contains(';') => &TO_SEMICOLON,
        // Keyword arguments have commas.
        [.., last, b' '] if !b", (".contains(last) => &TO_SPACE,
        _ => return None,
    };
    let password = first_group(pattern, rest)?.as_str();
    let is_password = if password.contains(MASK) {
        !password.contains([',', '<'])
    } else {
        value::is_literal(password)
            && !words::is_reference(password)
            && !password.starts_with(['/', '%'])
            && password.len() >= 3
            && (value::is_setting(password)
                || !password.ends_with([')', ']']) && !password.contains(['(', '[']))
    };
    is_password.then_some(password)
}

/// The password in `password: swordfish` and `password = swordfish`.
pub(super) fn setting<'a>(mention: &Mention<'a>) -> Option<&'a str> {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        unicode(
            r#"^["']?[ \t]*(?::[ \t]*|=[ \t]*|: *(?:[|>]-?)?\r?\n[ \t]*)([^ \t\r\n"'`:=|>][^ \t\r\n"'`]*)"#,
        )
    });
    static WORDS: LazyLock<Regex> = LazyLock::new(|| unicode(r#"^([a-z]+(?: [a-z]+)+) *(?:$|[\r\n"])"#));
    static CODE_BEFORE: LazyLock<Regex> = LazyLock::new(|| {
        ascii(
            r"(?:\b(?:let|mut|var|val|const|final|pub|private|public|readonly|[sS]tring|if|while|return|case|param) +|[$@])$",
        )
    });
    // These hold a flag, a function or another variable.
    static CODE_NAME: LazyLock<Regex> = LazyLock::new(|| {
        ascii(
            r"^(?:self|this|cls)\.|^(?i:is|has|show|hide|use|ask|prompt|allow|require|need|forgot|reset|change|check|verify|validate|get|set|on|handle|hash)(?:[_-]|[A-Z])",
        )
    });
    let found = first_group(&VALUE, mention.after)?;
    let separator = &mention.after[..found.start()];
    let line = mention.line();
    // `--pass: #16a34a` is a variable of a style sheet.
    let is_style = mention.name.starts_with("--") && separator.starts_with(':');
    if is_style || CODE_BEFORE.is_match(line) || CODE_NAME.is_match(mention.name) {
        return None;
    }
    let indent = line
        .trim_end_matches("export ")
        .trim_end_matches(|c: char| c.is_ascii_digit() || " \t→+-#".contains(c));
    let remainder = mention.after[found.end()..].trim_start_matches([' ', '\t']);
    let starts_line = indent.is_empty() || indent.ends_with('"');
    let fills_line = starts_line && (remainder.is_empty() || remainder.starts_with(['\r', '\n', '#', '"']));

    let password = found.as_str().trim_end_matches(['.', ',', ';', ')', '}', '?']);
    let rest = &mention.after[found.start() + password.len()..];
    // On the next line there may as well be another setting, or the program's answer.
    if separator.contains('\n') && !separator.contains(['|', '>']) {
        let is_alone = remainder.is_empty() || remainder.starts_with(['\r', '\n', '"']);
        return (is_alone
            && !found.as_str().contains([':', '='])
            && words::is_unmistakable(password)
            && value::is_key(password))
        .then_some(password);
    }
    if let Some(tail) = password.strip_prefix(MASK) {
        let is_cut_short =
            tail.contains(|c: char| c.is_ascii_alphanumeric()) && !tail.contains(['=', '<', '\\', ':']);
        return (fills_line && is_cut_short).then_some(password);
    }
    if words::is_unmistakable(password) {
        let is_word = password.contains(char::is_alphabetic) && password.len() >= 6;
        return (words::ends_a_clause(rest) && (is_word || mention.kind == Kind::Password))
            .then_some(password);
    }
    if mention.kind != Kind::Password {
        return None;
    }
    if let Some(phrase) = first_group(&WORDS, &mention.after[found.start()..])
        && words::is_passphrase(phrase.as_str())
    {
        return Some(phrase.as_str());
    }
    let is_assignment = separator.contains(" =");
    let is_compound = password.contains('_') || password.chars().skip(1).any(char::is_uppercase);
    let is_password = if fills_line && password == found.as_str() {
        // `secret` is a variable in code, and a common password in configuration.
        !is_assignment && password == "secret"
            || words::is_plain_password(password) && !(is_assignment && is_compound)
    } else {
        let is_statement = rest.starts_with(';') || is_assignment && rest.starts_with([',', ')']);
        !is_compound
            && !is_statement
            && words::is_plain_password_in_prose(password)
            && words::ends_a_clause(rest)
    };
    (is_password && !is_declared(password, mention.before)).then_some(password)
}

/// Whether the code `before` has `word` as a parameter, or assigns to it.
fn is_declared(word: &str, before: &str) -> bool {
    before.match_indices(word).any(|(start, _)| {
        let (left, right) = (&before[..start], &before[start + word.len()..]);
        let is_parameter =
            (left.ends_with('(') || left.ends_with(", ")) && right.starts_with([',', ')', ':']);
        let is_assigned = right.starts_with(" = ") || right.starts_with(" := ");
        is_parameter || is_assigned && !left.ends_with(|c: char| c.is_alphanumeric() || c == '_')
    })
}

/// The password in `echo ann:swordfish | chpasswd`.
pub(super) fn piped<'a>(mention: &Mention<'a>) -> Option<&'a str> {
    static VALUE: LazyLock<Regex> =
        LazyLock::new(|| unicode(r#"echo +["']?[^ :\n]+:([^\n"'|]*[^ \n"'|])["']? *\| *(?:sudo )?$"#));
    if mention.name != "chpasswd" {
        return None;
    }
    Some(first_group(&VALUE, mention.before)?.as_str()).filter(|password| value::is_literal(password))
}

/// The password in `--password swordfish`, a Dockerfile's `ENV DB_PASSWORD swordfish` and Redis's `requirepass
/// swordfish`.
pub(super) fn argument<'a>(mention: &Mention<'a>) -> Option<&'a str> {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| unicode(r#"^(?: |["'], ?["'])([^ \t\r\n"'`;,)]+)"#));
    // A help text goes on: `--password overrides the file`.
    static SENTENCE: LazyLock<Regex> = LazyLock::new(|| ascii(r"^(?: (?:the|an?|of|is|your)\b|  +[a-zA-Z])"));
    let is_flag =
        mention.name.starts_with('-') && mention.kind == Kind::Password && !mention.name.contains("-no-");
    if !is_flag && mention.name != "requirepass" && !mention.line().ends_with("ENV ") {
        return None;
    }
    let found = first_group(&VALUE, mention.after)?;
    let password = found.as_str().trim_end_matches('.');
    let is_plain = (password == "secret" || words::is_plain_password_in_prose(password))
        && password.contains(char::is_lowercase)
        && !SENTENCE.is_match(&mention.after[found.end()..]);
    (is_plain || words::is_unmistakable(password)).then_some(password)
}
