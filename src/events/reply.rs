//! An agent's reply, as its user sees it: without markers for a display, and never as JSON.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;

use super::pattern;

/// The text without terminal codes, Codex's `::directive{…}` and ChatGPT's marked spans, of which an entity
/// leaves its name.
pub fn without_markers(text: &str) -> Cow<'_, str> {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| {
        let entity = r#"\x{e200}?entity\x{e202}?\["[^"]*", ?"([^"]*)"[^\]]*\]\x{e201}?"#;
        pattern(&format!(
            r"\x1b(?:\[[0-9;:?]*[A-Za-z]?)?|(?m:^ *)::[a-z][a-z-]*\{{.*\}}|{entity}|\x{{e200}}[^\x{{e201}}]*\x{{e201}}"
        ))
    });
    MARKER.replace_all(text, |marker: &Captures| marker.get(1).map_or("", |name| name.as_str()).to_owned())
}

pub(super) fn visible_text(reply: &str) -> Cow<'_, str> {
    // Cursor logs its hidden thinking so.
    let reply = reply.trim_end_matches("\n[REDACTED]").trim_end();
    let reply = if reply == "[REDACTED]" { "" } else { reply };
    let json = reply.starts_with('{').then(|| serde_json::from_str::<Value>(reply).ok()).flatten();
    json.map_or_else(|| without_markers(reply), |json| as_sentences(&json).into())
}

/// A structured answer's texts. A review's verdict comes first, and its findings go by their titles.
fn as_sentences(answer: &Value) -> String {
    let Some(findings) = answer["findings"].as_array() else {
        let fields = answer.as_object().into_iter().flatten();
        return fields.filter_map(|(key, value)| Some(format!("{key}: {}\n", value.as_str()?))).collect();
    };
    let titles = findings.iter().filter_map(|finding| finding["title"].as_str());
    let texts = answer["overall_correctness"]
        .as_str()
        .into_iter()
        .chain(titles)
        .chain(answer["overall_explanation"].as_str());
    texts.collect::<Vec<_>>().join("\n\n")
}
