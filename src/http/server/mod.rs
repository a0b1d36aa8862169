//! The HTTP server's router: the API, MCP, the proxy and the dashboard behind one set of guards.

mod connections;
mod guards;

use std::sync::Arc;

use axum::{
    Router,
    http::Method,
    middleware,
    response::{IntoResponse, Redirect},
    routing::get,
};
pub use connections::serve;
use tower_http::catch_panic::CatchPanicLayer;

use crate::{
    app::App,
    error::{Code, Error},
    http::{api, mcp, origins, proxy, ui},
};

pub fn router(app: &Arc<App>) -> anyhow::Result<Router> {
    let origins = origins::Origins::read(&app.settings.cors_origins)?;
    let routes = api::documented_routes()
        .merge(mcp::routes().layer(middleware::from_fn_with_state(origins.clone(), origins::refuse_foreign)))
        .merge(proxy::routes(app, origins.clone())?)
        .merge(ui::routes())
        .route("/", get(async || Redirect::to("/ui")));
    // CORS is the outermost layer, so that a browser may read errors too.
    Ok(origins.cors().into_iter().fold(guarded(routes, app), Router::layer))
}

/// Only the JSON routes, for a command's own process.
pub fn api_router(app: &Arc<App>) -> Router {
    guarded(api::routes().into(), app)
}

fn guarded(routes: Router<Arc<App>>, app: &Arc<App>) -> Router {
    routes
        .fallback(async || Error::not_found("there is no such route; /docs lists them"))
        .method_not_allowed_fallback(async |method: Method| {
            Error::new(
                Code::MethodNotAllowed,
                format!("this route does not take {method}; the `Allow` header says what it takes"),
            )
        })
        .layer(CatchPanicLayer::custom(|_| {
            Error::internal("the request stopped unexpectedly").into_response()
        }))
        .layer(middleware::from_fn_with_state(guards::RequestLimiter::new(app.clone()), guards::admit))
        .layer(middleware::from_fn(api::problem::trace))
        .with_state(app.clone())
}
