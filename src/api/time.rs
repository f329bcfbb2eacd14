//! Times in a query, as people type them.

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};

use super::query::given;
use crate::error::Error;
use crate::text::quoted;

/// A time of day that is further ahead than this is yesterday's.
const LATER_TODAY: TimeDelta = TimeDelta::hours(1);
const INSTANT: TimeDelta = TimeDelta::nanoseconds(1);
/// Each with the length of the time that it names.
const FORMATS: [(&str, TimeDelta); 3] = [
    ("%Y-%m-%d %H:%M", TimeDelta::minutes(1)),
    ("%Y-%m-%d %H:%M:%S", TimeDelta::seconds(1)),
    ("%Y-%m-%d %H:%M:%S%.f", INSTANT),
];

/// The parameters `since` and `until`. Both ends are included.
pub struct TimeRange {
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

impl TimeRange {
    pub fn parse(since: &Option<String>, until: &Option<String>, now: DateTime<Utc>) -> Result<Self, Error> {
        let time = |name, text| given(text).map(|text| parse_time(name, text, now)).transpose();
        let range = Self {
            since: time("since", since)?.map(|time| time.start),
            until: time("until", until)?.map(|time| time.end()),
        };
        if range.since.zip(range.until).is_some_and(|(since, until)| since > until) {
            return Err(Error::invalid("`since` is later than `until`"));
        }
        Ok(range)
    }
}

/// What happened "at 14:02" happened at any second of that minute.
struct TypedTime {
    start: DateTime<Utc>,
    length: TimeDelta,
}

impl TypedTime {
    fn end(&self) -> DateTime<Utc> {
        self.start.checked_add_signed(self.length - INSTANT).unwrap_or(DateTime::<Utc>::MAX_UTC)
    }
}

/// RFC 3339, in which the seconds, the time and the zone may be left out, a time of day in UTC, or a length of time
/// before `now`.
fn parse_time(name: &str, typed: &str, now: DateTime<Utc>) -> Result<TypedTime, Error> {
    let text = typed.trim();
    time_ago(text, now).or_else(|| absolute(text)).or_else(|| time_of_day(text, now)).ok_or_else(|| {
        let advice = "write it like 2026-01-31T14:02:00Z, like 14:02 in UTC, or like 15m for that long ago";
        Error::invalid(format!("`{name}` is {}, which is not a time; {advice}", quoted(typed)))
    })
}

fn time_ago(text: &str, now: DateTime<Utc>) -> Option<TypedTime> {
    let ago = TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?;
    Some(TypedTime { start: now.checked_sub_signed(ago)?, length: INSTANT })
}

fn time_of_day(text: &str, now: DateTime<Utc>) -> Option<TypedTime> {
    let latest = now + LATER_TODAY;
    let TypedTime { start, length } = absolute(&format!("{} {text}", latest.date_naive()))?;
    Some(TypedTime { start: if start > latest { start - TimeDelta::days(1) } else { start }, length })
}

fn absolute(text: &str) -> Option<TypedTime> {
    let text = text.to_ascii_uppercase();
    let Some((date, time)) = text.split_once(['T', ' ']) else {
        return Some(TypedTime { length: TimeDelta::days(1), ..absolute(&format!("{text} 00:00"))? });
    };
    // A `+` that was not encoded arrives as a space.
    let text = format!("{date} {}", time.trim_end_matches("UTC").trim().replace(" +", "+").replace(' ', "+"));
    FORMATS.into_iter().find_map(|(format, length)| {
        let with_zone = DateTime::parse_from_str(&text, &format!("{format}%#z")).map(|time| time.to_utc());
        let start = with_zone.or_else(|_| NaiveDateTime::parse_from_str(&text, format).map(|time| time.and_utc()));
        Some(TypedTime { start: start.ok()?, length })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_time_can_be_written_in_many_ways() {
        let now = "2026-01-31T15:32:00Z".parse().unwrap();
        let parsed = |text: &str| parse_time("since", text, now).map(|time| time.start.to_rfc3339()).ok();
        for text in [
            "2026-01-31T14:02:00Z",
            "2026-01-31t14:02:00.000z",
            "2026-01-31T16:02:00+02:00",
            "2026-01-31T16:02:00 02:00",
            "2026-01-31 09:02-0500",
            "2026-01-31 14:02:00 UTC",
            " 2026-01-31T14:02\n",
            "14:02",
            "14:02:00 UTC",
            "90m",
            "1h 30m",
        ] {
            assert_eq!(parsed(text).as_deref(), Some("2026-01-31T14:02:00+00:00"), "{text}");
        }
        assert_eq!(parsed("2026-01-31").as_deref(), Some("2026-01-31T00:00:00+00:00"));
        assert_eq!(parsed("16:00").as_deref(), Some("2026-01-31T16:00:00+00:00"));
        assert_eq!(parsed("23:50").as_deref(), Some("2026-01-30T23:50:00+00:00"));
        for text in ["25:02", "2026", "1769868120", "2026-02-31", "2026-01-31T14:02 CET", "yesterday", "999999999y"] {
            assert_eq!(parsed(text), None, "{text}");
        }
    }

    #[test]
    fn until_takes_in_all_of_the_day_the_minute_or_the_second_that_it_names() {
        let now = "2026-01-31T15:32:00Z".parse().unwrap();
        for (text, milliseconds) in [
            ("2026-01-31", 86_399_999),
            ("14:02", 59_999),
            ("2026-01-31T16:02+02:00", 59_999),
            ("14:02:17", 999),
            ("2026-01-31T14:02:17Z", 999),
            ("2026-01-31T14:02:17.000Z", 0),
            ("90m", 0),
        ] {
            let range = TimeRange::parse(&Some(text.into()), &Some(text.into()), now).unwrap();
            assert_eq!((range.until.unwrap() - range.since.unwrap()).num_milliseconds(), milliseconds, "{text}");
        }
    }
}
