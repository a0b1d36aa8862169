//! One session: its topics beside a page of its turns.

use std::{ops::Range, sync::Arc};

use askama::Template;
use axum::{extract::State, response::Html};
use serde::Deserialize;

use super::{render, visitor::Visitor};
use crate::{
    app::App,
    error::Result,
    http::api::input::Input,
    model::{ItemId, Node, NodeNumber, NumberedTurn, Role, Span},
    search::expand,
    store::Listed,
    text::{clip, head, single_line},
};

/// A page costs the same in a session of any length.
const TURNS_A_PAGE: usize = 100;
const LONGEST_SHOWN: usize = 20_000;
/// Tool use longer than this many bytes is folded, and speech longer than the second number.
const LONGEST_UNFOLDED: [usize; 2] = [240, 4000];
/// A memory has a topic for each fold. Of more than these, only those near the page are listed.
const MOST_SIBLINGS: usize = 60;

#[derive(Deserialize)]
pub(super) struct Place {
    id: ItemId,
    message_index: Option<usize>,
}

struct Topic<'a> {
    node: &'a Node,
    span: Span,
    is_current: bool,
}

/// A stretch of a turn.
struct Section<'a> {
    text: &'a str,
    is_tool_use: bool,
    /// What stands for it while it is folded.
    preview: Option<String>,
}

#[derive(Template)]
#[template(path = "session.html")]
struct SessionPage<'a> {
    visitor: Visitor,
    query: &'a str,
    listed: Listed,
    topics: Vec<Topic<'a>>,
    shown: Range<usize>,
    turns: Vec<NumberedTurn>,
}

impl SessionPage<'_> {
    fn sections<'t>(&self, numbered: &'t NumberedTurn) -> Vec<Section<'t>> {
        let turn = &numbered.turn;
        let (prose, rest) = turn.text.split_at(turn.prose().len());
        let section = |(text, is_tool_use): (&'t str, bool)| {
            let is_long =
                text.len() > LONGEST_UNFOLDED[usize::from(!is_tool_use && turn.role != Role::System)];
            let preview = is_long.then(|| clip(&single_line(head(text, 300)), 90).into_owned());
            Section { text, is_tool_use, preview }
        };
        [(prose, false), (rest.trim_start(), true)]
            .into_iter()
            .filter(|(text, _)| !text.is_empty())
            .map(section)
            .collect()
    }

    fn topic_starting_at(&self, turn: &usize) -> Option<&str> {
        let starting = self.topics.iter().rfind(|topic| topic.span.start == *turn);
        starting.map(|topic| topic.node.label.title.as_str())
    }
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

pub(super) async fn page(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Input(place): Input<Place>,
) -> Result<Html<String>> {
    let listed = app.store.existing_item(&visitor.identity.owner, &place.id).await?;
    let (key, count) = (listed.item.key, listed.item.turn_count);
    let start = place.message_index.unwrap_or(0).min(count.saturating_sub(1)) / TURNS_A_PAGE * TURNS_A_PAGE;
    let shown = start..count.min(start + TURNS_A_PAGE);
    let (nodes, turns) =
        tokio::try_join!(app.store.nodes(key, usize::MAX), app.store.turns(key, shown.clone()))?;
    let turns = NumberedTurn::from(start, turns).into_iter().map(|turn| turn.cut_to(LONGEST_SHOWN)).collect();
    let topics = timeline(&nodes, (NodeNumber::ROOT, 0), &shown, place.message_index);
    render(&SessionPage { visitor, query: "", listed, topics, shown, turns })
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
