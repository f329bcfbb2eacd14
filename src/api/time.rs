//! Times in a query, as people type them.

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};

use super::query::given;
use crate::error::Error;
use crate::text::quoted;

/// A time of day that is further ahead than this is yesterday's.
const LATER_TODAY: TimeDelta = TimeDelta::hours(1);

/// The parameters `since` and `until`.
pub struct TimeRange {
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

impl TimeRange {
    pub fn parse(since: &Option<String>, until: &Option<String>, now: DateTime<Utc>) -> Result<Self, Error> {
        let time = |name, text| given(text).map(|text| parse_time(name, text, now)).transpose();
        let range = Self { since: time("since", since)?, until: time("until", until)? };
        if range.since.zip(range.until).is_some_and(|(since, until)| since > until) {
            return Err(Error::invalid("`since` is later than `until`"));
        }
        Ok(range)
    }
}

/// RFC 3339, in which the seconds, the time and the zone may be left out, a time of day in UTC, or a length of time
/// before `now`.
pub fn parse_time(name: &str, typed: &str, now: DateTime<Utc>) -> Result<DateTime<Utc>, Error> {
    let text = typed.trim();
    let ago = humantime::parse_duration(text).ok().and_then(|ago| TimeDelta::from_std(ago).ok());
    ago.and_then(|ago| now.checked_sub_signed(ago))
        .or_else(|| absolute(text))
        .or_else(|| time_of_day(text, now))
        .ok_or_else(|| {
            let advice = "write it like 2026-01-31T14:02:00Z, like 14:02 in UTC, or like 15m for that long ago";
            Error::invalid(format!("`{name}` is {}, which is not a time; {advice}", quoted(typed)))
        })
}

fn time_of_day(text: &str, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    let latest = now + LATER_TODAY;
    let on_that_day = absolute(&format!("{} {text}", latest.date_naive()))?;
    Some(if on_that_day > latest { on_that_day - TimeDelta::days(1) } else { on_that_day })
}

fn absolute(text: &str) -> Option<DateTime<Utc>> {
    let text = text.to_ascii_uppercase();
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((&text, "00:00"));
    // A `+` that was not encoded arrives as a space.
    let text = format!("{date} {}", time.trim_end_matches("UTC").trim().replace(" +", "+").replace(' ', "+"));
    ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"].into_iter().find_map(|format| {
        let with_zone = DateTime::parse_from_str(&text, &format!("{format}%#z")).map(|time| time.to_utc());
        with_zone.or_else(|_| NaiveDateTime::parse_from_str(&text, format).map(|time| time.and_utc())).ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_time_can_be_written_in_many_ways() {
        let now = "2026-01-31T15:32:00Z".parse().unwrap();
        let parsed = |text: &str| parse_time("since", text, now).map(|time| time.to_rfc3339()).ok();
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
}
