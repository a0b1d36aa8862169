//! Drill and expand: walking down a summary tree, and reading the turns at its end.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    error::{Error, Result},
    model::{AgentNote, ItemId, Label, Node, NodeId, NodeNumber, NumberedTurn, Owner, Provenance, Span},
    store::{ItemFilter, ListedItem, Page, Status, Store},
};

/// `index` gives the children's titles, `summary` adds their summaries, `full` adds `full_text`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Depth {
    #[default]
    Index,
    Summary,
    Full,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Drilled {
    pub node_id: String,
    pub depth: Depth,
    pub title: Option<String>,
    pub summary: Option<String>,
    /// The subtree as Markdown. For a namespace: this page of its items.
    pub full_text: Option<String>,
    pub parent_id: Option<String>,
    pub children: Vec<Child>,
    pub next_cursor: Option<String>,
    pub metadata: NodeMetadata,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Child {
    pub node_id: NodeId,
    pub title: Option<String>,
    pub summary: Option<String>,
    /// The turns that it stands for.
    pub source_ref: Option<Span>,
}

/// For a namespace, all but `namespace` is null or empty.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct NodeMetadata {
    pub namespace: String,
    pub item_id: Option<ItemId>,
    pub level: Option<usize>,
    pub source_ref: Option<Span>,
    pub keywords: Vec<String>,
    pub status: Option<Status>,
    pub provenance: Option<Provenance>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Excerpted {
    pub turns: Vec<NumberedTurn>,
    /// Of the whole item.
    pub turn_count: usize,
    /// The `start_char` at which the named turn goes on; null if its end is here.
    pub next_char: Option<usize>,
}

/// Reads a node with a page of its children, or a page of a namespace's items.
pub async fn drill(
    store: &Store,
    owner: &Owner,
    node_id: &str,
    depth: Depth,
    page: &Page,
) -> Result<Drilled> {
    store.namespaces.check(node_id.split(':').next().unwrap_or_default(), "node_id")?;
    if !node_id.contains(':') {
        return drill_namespace(store, owner, node_id, depth, page).await;
    }
    let id: NodeId = node_id.parse().map_err(|reason| Error::invalid(format!("`node_id`: {reason}")))?;
    let listed = store.existing_item(owner, &id.item).await?;
    let nodes = store.nodes(listed.item.key, usize::MAX).await?;
    let node = nodes.iter().find(|node| node.number == id.number);
    let is_root = id.number == NodeNumber::ROOT;
    if listed.item.namespace != id.namespace || node.is_none() && !is_root {
        return Err(Error::not_found(format!(
            "there is no node `{id}`; drill from `{}`",
            listed.item.node_id(NodeNumber::ROOT)
        )));
    }
    let level_of: HashMap<_, _> = nodes.iter().map(|node| (node.number, node.level)).collect();
    let mut children_of: HashMap<_, Vec<&Node>> = HashMap::new();
    // An imported tree could otherwise lead in a circle.
    let below_its_parent = nodes
        .iter()
        .filter(|node| node.parent.is_none_or(|parent| level_of.get(&parent) < Some(&node.level)));
    below_its_parent.for_each(|node| children_of.entry(node.parent).or_default().push(node));

    let [skipped] = page.position()?.unwrap_or([0]);
    let below = children_of.get(&Some(id.number)).into_iter().flatten();
    let mut children: Vec<_> =
        (1..).zip(below).skip_while(|(at, _)| *at <= skipped).take(page.rows_to_read()).collect();
    let next_cursor = page.finish(&mut children, |(at, _)| [*at]);
    let child = |(_, node): (i64, &&Node)| Child {
        node_id: listed.item.node_id(node.number),
        title: Some(node.label.title.clone()),
        summary: (depth != Depth::Index).then(|| node.label.summary.clone()),
        source_ref: node.span,
    };
    let title = if is_root { listed.title.clone() } else { node.map(|node| node.label.title.clone()) };
    let mut full_text = String::new();
    let mut to_write: Vec<_> =
        node.filter(|_| depth == Depth::Full).map(|node| (node, 1)).into_iter().collect();
    while let Some((node, heading_level)) = to_write.pop() {
        let heading = title.as_ref().filter(|_| heading_level == 1).unwrap_or(&node.label.title);
        full_text += &markdown(
            heading_level,
            heading,
            &listed.item.node_id(node.number),
            node.span,
            &node.label.summary,
        );
        to_write.extend(
            children_of
                .get(&Some(node.number))
                .into_iter()
                .flatten()
                .rev()
                .map(|child| (*child, heading_level + 1)),
        );
    }
    if is_root && depth == Depth::Full {
        for AgentNote { kind, text, turns_before } in store.agent_notes(listed.item.key).await? {
            let title =
                format!("The agent's own {}, before turn {turns_before}", format!("{kind:?}").to_lowercase());
            full_text += &markdown(2, &title, &id, None, &text);
        }
    }
    let parent = node.and_then(|node| node.parent).map(|parent| listed.item.node_id(parent).to_string());
    let label = node.map(|node| node.label.clone());
    let (summary, keywords) = label.map(|Label { summary, keywords, .. }| (summary, keywords)).unzip();
    Ok(Drilled {
        node_id: id.to_string(),
        depth,
        title,
        summary,
        full_text: (depth == Depth::Full).then_some(full_text),
        parent_id: parent.or(Some(id.namespace.clone())),
        children: children.into_iter().map(child).collect(),
        next_cursor,
        metadata: NodeMetadata {
            namespace: id.namespace,
            item_id: Some(id.item),
            level: Some(node.map_or(0, |node| node.level)),
            source_ref: if is_root {
                Span::of(0..listed.item.turn_count)
            } else {
                node.and_then(|node| node.span)
            },
            keywords: keywords.unwrap_or_default(),
            status: Some(listed.item.status()),
            provenance: node.map(|node| node.provenance.clone()),
        },
    })
}

async fn drill_namespace(
    store: &Store,
    owner: &Owner,
    namespace: &str,
    depth: Depth,
    page: &Page,
) -> Result<Drilled> {
    let (items, next_cursor) = store.list_items(owner, namespace, &ItemFilter::default(), page).await?;
    let child = |ListedItem { item, title, tldr }| Child {
        node_id: item.node_id(NodeNumber::ROOT),
        title,
        summary: tldr.filter(|_| depth != Depth::Index),
        source_ref: Span::of(0..item.turn_count),
    };
    let children: Vec<_> = items.into_iter().map(child).collect();
    let section = |child: &Child| {
        let title = child.title.as_deref().unwrap_or(child.node_id.item.as_str());
        markdown(1, title, &child.node_id, child.source_ref, child.summary.as_deref().unwrap_or_default())
    };
    Ok(Drilled {
        node_id: namespace.to_owned(),
        depth,
        title: Some(namespace.to_owned()),
        summary: None,
        full_text: (depth == Depth::Full).then(|| children.iter().map(section).collect()),
        parent_id: None,
        children,
        next_cursor,
        metadata: NodeMetadata { namespace: namespace.to_owned(), ..NodeMetadata::default() },
    })
}

fn markdown(heading_level: usize, title: &str, id: &NodeId, span: Option<Span>, summary: &str) -> String {
    let turns = span.map(|span| format!(", turns {}-{}", span.start, span.end)).unwrap_or_default();
    let title = crate::text::single_line(title);
    format!(
        "{} {title}\n\n`{id}`{turns}\n\n{}\n\n",
        "#".repeat(heading_level.min(6)),
        summary.replace("\n#", "\n\\#")
    )
}

/// The most text that [`expand`] gives for several turns: as much as a request may have.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// Which turns [`expand`] reads, and how much of each.
#[derive(Default)]
pub struct Expansion {
    /// The turn in the middle.
    pub index: usize,
    /// How many turns to read on each side of it.
    pub span: usize,
    /// The character at which the turn in the middle starts.
    pub start_char: usize,
    /// Each turn is cut to this many characters, unless it is 0.
    pub max_chars: usize,
}

/// Reads one turn and the turns around it.
pub async fn expand(
    store: &Store,
    owner: &Owner,
    item: &ItemId,
    Expansion { index, span, start_char, max_chars }: Expansion,
) -> Result<Excerpted> {
    let item = store.item_or_memory(owner, item).await?;
    let turn_count = item.turn_count;
    if index >= turn_count {
        return Err(Error::invalid(format!(
            "`message_index` {index} is past the end: `{}` has {turn_count} turns, from 0",
            item.id
        )));
    }
    let start = index.saturating_sub(span);
    let max_each = if max_chars == 0 { usize::MAX } else { max_chars };
    if item.text_bytes > MAX_EXPANDED_BYTES
        && span > 0
        && store.text_bytes(item.key, start..index + span + 1, max_each).await? > MAX_EXPANDED_BYTES
    {
        return Err(Error::invalid(format!(
            "these turns have more than {} MiB of text; lower `span` or `max_chars`",
            MAX_EXPANDED_BYTES >> 20
        )));
    }
    let read = async |range, skipped: usize| match max_chars {
        0 => store.turns(item.key, range).await,
        // One more shows whether there was anything to cut.
        _ => store.turn_heads(item.key, range, max_chars.saturating_add(skipped).saturating_add(1)).await,
    };
    let mut turns = read(start..index + span + 1, 0).await?;
    if let Some(named) = turns.get_mut(index - start).filter(|_| start_char > 0) {
        let past_the_end =
            || Error::invalid(format!("`start_char` {start_char} is past the end of turn {index}"));
        let whole = read(index..index + 1, start_char).await?.pop();
        *named = whole.and_then(|turn| turn.without_start(start_char)).ok_or_else(past_the_end)?;
    }
    let turns = NumberedTurn::from(start, turns).into_iter();
    let turns: Vec<_> =
        turns.map(|turn| if max_chars == 0 { turn } else { turn.cut_to(max_chars) }).collect();
    let next_char = turns.get(index - start).filter(|named| named.truncated).map(|_| start_char + max_chars);
    Ok(Excerpted { turns, turn_count, next_char })
}
