//! The layered strategy: a TL;DR over topics, over subtopics to any depth.

mod grouping;
mod growth;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use growth::Tree;
use serde::{Deserialize, Serialize};

use super::{DurableStore, Strategy};
use crate::{
    align::Policy,
    engine::{Grounding, Summarizer, Turns, bytes_of},
    error::{Code, Error, Result},
    facts::{Story, Workspace},
    llm::Usage,
    model::{AgentNote, Borrowed, Card, CardLine, Digest, ItemId, Node, NoteKind},
    store::{Item, JobKind, NewTurn, Precondition, no_such_item},
};

/// How often a summary is tried when its turns are replaced meanwhile.
const MAX_ATTEMPTS: usize = 3;
/// How much of a session is read at once. A topic ends with each such stretch.
const STRETCH_BYTES: usize = 16 << 20;

/// A request to bring an item's summary tree up to date.
pub struct Transcript {
    pub item: ItemId,
    /// Turns to store first, in place of the item's own.
    pub turns: Option<Vec<NewTurn>>,
    pub rewrite: Rewrite,
}

/// When settled topics are written anew.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rewrite {
    Never,
    /// If any was written by another engine or prompt, or with another focus or language.
    IfOtherStyle,
    Always,
}

/// What an item stores beside its tree.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State {
    /// A digest of the style that the tree is written in; `None` if settled topics are in another than the newest.
    pub style: Option<String>,
    pub grounding: Grounding,
    #[serde(default)]
    pub from_agent: Vec<Borrowed>,
    pub card: Option<Card>,
}

impl State {
    /// The session's stored card; `None` before its first summary.
    pub fn card_of(item: &Item) -> Result<Option<Card>> {
        Ok(item.state::<Self>()?.and_then(|state| state.card))
    }
}

/// The strategy that keeps a tree of topics over an item's turns.
pub struct Layered;

impl Strategy for Layered {
    type Material = Transcript;
    type Store = DurableStore;
    /// What was spent. The tree itself is in the store.
    type Answer = Usage;

    async fn summarize(
        &self,
        items: &DurableStore,
        summarizer: &Summarizer,
        transcript: Transcript,
    ) -> Result<Usage> {
        let (owner, id) = (summarizer.owner(), &transcript.item);
        let _lock = items.lock(owner, id, Digest::default()).await;
        if let Some(turns) = transcript.turns {
            items
                .edit(owner, id, Precondition::None, |edit| {
                    Box::pin(async move {
                        edit.store_turns(&turns, Policy::Replace { start: 0, has_more: false }).await
                    })
                })
                .await?;
        }
        for _ in 0..MAX_ATTEMPTS {
            let item = items.item(owner, id).await?.ok_or_else(|| no_such_item(id))?;
            match refresh(items, summarizer, &item, transcript.rewrite).await {
                Ok(true) => return Ok(summarizer.usage()),
                Ok(false) => {}
                Err(error) => return Err(record_failure(items, summarizer, &item, error).await),
            }
        }
        Err(Error::new(
            Code::Conflict,
            format!("`{id}` keeps being replaced while it is summarized; try again"),
        ))
    }
}

/// Summarizes what is new and saves the tree. Returns false if the item changed meanwhile, so that nothing was
/// saved.
async fn refresh(
    items: &DurableStore,
    summarizer: &Summarizer,
    item: &Item,
    rewrite: Rewrite,
) -> Result<bool> {
    let state: State = item.state()?.unwrap_or_default();
    let style = Some(summarizer.style().hex());
    // A fresh tree is read only where its engine's version matters.
    let old = match !item.is_fresh() || rewrite != Rewrite::Never {
        true => items.store.nodes(item.key, usize::MAX).await?,
        false => Vec::new(),
    };
    let version = summarizer.provenance().engine_version;
    let is_other_style =
        state.style != style || old.iter().any(|node| node.provenance.engine_version != version);
    let rewrites_all = rewrite == Rewrite::Always || rewrite == Rewrite::IfOtherStyle && is_other_style;
    if item.is_fresh() && !rewrites_all {
        return clear_failure(items, summarizer, item).await.map(|()| true);
    }
    let story =
        Arc::new(items.facts_state(summarizer.owner(), item).await?.story(&Workspace::of(&item.metadata)));
    let mut tree = Tree::from_nodes(if rewrites_all { &[] } else { &old }, item.next_node, story.clone());
    let (resumed, mut reused) = tree.reopen(item.intact_turns, item.turn_count);
    let mut settled = if resumed == 0 { story.words() } else { label_words(&old) + &story.words() };
    let mut unsupported = if resumed == 0 { Vec::new() } else { state.grounding.unsupported };
    let mut start = resumed;
    let mut overview = None;
    let turns = loop {
        let Some(turns) = read_stretch(items, item, start).await? else { return Ok(false) };
        if turns.is_empty() {
            break turns;
        }
        let outline = summarizer.outline(turns.clone()).await?;
        tree.add_leaves(summarizer, &outline, (start, &turns), reused.take());
        if start + turns.len() == item.turn_count {
            overview = outline.overview.filter(|_| start == 0);
            break turns;
        }
        // Checked while their turns are at hand, these topics count as settled from here on.
        let topics: String = outline.topics.iter().map(|topic| topic.label.words() + "\n").collect();
        start += turns.len();
        unsupported
            .extend(summarizer.check_grounding(topics.clone(), settled.clone(), turns).await?.unsupported);
        settled.extend(["\n", &topics]);
    };
    let (mut nodes, cited) =
        tree.finish(summarizer, resumed, item.intact_turns < item.summarized_turns, overview).await?;
    let notes = items.store.agent_notes(item.key).await?;
    let mut card = summarizer.finish_card(&mut nodes[0].label, cited, &story);
    let from_agent = apply_agent_notes((&mut nodes[0], &mut card), (item, &story), &notes, summarizer);
    settled.extend(notes.iter().flat_map(|note| ["\n", &note.text]));

    let before: HashMap<_, _> = old.iter().map(|node| (node.number, node)).collect();
    let kept: HashSet<_> = nodes.iter().map(|node| node.number).collect();
    let removed: Vec<_> =
        old.iter().map(|node| node.number).filter(|number| !kept.contains(number)).collect();
    let changed: Vec<_> = nodes.into_iter().filter(|node| before.get(&node.number) != Some(&node)).collect();
    let mut grounding = summarizer.check_grounding(label_words(&changed), settled, turns).await?;
    if !unsupported.is_empty() {
        grounding.unsupported.extend(unsupported);
        grounding.unsupported.sort();
        grounding.unsupported.dedup();
    }
    let state = State {
        style: style.filter(|style| resumed == 0 || state.style.as_ref() == Some(style)),
        grounding,
        from_agent,
        card: Some(card),
    };

    let seen_version = (item.turns_version, item.tree_version);
    let summarized = item.turn_count;
    let save = items.edit(summarizer.owner(), &item.id, Precondition::Item(item.key), move |edit| {
        Box::pin(async move {
            // Turns appended meanwhile do no harm: the summary is right for those before them.
            if (edit.item.turns_version, edit.item.tree_version) != seen_version {
                return Ok(false);
            }
            edit.remove_nodes(&removed).await?;
            edit.save_nodes(&changed, summarized).await?;
            edit.set_state(&state);
            if edit.item.is_fresh() {
                edit.cancel_job(JobKind::Summary);
            }
            Ok(true)
        })
    });
    save.await
}

/// Puts the agent's own title, and a recap that no turn has followed, into the root and the card, and returns which
/// it took. The agent's model has seen the whole session, so they say more than extracted sentences.
fn apply_agent_notes(
    (root, card): (&mut Node, &mut Card),
    (item, story): (&Item, &Story),
    notes: &[AgentNote],
    summarizer: &Summarizer,
) -> Vec<Borrowed> {
    let mut borrowed = Vec::new();
    if let Some(title) =
        notes.iter().find(|note| note.kind == NoteKind::Title && Some(&note.text) == item.title.as_ref())
    {
        root.label.title.clone_from(&title.text);
        borrowed.push(Borrowed::Title);
    }
    let is_current = |note: &&AgentNote| {
        story.facts.ending.as_ref().is_some_and(|end| end.message_index < note.turns_before)
    };
    let recap = notes.iter().rfind(|note| note.kind == NoteKind::Recap).filter(is_current);
    if let Some(recap) = recap.filter(|_| summarizer.is_plain_extractive()) {
        root.label.summary.clone_from(&recap.text);
        card.outcome = vec![CardLine { text: recap.text.clone(), message_index: None }];
        borrowed.push(Borrowed::Tldr);
    }
    borrowed
}

fn label_words(nodes: &[Node]) -> String {
    nodes.iter().map(|node| node.label.words()).collect::<Vec<_>>().join("\n")
}

/// The abridged turns from `start` on, as many as are held at once. `None` if some have gone.
async fn read_stretch(items: &DurableStore, item: &Item, start: usize) -> Result<Option<Turns>> {
    let mut turns = Vec::new();
    let mut bytes = 0;
    while start + turns.len() < item.turn_count && bytes < STRETCH_BYTES {
        let page = items.store.abridged_turns(item.key, start + turns.len()..item.turn_count).await?;
        if page.is_empty() {
            return Ok(None);
        }
        bytes += bytes_of(&page);
        turns.extend(page);
    }
    Ok(Some(Arc::new(turns)))
}

/// Stores `error` on the item, to be shown beside its last good summary, and returns it.
async fn record_failure(items: &DurableStore, summarizer: &Summarizer, item: &Item, error: Error) -> Error {
    let noted = Error { retry_after: None, ..error.clone() };
    let seen_version = item.tree_version;
    let note = items.edit(summarizer.owner(), &item.id, Precondition::Item(item.key), move |edit| {
        Box::pin(async move {
            if edit.item.tree_version == seen_version {
                edit.item.error = Some(noted);
            }
            Ok(())
        })
    });
    // The caller must get the first error, not one from recording it.
    let _ = note.await;
    error
}

async fn clear_failure(items: &DurableStore, summarizer: &Summarizer, item: &Item) -> Result<()> {
    if item.error.is_none() {
        return Ok(());
    }
    let clear = items.edit(summarizer.owner(), &item.id, Precondition::Item(item.key), |edit| {
        edit.item.error = None;
        Box::pin(async { Ok(()) })
    });
    clear.await
}
