//! Keeping a compacted conversation whole, as its session.
//!
//! The session notes the lineage of each turn that it has, so a whole history, a summary with the
//! rest, a retry and a branch each add only what is new.

use std::sync::Arc;

use super::{
    Conversation,
    history::{History, on_a_thread},
};
use crate::{
    error::Result,
    model::{Digest, Owner, SessionId},
    store::{Edit, ItemKey, NewTurn, Store},
    summarize::DurableStore,
};

/// Keyed by a lineage. It lists the likenesses of the answers that were stored after that turn.
const RECORDED: &str = "recorded";

/// A list that has yet to be recorded.
pub struct Recording {
    pub(super) conversation: Arc<Conversation>,
    pub(super) memory: DurableStore,
}

/// What a session lacked when it was last looked at.
pub(in crate::summarize) struct Unrecorded {
    /// The system messages, if the conversation is new to the session.
    lead: Option<Vec<NewTurn>>,
    turns: Vec<NewTurn>,
    /// Before the first of `turns`, and after each.
    lineage: Vec<Digest>,
}

impl Recording {
    pub fn session(&self) -> (&Owner, &SessionId) {
        (&self.conversation.input.owner, &self.conversation.input.session)
    }

    pub(in crate::summarize) async fn lacking_in(&self, session: Option<ItemKey>) -> Result<Unrecorded> {
        let history = History::read(&self.memory, self.conversation.clone()).await?;
        let end = self.conversation.len();
        let known = match session {
            Some(session) => recorded(&self.memory.store, session, &history).await?,
            None => 0,
        };
        let lead = match known == 0 && (session.is_none() || self.conversation.earlier.is_none()) {
            true => Some(
                on_a_thread(&self.conversation, |list| Ok(list.leading_turns().cloned().collect())).await?,
            ),
            false => None,
        };
        let lineage = (known..=end).map(|at| history.trail.digest(at)).collect();
        Ok(Unrecorded { lead, turns: history.turns(known..end).await?, lineage })
    }
}

/// How many of the list's messages the session has. Nearly always that is all but the last few.
async fn recorded(store: &Store, session: ItemKey, history: &History) -> Result<usize> {
    let (mut known, mut unknown, mut stride) = (0, history.conversation.len() + 1, 2);
    while unknown - known > 1 {
        let probe = unknown.saturating_sub(stride).max(known.midpoint(unknown));
        match store.checkpoint::<Vec<i64>>(session, RECORDED, history.trail.digest(probe)).await? {
            Some(_) => known = probe,
            None => (unknown, stride) = (probe, stride * 2),
        }
    }
    Ok(known)
}

/// Equal for an answer and for what a client makes of it, which may lay out a call's arguments anew.
fn likeness(new: &NewTurn) -> i64 {
    let letters: String = new.turn.text.chars().filter(|c| c.is_alphanumeric()).collect();
    Digest::default().text(new.turn.role.as_str()).text(&letters).short()
}

impl Unrecorded {
    /// `answer` follows the list.
    pub async fn append(self, edit: &mut Edit<'_>, answer: Vec<NewTurn>) -> Result<()> {
        let Self { mut lead, turns, lineage } = self;
        let mut answers: Vec<i64> = edit.checkpoint(RECORDED, lineage[0]).await?.unwrap_or_default();
        let mut known = 0;
        // Another request may have come between.
        while let Some(next) = lineage.get(known + 1)
            && let Some(later) = edit.checkpoint(RECORDED, *next).await?
        {
            (known, answers, lead) = (known + 1, later, None);
        }
        let echoes = turns[known..].iter().take_while(|turn| answers.contains(&likeness(turn))).count();
        // The session may have been written or imported before it was first recorded.
        let is_new = lead.is_some();
        let new: Vec<_> = lead.into_iter().flatten().chain(turns.into_iter().skip(known + echoes)).collect();
        let stored = if is_new { edit.already_stored(0, &new).await? } else { 0 };
        edit.append(&new[stored..]).await?;
        if known + 1 < lineage.len() {
            edit.save_checkpoints(RECORDED, &lineage[known + 1..], &[0; 0]).await?;
            answers.clear();
        }
        let likenesses: Vec<_> = answer.iter().map(likeness).collect();
        if !likenesses.iter().all(|likeness| answers.contains(likeness)) {
            edit.append(&answer).await?;
            edit.save_checkpoint(RECORDED, lineage[lineage.len() - 1], &[answers, likenesses].concat());
        }
        Ok(())
    }
}
