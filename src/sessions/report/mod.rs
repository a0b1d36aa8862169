//! The report: a period's work by repository, for a stand-up. Only the turns of that period are read, and no model
//! is asked.

mod render;

use std::ops::Range;

use super::{SessionFilter, Sessions};
use crate::{
    engine::{self, bytes_of},
    error::Result,
    facts::{Commit, Ending, FactsState, Link, Story, Workspace},
    model::{Card, Owner, Owners, Period, Spend, UserId},
    runtime::cpu,
    store::{Item, ListedItem, Page},
    summarize::TreeState,
};

const SESSIONS_PER_PAGE: usize = 1000;

/// What one session and its subagents did in the period.
struct SessionWork {
    item: Item,
    /// The session's user, in a report on all users.
    user: Option<UserId>,
    short_id: String,
    title: Option<String>,
    card: Card,
    /// How the session ended; `None` if it went on after the period.
    ending: Option<Ending>,
    began_earlier: bool,
    commits: Vec<Commit>,
    links: Vec<Link>,
    spend: Option<Spend>,
}

/// A session's or a subagent's own turns within the period.
struct TurnsInPeriod<'i> {
    item: &'i Item,
    turns: Range<usize>,
    /// The facts of all the item's turns, also those outside the period.
    facts: FactsState,
}

#[derive(Default)]
struct Report {
    /// The sessions within the limit, newest first.
    listed: Vec<SessionWork>,
    /// The spend of the sessions beyond the limit.
    unlisted_spend: Vec<Option<Spend>>,
}

impl Sessions {
    /// Writes the report as Markdown. It lists the newest `limit` sessions, and counts them all. `period` is also
    /// that of the `filter`.
    pub async fn report(
        &self,
        owners: &Owners,
        filter: &SessionFilter,
        period: Period,
        limit: usize,
    ) -> Result<String> {
        let store = &self.items.store;
        let mut report = Report::default();
        let mut page = Page { limit: SESSIONS_PER_PAGE, cursor: None };
        loop {
            let sessions;
            (sessions, page.cursor) = self.page(owners, filter, &page).await?;
            for session in sessions {
                let (owner, listed) = (&session.owner, &session.listed);
                let subagents = store.subagents(owner, &listed.item).await?;
                let mut spends = Vec::new();
                let mut parts = Vec::new();
                for item in [&listed.item].into_iter().chain(&subagents) {
                    spends.extend(store.spend_within(item, period).await?);
                    let turns = store.turns_within(item, period).await?;
                    let facts = self.items.facts_state(owner, item).await?;
                    let turns = turns.start.max(facts.first_own_turn).min(turns.end)..turns.end;
                    parts.push(TurnsInPeriod { item, turns, facts });
                }
                let spend = Spend::total(&spends);
                if parts.iter().all(|part| part.turns.is_empty()) {
                    continue;
                } else if report.listed.len() == limit {
                    report.unlisted_spend.push(spend);
                    continue;
                }
                let own = self.session_work(owner, listed, parts.remove(0)).await?;
                let mut work = SessionWork { spend, user: owners.label(owner), ..own };
                for part in parts {
                    let mut facts = self.story_of(part).await?.facts;
                    // A subagent may begin with a copy of its parent's history.
                    facts.commits.retain(|new| {
                        work.commits.iter().all(|it| (&it.sha, &it.subject) != (&new.sha, &new.subject))
                    });
                    work.commits.extend(facts.commits);
                    work.links.extend(facts.links);
                }
                report.listed.push(work);
            }
            if page.cursor.is_none() {
                return Ok(render::markdown(&report, period));
            }
        }
    }

    /// Summarizes a session's own turns in the period. The stored card is used only if it is of exactly those
    /// turns.
    async fn session_work(
        &self,
        owner: &Owner,
        listed: &ListedItem,
        part: TurnsInPeriod<'_>,
    ) -> Result<SessionWork> {
        let turns = part.turns.clone();
        let began_earlier = part.turns.start > part.facts.first_own_turn;
        let item = &listed.item;
        let is_whole = turns == (0..listed.item.turn_count);
        let story = self.story_of(part).await?;
        // The cache of items keeps no state.
        let stored = self.items.item(owner, &item.id).await?.filter(|item| is_whole && item.is_fresh());
        let stored = stored.as_ref().map_or(Ok(None), TreeState::card_of)?;
        let (title, card) = match stored {
            Some(card) => (listed.title.clone(), card),
            None => {
                let summary = engine::summarize_story(&story);
                (
                    item.title.clone().filter(|_| is_whole).or(summary.title).or(listed.title.clone()),
                    summary.card,
                )
            }
        };
        Ok(SessionWork {
            short_id: self.items.store.short_id(owner, item.id.as_str()).await?.to_owned(),
            item: item.clone(),
            user: None,
            title,
            card,
            ending: story.facts.ending.filter(|_| turns.end == item.turn_count),
            began_earlier,
            commits: story.facts.commits,
            links: story.facts.links,
            spend: None,
        })
    }

    /// The story of `turns`. If they are only some of the item's, it numbers them from 0.
    async fn story_of(
        &self,
        TurnsInPeriod { item, turns, facts: whole }: TurnsInPeriod<'_>,
    ) -> Result<Story> {
        let workspace = Workspace::of(&item.metadata);
        if turns == (0..item.turn_count) {
            return Ok(whole.story(&workspace));
        }
        let taken_back = whole.taken_back();
        let mut state = FactsState::default();
        loop {
            let start = turns.start + state.turns_read;
            let page = taken_back
                .blank_out(start, self.items.store.abridged_turns(item.key, start..turns.end).await?);
            if page.is_empty() {
                return Ok(state.story(&workspace));
            }
            state = cpu::over(bytes_of(&page), move || {
                state.read(&page);
                Ok(state)
            })
            .await?;
        }
    }
}
