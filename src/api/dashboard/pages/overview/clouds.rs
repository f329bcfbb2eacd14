//! The table with a row for each cloud.

use chrono::{DateTime, Utc};

use super::throttles;
use crate::api::dashboard::view::{Address, Cell, Row, Table, Tone, words};
use crate::status::{CloudState, CloudStatus, Totals, Window, mean, quantile_bound};

pub fn table(clouds: &[CloudStatus], now: DateTime<Utc>) -> Table {
    let columns =
        &["Cloud", "Health", "Calls", "Budget left", "Queued", "Throttles", "Latency", "Data age", "Last error"];
    Table::new(columns, clouds.iter().map(|status| row(status, now)), "No cloud is in your scope.")
}

fn row(status: &CloudStatus, now: DateTime<Utc>) -> Row {
    let cells = [
        name(status),
        Cell::badge(status.state.as_str(), tone_of(status)),
        Cell::count(status.window.increase(Totals::calls_sent)),
        budget(status),
        queued(status),
        Cell::warning_count(throttles(&status.window)),
        latency(&status.window).aligned(),
        data_age(status).aligned(),
        last_error(status, now),
    ];
    Row::new(status.name(), cells)
}

fn tone_of(status: &CloudStatus) -> Tone {
    match status.state {
        CloudState::Unknown => Tone::Plain,
        CloudState::Healthy => Tone::Good,
        CloudState::Throttled => Tone::Warn,
        CloudState::Failing | CloudState::Unreachable | CloudState::Denied => Tone::Bad,
    }
}

fn name(status: &CloudStatus) -> Cell {
    let settings = status.cloud.settings();
    let mut notes = Vec::new();
    if settings.provider.as_str() != status.name() {
        notes.push(settings.provider.as_str());
    }
    notes.push(status.region());
    if !settings.allow_writes {
        notes.push("read-only");
    }
    let caches = Address::of("/caches").with("cloud", status.name());
    Cell::text(status.name()).link(&caches).note(notes.join(" · "))
}

/// The tightest of the cloud's buckets.
fn budget(status: &CloudStatus) -> Cell {
    let limits = status.cloud.settings().budget;
    let burst = f64::from(limits.burst);
    let buckets = status.budgets.iter().map(|(_, budget)| budget);
    let tightest = buckets.min_by(|a, b| a.rate.total_cmp(&b.rate).then(a.tokens.total_cmp(&b.tokens)));
    let tokens = tightest.map_or(burst, |budget| budget.tokens);
    let rate = tightest.map_or(limits.rate, |budget| budget.rate);

    let left = format!("{} of {}", words::count(tokens as u64), words::count(limits.burst));
    let is_tight = rate < limits.rate || tokens < burst / 4.0;
    let tone = if is_tight { Tone::Warn } else { Tone::Good };
    Cell::text(format!("{left}, at {}/s", words::amount(rate))).meter(tokens, burst, tone)
}

fn queued(status: &CloudStatus) -> Cell {
    let ids = status.queued_ids();
    let note = format!("and {}", words::counted(ids, "id", "ids"));
    Cell::warning_count(status.queued_calls() as u64).note_if(ids > 0, note)
}

fn latency(window: &Window) -> Cell {
    let Some(latency) = window.call_latency() else { return Cell::text(words::NONE) };
    let cell = Cell::optional(mean(&latency).map(words::seconds));
    match quantile_bound(&latency, 0.95) {
        Some(bound) if bound.is_finite() => cell.note(format!("95% ≤ {}", words::seconds(bound))),
        _ => cell,
    }
}

/// Of the oldest data that is kept refreshed, or else of the cloud's last answer.
fn data_age(status: &CloudStatus) -> Cell {
    if let Some((kind, age)) = status.summary.oldest() {
        let cell = Cell::text(words::age(age)).note(kind.as_str().replace('-', " "));
        return cell.toned_if(kind.is_overdue(&status.cloud, age), Tone::Warn);
    }
    match status.since_last_answer {
        Some(age) => Cell::text(words::age(age)).note("last answer"),
        None => Cell::text(words::NONE),
    }
}

fn last_error(status: &CloudStatus, now: DateTime<Utc>) -> Cell {
    let Some(last) = &status.last_error else { return Cell::text(words::NONE) };
    Cell::text(format!("{}, {}", last.action, words::from_now(last.at, now)))
        .note(words::shortened(&last.error.to_string(), 160))
        .toned_if(status.state > CloudState::Healthy, tone_of(status))
}
