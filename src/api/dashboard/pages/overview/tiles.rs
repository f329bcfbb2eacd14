//! The six large figures.

use super::throttles;
use crate::api::dashboard::view::{Tile, Tone, words};
use crate::meter::Distribution;
use crate::status::{Report, Totals, Window, mean};

pub fn all(report: &Report) -> [Tile; 6] {
    let window = &report.window;
    [
        calls_saved(window),
        requests(window),
        cloud_calls(window),
        hit_rate(window),
        mean_batch(window),
        oldest_data(report),
    ]
}

fn calls_saved(window: &Window) -> Tile {
    let saved = window.calls_saved();
    let answered = window.increase(|totals| totals.requests.answered);
    let note = match saved {
        1.. => format!("{} of answered requests", words::percent(saved as f64 / answered as f64)),
        0 => "answered requests less calls".to_owned(),
        _ => "more calls than answered requests".to_owned(),
    };
    Tile::new("Calls saved", words::count(saved), note).toned_if(saved > 0, Tone::Accent)
}

fn requests(window: &Window) -> Tile {
    let total = window.increase(|totals| totals.requests.total());
    let failed = window.increase(|totals| totals.requests.failed);
    let note = per_second(window, total) + &mention(failed, "failed");
    Tile::new("Requests", words::count(total), note).toned_if(failed > 0, Tone::Bad)
}

fn cloud_calls(window: &Window) -> Tile {
    let total = window.increase(Totals::calls_sent);
    let throttled = throttles(window);
    let note = per_second(window, total) + &mention(throttled, "throttled");
    Tile::new("Cloud calls", words::count(total), note).toned_if(throttled > 0, Tone::Warn)
}

fn hit_rate(window: &Window) -> Tile {
    let rate = words::or_none(window.hit_rate(None).map(words::percent));
    let [hit, joined, stale, miss] = window.cache_reads(None);
    let reads = words::counted(hit + joined + stale + miss, "read", "reads");
    let note = format!("of {reads}{}", mention(stale, "stale"));
    Tile::new("Hit rate", rate, note).toned_if(stale > 0, Tone::Warn)
}

fn mean_batch(window: &Window) -> Tile {
    let sizes = window.batch_sizes();
    let mean_size = words::or_none(sizes.as_ref().and_then(mean).map(words::amount));
    let batches = words::counted(sizes.as_ref().map_or(0, Distribution::count), "batch", "batches");
    Tile::new("Mean batch", mean_size, format!("ids, over {batches}"))
}

fn oldest_data(report: &Report) -> Tile {
    let ages = report.clouds.iter().filter_map(|status| Some((status, status.summary.oldest()?)));
    let Some((status, (kind, age))) = ages.max_by_key(|(_, (_, age))| *age) else {
        return Tile::new("Oldest data", words::NONE, "nothing is kept refreshed");
    };
    let note = format!("{} {}", status.name(), kind.as_str().replace('-', " "));
    Tile::new("Oldest data", words::age(age), note).toned_if(kind.is_overdue(&status.cloud, age), Tone::Warn)
}

fn per_second(window: &Window, count: u64) -> String {
    let seconds = window.length().as_secs_f64().max(1.0);
    format!("{}/s", words::amount(count as f64 / seconds))
}

/// Such as ", 3 failed", or nothing for a count of zero.
fn mention(count: u64, what: &str) -> String {
    match count {
        0 => String::new(),
        _ => format!(", {} {what}", words::count(count)),
    }
}
