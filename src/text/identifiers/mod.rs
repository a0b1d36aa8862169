//! Finding identifiers: paths, URLs, versions, and words such as `OPS-7731` that only an exact copy can stand
//! for.

mod clipping;
mod shape;
mod support;

pub use clipping::{clip, shorten};
pub use support::unsupported;

/// Anything longer is encoded data.
const MAX_IDENTIFIER_BYTES: usize = 300;

/// The shape of an identifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    /// A file or folder with at least one separator.
    Path,
    /// A file or host name on its own.
    File,
    Url,
    Email,
    /// Numbers joined by dots, which includes IPv4 addresses.
    Version,
    /// A hexadecimal hash or a UUID.
    Hash,
    /// Letters with digits: `ZFA04Y`, `OPS-7731`, `ana_ruiz_7287`.
    Code,
    /// Five or more capitals: a code without digits, a constant, or a shouted word.
    Capitals,
    /// Five or more digits, or fewer after a `#`.
    Number,
    Amount,
    /// A date in ISO form.
    Date,
}

/// An identifier found in a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identifier<'a> {
    pub text: &'a str,
    pub kind: Kind,
    /// A byte offset into the searched text.
    pub start: usize,
}

/// Every identifier in prose, JSON or tool output, in order and with repeats.
pub fn find(text: &str) -> impl Iterator<Item = Identifier<'_>> {
    Finder { text, at: 0, in_parts_until: 0 }
}

/// The iterator behind [`find`].
struct Finder<'a> {
    text: &'a str,
    at: usize,
    /// The end of a run such as `AB123/CD456` that is no path, and is read again part by part.
    in_parts_until: usize,
}

impl<'a> Iterator for Finder<'a> {
    type Item = Identifier<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let start = self.at;
            let rest = &self.text[start..];
            let first = rest.chars().next()?;
            let found = match first {
                '\\' => {
                    self.at += escape_len(rest);
                    None
                }
                '$' | '€' | '£' | '¥' | '₹' => self.read_amount(first.len_utf8()),
                '/' if start < self.in_parts_until => {
                    self.at += 1;
                    None
                }
                '#' | '/' | '.' | '~' | '_' | '@' => self.read_run(),
                c if is_letter_or_digit(c) => self.read_run(),
                c => {
                    self.at += c.len_utf8();
                    None
                }
            };
            if let Some((text, kind)) = found.filter(|(text, _)| text.len() <= MAX_IDENTIFIER_BYTES) {
                return Some(Identifier { text, kind, start });
            }
        }
    }
}

impl<'a> Finder<'a> {
    fn read_amount(&mut self, sign: usize) -> Option<(&'a str, Kind)> {
        let rest = &self.text[self.at..];
        let figure = prefix(&rest[sign..], |c| c.is_ascii_digit() || c == ',' || c == '.');
        let figure = figure.trim_end_matches([',', '.']);
        let scale = prefix(&rest[sign + figure.len()..], |c| c.is_ascii_alphabetic());
        let len = sign + figure.len() + if matches!(scale, "k" | "K" | "M" | "B") { 1 } else { 0 };
        // `$1` is a placeholder far more often than a price.
        let is_amount = figure.len() > 1 && figure.starts_with(|c: char| c.is_ascii_digit());
        // What is glued to an amount, as in `$20off`, is no identifier of its own.
        self.at += if is_amount { len + prefix(&rest[len..], is_letter_or_digit).len() } else { sign };
        is_amount.then(|| (&rest[..len], Kind::Amount))
    }

    fn read_run(&mut self) -> Option<(&'a str, Kind)> {
        let start = self.at;
        let rest = &self.text[self.at..];
        let letters = rest.bytes().take_while(u8::is_ascii_lowercase).count();
        if letters > 0 && matches!(rest.as_bytes().get(letters), Some(b' ' | b',' | b'\n' | b'(')) {
            self.at += letters + 1;
            return None;
        }
        let in_parts = start < self.in_parts_until;
        let mark = usize::from(rest.starts_with('#'));
        let joins = |c| matches!(c, '_' | '-' | '.' | '@' | '~' | '+') || c == '/' && !in_parts;
        let run = &rest[..mark + prefix(&rest[mark..], |c| is_letter_or_digit(c) || joins(c)).len()];
        let run = run
            .find("...")
            .filter(|_| run.len() <= MAX_IDENTIFIER_BYTES)
            .map_or(run, |dots| &run[..dots + 3]);
        let after = &rest[run.len()..];
        if after.starts_with("://")
            && letters > 0
            && run.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+')
        {
            let url = self.take(|c| c.is_ascii_graphic() && !"\"'`<>\\|{}[]".contains(c));
            return (url.len() > run.len() + 3).then_some((url, Kind::Url));
        }
        if run.len() == 1 && after.starts_with(":\\") && run.as_bytes()[0].is_ascii_uppercase() {
            let path = self.take(|c| is_letter_or_digit(c) || ":\\_-.~".contains(c)).trim_end_matches('\\');
            return (path.len() > 4 && !path[2..].starts_with("\\n") || path.matches('\\').count() > 1)
                .then_some((path, Kind::Path));
        }
        self.at += run.len();
        let word = run.trim_end_matches(['.', '-', '_', '@', '~', '+']);
        if word.len() > MAX_IDENTIFIER_BYTES {
            return None;
        }
        if !word.contains('/') {
            return shape::of_word(word);
        }
        if shape::is_path(word) {
            return Some((word, Kind::Path));
        }
        (self.at, self.in_parts_until) = (start, self.at);
        None
    }

    /// Reads what `belongs`, and returns it without the punctuation of the sentence around it.
    fn take(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let whole = prefix(&self.text[self.at..], belongs);
        self.at += whole.len();
        let has_bracket = whole.contains('(');
        whole.trim_end_matches(|c| ".,;:!?*".contains(c) || c == ')' && !has_bracket)
    }
}

fn prefix(text: &str, belongs: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|c| !belongs(c)).unwrap_or(text.len())]
}

/// Whether `c` is a digit or a letter up to Cyrillic. Later scripts put no space between an identifier and the
/// words around it.
fn is_letter_or_digit(c: char) -> bool {
    c.is_ascii_alphanumeric() || ('\u{C0}'..'\u{530}').contains(&c) && c.is_alphabetic()
}

/// The length of the JSON escape that `text` starts with.
fn escape_len(text: &str) -> usize {
    match text.as_bytes() {
        [_, b'\\' | b'n' | b't' | b'r', ..] => 2,
        [_, b'u', code @ ..] if code.len() >= 4 && code[..4].iter().all(u8::is_ascii_hexdigit) => 6,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<&str> {
        find(text).map(|identifier| identifier.text).collect()
    }

    #[test]
    fn each_kind_is_found_without_the_punctuation_around_it() {
        for (text, kind) in [
            ("src/auth/login.rs", Kind::Path),
            ("~/.config/app", Kind::Path),
            (r"C:\new\table.txt", Kind::Path),
            ("Cargo.toml", Kind::File),
            ("https://example.com/a?b=1&c=2", Kind::Url),
            ("ana.ruiz+shop@example.com", Kind::Email),
            ("v2.14.0-rc1", Kind::Version),
            ("9fceb02d", Kind::Hash),
            ("123e4567-e89b-12d3-a456-426614174000", Kind::Hash),
            ("OPS-7731", Kind::Code),
            ("ana_ruiz_7287", Kind::Code),
            ("#W4410982", Kind::Code),
            ("QKZTRW", Kind::Capitals),
            ("#482", Kind::Number),
            ("$1,250.50", Kind::Amount),
            ("2031-03-09", Kind::Date),
        ] {
            let sentence = format!("See ({text}), then {text}.");
            let all: Vec<_> = find(&sentence).map(|found| (found.text, found.kind)).collect();
            assert_eq!(all, [(text, kind); 2]);
        }
    }

    #[test]
    fn ordinary_prose_has_none() {
        let prose = "Read and/or write, e.g. on the 3rd, a 2-day trip at 10am, 24/7, in the mid-1990s...or \
                     3.5 times, i.e. 1,500 km (5/20/2031), a top-10 U.S. pick; self.value is 12345.678";
        assert_eq!(found(prose), [""; 0]);
    }

    #[test]
    fn escapes_and_neighbours_do_not_stick() {
        assert_eq!(
            found(r#"{"a":"x\nsrc/a.rs:12\t\"OPS-12\"\u2192AB123/CD456"}"#),
            ["src/a.rs", "OPS-12", "AB123", "CD456"]
        );
        assert_eq!(found("请取消ZFA04Y订单 2031-03-09T10:00:00"), ["ZFA04Y", "2031-03-09"]);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_is_read_and_supports_itself(text in r"([a-fnuvCZ0-9]{1,4}|[ /\\.:#$€é会@_~+,-]|://){0,40}") {
            for identifier in find(&text) {
                assert!(text[identifier.start..].starts_with(identifier.text));
            }
            assert_eq!(unsupported(&text, [text.as_str()].into_iter()), [""; 0]);
        }
    }
}
