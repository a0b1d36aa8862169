//! Placeholders for what differs from run to run, so that a text can be compared whole.

use regex::Regex;

/// The text with `RECAP` for the program's path, `TMP` for each temporary folder, `DATABASE` for
/// either kind of database, and `PORT` for each loopback port.
pub fn scrubbed(text: &str) -> String {
    let folder = std::env::temp_dir().join(".tmp");
    let patterns = [
        (regex::escape(env!("CARGO_BIN_EXE_recap")), "RECAP"),
        (regex::escape(folder.to_str().unwrap()) + "[[:alnum:]]{6}", "TMP"),
        (r"TMP/summarization\.db|the database at RECAP_DATABASE_URL".into(), "DATABASE"),
        (r"127\.0\.0\.1:[0-9]+".into(), "127.0.0.1:PORT"),
    ];
    patterns.iter().fold(text.to_owned(), |text, (pattern, placeholder)| {
        Regex::new(pattern).unwrap().replace_all(&text, *placeholder).into_owned()
    })
}

/// The text with `DATE` for each date, and for the time of day that follows one.
pub fn undated(text: &str) -> String {
    let date = Regex::new(r"\b[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9:.]+Z| [0-9]{2}:[0-9]{2})?").unwrap();
    date.replace_all(text, "DATE").into_owned()
}
