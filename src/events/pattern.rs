//! Compiling the built-in regular expressions.

pub fn pattern(source: &str) -> regex::Regex {
    // Unicode word boundaries would put every text with an accent on the slow engine.
    regex::Regex::new(&source.replace(r"\b", r"(?-u:\b)")).expect("the pattern is valid")
}
