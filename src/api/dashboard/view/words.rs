//! Numbers and times as people read them.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::status::Period;

/// Stands for a figure that is not known, which is not the same as zero.
pub const NONE: &str = "–";

pub fn or_none(figure: Option<String>) -> String {
    figure.unwrap_or_else(|| NONE.to_owned())
}

pub fn count(number: impl TryInto<i64>) -> String {
    let number = number.try_into().unwrap_or(i64::MAX);
    let digits = number.unsigned_abs().to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{}{}", if number < 0 { "−" } else { "" }, groups.join(","))
}

pub fn counted(number: impl TryInto<i64>, one: &str, many: &str) -> String {
    let number = count(number);
    format!("{number} {}", if number == "1" { one } else { many })
}

/// About three significant digits, without trailing zeros.
pub fn amount(value: f64) -> String {
    let text = match value {
        99.95.. => return count(value.round() as i64),
        0.995.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    };
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// Rounded down, so that only all is 100%.
pub fn percent(share: f64) -> String {
    format!("{}%", amount((share * 1000.0 + 1e-6).floor() / 10.0))
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..0.9995 => format!("{} ms", amount(seconds * 1000.0)),
        ..60.0 => format!("{} s", amount(seconds)),
        _ => age(Duration::from_secs(seconds as u64)),
    }
}

pub fn age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} d", seconds / 86_400),
    }
}

pub fn from_now(time: DateTime<Utc>, now: DateTime<Utc>) -> String {
    match (now - time).to_std() {
        Ok(past) => format!("{} ago", age(past)),
        Err(_) => format!("in {}", age((time - now).to_std().unwrap_or_default())),
    }
}

pub fn time_of_day(time: DateTime<Utc>) -> String {
    time.format("%H:%M:%S UTC").to_string()
}

/// Its value in a query.
pub fn period_key(period: Period) -> &'static str {
    match period {
        Period::FiveMinutes => "5m",
        Period::Hour => "1h",
        Period::Day => "1d",
    }
}

pub fn period_label(period: Period) -> &'static str {
    match period {
        Period::FiveMinutes => "5 min",
        Period::Hour => "1 hour",
        Period::Day => "1 day",
    }
}

/// The word that the API uses for a variant.
pub fn name_of(variant: &impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}

/// With a capital and a full stop.
pub fn sentence(detail: &str) -> String {
    let mut letters = detail.trim_end_matches('.').chars();
    let capital: String = letters.next().into_iter().flat_map(char::to_uppercase).collect();
    format!("{capital}{}.", letters.as_str())
}

pub fn shortened(text: &str, limit: usize) -> String {
    let end = text.floor_char_boundary(limit);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_write_them() {
        assert_eq!([count(0), count(999), count(1_234_567), count(-1000)], ["0", "999", "1,234,567", "−1,000"]);
        assert_eq!([0.0, 0.05, 2.0, 10.0, 99.96, 1500.4].map(amount), ["0", "0.05", "2", "10", "100", "1,500"]);
        assert_eq!([0.0, 0.29, 0.9999, 1.0].map(percent), ["0%", "29%", "99.9%", "100%"]);
        assert_eq!([0.0001, 0.05, 2.5, 600.0].map(seconds), ["0.1 ms", "50 ms", "2.5 s", "10 min"]);
    }
}
