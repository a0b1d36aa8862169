//! The front page: a search's results, or else the sessions.

use std::sync::Arc;

use askama::Template;
use axum::{extract::State, response::Html};
use serde::Deserialize;

use super::{render, visitor::Visitor};
use crate::{
    app::App,
    error::Result,
    http::api::input::Input,
    search::{Filters, Findings, Funnel, Hit, embed::Readiness, marked_pieces},
    store::{ItemFilter, Page},
    summarize::SessionEntry,
};

const FUNNEL: Funnel = Funnel { top_k: 10, drilled_items: 10, hits_per_item: 3 };
const SESSIONS_A_PAGE: usize = 50;

#[derive(Deserialize)]
pub(super) struct Asked {
    q: Option<String>,
    cursor: Option<String>,
}

#[derive(Template)]
#[template(path = "results.html")]
struct Results {
    visitor: Visitor,
    query: String,
    found: Findings,
}

impl Results {
    fn hits_of(&self, item: &str) -> &[Hit] {
        self.found.drilled.get(item).map_or(&[], |drilled| &drilled.hits)
    }

    fn pieces<'a>(&self, hit: &'a Hit) -> Vec<(&'a str, bool)> {
        marked_pieces(&hit.text, &hit.highlights)
    }
}

#[derive(Template)]
#[template(path = "sessions.html")]
struct Sessions {
    visitor: Visitor,
    query: String,
    sessions: Vec<SessionEntry>,
    older: Option<String>,
}

pub(super) async fn page(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Input(asked): Input<Asked>,
) -> Result<Html<String>> {
    if let Some(query) = asked.q.filter(|query| !query.trim().is_empty()) {
        let mut found =
            app.search.summaries(&visitor.identity, query.clone(), Filters::default(), FUNNEL).await?;
        found.ran.warnings.retain(|_| app.search.embedder.readiness() != Readiness::Off);
        return render(&Results { visitor, query, found });
    }
    let page = Page { limit: SESSIONS_A_PAGE, cursor: asked.cursor };
    let (listed, older) = app
        .compositions
        .sessions
        .entries(&visitor.identity.owner, (&ItemFilter::default(), &Default::default()), &page)
        .await?;
    render(&Sessions { visitor, query: String::new(), sessions: listed, older })
}
