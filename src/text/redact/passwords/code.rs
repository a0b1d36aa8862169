//! Passwords as string literals in source code and SQL.

use std::sync::LazyLock;

use regex::Regex;

use super::{Kind, Mention, words};
use crate::text::redact::{
    MASK,
    rule::{ascii, first_group, unicode},
    value,
};

/// Calls that only wrap a string, as in `Some(String::from("…"))` and `[]byte("…")`.
const WRAPPERS: &str = r"(?:(?:new +|&)?(?:[a-zA-Z_]+(?:::|\.))*(?:Some|Ok|String|Secret[a-zA-Z]*|SecureString|from|new|of|Of|valueOf|Borrowed|str|bytes|\[\]byte|[pP]tr|StringPtr|GetBytes|Password)\( *|ConvertTo-SecureString +(?:-String +)?)*";
/// One argument of a call, with its comma.
const ARGUMENT: &str = r#"[ \t\r\n]*(?:"[^"\n]*"|'[^'\n]*'|[a-zA-Z0-9_.$&]+) *,"#;
/// A string literal, with the prefixes of raw, byte and wide strings.
const LITERAL: &str =
    r##"(?:[bruBRLN@]{1,2}#*)?(?:"""([^"\n]+)"""|'''([^'\n]+)'''|"([^"\n]+)"|'([^'\n]+)'|`([^`\n]+)`)"##;

/// A literal that is assigned to the name, compared with it, or passed to it or beside it.
pub(super) fn literal<'a>(mention: &Mention<'a>) -> Option<&'a str> {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        let declared = r"(?:\??: *(?:&'static |&)?[a-zA-Z][a-zA-Z0-9_.:<>\[\]|? ]*| +(?:string|\[\]byte|(?i:as string|n?varchar2?\([0-9]+\)))|\[[0-9]*\]| *\{ *get;[a-z; ]*\})";
        let leads = [
            format!(
                r#"(?:{declared}|["']?\]?|["']\))[ \t]*(?::?=|=>|<-|[=!]==?|\?\?=?|\|\|=?|\?:| or )[ \t]*(?:\r?\n[ \t]+)?"#
            ),
            r#"["']?:[ \t]*"#.to_owned(),
            r#"["']\)\.(?:unwrap_or(?:_else)?|orElse|fill|type|send_?[kK]eys)\((?:\|_?\| *)?"#.to_owned(),
            r"(?:\.(?i:equals))?\([ \t\r\n]*".to_owned(),
            r#"["'], *(?:default *= *)?"#.to_owned(),
            r" +(?i:for [^ \n]+ *= *(?:password\()?)?".to_owned(),
        ];
        unicode(&format!("^(?:{}){WRAPPERS}{LITERAL}", leads.join("|")))
    });
    // Functions whose argument is a prompt, a label or a user's name.
    static NO_SETTER: LazyLock<Regex> = LazyLock::new(|| {
        ascii(
            r"(?i)(?:^|[._])(?:get|read|prompt|ask|fetch|find|load|lookup|delete|remove|forgot|reset|request|send|generate|test|invalid)[a-z_]*$",
        )
    });
    // Lists of field names have the same commas: `["password", "email"]`.
    static TAKES_A_PAIR: LazyLock<Regex> = LazyLock::new(|| {
        ascii(
            r#"(?i)(?:\b|_)(?:put|set[a-z_]*|add[a-z_]*|append|insert|define|get(?:env|property|ordefault)?|fetch|env|var|option|config|fill|type)\( *["']#?$"#,
        )
    });
    // `keyring.set_password("service", "user", "…")`.
    static LAST_ARGUMENT: LazyLock<Regex> =
        LazyLock::new(|| unicode(&format!(r"^\((?:{ARGUMENT}){{1,2}} *{LITERAL}\)")));
    if !mention.after.lines().take(2).any(|line| line.contains(['"', '\'', '`'])) {
        return None;
    }
    let is_setter = ["set", "Set", "store", "save", "update", "change", "with", "With"]
        .iter()
        .any(|verb| mention.name.contains(verb));
    let first = first_group(&VALUE, mention.after);
    let may_be_last = is_setter && !first.is_some_and(|first| words::is_unmistakable(first.as_str()));
    let last = if may_be_last { first_group(&LAST_ARGUMENT, mention.after) } else { None };
    let found = last.filter(|last| last.as_str() == MASK || value::is_setting(last.as_str())).or(first)?;
    let lead = &mention.after[..found.start()];
    let password = found.as_str();
    let rest = &mention.after[found.end() + 1..];
    // Otherwise the two quotes may be the end of one string and the start of the next.
    let is_whole = password.trim() == password
        && !password.starts_with([',', ')', ';', '}', ']', ':', '+', '.'])
        && !rest.starts_with(char::is_alphanumeric);
    if !is_whole || password.contains(MASK) || !value::is_setting(password) {
        return None;
    }
    if lead.starts_with('(') && NO_SETTER.is_match(mention.name)
        || lead[1..].starts_with(',') && !TAKES_A_PAIR.is_match(mention.line())
    {
        return None;
    }
    // "All files pass `lint2`" tells no password.
    let is_quoted_in_prose = lead.trim_end_matches(['"', '\'', '`']).trim().is_empty();
    if is_quoted_in_prose && mention.kind != Kind::Password {
        return None;
    }
    if words::is_unmistakable(password) {
        return (mention.kind == Kind::Password || password.len() >= 6).then_some(password);
    }
    let is_set = lead.contains('=') && !lead.contains("==") || is_setter && lead.starts_with('(');
    let is_password = if password.contains(' ') {
        is_set && !words::is_sentence(password) || words::is_passphrase(password)
    } else if is_quoted_in_prose {
        password == "secret" || words::is_plain_password(password)
    } else {
        // A variable is set to anything, but a call may be given a field's name.
        is_set || !words::is_reference(password) || password == "secret"
    };
    let is_abbreviation = matches!(mention.name, "pw" | "pwd" | "pass")
        && is_set
        && words::is_plain_password_in_prose(password);
    (mention.kind == Kind::Password && is_password || is_abbreviation).then_some(password)
}

/// A literal with an escaped quote in it. The text is read without escapes, so it has three quotes.
pub(super) fn literal_with_quote<'a>(mention: &Mention<'a>) -> Option<&'a str> {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        unicode(
            r#"^["']? *(?::?=|:) *(?:"([^ \n",]+"[a-zA-Z0-9][^ \n",:]*)"|'([^ \n',]+'[a-zA-Z0-9][^ \n',:]*)')"#,
        )
    });
    Some(first_group(&VALUE, mention.after).filter(|_| mention.kind == Kind::Password)?.as_str())
}

/// The passwords in well-known calls and statements that take one by its position, without naming it.
pub(super) fn positional_arguments(text: &str) -> impl Iterator<Item = &str> {
    static CALLEE: LazyLock<Regex> = LazyLock::new(|| {
        ascii(concat!(
            r"(?:hashpw|checkpw|password_hash|password_verify|bcrypt\.(?:hash|compare)(?:Sync)?|FromPassword)\(()",
            r"|(?:[lL]ogin|\.[aA]uthenticate|signIn|AndPassword|BasicAuth|DigestAuth|basic_auth|basicAuth|NetworkCredential",
            r"|PlainCredentials|PasswordCredentials|PasswordAuthentication(?:Token)?|UserPassword|auth ?= ?)\(()",
            r"|(?:getConnection|new PDO|mysqli|mysqli?_connect|PlainAuth|new Sequelize)\(()",
            r"|(?:IDENTIFIED BY|identified by) ()",
        ))
    });
    static ARGUMENTS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        let after = |count| unicode(&format!(r"^(?:{ARGUMENT}){{{count}}}[ \t\r\n]*{WRAPPERS}{LITERAL}"));
        [after(0), after(1), after(2), unicode(r#"^(?:"([^" \n]+)"|([a-zA-Z][a-zA-Z0-9_#$]*))"#)]
    });
    static SQL_USER: LazyLock<Regex> = LazyLock::new(|| {
        unicode(r"(?i-u:(?:create|alter) (?:user|role)|grant [ -~]* to) [^ \n]+[ \t\r\n]+$")
    });
    CALLEE.captures_iter(text).filter_map(|callee| {
        let form = callee.iter().skip(1).position(|group| group.is_some())?;
        let call = callee.get_match();
        let after = &text[call.end()..text.floor_char_boundary(call.end() + super::MAX_CONTEXT_BYTES)];
        let before = &text
            [text.ceil_char_boundary(call.start().saturating_sub(super::MAX_CONTEXT_BYTES))..call.start()];
        if !call.as_str().ends_with('(') && !SQL_USER.is_match(before) {
            return None;
        }
        let password = first_group(&ARGUMENTS[form], after)?.as_str();
        let is_password = value::is_setting(password)
            && (!password.contains(' ') || words::is_passphrase(password))
            && (!words::is_reference(password) || password == "secret");
        is_password.then_some(password)
    })
}
