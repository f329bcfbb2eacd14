//! The first page: whether calls are being saved, which cloud is in trouble, who causes it and how
//! old the data is.

mod clouds;
mod events;
mod inventories;
mod replicas;
mod tiles;

use std::cmp::Reverse;

use askama::Template;

use super::caches::batch_sizes;
use super::freezes::Freezes;
use super::{node_groups, operations};
use crate::api::dashboard::request::ReadPage;
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::view::{Address, Cell, Chart, Frame, Histogram, Plot, Row, Table, Tile, Tone, words};
use crate::cloud::Outcome;

use crate::model::operation::OperationFilter;
use crate::status::{ClientLoad, CloudSummary, Health, Report, Totals, Window};

/// Of clients, of groups and of operations.
const MAX_ROWS: usize = 4;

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
    events: Option<Table>,
    inventories: Option<Table>,
    replicas: Option<Table>,
    clients: Table,
    freezes: Freezes,
    off_target: Table,
    off_target_count: usize,
    operations: Table,
}

pub async fn show(request: ReadPage) -> PageResult {
    let operations = operations::recent(&request, OperationFilter::default(), MAX_ROWS as u32).await;
    let report = request.report();
    let window = &report.window;
    let calls_with =
        |outcomes: &'static [Outcome]| move |totals: &Totals| totals.calls_that(|end| outcomes.contains(&end));

    render(&Overview {
        frame: Frame::with_charts(&request, "Overview"),
        tone: report.health.status.into(),
        tiles: tiles::all(&report),
        traffic: Plot::of_rates("per second", window)
            .rate("Requests", Tone::Accent, window, |totals| totals.requests.total())
            .rate("Cloud calls", Tone::Good, window, Totals::calls_sent)
            .rate("Failed requests", Tone::Bad, window, |totals| totals.requests.failed)
            .overlaid(),
        calls: Plot::of_rates("per second", window)
            .rate("Answered", Tone::Good, window, calls_with(&[Outcome::Ok, Outcome::Refused]))
            .rate("Throttled", Tone::Warn, window, calls_with(&[Outcome::Throttled]))
            .rate("Failed", Tone::Bad, window, calls_with(&[Outcome::Denied, Outcome::Failed, Outcome::Unreachable]))
            .stacked(),
        batch_sizes: batch_sizes(window),
        clouds: clouds::table(&report.clouds, request.now()),
        events: events::table(&report.clouds, request.now()),
        inventories: inventories::table(&report.clouds),
        replicas: report.replicas.as_ref().map(|all| replicas::table(all, request.now())),
        clients: top_clients(&report.clients),
        freezes: Freezes::all(&request),
        off_target: off_target(&report),
        off_target_count: report.clouds.iter().map(|cloud| cloud.summary.off_target.len()).sum(),
        operations,
        health: report.health,
    })
}

fn throttles(window: &Window) -> u64 {
    window.increase(|totals| totals.calls_that(|outcome| outcome == Outcome::Throttled))
}

fn off_target(report: &Report) -> Table {
    let all =
        report.clouds.iter().flat_map(|status| status.summary.off_target.iter().map(|group| (&status.cloud, group)));
    let mut groups: Vec<_> = all.collect();
    groups.sort_by_key(|(_, group)| Reverse(group.node_counts.map(|counts| (counts.failed, counts.creating))));
    let rows = groups.into_iter().take(MAX_ROWS).map(|(cloud, group)| {
        let cells = [node_groups::name(cloud, group), node_groups::size(group), node_groups::condition(group)];
        Row::new(format!("{}/{}", cloud.name(), group.id), cells)
    });
    let total =
        |count: fn(&CloudSummary) -> usize| report.clouds.iter().map(|status| count(&status.summary)).sum::<usize>();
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
                .link(&Address::of("/queries").with("client", &client.name))
                .note(limited.map(|count| format!("{} past its rate", words::count(count))).unwrap_or_default()),
            Cell::text(words::count(client.requests)).meter(client.requests as f64, most, Tone::Accent),
            Cell::count(client.batched_ids),
            Cell::count(client.own_calls),
        ];
        Row::new(&client.name, cells)
    };

    let loads = |client: &ClientLoad| {
        [client.requests + client.rate_limited.unwrap_or(0), client.batched_ids, client.own_calls]
    };
    let totals = [0, 1, 2].map(|kind| clients.iter().map(|client| loads(client)[kind]).sum::<u64>().max(1));
    let mut active: Vec<_> = clients.iter().filter(|client| loads(client) != [0; 3]).collect();
    // By its largest share of any load, since a client with few requests can cause most of the
    // calls. Shares are in whole tenths, so that rows do not swap places at every update.
    let largest_share =
        |client: &ClientLoad| loads(client).iter().zip(totals).map(|(load, total)| load * 10 / total).max();
    active.sort_by_key(|client| Reverse(largest_share(client)));
    let advice = "No client has asked about a cloud in this span. The API page lists what they can ask.";
    Table::new(&["Client", "Requests", "Ids missed", "Own calls"], active.into_iter().take(MAX_ROWS).map(row), advice)
}
