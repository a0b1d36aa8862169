//! Secrets among a command's arguments. A short flag means one only for certain programs.

use std::ops::Range;

use super::{rule::Rule, value, web};

/// Up to the end of the line or the next command.
const ARGUMENTS: &str = r#"(?:'[^'\n]*'|"[^"\n]*"|[^\n;|&`])*"#;
/// Also between the strings of a JSON list.
const SPACE: &str = r#"(?:[ \t]+|["'], ?["'])"#;
const WORD: &str =
    r#"(?:'([^',\n][^'\n]*)'|"([^",}\]\n][^"\n]*)"|([^ \t\r\n'"`;|&<>\\-][^ \t\r\n'"`;|&<>\\]*))"#;

pub(super) fn rules() -> Vec<Rule> {
    let flag = |flag: &str| format!(r#"[ \t"'](?:{flag})(?:=|{SPACE})?{WORD}"#);
    let attached = format!(r#"[ \t"']-p{WORD}"#);
    let with_user = |flag: &str, mark: char| {
        let user = format!(r#"[^ \t\r\n'"{mark}]*{mark}"#);
        format!(r#"[ \t"'](?:{flag})(?:=|{SPACE})?(?:'{user}([^'\n]+)'|"{user}([^"\n]+)"|{user}{WORD})"#)
    };
    let programs = [
        ("mysql[a-z]*|mariadb(?:-[a-z]+)?|7z[az]?|rar|unrar", attached),
        ("curl", with_user("--(?:proxy-)?user|-[sSLkfiIv]*[uU]", ':')),
        ("https?|xh", with_user("--auth|-a", ':')),
        ("smbclient|rpcclient", with_user("--user|-U", '%')),
        ("(?:docker|podman|nerdctl|buildah|skopeo|registry|oras|az|oc|cf) login", flag("-p")),
        ("mongo(?:sh|dump|restore|export|import)|cqlsh|rabbitmqadmin", flag("-p")),
        ("(?:redis|valkey)-(?:cli|benchmark)", flag("-a")),
        ("sqlcmd|bcp|mosquitto_[ps]ub|ipmitool|zip|unzip", flag("-P")),
        ("ldap(?:search|add|modify|delete|whoami|passwd)", flag("-w")),
        ("openssl", format!(r#"(?: pass:| -k ){WORD}|["']pass:([^"'\n]+)"#)),
    ];
    let command = |program: &str| format!(r#"\b(?:{program})(?:\.exe)?((?:[ \t]|["'],){ARGUMENTS})"#);
    let mut rules: Vec<_> = (programs.iter())
        .map(|(program, flag)| Rule::unicode(flag, is_argument).within(&command(program)))
        .collect();
    let long_flag = "-(?:-|[a-z]+-)*(?:pass(?:word|wd|phrase)?|secret|token|api-?key|(?:secret|access)-key|oauth2-bearer)";
    let settings = [
        format!(r"sshpass(?:{SPACE}-v)?{SPACE}-p{SPACE}?{WORD}"),
        format!(r"htpasswd(?: +-[a-zA-Z]+)* +-[a-zA-Z]*b[a-zA-Z]*(?: +[^ \n;|&>]+){{1,2}} +{WORD}"),
        r"(?i:identified(?: with [a-z0-9_]+)? by|(?:with|login|encrypted) password) +'([^'\n]+)'".to_owned(),
        format!(r"machine +[^ \n]+[ \t\r\n]+login +[^ \n]+[ \t\r\n]+password +{WORD}"),
    ];
    let named = format!(
        r"(?:-{long_flag}|-(?:store|key)pass|--requirepass|config(?:ure)? set [^ \n]*(?i:password|token|secret_access_key)) +{WORD}"
    );
    rules.extend([
        // `mongo` is also the name of an image, among whose flags `-p` is a port.
        Rule::unicode(&flag("-p"), |text, start, secret| {
            is_argument(text, start, secret.clone()) && text[secret].parse::<u16>().is_err()
        })
        .within(&command("mongo")),
        web::cookies()
            .within(&format!(r#"\bcurl {ARGUMENTS}?[ \t](?:-b|--cookie)[ =]*["']?{}"#, web::COOKIES)),
        Rule::unicode(&settings.join("|"), |text, _, secret| value::is_literal(&text[secret])),
        Rule::unicode(&named, follows_a_long_flag),
    ]);
    rules
}

/// A program's name may be another's argument: `docker run --name mysql -p3306:3306`, `find mysql -print`.
fn is_argument(text: &str, _: usize, secret: Range<usize>) -> bool {
    let value = &text[secret];
    let is_ports =
        value.contains(':') && value.bytes().all(|byte| byte.is_ascii_digit() || b".:".contains(&byte));
    let is_of_find = matches!(value, "rint" | "rint0" | "rintf" | "rune" | "ath" | "erm");
    !is_ports && !is_of_find && value::is_literal(value)
}

/// Help texts have the same flags: `--db-password PASSWORD`, `--pass through`.
fn follows_a_long_flag(text: &str, start: usize, secret: Range<usize>) -> bool {
    let (lead, value) = (&text[start..secret.start], &text[secret]);
    let is_quoted = lead.ends_with(['"', '\'']) && !value.starts_with(' ');
    value::is_key(value)
        || lead.contains("pass") && (value::is_password(value) || is_quoted && value::is_setting(value))
}
