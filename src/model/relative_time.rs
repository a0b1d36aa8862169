//! Parsing relative times such as `yesterday` and `3 days ago`. The input is in lower case with single spaces.

use std::{ops::Range, time::Duration};

use jiff::{
    ToSpan,
    civil::Date,
    fmt::strtime::{self, BrokenDownTime},
};

/// Parses `today`, `last week`, `monday`, `5 march` and the like. Without a year or a week, it is the latest
/// such day.
pub(super) fn parse_days(text: &str, today: Date) -> Option<Range<Date>> {
    let (which, unit) = text.split_once(' ').unwrap_or_default();
    let (start, length) = match unit {
        "week" => (today - today.weekday().to_monday_zero_offset().days(), 1.week()),
        "month" => (today.first_of_month(), 1.month()),
        "year" => (today.first_of_year(), 1.year()),
        _ => return parse_day(text, today).and_then(|day| Some(day..day.tomorrow().ok()?)),
    };
    match which {
        "this" => Some(start..start + length),
        "last" => Some(start - length..start),
        _ => None,
    }
}

fn parse_day(text: &str, today: Date) -> Option<Date> {
    let parse =
        |formats: &[&str], text: &str| formats.iter().find_map(|format| strtime::parse(format, text).ok());
    let (is_last, name) = text.strip_prefix("last ").map_or((false, text), |name| (true, name));
    if let Some(weekday) = parse(&["%A", "%a"], name).as_ref().and_then(BrokenDownTime::weekday) {
        return if is_last { today } else { today.tomorrow().ok()? }.nth_weekday(-1, weekday).ok();
    }
    let parse_date = |text: &str| {
        parse(&["%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%Y/%m/%d"], text)?
            .to_date()
            .ok()
            .filter(|day| day.year() > 1900)
    };
    let words = text.split([' ', ',']).filter(|word| !word.is_empty()).map(|word| {
        if word.starts_with(|c: char| c.is_ascii_digit()) {
            word.trim_end_matches(['s', 't', 'n', 'd', 'r', 'h'])
        } else {
            word
        }
    });
    match &*words.collect::<Vec<_>>().join(" ") {
        "today" => Some(today),
        "yesterday" => today.yesterday().ok(),
        text => parse_date(text).or_else(|| {
            (0..=4)
                .filter_map(|back| parse_date(&format!("{text} {}", today.year() - back)))
                .find(|day| *day <= today)
        }),
    }
}

/// Parses `7d`, `3 days ago`, `a week ago`, `last 2 weeks`. A bare number is Unix time, and none of these.
pub(super) fn parse_ago(text: &str) -> Option<Duration> {
    let span = text.trim_end_matches(" ago").trim_start_matches("last ").trim_start_matches("past ");
    let span = ["a ", "an "]
        .iter()
        .find_map(|one| span.strip_prefix(one))
        .map_or(span.into(), |unit| format!("1 {unit}"));
    humantime::parse_duration(&span).ok().filter(|_| span.contains(char::is_alphabetic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_days_and_durations_are_parsed() {
        let wednesday = jiff::civil::date(2026, 3, 11);
        for (text, wanted) in [
            ("yesterday", "2026-03-10..2026-03-11"),
            ("this week", "2026-03-09..2026-03-16"),
            ("last week", "2026-03-02..2026-03-09"),
            ("last month", "2026-02-01..2026-03-01"),
            ("mon", "2026-03-09..2026-03-10"),
            ("wednesday", "2026-03-11..2026-03-12"),
            ("last wednesday", "2026-03-04..2026-03-05"),
            ("march 5th", "2026-03-05..2026-03-06"),
            ("24 dec", "2025-12-24..2025-12-25"),
            ("august 1, 2024", "2024-08-01..2024-08-02"),
            ("2026/03/05", "2026-03-05..2026-03-06"),
            ("01/02/2026", ""),
            ("01/02/03", ""),
            ("next week", ""),
            ("31 february", ""),
        ] {
            assert_eq!(
                parse_days(text, wednesday).map(|days| format!("{days:?}")).unwrap_or_default(),
                wanted,
                "{text}"
            );
        }
        let hours = ["7d", "a week ago", "last 2 days", "12 hours ago", "0"]
            .map(|text| Some(parse_ago(text)?.as_secs() / 3600));
        assert_eq!(hours, [Some(168), Some(168), Some(48), Some(12), None]);
    }
}
