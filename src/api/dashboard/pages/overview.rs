//! The first page: whether calls are being saved, which cloud is in trouble, who causes it and how old the data is.

use std::cmp::Reverse;

use askama::Template;
use chrono::{DateTime, Utc};

use super::caches::batch_sizes;
use super::freezes::Freezes;
use super::{node_groups, operations};
use crate::api::dashboard::request::ReadPage;
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::view::{Address, Cell, Chart, Frame, Histogram, Plot, Row, Table, Tile, Tone, words};
use crate::cloud::Outcome;
use crate::meter::Distribution;
use crate::model::operation::OperationFilter;
use crate::status::{ClientLoad, CloudState, CloudStatus, Health, Holdings, Report, Totals, Window, bound_of, mean};

/// Of clients, of groups and of operations.
const SHOWN: usize = 4;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    tone: Tone,
    health: Health,
    tiles: [Tile; 6],
    traffic: Chart,
    calls: Chart,
    batch_sizes: Option<Histogram>,
    clouds: Table,
    clients: Table,
    freezes: Freezes,
    off_target: Table,
    off_target_count: usize,
    operations: Table,
}

pub async fn show(request: ReadPage) -> PageResult {
    let operations = operations::recent(&request, OperationFilter::default(), SHOWN as u32).await;
    let report = request.report();
    let window = &report.window;
    let ended =
        |outcomes: &'static [Outcome]| move |reading: &Totals| reading.calls_that(|end| outcomes.contains(&end));
    let columns =
        &["Cloud", "Health", "Calls", "Budget left", "Queued", "Throttles", "Latency", "Data age", "Last error"];
    render(&Overview {
        frame: Frame::with_charts(&request, "Overview"),
        tone: report.health.status.into(),
        tiles: tiles(&report),
        traffic: Plot::of_rates("per second", window)
            .rate("Requests", Tone::Accent, window, |reading| reading.requests.total())
            .rate("Cloud calls", Tone::Good, window, Totals::calls_sent)
            .rate("Failed requests", Tone::Bad, window, |reading| reading.requests.failed)
            .overlaid(),
        calls: Plot::of_rates("per second", window)
            .rate("Answered", Tone::Good, window, ended(&[Outcome::Ok, Outcome::Refused]))
            .rate("Throttled", Tone::Warn, window, ended(&[Outcome::Throttled]))
            .rate("Failed", Tone::Bad, window, ended(&[Outcome::Denied, Outcome::Failed, Outcome::Unreachable]))
            .stacked(),
        batch_sizes: batch_sizes(window),
        clouds: Table::new(
            columns,
            report.clouds.iter().map(|cloud| cloud_row(cloud, request.now())),
            "No cloud is in your scope.",
        ),
        clients: top_clients(&report.clients),
        freezes: Freezes::all(&request),
        off_target: off_target(&report),
        off_target_count: report.clouds.iter().map(|cloud| cloud.holdings.off_target.len()).sum(),
        operations,
        health: report.health,
    })
}

fn tiles(report: &Report) -> [Tile; 6] {
    let window = &report.window;
    let per_second = |count: u64| words::amount(count as f64 / window.length().as_secs_f64().max(1.0));
    let (saved, answered) = (window.calls_saved(), window.rise(|reading| reading.requests.answered));
    let saving = match saved {
        1.. => format!("{} of answered requests", words::percent(saved as f64 / answered as f64)),
        0 => "answered requests less calls".to_owned(),
        _ => "more calls than answered requests".to_owned(),
    };
    let (requests, failed) =
        (window.rise(|reading| reading.requests.total()), window.rise(|reading| reading.requests.failed));
    let (calls, throttled) = (window.rise(Totals::calls_sent), throttles(window));
    let and =
        |count: u64, what: &str| if count > 0 { format!(", {} {what}", words::count(count)) } else { String::new() };
    let [hit, joined, stale, miss] = window.cache_reads(None);
    let reads = format!("of {}{}", words::counted(hit + joined + stale + miss, "read", "reads"), and(stale, "stale"));
    let sizes = window.batch_sizes();
    let batches = words::counted(sizes.as_ref().map_or(0, Distribution::count), "batch", "batches");
    let ages = report.clouds.iter().filter_map(|cloud| Some((cloud, cloud.holdings.oldest()?)));
    let oldest = match ages.max_by_key(|(_, (_, age))| *age) {
        Some((cloud, (kind, age))) => {
            Tile::new("Oldest data", words::age(age), format!("{} {}", cloud.name(), kind.as_str().replace('-', " ")))
                .toned_if(kind.is_overdue(&cloud.cloud, age), Tone::Warn)
        }
        None => Tile::new("Oldest data", words::NONE, "nothing is kept refreshed"),
    };
    let or_none = |figure: Option<String>| figure.unwrap_or_else(|| words::NONE.to_owned());
    [
        Tile::new("Calls saved", words::count(saved), saving).toned_if(saved > 0, Tone::Accent),
        Tile::new("Requests", words::count(requests), format!("{}/s{}", per_second(requests), and(failed, "failed")))
            .toned_if(failed > 0, Tone::Bad),
        Tile::new(
            "Cloud calls",
            words::count(calls),
            format!("{}/s{}", per_second(calls), and(throttled, "throttled")),
        )
        .toned_if(throttled > 0, Tone::Warn),
        Tile::new("Hit rate", or_none(window.hit_rate(None).map(words::percent)), reads)
            .toned_if(stale > 0, Tone::Warn),
        Tile::new(
            "Mean batch",
            or_none(sizes.as_ref().and_then(mean).map(words::amount)),
            format!("ids, over {batches}"),
        ),
        oldest,
    ]
}

fn throttles(window: &Window) -> u64 {
    window.rise(|reading| reading.calls_that(|outcome| outcome == Outcome::Throttled))
}

fn cloud_row(status: &CloudStatus, now: DateTime<Utc>) -> Row {
    let (settings, window) = (status.cloud.settings(), &status.window);
    let tone = match status.state {
        CloudState::Unknown => Tone::Plain,
        CloudState::Healthy => Tone::Good,
        CloudState::Throttled => Tone::Warn,
        CloudState::Failing | CloudState::Unreachable | CloudState::Denied => Tone::Bad,
    };
    let place = [Some(settings.provider.as_str()).filter(|provider| *provider != status.name()), Some(status.region())];
    let place: Vec<_> = place.into_iter().flatten().chain((!settings.allow_writes).then_some("read-only")).collect();
    let (calls, ids) = (status.queued_calls(), status.queued_ids());
    let latency = window.call_latency();
    let slowest = latency.as_ref().and_then(|latency| bound_of(latency, 0.95)).filter(|bound| bound.is_finite());
    let age = match status.holdings.oldest() {
        Some((kind, age)) => Cell::text(words::age(age))
            .note(kind.as_str().replace('-', " "))
            .toned_if(kind.is_overdue(&status.cloud, age), Tone::Warn),
        None => status
            .since_last_answer
            .map_or_else(|| Cell::text(words::NONE), |age| Cell::text(words::age(age)).note("last answer")),
    };
    let error = status.last_error.as_ref().map_or_else(
        || Cell::text(words::NONE),
        |last| {
            let cell = Cell::text(format!("{}, {}", last.action, words::from_now(last.at, now)));
            cell.note(words::shortened(&last.error.to_string(), 160)).toned_if(status.state > CloudState::Healthy, tone)
        },
    );
    let cells = [
        Cell::text(status.name()).link(&Address::of("/caches").with("cloud", status.name())).note(place.join(" · ")),
        Cell::badge(status.state.as_str(), tone),
        Cell::count(window.rise(Totals::calls_sent)),
        budget(status),
        Cell::tally(calls as u64, Tone::Warn).note(if ids > 0 {
            format!("and {}", words::counted(ids, "id", "ids"))
        } else {
            String::new()
        }),
        Cell::tally(throttles(window), Tone::Warn),
        Cell::maybe(latency.as_ref().and_then(mean).map(words::seconds))
            .note(slowest.map(|bound| format!("95% ≤ {}", words::seconds(bound))).unwrap_or_default())
            .aligned(),
        age.aligned(),
        error,
    ];
    Row::new(status.name(), cells)
}

/// The tightest of the cloud's buckets.
fn budget(status: &CloudStatus) -> Cell {
    let limits = status.cloud.settings().budget;
    let (burst, buckets) = (f64::from(limits.burst), status.budgets.iter().map(|(_, budget)| budget));
    let tightest = buckets.min_by(|a, b| a.rate.total_cmp(&b.rate).then(a.tokens.total_cmp(&b.tokens)));
    let (tokens, rate) = tightest.map_or((burst, limits.rate), |budget| (budget.tokens, budget.rate));
    let is_tight = rate < limits.rate || tokens < burst / 4.0;
    let text =
        format!("{} of {}, at {}/s", words::count(tokens as u64), words::count(limits.burst), words::amount(rate));
    Cell::text(text).meter(tokens, burst, if is_tight { Tone::Warn } else { Tone::Good })
}

fn off_target(report: &Report) -> Table {
    let all =
        report.clouds.iter().flat_map(|status| status.holdings.off_target.iter().map(|group| (&status.cloud, group)));
    let mut groups: Vec<_> = all.collect();
    groups.sort_by_key(|(_, group)| Reverse(group.node_counts.map(|counts| (counts.failed, counts.creating))));
    let rows = groups.into_iter().take(SHOWN).map(|(cloud, group)| {
        let cells = [node_groups::name(cloud, group), node_groups::size(group), node_groups::condition(group)];
        Row::new(format!("{}/{}", cloud.name(), group.id), cells)
    });
    let total =
        |count: fn(&Holdings) -> usize| report.clouds.iter().map(|status| count(&status.holdings)).sum::<usize>();
    let when_empty = match (total(|held| held.groups), total(|held| held.unreadable_groups)) {
        (0, _) => "No node group is known yet.".to_owned(),
        (_, 0) => "No group is waiting for nodes.".to_owned(),
        (_, unread) => format!("None as last seen, but {} cannot be read.", words::counted(unread, "group", "groups")),
    };
    Table::new(&["Node group", "Running of target", "State"], rows, &when_empty)
}

fn top_clients(clients: &[ClientLoad]) -> Table {
    let most = clients.iter().map(|client| client.requests).max().unwrap_or(0) as f64;
    let row = |client: &ClientLoad| {
        let limited = client.rate_limited.filter(|count| *count > 0);
        let cells = [
            Cell::text(&client.name)
                .note(limited.map(|count| format!("{} past its rate", words::count(count))).unwrap_or_default()),
            Cell::text(words::count(client.requests)).meter(client.requests as f64, most, Tone::Accent),
            Cell::count(client.batched_ids),
            Cell::count(client.own_calls),
        ];
        Row::new(&client.name, cells)
    };
    // By its largest share of anything, since a client with few requests can cause most of the calls.
    let loads = |client: &ClientLoad| {
        [client.requests + client.rate_limited.unwrap_or(0), client.batched_ids, client.own_calls]
    };
    let totals = [0, 1, 2].map(|kind| clients.iter().map(|client| loads(client)[kind]).sum::<u64>().max(1));
    let mut active: Vec<_> = clients.iter().filter(|client| loads(client) != [0; 3]).collect();
    active.sort_by_key(|client| Reverse(loads(client).iter().zip(totals).map(|(load, total)| load * 10 / total).max()));
    let advice = "No client has asked about a cloud in this span. The API page lists what they can ask.";
    Table::new(&["Client", "Requests", "Ids missed", "Own calls"], active.into_iter().take(SHOWN).map(row), advice)
}
