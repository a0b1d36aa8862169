//! Importing a log's turns into a session. Unless the caller asks to replace, this only ever adds: the log may have
//! been trimmed or rewritten, and the session may have other writers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{MaskedWrite, Sessions};
use crate::{
    align::{AppendPlan, LogCursor, Policy, TurnDecision},
    error::{Code, Error, Result},
    model::{AgentNote, Charge, EngineName, ORIGIN, Owner, PackedTurn, Period, Role, SessionId},
    runtime::cpu,
    store::{Edit, Metadata, NewTurn, Precondition, PricedCharge, parent_in},
    text::Redactor,
};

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
    /// `after` is from an earlier import, and the log has only grown since. If the session has changed
    /// otherwise, the answer is 409, and the log must be sent from its start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumes: Option<bool>,
    /// Further parts follow.
    pub has_more: Option<bool>,
    /// Remove the stored turns that the log lacks.
    pub replace: Option<bool>,
    /// Answer 404 for a session that was deleted, unless an import has brought it back, and leave out
    /// the turns that have expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_deleted: Option<bool>,
    pub title: Option<String>,
    /// With the last part.
    pub notes: Option<Vec<AgentNote>>,
    /// What the answers among the turns took. One that is stored already counts once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charges: Option<Vec<Charge>>,
    /// Added to the session's own.
    #[schema(value_type = Option<HashMap<String, String>>)]
    pub metadata: Option<Metadata>,
    /// The engine that summarizes this change in the background. Default: the server's.
    pub engine: Option<EngineName>,
    /// An agent is working in the session. In place of `engine`, it gets an extractive summary, and with the
    /// provider `claude-code` the model's once it has gone quiet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_live: Option<bool>,
}

/// How far a log has come. The next part sends it back unchanged.
#[derive(Clone, Copy, Default, Deserialize, Serialize, ToSchema)]
#[serde(default)]
pub struct Progress {
    /// How many of the log's turns have been sent.
    sent: u32,
    /// Where in the session the next one is looked for.
    position: u32,
    /// The stored item that `position` counts in; 0 while there is none.
    item: i64,
    /// How often its turns had been changed other than by appending.
    version: i64,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Imported {
    /// Another than the one asked for, if that holds another conversation. Further parts go here.
    pub session_id: SessionId,
    pub progress: Progress,
}

/// A part of a log, masked and priced, to be merged into a session.
struct Merge {
    part: LogPart,
    masked: MaskedWrite,
    charges: Vec<PricedCharge>,
}

impl Sessions {
    /// Stores a part of a log in session `id`, or in another if that one holds another conversation.
    pub async fn import(&self, owner: &Owner, id: SessionId, mut part: LogPart) -> Result<Imported> {
        let turns = std::mem::take(&mut part.turns);
        let bytes = turns.iter().map(|turn| turn.text.len()).sum();
        let read = move |redactor: &Redactor| {
            turns.into_iter().map(|turn| Ok(NewTurn::redacted(turn.checked()?, redactor))).collect()
        };
        let masked = self.mask_write((bytes, read), part.title.take(), part.metadata.take()).await?;
        for note in part.notes.iter_mut().flatten() {
            let text = std::mem::take(&mut note.text);
            let redactor = self.summarizing.redactor.clone();
            note.text = cpu::over(text.len(), move || Ok(redactor.masked(text))).await?;
        }
        let store = &self.items.store;
        let mut id = id;
        // The proxy names a subagent after its parent, and its log does not.
        if let Some(parent) = masked.metadata.as_ref().and_then(parent_in).filter(|_| part.after.is_none()) {
            let proxied = SessionId::sanitized(&format!("{parent}-{id}"));
            if !store.knows_session(owner, &id).await? && store.knows_session(owner, &proxied).await? {
                id = proxied;
            }
        }
        let other_id = SessionId::sanitized(&match masked
            .first_non_system_turn()
            .filter(|_| part.is_unnamed == Some(true))
        {
            Some(at) => format!("{id}-{:012x}", masked.turns[at].fingerprint.cast_unsigned() >> 16),
            None => format!("{id}-{}", part.origin),
        });
        let has_moved = part.after.is_none() && store.knows_session(owner, &other_id).await?;
        let charges = price_charges(part.charges.take().unwrap_or_default()).await?;
        let merge = Arc::new(Merge { part, masked, charges });
        let candidates = [(id, merge.part.after.is_none()), (other_id, false)];
        for (session_id, may_be_other) in candidates.into_iter().skip(usize::from(has_moved)) {
            let jobs = match merge.part.is_live {
                Some(true) => self.jobs_for_hook(owner, &session_id)?,
                _ => self.jobs_for(merge.part.engine)?,
            };
            let merge = merge.clone();
            let work = self.edit_session(owner, &session_id, Precondition::None, jobs, move |edit| {
                Box::pin(async move { merge.apply(edit, may_be_other).await })
            });
            if let Some(progress) = work.await? {
                return Ok(Imported { session_id, progress });
            }
        }
        Err(Error::internal("a log found no session"))
    }
}

pub(super) async fn price_charges(charges: Vec<Charge>) -> Result<Vec<PricedCharge>> {
    if charges.is_empty() {
        Ok(Vec::new())
    } else {
        cpu::blocking(move || Ok(PricedCharge::all(charges))).await
    }
}

impl MaskedWrite {
    /// The index of the first turn that is not a system prompt. Many conversations share their system prompt.
    fn first_non_system_turn(&self) -> Option<usize> {
        self.turns.iter().position(|new| new.turn.role != Role::System)
    }
}

impl Merge {
    /// Stores the part in the session. Returns `None`, with nothing changed, if the session `may_be_other` and is
    /// another conversation.
    async fn apply(&self, edit: &mut Edit<'_>, may_be_other: bool) -> Result<Option<Progress>> {
        let part = &self.part;
        let turns = &self.masked.turns;
        let count = edit.item.turn_count;
        let after = part.after.unwrap_or_default();
        let replaces = part.replace == Some(true);
        let is_own = edit.item.metadata.get(ORIGIN) == Some(&part.origin);
        self.check_deletes(edit, is_own).await?;
        let cursor = self.cursor(edit)?;
        let mut plan = edit.plan(turns, Policy::Log(cursor)).await?;
        if may_be_other && count > 0 && !self.is_same_conversation(edit, &plan, is_own) {
            return Ok(None);
        }
        let reaches_end = plan
            .decisions
            .last()
            .is_some_and(|last| last.is_new() || last.position() == count.checked_sub(1));
        if replaces {
            let policy = Policy::Replace { start: cursor.start, has_more: part.has_more == Some(true) };
            plan =
                AppendPlan { resume_at: Some(cursor.start + turns.len()), ..edit.plan(turns, policy).await? };
        }
        edit.apply(&plan, turns).await?;
        let resume_at = plan.resume_at.unwrap_or(edit.item.turn_count);
        if plan.has_erased_turns {
            edit.discard_if_empty();
        }
        // An old copy of a log knows less of the session than the session does.
        if is_own || replaces || plan.meets_other_source || resume_at >= count || edit.item.turn_count > count
        {
            // A session that a client made passes to the first log that continues it.
            self.update_title_and_metadata(edit, replaces || !edit.item.metadata.contains_key(ORIGIN));
            let kept =
                turns.iter().zip(&plan.decisions).filter(|(_, decision)| **decision != TurnDecision::Erased);
            if let Some(period) =
                Period::of(kept.map(|(new, _)| &new.turn)).filter(|_| plan.meets_other_source)
            {
                edit.item.cover(period);
            }
            // The session may have turns that the log has lost, and lack some that have expired.
            let sent = after.sent as usize + turns.len();
            let lost = if reaches_end { edit.item.turn_count.saturating_sub(sent) } else { 0 };
            let expired = if plan.has_erased_turns { sent.saturating_sub(edit.item.turn_count) } else { 0 };
            let repositioned = |note: &AgentNote| {
                let turns_before = note.turns_before.saturating_add(lost).checked_sub(expired)?;
                (expired == 0 || turns_before > 0).then(|| AgentNote { turns_before, ..note.clone() })
            };
            edit.add_agent_notes(part.notes.iter().flatten().filter_map(repositioned).collect()).await?;
        }
        if replaces && part.after.is_none() {
            edit.remove_charges();
        }
        // What has expired stays gone.
        let start = Some(edit.item.period.start).filter(|_| plan.has_erased_turns);
        let charges = self
            .charges
            .iter()
            .filter(|it| edit.item.turn_count > 0 && (start.is_none() || it.charge.at >= start));
        edit.add_charges(&charges.cloned().collect::<Vec<_>>()).await?;
        Ok(Some(Progress {
            sent: after.sent.saturating_add(turns.len() as u32),
            position: resume_at as u32,
            item: if edit.item.turn_count > 0 { edit.item.key.0 } else { 0 },
            version: edit.item.turns_version,
        }))
    }

    /// Keeps a hook or a watcher away from a deleted session and its subagents. Any other import brings it back.
    async fn check_deletes(&self, edit: &mut Edit<'_>, is_own: bool) -> Result<()> {
        if self.part.skip_deleted != Some(true) {
            edit.forget_erased_turns();
        } else if !is_own {
            let parent = self.masked.metadata.as_ref().and_then(parent_in);
            for session in [edit.item.id.session()].into_iter().chain(parent) {
                if edit.is_log_blocked(&session).await? {
                    return Err(Error::not_found("the session was deleted"));
                }
            }
        }
        Ok(())
    }

    /// Where in the session the part's turns are looked for. Fails if the session has changed since the last part.
    fn cursor(&self, edit: &Edit<'_>) -> Result<LogCursor> {
        let after = self.part.after.unwrap_or_default();
        let item = &edit.item;
        let resumes = self.part.resumes == Some(true);
        // A resumed part lacks the title and metadata, so it cannot begin a session.
        let is_other_item = after.item != item.key.0 && (after.item != 0 || resumes);
        if after.position as usize > item.turn_count
            || is_other_item
            || resumes && after.version != item.turns_version
        {
            return Err(Error::new(Code::Conflict, "the session was deleted or replaced during the import"));
        }
        Ok(LogCursor {
            start: after.position as usize,
            is_exact: resumes || after.sent == after.position,
            skips_erased: self.part.skip_deleted == Some(true),
        })
    }

    fn is_same_conversation(&self, edit: &Edit<'_>, plan: &AppendPlan, is_own: bool) -> bool {
        let is_certain = self.part.is_unnamed != Some(true) || self.part.replace == Some(true);
        let opens_alike = self.masked.first_non_system_turn().is_some_and(|at| !plan.decisions[at].is_new());
        // The proxy takes its id from the same agent that wrote the log.
        let source = self.masked.metadata.as_ref().and_then(|metadata| metadata.get("source"));
        let is_proxied = !edit.item.metadata.contains_key(ORIGIN)
            && (plan.meets_other_source
                || is_certain && source.is_some() && edit.item.metadata.get("source") == source);
        is_own && (is_certain || opens_alike) || is_proxied || plan.is_continuation()
    }

    fn update_title_and_metadata(&self, edit: &mut Edit<'_>, takes_over: bool) {
        let item = &mut edit.item;
        let has_no_title = self.part.replace == Some(true) && self.part.has_more != Some(true);
        item.title = self.masked.title.clone().or(item.title.take().filter(|_| !has_no_title));
        let origin = item.metadata.remove(ORIGIN);
        let logged = self.masked.metadata.clone().into_iter().flatten().filter(|(key, _)| key != ORIGIN);
        crate::repository::merge_metadata(&mut item.metadata, logged.collect());
        let origin = if takes_over { Some(self.part.origin.clone()) } else { origin };
        item.metadata.extend(origin.map(|origin| (ORIGIN.to_owned(), origin)));
    }
}
