//! Keeping a compacted conversation whole, as its session.
//!
//! The session notes the lineage of each turn that it has, so a whole history, a summary with the
//! rest, a retry and a branch each add only what is new.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Conversation,
    history::{History, on_a_thread},
};
use crate::{
    error::Result,
    model::{Digest, Owner, Part, PartKind, Role, SessionId, Turn},
    store::{Edit, ItemKey, NewTurn, RECORDED, Store},
    summarize::DurableStore,
};

/// As many of a session's last turns are looked for in a list that has lost its lineage.
const LONGEST_OVERLAP: usize = 16;

/// What a session notes under a turn's lineage.
#[derive(Default, Serialize, Deserialize)]
struct Mark {
    /// How many turns it had when that one was recorded.
    length: usize,
    /// The likenesses of the answers that were stored after that turn.
    answers: Vec<i64>,
}

/// A list that has yet to be recorded.
pub struct Recording {
    pub(super) conversation: Arc<Conversation>,
    pub(super) memory: DurableStore,
}

/// What a session lacked when it was last looked at.
pub(crate) struct Unrecorded {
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

    pub(crate) async fn lacking_in(&self, session: Option<ItemKey>) -> Result<Unrecorded> {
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
        match store.checkpoint::<Mark>(session, RECORDED, history.trail.digest(probe)).await? {
            Some(_) => known = probe,
            None => (unknown, stride) = (probe, stride * 2),
        }
    }
    Ok(known)
}

/// Equal for an answer and for what a client makes of it, which may lay it out anew.
fn likeness(turn: &Turn) -> i64 {
    let piece = |Part(kind, start, end): &Part| {
        let text = &turn.text[*start..*end];
        let PartKind::Call(_, tool) = kind else { return text.split_whitespace().collect() };
        let mut arguments = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        arguments.sort_all_objects();
        format!("{tool}{}", if text.is_empty() { "{}".into() } else { arguments.to_string() })
    };
    Digest::default().text(turn.role.as_str()).text(&turn.parts.iter().map(piece).collect::<String>()).short()
}

/// Where in `new` the session ends, if its turns from `since` on came another way: through another
/// route, or in a list that the client has since trimmed or rewritten.
async fn overlap(edit: &mut Edit<'_>, since: usize, new: &[NewTurn]) -> Result<Option<usize>> {
    let length = edit.item.turn_count;
    let unexplained = since.max(length.saturating_sub(LONGEST_OVERLAP))..length;
    if unexplained.is_empty() || new.is_empty() {
        return Ok(None);
    }
    let last: Vec<_> = edit.turns(unexplained).await?.iter().map(likeness).collect();
    let sent: Vec<_> = new.iter().map(|new| likeness(&new.turn)).collect();
    let shared =
        |end: usize| sent[..end].iter().rev().zip(last.iter().rev()).take_while(|(a, b)| a == b).count();
    // One equal turn is chance, unless it comes first or is the answer before the newest message.
    let is_telling = |&(shared, end): &(usize, usize)| {
        shared > 1
            || shared == 1 && (end == 1 || end + 1 == new.len() && new[end - 1].turn.role == Role::Assistant)
    };
    Ok((1..=new.len())
        .rev()
        .map(|end| (shared(end), end))
        .filter(is_telling)
        .max_by_key(|(shared, _)| *shared)
        .map(|(_, end)| end))
}

/// Appends what the session lacks of `new`, which begins with its system messages if it `is_whole`.
async fn append_rest(edit: &mut Edit<'_>, since: usize, mut new: Vec<NewTurn>, is_whole: bool) -> Result<()> {
    // The session may have been written or imported before it was first recorded.
    let stored = if is_whole { edit.already_stored(0, &new).await? } else { 0 };
    new.drain(..stored);
    if let Some(end) = overlap(edit, since.max(stored), &new).await? {
        let known: HashSet<_> = edit.fingerprints(0..edit.item.turn_count).await?.into_iter().collect();
        let rest = new.split_off(end);
        new.pop();
        new.retain(|new| !new.fingerprint.either().iter().any(|value| known.contains(value)));
        new.extend(rest);
    }
    edit.append(&new).await
}

impl Unrecorded {
    /// `answer` follows the list.
    pub async fn append(self, edit: &mut Edit<'_>, answer: Vec<NewTurn>) -> Result<()> {
        let Self { mut lead, turns, lineage } = self;
        let mut mark: Mark = edit.checkpoint(RECORDED, lineage[0]).await?.unwrap_or_default();
        let mut known = 0;
        // Another request may have come between.
        while let Some(next) = lineage.get(known + 1)
            && let Some(later) = edit.checkpoint(RECORDED, *next).await?
        {
            (known, mark, lead) = (known + 1, later, None);
        }
        let is_echo = |new: &&NewTurn| mark.answers.contains(&likeness(&new.turn));
        let echoes = turns[known..].iter().take_while(is_echo).count();
        let is_whole = lead.is_some();
        let new = lead.into_iter().flatten().chain(turns.into_iter().skip(known + echoes)).collect();
        append_rest(edit, mark.length + mark.answers.len(), new, is_whole).await?;
        if known + 1 < lineage.len() {
            mark = Mark { length: edit.item.turn_count, answers: Vec::new() };
            edit.save_checkpoints(RECORDED, &lineage[known + 1..], &mark).await?;
        }
        let likenesses: Vec<_> = answer.iter().map(|new| likeness(&new.turn)).collect();
        if !likenesses.iter().all(|likeness| mark.answers.contains(likeness)) {
            edit.append(&answer).await?;
            mark.answers.extend(likenesses);
            edit.save_checkpoint(RECORDED, lineage[lineage.len() - 1], &mark);
        }
        Ok(())
    }
}
