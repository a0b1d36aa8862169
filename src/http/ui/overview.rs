//! The dashboard's overview: what was asked for, what fails and what it costs. Each figure leads to the
//! sessions that it counts.

use std::sync::Arc;

use askama::Template;
use axum::{extract::State, response::Html};
use jiff::civil::Date;

use super::{
    address::Address,
    filters::{FilterParams, group_by},
    render,
    visitor::Visitor,
};
use crate::{
    app::App,
    error::Result,
    facts::EndState,
    http::api::input::Input,
    model::{REPOSITORY, Spend, dollars},
    runtime::cpu,
    sessions::{Group, GroupBy, Selection},
};

const MIN_DAYS: i32 = 14;
const MAX_DAYS: i32 = 366;
/// How many rows a table has at first, and how many once it is asked for whole.
const FIRST_ROWS: usize = 8;
const MAX_ROWS: usize = 500;
/// The tables: the parameter that each groups by, and its heading.
const TABLES: [(&str, &str); 7] = [
    ("theme", "What is asked for"),
    ("error", "What fails, and why"),
    ("action", "By action"),
    ("user", "By user"),
    (REPOSITORY, "By repository"),
    ("project", "By project"),
    ("model", "By the model that answered last"),
];

/// The sessions, grouped by one parameter.
struct Table {
    by: &'static str,
    heading: &'static str,
    groups: Vec<Group>,
    /// How many groups are not shown.
    left_out: usize,
}

impl Table {
    fn of(selection: &Selection, by: &'static str, heading: &'static str, is_whole: bool) -> Option<Self> {
        let mut groups = selection.groups(&group_by(by));
        groups.retain(|group| group.key.is_some() || group.failures.is_none());
        if by == "error" {
            groups.sort_by_key(|group| std::cmp::Reverse(group.failures.as_ref().map(|it| it.failed_calls)));
        }
        let has_any = groups.iter().any(|group| group.key.is_some());
        let left_out = groups.drain(groups.len().min(if is_whole { MAX_ROWS } else { FIRST_ROWS })..).count();
        has_any.then_some(Self { by, heading, groups, left_out })
    }

    fn label<'g>(&self, group: &'g Group) -> std::borrow::Cow<'g, str> {
        match group.key.as_deref() {
            Some(path) if self.by == REPOSITORY => {
                path[path.rmatch_indices(['/', '\\']).nth(1).map_or(0, |(at, _)| at + 1)..].into()
            }
            Some(key) => key.into(),
            None => format!("No {}", self.by).into(),
        }
    }

    fn widest(&self) -> usize {
        self.groups.iter().map(|group| group.sessions).max().unwrap_or(1)
    }
}

/// The chart of sessions by day.
struct Chart {
    first: Date,
    last: Date,
    days: i32,
    tallest: usize,
    /// Each day's group, after its distance from `first`, in that order.
    bars: Vec<(i32, Group)>,
    is_cut: bool,
}

/// A chart of an amount by day.
struct Amounts<'c> {
    heading: &'static str,
    /// The value of the parameter `spend`.
    kind: &'static str,
    bars: Vec<AmountBar<'c>>,
    highest: f64,
    /// The lowest amount: 0, unless some are negative.
    lowest: f64,
}

/// One day's bar in a chart of an amount.
struct AmountBar<'c> {
    /// Days since the chart's first.
    day: i32,
    group: &'c Group,
    amount: f64,
}

/// A bar's top and its height, in percent of the chart's height.
struct Extent {
    top: f64,
    height: f64,
}

/// The part of a stacked bar for the sessions that ended in one state.
struct Segment {
    state: EndState,
    /// How many sessions the earlier segments have.
    before: usize,
    count: usize,
}

impl Chart {
    fn of(groups: Vec<Group>) -> Option<Self> {
        let mut dated: Vec<(Date, _)> =
            groups.into_iter().filter_map(|group| Some((group.key.as_ref()?.parse().ok()?, group))).collect();
        dated.sort_unstable_by_key(|(day, _)| *day);
        let &(oldest, _) = dated.first()?;
        let &(last, _) = dated.last()?;
        let days = ((last - oldest).get_days() + 1).clamp(MIN_DAYS, MAX_DAYS);
        let first = last.saturating_sub(jiff::Span::new().days(days - 1));
        dated.retain(|(day, _)| *day >= first);
        let bars: Vec<_> = dated.into_iter().map(|(day, group)| ((day - first).get_days(), group)).collect();
        let tallest = bars.iter().map(|(_, group)| group.sessions).max()?;
        Some(Self { first, last, days, tallest, bars, is_cut: oldest < first })
    }

    fn amounts(&self) -> Vec<Amounts<'_>> {
        let chart = |heading, kind, amount: fn(&Spend) -> Option<f64>| {
            let bars: Vec<_> = self
                .bars
                .iter()
                .filter_map(|(day, group)| {
                    Some(AmountBar { day: *day, group, amount: amount(group.spend.as_ref()?)? })
                })
                .collect();
            let highest = bars.iter().map(|bar| bar.amount).fold(0.0, f64::max);
            let lowest = bars.iter().map(|bar| bar.amount).fold(0.0, f64::min);
            (highest > lowest).then_some(Amounts { heading, kind, bars, highest, lowest })
        };
        let charts = [
            chart("Cost", "cost", |spend| spend.cost_usd),
            chart("Estimated saving", "saving", |spend| spend.saved_usd),
        ];
        charts.into_iter().flatten().collect()
    }
}

impl Amounts<'_> {
    /// Where `amount` is on the chart, in percent from the top.
    fn height_of(&self, amount: f64) -> f64 {
        100.0 * (self.highest - amount) / (self.highest - self.lowest)
    }

    fn extent(&self, amount: &f64) -> Extent {
        let (top, bottom) = (self.height_of(amount.max(0.0)), self.height_of(amount.min(0.0)));
        Extent { top, height: bottom - top }
    }
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage<'a> {
    visitor: &'a Visitor,
    projects: &'a [String],
    all: Group,
    chart: Option<Chart>,
    tables: Vec<Table>,
}

impl OverviewPage<'_> {
    /// The address of the list of all these sessions. It drops the query, on which the figures do not depend.
    fn all_sessions_link(&self) -> Address {
        self.visitor.menu("/ui").without("q")
    }

    fn list(&self, by: &str, group: &Group) -> Address {
        match &group.key {
            Some(key) => self.all_sessions_link().with(by, key),
            None => self.all_sessions_link().with(&format!("no_{by}"), true),
        }
    }

    /// The group's stacked bar: a segment for each state that any of its sessions ended in.
    fn stacked(&self, group: &Group) -> Vec<Segment> {
        let stack = |before: &mut usize, (state, count)| {
            Some(Segment { state, before: std::mem::replace(before, *before + count), count })
        };
        EndState::ALL.into_iter().zip(group.endings).filter(|(_, count)| *count > 0).scan(0, stack).collect()
    }

    fn cost(&self, group: &Group) -> Option<String> {
        group.spend.as_ref()?.cost_label()
    }

    fn unpriced(&self, spend: &Spend) -> String {
        Vec::from_iter(spend.unpriced_models.iter().map(String::as_str)).join(", ")
    }

    fn saving(&self, group: &Group) -> Option<String> {
        let spend = group.spend.as_ref()?;
        spend.saved_usd.map(dollars).or(spend.saved_tokens.map(|tokens| format!("{tokens} tokens")))
    }
}

pub(super) async fn page(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Input(mut params): Input<FilterParams>,
) -> Result<Html<String>> {
    params.scope = None;
    let selection = params.select(&app, &visitor, &params.session_filter(&visitor), true).await?;
    cpu::query(move || {
        let mut tables: Vec<Table> = Vec::new();
        for (by, heading) in TABLES {
            let is_redundant = by == "user" && !visitor.sees_all_users()
                || by == "project" && tables.iter().any(|it| it.by == REPOSITORY);
            tables.extend(
                (!is_redundant)
                    .then(|| Table::of(&selection, by, heading, visitor.address.get("whole") == by))
                    .flatten(),
            );
        }
        let all = selection.total();
        let chart = Chart::of(selection.groups(&GroupBy::Day));
        render(&OverviewPage {
            visitor: &visitor,
            projects: selection.cache().projects(),
            all,
            chart,
            tables,
        })
    })
    .await
}
