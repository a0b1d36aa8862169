//! Running the recall tools. Each calls its route, with smaller defaults and without what an agent would not
//! read.

use std::sync::{Arc, LazyLock};

use axum::{Json, extract::State};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::trim::{clip_texts, keep_headlines, keep_newest, shorten};
use crate::{
    app::App,
    error::{Code, Error, Result},
    http::api::{
        access::AccessScope,
        input::{Input, PathId},
        listing, search, sessions,
    },
    model::{Identity, REPOSITORY, SessionId, Time},
    repository,
    runtime::cpu,
    store::{ItemFilter, Page},
};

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

pub fn find_tool(name: &str) -> Option<&'static Tool> {
    ALL.iter().find(|tool| tool.name == name)
}

/// Runs a tool, and returns the text for the model: the answer, or else what went wrong and what to try.
pub async fn call(
    app: Arc<App>,
    caller: Identity,
    tool: &Tool,
    arguments: JsonObject,
) -> Result<String, String> {
    answer(app, caller, tool, arguments)
        .await
        .map(|answer| answer.as_str().map_or_else(|| answer.to_string(), String::from))
        .map_err(|error| advice(&error))
}

async fn answer(app: Arc<App>, caller: Identity, tool: &Tool, arguments: JsonObject) -> Result<Value> {
    let has_top_k = arguments.get("top_k").is_some_and(|count| !count.is_null());
    let mut arguments = route_arguments(&app, &caller, tool, arguments).await?;
    let app = State(app);
    let is_search = tool.name.ends_with("_search");
    let chars = arguments.as_object_mut().filter(|_| is_search).and_then(|it| it.shift_remove("max_chars"));
    let chars =
        chars.map(|chars| chars.as_u64().ok_or_else(|| Error::invalid("`max_chars` must be a whole number")));
    let chars = chars.transpose()?;
    let mut answer = match &*tool.name {
        "summary_search" => {
            let Json(mut found) =
                search::summary_search(app, AccessScope::own(caller), Input::from_json(&arguments)?).await?;
            // The hits name their topics too.
            found.stage1_hits.truncate(if has_top_k { usize::MAX } else { 1 });
            json!(found)
        }
        "session_list" => {
            let mut list = value(
                listing::list_sessions(app, AccessScope::own(caller), Input::from_json(&arguments)?).await?,
            );
            keep_headlines(&mut list);
            list
        }
        "report" => {
            let Json(report) =
                listing::report(app, AccessScope::own(caller), Input::from_json(&arguments)?).await?;
            return Ok(report.text.into());
        }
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
    if let Some(chars) = chars.filter(|chars| *chars > 0) {
        clip_texts(&mut answer, chars as usize);
    }
    shorten(&mut answer);
    if ["hits", "candidate_items"].iter().any(|list| answer[list] == json!([])) {
        answer["hint"] = "Nothing matched. Try other or fewer words and no filters, or session_list.".into();
    } else if answer["weak"] == true {
        answer["hint"] = "Nothing matches well, so this is probably not in the record.".into();
    }
    Ok(answer)
}

/// Converts a tool's arguments to its route's. It adds the tool's defaults, and expands what only a tool
/// takes: prefixes of ids, `7d` and `project`.
async fn route_arguments(
    app: &App,
    caller: &Identity,
    tool: &Tool,
    mut arguments: JsonObject,
) -> Result<Value> {
    arguments.retain(|_, value| !value.is_null());
    for (name, schema) in tool.input_schema["properties"].as_object().into_iter().flatten() {
        if let Some(default) = schema.get("default") {
            arguments.entry(name).or_insert(default.clone());
        }
    }
    for name in ["session_id", "node_id"] {
        if let Some(Value::String(id)) =
            arguments.get_mut(name).filter(|id| id.as_str().is_some_and(|id| !id.contains('\0')))
        {
            *id = app.store.complete_id(&caller.owner, id).await?;
        }
    }
    for name in ["since", "until"] {
        if let Some(period) = arguments.get(name).and_then(Value::as_str).and_then(Time::relative) {
            arguments.insert(name.into(), json!(if name == "since" { period.start } else { period.end }));
        }
    }
    if let Some(project) = arguments.shift_remove("project")
        && let Value::Object(metadata) = arguments.entry("metadata").or_insert(json!({}))
    {
        match project.as_str().filter(|project| repository::is_path(project)) {
            Some(folder) => {
                metadata.insert(REPOSITORY.into(), stored_repository(app, caller, folder).await?.into())
            }
            None => metadata.insert("project".into(), project),
        };
    }
    Ok(arguments.into())
}

/// The folder's repository. Outside git, that is the nearest folder at or above it that has sessions.
async fn stored_repository(app: &App, caller: &Identity, folder: &str) -> Result<String> {
    if !repository::is_absolute(folder) || folder.len() > repository::MAX_PATH_BYTES {
        return Err(Error::invalid(
            "`project` must be a repository's name, or the absolute path of a folder in it",
        ));
    }
    let locate = app.settings.repository_locator();
    let folder = folder.to_owned();
    let repository = cpu::blocking(move || Ok(locate(&folder))).await?;
    for candidate in repository.candidates() {
        let filter =
            ItemFilter { metadata: [(REPOSITORY.into(), candidate.clone())].into(), ..ItemFilter::default() };
        let (newest, _) = app.sessions.list(&caller.owner, &filter, &Page { limit: 1, cursor: None }).await?;
        if !newest.is_empty() {
            return Ok(candidate);
        }
    }
    Ok(repository.path)
}

fn value(Json(answer): Json<impl Serialize>) -> Value {
    json!(answer)
}

/// Words an error for the model, with what to try next.
fn advice(error: &Error) -> String {
    // What follows the first clause of these names HTTP routes, which an agent here cannot call.
    let cause = error.detail.split("; GET ").next().unwrap_or_default();
    let next = match error.code {
        Code::NotFound => "Take the id from a summary_search result, or from session_list.",
        Code::InvalidRequest | Code::Forbidden => "Correct that argument and call again.",
        Code::SemanticUnavailable => "Call again without `method`.",
        _ => "The fault is the server's: try again in a moment.",
    };
    format!("{cause}. {next}")
}
