//! Passwords in connection strings, before the `@` of a database's address. Its path rarely has an `@`, so
//! unlike in a web address the password runs to the last one, whatever characters it holds.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    MASK,
    rule::{first_group, range_of, unicode},
    value,
};

const MAX_USER_INFO_BYTES: usize = 300;

pub(super) fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    static HOST: LazyLock<Regex> = LazyLock::new(|| unicode(r"@[a-zA-Z0-9_\[/(]"));
    for host in HOST.find_iter(text) {
        let from = text.ceil_char_boundary(host.start().saturating_sub(MAX_USER_INFO_BYTES));
        let before = &text[from..host.start()];
        let address = before.rsplit([' ', '\t', '\n', '"', '`']).next().unwrap_or_default();
        if !address.contains([':', '/']) {
            continue;
        }
        let password = in_url(address)
            .or_else(|| in_dsn(address, &text[host.end() - 1..]))
            .or_else(|| in_oracle_login(before));
        let is_literal = |password: &&str| value::is_literal(&password.replace(MASK, "masked"));
        secrets.extend(password.filter(is_literal).map(|password| range_of(text, password)));
    }
}

/// The password in `scheme://user:password`.
fn in_url(address: &str) -> Option<&str> {
    static WEB_SCHEME: LazyLock<Regex> =
        LazyLock::new(|| unicode(r"(?:https?|wss?|git|ssh|file|docker|oci)$"));
    // What follows the colon is a port and a path, or holds the query of an address that has ended.
    static NO_PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        unicode(r"^(?:[0-9]{2,5}|(?i:port)|[$%{<][^/]*)[/?,;')]|[?;&][a-zA-Z_]+=|',|@.*[,']")
    });
    let (scheme, user_info) = address.rsplit_once("://")?;
    let (user, password) = user_info.split_once(':')?;
    let is_path = WEB_SCHEME.is_match(scheme) && password.contains('/');
    (!is_path && !user.contains(['/', '[', '?', '{']) && !NO_PASSWORD.is_match(password)).then_some(password)
}

/// The password in `user:password` with no scheme, before `tcp(…)`, `unix(…)`, `/database` or `host:port`.
fn in_dsn<'a>(address: &'a str, host: &str) -> Option<&'a str> {
    static TARGET: LazyLock<Regex> = LazyLock::new(|| {
        unicode(r"^(?:(?:tcp[46]?|unix|cloudsql)?\([a-zA-Z0-9/:]|/[a-zA-Z]|[a-zA-Z0-9_.-]+:[0-9]{2,5}\b)")
    });
    static USER_INFO: LazyLock<Regex> =
        LazyLock::new(|| unicode(r"^(?:[^:]*[='(])?[a-zA-Z0-9_.-]+:(.*[^'(:=])$"));
    if address.contains("://") || address.contains("jdbc:") || !TARGET.is_match(host) {
        return None;
    }
    Some(first_group(&USER_INFO, address)?.as_str())
}

/// The password in `jdbc:oracle:thin:user/password` and `sqlplus user/password`.
fn in_oracle_login(before: &str) -> Option<&str> {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        unicode(
            r"(?:jdbc:oracle:[a-z]+:|\b(?:sqlplus|expdp|impdp)(?: -[a-zA-Z]+)* )[a-zA-Z0-9_#$]+/([^ \t\n]+)$",
        )
    });
    Some(first_group(&LOGIN, before)?.as_str())
}
