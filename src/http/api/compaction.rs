//! The routes that agent runtimes call to shrink their context.

use axum::{Json, extract::State};
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Router, Shared,
    access::{InRun, InSession},
    input::{Input, PathId, Repaired},
    limits::tokens,
    spec::TurnInput,
};
use crate::{
    app::App,
    error::{Error, Result},
    model::{Identity, SessionId},
    runtime::cpu,
    sessions::RecordedResponse,
    store::{Metadata, parent_in},
    summarize::{
        CompactInput, Compacted, ContextInput, Correction, FoldInput, Outcome, ProviderCount, RollingSummary,
        RunInput, RunSummary, SessionContext, TokenScale,
    },
    text::Tokens,
    transcript::drop_thinking,
};

pub(super) fn routes() -> Router {
    Router::new()
        .routes(routes!(summarize))
        .routes(routes!(trajectory))
        .routes(routes!(compact))
        .routes(routes!(context))
}

/// Drops empty pins, and masks the secrets in the rest, since pins are stored.
async fn pins(app: &App, pinned: Option<Vec<String>>) -> Result<Option<Vec<String>>> {
    let Some(pinned) = pinned else { return Ok(None) };
    let bytes = pinned.iter().map(String::len).sum();
    let redactor = app.summarizing.redactor.clone();
    let pins = pinned.into_iter().filter(|pin| !pin.is_empty());
    cpu::over(bytes, move || Ok(Some(pins.map(|pin| redactor.masked(pin)).collect()))).await
}

summarizing_request! {
    #[schema(example = json!({
        "previous_summary": "The user is moving the billing service to PostgreSQL.",
        "turns": [
            {"role": "user", "content": "Keep the old tables until OPS-7731 is closed."},
            {"role": "assistant", "content": "Agreed. I added migrations/0042_invoices.sql and the tests pass."},
        ],
        "max_tokens": 200,
    }))]
    struct SummarizeRequest {
        /// The summary that the last call returned.
        previous_summary: Option<String>,
        /// The turns that leave the context.
        #[schema(value_type = Option<Vec<TurnInput>>)]
        turns: Option<Vec<Box<RawValue>>>,
        /// Default 500.
        max_tokens: Option<Tokens>,
        /// Text that appears verbatim in the result, with its secrets masked; kept for the session until sent again.
        pinned: Option<Vec<String>>,
        /// Only estimate the model's tokens: call no model and store nothing. The estimate assumes
        /// full-length answers and no retries.
        dry_run: Option<bool>,
    }
}

/// Add evicted turns to a rolling summary
///
/// The turns are stored in the item `{session}/memory`, where they stay searchable.
///
/// **Format.** Each line of a summary starts with a turn's `message_index` and its source, and then quotes
/// whole passages of that turn or states one fact. `[…]` marks an omission. Space is given out in this order:
///
/// 1. The user's first request and latest message.
/// 2. An `Action:` line for each call that changed something outside the working folder, in up to a quarter
///    of the space.
/// 3. User messages that are worded as a rule or a correction, or that match `focus`.
/// 4. The agent's last words, the user's other messages, the latest to-do list and the edited files.
/// 5. Commits, the last run of each check, the agent's answers and plans, calls that still fail, and pasted
///    text.
///
/// About a fifth of the space, and more in a small summary, is reserved for identifiers: ids, paths, URLs,
/// commands, versions, amounts and symbols. They are ranked by how likely they are to be needed again, and
/// each has a word of context. `grounding.dropped` lists those that did not fit.
///
/// User messages are kept in any language; English wording only raises the priority of some. A message whose
/// value was changed later is shown only together with the later message. If the messages do not all fit, old
/// and repetitive ones are dropped first, so put a rule that must hold in `pinned`.
///
/// With a model, code still writes the user's words, the actions, the plan and the identifiers. The model's
/// text follows under `A model's summary:`.
///
/// **State.** The server keeps the state behind a session's last four summaries, so that nothing is lost from
/// one call to the next. Any other `previous_summary` is kept line by line under `From an earlier summary:`.
///
/// **Retries.** The work continues if you disconnect. If you send the same request again, it joins that work
/// or gets its result, and nothing is paid for or stored twice. The same turns without timestamps and with
/// the same `previous_summary` therefore count as a retry, so give a `timestamp` to turns that really recur.
/// If the session is deleted meanwhile, the response is 409 and nothing is stored.
#[utoipa::path(post, path = "/summarize", tag = "Compaction", request_body = SummarizeRequest,
    responses((status = 200, description = "The new summary", body = Outcome<RollingSummary>)))]
async fn summarize(
    State(app): Shared,
    InSession(identity, session): InSession,
    Input(request): Input<SummarizeRequest>,
) -> Result<Json<Outcome<RollingSummary>>> {
    let options = request.options();
    let input = FoldInput {
        session,
        previous_summary: request.previous_summary,
        turns: request.turns.unwrap_or_default(),
        max_tokens: tokens(request.max_tokens.unwrap_or(Tokens(500)), "max_tokens")?,
        pinned: pins(&app, request.pinned).await?,
        dry_run: request.dry_run.unwrap_or(false),
    };
    app.compositions.rolling.run(identity, options, input).await.map(Json)
}

summarizing_request! {
    #[schema(example = json!({"trajectory": {
        "query": "Find out why the nightly export fails.",
        "steps": [
            {"action": {"tool": "read_log", "path": "/var/log/export.log"}, "observation": "ERROR disk quota exceeded on /srv/exports"},
            {"action": {"tool": "shell", "command": "du -sh /srv/exports"}, "observation": "498G /srv/exports"},
        ],
    }}))]
    struct TrajectoryRequest {
        /// `{query, goal?, summary?, steps: [{action, observation?, llm_observation?, assistant_preamble?, error?}]}`,
        /// `{messages}`, an ATIF document or a SWE-agent `.traj`.
        #[schema(value_type = Object)]
        trajectory: Box<RawValue>,
        /// Without a budget, the summary covers every step. With one, a run that fits is left unchanged. Of a
        /// larger run, the last step is left out of the summary, and so are more of the newest steps while
        /// they fit in a quarter of the budget.
        token_budget: Option<Tokens>,
        /// Default 1000.
        max_tokens: Option<Tokens>,
        /// Text that leads `goals` verbatim, with its secrets masked; kept for the run until sent again.
        pinned: Option<Vec<String>>,
        /// Only estimate the model's tokens: call no model and store nothing. The estimate assumes
        /// full-length answers and no retries.
        dry_run: Option<bool>,
    }
}

/// Summarize an agent's run in five fields
///
/// The steps are stored in the item `{session}/runs/{run}`. The user's words go into `goals`, and the plan
/// and the state of the work into `pending`. `/summarize` describes what a summary keeps, and how retries
/// work.
///
/// Replace the first `covered_steps` steps with the summary. In the next call, send it as
/// `trajectory.summary`, or as JSON in the text of one of the first four messages. A call that begins with
/// the steps already covered, or with their summary, pays only for the new steps. Any other call starts a new
/// summary.
///
/// Stored steps are never replaced: steps that differ from them are added after them. A late retry leaves the
/// newest summary at the root of the run. The first `query` becomes the run's title. Each task that the title
/// does not hold in full becomes a child node `Task: …`, which has no span.
#[utoipa::path(post, path = "/trajectory/summarize", tag = "Compaction", request_body = TrajectoryRequest,
    responses((status = 200, description = "The summary of the leading steps", body = Outcome<RunSummary>)))]
async fn trajectory(
    State(app): Shared,
    InRun(identity, session, run): InRun,
    Input(request): Input<TrajectoryRequest>,
) -> Result<Json<Outcome<RunSummary>>> {
    let options = request.options();
    let input = RunInput {
        item: session.run_item(&run),
        trajectory: request.trajectory,
        token_budget: request.token_budget.map(|budget| tokens(budget, "token_budget")).transpose()?,
        max_tokens: tokens(request.max_tokens.unwrap_or(Tokens(1000)), "max_tokens")?,
        pinned: pins(&app, request.pinned).await?,
        dry_run: request.dry_run.unwrap_or(false),
    };
    app.compositions.trajectory.run(identity, options, input).await.map(Json)
}

summarizing_request! {
    #[schema(example = json!({
        "messages": [
            {"role": "system", "content": "You are a release assistant."},
            {"role": "user", "content": "Tag v2.4.1 once CI is green."},
        ],
        "token_budget": 8000,
    }))]
    struct CompactRequest {
        /// The conversation, in any one message format. The response uses the same format.
        #[schema(value_type = Vec<TurnInput>)]
        messages: Vec<Box<RawValue>>,
        /// The maximum size of the result.
        token_budget: Tokens,
        /// The size that a compaction aims for, so that the next one is not needed soon. Default: the part
        /// that cannot be compacted, plus half of the rest of the budget.
        target_tokens: Option<Tokens>,
        /// The system prompt, if your API takes it separately. It only counts against the budget.
        #[schema(value_type = Option<Value>)]
        system: Option<Box<RawValue>>,
        /// The tool definitions. They count against the budget, and the summary mentions only the recall
        /// tools that are among them.
        #[schema(value_type = Option<Value>)]
        tools: Option<Box<RawValue>>,
        /// The provider's token count for your last call, which corrects recap's count. Other tokenizers can
        /// differ from recap's by a third or more.
        ///
        /// If the provider's count is higher, and those messages have at least 1,000 tokens, all of recap's
        /// counts are scaled up, to at most double. Any remaining difference is assigned to the estimated
        /// content, if there is any. `tokens_before` and `tokens_after` are then in the provider's tokens.
        measured: Option<ProviderCount>,
        /// Text that appears verbatim in the summary, with its secrets masked; kept for the session until sent again.
        pinned: Option<Vec<String>>,
        /// Replace old tool results with one-line references first, and summarize only if that does not reach
        /// the target.
        ///
        /// Results of 64 tokens or more are cleared, oldest first, except those of the newest group of calls.
        /// A reference reads `[Cleared: 5120 tokens of output from Read(db.rs). session_expand has it:
        /// session_id "s1/memory", message_index 14]`, and stays byte-identical in later calls. If clearing
        /// is enough, `summary` is null and no model is called.
        clear_results: Option<bool>,
        /// Once the list passes four fifths of the budget, have the model write the next summary in the
        /// background, so that the call that exceeds the budget does not wait. If the session ends first, you
        /// have paid for one unused summary.
        prepare: Option<bool>,
        /// If the model fails, return an extractive summary, and say so in `provenance` and `warnings`. The
        /// next compaction tries the model again.
        fallback: Option<bool>,
        /// Remove signed thinking from a compacted list. Set this for Claude models whose signatures cover
        /// the earlier messages (Fable 5.1, and 5.5 and later), which otherwise answer 400. Older models need
        /// their thinking back.
        drop_thinking: Option<bool>,
        /// Also store the whole conversation as the session, whether or not it is within budget, so that it
        /// is listed, summarized and included in briefings.
        ///
        /// Each message is stored once, even if the list is retried, trimmed or edited. System messages are
        /// kept as they first arrived. Turns that were evicted before the first call with `record` stay only
        /// in the memory. A search finds each recorded turn in the session, and not a second time in its
        /// memory.
        record: Option<bool>,
        /// With `record`: values to add to the session's metadata.
        #[schema(value_type = Option<HashMap<String, String>>)]
        metadata: Option<Metadata>,
        /// Only estimate the model's tokens: call no model and store nothing. The estimate assumes
        /// full-length answers and no retries.
        dry_run: Option<bool>,
    }
}

/// Fit a message list into a token budget
///
/// A list within budget is returned unchanged, and nothing is stored unless `record` or `prepare` is set.
/// Otherwise the result has the leading system messages, one `user` message with the summary, the later
/// system messages that still apply, and the newest messages exactly as you sent them. Evicted turns are
/// stored in the item `{session}/memory`.
///
/// **The summary** takes at most a twentieth of the budget, but that limit is never below 2,000 or above
/// 10,000 tokens. If there is room, its last line says where the recall tools find the evicted turns.
/// `/summarize` describes what a summary keeps, and how retries work.
///
/// You can send back either the compacted list or your whole history. The summary message stays
/// byte-identical until the next compaction, so the provider's prompt cache stays valid. The next summary
/// includes the earlier one, so a list never has two. If an evicted message has `cache_control`, the summary
/// message takes over that mark.
///
/// **Where the list is cut**
///
/// - A tool call is never separated from its results, nor a server tool, a program or an approval from its
///   response. The newest such group is kept if it fits. If not, the summary says that its result was cut,
///   and where to read it.
/// - The last user turn is kept verbatim, as a message or quoted in the summary. If that turn, the system
///   messages, the rule files and `pinned` together exceed the budget, the response is 422 with
///   `minimum_tokens`.
/// - The assistant message that this turn replies to is also kept, if the budget allows. As a quotation it
///   takes at most a third of the free budget.
/// - Items that a summary cannot replace stay before it: OpenAI's `compaction`, `additional_tools` and
///   `configuration_update` items, and Pydantic AI's system prompt and loaded tools. Anthropic's own
///   `compaction` block is summarized, because it would hide recap's summary from the model.
/// - If your roles alternate, and always for Gemini, Bedrock and Pydantic AI, the summary is never followed
///   by another user message. To keep a user message that has an image or a file, recap inserts the assistant
///   message `[The conversation goes on.]`, which is not stored.
///
/// **Instructions that stay verbatim**
///
/// A coding agent's program sends some instructions only once, and cannot know that a compaction has removed
/// them. recap recognizes them by their position and markup, and does not treat them as the user's requests.
/// Those from user messages are copied into the summary message, and system messages follow it in full.
///
/// - Rule files and the environment stay until a later version of the same file, field or element replaces
///   them. These are Claude Code's `Contents of …` reminders, Codex's `AGENTS.md` and
///   `<environment_context>`, and `<…_instructions>` elements.
/// - Reminders and system messages from before the first answer always stay, and so do system messages that
///   change tools or `output_config`.
/// - The newest loaded skills stay, within a third of the budget that the system prompt and tools leave.
/// - Later reminders and system messages stay within an eighth of that. Long ones are dropped first, and then
///   old ones.
/// - Of other text beside a tool's result, the newest stays until the user's next message.
///
/// **Estimated counts**
///
/// Providers count some content that recap cannot tokenize. These estimates are meant to be high:
///
/// - A signature or encrypted content counts one token for every 4 characters.
/// - A PDF counts 3,000 tokens a page. If its list of pages is compressed, every 20 KB counts as a page.
/// - Audio and video count one token for every 500 characters of base64, and other files one for every 3
///   bytes.
///
/// A file that is given by id or URL counts 3,000 tokens whatever its size, so send `measured` if it may be
/// larger. A tool with `defer_loading` counts nothing until it is called.
#[utoipa::path(post, path = "/compact", tag = "Compaction", request_body = CompactRequest,
    responses((status = 200, description = "The messages to send on", body = Outcome<Compacted>)))]
async fn compact(
    State(app): Shared,
    InSession(identity, session): InSession,
    Repaired(request, as_sent): Repaired<CompactRequest>,
) -> Result<Json<Outcome<Compacted>>> {
    #[derive(Deserialize)]
    struct AsSent {
        messages: Vec<Box<RawValue>>,
    }
    let options = request.options();
    let token_budget = tokens(request.token_budget, "token_budget")?;
    let target_tokens = request.target_tokens.map(|target| tokens(target, "target_tokens")).transpose()?;
    if target_tokens.is_some_and(|target| target > token_budget) {
        return Err(Error::invalid("`target_tokens` must not be more than `token_budget`"));
    }
    if request.metadata.is_some() && request.record != Some(true) {
        return Err(Error::invalid("`metadata` is for a recorded session: also send `record` true"));
    }
    let record = match request.record {
        Some(true) => {
            let parent = request.metadata.as_ref().and_then(parent_in);
            Some(app.store.delete_guard(&identity.owner, &session, parent).await?)
        }
        _ => None,
    };
    let input = CompactInput {
        owner: identity.owner.clone(),
        session,
        messages: request.messages,
        unrepaired: as_sent
            .and_then(|body| serde_json::from_str(&body).ok())
            .map(|AsSent { messages }| messages),
        token_budget,
        target_tokens,
        system: request.system,
        tools: request.tools,
        correction: request.measured.map_or(Correction::Scaled(TokenScale::default()), Correction::Measured),
        pinned: pins(&app, request.pinned).await?,
        clear_results: request.clear_results.unwrap_or(false),
        prepare: request.prepare.unwrap_or(false),
        fallback: request.fallback.unwrap_or(false),
        record,
        is_proxied: false,
        dry_run: request.dry_run.unwrap_or(false),
    };
    let mut outcome = app.compositions.compact.run(identity, options, input).await?;
    if let Outcome::Done(Compacted { compacted: true, messages, .. }) = &mut outcome
        && request.drop_thinking == Some(true)
    {
        drop_thinking(messages, usize::MAX);
    }
    if let Outcome::Done(compacted) = &mut outcome
        && let Some(recording) = compacted.recording.take()
    {
        let response = RecordedResponse { metadata: request.metadata, ..RecordedResponse::default() };
        app.sessions.record(recording, response).await?;
    }
    Ok(Json(outcome))
}

summarizing_request! {
    #[schema(example = json!({"token_budget": 2000}))]
    struct ContextRequest {
        /// Default 2000.
        token_budget: Option<Tokens>,
    }
}

/// Get a stored session as a summary plus its newest turns
///
/// Adds the turns that no longer fit in `token_budget` to the summary. If the model fails, the response is
/// still 200, with the last good summary, `error`, and `omitted_turns` for the gap. `health` is one of these:
///
/// - `healthy`: the summary and the recent turns cover the whole session.
/// - `retry`: summarizing failed, and the next request tries again.
/// - `degraded`: summarizing failed three times in a row. Requests stop calling the model, and a background
///   probe tries it every 10 s.
/// - `recovering`: the probe succeeded, and the gap is being summarized.
///
/// This state survives a restart, and no turn is skipped during recovery.
#[utoipa::path(post, path = "/sessions/{id}/context", tag = "Compaction", request_body = Option<ContextRequest>,
    responses((status = 200, description = "The context, within the budget", body = SessionContext)))]
async fn context(
    State(app): Shared,
    identity: Identity,
    PathId(session): PathId<SessionId>,
    Input(request): Input<ContextRequest>,
) -> Result<Json<SessionContext>> {
    let budget = tokens(request.token_budget.unwrap_or(Tokens(2000)), "token_budget")?;
    let input = ContextInput { item: session.item(), token_budget: Some(budget) };
    app.sessions.context.run(identity.or_in(session), request.options(), input).await.map(Json)
}
