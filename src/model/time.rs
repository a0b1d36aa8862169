//! Timestamps: parsed from every format that the API lists, written as RFC 3339 in UTC.

use std::{fmt, ops::Range, str::FromStr, time::Duration};

use jiff::{Timestamp, civil, tz::TimeZone};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::ToSchema;

use super::relative_time;

const DAY_MS: i64 = 86_400_000;
/// Unix times from this number on are milliseconds: as seconds it is the year 5138, as milliseconds 1973.
const MIN_UNIX_MILLIS: f64 = 1e11;
/// The times that can be written: RFC 3339 has four digits for the year.
const WRITABLE_MS: std::ops::RangeInclusive<i64> = -62_167_219_200_000..=253_402_128_000_000;
const EXPECTED_FORMATS: &str = "expected a time such as 2026-03-01T09:30:00Z, a date such as 2026-03-01, \
                         or Unix seconds or milliseconds";

/// RFC 3339 in UTC, such as 2026-03-01T09:30:00Z. Input also takes other offsets, no offset (UTC), a
/// space for the `T`, a bare date, and Unix seconds or milliseconds.
// It has no `example`, since /docs would send that as a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String)]
pub struct Time(i64);

impl Time {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);

    pub fn now() -> Self {
        Self(Timestamp::now().as_millisecond())
    }

    pub fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    pub fn after(self, wait: Duration) -> Self {
        Self(self.0.saturating_add(i64::try_from(wait.as_millis()).unwrap_or(i64::MAX)))
    }

    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)))
    }

    /// The time since `earlier`. Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }

    pub fn date(self) -> civil::Date {
        TimeZone::UTC.to_datetime(self.timestamp()).date()
    }

    /// The date in this machine's time zone.
    pub fn local_date(self) -> civil::Date {
        TimeZone::system().to_datetime(self.timestamp()).date()
    }

    /// The first and last moment of a day, week or month as people [type](super::relative_time) it, in this machine's
    /// time zone; or just the moment `7d` ago.
    pub fn relative(text: &str) -> Option<Period> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        let Some(days) = relative_time::parse_days(&text, Self::now().local_date()) else {
            let ago = relative_time::parse_ago(&text)?.as_millis().try_into().ok()?;
            return Some(Period::at(Self(Self::now().0.checked_sub(ago)?.max(0))));
        };
        Self::local_days(days)
    }

    /// An ISO date, or a date and time without an offset, in this machine's time zone.
    pub fn local_iso(text: &str) -> Option<Period> {
        let text = text.trim();
        let is_bare = text.contains('-') && text.parse::<Timestamp>().is_err();
        let time = text.parse::<civil::DateTime>().ok().filter(|_| is_bare)?;
        if text.len() > "2026-03-01".len() {
            return Self::local(time).map(Period::at);
        }
        Self::local_days(time.date()..time.date().tomorrow().ok()?)
    }

    fn local_days(days: Range<civil::Date>) -> Option<Period> {
        Some(Period {
            start: Self::local(days.start.into())?,
            end: Self(Self::local(days.end.into())?.0 - 1),
        })
    }

    fn local(time: civil::DateTime) -> Option<Self> {
        Some(Self(TimeZone::system().to_timestamp(time).ok()?.as_millisecond()))
    }

    /// Formats the time for people, to the minute.
    pub fn to_minute(self) -> String {
        self.timestamp().strftime("%Y-%m-%d %H:%M UTC").to_string()
    }

    /// The number of days since 1970, in UTC.
    pub fn day_number(self) -> i64 {
        self.0.div_euclid(DAY_MS)
    }

    pub fn next_midnight(self) -> Self {
        Self((self.day_number() + 1) * DAY_MS)
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX)
    }

    fn from_unix(number: f64) -> Option<Self> {
        let millis = if number.abs() < MIN_UNIX_MILLIS { number * 1000.0 } else { number };
        number.is_finite().then(|| Self(millis.round() as i64))
    }
}

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let time = if let Ok(number) = text.parse() {
            Self::from_unix(number)
        } else {
            let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>()?);
            text.parse::<Timestamp>().or_else(|_| in_utc()).ok().map(|at| Self(at.as_millisecond()))
        };
        time.filter(|time| WRITABLE_MS.contains(&time.0)).ok_or(EXPECTED_FORMATS)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// A span of time, with both of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub start: Time,
    pub end: Time,
}

impl Period {
    /// The period of one moment.
    pub fn at(time: Time) -> Self {
        Self { start: time, end: time }
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub fn around(periods: impl IntoIterator<Item = Self>) -> Option<Self> {
        periods.into_iter().reduce(|a, b| Self { start: a.start.min(b.start), end: a.end.max(b.end) })
    }
}

/// The inclusive end of a range. A bare date includes that whole day.
#[derive(Clone, Copy, Debug, ToSchema)]
#[schema(value_type = String)]
pub struct Until(pub Time);

impl<'de> Deserialize<'de> for Until {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = deserialize_text(deserializer)?;
        let time: Time = text.parse().map_err(de::Error::custom)?;
        let bare_date = civil::Date::strptime("%Y-%m-%d", text.trim()).is_ok();
        Ok(Self(if bare_date { Time(time.0 + DAY_MS - 1) } else { time }))
    }
}

fn deserialize_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => Ok(text),
        serde_json::Value::Number(number) => Ok(number.to_string()),
        _ => Err(de::Error::custom(EXPECTED_FORMATS)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn every_listed_format_parses_to_the_same_instant() {
        for input in [
            json!("2026-03-01T00:00:00Z"),
            json!("2026-03-01T02:00:00+02:00"),
            json!("2026-03-01T00:00:00"),
            json!("2026-03-01 00:00:00"),
            json!("2026-03-01"),
            json!(1_772_323_200),
            json!(1_772_323_200.0),
            json!(1_772_323_200_000_i64),
            json!("1772323200"),
        ] {
            let time: Time = from_value(input.clone()).unwrap();
            assert_eq!(time.to_string(), "2026-03-01T00:00:00Z", "{input}");
        }
    }

    #[test]
    fn ambiguous_and_impossible_times_are_refused() {
        for input in [json!("01/02/2026"), json!("2026-02-30"), json!("NaN"), json!(1e18), json!(true)] {
            assert!(from_value::<Time>(input.clone()).is_err(), "{input}");
        }
    }

    #[test]
    fn a_bare_until_date_includes_that_day() {
        let until: Until = from_value(json!("2026-03-01")).unwrap();
        assert_eq!(until.0.to_string(), "2026-03-01T23:59:59.999Z");
    }
}
