//! The recall tools: one set for MCP and for agents that call them over plain HTTP.

mod calls;
mod trim;

use axum::{Json, extract::State};
pub use calls::{ALL, call, find_tool};
use rmcp::model::JsonObject;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Router, Shared,
    input::{Input, PathId},
};
use crate::{
    error::{Error, Result},
    model::Identity,
};

pub(super) fn routes() -> Router {
    Router::new().routes(routes!(list_tools)).routes(routes!(call_tool))
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ToolFormat)]
enum Format {
    /// Chat completions.
    #[default]
    Openai,
    /// OpenAI's Responses API.
    Responses,
    Anthropic,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ListTools {
    /// Default `openai`.
    #[param(inline)]
    format: Option<Format>,
}

#[derive(Serialize, ToSchema)]
struct Tools {
    /// What the provider takes as `tools`.
    #[schema(value_type = Vec<Object>)]
    tools: Vec<Value>,
}

/// Get the recall tools as a provider's tool definitions
///
/// `/mcp` serves the same tools by MCP over streamable HTTP. It takes the same headers and keys as the other
/// routes, and its requests need `Accept: application/json, text/event-stream`. An `Origin` that is not the
/// server's own, loopback or in `RECAP_CORS_ORIGINS` is a 403.
#[utoipa::path(get, path = "/tools", tag = "Find, walk, read", params(ListTools),
    responses((status = 200, description = "The definitions", body = Tools)))]
async fn list_tools(_: Identity, Input(ListTools { format }): Input<ListTools>) -> Json<Tools> {
    let tools = ALL.iter().map(|tool| {
        let (name, description, schema) = (&tool.name, &tool.description, &tool.input_schema);
        match format.unwrap_or_default() {
            Format::Openai => {
                json!({"type": "function", "function": {"name": name, "description": description, "parameters": schema}})
            }
            // There the default is strict, which allows no optional argument.
            Format::Responses => {
                json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": false})
            }
            Format::Anthropic => json!({"name": name, "description": description, "input_schema": schema}),
        }
    });
    Json(Tools { tools: tools.collect() })
}

/// What the model has passed to the tool.
#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"query": "why did logins time out"}))]
struct ToolArguments {
    #[serde(flatten)]
    #[schema(value_type = HashMap<String, Value>)]
    arguments: JsonObject,
}

#[derive(Serialize, ToSchema)]
struct ToolResult {
    /// For the model to read.
    text: String,
    /// Whether `text` says what went wrong, and what the model may try instead.
    is_error: bool,
}

/// Call a recall tool
///
/// Send the model's arguments as the body. If the model made a mistake, the response is still 200, with
/// `is_error` and a `text` that says what to try.
///
/// A tool returns the JSON of the corresponding route, without scores, highlights and empty fields, and has
/// smaller defaults to save context.
///
/// - A search cuts excerpts to `max_chars` (default 240), and summaries to half of that. With 0, they are as
///   long as in the route. Without `top_k`, `summary_search` lists only the best topic.
/// - `session_summary_get` returns the newest 20 facts of each kind.
/// - The searches and `session_list` filter by `project`, `file`, `since` and `until`. Times can also be
///   written as `7d` or `yesterday`.
/// - `project` is a repository's name, or an absolute path in it. A server that other machines can reach does
///   not look for the path on its own disk, so give it the path of the main worktree.
/// - A unique prefix can stand for a session's id. The id of a session that was only compacted stands for its
///   memory.
/// - To read a long turn in pages, give `session_expand` a hit's `start_char`, and then each response's
///   `next_char`.
#[utoipa::path(post, path = "/tools/{name}", tag = "Find, walk, read", request_body = ToolArguments,
    responses((status = 200, description = "The tool's result", body = ToolResult)))]
async fn call_tool(
    State(app): Shared,
    caller: Identity,
    PathId(name): PathId<String>,
    Input(ToolArguments { arguments }): Input<ToolArguments>,
) -> Result<Json<ToolResult>> {
    let tool =
        find_tool(&name).ok_or_else(|| Error::not_found("there is no such tool; GET /tools lists them"))?;
    let result = call(app, caller, tool, arguments).await;
    Ok(Json(ToolResult { is_error: result.is_err(), text: result.unwrap_or_else(|advice| advice) }))
}
