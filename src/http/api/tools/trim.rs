//! Trimming a route's response to what an agent reads, to save its context.

use serde_json::{Value, json};

use crate::{search::narrow_excerpt, text::clip};

/// The fields that a tool's result leaves out.
const OMITTED_FIELDS: &[&str] = &[
    "score",
    "best_score",
    "n_hits",
    "highlights",
    "level",
    "namespace",
    "provenance",
    "grounding",
    "domain",
    "depth",
    "query",
    "top_titles",
];

/// Cuts a search's excerpts to `chars` characters, and its summaries to half of that.
pub(super) fn clip_texts(found: &mut Value, chars: usize) {
    for (list, field) in [("stage1_hits", "summary"), ("candidate_items", "tldr")] {
        for text in entries(found.get_mut(list)).filter_map(|entry| entry.get_mut(field)) {
            *text = json!(text.as_str().map(|text| clip(text, chars / 2)));
        }
    }
    let drilled = found.get_mut("drilled").and_then(Value::as_object_mut).into_iter().flatten();
    drilled.flat_map(|(_, item)| entries(item.get_mut("hits"))).for_each(|hit| narrow(hit, chars));
    entries(found.get_mut("hits")).for_each(|hit| narrow(hit, chars));
}

fn entries(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

fn narrow(hit: &mut Value, chars: usize) {
    let highlights: Vec<[usize; 2]> = serde_json::from_value(hit["highlights"].take()).unwrap_or_default();
    let text = hit["text"].take();
    let text = text.as_str().unwrap_or_default();
    let (shown, skipped) = narrow_excerpt(text, &highlights, chars);
    hit["truncated"] = (hit["truncated"] == true || shown.len() < text.len()).into();
    hit["start_char"] = (hit["start_char"].as_u64().unwrap_or(0) + skipped as u64).into();
    hit["text"] = shown.into();
}

/// Cuts each session in a list down to a few fields.
pub(super) fn keep_headlines(list: &mut Value) {
    for session in entries(list.get_mut("sessions")) {
        let mut headline = json!({"project": session["metadata"]["project"]});
        for field in ["session_id", "title", "ended_at", "ending", "turn_count"] {
            headline[field] = session[field].take();
        }
        *session = headline;
    }
}

/// Keeps the newest entries of each list of facts, and adds `earlier_NAME` with the number of the others.
pub(super) fn keep_newest(facts: &mut Value) {
    const MAX_FACT_ENTRIES: usize = 20;
    for (name, mut fact) in facts.as_object_mut().map(std::mem::take).unwrap_or_default() {
        let earlier = fact
            .as_array_mut()
            .map_or(0, |list| list.drain(..list.len().saturating_sub(MAX_FACT_ENTRIES)).count());
        if earlier > 0 {
            facts[format!("earlier_{name}")] = earlier.into();
        }
        if fact != json!([]) {
            facts[name] = fact;
        }
    }
}

/// Removes empty fields, and those that an agent would not read, at any depth.
pub(super) fn shorten(value: &mut Value) {
    match value {
        Value::Array(entries) => entries.iter_mut().for_each(shorten),
        Value::Object(fields) => fields.retain(|name, field| match name.as_str() {
            // The keys in these objects are the caller's own, so none is removed for its name.
            "drilled" => {
                field.as_object_mut().into_iter().flatten().for_each(|(_, hits)| shorten(hits));
                true
            }
            "corrected" => *field != json!({}),
            "metadata" if field.get("keywords").is_none_or(Value::is_string) => *field != json!({}),
            "warnings" | "not_found" | "tools" | "keywords" | "truncated" | "start_char" | "weak" => {
                *field != json!([]) && *field != false && *field != 0
            }
            _ => {
                shorten(field);
                !field.is_null() && !OMITTED_FIELDS.contains(&name.as_str())
            }
        }),
        _ => {}
    }
}
