//! The dates that a query names, in English or as ISO 8601.

use std::{ops::Range, sync::LazyLock};

use jiff::{Span, ToSpan, civil::Date};
use regex::{Captures, Regex};

use crate::model::{Period, Time};

/// So many halvings leave nothing of a date's weight.
const MAX_HALVINGS: f32 = 8.0;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

static ABSOLUTE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix) \b(?:
        (?<iso>[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}) (?:T[0-9:.]+Z?)?
        | (?<iso_month>(?:19|20)[0-9]{2}-[0-9]{2})
        | (?:(?<lead>in|during|of|last|early|late|mid)[\s-]+)?
          (?:(?<day>[0-9]{1,2})(?:st|nd|rd|th)?\s*(?:of\s+)?)?
          (?<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?
            |oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b
          (?:\s+(?<day_after>[0-9]{1,2})(?:st|nd|rd|th)?\b)?
          (?:,?\s*(?<year>(?:19|20)[0-9]{2}))?
        | (?:in|during|of|spring|summer|autumn|fall|winter)\s+(?<whole_year>(?:19|20)[0-9]{2})
    )\b";
    Regex::new(pattern).expect("a valid pattern")
});

static RELATIVE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix) \b(?: today | (?<yesterday>yesterday)
        | (?:this|(?<last>last))\s+(?<unit>week|month|year)
        | (?<count>[0-9]{1,3})\s+(?<counted>day|week|month)s?\s+ago )\b";
    Regex::new(pattern).expect("a valid pattern")
});

/// Whether a query asks for a time.
pub(super) fn asks_when(query: &str) -> bool {
    static WHEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)^\s*(?:when|how long|(?:what|which) (?:time|date|day|week|month|year))\b")
            .expect("a valid pattern")
    });
    WHEN.is_match(query)
}

/// Whether something said places an event in time.
pub(super) fn mentions_time(prose: &str) -> bool {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?ix-u) \b(?: yesterday | today | tonight | tomorrow | ago | recently | weekend | (?:week|month|year)s?
            | (?:mon|tues|wednes|thurs|fri|satur|sun)day | last\s+night | [0-9]{1,2}:[0-9]{2} | [0-9]{4}-[0-9]{2}-[0-9]{2}
            | january | february | april | june | july | august | september | october | november | december )\b";
        Regex::new(pattern).expect("a valid pattern")
    });
    TIME.is_match(prose)
}

/// The days that a query names, from the first to the last.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct DateRange {
    first: Date,
    last: Date,
    /// `first` and `last`, in days since 1970.
    days: [i64; 2],
    /// Whether the range recurs every year, because the query gave none.
    recurs: bool,
    /// The bytes of the query that name the range.
    pub query_bytes: Range<usize>,
}

impl DateRange {
    pub fn find_all(query: &str, today: Date) -> Vec<Self> {
        let named: Vec<_> =
            ABSOLUTE.captures_iter(query).filter_map(|found| Self::parse_absolute(&found)).collect();
        // "The last week of May" is not last week.
        if !named.is_empty() {
            return named;
        }
        RELATIVE.captures_iter(query).filter_map(|found| Self::parse_relative(&found, today)).collect()
    }

    fn parse_absolute(found: &Captures) -> Option<Self> {
        let part = |name| found.name(name).map(|part| part.as_str());
        let number = |name| part(name)?.parse::<i16>().ok();
        let mut recurs = false;
        let query_bytes = found.get(0)?.range();
        let (first, length) = if let Some(iso) = part("iso") {
            (iso.replace('/', "-").parse().ok()?, 1.day())
        } else if let Some(month) = part("iso_month") {
            (format!("{month}-01").parse().ok()?, 1.month())
        } else if let Some(year) = number("whole_year") {
            (Date::new(year, 1, 1).ok()?, 1.year())
        } else {
            let name = part("month")?.to_lowercase();
            let day = number("day").or(number("day_after"));
            let year = number("year");
            let month = MONTHS.iter().position(|month| name.starts_with(month))? as i8 + 1;
            // Alone, "may" and "march" are more often verbs.
            day.or(year).map(drop).or(part("lead").map(drop))?;
            recurs = year.is_none();
            // A leap year has every day.
            let first = Date::new(year.unwrap_or(2000), month, day.unwrap_or(1) as i8).ok()?;
            (first, if day.is_some() { 1.day() } else { 1.month() })
        };
        Self::new(first, length, recurs, query_bytes)
    }

    fn parse_relative(found: &Captures, today: Date) -> Option<Self> {
        let unit = found.name("unit").or(found.name("counted")).map(|unit| unit.as_str().to_lowercase());
        let (start, length) = match unit.as_deref() {
            Some("week") => (today - today.weekday().to_monday_zero_offset().days(), 1.week()),
            Some("month") => (today.first_of_month(), 1.month()),
            Some("year") => (today.first_of_year(), 1.year()),
            _ => (today, 1.day()),
        };
        let previous = i64::from(found.name("yesterday").or(found.name("last")).is_some());
        let back = found.name("count").map_or(Some(previous), |count| count.as_str().parse().ok())?;
        let first = start.checked_sub(length.checked_mul(back).ok()?).ok()?;
        Self::new(first, length, false, found.get(0)?.range())
    }

    fn new(first: Date, length: Span, recurs: bool, query_bytes: Range<usize>) -> Option<Self> {
        let last = first.checked_add(length).ok()?.yesterday().ok()?;
        Some(Self { first, last, days: [first, last].map(day_number), recurs, query_bytes })
    }

    /// How close `period` is to this range, from 0 to 1. An event is often told some days later, and
    /// sometimes planned before.
    pub fn closeness(&self, period: Period) -> f32 {
        let [start, end] = [period.start, period.end].map(Time::day_number);
        let years = if self.recurs { ((end - self.days[0]) as f32 / 365.25).round() as i64 } else { 0 };
        let halvings = |[first, last]: [i64; 2]| {
            ((start - last) as f32 / DAYS_TO_HALVE_AFTER).max((first - end) as f32 / DAYS_TO_HALVE_BEFORE)
        };
        // Most items are far away, and are told by a rough year without the calendar's cost.
        let halvings = match halvings(self.days.map(|day| day + years * 1461 / 4)) {
            MAX_HALVINGS.. => return 0.0,
            exact if years == 0 => exact,
            _ => halvings([self.first, self.last].map(|date| day_number(date.saturating_add(years.years())))),
        };
        let nearness = if halvings > 0.0 { MAX_CLOSENESS_OUTSIDE * (-halvings).exp2() } else { 1.0 };
        nearness * specificity((self.days[1] - self.days[0] + 1) as f32)
    }
}

fn day_number(date: Date) -> i64 {
    date.duration_since(Date::constant(1970, 1, 1)).as_hours() / 24
}

/// The closeness of a period just outside the range.
const MAX_CLOSENESS_OUTSIDE: f32 = 0.8;

/// Things are told in the week after they happen more often than in the week before.
const DAYS_TO_HALVE_AFTER: f32 = 7.0;

const DAYS_TO_HALVE_BEFORE: f32 = 2.5;

/// The weight of a range of so many days. A day singles out a session; a year hardly does.
fn specificity(days: f32) -> f32 {
    match days {
        ..=7.0 => 1.0,
        ..=31.0 => 0.75,
        _ => 0.3,
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn dates_are_read_as_people_write_them() {
        let named = |query| {
            let all = DateRange::find_all(query, date(2026, 3, 11));
            all.iter().map(|days| format!("{} {}", days.first, days.last)).collect::<String>()
        };
        for day in [
            "on 7 May, 2023",
            "May 7th 2023?",
            "the 7th of may 2023",
            "2023-05-07",
            "2023/05/07",
            "2023-05-07T12:00:00Z",
        ] {
            assert_eq!(named(day), "2023-05-07 2023-05-07", "{day}");
        }
        assert_eq!(named("the last week of February 2024"), "2024-02-01 2024-02-29");
        assert_eq!(named("2025-01"), "2025-01-01 2025-01-31");
        assert_eq!(named("in 2022"), "2022-01-01 2022-12-31");
        assert_eq!(named("what broke yesterday"), "2026-03-10 2026-03-10");
        assert_eq!(named("last week"), "2026-03-02 2026-03-08");
        assert_eq!(named("2 months ago"), "2026-01-01 2026-01-31");
        for none in ["we may march on", "port 2020", "2023-13-45", "31 February 2023", "in decline"] {
            assert_eq!(named(none), "", "{none}");
        }
    }
}
