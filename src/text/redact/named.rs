//! Secrets beside their name in markup and configuration, and in other languages.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    credentials::SECRET_NAME,
    rule::{Rule, range_of, unicode},
    value,
};

const FOREIGN_PASSWORD_WORDS: &str = "(?i:passwort|kennwort|mot[ _]de[ _]passe|contrase[ñn]a|senha|palavra-passe|\
    wachtwoord|has[łl]o|heslo|lösenord|passord|adgangskode|salasana|jelszó|parol[aă]|şifre|пароль|парола|\
    κωδικός πρόσβασης|mật khẩu|kata sandi|密码|密碼|口令|パスワード|暗証番号|비밀번호|암호|รหัสผ่าน|पासवर्ड|\
    كلمة المرور|كلمة السر|رمز عبور|סיסמה)";
const KEY_IN_WORDS: &str = "(?i:(?:api|access|private|secret|signing|encryption) key|密钥|密鑰|令牌)";
/// A value in quotes, backticks or bold, or else one word without the punctuation that follows it.
const VALUE: &str = r#"(?:"([^"\n]+)"|'([^'\n]+)'|\**`([^`\n]+)`|\*\*([^*\n]+)\*\*|([[!-~À-ԯ]--["'`<|\\]]*[[!-~À-ԯ]--["'`<|\\.,;:)}\]]]))"#;
/// What lies between two fields. A file may be shown with line numbers, or as a diff.
const GAP: &str = r"[ \t\r\n,+0-9→]*";

pub(super) fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    static RULES: LazyLock<Vec<Rule>> = LazyLock::new(rules);
    // Few texts have a name that ends as these forms need, and one pass spares the others four.
    static ENDED_NAME: LazyLock<Regex> = LazyLock::new(|| {
        unicode(&format!(
            r#"(?m){}(?:__|[ \t\x{{a0}}\x{{202f}}]*(?:[*`:：=|<>"',}}\r]|$)| +(?i:value|[a-z:-]+=))"#,
            name()
        ))
    });
    if ENDED_NAME.is_match(text) {
        RULES.iter().for_each(|rule| rule.find(text, secrets));
        find_in_tables(text, secrets);
    }
}

fn rules() -> Vec<Rule> {
    let name = name();
    let value_field = r#"["']?(?i:(?:parameter)?value)["']? *[:=] *"#;
    let attributes = r#"(?:[ \t\r\n]+[a-zA-Z-]+=["'][^"'<>\n]*["'])*?"#;
    let bold = r"(?:[*`]{1,3}|__)";
    let tag = r"</(?:b|strong|em|label|span|code|t[dh]|dt)>";
    let labels = [
        format!(r"{name}(?:{bold} *[:：=]| ?[:：]{bold} | *：{bold}?)[ \t]*{VALUE}"),
        format!(r"{name} *[:=] *(?:`([^`\n]+)`|\*\*([^*\n]+)\*\*)"),
        format!(r#"(?:{FOREIGN_PASSWORD_WORDS}|{KEY_IN_WORDS})["']?[ \x{{a0}}\x{{202f}}]*[:=][ \t]*{VALUE}"#),
        format!(r"{name}(?:[:：] ?{tag}|{tag}[:：]|</(?:t[dh]|dt)>)(?:[ \t\r\n]|<[a-z][^<>\n]*>)*{VALUE}"),
    ];
    let fields = [
        format!(r#"{name}["']?{attributes}{GAP}(?:- +)?{value_field}{VALUE}"#),
        format!(
            r#"{name}(?:["']?{attributes}>|</(?i:name|key)>{GAP}<(?i:value|string)>)(?:<!\[CDATA\[([^\n\]]+)\]\]>|[ \t\r\n]*([^<> \t\r\n]+)[ \t\r\n]*)</"#
        ),
    ];
    let value_first =
        format!(r#"{value_field}{VALUE}{GAP}["']?(?i:name|key)["']? *[:=] *["']?[a-zA-Z0-9_.-]*{name}\b"#);
    vec![
        Rule::unicode(&labels.join("|"), follows_a_label),
        Rule::unicode(&fields.join("|"), fills_a_field),
        Rule::unicode(&value_first, |text, _, secret| value::is_setting(&text[secret])),
    ]
}

fn name() -> String {
    format!("(?:(?-u:{SECRET_NAME})|{FOREIGN_PASSWORD_WORDS}|{KEY_IN_WORDS})")
}

/// Whether `lead` names a password and not a key. People choose passwords, so these may be short, or plain
/// words.
fn names_a_password(lead: &str) -> bool {
    static PASSWORD: LazyLock<Regex> =
        LazyLock::new(|| unicode(&format!("(?i:pass|pwd)|{FOREIGN_PASSWORD_WORDS}")));
    PASSWORD.is_match(lead)
}

/// Whether the value after a label is a secret. Prose follows the same labels: `**Password:** at least eight
/// characters`.
fn follows_a_label(text: &str, start: usize, secret: Range<usize>) -> bool {
    let (lead, value) = (&text[start..secret.start], &text[secret.clone()]);
    if !names_a_password(lead) {
        return value::is_key(value);
    }
    let rest = text[secret.end..].trim_start_matches([' ', '*']);
    let is_alone = rest.is_empty() || rest.starts_with(['\r', '\n', '"', '<']);
    let is_set_off =
        lead.ends_with(['`', '"', '\'', '=']) || is_alone && lead.contains(['*', '`', '>', '：']);
    value::is_password(value) || is_set_off && value::is_word_as_password(value)
}

fn fills_a_field(text: &str, start: usize, secret: Range<usize>) -> bool {
    let (lead, value) = (&text[start..secret.start], &text[secret]);
    // `<label for="password">Password</label>` only asks for one.
    if lead.ends_with('>') && lead.contains(['"', '\'']) {
        return value::is_key(value) || names_a_password(lead) && value::is_password(value);
    }
    let is_variable = lead.bytes().take(4).all(|byte| !byte.is_ascii_lowercase());
    value::is_key(value)
        || names_a_password(lead) && value::is_setting(value)
        || is_variable && value.len() >= 8 && value::is_setting(value)
}

/// Finds secrets in Markdown tables: to the right of their name, or anywhere below it.
fn find_in_tables(text: &str, secrets: &mut Vec<Range<usize>>) {
    static TABLE: LazyLock<Regex> = LazyLock::new(|| unicode(r"\|[^\n]*(?:\n[ \t+0-9→]*\|[^\n]*)*"));
    static NAME: LazyLock<Regex> = LazyLock::new(|| unicode(&format!(r"{}[ *`:]*(?:\||$)", name())));
    for table in TABLE.find_iter(text).map(|table| table.as_str()).filter(|table| NAME.is_match(table)) {
        let mut rows = table.lines().peekable();
        let mut headings = Vec::new();
        while let Some(row) = rows.next() {
            let cells = row.split('|').skip(1).map(|cell| cell.trim_matches([' ', '\t', '*', '`']));
            // For each cell that is a name, whether it is that of a password.
            let names = cells.clone().map(|cell| NAME.is_match(cell).then(|| names_a_password(cell)));
            if rows.peek().is_some_and(|next| next.contains("--") && !next.contains(char::is_alphabetic)) {
                headings = names.collect();
                continue;
            }
            let is_pair = row.matches('|').count() == 3;
            for (column, (cell, left)) in cells.zip([None].into_iter().chain(names)).enumerate() {
                let is_secret = match left.or(headings.get(column).copied().flatten()) {
                    Some(true) => value::is_password(cell) || is_pair && value::is_word_as_password(cell),
                    Some(false) => value::is_key(cell),
                    None => false,
                };
                secrets.extend(is_secret.then(|| range_of(text, cell)));
            }
        }
    }
}
