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

/// Pins are stored, so their secrets are masked like any others.
async fn pins(app: &App, pinned: Option<Vec<String>>) -> Result<Option<Vec<String>>> {
    let Some(pinned) = pinned else { return Ok(None) };
    let (bytes, redactor) = (pinned.iter().map(String::len).sum(), app.summarizing.redactor.clone());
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
        /// Only estimate the cost: call no model and store nothing.
        dry_run: Option<bool>,
    }
}

/// Fold evicted turns into a rolling summary
///
/// The turns are stored in the item `{session}/memory`, where they stay searchable.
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
        /// Without it every step is covered. With it, the newest steps are left out of the summary.
        token_budget: Option<Tokens>,
        /// Default 1000.
        max_tokens: Option<Tokens>,
        /// Text that leads `goals` verbatim, with its secrets masked; kept for the run until sent again.
        pinned: Option<Vec<String>>,
        /// Only estimate the cost: call no model and store nothing.
        dry_run: Option<bool>,
    }
}

/// Summarize an agent's run in five fields
///
/// The steps are stored in the item `{session}/runs/{run}`. A later call that begins with the
/// steps already covered pays only for the new ones.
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
        /// In any one spelling, which is also that of the answer.
        #[schema(value_type = Vec<TurnInput>)]
        messages: Vec<Box<RawValue>>,
        /// The result never exceeds it.
        token_budget: Tokens,
        /// What a compacted list aims at. Default: what cannot be compacted, and half of the rest of the budget.
        target_tokens: Option<Tokens>,
        /// Only counts against the budget.
        #[schema(value_type = Option<Value>)]
        system: Option<Box<RawValue>>,
        /// Only counts against the budget.
        #[schema(value_type = Option<Value>)]
        tools: Option<Box<RawValue>>,
        /// The provider's own count, which corrects recap's.
        measured: Option<ProviderCount>,
        /// Text that appears verbatim in the summary, with its secrets masked; kept for the session until sent again.
        pinned: Option<Vec<String>>,
        /// First replace old tool results by lines that point at them, and summarize only if that is not enough.
        clear_results: Option<bool>,
        /// Past four fifths of the budget, have the model write the next summary in the background.
        prepare: Option<bool>,
        /// If the model fails, give an extractive summary and say so in `warnings`.
        fallback: Option<bool>,
        /// Leave signed thinking out of a compacted list. Current Claude models refuse it there, and older ones want it.
        drop_thinking: Option<bool>,
        /// Also keep the whole conversation as the session.
        record: Option<bool>,
        /// With `record`: added to the session's own.
        #[schema(value_type = Option<HashMap<String, String>>)]
        metadata: Option<Metadata>,
        /// Only estimate the cost: call no model and store nothing.
        dry_run: Option<bool>,
    }
}

/// Fit a message list into a token budget
///
/// Within budget the messages come back unchanged. Otherwise they are the leading system
/// messages, one summary message, the system messages that still hold, and the newest messages exactly as received.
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

/// A stored session as a summary plus its newest turns
///
/// Folds what has newly fallen out of the window. A failed fold still answers 200, with the last
/// good summary, `error` and `omitted_turns`.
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
