//! The routes that list sessions, group them and report on them, under the same filters.

use std::time::Duration;

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Router, Shared, access::AccessScope, input::Input, limits::page};
use crate::{
    error::{Error, Result},
    facts::{EndStates, FactFilter, FilePattern},
    model::{Period, Time, Until},
    sessions::{Group, GroupBy, SessionEntry, SessionFilter},
    store::{ItemFilter, Metadata},
};

pub(super) fn routes() -> Router {
    Router::new().routes(routes!(list_sessions)).routes(routes!(overview)).routes(routes!(report))
}

/// Declares a request with the list's filters. serde's `flatten` cannot refuse unknown fields.
macro_rules! filtering_request {
    (struct $name:ident { $($fields:tt)* }) => {
        #[derive(Deserialize, IntoParams)]
        #[serde(deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        pub(super) struct $name {
            /// Sessions that ended at or after this time.
            since: Option<Time>,
            /// Sessions that started at or before this time.
            until: Option<Until>,
            #[param(ignore)]
            #[param(value_type = Option<String>)]
            metadata: Option<Metadata>,
            /// Sessions that changed a matching file. Give a name, a folder, an extension such as `.rs`, or a
            /// pattern such as `src/**/*.go`.
            #[param(value_type = Option<String>)]
            file: Option<FilePattern>,
            /// Sessions that ended in one of these states, separated by commas: `answered`, `asked`,
            /// `interrupted`, `failed`, `open`, `handed_over`.
            #[param(value_type = Option<String>)]
            ending: Option<EndStates>,
            /// Sessions with an action by this tool.
            action: Option<String>,
            /// Sessions with, or without, a call that failed.
            has_errors: Option<bool>,
            /// Sessions with this error. Give the `key` of a group from `/overview?group_by=error`.
            error: Option<String>,
            /// Sessions with a call of this tool that failed.
            failed_tool: Option<String>,
            /// `false` leaves out the subagents whose parent is stored.
            subagents: Option<bool>,
            /// Cover every user of the tenant, and add `user_id` to each result. This needs a key that names
            /// no user, or a server without keys. It is a 403 with `RECAP_TRUST_HEADERS` and in recall tools.
            /// `X-User-Id` is still required.
            all_users: Option<bool>,
            $($fields)*
        }

        impl $name {
            fn filter(&self) -> SessionFilter {
                let until = self.until.map(|until| until.0);
                let metadata = self.metadata.clone().unwrap_or_default();
                let file = self.file.clone();
                let action = self.action.clone();
                SessionFilter {
                    items: ItemFilter { since: self.since, until, metadata, without_subagents: self.subagents == Some(false) },
                    facts: FactFilter {
                        file,
                        endings: self.ending.clone().unwrap_or_default().0,
                        action,
                        has_errors: self.has_errors,
                        error: self.error.clone(),
                        failed_tool: self.failed_tool.clone(),
                    },
                    ..SessionFilter::default()
                }
            }
        }
    };
}

filtering_request! {
    struct ListSessions {
        /// Default 50, at most 1000.
        limit: Option<usize>,
        cursor: Option<String>,
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct SessionList {
    sessions: Vec<SessionEntry>,
    next_cursor: Option<String>,
}

/// List sessions, newest conversation first
///
/// `metadata.KEY=VALUE` selects the sessions with that value. The names of projects, files and tools match in
/// any letter case. Filters on facts cover the whole session, not only the newest 200 entries that its
/// summary lists. `GET /sessions/{id}` describes `spend`.
#[utoipa::path(get, path = "/sessions", tag = "Sessions", params(ListSessions),
    responses((status = 200, description = "One page", body = SessionList)))]
pub(super) async fn list_sessions(
    State(app): Shared,
    access_scope: AccessScope,
    Input(list): Input<ListSessions>,
) -> Result<Json<SessionList>> {
    let owners = access_scope.owners(list.all_users)?;
    let filter = list.filter();
    let page = page(list.limit, list.cursor)?;
    let (sessions, next_cursor) = app.sessions.entries(&owners, &filter, &page).await?;
    Ok(Json(SessionList { sessions, next_cursor }))
}

filtering_request! {
    struct OverviewRequest {
        /// `day` (the default: that of the last turn, in UTC), `user`, `action`, `error`, `theme` or `metadata.KEY`.
        #[param(value_type = Option<String>)]
        group_by: Option<GroupBy>,
    }
}

#[derive(Serialize, ToSchema)]
struct Overview {
    groups: Vec<Group>,
}

/// Count sessions by day, user, action, error, theme or a metadata value
///
/// Takes the same filters as `GET /sessions`. The group with a null `key` has the sessions that are in no
/// other group.
///
/// - `action` groups by each tool that a session used to change something, so a session can be in several
///   groups. `failed_calls` and `failed_sessions` count that tool's own failures.
/// - `error` groups by each cause of a failed call: its `tool`, and its `message` with `…` in place of ids,
///   numbers, dates, paths and quotations. `GET /sessions?error=KEY` lists a group's sessions. `trend`
///   compares the last days, up to seven, with the same number of days before them.
/// - `theme` groups sessions that have a summary by what was requested and done. `key` is a phrase from the
///   requests, and `session_ids` lists the sessions. With `all_users`, `user_ids` gives their users.
///
/// Themes need no model. At most 24 are found among all of the owner's sessions, and the filters then narrow
/// them. Capitalized words, such as names and places, are ignored. A new session joins the nearest theme. The
/// themes are computed again when a tenth of the sessions are new, when a session is deleted, and after an
/// hour. Their keys can therefore change, and can differ between replicas.
#[utoipa::path(get, path = "/overview", tag = "Sessions", params(OverviewRequest),
    responses((status = 200, description = "Every group, largest first", body = Overview)))]
async fn overview(
    State(app): Shared,
    access_scope: AccessScope,
    Input(request): Input<OverviewRequest>,
) -> Result<Json<Overview>> {
    let owners = access_scope.owners(request.all_users)?;
    let filter = request.filter();
    let by = request.group_by.unwrap_or_default();
    Ok(Json(Overview { groups: app.sessions.overview(&owners, &filter, &by).await? }))
}

filtering_request! {
    struct ReportRequest {
        /// How many sessions to describe. Default 200, at most 1000. The total cost covers all sessions.
        limit: Option<usize>,
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct WorkReport {
    /// Markdown.
    pub text: String,
}

/// Report a period's work by repository, with its cost
///
/// Takes the same filters as `GET /sessions`, and covers the last seven days by default. Subagents count as
/// part of their parent session. If a session extends beyond the period, only the work inside the period is
/// reported. No model is called.
#[utoipa::path(get, path = "/report", tag = "Sessions", params(ReportRequest),
    responses((status = 200, description = "The report", body = WorkReport)))]
pub(super) async fn report(
    State(app): Shared,
    access_scope: AccessScope,
    Input(request): Input<ReportRequest>,
) -> Result<Json<WorkReport>> {
    const DEFAULT_PERIOD: Duration = Duration::from_secs(7 * 24 * 3600);
    let owners = access_scope.owners(request.all_users)?;
    let mut filter = request.filter();
    let end = filter.items.until.unwrap_or_else(Time::now);
    let period = Period { start: filter.items.since.unwrap_or(end.before(DEFAULT_PERIOD)), end };
    if period.start > period.end {
        return Err(Error::invalid("`since` must not be after `until`, or in the future"));
    }
    filter.items =
        ItemFilter { since: Some(period.start), until: Some(end), without_subagents: true, ..filter.items };
    let limit = page(request.limit.or(Some(200)), None)?.limit;
    Ok(Json(WorkReport { text: app.sessions.report(&owners, &filter, period, limit).await? }))
}
