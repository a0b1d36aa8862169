//! Find, walk, read. Each route takes `POST` with a JSON body, or `GET` with the same names.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Router, Shared,
    access::AccessScope,
    input::Input,
    limits::{page, top_k, within},
};
use crate::{
    app::App,
    error::Result,
    facts::{FactFilter, FilePattern},
    model::{Identity, ItemId, Owners, Time, Until},
    search::{
        self, ContextHits, Depth, Drilled, Excerpted, Findings, Funnel, Method, SearchScope, SessionHits,
    },
    sessions::SessionFilter,
    store::{ItemFilter, Metadata},
    summarize::SESSIONS,
};

pub(super) fn routes() -> Router {
    Router::new()
        .routes(routes!(summary_search))
        .routes(routes!(drill_tree))
        .routes(routes!(session_search))
        .routes(routes!(session_expand))
        .routes(routes!(context_search))
}

/// A request with the fields that every search takes. `flatten` cannot refuse unknown fields.
macro_rules! search_request {
    ($(#[$meta:meta])* struct $name:ident { $($fields:tt)* }) => {
        #[derive(Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        $(#[$meta])*
        pub struct $name {
            /// Any text, at most 8 KiB. A phrase in double quotes ranks first.
            query: String,
            $($fields)*
            /// Default `hybrid`, which runs as `keyword` while no embedder is ready.
            method: Option<Method>,
            /// Only what was said at or after this time.
            since: Option<Time>,
            /// Only what was said at or before this time.
            until: Option<Until>,
            /// Only sessions with these values. In a URL: `metadata.KEY=VALUE`.
            #[schema(value_type = Option<HashMap<String, String>>)]
            metadata: Option<Metadata>,
            /// Only sessions that changed such a file: a name, a folder, an extension or a pattern with `*`, in any case.
            #[schema(value_type = Option<String>)]
            file: Option<FilePattern>,
            /// Sessions to leave out, with their memory and runs.
            exclude_sessions: Option<Vec<ItemId>>,
        }

        impl $name {
            async fn filters(&self, app: &App, owners: Owners, scope: Option<String>) -> Result<SearchScope> {
                let (until, metadata) = (self.until.map(|until| until.0), self.metadata.clone().unwrap_or_default());
                let items = ItemFilter { since: self.since, until, metadata, ..ItemFilter::default() };
                let facts = FactFilter { file: self.file.clone(), ..FactFilter::default() };
                let filter = SessionFilter { items, facts, ..SessionFilter::default() };
                Ok(SearchScope {
                    scope,
                    exclude_sessions: self.exclude_sessions.iter().flatten().cloned().collect(),
                    method: self.method.unwrap_or_default(),
                    ..app.sessions.search_scope(&owners, &owners, SESSIONS, &filter).await?
                })
            }
        }
    };
}

search_request! {
    #[schema(example = json!({"query": "why did logins time out"}))]
    struct SummarySearch {
        /// One durable namespace: `conversation_session`, `rolling_summary` or `trajectory`.
        scope: Option<String>,
        /// How many nodes and items. Default 8.
        top_k: Option<usize>,
        /// Whether to return turns too. Default true.
        drill: Option<bool>,
        /// How many items to return turns for. Default 5.
        drill_top_k: Option<usize>,
        /// How many turns for each. Default 5.
        drill_per_item_top_k: Option<usize>,
        /// Cover every user of the tenant. It needs a key that names no user, or a server without keys.
        all_users: Option<bool>,
    }
}

/// Find topics, their sessions and the turns in them
#[utoipa::path(method(get, post), path = "/summary_search", tag = "Find, walk, read", request_body = SummarySearch,
    responses((status = 200, description = "Nodes, items and turns, best first", body = Findings)))]
pub async fn summary_search(
    State(app): Shared,
    access_scope: AccessScope,
    Input(request): Input<SummarySearch>,
) -> Result<Json<Findings>> {
    let drilled_items = within(request.drill_top_k, "drill_top_k", 5, 0..=100)?;
    let funnel = Funnel {
        top_k: top_k(request.top_k, "top_k", 8)?,
        drilled_items: if request.drill == Some(false) { 0 } else { drilled_items },
        hits_per_item: top_k(request.drill_per_item_top_k, "drill_per_item_top_k", 5)?,
    };
    let filters =
        request.filters(&app, access_scope.owners(request.all_users)?, request.scope.clone()).await?;
    app.search.summaries(&access_scope.identity, request.query, filters, funnel).await.map(Json)
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Domain {
    #[default]
    Summary,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"node_id": "conversation_session", "depth": "summary"}))]
pub struct DrillTree {
    domain: Option<Domain>,
    /// `namespace`, `namespace:item` or `namespace:item~n3`.
    node_id: String,
    /// Default `index`.
    depth: Option<Depth>,
    /// Children a page. Default 50, at most 1000.
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct TreeNode {
    domain: Domain,
    #[serde(flatten)]
    node: Drilled,
}

/// Walk a summary tree
///
/// A namespace lists its items, newest first.
#[utoipa::path(method(get, post), path = "/drill_tree", tag = "Find, walk, read", request_body = DrillTree,
    responses((status = 200, description = "The node and its children", body = TreeNode)))]
pub async fn drill_tree(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<DrillTree>,
) -> Result<Json<TreeNode>> {
    let (depth, page) = (request.depth.unwrap_or_default(), page(request.limit, request.cursor)?);
    let node = search::drill(&app.store, &identity.owner, &request.node_id, depth, &page).await?;
    Ok(Json(TreeNode { domain: request.domain.unwrap_or_default(), node }))
}

search_request! {
    #[schema(example = json!({"session_id": "s1", "query": "connection pool"}))]
    struct SessionSearch {
        /// Any durable item's id. That of a session that was only compacted stands for its memory.
        session_id: ItemId,
        /// Default 5.
        top_k: Option<usize>,
    }
}

/// Find turns in one session
#[utoipa::path(method(get, post), path = "/session_search", tag = "Find, walk, read", request_body = SessionSearch,
    responses((status = 200, description = "Turns, best first", body = SessionHits)))]
pub async fn session_search(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<SessionSearch>,
) -> Result<Json<SessionHits>> {
    let top_k = top_k(request.top_k, "top_k", 5)?;
    app.search
        .within(
            &identity,
            &request.session_id,
            &request.query,
            request.filters(&app, (&identity.owner).into(), None).await?,
            top_k,
        )
        .await
        .map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"session_id": "s1", "message_index": 1, "span": 2}))]
pub struct SessionExpand {
    /// Any durable item's id. That of a session that was only compacted stands for its memory.
    session_id: ItemId,
    message_index: usize,
    /// Turns on each side. Default 5, at most 1000.
    span: Option<usize>,
    /// Each turn is cut to this many characters; 0 for whole turns. Default 4000.
    max_chars: Option<usize>,
    /// The named turn is given from this character on. Default 0.
    start_char: Option<usize>,
    /// Add each turn's `parts`, as far as its text goes.
    parts: Option<bool>,
}

/// Read the turns around one turn
#[utoipa::path(method(get, post), path = "/session_expand", tag = "Find, walk, read", request_body = SessionExpand,
    responses((status = 200, description = "The turns, in order", body = Excerpted)))]
pub async fn session_expand(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<SessionExpand>,
) -> Result<Json<Excerpted>> {
    let around = (request.message_index, within(request.span, "span", 5, 0..=1000)?);
    let chars = (request.start_char.unwrap_or(0), request.max_chars.unwrap_or(4000));
    let mut read = search::expand(&app.store, &identity.owner, &request.session_id, around, chars).await?;
    if request.parts == Some(true) {
        read.turns.iter_mut().for_each(|turn| turn.show_parts());
    }
    Ok(Json(read))
}

search_request! {
    #[schema(example = json!({"query": "src/db.rs"}))]
    struct ContextSearch {
        /// One durable namespace: `conversation_session`, `rolling_summary` or `trajectory`.
        scope: Option<String>,
        /// Default 10.
        top_k: Option<usize>,
    }
}

/// Find turns among all of the owner's
#[utoipa::path(method(get, post), path = "/context_search", tag = "Find, walk, read", request_body = ContextSearch,
    responses((status = 200, description = "Turns, best first", body = ContextHits)))]
pub async fn context_search(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<ContextSearch>,
) -> Result<Json<ContextHits>> {
    let (filters, top_k) = (
        request.filters(&app, (&identity.owner).into(), request.scope.clone()).await?,
        top_k(request.top_k, "top_k", 10)?,
    );
    app.search.everywhere(&identity, &request.query, filters, top_k).await.map(Json)
}
