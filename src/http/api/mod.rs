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
            engine: Option<crate::model::EngineName>,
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

pub mod access;
pub mod archive;
pub mod body;
mod bulk;
mod compaction;
pub mod input;
pub mod limits;
mod listing;
mod operations;
pub mod problem;
pub mod search;
pub mod sessions;
mod spec;
pub mod tools;

use std::sync::Arc;

use axum::{Json, extract::State, routing::get};
use utoipa::OpenApi;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::app::App;

type Router = utoipa_axum::router::OpenApiRouter<Arc<App>>;
type Shared = State<Arc<App>>;

pub fn routes() -> Router {
    let routes = [
        compaction::routes(),
        listing::routes(),
        sessions::routes(),
        bulk::routes(),
        search::routes(),
        tools::routes(),
        operations::routes(),
        archive::routes(),
    ];
    routes.into_iter().fold(Router::with_openapi(spec::Base::openapi()), Router::merge)
}

/// With `/openapi.json` and `/docs`.
pub fn documented_routes() -> axum::Router<Arc<App>> {
    let (router, generated) = routes().split_for_parts();
    let generated = Arc::new(generated);
    let document = async move |State(app): Shared| {
        // The document must also be readable while the database is down.
        let has_keys = app.keyring.has_keys().await.unwrap_or(false);
        Json(spec::complete(&generated, has_keys))
    };
    // By default the page would send the document's address to a validator on the internet.
    let docs = SwaggerUi::new("/docs").config(Config::new(["/openapi.json"]).validator_url("none"));
    router.route("/openapi.json", get(document)).merge(docs)
}
