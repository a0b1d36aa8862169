//! The front page: a search's results, or else the list.

use std::{ops::Range, sync::Arc};

use askama::Template;
use axum::{extract::State, response::Html};

use super::{address::Address, filters::FilterParams, markup, render, visitor::Visitor};
use crate::{
    app::App,
    error::Result,
    facts::{EndState, FactFilter},
    http::api::input::Input,
    search::{self, Funnel, Hit, SearchMetadata, embed::Readiness, marked_pieces},
    sessions::{CachedItem, Selection},
    summarize::{MEMORIES, RUNS, SESSIONS},
};

const LISTED_PER_PAGE: usize = 50;
const FOUND_PER_PAGE: usize = 10;
/// The most results of a search. Every page ranks this many, so that they agree on the order.
const MAX_RESULTS: usize = 100;
const HITS_PER_ITEM: usize = 3;
const SCOPES: [(&str, &str); 3] = [(SESSIONS, "Sessions"), (MEMORIES, "Memories"), (RUNS, "Runs")];

/// Which part of a list is on the page.
struct Paging {
    /// The page's number, from 1.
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
#[template(path = "list.html")]
struct ListPage<'a> {
    visitor: &'a Visitor,
    projects: &'a [String],
    selection: &'a Selection,
    facts: &'a FactFilter,
    paging: Paging,
    cards: Vec<(Arc<CachedItem>, Vec<Hit>)>,
    /// What the search says of itself. `None` for the list.
    search_metadata: Option<SearchMetadata>,
}

impl ListPage<'_> {
    /// The selected scope. A search covers every scope until one is chosen.
    fn scope(&self) -> &str {
        match self.visitor.address.get("scope") {
            "" if self.search_metadata.is_none() => SESSIONS,
            scope => scope,
        }
    }

    fn heading(&self) -> &str {
        let listed =
            SCOPES.iter().find(|(scope, _)| self.search_metadata.is_none() && *scope == self.scope());
        listed.map_or("Results", |(_, heading)| heading)
    }

    /// The link to an item. It leads to the failed call, if the list is filtered by a failure.
    fn item_link(&self, cached: &CachedItem) -> String {
        let page = self.visitor.item(Some(cached.owner.user()), &cached.listed.item.id);
        match self.facts.cause_in(&cached.facts) {
            Some(cause) => format!("{}#t{}", page.with("message_index", cause.turn), cause.turn),
            None => page.to_string(),
        }
    }

    fn unfiltered_link(&self) -> Address {
        Address::new("/ui").with("all_users", self.visitor.address.get("all_users"))
    }

    fn hit_link(&self, cached: &CachedItem, hit: &Hit) -> String {
        let guesses: Vec<_> = self
            .search_metadata
            .iter()
            .flat_map(|search_metadata| search_metadata.corrected.values())
            .cloned()
            .collect();
        let turn = self
            .visitor
            .item(Some(cached.owner.user()), &cached.listed.item.id)
            .with("message_index", hit.message_index);
        format!("{}#match", turn.with("q", self.visitor.address.get("q")).with("also", guesses.join(" ")))
    }

    fn pieces<'h>(&self, hit: &'h Hit) -> Vec<(&'h str, bool)> {
        marked_pieces(&hit.text, &hit.highlights)
    }
}

pub(super) async fn page(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Input(params): Input<FilterParams>,
) -> Result<Html<String>> {
    params.scope.iter().try_for_each(|scope| app.store.namespaces.check(scope, "scope"))?;
    let visitor = &visitor;
    let owners = &visitor.owners;
    let mut filter = params.session_filter(visitor);
    let query = params.q.clone().filter(|query| !query.trim().is_empty());
    // What is looked for may be in a subagent's turns alone.
    filter.items.without_subagents &= query.is_none();
    let selection = &params.select(&app, visitor, &filter, false).await?;
    let facts = &filter.facts;
    let projects = selection.cache().projects();
    let Some(query) = query else {
        let paging = Paging::new(params.page, LISTED_PER_PAGE, selection.items().len());
        let shown = selection.items().skip(paging.shown.start).take(paging.shown.len());
        let cards = shown.map(|cached| (cached.clone(), Vec::new())).collect();
        return render(&ListPage {
            visitor,
            projects,
            selection,
            facts,
            paging,
            cards,
            search_metadata: None,
        });
    };

    let covered = filter.search_scope(owners, Some(selection));
    let search_scope = search::SearchScope { scope: params.scope.clone(), ..covered };
    let drilled_items = Paging::new(params.page, FOUND_PER_PAGE, MAX_RESULTS).shown.end;
    let funnel = Funnel { top_k: MAX_RESULTS, drilled_items, hits_per_item: HITS_PER_ITEM };
    let mut found = app.search.search_summaries(&visitor.identity, query, search_scope, funnel).await?;
    found.search_metadata.warnings.retain(|_| app.search.embedder.readiness() != Readiness::Off);
    let cache = app.sessions.cached(owners).await?;
    let paging = Paging::new(params.page, FOUND_PER_PAGE, found.candidate_items.len());
    let cards = found.candidate_items[paging.shown.clone()].iter().filter_map(|item| {
        let hits = &mut found.drilled.get_mut(item.item_id.as_str())?.hits;
        let is_same_item = |cached: &&Arc<CachedItem>| {
            cached.listed.item.id == item.item_id && owners.label(&cached.owner) == item.user_id
        };
        Some((
            cache.items.iter().find(is_same_item)?.clone(),
            hits.extract_if(.., |hit| hit.user_id == item.user_id).collect(),
        ))
    });
    let cards = cards.collect();
    render(&ListPage {
        visitor,
        projects,
        selection,
        facts,
        paging,
        cards,
        search_metadata: Some(found.search_metadata),
    })
}
