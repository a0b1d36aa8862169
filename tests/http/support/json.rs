//! Reading and building JSON. A reader panics on a value of another type, and shows it.

use serde_json::{Value, json};

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

pub fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or_else(|| panic!("not a count: {value}")) as usize
}

/// One field of every entry of a list.
pub fn column(entries: &Value, field: &str) -> Value {
    list(entries).iter().map(|entry| entry[field].clone()).collect()
}

/// Every string in `value`, in order.
pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(values) => values.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// The object, with one field set.
pub fn with_field(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

/// The object, with the fields of `more` set.
pub fn with_fields(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// The records as JSON Lines.
pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// The records as JSON Lines, with timestamps a second apart.
pub fn timed_lines(records: &[Value]) -> String {
    let stamp = |(at, record): (usize, &Value)| {
        with_fields(record.clone(), json!({"timestamp": format!("2026-08-01T10:00:{at:02}Z")}))
    };
    lines(&records.iter().enumerate().map(stamp).collect::<Vec<_>>())
}
