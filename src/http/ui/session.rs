//! The dashboard's page for one session, memory or run: its summary and facts, then its topics beside a page
//! of its turns.

use std::{ops::Range, sync::Arc};

use askama::Template;
use axum::{
    body::Body,
    extract::State,
    http::header,
    response::{Html, IntoResponse, Redirect, Response},
};
use serde::Deserialize;

use super::{
    address::Address,
    fact_lists::{self, FactList},
    markup, render,
    subagents::Subagent,
    transcript::{self, Transcript},
    visitor::Visitor,
};
use crate::{
    app::App,
    error::{Error, Result},
    facts::{self, EndState, Ending},
    http::api::input::Input,
    model::{Card, CardLine, ItemId, Node, NodeNumber, Period, SUBAGENT, Span, Spend, Turn},
    runtime::cpu,
    search::{Expansion, Hit, Method, SearchScope, SessionHits, expand},
    sessions::{CachedItem, ItemCache},
    store::{Item, ListedItem},
    summarize::{MEMORIES, RUNS, SESSIONS, TreeState},
};

const MAX_HITS: usize = 20;
/// How many turns a page has, so that it costs the same in a session of any length.
const TURNS_PER_PAGE: usize = 100;
/// How many more turns are read on each side of a page.
const MARGIN: usize = 12;
/// A memory has a topic for each fold. Of more than these, only those near the page are listed.
const MAX_SIBLINGS: usize = 60;
const MAX_RELATED: usize = 200;
/// How many entries each list of facts or of related items shows. The rest are folded.
const FIRST_SHOWN: usize = 4;

#[derive(Deserialize)]
pub(super) struct SessionParams {
    id: ItemId,
    message_index: Option<usize>,
    q: Option<String>,
    /// The words that the search took for those of `q` that it lacked.
    also: Option<String>,
    /// What to search for in the session.
    find: Option<String>,
    /// Opens the page at the call that started this subagent.
    subagent: Option<ItemId>,
}

/// One entry of the timeline.
struct Topic<'a> {
    node: &'a Node,
    span: Span,
    is_current: bool,
    /// How many topics end after it: itself unless it has children here, and those that it is the last of.
    ends: usize,
}

#[derive(Template)]
#[template(path = "session.html")]
struct SessionPage<'a> {
    visitor: &'a Visitor,
    /// This item's address, without a turn.
    address: Address,
    /// The same for the route that gives a turn as plain text.
    raw: Address,
    listed: ListedItem,
    card: Vec<(&'static str, Vec<CardLine>)>,
    spend: Option<Spend>,
    found: Option<SessionHits>,
    subagents: Vec<Subagent>,
    ending: Option<Ending>,
    facts: Vec<FactList>,
    related: Vec<(&'static str, Vec<Arc<CachedItem>>)>,
    /// A run's tasks: the nodes that span no turn.
    tasks: Vec<&'a Node>,
    topics: Vec<Topic<'a>>,
    shown: Range<usize>,
    target: Option<usize>,
    transcript: Transcript,
}

impl SessionPage<'_> {
    fn topic_starting_at(&self, turn: &usize) -> Option<&str> {
        let starting = self.topics.iter().rfind(|topic| topic.span.start == *turn);
        starting.map(|topic| topic.node.label.title.as_str())
    }

    /// The link to a related item. A parent opens at the call that started this subagent.
    fn related_link(&self, other: &Item) -> Address {
        let is_parent = self.listed.item.parent().is_some_and(|parent| parent.item() == other.id);
        self.visitor
            .item(None, &other.id)
            .with("subagent", if is_parent { self.listed.item.id.as_str() } else { "" })
    }

    fn hit_link(&self, hit: &Hit) -> String {
        let find = self.visitor.address.get("find");
        format!(
            "{}#match",
            self.address.with("message_index", hit.message_index).with("q", find).with("find", find)
        )
    }

    /// Whether this turn takes the `#match` anchor. A hit's link leads to its turn where that has no word of
    /// the query.
    fn is_match_anchor(&self, turn: &usize) -> bool {
        self.target == Some(*turn) && self.transcript.best_mark.is_none()
    }
}

/// The items that belong with `item`, under their headings.
fn related(cache: &[Arc<CachedItem>], item: &Item) -> Vec<(&'static str, Vec<Arc<CachedItem>>)> {
    let session = item.id.session();
    let parent = item.metadata.get("parent_session_id").map(String::as_str);
    let heading = |other: &Item| match other.namespace.as_str() {
        _ if other.key == item.key => None,
        SESSIONS if other.id.as_str() == session.as_str() || Some(other.id.as_str()) == parent => {
            Some("Part of")
        }
        SESSIONS => (other.metadata.get("parent_session_id")? == item.id.as_str())
            .then(|| if other.metadata.contains_key(SUBAGENT) { "Subagents" } else { "Continued in" }),
        MEMORIES => (other.id.session() == session).then_some("Memory"),
        RUNS => (other.id.session() == session).then_some("Runs"),
        _ => None,
    };
    let mut found: Vec<_> = cache
        .iter()
        .filter_map(|cached| Some((heading(&cached.listed.item)?, cached)))
        .take(MAX_RELATED)
        .collect();
    found.reverse();
    found.sort_by_key(|(heading, _)| *heading);
    let lists = found.chunk_by(|(a, _), (b, _)| a == b);
    lists
        .map(|list| {
            let (heading, _) = list[0];
            (heading, list.iter().map(|(_, cached)| Arc::clone(cached)).collect())
        })
        .collect()
}

/// The children of `parent`, and below each one on the page its own, in the order of the conversation.
fn timeline<'a>(
    nodes: &'a [Node],
    parent: NodeNumber,
    parent_level: usize,
    shown: &Range<usize>,
    current: Option<usize>,
) -> Vec<Topic<'a>> {
    let children = nodes.iter().filter(|node| node.parent == Some(parent) && node.level > parent_level);
    let children: Vec<_> = children.filter_map(|node| Some((node, node.span?))).collect();
    let before = children.partition_point(|(_, span)| span.end < shown.start);
    let on_page = children[before..].partition_point(|(_, span)| span.start < shown.end);
    let mut topics = Vec::new();
    for (node, span) in children
        .into_iter()
        .take(before + on_page + MAX_SIBLINGS / 2)
        .skip(before.saturating_sub(MAX_SIBLINGS / 2))
    {
        topics.push(Topic {
            node,
            span,
            is_current: current.is_some_and(|turn| span.range().contains(&turn)),
            ends: 0,
        });
        if span.start < shown.end && span.end >= shown.start {
            topics.extend(timeline(nodes, node.number, node.level, shown, current));
        }
        topics.last_mut().into_iter().for_each(|last| last.ends += 1);
    }
    topics
}

/// Reads the turns in `range`, each abridged to as much as a search reads.
async fn turns_in(app: &App, item: &Item, range: Range<usize>) -> Result<Vec<Turn>> {
    let mut turns = Vec::new();
    while turns.len() < range.len() {
        let more = app.store.abridged_turns(item.key, range.start + turns.len()..range.end).await?;
        if more.is_empty() {
            break;
        }
        turns.extend(more);
    }
    Ok(turns)
}

/// Those of the item's own subagents that may have begun during `turns`.
async fn subagents_during(
    app: &App,
    cache: &ItemCache,
    item: &Item,
    turns: &[Turn],
) -> Result<Vec<Subagent>> {
    let period = Period::of(turns.iter());
    let mut found = Vec::new();
    let may_have_begun = |cached: &&Arc<CachedItem>| {
        let own = &cached.listed.item;
        own.parent() == Some(item.id.session())
            && (!own.dated
                || item.turn_count <= TURNS_PER_PAGE
                || period.is_none_or(|it| (it.start..=it.end).contains(&own.period.start)))
    };
    for cached in cache
        .family(item)
        .iter()
        .flat_map(|family| &family.subagents)
        .filter(may_have_begun)
        .take(TURNS_PER_PAGE)
    {
        found.push(Subagent::read(app, cached).await?);
    }
    Ok(found)
}

async fn search(app: &App, visitor: &Visitor, id: &ItemId, query: &str) -> Result<SessionHits> {
    // A reader looks for words, as with a browser's own search.
    let search_scope =
        SearchScope { method: Method::Keyword, ..SearchScope::all_of((&visitor.identity.owner).into()) };
    app.search.search_item(&visitor.identity, id, query, search_scope, MAX_HITS).await
}

pub(super) async fn page(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Input(params): Input<SessionParams>,
) -> Result<Response> {
    let SessionParams { id, message_index: target, q, also, find, subagent } = params;
    let owner = &visitor.identity.owner;
    let address = visitor.item(None, &id);
    let listed = app.store.existing_item(owner, &id).await?;
    let cache = app.sessions.cached(&owner.into()).await?;
    let item = &listed.item;
    let count = listed.item.turn_count;
    let mut family = cache.family(item).into_iter().flat_map(|family| &family.subagents);
    if let Some(started) = family.find(|cached| Some(&cached.listed.item.id) == subagent.as_ref())
        && let Some(turn) = Subagent::read(&app, started).await?.start_in(&app, item).await?
    {
        return Ok(Redirect::to(&format!("{}#t{turn}", address.with("message_index", turn))).into_response());
    }
    let start = target.unwrap_or(0).min(count.saturating_sub(1)) / TURNS_PER_PAGE * TURNS_PER_PAGE;
    let shown = start..count.min(start + TURNS_PER_PAGE);
    let first = start.saturating_sub(MARGIN);
    let transcript = async {
        let turns = turns_in(&app, item, first..count.min(shown.end + MARGIN)).await?;
        let subagents = subagents_during(&app, &cache, item, &turns).await?;
        let page = shown.clone();
        let query = [q, also].map(Option::unwrap_or_default).join(" ");
        let bytes = turns.iter().map(|turn| turn.text.len()).sum();
        cpu::over(bytes, move || {
            Ok((transcript::read(first, &turns, page, target, &query, &subagents), subagents))
        })
        .await
    };
    let found = async {
        match find.filter(|query| !query.trim().is_empty()) {
            Some(query) => search(&app, &visitor, &id, &query).await.map(Some),
            None => Ok(None),
        }
    };
    let ((mut transcript, subagents), found, nodes, facts_state) = tokio::try_join!(
        transcript,
        found,
        app.store.nodes_around(item.key, shown.clone()),
        app.sessions.facts_state(owner, item)
    )?;
    let facts = facts_state.facts(&facts::Workspace::of(&item.metadata));
    let taken_back = facts_state.taken_back();
    transcript.turns.iter_mut().for_each(|turn| turn.is_taken_back = taken_back.contains(turn.index));
    let card =
        if item.namespace == SESSIONS && listed.tldr.is_some() { TreeState::card_of(item)? } else { None };
    let Card { asked, outcome, open } = card.unwrap_or_default();
    let failure = facts.ending.iter().filter(|ending| ending.state == EndState::Failed && !asked.is_empty());
    let failure =
        failure.map(|it| CardLine { text: it.text.clone(), message_index: Some(it.message_index) }).collect();
    let card = [("Asked", asked), ("Outcome", outcome), ("Left open", open), ("Stopped on", failure)];
    let best_mark = transcript.best_mark.clone();
    let Html(page) = render(&SessionPage {
        visitor: &visitor,
        raw: address.at("/ui/turn").without("from"),
        address,
        card: card.into_iter().filter(|(_, lines)| !lines.is_empty()).collect(),
        spend: cache.family(item).map_or(item.spend.clone(), |family| family.spend.clone()),
        found,
        subagents,
        ending: facts.ending.clone().filter(|_| item.namespace != MEMORIES),
        facts: fact_lists::of(facts),
        related: related(&cache.items, item),
        tasks: nodes.iter().filter(|node| node.span.is_none()).collect(),
        topics: timeline(&nodes, NodeNumber::ROOT, 0, &shown, target),
        listed,
        shown,
        target,
        transcript,
    })?;
    Ok(Html(best_mark.map(|best| page.replacen(&best, "<mark id=\"match\">", 1)).unwrap_or(page))
        .into_response())
}

pub(super) async fn markdown(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Input(params): Input<SessionParams>,
) -> Result<Response> {
    let document = app.sessions.markdown(&visitor.identity.owner, &params.id.session()).await?;
    let name = params.id.as_str().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let headers = [
        (header::CONTENT_TYPE, "text/markdown; charset=utf-8".into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.md\"")),
    ];
    Ok((headers, Body::from_stream(document)).into_response())
}

pub(super) async fn retry(State(app): State<Arc<App>>, visitor: Visitor) -> Result<Redirect> {
    visitor.may_write()?;
    let owner = &visitor.identity.owner;
    let id = visitor.address.get("id").parse().map_err(Error::invalid)?;
    app.worker.retry_summary(owner, &app.sessions.entry(owner, &id).await?.item).await?;
    Ok(Redirect::to(&visitor.address.at("/ui/session").with("retried", true).to_string()))
}

pub(super) async fn whole_turn(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Input(params): Input<SessionParams>,
) -> Result<String> {
    let one_turn = Expansion { index: params.message_index.unwrap_or(0), ..Expansion::default() };
    let read = expand(&app.store, &visitor.identity.owner, &params.id, one_turn).await?;
    Ok(read.turns.into_iter().map(|numbered| numbered.turn.text).collect())
}
