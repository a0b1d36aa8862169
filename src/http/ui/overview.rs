//! The sessions by day, user, project, action and theme. Each figure leads to its list.

use std::sync::Arc;

use askama::Template;
use axum::{extract::State, response::Html};
use jiff::civil::Date;

use super::{
    address::Address,
    narrowing::{self, Narrowing},
    render,
    visitor::Visitor,
};
use crate::{
    app::App,
    error::{Error, Result},
    facts::EndState,
    http::api::input::Input,
    sessions::{Group, GroupBy},
    summarize::SESSIONS,
};

const FEWEST_DAYS: i32 = 14;
const MOST_DAYS: i32 = 366;
/// Until a table is asked for whole.
const FIRST_ROWS: usize = 8;
/// Each `group_by` with its heading, and what stands for the sessions that are in no group.
const TABLES: [[&str; 3]; 4] = [
    ["user", "By user", ""],
    ["metadata.project", "By project", "No project"],
    ["action", "By action", "No action"],
    ["theme", "By theme", "No theme"],
];

struct Table {
    by: &'static str,
    heading: &'static str,
    none: &'static str,
    groups: Vec<Group>,
    /// How many more there are.
    left_out: usize,
}

struct Chart {
    first: Date,
    last: Date,
    days: i32,
    tallest: usize,
    /// Each with its distance from `first`, in that order.
    bars: Vec<(i32, Group)>,
    is_cut: bool,
}

impl Chart {
    fn of(groups: Vec<Group>) -> Option<Self> {
        let mut dated: Vec<(Date, _)> =
            groups.into_iter().filter_map(|group| Some((group.key.as_ref()?.parse().ok()?, group))).collect();
        dated.sort_unstable_by_key(|(day, _)| *day);
        let (oldest, last) = (dated.first()?.0, dated.last()?.0);
        let days = ((last - oldest).get_days() + 1).clamp(FEWEST_DAYS, MOST_DAYS);
        let first = last.saturating_sub(jiff::Span::new().days(days - 1));
        dated.retain(|(day, _)| *day >= first);
        let bars: Vec<_> = dated.into_iter().map(|(day, group)| ((day - first).get_days(), group)).collect();
        let tallest = bars.iter().map(|(_, group)| group.sessions).max()?;
        Some(Self { first, last, days, tallest, bars, is_cut: oldest < first })
    }
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    visitor: &'a Visitor,
    projects: Vec<String>,
    all: Group,
    chart: Option<Chart>,
    tables: Vec<Table>,
}

impl Overview<'_> {
    fn list(&self, by: &str, group: &Group) -> Address {
        self.visitor.menu("/ui").with("group_by", by).with("key", group.key.as_deref().unwrap_or_default())
    }

    /// The states that any of the group ended in, each with the sessions before it and its own.
    fn stacked(&self, group: &Group) -> Vec<(&'static str, usize, usize)> {
        let counts = EndState::ALL.map(EndState::as_str).map(|state| (state, group.endings[state]));
        let stack = |before: &mut usize, (state, count)| {
            Some((state, std::mem::replace(before, *before + count), count))
        };
        counts.into_iter().filter(|(_, count)| *count > 0).scan(0, stack).collect()
    }
}

pub(super) async fn page(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Input(asked): Input<Narrowing>,
) -> Result<Html<String>> {
    let (sessions, owners, filter) = (&app.sessions, &visitor.owners, asked.filter());
    let mut tables = Vec::new();
    for [by, heading, none] in TABLES.into_iter().skip(usize::from(!visitor.sees_all_users())) {
        let group_by = GroupBy::try_from(by.to_owned()).map_err(Error::internal)?;
        let mut groups = sessions.overview(owners, &filter, &group_by).await?;
        let kept = if asked.group_by == Some(group_by) { groups.len() } else { groups.len().min(FIRST_ROWS) };
        let left_out = groups.drain(kept..).count();
        if groups.iter().any(|group| group.key.is_some()) {
            tables.push(Table { by, heading, none, groups, left_out });
        }
    }
    render(&Overview {
        projects: narrowing::projects(&app, &visitor).await?,
        all: Group::of(None, sessions.passing(owners, SESSIONS, &filter).await?),
        chart: Chart::of(sessions.overview(owners, &filter, &GroupBy::Day).await?),
        tables,
        visitor: &visitor,
    })
}
