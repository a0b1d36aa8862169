//! Matching a message list with its session's memory: what its summary stands for, and what its cleared results
//! were.

use std::{collections::HashMap, ops::Range, sync::Arc};

use super::Conversation;
use crate::{
    error::Result,
    model::{Digest, PartKind, Turn},
    runtime::cpu,
    store::{Item, NewTurn},
    summarize::{
        DurableStore, Source,
        lineage::{self, SentSummary, TurnAlignment},
        sources::MessageList,
    },
};

/// A message list with its session's memory, and its lineage in that memory.
pub(super) struct History {
    pub conversation: Arc<Conversation>,
    pub memory: Option<Item>,
    pub alignment: TurnAlignment,
    /// The originals of the messages that came back cleared, by index. With them the list has the lineage of the
    /// whole history.
    originals: HashMap<usize, NewTurn>,
    /// The indices of the messages that came back cleared, in order.
    pub came_cleared: Vec<usize>,
    /// A digest of the whole request.
    pub request: Digest,
    /// A digest of the request's summary and first message.
    pub opening: Digest,
}

/// Runs `work` in the CPU lane that suits the request's size. The quote and the pins, whose tokens are counted, may
/// each be as long as a request.
pub(super) async fn on_cpu_lane<T: Send + 'static>(
    conversation: &Arc<Conversation>,
    work: impl FnOnce(&Conversation) -> Result<T> + Send + 'static,
) -> Result<T> {
    let conversation = conversation.clone();
    cpu::over(MessageList::size(&conversation.input), move || work(&conversation)).await
}

impl History {
    pub async fn read(store: &DurableStore, conversation: Arc<Conversation>) -> Result<Arc<Self>> {
        let input = &conversation.input;
        let memory = store.item(&input.owner, &input.session.memory_item()).await?;
        let originals = match &memory {
            Some(memory) => originals(store, memory, &conversation).await?,
            None => HashMap::new(),
        };
        let all = |conversation: &Conversation| {
            Ok((0..conversation.len()).map(|at| conversation.fingerprint(at)).collect())
        };
        let is_known = (0..conversation.len()).all(|at| conversation.counted(at).fingerprint.get().is_some());
        let mut fingerprints: Vec<i64> =
            if is_known { all(&conversation)? } else { on_cpu_lane(&conversation, all).await? };
        originals.iter().for_each(|(at, original)| fingerprints[*at] = original.fingerprint);
        let aliases = store.store.aliases(memory.as_ref()).await?;
        fingerprints.iter_mut().for_each(|fingerprint| *fingerprint = aliases.resolve(*fingerprint));
        let sent = conversation.earlier.as_ref().map(|earlier| SentSummary {
            digest: earlier.digest,
            masked_digest: None,
            next_turn: 0,
        });
        let [request, opening] = [fingerprints.len(), fingerprints.len().min(1)]
            .map(|end| lineage::request_digest(sent, &fingerprints[..end]));
        let alignment = TurnAlignment::load(&store.store, memory.as_ref(), sent, fingerprints).await?;
        let came_cleared =
            (0..conversation.len()).filter(|at| conversation.counted(*at).pointer.is_some()).collect();
        Ok(Arc::new(Self { conversation, memory, alignment, originals, came_cleared, request, opening }))
    }

    /// The messages in `range` as they would be stored, each under its own fingerprint.
    pub async fn turns(self: &Arc<Self>, range: Range<usize>) -> Result<Vec<NewTurn>> {
        let history = self.clone();
        let bytes = 4 * (self.conversation.tail_cost(range.start) - self.conversation.tail_cost(range.end)).0;
        let turn =
            move |at| history.originals.get(&at).unwrap_or_else(|| history.conversation.turn(at)).clone();
        cpu::over(bytes, move || Ok(range.map(turn).collect())).await
    }
}

/// A message that came back with its results cleared.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ClearedMessage {
    /// Its original's position in the memory. Messages sort by this first.
    position: usize,
    /// Its index in the body.
    at: usize,
}

/// Reads the messages that came back cleared from the memory.
async fn originals(
    store: &DurableStore,
    memory: &Item,
    conversation: &Conversation,
) -> Result<HashMap<usize, NewTurn>> {
    let position_of = |at: usize| {
        let pointer = conversation.counted(at).pointer.as_ref()?;
        (pointer.memory == memory.id && pointer.position < memory.turn_count)
            .then_some(ClearedMessage { position: pointer.position, at })
    };
    let mut wanted: Vec<_> = (0..conversation.len()).filter_map(position_of).collect();
    wanted.sort_unstable();
    let mut found = HashMap::new();
    // Calls lie between the results, and cost less to read than a query each.
    for near in wanted.chunk_by(|a, b| b.position - a.position <= 8) {
        let range = near[0].position..near[near.len() - 1].position + 1;
        for batch in store.store.turn_batches(memory, range).await? {
            let stored = store.store.turns(memory.key, batch.clone()).await?;
            for ClearedMessage { position, at } in near.iter().filter(|it| batch.contains(&it.position)) {
                // A tool may print a line that only looks like one of ours.
                let original = stored
                    .get(position - batch.start)
                    .filter(|stored| call_ids(stored).eq(call_ids(&conversation.turn(*at).turn)));
                found.extend(original.map(|turn| (*at, NewTurn::as_stored(turn.clone()))));
            }
        }
    }
    Ok(found)
}

fn call_ids(turn: &Turn) -> impl Iterator<Item = &Option<String>> {
    turn.parts
        .iter()
        .filter_map(|part| if let PartKind::Result(id, _) = part.kind() { Some(id) } else { None })
}
