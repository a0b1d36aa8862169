//! One session, memory or run: its summary and facts, then its topics beside a page of its turns.

use std::{ops::Range, sync::Arc};

use askama::Template;
use axum::{extract::State, response::Html};
use serde::Deserialize;

use super::{
    fact_lists::{self, FactList},
    markup, render,
    transcript::{self, Transcript},
    visitor::Visitor,
};
use crate::{
    app::App,
    error::Result,
    facts::Ending,
    http::api::input::Input,
    model::{ItemId, Node, NodeNumber, SUBAGENT, Span, Turn},
    runtime::cpu,
    search::expand,
    sessions::CachedItem,
    store::{Item, Listed},
    summarize::{MEMORIES, RUNS, SESSIONS},
};

/// A page costs the same in a session of any length.
const TURNS_A_PAGE: usize = 100;
/// Turns read on each side of it.
const MARGIN: usize = 12;
/// A memory has a topic for each fold. Of more than these, only those near the page are listed.
const MOST_SIBLINGS: usize = 60;
const MOST_RELATED: usize = 200;
/// Of each list of facts or of related items. The rest are folded.
const FIRST_SHOWN: usize = 4;

#[derive(Deserialize)]
pub(super) struct Place {
    id: ItemId,
    message_index: Option<usize>,
    q: Option<String>,
    /// The words that the search took for those of `q` that it lacked.
    also: Option<String>,
}

struct Topic<'a> {
    node: &'a Node,
    span: Span,
    is_current: bool,
}

#[derive(Template)]
#[template(path = "session.html")]
struct SessionPage<'a> {
    visitor: &'a Visitor,
    /// This item's, without a turn.
    address: String,
    /// The same for a turn as plain text.
    raw: String,
    listed: Listed,
    ending: Option<Ending>,
    facts: Vec<FactList>,
    related: Vec<(&'static str, Vec<Arc<CachedItem>>)>,
    /// A run's task is a node that spans no turn.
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

    /// A hit's link leads to its turn where that has no word of the query.
    fn stands_for_match(&self, turn: &usize) -> bool {
        self.target == Some(*turn) && self.transcript.best_mark.is_none()
    }
}

/// The items that belong with `item`, under their headings.
fn related(cache: &[Arc<CachedItem>], item: &Item) -> Vec<(&'static str, Vec<Arc<CachedItem>>)> {
    let (session, parent) = (item.id.session(), item.metadata.get("parent_session_id").map(String::as_str));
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
    let mut found: Vec<_> =
        cache.iter().filter_map(|one| Some((heading(&one.listed.item)?, one))).take(MOST_RELATED).collect();
    found.reverse();
    found.sort_by_key(|(heading, _)| *heading);
    let lists = found.chunk_by(|a, b| a.0 == b.0);
    lists.map(|list| (list[0].0, list.iter().map(|(_, one)| Arc::clone(one)).collect())).collect()
}

/// The children of `parent`, and below each one on the page its own, in the order of the conversation.
fn timeline<'a>(
    nodes: &'a [Node],
    parent: (NodeNumber, usize),
    shown: &Range<usize>,
    current: Option<usize>,
) -> Vec<Topic<'a>> {
    let children = nodes.iter().filter(|node| node.parent == Some(parent.0) && node.level > parent.1);
    let children: Vec<_> = children.filter_map(|node| Some((node, node.span?))).collect();
    let before = children.partition_point(|(_, span)| span.end < shown.start);
    let on_page = children[before..].partition_point(|(_, span)| span.start < shown.end);
    let mut topics = Vec::new();
    for (node, span) in children
        .into_iter()
        .take(before + on_page + MOST_SIBLINGS / 2)
        .skip(before.saturating_sub(MOST_SIBLINGS / 2))
    {
        topics.push(Topic {
            node,
            span,
            is_current: current.is_some_and(|turn| span.range().contains(&turn)),
        });
        if span.start < shown.end && span.end >= shown.start {
            topics.extend(timeline(nodes, (node.number, node.level), shown, current));
        }
    }
    topics
}

/// As much of each as a search reads.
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

pub(super) async fn page(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Input(Place { id, message_index: target, q, also }): Input<Place>,
) -> Result<Html<String>> {
    let (owner, sessions) = (&visitor.identity.owner, &app.sessions);
    let listed = app.store.existing_item(owner, &id).await?;
    let (item, count, owners) = (&listed.item, listed.item.turn_count, owner.into());
    let start = target.unwrap_or(0).min(count.saturating_sub(1)) / TURNS_A_PAGE * TURNS_A_PAGE;
    let (shown, first) = (start..count.min(start + TURNS_A_PAGE), start.saturating_sub(MARGIN));
    let transcript = async {
        let turns = turns_in(&app, item, first..count.min(shown.end + MARGIN)).await?;
        let (page, query) = (shown.clone(), [q, also].map(Option::unwrap_or_default).join(" "));
        let bytes = turns.iter().map(|turn| turn.text.len()).sum();
        cpu::over(bytes, move || Ok(transcript::read((first, &turns), page, target, &query))).await
    };
    let (transcript, nodes, facts, cache) = tokio::try_join!(
        transcript,
        app.store.nodes_around(item.key, shown.clone()),
        sessions.facts(owner, item),
        sessions.cached(&owners),
    )?;
    let best_mark = transcript.best_mark.clone();
    let Html(page) = render(&SessionPage {
        visitor: &visitor,
        address: visitor.item(None, &id).to_string(),
        raw: visitor.item(None, &id).at("/ui/turn").to_string(),
        ending: facts.ending.clone().filter(|_| item.namespace != MEMORIES),
        facts: fact_lists::of(facts),
        related: related(&cache.items, item),
        tasks: nodes.iter().filter(|node| node.span.is_none()).collect(),
        topics: timeline(&nodes, (NodeNumber::ROOT, 0), &shown, target),
        listed,
        shown,
        target,
        transcript,
    })?;
    Ok(Html(match best_mark {
        Some(best) => page.replacen(&best, "<mark id=\"match\">", 1),
        None => page,
    }))
}

pub(super) async fn whole_turn(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Input(place): Input<Place>,
) -> Result<String> {
    let read =
        expand(&app.store, &visitor.identity.owner, &place.id, (place.message_index.unwrap_or(0), 0), (0, 0))
            .await?;
    Ok(read.turns.into_iter().map(|numbered| numbered.turn.text).collect())
}
