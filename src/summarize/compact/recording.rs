//! Recording a compacted conversation, whole, as its session.
//!
//! The session notes where each message stands, under that message's lineage. So only the messages
//! after the last known one are aligned, and a request costs what is new in it.

use std::sync::Arc;

use super::{
    Conversation,
    history::{History, on_cpu_lane},
};
use crate::{
    align::{self, Policy},
    error::Result,
    model::{Digest, Owner, Role, SessionId},
    store::{DeleteGuard, Edit, ItemKey, NewTurn, Store},
    summarize::DurableStore,
};

/// The checkpoint of the position in the session that follows a message, keyed by the message's lineage.
const POSITION: &str = "position";

/// A list that has yet to be recorded.
pub struct Recording {
    pub(super) conversation: Arc<Conversation>,
    pub(super) memory: DurableStore,
    pub(crate) guard: DeleteGuard,
}

/// The turns that a session lacked when it was last read.
pub(crate) struct Unrecorded {
    /// The leading system messages if the conversation is new to the session, the messages after
    /// the last known one, and the answer.
    turns: Vec<NewTurn>,
    leading_turns: usize,
    answer_turns: usize,
    /// The lineage before the first of those messages, and after each.
    lineage: Vec<Digest>,
}

impl Recording {
    pub fn session(&self) -> (&Owner, &SessionId) {
        (&self.conversation.input.owner, &self.conversation.input.session)
    }

    /// Finds the messages that `session` lacks, and adds the model's `answer` to them.
    pub(crate) async fn unrecorded_in(
        &self,
        session: Option<ItemKey>,
        answer: Vec<NewTurn>,
    ) -> Result<Unrecorded> {
        let history = History::read(&self.memory, self.conversation.clone()).await?;
        let end = self.conversation.len();
        let is_whole = self.conversation.earlier.is_none();
        // An opening may be asked many times over, so its lineage says nothing of where it stands.
        let is_opening =
            is_whole && (0..end).all(|at| self.conversation.counted(at).shape.role != Role::Assistant);
        let known = match session.filter(|_| !is_opening) {
            Some(session) => count_recorded(&self.memory.store, session, &history).await?,
            None => 0,
        };
        let mut turns = match known == 0 && (session.is_none() || is_whole) {
            true => {
                on_cpu_lane(&self.conversation, |list| Ok(list.leading_turns().cloned().collect())).await?
            }
            false => Vec::new(),
        };
        let leading_turns = turns.len();
        let answer_turns = answer.len();
        turns.extend(history.turns(known..end).await?.into_iter().chain(answer));
        let lineage = (known..=end).map(|at| history.alignment.lineage_at(at)).collect();
        Ok(Unrecorded { turns, leading_turns, answer_turns, lineage })
    }
}

/// How many of the list's messages the session has. Nearly always that is all but the last few.
async fn count_recorded(store: &Store, session: ItemKey, history: &History) -> Result<usize> {
    let mut known = 0;
    let mut unknown = history.conversation.len() + 1;
    let mut stride = 2;
    while unknown - known > 1 {
        let probe = unknown.saturating_sub(stride).max(known.midpoint(unknown));
        match store.checkpoint::<usize>(session, POSITION, history.alignment.lineage_at(probe)).await? {
            Some(_) => known = probe,
            None => (unknown, stride) = (probe, stride * 2),
        }
    }
    Ok(known)
}

/// How many of the list's first messages its session had when it was deleted or expired.
pub(super) async fn count_erased_messages(store: &Store, history: &Arc<History>) -> Result<usize> {
    let input = &history.conversation.input;
    if input.record.is_none() {
        return Ok(0);
    }
    let erased = store.erased_turns(&input.owner, &input.session).await?;
    if erased.is_empty() {
        return Ok(0);
    }
    let turns = history.turns(0..history.conversation.len()).await?;
    let matched = on_cpu_lane(&history.conversation, move |_| {
        let key = |new: &NewTurn| {
            let mut key = new.key();
            key.read_content(&new.turn);
            key
        };
        Ok(align::count_erased(&erased, &turns.iter().map(key).collect::<Vec<_>>()))
    });
    let (mut low, mut high) = (0, matched.await?);
    let Some(session) = store.item(&input.owner, &input.session.item()).await? else { return Ok(high) };
    // A message that has been recorded since is no erased one, however alike they are.
    while low < high {
        let probe = (low + high).div_ceil(2);
        match store.checkpoint::<usize>(session.key, POSITION, history.alignment.lineage_at(probe)).await? {
            Some(1..) => high = probe - 1,
            _ => low = probe,
        }
    }
    Ok(low)
}

impl Unrecorded {
    /// Stores the turns, and notes the position of each message under its lineage.
    pub async fn store(self, edit: &mut Edit<'_>) -> Result<()> {
        let Self { turns, leading_turns, answer_turns, lineage } = self;
        let follows = edit.checkpoint(POSITION, lineage[0]).await?;
        let positions = edit.store_turns(&turns, Policy::History { follows, answer_turns }).await?;
        if edit.item.turn_count == 0 {
            edit.discard_if_empty();
        }
        let mut after = follows.unwrap_or(0);
        let note = |(lineage, position): (&Digest, &Option<usize>)| {
            after = position.map_or(after, |position| position + 1);
            (*lineage, after)
        };
        let notes: Vec<_> = lineage[1..].iter().zip(&positions[leading_turns..]).map(note).collect();
        edit.save_checkpoints(POSITION, &notes).await
    }
}
