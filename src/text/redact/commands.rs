//! Secrets among a command's arguments. A short flag means one only for certain programs.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    rule::{Rule, ascii},
    value, web,
};

/// A command's arguments, up to the end of the line or the next command.
const ARGUMENTS: &str = r#"(?:'[^'\n]*'|"[^"\n]*"|[^\n;|&`])*"#;
/// The space between arguments, also between the strings of a JSON list.
const SPACE: &str = r#"(?:[ \t]+|["'], ?["'])"#;
const WORD: &str =
    r#"(?:'([^',\n][^'\n]*)'|"([^",}\]\n][^"\n]*)"|([^ \t\r\n'"`;|&<>\\-][^ \t\r\n'"`;|&<>\\]*))"#;

/// How a program is given a password.
enum Argument {
    /// `-pSECRET`.
    Attached,
    /// After one of these flags.
    Flag(&'static str),
    /// After one of these flags, a user's name and the separator.
    WithUser { flags: &'static str, separator: char },
    /// `-passin pass:SECRET`.
    OpenSsl,
}

const PROGRAMS: &[(&str, Argument)] = &[
    ("mysql[a-z]*|mariadb(?:-[a-z]+)?|7z[az]?|rar|unrar", Argument::Attached),
    ("curl", Argument::WithUser { flags: "--(?:proxy-)?user|-[sSLkfiIv]*[uU]", separator: ':' }),
    ("https?|xh", Argument::WithUser { flags: "--auth|-a", separator: ':' }),
    ("smbclient|rpcclient", Argument::WithUser { flags: "--user|-U", separator: '%' }),
    ("(?:docker|podman|nerdctl|buildah|skopeo|registry|oras|az|oc|cf) login", Argument::Flag("-p")),
    ("mongo(?:sh|dump|restore|export|import)|cqlsh|rabbitmqadmin", Argument::Flag("-p")),
    ("(?:redis|valkey)-(?:cli|benchmark)", Argument::Flag("-a")),
    ("sqlcmd|bcp|mosquitto_[ps]ub|ipmitool|zip|unzip", Argument::Flag("-P")),
    ("ldap(?:search|add|modify|delete|whoami|passwd)", Argument::Flag("-w")),
    ("openssl", Argument::OpenSsl),
];

impl Argument {
    fn pattern(&self) -> String {
        match self {
            Self::Attached => format!(r#"[ \t"']-p{WORD}"#),
            Self::Flag(flags) => format!(r#"[ \t"'](?:{flags})(?:=|{SPACE})?{WORD}"#),
            Self::WithUser { flags, separator } => {
                let user = format!(r#"[^ \t\r\n'"{separator}]*{separator}"#);
                format!(
                    r#"[ \t"'](?:{flags})(?:=|{SPACE})?(?:'{user}([^'\n]+)'|"{user}([^"\n]+)"|{user}{WORD})"#
                )
            }
            Self::OpenSsl => format!(r#"(?: pass:| -k ){WORD}|["']pass:([^"'\n]+)"#),
        }
    }
}

pub(super) fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    static GENERAL_RULES: LazyLock<[Rule; 2]> = LazyLock::new(general_rules);
    static PROGRAM_RULES: LazyLock<Vec<Rule>> = LazyLock::new(program_rules);
    // Every program's rule needs one of these. Few texts have any, and one pass spares them a dozen.
    static FLAG: LazyLock<Regex> = LazyLock::new(|| {
        ascii(r#"[ \t"'](?:-(?:[pPawkb]|[sSLkfiIv]*[uU]|-(?:user|proxy-user|auth|cookie))|pass:)"#)
    });
    GENERAL_RULES.iter().for_each(|rule| rule.find(text, secrets));
    if FLAG.is_match(text) {
        PROGRAM_RULES.iter().for_each(|rule| rule.find(text, secrets));
    }
}

fn program_rules() -> Vec<Rule> {
    let command = |program: &str| format!(r#"\b(?:{program})(?:\.exe)?((?:[ \t]|["'],){ARGUMENTS})"#);
    let mut rules: Vec<_> = (PROGRAMS.iter())
        .map(|(program, argument)| Rule::unicode(&argument.pattern(), is_argument).within(&command(program)))
        .collect();
    rules.extend([
        // `mongo` is also the name of an image, among whose flags `-p` is a port.
        Rule::unicode(&Argument::Flag("-p").pattern(), |text, start, secret| {
            is_argument(text, start, secret.clone()) && text[secret].parse::<u16>().is_err()
        })
        .within(&command("mongo")),
        web::cookies()
            .within(&format!(r#"\bcurl {ARGUMENTS}?[ \t](?:-b|--cookie)[ =]*["']?{}"#, web::COOKIES)),
    ]);
    rules
}

/// Forms that mean a secret wherever they stand.
fn general_rules() -> [Rule; 2] {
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
    [
        Rule::unicode(&settings.join("|"), |text, _, secret| value::is_literal(&text[secret])),
        Rule::unicode(&named, follows_a_long_flag),
    ]
}

/// Whether the match is a password and no other flag. A program's name may be another's argument: `docker run
/// --name mysql -p3306:3306`, `find mysql -print`.
fn is_argument(text: &str, _: usize, secret: Range<usize>) -> bool {
    let value = &text[secret];
    let is_ports =
        value.contains(':') && value.bytes().all(|byte| byte.is_ascii_digit() || b".:".contains(&byte));
    let is_of_find = matches!(value, "rint" | "rint0" | "rintf" | "rune" | "ath" | "erm");
    !is_ports && !is_of_find && value::is_literal(value)
}

/// Whether the word after a long flag is a secret. Help texts have the same flags: `--db-password PASSWORD`,
/// `--pass through`.
fn follows_a_long_flag(text: &str, start: usize, secret: Range<usize>) -> bool {
    let (lead, value) = (&text[start..secret.start], &text[secret]);
    let is_quoted = lead.ends_with(['"', '\'']) && !value.starts_with(' ');
    value::is_key(value)
        || lead.contains("pass") && (value::is_password(value) || is_quoted && value::is_setting(value))
}
