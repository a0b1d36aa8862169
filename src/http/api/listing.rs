//! Sessions as a list, an overview and a report, under the same filters.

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

/// A request with the list's filters. `flatten` cannot refuse unknown fields.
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
            /// Sessions that changed such a file: its name, a folder, an extension, or a pattern such as `src/**/*.go`.
            #[param(value_type = Option<String>)]
            file: Option<FilePattern>,
            /// Some of `answered`, `asked`, `interrupted`, `failed`, `open` and `handed_over`, separated by commas.
            #[param(value_type = Option<String>)]
            ending: Option<EndStates>,
            /// Sessions with an action by this tool.
            action: Option<String>,
            /// Sessions with, or without, a call that failed.
            has_errors: Option<bool>,
            /// Sessions with a call that failed so: the `key` of a group by `error`.
            error: Option<String>,
            /// Sessions with a call of this tool that failed.
            failed_tool: Option<String>,
            /// `false` leaves out the subagents whose parent is stored.
            subagents: Option<bool>,
            /// Cover every user of the tenant. It needs a key that names no user, or a server without keys.
            all_users: Option<bool>,
            $($fields)*
        }

        impl $name {
            fn filter(&self) -> SessionFilter {
                let (until, metadata) = (self.until.map(|until| until.0), self.metadata.clone().unwrap_or_default());
                let (file, action) = (self.file.clone(), self.action.clone());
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
/// `metadata.KEY=VALUE` keeps the sessions with that value.
#[utoipa::path(get, path = "/sessions", tag = "Sessions", params(ListSessions),
    responses((status = 200, description = "One page", body = SessionList)))]
pub(super) async fn list_sessions(
    State(app): Shared,
    access_scope: AccessScope,
    Input(list): Input<ListSessions>,
) -> Result<Json<SessionList>> {
    let (owners, filter) = (access_scope.owners(list.all_users)?, list.filter());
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
/// It takes the list's filters. A session counts once for each tool that it acted with, and once for each
/// cause of its failed calls: a tool and its message, without ids, dates and amounts.
#[utoipa::path(get, path = "/overview", tag = "Sessions", params(OverviewRequest),
    responses((status = 200, description = "Every group, largest first", body = Overview)))]
async fn overview(
    State(app): Shared,
    access_scope: AccessScope,
    Input(request): Input<OverviewRequest>,
) -> Result<Json<Overview>> {
    let (owners, filter) = (access_scope.owners(request.all_users)?, request.filter());
    let by = request.group_by.unwrap_or_default();
    Ok(Json(Overview { groups: app.sessions.overview(&owners, &filter, &by).await? }))
}

filtering_request! {
    struct ReportRequest {
        /// How many sessions it tells of: default 200, at most 1000. The total covers all.
        limit: Option<usize>,
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct WorkReport {
    /// Markdown.
    pub text: String,
}

/// A period's work by repository, with its cost
///
/// It takes the list's filters, and by default the last seven days. Subagents count within their parents, and a
/// session that spans an edge of the period gives only the work within it. No model is called.
#[utoipa::path(get, path = "/report", tag = "Sessions", params(ReportRequest),
    responses((status = 200, description = "The report", body = WorkReport)))]
pub(super) async fn report(
    State(app): Shared,
    access_scope: AccessScope,
    Input(request): Input<ReportRequest>,
) -> Result<Json<WorkReport>> {
    const DEFAULT_PERIOD: Duration = Duration::from_secs(7 * 24 * 3600);
    let (owners, mut filter) = (access_scope.owners(request.all_users)?, request.filter());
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
