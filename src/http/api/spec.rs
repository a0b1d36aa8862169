//! The parts of the OpenAPI document that follow from the conventions, added to every route here
//! so that no route can forget them.

use serde_json::{Value, json};
use utoipa::{OpenApi, ToSchema};

use super::{
    access::{DEFAULT_ID, RUN, SESSION, TENANT, USER},
    problem::{PROBLEM_JSON, Problem},
};
use crate::model::{Time, Until};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "recap",
        description = "Summarizes AI agents' conversations and runs, and finds things in them again.

These rules apply to every route.

- **Identity.** `X-Tenant-Id` and `X-User-Id` name the owner, and an API key can stand for them. An owner
  sees only its own data, except with `all_users`; another owner's id is a 404. If the server has keys, enter
  yours under Authorize. This page then sends `X-Default-Id: local`, which stands for an id that neither the
  key nor a header names.
- **Ids** have 1-256 printable characters, and are case-sensitive. Session and run ids cannot have `/` or `~`.
- **Bodies** are read as JSON whatever `Content-Type` says. An empty body means `{}`, and `null` means that a
  field is absent. An unknown top-level field is a 400.
- **Spans** count turns from 0, and include both ends.
- **Tokens** are counted with `o200k_base`. A message costs its text plus 4 tokens, and an image 1,600.
  `/compact` describes the estimates for files and encrypted reasoning.
- **Lists** take `limit` and `cursor`. `next_cursor` is null on the last page.
- **Writes** are on disk when they return 2xx, and every later read or search sees them. Only `DELETE`, `PUT`,
  `recap import --replace` and `RECAP_RETENTION` remove turns.
- **Limits.** A body over 64 MiB is a 413. It is a 400 to exceed 5,000,000 JSON values in a body, 8 KiB in a
  query or `focus`, 100 in any `top_k`, 1,000 in `span` or `limit`, or 1,000,000 turns in a session. No
  parameter is silently clamped.
- **Errors** are `application/problem+json`. Each operation lists its codes. A wrong method is 405
  `method_not_allowed`, and `/mcp` can also return 406 `not_acceptable` and 415 `unsupported_media_type`.
  Send `X-Request-Id` to choose the request id that appears in the response and the log.
- **Stability.** Responses may gain fields, and enums may gain values. Scores, cursors and the wording of
  summaries may differ between releases.

`recap serve --help` describes the proxy's routes under `/v1/`."
    ),
    components(schemas(Problem, Time, Until))
)]
pub(super) struct Base;

/// One message, which becomes one turn. Send `{role, content, name?, timestamp?}`, or a message in one of
/// these formats:
///
/// - OpenAI: a chat message or a Responses item.
/// - Anthropic and Bedrock Converse: an entry of `messages`.
/// - Gemini: an entry of `contents`, in camel case or snake case.
/// - LangChain: `message.model_dump()`, or an entry of `messages_to_dict(messages)`.
/// - Pydantic AI: an entry of `ModelMessagesTypeAdapter.dump_python(messages, mode="json")`. A system prompt
///   inside a request becomes an attachment of that turn.
/// - Vercel AI SDK: a `ModelMessage`.
///
/// The role `human` means `user`; `ai`, `model` and `agent` mean `assistant`; `developer` means `system`; and
/// `function` means `tool`. Any other role names a speaker, and gives a `user` turn with that `name`. A
/// message that has only tool results is a `tool` turn. Unknown fields are ignored. A NUL or half of a
/// surrogate pair becomes U+FFFD.
///
/// You can also send a turn as recap returned it, with `text` in place of `content`. The turn keeps its
/// `parts` if you send them and have not edited `text`. Otherwise its calls and results are parsed from the
/// `[tool call]` and `[tool result]` lines of the text; their ids are then null, and parallel results become
/// one.
///
/// `takes_back: N` says that the previous N user turns were rolled back, with everything that followed them.
/// Those turns stay stored and searchable, but facts and extractive summaries leave them out.
#[derive(ToSchema)]
#[schema(value_type = Object, example = json!({"role": "user", "content": "Why is the build red?"}))]
#[expect(dead_code, reason = "only its schema is used: turns are read from raw JSON")]
pub(super) struct TurnInput(Value);

const OPEN_ROUTES: &[&str] = &["/healthz", "/readyz", "/metrics"];
const SESSION_ROUTES: &[&str] = &["/summarize", "/compact", "/trajectory/summarize"];

/// Adds the identity headers, security and error responses to the generated document.
pub(super) fn complete(generated: &utoipa::openapi::OpenApi, has_keys: bool) -> Value {
    let mut spec = json!(generated);
    spec["components"]["securitySchemes"] = json!({"key": {"type": "http", "scheme": "bearer"}});
    let schemas = spec["components"]["schemas"].clone();
    for (path, operations) in spec["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in operations.as_object_mut().into_iter().flatten() {
            let request = operation["requestBody"]["content"]["application/json"]["schema"].clone();
            let request = referenced(&request, &schemas);
            let mut parameters = conventional_parameters(path, has_keys);
            parameters.extend(
                operation["parameters"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|p| p["in"] == "query")
                    .cloned(),
            );
            if method == "get" && !request.is_null() {
                parameters.extend(as_query_parameters(request));
                operation["operationId"] =
                    json!(format!("{}_by_url", operation["operationId"].as_str().unwrap_or_default()));
                operation["requestBody"] = Value::Null;
            }
            operation["parameters"] = parameters.into();
            if !OPEN_ROUTES.contains(&path.as_str()) {
                // A server needs no key until one has been made.
                operation["security"] = json!([{}, {"key": []}]);
            }
            let summarizes = request["properties"].get("focus").is_some();
            for ErrorResponse { status, description } in errors(path, method, summarizes) {
                let content = json!({PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/Problem"}}});
                operation["responses"][status] = json!({"description": description, "content": content});
            }
            operation
                .as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        }
    }
    spec
}

/// The schema behind a reference, which may be one of several choices; null for none.
fn referenced<'a>(schema: &Value, schemas: &'a Value) -> &'a Value {
    let mut choices = schema["oneOf"].as_array().into_iter().flatten().chain([schema]);
    choices
        .find_map(|choice| choice["$ref"].as_str()?.rsplit('/').next())
        .map_or(&Value::Null, |name| &schemas[name])
}

fn conventional_parameters(path: &str, has_keys: bool) -> Vec<Value> {
    let parameter = |name, location, required, example, description| {
        let schema = json!({"type": "string", "minLength": 1, "maxLength": 256});
        json!({"name": name, "in": location, "required": required, "description": description, "schema": schema, "example": example})
    };
    let mut parameters = Vec::new();
    if path.contains("{id}") {
        let (example, what) = match path.split('/').nth(1) {
            Some("jobs") => ("1", "The job"),
            Some("users") => ("ann", "The user"),
            _ => ("s1", "The session"),
        };
        parameters.push(parameter("id", "path", true, example, what));
    }
    if path.contains("{name}") {
        parameters.push(parameter("name", "path", true, "summary_search", "The tool"));
    }
    if !OPEN_ROUTES.contains(&path) {
        for (name, note) in [
            (TENANT, "Required unless the key names a tenant"),
            (USER, "Required unless the key names a user"),
        ] {
            let mut header = parameter(name, "header", false, "local", note);
            // /docs sends every example, and a key for another owner would refuse these.
            header.as_object_mut().filter(|_| has_keys).and_then(|header| header.remove("example"));
            parameters.push(header);
        }
        let note = "Stands for a tenant or user that neither the key nor a header names";
        parameters.extend(has_keys.then(|| parameter(DEFAULT_ID, "header", false, "local", note)));
    }
    if SESSION_ROUTES.contains(&path) {
        parameters.push(parameter(
            SESSION,
            "header",
            true,
            "s1",
            "The session that the result is stored under",
        ));
        parameters.push(parameter(
            RUN,
            "header",
            path.starts_with("/trajectory"),
            "r1",
            "The run within the session",
        ));
    }
    parameters
}

fn as_query_parameters(request: &Value) -> impl Iterator<Item = Value> {
    let fields = request["properties"].as_object().into_iter().flatten();
    fields.filter(|(name, _)| *name != "metadata").map(|(name, schema)| {
        let required = request["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
        let mut parameter = json!({"name": name, "in": "query", "required": required, "schema": schema});
        for (key, value) in [("description", &schema["description"]), ("example", &request["example"][name])]
        {
            if !value.is_null() {
                parameter[key] = value.clone();
            }
        }
        parameter
    })
}

struct ErrorResponse {
    status: &'static str,
    description: &'static str,
}

fn errors(path: &str, method: &str, summarizes: bool) -> impl Iterator<Item = ErrorResponse> {
    let has_owner = !OPEN_ROUTES.contains(&path);
    let names_an_item =
        path.contains('{') || matches!(path, "/drill_tree" | "/session_search" | "/session_expand");
    let has_body = matches!(method, "post" | "put");
    let all = [
        (has_owner, "400", "`invalid_request`: `detail` names the field"),
        (has_owner, "401", "`identity_required`, naming every missing header; `unauthorized`: no valid key"),
        (
            true,
            "403",
            "`forbidden`: the key does not allow it, or a foreign `Host` on a server without keys; `excluded`: see RECAP_EXCLUDE",
        ),
        (names_an_item, "404", "`not_found`: the owner has no such item"),
        (
            has_body && (summarizes || path.contains("{id}") || path == "/import"),
            "409",
            "`conflict` with what is stored",
        ),
        (has_body, "413", "`too_large`: the body is over 64 MiB"),
        (SESSION_ROUTES.contains(&path), "422", "`cannot_fit`, with `minimum_tokens`"),
        (summarizes, "429", "`rate_limited` or `budget_exceeded`, with `Retry-After`"),
        (has_owner, "500", "`internal`"),
        (summarizes, "502", "`llm_failed`, with the provider's error in `upstream`"),
        (true, "503", "`overloaded`, `store_unavailable` or `semantic_unavailable`"),
        (summarizes, "504", "`llm_timeout`"),
    ];
    all.into_iter()
        .filter(|(applies, ..)| *applies)
        .map(|(_, status, description)| ErrorResponse { status, description })
}
