//! Each cache and the batcher over time, and the ways to make the gateway ask again.

use askama::Template;

use crate::api::dashboard::request::{AdminPage, ReadPage};
use crate::api::dashboard::response::{PageResult, redirect_to, render};
use crate::api::dashboard::view::{
    Address, Chart, Choice, FormData, Frame, Histogram, Notice, Plot, Shares, Tone, words,
};
use crate::config::Role;
use crate::error::Error;
use crate::flow::batch::Reason;
use crate::status::{CACHE_RESULTS, Window};

const KINDS: [&str; 6] = ["instances", "node-groups", "target-sizes", "templates", "reservations", "images"];

#[derive(Template)]
#[template(path = "caches.html")]
struct Caches {
    frame: Frame,
    notice: Option<Notice>,
    tabs: Vec<Choice>,
    caches: Vec<Cache>,
    /// Caches with no reads in the span, each with its entries.
    idle: Vec<String>,
    batches: Option<(Histogram, Histogram, Shares)>,
    /// The clouds that the visitor may invalidate.
    clouds: Vec<Choice>,
}

struct Cache {
    name: &'static str,
    summary: String,
    totals: String,
    chart: Chart,
}

pub async fn show(request: ReadPage) -> PageResult {
    let (report, chosen) = (request.report(), request.param("cloud"));
    request.chosen_clouds()?;
    let window =
        report.clouds.iter().find(|cloud| cloud.name() == chosen).map_or(&report.window, |cloud| &cloud.window);
    let (mut names, mut caches, mut idle) = (Vec::new(), Vec::new(), Vec::new());
    for name in window.latest().flat_map(|reading| &reading.caches).map(|cache| cache.name) {
        if names.contains(&name) {
            continue;
        }
        names.push(name);
        let entries = window.now(|reading| reading.cached(Some(name), |cache| cache.entries as u64));
        let entries = words::counted(entries, "entry", "entries");
        match window.hit_rate(Some(name)) {
            Some(rate) => caches.push(cache(window, name, format!("{} hits · {entries}", words::percent(rate)))),
            None => idle.push(format!("{name}: {entries}")),
        }
    }
    let tab = |name: &str| Choice {
        label: if name.is_empty() { "All clouds" } else { name }.to_owned(),
        value: request.address.varied("cloud", name).to_string(),
        chosen: name == chosen,
    };
    let clouds = || report.clouds.iter().map(|cloud| cloud.name());
    let waits = window.batch_waits().map(|waits| Histogram::new("milliseconds waited", &waits, 1000.0));
    let closed = Shares::new(&Reason::ALL.map(|reason| (meaning(reason), window.batches_closed(reason))));
    render(&Caches {
        frame: Frame::with_charts(&request, "Caches and batches"),
        notice: match request.param("done") {
            "invalidated" => Some(Notice::new(Tone::Good, "Invalidated. The next read asks the cloud.")),
            "refreshed" => {
                Some(Notice::new(Tone::Good, "Refreshed. Instances and images are read when next asked for."))
            }
            _ => None,
        },
        tabs: [""].into_iter().chain(clouds()).map(tab).collect(),
        caches,
        idle,
        batches: batch_sizes(window).zip(waits).map(|(sizes, waits)| (sizes, waits, closed)),
        clouds: Choice::among(clouds().filter(|_| request.has_role(Role::Admin)), chosen),
    })
}

fn cache(window: &Window, name: &'static str, summary: String) -> Cache {
    let series = CACHE_RESULTS.into_iter().zip([Tone::Good, Tone::Info, Tone::Warn, Tone::Accent]);
    let plot = series.fold(Plot::of_rates("reads per second", window), |plot, ((label, reads), tone)| {
        plot.rate(label, tone, window, |reading| reading.cached(Some(name), reads))
    });
    let [hit, joined, stale, miss] = window.cache_reads(Some(name)).map(words::count);
    let totals = format!("In this span: {hit} hit, {joined} joined, {stale} stale, {miss} missed");
    Cache { name, summary, totals, chart: plot.stacked() }
}

pub fn batch_sizes(window: &Window) -> Option<Histogram> {
    window.batch_sizes().map(|sizes| Histogram::new("ids", &sizes, 1.0))
}

fn meaning(reason: Reason) -> &'static str {
    match reason {
        Reason::Immediate => "Sent at once, with nothing to wait for",
        Reason::Idle => "Ids stopped arriving",
        Reason::MaxWait => "The longest wait was reached",
        Reason::Full => "Full",
        Reason::Retry => "Sent again after a throttle",
    }
}

pub async fn invalidate(request: AdminPage, form: FormData) -> PageResult {
    let cloud = request.find_cloud(form.get("cloud"))?;
    let kind = form.given("kind").map(|kind| serde_json::from_value(kind.into())).transpose();
    let kind = kind.map_err(|_| Error::invalid(format!("the kind of cache is one of {}", KINDS.join(", "))))?;
    cloud.invalidate(kind, Some(form.get("id").trim()).filter(|id| !id.is_empty()))?;
    redirect_to(&Address::of("/caches").with("cloud", cloud.name()).with("done", "invalidated"))
}

pub async fn refresh(request: AdminPage, form: FormData) -> PageResult {
    let cloud = request.find_cloud(form.get("cloud"))?;
    cloud.refresh().await?;
    redirect_to(&Address::of("/caches").with("cloud", cloud.name()).with("done", "refreshed"))
}
