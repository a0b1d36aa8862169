//! The diff of a file edit, from the arguments of its tool call.

use imara_diff::{Algorithm, Diff, Hunk, InternedInput};
use serde_json::Value;

const BEFORE: [&str; 4] = ["old_string", "old_str", "oldString", "oldText"];
const AFTER: [&str; 6] = ["new_string", "new_str", "newString", "newText", "content", "file_text"];
/// A longer text is shown as replaced whole, since comparing may take quadratic time.
const MAX_COMPARED_LINES: usize = 3000;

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
    let hunks: Vec<_> = if before.len().max(after.len()) <= MAX_COMPARED_LINES {
        let mut input = InternedInput::default();
        input.update_before(before.iter().copied());
        input.update_after(after.iter().copied());
        Diff::compute(Algorithm::Myers, &input).hunks().collect()
    } else {
        vec![Hunk { before: 0..before.len() as u32, after: 0..after.len() as u32 }]
    };
    let mut text = String::new();
    let mut unchanged_from = 0;
    let mut write =
        |mark: &str, lines: &[&str]| text.extend(lines.iter().flat_map(|line| [mark, line, "\n"]));
    for hunk in hunks {
        write(" ", &before[unchanged_from..hunk.before.start as usize]);
        write("-", &before[hunk.before.start as usize..hunk.before.end as usize]);
        write("+", &after[hunk.after.start as usize..hunk.after.end as usize]);
        unchanged_from = hunk.before.end as usize;
    }
    write(" ", &before[unchanged_from..]);
    Some(text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_replacement_shows_each_line_once_with_its_change() {
        let edit = json!({"old_string": "a\nb\nc\nd", "new_string": "x\na\nc\nD\ne"});
        assert_eq!(super::diff(&edit.to_string()).unwrap(), "+x\n a\n-b\n c\n-d\n+D\n+e\n");
    }
}
