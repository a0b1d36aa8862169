//! The overview: selecting the sessions that pass a filter, and counting them in groups.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::{CachedItem, GroupBy, SessionFilter, Sessions, cache::ItemCache};
use crate::{
    error::Result,
    facts::{Cause, EndState},
    model::{Owners, SessionId, Spend, Time, UserId},
};

const DAY: Duration = Duration::from_secs(24 * 3600);
const MAX_TREND_DAYS: u32 = 7;

#[derive(Default, Serialize, ToSchema)]
pub struct Group {
    /// Null for the sessions that have no such value, action, error or theme.
    pub key: Option<String>,
    pub sessions: usize,
    pub turns: usize,
    /// How many of the sessions have a call that failed, of any tool.
    pub with_errors: usize,
    /// How many ended in each state.
    #[serde(serialize_with = "by_name")]
    #[schema(value_type = HashMap<String, usize>)]
    pub endings: [usize; EndState::ALL.len()],
    /// Null if none of the sessions reports tokens.
    pub spend: Option<Spend>,
    /// How many of the sessions report none.
    pub without_spend: usize,
    #[serde(flatten)]
    pub failures: Option<Failures>,
    /// Of a theme, newest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_ids: Option<Vec<SessionId>>,
    /// Of a theme with `all_users`: whose each of `session_ids` is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_ids: Option<Vec<UserId>>,
}

/// Of a group by `error` or `action`.
#[derive(Default, Serialize, ToSchema)]
pub struct Failures {
    /// Those of this cause, or of this tool.
    pub failed_calls: usize,
    /// How many of the sessions have one of those.
    pub failed_sessions: usize,
    /// Of a cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Null where the sessions span too little time to tell.
    pub trend: Option<Trend>,
}

/// Failed calls in the last `days` before the newest session's end, and in as many days before those.
#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub struct Trend {
    pub days: u32,
    pub recent_calls: usize,
    pub earlier_calls: usize,
    /// There are half as many again for each session, and at least two more than the earlier rate would give.
    pub is_growing: bool,
}

fn by_name<S: Serializer>(counts: &[usize; EndState::ALL.len()], serializer: S) -> Result<S::Ok, S::Error> {
    EndState::ALL
        .map(EndState::as_str)
        .into_iter()
        .zip(counts)
        .collect::<BTreeMap<_, _>>()
        .serialize(serializer)
}

impl Group {
    fn add(&mut self, cached: &CachedItem, spend: Option<&Spend>) {
        self.sessions += 1;
        self.turns += cached.listed.item.turn_count;
        self.with_errors += usize::from(cached.facts.error_count > 0);
        cached.facts.ending.into_iter().for_each(|state| self.endings[state as usize] += 1);
        match spend {
            Some(spend) => self.spend.get_or_insert_default().add(spend),
            None => self.without_spend += 1,
        }
    }
}

/// The two spans of time that a [`Trend`] compares, and how many sessions ended in each.
struct TrendWindows {
    days: u32,
    end: Time,
    recent_sessions: usize,
    earlier_sessions: usize,
}

enum TrendWindow {
    Recent,
    Earlier,
}

impl TrendWindows {
    /// The windows for sessions that ended at `ends`, newest first; `None` if none ended in the earlier one.
    fn over(mut ends: impl DoubleEndedIterator<Item = Time> + Clone) -> Option<Self> {
        let end = ends.clone().next()?;
        let oldest = ends.clone().next_back()?;
        let days = (end.since(oldest).div_duration_f64(2 * DAY).ceil() as u32).min(MAX_TREND_DAYS);
        let mut windows = Self { days, end, recent_sessions: 0, earlier_sessions: 0 };
        while let Some(window) = ends.next().and_then(|time| windows.of(time)) {
            match window {
                TrendWindow::Recent => windows.recent_sessions += 1,
                TrendWindow::Earlier => windows.earlier_sessions += 1,
            }
        }
        (windows.earlier_sessions > 0).then_some(windows)
    }

    /// The window that `time` falls in; `None` if it is before both.
    fn of(&self, time: Time) -> Option<TrendWindow> {
        let age = self.end.since(time);
        let length = DAY * self.days;
        if age < length {
            Some(TrendWindow::Recent)
        } else {
            (age < length * 2).then_some(TrendWindow::Earlier)
        }
    }

    fn add(&self, trend: &mut Trend, time: Time, calls: usize) {
        match self.of(time) {
            Some(TrendWindow::Recent) => trend.recent_calls += calls,
            Some(TrendWindow::Earlier) => trend.earlier_calls += calls,
            None => {}
        }
        let expected = (trend.earlier_calls * self.recent_sessions) as f64 / self.earlier_sessions as f64;
        (trend.days, trend.is_growing) =
            (self.days, trend.recent_calls as f64 >= (1.5 * expected).max(expected + 2.0));
    }
}

/// The cached items that pass a filter, newest conversation first.
pub struct Selection {
    cache: Arc<ItemCache>,
    /// The indices of the selected items in the cache.
    indices: Vec<usize>,
    until: Option<Time>,
    adds_subagents_spend: bool,
}

impl Selection {
    pub fn items(&self) -> impl DoubleEndedIterator<Item = &Arc<CachedItem>> + ExactSizeIterator + Clone {
        self.indices.iter().map(|at| &self.cache.items[*at])
    }

    pub fn cache(&self) -> &ItemCache {
        &self.cache
    }

    /// Counts the spend of subagents, which were left out, in their parents' spend.
    pub fn with_subagents_spend(self) -> Self {
        Self { adds_subagents_spend: true, ..self }
    }

    pub fn spend<'s>(&'s self, cached: &'s CachedItem) -> Option<&'s Spend> {
        self.cache.spend(&cached.listed.item, self.adds_subagents_spend)
    }

    /// Applies the parts of `filter` that depend on other items: groups and the subagents' spend.
    fn filter_by_group_and_spend(&mut self, filter: &SessionFilter) {
        let mut days = DayNames::default();
        let passes = |at: &usize| {
            let spend = self.cache.spend(&self.cache.items[*at].listed.item, filter.items.without_subagents);
            filter.spend.is_none_or(|amount| spend.is_some_and(|spend| amount.is_in(spend)))
                && filter
                    .groups
                    .iter()
                    .all(|group| self.key(*at, &group.by, &mut days).as_deref() == group.key.as_deref())
        };
        self.indices = self.indices.iter().copied().filter(passes).collect();
    }

    fn key(&self, at: usize, by: &GroupBy, days: &mut DayNames) -> Option<Cow<'_, str>> {
        let CachedItem { owner, listed, .. } = &*self.cache.items[at];
        match by {
            GroupBy::Day => Some(days.of(listed.item.period.end.min(self.until.unwrap_or(Time::MAX))).into()),
            GroupBy::User => Some(owner.user().as_str().into()),
            GroupBy::Metadata(key) => {
                listed.item.metadata.get(key).filter(|value| !value.is_empty()).map(Into::into)
            }
            GroupBy::Theme => self.cache.themes.get()?[at].as_deref().map(Into::into),
            GroupBy::Action | GroupBy::Error => None,
        }
    }

    pub fn total(&self) -> Group {
        let mut all = Group::default();
        self.items().for_each(|cached| all.add(cached, self.spend(cached)));
        all
    }

    /// Counts the items in groups, largest first. To group by theme, select them `with_themes`.
    pub fn groups(&self, by: &GroupBy) -> Vec<Group> {
        let mut groups = FxHashMap::<Option<Cow<str>>, Group>::default();
        let mut days = DayNames::default();
        let windows = TrendWindows::over(self.items().map(|cached| cached.listed.item.period.end));
        for (at, cached) in self.indices.iter().zip(self.items()) {
            let facts = &cached.facts;
            let spend = self.spend(cached);
            let mut add = |key, own_causes: Option<&mut dyn Iterator<Item = &Cause>>| {
                let group = groups.entry(key).or_default();
                group.add(cached, spend);
                let Some(causes) = own_causes else { return };
                let failures = group.failures.get_or_insert_default();
                let mut calls = 0;
                for cause in causes {
                    calls += cause.calls;
                    if *by == GroupBy::Error && failures.tool.is_none() {
                        (failures.tool, failures.message) =
                            (Some(cause.tool().into()), Some(cause.message().into()));
                    }
                }
                failures.failed_calls += calls;
                failures.failed_sessions += usize::from(calls > 0);
                windows.iter().for_each(|it| {
                    it.add(failures.trend.get_or_insert_default(), cached.listed.item.period.end, calls)
                });
            };
            match by {
                GroupBy::Action if !facts.action_tools.is_empty() => {
                    for tool in &facts.action_tools {
                        add(
                            Some(tool.into()),
                            Some(&mut facts.causes.iter().filter(|cause| cause.tool() == tool)),
                        );
                    }
                }
                GroupBy::Error if !facts.causes.is_empty() => {
                    facts
                        .causes
                        .iter()
                        .for_each(|cause| add(Some((&cause.key).into()), Some(&mut [cause].into_iter())));
                }
                GroupBy::Action | GroupBy::Error => add(None, Some(&mut std::iter::empty())),
                _ => add(self.key(*at, by, &mut days), None),
            }
        }
        let mut groups: Vec<_> =
            groups.into_iter().map(|(key, group)| Group { key: key.map(Cow::into_owned), ..group }).collect();
        groups.sort_unstable_by(|a, b| b.sessions.cmp(&a.sessions).then_with(|| a.key.cmp(&b.key)));
        groups
    }
}

/// The last day that was formatted, with its date. Sessions come in the order of their days, and writing a date
/// takes longer than all else in counting one.
#[derive(Default)]
struct DayNames(Option<(i64, String)>);

impl DayNames {
    fn of(&mut self, time: Time) -> String {
        self.0.take_if(|(day, _)| *day != time.day_number());
        let (_, name) = self.0.get_or_insert_with(|| (time.day_number(), time.date().to_string()));
        name.clone()
    }
}

impl Sessions {
    /// Selects the items of `namespace` that pass `filter`.
    pub async fn select(
        &self,
        owners: &Owners,
        namespace: &str,
        filter: &SessionFilter,
        with_themes: bool,
    ) -> Result<Selection> {
        let cache = self.cached(owners).await?;
        if with_themes || filter.groups.iter().any(|group| group.by == GroupBy::Theme) {
            cache.themes.get_or_try_init(|| self.themes.of(owners, cache.clone())).await?;
        }
        let passes = |at: &usize| {
            cache.items[*at].listed.item.namespace == namespace && cache.passes(&cache.items[*at], filter)
        };
        let indices = (0..cache.items.len()).filter(passes).collect();
        let mut selection =
            Selection { cache, indices, until: filter.items.until, adds_subagents_spend: false };
        if filter.spend.is_some() || !filter.groups.is_empty() {
            selection.filter_by_group_and_spend(filter);
        }
        Ok(selection)
    }

    /// The groups of the sessions that pass `filter`, largest first.
    pub async fn overview(
        &self,
        owners: &Owners,
        filter: &SessionFilter,
        by: &GroupBy,
    ) -> Result<Vec<Group>> {
        let selection = self.select(owners, self.items.namespace, filter, *by == GroupBy::Theme).await?;
        let mut groups = selection.groups(by);
        for group in groups.iter_mut().filter(|_| *by == GroupBy::Theme) {
            let has_theme = |at: &&usize| {
                selection.key(**at, by, &mut DayNames::default()).as_deref() == group.key.as_deref()
            };
            let members: Vec<_> =
                selection.indices.iter().filter(has_theme).map(|at| &selection.cache.items[*at]).collect();
            group.session_ids = Some(members.iter().map(|cached| cached.listed.item.id.session()).collect());
            group.user_ids = members.iter().map(|cached| owners.label(&cached.owner)).collect();
        }
        Ok(groups)
    }
}
