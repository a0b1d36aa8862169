//! The JSON API: each handler parses, calls one service function, and renders.

/// Declares a request with the fields that every summarizing call takes. serde's `flatten` cannot refuse
/// unknown fields.
macro_rules! summarizing_request {
    ($(#[$meta:meta])* struct $name:ident { $($fields:tt)* }) => {
        #[derive(Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        $(#[$meta])*
        struct $name {
            $($fields)*
            /// The engine that writes the summary. Default: `llm` if a model is configured, or else
            /// `extractive`.
            ///
            /// In the response, `provenance` names the engine with its `engine_version`, or its `model` and
            /// `prompt_version`. `grounding` lists the identifiers and quotations that the summary has and
            /// its source lacks. A model that invents one gets one more call to correct it. Amounts and dates
            /// are not checked, since a model may rightly calculate or reformat them.
            engine: Option<crate::model::EngineName>,
            /// The prompts for the `llm` engine. Default `v3`. All versions tell the model to treat the
            /// transcript as data.
            ///
            /// - `v1` shows the model the turns as they are stored.
            /// - `v2` shows what was said, one line for each call with its outcome, and the facts. A
            ///   command's output is cut to 600 characters, and looked-up data and pasted text to 2,000.
            ///   Files that were read, and text that the agent's program added, are left out.
            /// - `v3` adds the session's main requests and answers, which the card must cite.
            ///
            /// A compaction continues from one that other prompts wrote, unless the request names a version.
            prompt_version: Option<String>,
            /// What the summary should concentrate on, in at most 8 KiB. The extractive engine prefers the
            /// sentences that match it.
            focus: Option<String>,
            /// The language of the summary, for the `llm` engine only. Default: that of the conversation.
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

/// The API's routes, with `/openapi.json` and `/docs`.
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
