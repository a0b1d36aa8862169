//! The tools: the routes of the same names, with smaller defaults and without what an agent would not read.

use std::sync::{Arc, LazyLock};

use axum::{Json, extract::State};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    app::App,
    error::{Code, Error, Result},
    http::api::{
        input::{Input, PathId},
        search, sessions,
    },
    model::{Identity, SessionId},
};

const UNREAD: &[&str] = &[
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

pub static ALL: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let tools: Vec<Tool> = serde_json::from_str(include_str!("tools.json")).expect("tools.json lists tools");
    tools
        .into_iter()
        .map(|tool| tool.with_annotations(ToolAnnotations::new().read_only(true).open_world(false)))
        .collect()
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Session {
    session_id: SessionId,
}

pub fn named(name: &str) -> Option<&'static Tool> {
    ALL.iter().find(|tool| tool.name == name)
}

/// The text for the model: the answer, or else what went wrong and what to try.
pub async fn call(
    app: Arc<App>,
    caller: Identity,
    tool: &Tool,
    arguments: JsonObject,
) -> Result<String, String> {
    answer(app, caller, tool, arguments)
        .await
        .map(|answer| answer.to_string())
        .map_err(|error| advice(&error))
}

async fn answer(app: Arc<App>, caller: Identity, tool: &Tool, arguments: JsonObject) -> Result<Value> {
    let (app, mut arguments) = (State(app), Value::from(arguments));
    for (name, schema) in tool.input_schema["properties"].as_object().into_iter().flatten() {
        if arguments[name].is_null() && !schema["default"].is_null() {
            arguments[name] = schema["default"].clone();
        }
    }
    let mut answer = match &*tool.name {
        "summary_search" => value(search::summary_search(app, caller, Input::from_json(&arguments)?).await?),
        "drill_tree" => value(search::drill_tree(app, caller, Input::from_json(&arguments)?).await?),
        "session_search" => value(search::session_search(app, caller, Input::from_json(&arguments)?).await?),
        "session_expand" => value(search::session_expand(app, caller, Input::from_json(&arguments)?).await?),
        "context_search" => value(search::context_search(app, caller, Input::from_json(&arguments)?).await?),
        _ => {
            let Input(Session { session_id }) = Input::from_json(&arguments)?;
            let mut row = value(sessions::get_summary(app, caller, PathId(session_id)).await?);
            keep_newest(&mut row["facts"]);
            row
        }
    };
    shorten(&mut answer);
    if ["hits", "candidate_items"].iter().any(|list| answer[list] == json!([])) {
        answer["hint"] =
            "Nothing matched. Try other or fewer words and no filters, or list the sessions with \
                          drill_tree on `conversation_session`."
                .into();
    } else if answer["weak"] == true {
        answer["hint"] = "Nothing matches well, so this is probably not in the record.".into();
    }
    Ok(answer)
}

fn value(Json(answer): Json<impl Serialize>) -> Value {
    json!(answer)
}

/// Of each list. How many went is said beside it.
fn keep_newest(facts: &mut Value) {
    const MOST: usize = 20;
    for (name, mut fact) in facts.as_object_mut().map(std::mem::take).unwrap_or_default() {
        let earlier =
            fact.as_array_mut().map_or(0, |list| list.drain(..list.len().saturating_sub(MOST)).count());
        if earlier > 0 {
            facts[format!("earlier_{name}")] = earlier.into();
        }
        if fact != json!([]) {
            facts[name] = fact;
        }
    }
}

fn shorten(value: &mut Value) {
    match value {
        Value::Array(entries) => entries.iter_mut().for_each(shorten),
        Value::Object(fields) => fields.retain(|name, field| match name.as_str() {
            // Their keys are the caller's own.
            "drilled" => {
                field.as_object_mut().into_iter().flatten().for_each(|(_, hits)| shorten(hits));
                true
            }
            "corrected" => *field != json!({}),
            "metadata" if field.get("keywords").is_none_or(Value::is_string) => *field != json!({}),
            "warnings" | "tools" | "keywords" | "truncated" | "start_char" | "weak" => {
                *field != json!([]) && *field != false && *field != 0
            }
            _ => {
                shorten(field);
                !field.is_null() && !UNREAD.contains(&name.as_str())
            }
        }),
        _ => {}
    }
}

fn advice(error: &Error) -> String {
    // What follows the first clause of these names HTTP routes, which an agent here cannot call.
    let cause = error.detail.split("; GET ").next().unwrap_or_default();
    let next = match error.code {
        Code::NotFound => {
            "Take the id from a summary_search result, or list the sessions with drill_tree on `conversation_session`."
        }
        Code::InvalidRequest => "Correct that argument and call again.",
        Code::SemanticUnavailable => "Call again without `method`.",
        _ => "The fault is the server's: try again in a moment.",
    };
    format!("{cause}. {next}")
}
