//! The front page: a search's results, or else the list.

use std::{collections::HashMap, ops::Range, sync::Arc};

use askama::Template;
use axum::{extract::State, response::Html};

use super::{
    markup,
    narrowing::{self, Narrowing},
    render,
    visitor::Visitor,
};
use crate::{
    app::App,
    error::Result,
    facts::EndState,
    http::api::input::Input,
    search::{Filters, Funnel, Hit, Ran, embed::Readiness, marked_pieces},
    sessions::CachedItem,
    summarize::{MEMORIES, RUNS, SESSIONS},
};

const LISTED_A_PAGE: usize = 50;
const FOUND_A_PAGE: usize = 10;
/// Every page ranks as many, so that they agree on the order.
const MOST_FOUND: usize = 100;
const HITS_EACH: usize = 3;
const SCOPES: [(&str, &str); 3] = [(SESSIONS, "Sessions"), (MEMORIES, "Memories"), (RUNS, "Runs")];

struct Paging {
    /// From 1.
    page: usize,
    shown: Range<usize>,
    total: usize,
}

impl Paging {
    /// A page past the end stands for the last.
    fn new(page: Option<usize>, size: usize, total: usize) -> Self {
        let page = page.unwrap_or(1).clamp(1, total.div_ceil(size).max(1));
        Self { page, shown: (page - 1) * size..total.min(page * size), total }
    }
}

#[derive(Template)]
#[template(path = "finding.html")]
struct Finding<'a> {
    visitor: &'a Visitor,
    projects: Vec<String>,
    paging: Paging,
    cards: Vec<(Arc<CachedItem>, Vec<Hit>)>,
    /// `None` for the list.
    ran: Option<Ran>,
}

impl Finding<'_> {
    /// A search covers every scope until one is chosen.
    fn scope(&self) -> &str {
        match self.visitor.address.get("scope") {
            "" if self.ran.is_none() => SESSIONS,
            scope => scope,
        }
    }

    fn heading(&self) -> &str {
        let listed = SCOPES.iter().find(|(scope, _)| self.ran.is_none() && *scope == self.scope());
        listed.map_or("Results", |(_, heading)| heading)
    }

    fn link(&self, one: &CachedItem, hit: &Hit) -> String {
        let guesses: Vec<_> = self.ran.iter().flat_map(|ran| ran.corrected.values()).cloned().collect();
        let turn = self
            .visitor
            .item(Some(one.owner.user()), &one.listed.item.id)
            .with("message_index", hit.message_index);
        format!("{}#match", turn.with("q", self.visitor.address.get("q")).with("also", guesses.join(" ")))
    }

    fn pieces<'h>(&self, hit: &'h Hit) -> Vec<(&'h str, bool)> {
        marked_pieces(&hit.text, &hit.highlights)
    }
}

/// The items that pass the filters: sessions, unless another scope is chosen.
async fn passing(app: &App, visitor: &Visitor, asked: &Narrowing) -> Result<Vec<Arc<CachedItem>>> {
    let (sessions, filter) = (&app.sessions, asked.filter());
    let Some(by) = &asked.group_by else {
        return sessions.passing(&visitor.owners, asked.scope.as_deref().unwrap_or(SESSIONS), &filter).await;
    };
    let groups = sessions.overview(&visitor.owners, &filter, by).await?;
    Ok(groups.into_iter().find(|group| group.key == asked.key).map(|group| group.members).unwrap_or_default())
}

pub(super) async fn page(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Input(asked): Input<Narrowing>,
) -> Result<Html<String>> {
    asked.scope.iter().try_for_each(|scope| app.store.namespaces.check(scope, "scope"))?;
    let (visitor, owners, filter) = (&visitor, &visitor.owners, asked.filter());
    let projects = narrowing::projects(&app, visitor).await?;
    let Some(query) = asked.q.clone().filter(|query| !query.trim().is_empty()) else {
        let listed = passing(&app, visitor, &asked).await?;
        let paging = Paging::new(asked.page, LISTED_A_PAGE, listed.len());
        let cards = listed[paging.shown.clone()].iter().map(|one| (one.clone(), Vec::new())).collect();
        return render(&Finding { visitor, projects, paging, cards, ran: None });
    };

    let mut only_sessions = None;
    if filter.facts != Default::default() || asked.group_by.is_some() {
        let passing = passing(&app, visitor, &asked).await?;
        only_sessions = Some(passing.iter().map(|one| one.session_among(owners)).collect());
    }
    let filters = Filters {
        owners: owners.clone(),
        scope: asked.scope.clone(),
        items: filter.items,
        exclude_sessions: Default::default(),
        only_sessions,
        method: Default::default(),
    };
    let drilled_items = Paging::new(asked.page, FOUND_A_PAGE, MOST_FOUND).shown.end;
    let funnel = Funnel { top_k: MOST_FOUND, drilled_items, hits_per_item: HITS_EACH };
    let mut found = app.search.summaries(&visitor.identity, query, filters, funnel).await?;
    found.ran.warnings.retain(|_| app.search.embedder.readiness() != Readiness::Off);
    let cache = app.sessions.cached(owners).await?;
    let by_id: HashMap<_, _> =
        cache.items.iter().map(|one| ((owners.label(&one.owner), &one.listed.item.id), one)).collect();
    let paging = Paging::new(asked.page, FOUND_A_PAGE, found.candidate_items.len());
    let cards = found.candidate_items[paging.shown.clone()].iter().filter_map(|item| {
        let hits = &mut found.drilled.get_mut(item.item_id.as_str())?.hits;
        let one = by_id.get(&(item.user_id.clone(), &item.item_id))?;
        Some((Arc::clone(one), hits.extract_if(.., |hit| hit.user_id == item.user_id).collect()))
    });
    let cards = cards.collect();
    render(&Finding { visitor, projects, paging, cards, ran: Some(found.ran) })
}
