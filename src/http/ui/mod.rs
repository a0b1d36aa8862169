//! The dashboard. It is plain HTML with no script at all, so stored text can only ever be text.

mod address;
mod fact_lists;
mod filters;
mod list;
mod markup;
mod overview;
mod session;
mod subagents;
mod transcript;
mod usage;
mod visitor;

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    extract::Request,
    http::{HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{Html, IntoResponse, Redirect, Response},
    routing::{get, post},
};

use crate::{
    app::App,
    error::{Code, Error, Result},
    facts::EndState,
    model::Period,
};

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

pub fn routes() -> Router<Arc<App>> {
    let no_such_page = async || Error::not_found("there is no such page");
    // The sign-in form posts to the page that it stands in for. So the browser keeps the `#` part of a link.
    let pages = [
        ("/ui", get(list::page)),
        ("/ui/overview", get(overview::page)),
        ("/ui/session", get(session::page)),
        ("/ui/turn", get(session::whole_turn)),
        ("/ui/markdown", get(session::markdown)),
        ("/ui/usage", get(usage::page)),
        ("/ui/sign-in", get(async || Redirect::to("/ui"))),
    ];
    let others = [
        ("/ui/", get(async || Redirect::to("/ui"))),
        ("/ui/jobs/retry", post(usage::retry_all)),
        ("/ui/jobs/{id}/retry", post(usage::retry)),
        ("/ui/jobs/retry-summary", post(session::retry)),
        ("/ui/sign-out", post(visitor::sign_out)),
        ("/ui/style.css", get(async || ([(header::CONTENT_TYPE, "text/css")], include_str!("style.css")))),
        ("/ui/{*rest}", get(no_such_page)),
    ];
    (pages.map(|(path, page)| (path, page.post(visitor::sign_in))).into_iter().chain(others))
        .fold(Router::new(), |routes, (path, methods)| routes.route(path, methods.fallback(no_such_page)))
        .route_layer(middleware::from_fn(page_middleware))
}

fn ending_label(state: &EndState) -> String {
    state.as_str().replace('_', " ")
}

/// A period's end, with its start if that is on another day: a filter on dates passes it for any day between.
fn period_label(period: &Period) -> String {
    match period.start.date() == period.end.date() {
        true => period.end.to_minute(),
        false => format!("{} to {}", period.start.date(), period.end.to_minute()),
    }
}

fn render(page: &impl Template) -> Result<Html<String>> {
    page.render().map(Html).map_err(Error::internal)
}

/// The page for an error, or for signing in.
#[derive(Template)]
#[template(path = "problem.html")]
struct Problem {
    detail: String,
    asks_for_key: bool,
    /// Whether signing in can lead back to this address.
    is_page: bool,
    is_signed_in: bool,
}

/// Refuses another site's forms, turns errors into pages, and sets the headers that every page has.
async fn page_middleware(request: Request, next: Next) -> Result<Response> {
    let is_foreign = request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin");
    let is_reading = request.method().is_safe();
    let is_page = !request.uri().path().starts_with("/ui/jobs/");
    if is_foreign && !is_reading {
        return Err(Error::new(Code::Forbidden, "this form was sent from another site"));
    }
    let has_cookie = visitor::token(request.headers()).is_some();
    let mut response = next.run(request).await;
    if let Some(Error { code, detail, .. }) = response.extensions_mut().remove::<Error>() {
        let asks_for_key = response.status() == StatusCode::UNAUTHORIZED;
        let detail = match code {
            Code::Unauthorized if is_reading => String::new(),
            // The rest names a route of the API.
            _ => detail.split("; GET ").next().unwrap_or_default().to_owned(),
        };
        // Being asked for a key is no failure of the visitor's.
        let status = if asks_for_key && is_reading { StatusCode::OK } else { response.status() };
        response = (
            status,
            render(&Problem { detail, asks_for_key, is_page, is_signed_in: has_cookie && !asks_for_key })?,
        )
            .into_response();
    }
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(response)
}
