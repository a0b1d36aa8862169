//! Secrets in cookies and in URLs.

use std::{ops::Range, sync::LazyLock};

use super::{rule::Rule, value};

/// A cookie header's pairs and attributes, as one group. Only a date has spaces in it.
pub(super) const COOKIES: &str =
    r#"([a-zA-Z0-9_.%-]+=(?:="[^ "\n;]+"|"[^ ",}\n;]+"|; *|(?i:expires)=[a-zA-Z0-9 ,:-]+|[^ \t\r\n"'`;])*)"#;

pub(super) fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    static RULES: LazyLock<Vec<Rule>> = LazyLock::new(rules);
    static GO_DSN: LazyLock<Rule> =
        LazyLock::new(|| Rule::unicode(r#"[a-zA-Z0-9_]:([^ \t\r\n"'`:]+)@tcp\("#, is_not_port));
    RULES.iter().for_each(|rule| rule.find(text, secrets));
    // The pattern starts with no literal, so searching for it is slow.
    if text.contains("@tcp(") {
        GO_DSN.find(text, secrets);
    }
}

fn rules() -> Vec<Rule> {
    let header = format!(r#"(?i:cookie)(?:["'*`]*:[ \t*`\["']*|["']?(?:\]? ?=|,) *["'`]){COOKIES}"#);
    let user = "[a-zA-Z0-9_.%+~@-]*";
    let any = r#"[^ \t\r\n"'`<>\\]"#;
    // A path may have an `@` too, so the first that a host follows is preferred to the last.
    let url = format!(r"://{user}:(?:({any}+?)@[a-zA-Z0-9_-]+[.:][a-zA-Z0-9]|({any}+)@[a-zA-Z0-9_\[])");
    vec![cookies().within(&header), Rule::unicode(&url, is_not_port)]
}

pub(super) fn cookies() -> Rule {
    Rule::unicode(r#"[a-zA-Z0-9_.%-]+="?([^ ";]+)"#, is_session_cookie)
}

/// Whether a cookie may authenticate its holder. `theme=dark` and `Path=/account` let nobody in.
fn is_session_cookie(text: &str, start: usize, secret: Range<usize>) -> bool {
    let name = text[start..secret.start].to_ascii_lowercase();
    let value = &text[secret];
    let is_attribute = ["path=", "domain=", "expires=", "max-age=", "samesite="].contains(&&*name);
    let has_session_name =
        ["sess", "sid", "auth", "token", "jwt", "key", "srf"].iter().any(|word| name.contains(word));
    !is_attribute
        && value::is_literal(value)
        && (has_session_name || value.len() >= 12 || value::is_key(value))
}

/// Whether the match is a password and not a port: `localhost:3000/@scope/package` has no password.
fn is_not_port(text: &str, _: usize, secret: Range<usize>) -> bool {
    let value = &text[secret];
    let port = value.split(['/', '?', '#', ',', ';', ')', ']']).next().unwrap_or_default();
    let is_port = port.parse::<u16>().is_ok_and(|port| port >= 21)
        || port.eq_ignore_ascii_case("port")
        || !port.is_empty() && !value::is_literal(port);
    !is_port && !value.contains("://") && value::is_literal(value)
}
