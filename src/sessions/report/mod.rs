//! A period's work by repository, for a stand-up. Only the turns of that period are read, and no model is asked.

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

const SESSIONS_A_PAGE: usize = 1000;

/// What one session and its subagents did in the period.
struct Work {
    item: Item,
    /// In a report on all users.
    user: Option<UserId>,
    short_id: String,
    title: Option<String>,
    card: Card,
    /// `None` if the session went on after the period.
    ending: Option<Ending>,
    began_earlier: bool,
    commits: Vec<Commit>,
    links: Vec<Link>,
    spend: Option<Spend>,
}

#[derive(Default)]
struct Report {
    /// Newest first.
    told: Vec<Work>,
    /// The spend of the sessions beyond the limit.
    untold: Vec<Option<Spend>>,
}

impl Sessions {
    /// Tells of the newest `limit` sessions, and counts them all. `period` is also that of the `filter`.
    pub async fn report(
        &self,
        owners: &Owners,
        filter: &SessionFilter,
        period: Period,
        limit: usize,
    ) -> Result<String> {
        let (store, mut report) = (&self.items.store, Report::default());
        let mut page = Page { limit: SESSIONS_A_PAGE, cursor: None };
        loop {
            let sessions;
            (sessions, page.cursor) = self.page(owners, filter, &page).await?;
            for session in sessions {
                let (owner, listed) = (&session.owner, &session.listed);
                let subagents = store.subagents(owner, &listed.item).await?;
                let (mut spends, mut parts) = (Vec::new(), Vec::new());
                for item in [&listed.item].into_iter().chain(&subagents) {
                    spends.extend(store.spend_within(item, period).await?);
                    let (turns, first_own) = (
                        store.turns_within(item, period).await?,
                        self.items.tally(owner, item).await?.first_own_turn,
                    );
                    parts.push((
                        item,
                        turns.start.max(first_own).min(turns.end)..turns.end,
                        turns.start > first_own,
                    ));
                }
                let spend = Spend::total(&spends);
                if parts.iter().all(|(_, turns, _)| turns.is_empty()) {
                    continue;
                } else if report.told.len() == limit {
                    report.untold.push(spend);
                    continue;
                }
                let (_, own_turns, began_earlier) = parts.remove(0);
                let own = self.work(owner, listed, own_turns).await?;
                let mut work = Work { spend, began_earlier, user: owners.label(owner), ..own };
                for (item, turns, _) in parts {
                    let mut facts = self.story(owner, item, turns).await?.facts;
                    // A subagent may begin with a copy of its parent's history.
                    facts.commits.retain(|new| {
                        work.commits.iter().all(|it| (&it.sha, &it.subject) != (&new.sha, &new.subject))
                    });
                    work.commits.extend(facts.commits);
                    work.links.extend(facts.links);
                }
                report.told.push(work);
            }
            if page.cursor.is_none() {
                return Ok(render::markdown(&report, period));
            }
        }
    }

    /// The stored summary serves only where it is of exactly these `turns`.
    async fn work(&self, owner: &Owner, listed: &ListedItem, turns: Range<usize>) -> Result<Work> {
        let (item, is_whole) = (&listed.item, turns == (0..listed.item.turn_count));
        let story = self.story(owner, item, turns.clone()).await?;
        // The cache of items keeps no state.
        let stored = self.items.item(owner, &item.id).await?.filter(|item| is_whole && item.is_fresh());
        let stored =
            stored.map(|item| item.state::<TreeState>()).transpose()?.flatten().and_then(|state| state.card);
        let (title, card) = match stored {
            Some(card) => (listed.title.clone(), card),
            None => {
                let told = engine::summarize_story(&story);
                (item.title.clone().filter(|_| is_whole).or(told.title).or(listed.title.clone()), told.card)
            }
        };
        Ok(Work {
            short_id: self.items.store.short_id(owner, item.id.as_str()).await?.to_owned(),
            item: item.clone(),
            user: None,
            title,
            card,
            ending: story.facts.ending.filter(|_| turns.end == item.turn_count),
            began_earlier: false,
            commits: story.facts.commits,
            links: story.facts.links,
            spend: None,
        })
    }

    /// In that of only some `turns`, they are numbered from 0.
    async fn story(&self, owner: &Owner, item: &Item, turns: Range<usize>) -> Result<Story> {
        let (place, whole) = (Workspace::of(&item.metadata), self.items.tally(owner, item).await?);
        if turns == (0..item.turn_count) {
            return Ok(whole.story(&place));
        }
        let (taken_back, mut tally) = (whole.taken_back(), FactsState::default());
        loop {
            let start = turns.start + tally.turns_read;
            let page = taken_back
                .blank_out(start, self.items.store.abridged_turns(item.key, start..turns.end).await?);
            if page.is_empty() {
                return Ok(tally.story(&place));
            }
            tally = cpu::over(bytes_of(&page), move || {
                tally.read(&page);
                Ok(tally)
            })
            .await?;
        }
    }
}
