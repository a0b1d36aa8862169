//! The routes that search, walk a summary tree and read turns. Each takes `POST` with a JSON body, or `GET`
//! with the same names.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Router, Shared,
    access::AccessScope,
    input::Input,
    limits::{in_range, page, top_k},
};
use crate::{
    app::App,
    error::Result,
    facts::{FactFilter, FilePattern},
    model::{Identity, ItemId, Owners, Time, Until},
    search::{
        self, ContextHits, Depth, Drilled, Excerpted, Expansion, Findings, Funnel, Method, SearchScope,
        SessionHits,
    },
    sessions::SessionFilter,
    store::{ItemFilter, Metadata},
};

pub(super) fn routes() -> Router {
    Router::new()
        .routes(routes!(summary_search))
        .routes(routes!(drill_tree))
        .routes(routes!(session_search))
        .routes(routes!(session_expand))
        .routes(routes!(context_search))
}

/// Declares a request with the fields that every search takes. serde's `flatten` cannot refuse unknown
/// fields.
macro_rules! search_request {
    ($(#[$meta:meta])* struct $name:ident { $($fields:tt)* }) => {
        #[derive(Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        $(#[$meta])*
        pub struct $name {
            /// Any text, at most 8 KiB. `/summary_search` describes how a query is matched.
            query: String,
            $($fields)*
            /// Default `hybrid`, which matches words and meaning. While no embedding model is ready, `hybrid`
            /// runs as `keyword` and says why in `warnings`, and `semantic` is a 503. `semantic` always
            /// returns the nearest results, however distant.
            method: Option<Method>,
            /// Only what was said at or after this time.
            since: Option<Time>,
            /// Only what was said at or before this time.
            until: Option<Until>,
            /// Only sessions with these values. In a URL: `metadata.KEY=VALUE`.
            #[schema(value_type = Option<HashMap<String, String>>)]
            metadata: Option<Metadata>,
            /// Only sessions that changed a matching file. Give a name, a folder, an extension or a pattern
            /// with `*`. Case is ignored.
            #[schema(value_type = Option<String>)]
            file: Option<FilePattern>,
            /// Sessions to leave out, with their memory and runs.
            exclude_sessions: Option<Vec<ItemId>>,
        }

        impl $name {
            async fn search_scope(
                &self,
                app: &App,
                owners: Owners,
                scope: Option<String>,
            ) -> Result<SearchScope> {
                let until = self.until.map(|until| until.0);
                let metadata = self.metadata.clone().unwrap_or_default();
                let items = ItemFilter { since: self.since, until, metadata, ..ItemFilter::default() };
                let facts = FactFilter { file: self.file.clone(), ..FactFilter::default() };
                let filter = SessionFilter { items, facts, ..SessionFilter::default() };
                Ok(SearchScope {
                    scope,
                    exclude_sessions: self.exclude_sessions.iter().flatten().cloned().collect(),
                    method: self.method.unwrap_or_default(),
                    ..app.sessions.search_scope(&owners, &filter).await?
                })
            }
        }
    };
}

search_request! {
    #[schema(example = json!({"query": "why did logins time out"}))]
    struct SummarySearch {
        /// Search only sessions (`conversation_session`), memories (`rolling_summary`) or runs
        /// (`trajectory`).
        scope: Option<String>,
        /// How many nodes and items. Default 8.
        top_k: Option<usize>,
        /// Whether to return turns too. Default true.
        drill: Option<bool>,
        /// How many items to return turns for. Default 5.
        drill_top_k: Option<usize>,
        /// How many turns for each. Default 5.
        drill_per_item_top_k: Option<usize>,
        /// Cover every user of the tenant, as `GET /sessions` describes. Two users may have the same session
        /// id, so one list in `drilled` can have hits of both. To read a hit, send its `user_id` as
        /// `X-User-Id`.
        ///
        /// This needs an index of the whole tenant, which takes as much disk and memory as the users' own
        /// indexes together. The service maintains one in the background for a tenant with several users and
        /// 20,000 turns, except with `RECAP_TRUST_HEADERS`. For a smaller tenant, the first such search
        /// builds it.
        all_users: Option<bool>,
    }
}

/// Find topics, their sessions and the turns in them
///
/// The rules below also apply to `/session_search` and `/context_search`.
///
/// **Queries.** Any string is valid. Matching ignores case, accents, Arabic and Hebrew vowel marks, Persian
/// letter forms, English endings and irregular verb forms. Emoji can be searched for, but punctuation cannot.
///
/// - If the query is a session's id or title, that session comes first.
/// - Turns that contain the whole query, in order, come first. Double quotes do the same for a part of the
///   query.
/// - A path, flag, hash or symbol matches as a whole and by its parts: `pool.rs`, `--force`, `9fceb02`,
///   `parseHeader`.
/// - A word of four letters or more that is neither in the owner's data nor in an English dictionary counts
///   as a typo. It is replaced by the most common word that starts with it or is one typo away (two, for a
///   long word), and `corrected` shows the replacement. A rare name or a foreign word may be mistaken for a
///   typo, unless it is in quotes. Other words that the data lacks are listed in `not_found`.
/// - Stemming and stop words also apply to Danish, Dutch, Finnish, French, German, Italian, Norwegian,
///   Portuguese, Russian, Spanish and Swedish. A turn's language is detected from its stop words, so a very
///   short turn may match only as it is written.
/// - Chinese, Japanese, Korean, Thai and Lao match by pairs of characters. Korean particles are removed from
///   the query.
/// - A speaker's `name` in the query raises that speaker's turns.
/// - A date in the query raises the turns from that time and shortly after: `7 May 2025`, `in May`,
///   `2025-05-07`, `yesterday`, `last week`, `3 days ago`. Days are in UTC. Use `since` and `until` to
///   exclude other turns.
///
/// **Filters** apply before the results are cut to `top_k`. A turn without a timestamp is filtered by its
/// item's times. An item that extends beyond the time range is found by its turns inside the range, and not
/// by its summaries.
///
/// **Hits.** A hit is about 500 characters of one turn. It shows prose if prose matches, a call as its tool
/// and main argument, and JSON as one line for each value, without escapes or terminal codes. So the text may
/// differ from the stored turn, and `start_char` is then approximate. A turn that was found by its meaning,
/// or as the answer to the previous turn, may have no `highlights`.
///
/// Of a turn, title or summary over 1.2 MB, only the first and last 600 kB are indexed, and of a name the
/// first 200 characters. Excerpts, facts and session summaries use the same part. The turn is still stored in
/// full, and can be read in full.
///
/// **Ranking.** What a person or an agent said has full weight, as do changed paths and commit messages.
/// Calls, their errors and pasted text have a quarter of that weight, and other tool output and instructions
/// a sixteenth. A word that nobody said in the searched sessions has full weight wherever it occurs.
///
/// A turn is scored by its own words, its neighbours, its session, its speaker, its date, its meaning, and
/// its topic's title, keywords and summary. A session with tool calls is also scored by the average
/// similarity of the query to its title, TL;DR, requests, answers and commit subjects, so that a long session
/// does not win by length. A subagent scores lower than its parent would. Summaries only add to a score, so a
/// word that no summary kept is still found.
///
/// A smaller `top_k` returns a prefix of the results for a larger one. The first 16 results come from the 24
/// items with the best rough score (32 results from 48 items with embeddings). Further results come from the
/// best 150 items, which takes longer, and their scores are capped so that they never overtake the first
/// ones.
///
/// **`weak`** is true if what you asked for is probably not stored. It is never true for an exact match. A
/// chat counts as a good match if it is among the first three results, and either has about half of the query
/// (rare words count most) or is close in meaning. A session with tool calls must be the first result, and
/// either be about the query or have nearly all of it in one turn. The `semantic` method can judge only by
/// meaning, and reports `weak` too often.
#[utoipa::path(method(get, post), path = "/summary_search", tag = "Find, walk, read", request_body = SummarySearch,
    responses((status = 200, description = "Nodes, items and turns, best first", body = Findings)))]
pub async fn summary_search(
    State(app): Shared,
    access_scope: AccessScope,
    Input(request): Input<SummarySearch>,
) -> Result<Json<Findings>> {
    let drilled_items = in_range(request.drill_top_k, "drill_top_k", 5, 0..=100)?;
    let funnel = Funnel {
        top_k: top_k(request.top_k, "top_k", 8)?,
        drilled_items: if request.drill == Some(false) { 0 } else { drilled_items },
        hits_per_item: top_k(request.drill_per_item_top_k, "drill_per_item_top_k", 5)?,
    };
    let search_scope =
        request.search_scope(&app, access_scope.owners(request.all_users)?, request.scope.clone()).await?;
    app.search.search_summaries(&access_scope.identity, request.query, search_scope, funnel).await.map(Json)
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
    /// Children per page. Default 50, at most 1000.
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
/// Returns a node and its children. The children of a namespace are its items, newest first. The namespaces
/// are:
///
/// - `conversation_session`, with the items `{session}`, which `/sessions/{id}` writes.
/// - `rolling_summary`, with the items `{session}/memory`, which `/summarize` and `/compact` write.
/// - `trajectory`, with the items `{session}/runs/{run}`, which `/trajectory/summarize` writes.
#[utoipa::path(method(get, post), path = "/drill_tree", tag = "Find, walk, read", request_body = DrillTree,
    responses((status = 200, description = "The node and its children", body = TreeNode)))]
pub async fn drill_tree(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<DrillTree>,
) -> Result<Json<TreeNode>> {
    let depth = request.depth.unwrap_or_default();
    let page = page(request.limit, request.cursor)?;
    let node = search::drill(&app.store, &identity.owner, &request.node_id, depth, &page).await?;
    Ok(Json(TreeNode { domain: request.domain.unwrap_or_default(), node }))
}

search_request! {
    #[schema(example = json!({"session_id": "s1", "query": "connection pool"}))]
    struct SessionSearch {
        /// The id of a session, memory or run. The id of a session that was only compacted stands for its
        /// memory.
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
        .search_item(
            &identity,
            &request.session_id,
            &request.query,
            request.search_scope(&app, (&identity.owner).into(), None).await?,
            top_k,
        )
        .await
        .map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"session_id": "s1", "message_index": 1, "span": 2}))]
pub struct SessionExpand {
    /// The id of a session, memory or run. The id of a session that was only compacted stands for its memory.
    session_id: ItemId,
    message_index: usize,
    /// Turns on each side. Default 5, at most 1000.
    span: Option<usize>,
    /// Each turn is cut to this many characters; 0 for whole turns. Default 4000.
    max_chars: Option<usize>,
    /// The character at which the turn `message_index` starts. Default 0. To read a long turn in pages, send
    /// a hit's `start_char`, and then each response's `next_char`.
    start_char: Option<usize>,
    /// Add each turn's `parts`, as far as its text goes.
    parts: Option<bool>,
}

/// Read the turns around one turn
///
/// Several turns with more than 64 MiB of text in all are refused.
#[utoipa::path(method(get, post), path = "/session_expand", tag = "Find, walk, read", request_body = SessionExpand,
    responses((status = 200, description = "The turns, in order", body = Excerpted)))]
pub async fn session_expand(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<SessionExpand>,
) -> Result<Json<Excerpted>> {
    let expansion = Expansion {
        index: request.message_index,
        span: in_range(request.span, "span", 5, 0..=1000)?,
        start_char: request.start_char.unwrap_or(0),
        max_chars: request.max_chars.unwrap_or(4000),
    };
    let mut read = search::expand(&app.store, &identity.owner, &request.session_id, expansion).await?;
    if request.parts == Some(true) {
        read.turns.iter_mut().for_each(|turn| turn.show_parts());
    }
    Ok(Json(read))
}

search_request! {
    #[schema(example = json!({"query": "src/db.rs"}))]
    struct ContextSearch {
        /// Search only sessions (`conversation_session`), memories (`rolling_summary`) or runs
        /// (`trajectory`).
        scope: Option<String>,
        /// Default 10.
        top_k: Option<usize>,
    }
}

/// Find turns in all of the owner's sessions, memories and runs
#[utoipa::path(method(get, post), path = "/context_search", tag = "Find, walk, read", request_body = ContextSearch,
    responses((status = 200, description = "Turns, best first", body = ContextHits)))]
pub async fn context_search(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<ContextSearch>,
) -> Result<Json<ContextHits>> {
    let search_scope = request.search_scope(&app, (&identity.owner).into(), request.scope.clone()).await?;
    let top_k = top_k(request.top_k, "top_k", 10)?;
    app.search.search_turns(&identity, &request.query, search_scope, top_k).await.map(Json)
}
