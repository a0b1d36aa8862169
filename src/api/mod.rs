//! The HTTP surface: each handler parses, calls one service function, and renders.

/// A request with the fields that every summarizing call takes. `flatten` cannot refuse unknown fields.
macro_rules! summarizing_request {
    ($(#[$meta:meta])* struct $name:ident { $($fields:tt)* }) => {
        #[derive(Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        $(#[$meta])*
        struct $name {
            $($fields)*
            /// Default: `llm` where a model is configured, or else `extractive`.
            engine: Option<crate::tree::EngineName>,
            /// Default: the newest.
            prompt_version: Option<String>,
            /// What the summary should favour.
            focus: Option<String>,
            /// Default: the conversation's own. For the `llm` engine only.
            language: Option<String>,
        }

        impl $name {
            fn options(&self) -> crate::engine::Options {
                let (focus, language) = (self.focus.clone(), self.language.clone());
                crate::engine::Options { engine: self.engine, prompt_version: self.prompt_version.clone(), focus, language }
            }
        }
    };
}

mod access;
mod compaction;
mod digests;
mod input;
mod limits;
mod operations;
mod problem;
mod search;
mod sessions;
mod spec;

use std::sync::Arc;

use axum::{
    extract::{DefaultBodyLimit, State},
    http::Method,
    middleware,
    response::IntoResponse,
    serve::ListenerExt,
};
use tokio::{net::TcpListener, time::Instant};
use tower_http::catch_panic::CatchPanicLayer;
use utoipa::OpenApi;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::{
    app::{App, GRACE},
    error::{Code, Error},
};

type Router = utoipa_axum::router::OpenApiRouter<Arc<App>>;
type Shared = State<Arc<App>>;

fn router(app: Arc<App>) -> axum::Router {
    let routes =
        [compaction::routes(), sessions::routes(), digests::routes(), search::routes(), operations::routes()];
    let (router, generated) =
        routes.into_iter().fold(Router::with_openapi(spec::Base::openapi()), Router::merge).split_for_parts();
    // By default the page would send the document's address to a validator on the internet.
    let docs = SwaggerUi::new("/docs").external_url_unchecked("/openapi.json", spec::complete(&generated));
    let mut router = router
        .merge(docs.config(Config::new(["/openapi.json"]).validator_url("none")))
        .fallback(async || Error::not_found("there is no such route; /docs lists them"))
        .method_not_allowed_fallback(async |method: Method| {
            Error::new(
                Code::MethodNotAllowed,
                format!("this route does not take {method}; the `Allow` header says what it takes"),
            )
        })
        .layer(DefaultBodyLimit::max(input::BODY_LIMIT))
        .layer(CatchPanicLayer::custom(|_| {
            Error::internal("the request stopped unexpectedly").into_response()
        }));
    if !app.settings.trust_headers {
        router = router.layer(middleware::from_fn(access::refuse_foreign_host));
    }
    router.layer(middleware::from_fn(problem::trace)).with_state(app)
}

/// Serves until `app.stopping` is cancelled, then lets requests and work under way finish.
pub async fn serve(app: Arc<App>, listener: TcpListener) -> std::io::Result<()> {
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let server = axum::serve(listener, router(app.clone()))
        .with_graceful_shutdown(app.stopping.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());
    app.stopping.cancelled().await;
    let deadline = Instant::now() + GRACE;
    let served = tokio::time::timeout_at(deadline, server).await;
    app.stop(deadline).await;
    served.map_or(Ok(()), |served| served?)
}
