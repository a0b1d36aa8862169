//! Distinguishing an identifier from an ordinary word by its spelling.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::Kind;

/// Known file extensions. Without a folder, only a known ending tells `main.py` from `self.value`.
const ENDINGS: &str = "bash bat bin c cc cfg cjs com conf cpp crt cs csproj css csv dart db dll doc docx env \
    erl ex exe exs gif gitignore go gradle graphql gz h hpp hs htm html ini io ipynb jar java jpeg jpg js json \
    jsonl jsx kt kts lock log lua md mdx mjs mod mov mp3 mp4 net nix org parquet pdf pem php pkl png ppt pptx \
    proto ps1 py pyi rb rs rst scala scss sh sql sqlite svelte svg swift tar tex tf tgz toml ts tsv tsx txt \
    vue wasm wav webp whl xls xlsx xml yaml yml zig zip";

/// The identifier that `word` is or starts with. It has no `/`.
pub fn of_word(word: &str) -> Option<(&str, Kind)> {
    if let Some(rest) = word.strip_prefix('#') {
        let is_ticket = rest.len() > 1 && is_number(rest);
        let kind = if is_ticket {
            Kind::Number
        } else {
            of_word(rest).filter(|(id, _)| *id == rest).map(|(_, kind)| kind)?
        };
        return Some((word, kind));
    }
    if word.len() < 4 {
        return None;
    }
    let has_digit = word.bytes().any(|byte| byte.is_ascii_digit());
    let kind = if has_digit && starts_with_date(word) {
        return Some((&word[..10], Kind::Date));
    } else if let Some((name, host)) = word.split_once('@') {
        match host {
            _ if name.is_empty() => return None,
            host if is_version(host) => Kind::Version,
            host => ending(host).map(|_| Kind::Email)?,
        }
    } else if word.contains('.') {
        match word {
            word if is_file(word) => Kind::File,
            word if is_version(word) => Kind::Version,
            word => is_named_version(word).then_some(Kind::Version)?,
        }
    } else if !has_digit {
        let is_capital = |byte: u8| byte.is_ascii_uppercase() || byte == b'_';
        (word.len() >= 5 && word.bytes().all(is_capital) && !word.starts_with('_'))
            .then_some(Kind::Capitals)?
    } else if is_number(word) {
        (word.len() >= 5).then_some(Kind::Number)?
    } else {
        with_digits(word)?
    };
    Some((word, kind))
}

fn with_digits(word: &str) -> Option<Kind> {
    let count = |wanted: fn(&u8) -> bool| word.bytes().filter(wanted).count();
    let digits = count(u8::is_ascii_digit);
    let capitals = count(u8::is_ascii_uppercase);
    if count(u8::is_ascii_alphabetic) == 0 {
        // A phone or account number, but not a range such as 2019-2024.
        return (digits >= 9 && word.matches('-').count() >= 2).then_some(Kind::Number);
    }
    let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-' && word.len() == 36);
    if is_hex && word.len() >= 7 {
        return Some(Kind::Hash);
    }
    if capitals == 0 && (is_hex || word.len() < 6) || word.len() > 64 || word.contains(['+', '~']) {
        return None;
    }
    let is_prose = word.split('-').all(|part| is_quantity(part) || part.chars().all(char::is_alphabetic));
    let is_key = capitals > 1 && word.starts_with(|c: char| c.is_ascii_uppercase());
    let is_numbered = word.rsplit_once('-').is_some_and(|(name, number)| {
        let is_year = number.len() == 4 && (number.starts_with("19") || number.starts_with("20"));
        let is_name = name.starts_with(char::is_alphabetic) && !name.contains(|c: char| c.is_ascii_digit());
        is_name && is_number(number) && (name.contains('-') || number.len() > 2 && !is_year)
    });
    (!is_prose || is_key || is_numbered).then_some(Kind::Code)
}

/// Whether a word is a number, perhaps with a unit: `3rd`, `250ms`, `16GB`, `10AM`, `1920x1080`.
fn is_quantity(word: &str) -> bool {
    let unit = word.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_unit = unit.len() <= 3 || unit.bytes().all(|byte| byte.is_ascii_lowercase());
    unit.len() < word.len()
        && (is_unit && unit.chars().all(char::is_alphabetic) || unit.strip_prefix('x').is_some_and(is_number))
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

fn starts_with_date(word: &str) -> bool {
    let fits = |(byte, form): (u8, u8)| if form == b'-' { byte == b'-' } else { byte.is_ascii_digit() };
    matches!(word.as_bytes().get(10), None | Some(b'T'))
        && word.len() >= 10
        && word.bytes().zip("0000-00-00".bytes()).all(fits)
}

fn is_version(word: &str) -> bool {
    let bare = word.trim_start_matches(['v', 'V']);
    let numbers = bare.split(['-', '+']).next().unwrap_or_default();
    let least = if bare.len() < word.len() { 2 } else { 3 };
    numbers.split('.').all(is_number) && numbers.split('.').count() >= least
}

/// Whether a word is like `openssl-3.0.2` or `python3.12`.
fn is_named_version(word: &str) -> bool {
    let name = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    name.len() > 2
        && name.starts_with(char::is_alphabetic)
        && !name.contains('.')
        && word[name.len()..].split('.').all(is_number)
}

fn ending(name: &str) -> Option<&str> {
    let (_, ending) = name.rsplit_once('.')?;
    let is_plain = ending.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    (is_plain && ending.len() <= 10 && ending.starts_with(char::is_alphabetic)).then_some(ending)
}

fn is_file(name: &str) -> bool {
    static KNOWN: LazyLock<FxHashSet<&str>> = LazyLock::new(|| ENDINGS.split_whitespace().collect());
    // `.json` on its own names a format.
    let is_named = |ending: &str| name.len() > ending.len() + 1 || matches!(ending, "env" | "gitignore");
    ending(name).is_some_and(|ending| KNOWN.contains(ending) && is_named(ending)) && !name.contains("..")
}

/// Whether a word with a `/` is a path, unlike `and/or` or `read/write/delete`.
pub fn is_path(word: &str) -> bool {
    if word.starts_with("//") || word.starts_with('#') || !word.contains(char::is_alphabetic) {
        return false;
    }
    let parts = word.split('/').filter(|part| !part.is_empty()).count();
    let name = word.rsplit('/').next().unwrap_or_default();
    let is_rooted = word.starts_with(['/', '.', '@']) || word.starts_with("~/");
    is_file(name)
        || parts > 1 && (is_rooted || name.is_empty())
        || parts > 1 && ending(name).is_some_and(|ending| ending.len() > 1)
        || parts > 1 && name.len() > 4 && name.ends_with("file") && name.starts_with(char::is_uppercase)
        || parts > 2 && word.contains(['_', '.']) && !word.contains(char::is_uppercase)
}
