//! Distinguishing a secret from the code, prose and placeholders that appear in the same places.

use std::sync::LazyLock;

use regex::Regex;

use super::{MASK, credentials::is_not_placeholder, rule::unicode};

/// Whether a value is no placeholder such as `$PASSWORD`, `%s`, `[hidden]` or `…`.
pub(super) fn is_literal(value: &str) -> bool {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        unicode(r"^(?:\[.*\]|\$[a-zA-Z_]+|\$[0-9]|%[a-z]|%[A-Z_]+%|X+|[^\p{L}\p{N}]*)$|[$#]\{|\{\{|^\$env:")
    });
    // A value is taken without the bracket at its end.
    !value.starts_with(MASK.trim_end_matches(']'))
        && is_not_placeholder(value, 0, 0..value.len())
        && !PLACEHOLDER.is_match(value)
}

/// Whether a value may be a secret in a field where nothing but a password is expected.
pub(super) fn is_setting(value: &str) -> bool {
    static CODE_OR_TERM: LazyLock<Regex> = LazyLock::new(|| {
        let code = [
            r"^[a-zA-Z_][a-zA-Z0-9_.]*[(\[<](?:.*[)\]>]|[^0-9]*)$|::|://",
            r"^[a-zA-Z_]+(?:\.[a-zA-Z_]+)+$|^(?:~|\.\.?)?/[a-z.][a-z0-9_./-]*$|^--?[a-z-]+$",
            r"^[A-Z]+(?:_[A-Z]+)+$|^[0-9]{1,3}(?:[-–+][0-9]*)?(?:-?[a-z]+)?$",
        ];
        let terms = "null|none|nil|true|false|undefined|string|text|varchar|boolean|number|required|optional|\
            empty|blank|unset|unchanged|changed|hidden|masked|redacted|hashed|encrypted|generated|missing|\
            invalid|incorrect|correct|forgotten|unknown|enabled|disabled|default|value|n/a|\
            [bs]crypt|argon2(?:id)?|pbkdf2|sha-?[0-9]+|md5|base64|utf-?8";
        unicode(&format!("{}|^(?i:{terms})$", code.join("|")))
    });
    value.len() >= 4 && is_literal(value) && !CODE_OR_TERM.is_match(value)
}

/// Whether a value is one word with digits or symbols, which no language has.
pub(super) fn is_password(value: &str) -> bool {
    let is_odd = |c: char| c.is_ascii_digit() || "!#$%&*+=?@^~".contains(c);
    is_one_word(value) && value.trim_end_matches(['!', '?']).contains(is_odd) && is_setting(value)
}

/// Whether a value is one word that may be a password, though it could as well be prose. A capitalised one is
/// more often a heading.
pub(super) fn is_word_as_password(value: &str) -> bool {
    let is_heading = value.starts_with(char::is_uppercase) && value.chars().skip(1).all(char::is_lowercase);
    value.len() >= 6 && value.is_ascii() && is_one_word(value) && !is_heading && is_setting(value)
}

/// Whether a value looks like a generated key: long and mixed.
pub(super) fn is_key(value: &str) -> bool {
    let capitals = value.bytes().filter(u8::is_ascii_uppercase).count();
    let is_mixed = value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic)
        || value.len() >= 20 && (value.len() / 3..value.len() * 3 / 4).contains(&capitals);
    value.len() >= 8 && is_mixed && is_one_word(value) && is_setting(value)
}

/// Whether a value is a single word. Scripts from beyond Cyrillic do not all part their words with spaces.
fn is_one_word(value: &str) -> bool {
    !value.contains(|c: char| c.is_whitespace() || c > 'ԯ')
}
