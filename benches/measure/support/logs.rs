//! Reading agents' logs as plain JSON, without recap's importer.

use std::path::Path;

use anyhow::Result;
use recap::{model::Turn, transcript::Message};
use serde_json::Value;

pub fn parse_turn(message: &Value) -> Option<Turn> {
    Some(Message::read(&serde_json::value::to_raw_value(message).ok()?, "message").ok()?.into_turn())
}

/// The lines of a log, which may be compressed with zstd.
pub fn records(path: &Path) -> Result<Vec<Value>> {
    let mut log = std::fs::read(path)?;
    if path.extension().is_some_and(|ending| ending == "zst") {
        log = zstd::decode_all(&log[..])?;
    }
    Ok(log.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
}

pub fn json_strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(values) => values.iter().flat_map(json_strings).collect(),
        Value::Object(fields) => fields.values().flat_map(json_strings).collect(),
        _ => Vec::new(),
    }
}
