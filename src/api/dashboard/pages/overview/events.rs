//! The table with a row for each event queue.

use chrono::{DateTime, Utc};

use crate::api::dashboard::view::{Cell, Row, Table, Tone, words};
use crate::service::events::{QueueState, QueueStatus};
use crate::status::CloudStatus;

/// `None` if no cloud has a queue.
pub fn table(clouds: &[CloudStatus], now: DateTime<Utc>) -> Option<Table> {
    let columns = &["Cloud", "State", "Last receive", "Delay", "Used", "Ignored", "Unreadable", "Last error"];
    let rows = clouds.iter().filter_map(|status| Some(row(status.name(), status.cloud.event_queue()?, now)));
    let rows: Vec<_> = rows.collect();
    (!rows.is_empty()).then(|| Table::new(columns, rows, ""))
}

fn row(cloud: &str, queue: QueueStatus, now: DateTime<Utc>) -> Row {
    let tone = match queue.state {
        QueueState::Unknown => Tone::Plain,
        QueueState::Healthy => Tone::Good,
        QueueState::Failing | QueueState::Denied | QueueState::Missing => Tone::Bad,
    };
    let last_error = match &queue.last_error {
        Some(last) => Cell::text(format!("{}, {}", last.action, words::from_now(last.at, now)))
            .note(words::shortened(&last.error.to_string(), 160))
            .toned_if(tone == Tone::Bad, tone),
        None => Cell::text(words::NONE),
    };
    let cells = [
        Cell::text(cloud),
        Cell::badge(queue.state.as_str(), tone),
        Cell::optional(queue.since_last_receive.map(|age| format!("{} ago", words::age(age)))).aligned(),
        Cell::optional(queue.last_delay.map(words::age)).aligned(),
        Cell::count(queue.used),
        Cell::count(queue.ignored),
        Cell::warning_count(queue.unreadable),
        last_error,
    ];
    Row::new(cloud, cells)
}
