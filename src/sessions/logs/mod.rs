//! Bringing a log's turns into a session. Unless the caller asks to replace, this only ever adds:
//! the log may have been trimmed or rewritten, and the session may have other writers.

mod overlap;

use std::sync::Arc;

use overlap::Overlap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Masked, Sessions};
use crate::{
    error::{Code, Error, Result},
    model::{AgentNote, EngineName, Owner, PackedTurn, Role, SessionId},
    runtime::cpu,
    store::{Edit, Metadata, NewTurn},
    text::Redactor,
};

/// The metadata key that tells which file a session came from.
pub(super) const ORIGIN: &str = "origin";

/// Consecutive turns of one session in a file.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"origin": "notes", "turns": [{"role": "user", "text": "Please add a test."}]}))]
pub struct LogPart {
    /// As an export has them.
    pub turns: Vec<PackedTurn>,
    /// Stands for the file.
    pub origin: String,
    /// The id was made up from the file's name, so it may pass to another conversation.
    pub is_unnamed: Option<bool>,
    /// For any part but the first: the `progress` that the one before was answered with.
    pub after: Option<Progress>,
    /// Further parts follow.
    pub has_more: Option<bool>,
    /// Remove the stored turns that the log lacks.
    pub replace: Option<bool>,
    /// Answer 404 for a session that was deleted, unless an import has brought it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_deleted: Option<bool>,
    pub title: Option<String>,
    /// With the last part.
    pub notes: Option<Vec<AgentNote>>,
    /// Added to the session's own.
    #[schema(value_type = Option<HashMap<String, String>>)]
    pub metadata: Option<Metadata>,
    /// The engine that summarizes this change in the background. Default: the server's.
    pub engine: Option<EngineName>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, ToSchema)]
pub struct Progress {
    /// How many of the log's turns have been sent.
    sent: u32,
    /// Where in the session the next one is looked for.
    position: u32,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Imported {
    /// Another than the one asked for, if that holds another conversation. Further parts go here.
    pub session_id: SessionId,
    pub progress: Progress,
}

struct Merge {
    part: LogPart,
    masked: Masked,
}

impl Sessions {
    pub async fn import(&self, owner: &Owner, id: SessionId, mut part: LogPart) -> Result<Imported> {
        let turns = std::mem::take(&mut part.turns);
        let bytes = turns.iter().map(|turn| turn.text.len()).sum();
        let read = move |redactor: &Redactor| {
            turns.into_iter().map(|turn| Ok(NewTurn::redacted(turn.checked()?, redactor))).collect()
        };
        let masked = self.masked((bytes, read), part.title.take(), part.metadata.take()).await?;
        for note in part.notes.iter_mut().flatten() {
            let (text, redactor) = (std::mem::take(&mut note.text), self.summarizing.redactor.clone());
            note.text = cpu::over(text.len(), move || Ok(redactor.masked(text))).await?;
        }
        let other_id =
            SessionId::likeness_of(&match masked.opening().filter(|_| part.is_unnamed == Some(true)) {
                Some(at) => format!("{id}-{:012x}", masked.turns[at].fingerprint.value.cast_unsigned() >> 16),
                None => format!("{id}-{}", part.origin),
            });
        let store = &self.items.store;
        let has_moved = part.after.is_none()
            && (store.item(owner, &other_id.item()).await?.is_some()
                || store.deletions(owner, &other_id).await? > 0);
        let merge = Arc::new(Merge { part, masked });
        let candidates = [(id, merge.part.after.is_none()), (other_id, false)];
        for (session_id, may_be_other) in candidates.into_iter().skip(usize::from(has_moved)) {
            let (engine, merge) = (merge.part.engine, merge.clone());
            let work = self.change(owner, &session_id, engine, move |edit| {
                Box::pin(async move { merge.apply(edit, may_be_other).await })
            });
            if let Some(progress) = work.await? {
                return Ok(Imported { session_id, progress });
            }
        }
        Err(Error::internal("a log found no session"))
    }
}

impl Masked {
    /// The first turn that is not a system prompt, which many conversations share.
    fn opening(&self) -> Option<usize> {
        self.turns.iter().position(|new| new.turn.role != Role::System)
    }
}

impl Merge {
    /// `None`, with nothing changed, if the session `may_be_other` and is another conversation.
    async fn apply(&self, edit: &mut Edit<'_>, may_be_other: bool) -> Result<Option<Progress>> {
        let (part, turns, count) = (&self.part, &self.masked.turns, edit.item.turn_count);
        let (after, replaces) = (part.after.unwrap_or_default(), part.replace == Some(true));
        let (start, is_own) = (after.position as usize, edit.item.metadata.get(ORIGIN) == Some(&part.origin));
        if part.skip_deleted == Some(true) && !is_own && edit.was_deleted_once().await? {
            return Err(Error::not_found("the session was deleted"));
        } else if start > count || count == 0 && part.after.is_some() {
            return Err(Error::new(Code::Conflict, "the session was deleted or replaced during the import"));
        }
        let Overlap { places, completes_last, resume_at } =
            match Overlap::of(edit, start, turns, after.sent == after.position).await? {
                overlap
                    if may_be_other && count > 0 && !self.is_same_conversation(&overlap, is_own, count) =>
                {
                    return Ok(None);
                }
                overlap => overlap,
            };
        let resume_at = if replaces {
            if part.has_more != Some(true) || edit.already_stored(start, turns).await? < turns.len() {
                edit.replace_from(start, turns).await?;
            }
            start + turns.len()
        } else {
            if let Some(at) = completes_last {
                edit.replace_from(count - 1, &turns[at..=at]).await?;
            }
            let in_place = places.iter().zip(start..).take_while(|(place, at)| **place == Some(*at)).count();
            edit.fill_in_parts(start, &turns[..in_place]).await?;
            let mut rest = &turns[..];
            for alike in places.chunk_by(|a, b| a.is_some() == b.is_some()) {
                let these = rest.split_off(..alike.len()).unwrap_or_default();
                edit.append(if alike[0].is_none() { these } else { &[] }).await?;
            }
            resume_at.unwrap_or(edit.item.turn_count)
        };
        // An old copy of a log knows less of the session than the session does.
        if is_own || replaces || resume_at >= count || edit.item.turn_count > count {
            // A session that a client made passes to the first log that continues it.
            self.describe(edit, replaces || !edit.item.metadata.contains_key(ORIGIN));
            // The session may have turns that the log has lost.
            let lost = edit.item.turn_count.saturating_sub(after.sent as usize + turns.len());
            let lost = if places.last().is_some_and(|last| last.is_none_or(|last| last + 1 == count)) {
                lost
            } else {
                0
            };
            let placed = |note: &AgentNote| AgentNote {
                turns_before: note.turns_before.saturating_add(lost),
                ..note.clone()
            };
            edit.add_agent_notes(part.notes.iter().flatten().map(placed).collect()).await?;
        }
        Ok(Some(Progress { sent: after.sent.saturating_add(turns.len() as u32), position: resume_at as u32 }))
    }

    fn is_same_conversation(&self, overlap: &Overlap, is_own: bool, count: usize) -> bool {
        let is_certain = self.part.is_unnamed != Some(true) || self.part.replace == Some(true);
        let opens_alike = self.masked.opening().is_some_and(|at| overlap.places[at].is_some());
        is_own && (is_certain || opens_alike) || overlap.is_continuation(count)
    }

    fn describe(&self, edit: &mut Edit<'_>, takes_over: bool) {
        let item = &mut edit.item;
        let has_no_title = self.part.replace == Some(true) && self.part.has_more != Some(true);
        item.title = self.masked.title.clone().or(item.title.take().filter(|_| !has_no_title));
        let origin = item.metadata.remove(ORIGIN);
        item.metadata
            .extend(self.masked.metadata.clone().into_iter().flatten().filter(|(key, _)| key != ORIGIN));
        let origin = if takes_over { Some(self.part.origin.clone()) } else { origin };
        item.metadata.extend(origin.map(|origin| (ORIGIN.to_owned(), origin)));
    }
}
