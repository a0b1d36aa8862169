//! The diff of a file edit, from the arguments of its tool call.

use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

const BEFORE: [&str; 4] = ["old_string", "old_str", "oldString", "oldText"];
const AFTER: [&str; 6] = ["new_string", "new_str", "newString", "newText", "content", "file_text"];
/// After this long, a longer diff than the shortest will do.
const DIFF_TIMEOUT: Duration = Duration::from_millis(20);

/// The diff for a call that edits, as lines that begin with `+`, `-` or anything else.
pub fn diff(arguments: &str) -> Option<String> {
    let Ok(Value::Object(fields)) = serde_json::from_str(arguments) else { return patch(arguments) };
    if let Some(edits) = fields.get("edits").and_then(Value::as_array) {
        let diffs: Option<Vec<_>> = edits.iter().map(|edit| replacement(edit.as_object()?)).collect();
        return Some(diffs?.join("@@\n"));
    }
    let values = fields.values().flat_map(|value| value.as_array().into_iter().flatten().chain([value]));
    replacement(&fields).or_else(|| values.filter_map(Value::as_str).find_map(patch))
}

fn patch(text: &str) -> Option<String> {
    text.contains("*** Begin Patch").then(|| text.to_owned())
}

fn replacement(fields: &serde_json::Map<String, Value>) -> Option<String> {
    let first = |keys: &[&str]| keys.iter().find_map(|key| fields.get(*key)?.as_str());
    let [before, after] =
        [first(&BEFORE).unwrap_or_default(), first(&AFTER)?].map(|text| Vec::from_iter(text.lines()));
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&before, &after);
    Some(diff.iter_all_changes().map(|change| format!("{}{}\n", change.tag(), change.value())).collect())
}
