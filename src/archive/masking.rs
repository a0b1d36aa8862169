//! Masking what a restored summary brings, while all that resuming depends on stays as it is.

use serde_json::Value;

use crate::{engine::pinned, model::Digest, text::Redactor};

/// Text that is promised verbatim, and recap's own words, which an operator's pattern could break.
const KEPT_FIELDS: &[&str] = &["pinned", "provenance", "health", "code", "kind"];

/// Says whether it is JSON.
pub(super) fn mask_json(json: &mut String, redactor: &Redactor) -> bool {
    let Ok(mut value) = serde_json::from_str(json) else { return false };
    if mask_value(&mut value, &[], redactor) > 0 {
        *json = value.to_string();
    }
    true
}

/// All but the pinned block at its start.
pub(super) fn mask_summary(summary: &mut String, redactor: &Redactor) -> usize {
    let mut words = summary.split_off(summary.len() - pinned::split(summary).1.len());
    let count = redactor.mask(&mut words);
    summary.push_str(&words);
    count
}

/// A run's summary repeats its `pins` among its goals.
fn mask_value(value: &mut Value, pins: &[Value], redactor: &Redactor) -> usize {
    match value {
        _ if pins.contains(value) => 0,
        Value::String(text) if Digest::from_hex(text).is_none() => mask_summary(text, redactor),
        Value::Array(values) => values.iter_mut().map(|value| mask_value(value, pins, redactor)).sum(),
        Value::Object(fields) => {
            let own = fields.get("pinned").and_then(Value::as_array).cloned();
            let open = fields.iter_mut().filter(|(name, _)| !KEPT_FIELDS.contains(&name.as_str()));
            open.map(|(_, value)| mask_value(value, own.as_deref().unwrap_or(pins), redactor)).sum()
        }
        _ => 0,
    }
}
