//! Pretty-printing a call's arguments or a result for people.

use std::borrow::Cow;

use serde_json::Value;

use super::unescaped;

/// The text without escapes, and JSON as a line for each value. What is nested is indented under its key.
pub fn readable(source: &str) -> Cow<'_, str> {
    let Some(json) = source.starts_with(['{', '[']).then(|| serde_json::from_str(source).ok()).flatten()
    else {
        return unescaped(source);
    };
    let mut lines = String::new();
    write(&mut lines, &json, "", "");
    unescaped(&lines).trim_end().to_owned().into()
}

/// Appends `json` to `lines`. `lead` goes before the first line, and `indent` before the others.
fn write(lines: &mut String, json: &Value, lead: &str, indent: &str) {
    let start = |at: usize| if at == 0 { lead } else { indent };
    let deeper = format!("{indent}  ");
    match json {
        Value::Object(fields) if !fields.is_empty() => {
            for (at, (key, value)) in fields.iter().enumerate() {
                let is_nested = value.as_object().is_some_and(|it| !it.is_empty()) || value.get(0).is_some();
                *lines += &format!("{}{key}:{}", start(at), if is_nested { "\n" } else { " " });
                write(lines, value, if is_nested { &deeper } else { "" }, &deeper);
            }
        }
        Value::Array(values) if !values.is_empty() => {
            for (at, value) in values.iter().enumerate() {
                write(lines, value, &format!("{}- ", start(at)), &deeper);
            }
        }
        Value::String(text) => lines.extend([lead, text, "\n"]),
        other => *lines += &format!("{lead}{other}\n"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn nested_values_keep_their_keys() {
        let json = r#"{"before":{"balance":100},"after":{"balance":0},"legs":[{"to":"OSL","seats":[1,2]},"x"],"none":[]}"#;
        let lines = "before:\n  balance: 100\nafter:\n  balance: 0\nlegs:\n  - to: OSL\n    seats:\n      - 1\n      - 2\n  - x\nnone: []";
        assert_eq!(super::readable(json), lines);
    }
}
