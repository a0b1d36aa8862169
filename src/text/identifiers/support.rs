//! Checking a summary's identifiers against its sources.
//!
//! A false alarm costs a model call, so spelling is compared loosely: an identifier is supported if its letters
//! and digits equal those of whole, neighbouring words in a source.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Identifier, Kind, escape_len, find};

/// The lengths to which people shorten a hash.
const SHORT_HASHES: std::ops::RangeInclusive<usize> = 7..=16;

/// The identifiers in `summary` that the sources lack, each once, in order.
pub fn unsupported<'a>(summary: &str, sources: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut distinct = FxHashSet::default();
    let claims: Vec<_> =
        find(summary).filter(|claim| is_checked(claim) && distinct.insert(claim.text)).collect();
    if claims.is_empty() {
        return Vec::new();
    }
    let mut wanted = PrefixTrie::default();
    for Reading { start, end } in claims.iter().flat_map(readings) {
        wanted.add(start);
        wanted.add(end);
    }
    sources.for_each(|source| wanted.scan_source(source));
    let is_supported = |claim: &Identifier<'_>| {
        readings(claim)
            .into_iter()
            .any(|Reading { start, end }| wanted.was_seen(start) && wanted.was_seen(end))
    };
    claims.into_iter().filter(|claim| !is_supported(claim)).map(|claim| claim.text.to_owned()).collect()
}

/// Whether an identifier needs support. A writer may work out or reformat a figure, name a technology, and put
/// any word in capitals.
fn is_checked(claim: &Identifier<'_>) -> bool {
    let text = claim.text;
    match claim.kind {
        Kind::Amount | Kind::Date => false,
        Kind::Number => text.starts_with('#') || text.len() > 6 && !text.ends_with("00"),
        Kind::File => !(text.ends_with(".js") && text.starts_with(char::is_uppercase)),
        Kind::Version => !matches!(text.split('.').map(str::len).collect::<Vec<_>>()[..], [1 | 2, 1 | 2, 4]),
        Kind::Capitals => text.contains('_') || is_unpronounceable(text),
        Kind::Code => {
            // Like `OAuth2`, `base64` and `UTF-8`.
            let name = text.trim_end_matches(|c: char| c.is_ascii_digit());
            let is_word = name.chars().all(char::is_alphabetic) && name.contains(char::is_lowercase);
            let is_standard = ["UTF", "SHA", "ISO", "AES", "COVID"].contains(&name.trim_end_matches('-'));
            text.len() > 4 && !is_standard && !(is_word && text.len() - name.len() <= 3)
        }
        Kind::Path | Kind::Url | Kind::Email | Kind::Hash => true,
    }
}

fn is_unpronounceable(word: &str) -> bool {
    word.len() > 5
        && (word.matches(['J', 'Q', 'X', 'Z']).count() > 1
            || word.split(['A', 'E', 'I', 'O', 'U', 'Y']).any(|consonants| consonants.len() > 4))
}

/// One way to support a claim: two pieces that the sources must both have.
struct Reading<'a> {
    start: &'a str,
    end: &'a str,
}

impl<'a> Reading<'a> {
    fn whole(text: &'a str) -> Self {
        Self { start: text, end: "" }
    }
}

fn readings<'a>(claim: &Identifier<'a>) -> Vec<Reading<'a>> {
    let text = claim.text;
    let mut readings = vec![Reading::whole(text)];
    match claim.kind {
        // A folder and a path within it are often given apart.
        Kind::Path => readings.extend(
            text.match_indices(['/', '\\']).map(|(at, _)| Reading { start: &text[..at], end: &text[at..] }),
        ),
        Kind::Url => readings.extend(text.split_once("://").map(|(_, address)| Reading::whole(address))),
        Kind::Version => {
            readings.push(Reading::whole(text.trim_start_matches(|c: char| !c.is_ascii_digit())))
        }
        // `AB123-CD456` and `ZFA04Y-related` join words; `OPS-7731` is one.
        Kind::Code => {
            let is_code = |part: &str| find(part).next().is_some_and(|found| found.kind == Kind::Code);
            let is_word = |part: &str| part.bytes().all(|byte| byte.is_ascii_lowercase());
            for (at, _) in text.match_indices('-') {
                match (&text[..at], &text[at + 1..]) {
                    (start, end) if is_code(start) && is_code(end) => readings.push(Reading { start, end }),
                    (code, word) | (word, code) if is_code(code) && is_word(word) => {
                        readings.push(Reading::whole(code))
                    }
                    _ => {}
                }
            }
        }
        _ => {}
    }
    readings
}

/// A hash of letters and digits, whatever their case.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct LetterHash(u64);

impl LetterHash {
    fn then(self, bytes: &[u8]) -> Self {
        let mix = |hash: u64, byte: &u8| {
            (hash.rotate_left(5) ^ u64::from(byte.to_ascii_lowercase())).wrapping_mul(0x9E37_79B9_7F4A_7C15)
        };
        Self(bytes.iter().fold(self.0, mix))
    }

    /// The hash after each byte of `piece` that counts.
    fn prefixes(piece: &str) -> impl Iterator<Item = Self> {
        let bytes = piece.as_bytes();
        let counted = (0..bytes.len()).filter(|&at| bytes[at].is_ascii_alphanumeric() || is_point(bytes, at));
        counted.scan(Self::default(), |hash, at| {
            *hash = hash.then(&bytes[at..=at]);
            Some(*hash)
        })
    }
}

/// Whether the byte `at` is a dot between digits. Such a dot counts, or any `123` would support `1.2.3`.
fn is_point(bytes: &[u8], at: usize) -> bool {
    at > 0 && matches!(bytes[at - 1..], [b'0'..=b'9', b'.', b'0'..=b'9', ..])
}

/// Every prefix of every piece, and whether a source has it: a trie, so one pass finds them all.
#[derive(Default)]
struct PrefixTrie(FxHashMap<LetterHash, bool>);

impl PrefixTrie {
    fn add(&mut self, piece: &str) {
        self.0.extend(LetterHash::prefixes(piece).map(|prefix| (prefix, false)));
    }

    fn was_seen(&self, piece: &str) -> bool {
        LetterHash::prefixes(piece).last().is_none_or(|whole| self.0[&whole])
    }

    fn mark(&mut self, hash: LetterHash) -> bool {
        self.0.get_mut(&hash).map(|seen| *seen = true).is_some()
    }

    fn scan_source(&mut self, source: &str) {
        let bytes = source.as_bytes();
        let mut open: Vec<LetterHash> = Vec::new();
        let mut at = 0;
        while at < bytes.len() {
            let len = bytes[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
            if len == 0 {
                at += 1;
                continue;
            }
            let word = &bytes[at..at + len];
            if at > 0 && is_point(bytes, at - 1) {
                open.iter_mut().for_each(|hash| *hash = hash.then(b"."));
            }
            open.push(LetterHash::default());
            open.retain_mut(|hash| {
                *hash = hash.then(word);
                self.mark(*hash)
            });
            // `\nsrc` may be an escape and a word, and `v1.2` also says `1.2`.
            let escaped =
                if at > 0 && bytes[at - 1] == b'\\' { escape_len(&source[at - 1..]) - 1 } else { 0 };
            let marked = usize::from(matches!(word[escaped..], [b'v' | b'V', b'0'..=b'9', ..]));
            for skipped in [escaped, marked * (escaped + 1)].into_iter().filter(|skipped| *skipped > 0) {
                let hash = LetterHash::default().then(&word[skipped..]);
                open.extend(self.mark(hash).then_some(hash));
            }
            let word = &word[escaped..];
            if word.len() > *SHORT_HASHES.start() && word.iter().all(u8::is_ascii_hexdigit) {
                for short in SHORT_HASHES.filter_map(|len| word.get(..len)) {
                    self.mark(LetterHash::default().then(short));
                }
            }
            at += len;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCES: [&str; 2] = [
        "Booking ZFA04Y and flight KL 2210 cost 1250 dollars on March 9. OPS-7731 is in /srv/shop, line 123.",
        r#"{"log":"fixed\nsrc/cart/total.rs in 9fceb02d0ae598e9, v2.14.0, account 4,410,982, example.com/a"}"#,
    ];

    fn check(summary: &str) -> Vec<String> {
        unsupported(summary, SOURCES.into_iter())
    }

    #[test]
    fn invented_cut_and_altered_identifiers_are_named_once() {
        let wrong = ["ZFA04", "OPS-7713", "OPS-123", "src/shop/total.rs", "1.2.3", "9fceb03", "QKZTRW"];
        assert_eq!(check(&format!("{0}, and again {0}.", wrong.join(" "))), wrong);
    }

    #[test]
    fn rewording_raises_no_alarm() {
        let summary = "PENDING: the ZFA04Y-related refund ($1,250.00, 2031-03-09) and/or KL2210, e.g. ops-7731. \
                       See cart/total.rs, /srv/shop/src/cart/total.rs, src/.../total.rs, commit 9fceb02, 2.14.0, \
                       https://example.com/a, account 4410982; a 2-day job in Node.js with OAuth2 and UTF-8.";
        assert_eq!(check(summary), [""; 0]);
    }
}
