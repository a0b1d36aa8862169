//! A search's hits, and fetching their text from the database.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    excerpt::Excerpt,
    query::Query,
    rank::{RankedItem, ScoredNode, ScoredTurn},
};
use crate::{
    error::Result,
    model::{ItemId, NodeId, NodeNumber, Role, SessionId, Span, Time, UserId},
    runtime::cpu,
    store::{MAX_SHOWN_CHARS, Metadata, Store},
    text::{ABRIDGED_END, clip},
};

const TOP_TITLES: usize = 3;
/// How many turns are read in one batch. Each may be megabytes until its excerpt is cut.
const TURNS_AT_ONCE: usize = 32;

/// One turn.
#[derive(Debug, Serialize, ToSchema)]
pub struct Hit {
    /// With `all_users`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<UserId>,
    pub message_index: usize,
    /// Comparable across the items of one answer.
    pub score: f32,
    pub role: Role,
    pub name: Option<String>,
    pub timestamp: Option<Time>,
    /// About 500 characters around the match, made readable: a call as its tool and main argument, JSON as lines.
    pub text: String,
    pub truncated: bool,
    /// Where in the turn `text` starts, for `/session_expand`.
    pub start_char: usize,
    /// `[start, end)` in code points of `text`. Empty for a turn found through its neighbours.
    pub highlights: Vec<[usize; 2]>,
    /// The topic that spans the turn, or the item's root.
    pub drill_node_id: NodeId,
    /// That topic's title; null for the root.
    pub topic: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ContextHit {
    #[serde(flatten)]
    pub hit: Hit,
    pub namespace: String,
    /// What `/session_expand` takes as `session_id`.
    pub item_id: ItemId,
    pub session_id: SessionId,
    pub metadata: Metadata,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct NodeHit {
    /// With `all_users`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<UserId>,
    pub drill_node_id: NodeId,
    pub namespace: String,
    pub item_id: ItemId,
    pub level: usize,
    /// Null, like `summary`, for the root of an item that is not summarized yet.
    pub title: Option<String>,
    pub summary: Option<String>,
    pub score: f32,
    pub source_ref: Option<Span>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Candidate {
    /// With `all_users`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<UserId>,
    pub drill_node_id: NodeId,
    pub namespace: String,
    pub item_id: ItemId,
    pub title: Option<String>,
    pub tldr: Option<String>,
    pub best_score: f32,
    /// How many of its nodes match.
    pub n_hits: usize,
    pub top_titles: Vec<String>,
    pub session_id: SessionId,
    pub started_at: Time,
    pub ended_at: Time,
    pub metadata: Metadata,
}

fn shortened(summary: Option<&String>) -> Option<String> {
    summary.map(|summary| clip(summary, MAX_SHOWN_CHARS).into_owned())
}

impl NodeHit {
    pub(super) fn new(ranked: &RankedItem, ScoredNode { number, score }: ScoredNode) -> Self {
        let listed = &ranked.entry.listed;
        let node = ranked.entry.tree.node(number).filter(|_| number != NodeNumber::ROOT);
        Self {
            user_id: ranked.entry.user.clone(),
            drill_node_id: listed.item.node_id(number),
            namespace: listed.item.namespace.clone(),
            item_id: listed.item.id.clone(),
            level: node.map_or(0, |node| node.level),
            title: node.map(|node| node.title.to_string()).or_else(|| listed.title.clone()),
            summary: node.map(|node| node.summary.to_string()).or_else(|| shortened(listed.tldr.as_ref())),
            score,
            source_ref: node.map_or(Span::of(0..listed.item.turn_count), |node| node.span),
        }
    }
}

impl Candidate {
    pub(super) fn new(ranked: &RankedItem) -> Self {
        let listed = &ranked.entry.listed;
        let item = &ranked.entry.listed.item;
        Self {
            user_id: ranked.entry.user.clone(),
            drill_node_id: item.node_id(NodeNumber::ROOT),
            namespace: item.namespace.clone(),
            item_id: item.id.clone(),
            title: listed.title.clone(),
            tldr: shortened(listed.tldr.as_ref()),
            best_score: ranked.score(),
            n_hits: ranked.nodes.len(),
            top_titles: ranked
                .nodes
                .iter()
                .take(TOP_TITLES)
                .filter_map(|node| NodeHit::new(ranked, *node).title)
                .collect(),
            session_id: item.id.session(),
            started_at: item.period.start,
            ended_at: item.period.end,
            metadata: item.metadata.clone(),
        }
    }
}

/// The fields of a [`Hit`] that are known before its turn is read.
struct PendingHit {
    user_id: Option<UserId>,
    drill_node_id: NodeId,
    topic: Option<String>,
    scored: ScoredTurn,
}

/// A hit for each of `wanted`, or `None` where the turn has gone since it was ranked.
pub(super) async fn fetch(
    store: &Store,
    query: &Arc<Query>,
    term_weights: &[f32],
    wanted: &[(&RankedItem, ScoredTurn)],
) -> Result<Vec<Option<Hit>>> {
    let mut hits = Vec::new();
    for wanted in wanted.chunks(TURNS_AT_ONCE) {
        hits.extend(fetch_batch(store, query, term_weights, wanted).await?);
    }
    Ok(hits)
}

async fn fetch_batch(
    store: &Store,
    query: &Arc<Query>,
    term_weights: &[f32],
    wanted: &[(&RankedItem, ScoredTurn)],
) -> Result<Vec<Option<Hit>>> {
    let addresses: Vec<_> =
        wanted.iter().map(|(ranked, turn)| (ranked.entry.listed.item.key, turn.position)).collect();
    let turns = store.turns_at(&addresses).await?;
    let pending_hit = |(ranked, turn): &(&RankedItem, ScoredTurn)| {
        let topic = ranked.entry.tree.node(turn.node).filter(|node| node.parent.is_some());
        let title = topic.map(|topic| topic.title.to_string());
        PendingHit {
            user_id: ranked.entry.user.clone(),
            drill_node_id: ranked.entry.listed.item.node_id(turn.node),
            topic: title,
            scored: *turn,
        }
    };
    let pending: Vec<_> = wanted.iter().map(pending_hit).collect();
    let bytes = turns.iter().flatten().map(|turn| turn.text.len()).sum();
    let query = query.clone();
    let term_weights = term_weights.to_vec();
    let cut = move || {
        let hits = turns.into_iter().zip(pending).map(|(turn, pending)| {
            let PendingHit { user_id, drill_node_id, topic, scored } = pending;
            let turn = turn?;
            let Excerpt { text, truncated, start, highlights } = Excerpt::of(&turn, &query, &term_weights);
            // An abridged turn lacks its middle, so a place in its tail is known only from the end.
            let from_end = (turn.text.len() > 2 * ABRIDGED_END && start > ABRIDGED_END)
                .then(|| turn.text[start..].chars().count());

            let hit = Hit {
                user_id,
                start_char: turn.text[..start].chars().count(),
                message_index: scored.position,
                score: scored.score,
                role: turn.role,
                name: turn.name,
                timestamp: turn.timestamp,
                text,
                truncated,
                highlights,
                drill_node_id,
                topic,
            };
            Some((hit, from_end))
        });
        Ok(hits.collect())
    };
    let cut: Vec<Option<(Hit, Option<usize>)>> = match bytes {
        _ if cpu::is_small(bytes) => cut(),
        _ if cpu::is_heavy(bytes) => cpu::bulk(cut).await,
        _ => cpu::query(cut).await,
    }?;
    let mut hits = Vec::new();
    for (mut found, address) in cut.into_iter().zip(addresses) {
        if let Some((hit, Some(from_end))) = &mut found {
            hit.start_char = store.turn_chars(address).await?.saturating_sub(*from_end);
        }
        hits.push(found.map(|(hit, _)| hit));
    }
    Ok(hits)
}
