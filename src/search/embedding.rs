//! The embedding job: making the vectors of an item's nodes, of the turns that say most in each topic, and of
//! its key passages.

use std::cmp::Reverse;

use super::Search;
use crate::{
    error::Result,
    model::{Identity, ItemId, NodeNumber, Role},
    store::{ItemKey, NodeVectors, Precondition, UnembeddedNode},
};

const NODES_PER_SAVE: usize = 8;
/// How many turns of a topic are embedded. A summary leaves out the details that people ask for later, and
/// all turns would take too long.
const TURNS_PER_TOPIC: usize = 8;
/// The same for a topic with tool calls. There the summary has the request and the outcome, and most turns
/// only narrate.
const TURNS_PER_TOPIC_OF_WORK: usize = 1;
/// Shorter turns are not embedded: they are assent and greetings.
const MIN_TURN_BYTES: usize = 24;

impl Search {
    /// Makes and saves the vectors that the item lacks. `key_passages` reads what the item was about, if it
    /// is a session with tool calls. It is called after the root's revision is read, so that the vectors of
    /// text that has been removed meanwhile are not saved.
    pub async fn embed_item<F>(
        &self,
        identity: Identity,
        id: &ItemId,
        key_passages: impl Fn() -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<Vec<String>>>,
    {
        let Some(model) = self.embedder.name.clone() else { return Ok(()) };
        let item = self.store.existing_item(&identity.owner, id).await?.item;
        loop {
            let nodes = self.store.unembedded_nodes(item.key, &model, NODES_PER_SAVE).await?;
            if nodes.is_empty() {
                return Ok(());
            }
            let mut texts = Vec::new();
            let mut rows = Vec::new();
            for unembedded in &nodes {
                let (turns, said): (Vec<_>, Vec<_>) =
                    self.longest_turns(item.key, unembedded).await?.into_iter().unzip();
                let node = unembedded.node.number;
                let label = &unembedded.node.label;
                texts.push(format!("{}. {}", label.title, label.summary));
                texts.extend(said);
                rows.push(NodeVectors {
                    node,
                    revision: unembedded.revision,
                    turns,
                    vectors: Vec::new(),
                    passages: Vec::new(),
                });
            }
            let mut vectors = self.embedder.embed_passages(identity.clone(), &texts).await?.into_iter();
            for row in &mut rows {
                row.vectors = vectors.by_ref().take(1 + row.turns.len()).flatten().collect();
                if row.node == NodeNumber::ROOT
                    && let texts @ [_, ..] = &key_passages().await?[..]
                {
                    row.passages = self.embedder.embed_passages(identity.clone(), texts).await?.concat();
                }
            }
            let model = model.clone();
            let precondition = Precondition::Item(item.key);
            let save = self.store.edit(&identity.owner, (&item.namespace, id), precondition, move |edit| {
                Box::pin(async move { edit.save_vectors(&model, rows).await })
            });
            save.await?;
        }
    }

    /// The longest turns in a leaf's span, with their positions: what people and agents said, without tool
    /// calls and output.
    async fn longest_turns(&self, item: ItemKey, leaf: &UnembeddedNode) -> Result<Vec<(u32, String)>> {
        let mut unread = leaf.node.span.filter(|_| leaf.is_leaf).map_or(0..0, |span| span.range());
        let mut longest = Vec::new();
        let mut limit = TURNS_PER_TOPIC;
        while !unread.is_empty() {
            let turns = self.store.abridged_turns(item, unread.clone()).await?;
            if turns.is_empty() {
                break;
            }
            let said = (unread.start as u32..).zip(&turns).filter(|(_, turn)| turn.role != Role::System);
            let said = said.map(|(position, turn)| (position, turn.prose().trim().to_owned()));
            longest.extend(said.filter(|(_, prose)| prose.len() >= MIN_TURN_BYTES));
            longest.sort_by_key(|(_, prose)| Reverse(prose.len()));
            if turns.iter().any(|turn| !turn.tools.is_empty()) {
                limit = TURNS_PER_TOPIC_OF_WORK;
            }
            longest.truncate(limit);
            unread.start += turns.len();
        }
        Ok(longest)
    }
}
