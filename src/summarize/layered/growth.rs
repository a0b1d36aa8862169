//! Growing a summary tree at its end. Settled nodes, which new turns do not affect, keep their numbers and labels.

use std::sync::Arc;

use super::grouping::{MAX_CHILDREN, split_into_groups};
use crate::{
    engine::{Outline, Overview, SessionScope, Summarizer},
    error::Result,
    facts::Story,
    model::{Card, Label, Node, NodeNumber, Period, Span, Turn},
};

/// The longest last topic that is read again with new turns, in which it may go on. That bounds the cost of an
/// append.
const MAX_REOPENED_TURNS: usize = 48;

/// The nodes below the root, level by level from the leaves up. All leaves are equally deep.
pub(super) struct Tree {
    levels: Vec<Vec<Node>>,
    next: NodeNumber,
    story: Arc<Story>,
}

fn span_of(node: &Node) -> Span {
    node.span.unwrap_or(Span { start: 0, end: 0 })
}

impl Tree {
    /// Builds the tree from stored `nodes`, which are ordered by level and span.
    pub fn from_nodes(nodes: &[Node], next: NodeNumber, story: Arc<Story>) -> Self {
        let mut levels: Vec<Vec<Node>> =
            nodes.chunk_by(|a, b| a.level == b.level).map(<[Node]>::to_vec).rev().collect();
        levels.pop();
        Self { levels, next, story }
    }

    /// Drops the topics that are not settled, given that only the first `intact` turns are as they were. Returns
    /// the turn at which summarizing resumes, and the node number to reuse for the topic there.
    pub fn reopen(&mut self, intact: usize, turn_count: usize) -> (usize, Option<NodeNumber>) {
        let Some(leaves) = self.levels.first_mut() else { return (0, None) };
        let mut settled = leaves.partition_point(|leaf| span_of(leaf).end < intact);
        let only_grew = settled == leaves.len() && intact < turn_count;
        if only_grew && leaves.last().is_some_and(|last| span_of(last).turn_count() <= MAX_REOPENED_TURNS) {
            settled -= 1;
        }
        // The topic that starts at the same turn keeps the id.
        let reused = leaves.get(settled).map(|leaf| leaf.number);
        leaves.truncate(settled);
        (leaves.last().map_or(0, |leaf| span_of(leaf).end + 1), reused)
    }

    /// Adds the topics of `turns`, which stand in the session from `offset` on.
    pub fn add_leaves(
        &mut self,
        summarizer: &Summarizer,
        outline: &Outline,
        (offset, turns): (usize, &[Turn]),
        mut reused: Option<NodeNumber>,
    ) {
        if self.levels.is_empty() {
            self.levels.push(Vec::new());
        }
        let ends = outline.topics.iter().skip(1).map(|next| next.start).chain([turns.len()]);
        for (topic, end) in outline.topics.iter().zip(ends) {
            self.levels[0].push(Node {
                number: reused.take().unwrap_or_else(|| self.next.take()),
                parent: None,
                level: 0,
                label: topic.label.clone(),
                span: Span::of(offset + topic.start..offset + end),
                period: Period::of(&turns[topic.start..end]),
                provenance: summarizer.provenance(),
            });
        }
    }

    /// Rebuilds the parents of whatever changed from turn `resumed` on, and the root. `edited`
    /// says that turns were changed or removed, so that words about them may not stay.
    pub async fn finish(
        mut self,
        summarizer: &Summarizer,
        resumed: usize,
        edited: bool,
        overview: Option<Overview>,
    ) -> Result<(Vec<Node>, Option<Card>)> {
        let mut height = 0;
        while self.levels.get(height).is_some_and(|level| level.len() > MAX_CHILDREN) {
            if self.levels.len() == height + 1 {
                self.levels.push(Vec::new());
            }
            self.regroup(summarizer, height, resumed, edited).await?;
            height += 1;
        }
        self.levels.truncate(height + 1);

        let top = self.levels.last_mut().map_or(&mut [][..], Vec::as_mut_slice);
        let Overview { label, card } = match (overview, &*top) {
            (Some(overview), _) => overview,
            (None, []) => {
                Label { title: "Empty session".into(), summary: "No turns.".into(), keywords: Vec::new() }
                    .into()
            }
            (None, [only]) => only.label.clone().into(),
            (None, top) => {
                summarizer
                    .overview(
                        top.iter().map(|node| node.label.clone()).collect(),
                        SessionScope { story: self.story, is_whole: true },
                    )
                    .await?
            }
        };
        let mut nodes = vec![make_parent(top, NodeNumber::ROOT, label, summarizer)];
        for (depth, level) in self.levels.into_iter().rev().enumerate() {
            nodes.extend(level.into_iter().map(|node| Node { level: depth + 1, ..node }));
        }
        Ok((nodes, card))
    }

    /// Gives parents to the nodes at `height` that belong to the last settled parent or come after it.
    async fn regroup(
        &mut self,
        summarizer: &Summarizer,
        height: usize,
        resumed: usize,
        edited: bool,
    ) -> Result<()> {
        let [children, parents] = &mut self.levels[height..height + 2] else { return Ok(()) };
        let begun = parents.partition_point(|parent| span_of(parent).start < resumed);
        let settled = begun.saturating_sub(1);
        let mut reopened = parents.split_off(settled).into_iter();
        let from = parents.last().map_or(0, |parent| span_of(parent).end + 1);
        let first_open = children.partition_point(|child| span_of(child).start < from);
        let open = &mut children[first_open..];
        let continues = reopened.len() > 0;
        // A parent that exists fills up before the next one starts, so its children stay put.
        let ranges = match continues {
            true => (0..open.len())
                .step_by(MAX_CHILDREN)
                .map(|at| at..open.len().min(at + MAX_CHILDREN))
                .collect(),
            false => split_into_groups(&open.iter().map(|child| &child.label).collect::<Vec<_>>()),
        };
        for range in ranges {
            let group = &mut open[range];
            let same_start = reopened.find(|old| span_of(old).start >= span_of(&group[0]).start);
            let same_start = same_start.filter(|old| span_of(old).start == span_of(&group[0]).start);
            let number = same_start.as_ref().map_or_else(|| self.next.take(), |old| old.number);
            // A parent whose children all began within it still describes them.
            let described = same_start
                .filter(|old| !edited && group.iter().all(|child| span_of(child).start <= span_of(old).end));
            parents.push(match (described, &*group) {
                (Some(old), _) if group.len() > 1 => {
                    Node { provenance: old.provenance, ..make_parent(group, number, old.label, summarizer) }
                }
                (_, [only]) => {
                    let label = only.label.clone();
                    let provenance = only.provenance.clone();
                    Node { provenance, ..make_parent(group, number, label, summarizer) }
                }
                _ => {
                    let label = summarizer
                        .overview(
                            group.iter().map(|child| child.label.clone()).collect(),
                            SessionScope { story: self.story.clone(), is_whole: false },
                        )
                        .await?
                        .label;
                    make_parent(group, number, label, summarizer)
                }
            });
        }
        Ok(())
    }
}

/// Returns a node over `children`, and sets it as their parent.
fn make_parent(children: &mut [Node], number: NodeNumber, label: Label, summarizer: &Summarizer) -> Node {
    children.iter_mut().for_each(|child| child.parent = Some(number));
    let span = children
        .first()
        .zip(children.last())
        .map(|(first, last)| Span { end: span_of(last).end, ..span_of(first) });
    let period = Period::around(children.iter().filter_map(|child| child.period));
    Node { number, parent: None, level: 0, label, span, period, provenance: summarizer.provenance() }
}
