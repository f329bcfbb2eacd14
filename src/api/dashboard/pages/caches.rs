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
    /// The clouds that the caller may invalidate.
    clouds: Vec<Choice>,
}

struct Cache {
    name: &'static str,
    summary: String,
    totals: String,
    chart: Chart,
}

pub async fn show(request: ReadPage) -> PageResult {
    // Refuses a cloud outside the caller's scope.
    request.chosen_clouds()?;
    let chosen = request.param("cloud");
    let report = request.report();
    let window = match report.clouds.iter().find(|cloud| cloud.name() == chosen) {
        Some(cloud) => &cloud.window,
        None => &report.window,
    };
    let mut caches = Vec::new();
    let mut idle = Vec::new();
    for name in cache_names(window) {
        let entries = window.now(|reading| reading.cached(Some(name), |cache| cache.entries as u64));
        let entries = words::counted(entries, "entry", "entries");
        match window.hit_rate(Some(name)) {
            Some(rate) => caches.push(cache(window, name, format!("{} hits · {entries}", words::percent(rate)))),
            None => idle.push(format!("{name}: {entries}")),
        }
    }
    let tab = |name: &str| Choice {
        label: if name.is_empty() { "All clouds" } else { name }.to_owned(),
        value: request.address.with_view("cloud", name).to_string(),
        chosen: name == chosen,
    };
    let clouds = || report.clouds.iter().map(|cloud| cloud.name());
    render(&Caches {
        frame: Frame::with_charts(&request, "Caches and batches"),
        notice: notice_of(request.param("done")),
        tabs: [""].into_iter().chain(clouds()).map(tab).collect(),
        caches,
        idle,
        batches: batch_charts(window),
        clouds: if request.has_role(Role::Admin) { Choice::among(clouds(), chosen) } else { Vec::new() },
    })
}

/// Each once, though several clouds have a cache of that name.
fn cache_names(window: &Window) -> Vec<&'static str> {
    let mut names = Vec::new();
    for cache in window.latest().flat_map(|reading| &reading.caches) {
        if !names.contains(&cache.name) {
            names.push(cache.name);
        }
    }
    names
}

fn notice_of(action: &str) -> Option<Notice> {
    let text = match action {
        "invalidated" => "Invalidated. The next read asks the cloud.",
        "refreshed" => "Refreshed. Instances and images are read when next asked for.",
        _ => return None,
    };
    Some(Notice::new(Tone::Good, text))
}

/// Their sizes, their waits, and why they closed.
fn batch_charts(window: &Window) -> Option<(Histogram, Histogram, Shares)> {
    let waits = Histogram::new("milliseconds waited", &window.batch_waits()?, 1000.0);
    let closed = Reason::ALL.map(|reason| (meaning(reason), window.batches_closed(reason)));
    Some((batch_sizes(window)?, waits, Shares::new(&closed)))
}

fn cache(window: &Window, name: &'static str, summary: String) -> Cache {
    let tones = [Tone::Good, Tone::Info, Tone::Warn, Tone::Accent];
    let mut plot = Plot::of_rates("reads per second", window);
    for ((label, reads), tone) in CACHE_RESULTS.into_iter().zip(tones) {
        plot = plot.rate(label, tone, window, |reading| reading.cached(Some(name), reads));
    }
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
    let cloud = request.hold_cloud(form.get("cloud")).await?;
    let kind = form.non_empty("kind").map(|kind| serde_json::from_value(kind.into())).transpose();
    let kind = kind.map_err(|_| Error::invalid(format!("the kind of cache is one of {}", KINDS.join(", "))))?;
    cloud.invalidate(&request.caller.groups, kind, Some(form.get("id").trim()).filter(|id| !id.is_empty()))?;
    redirect_to(&Address::of("/caches").with("cloud", cloud.name()).with("done", "invalidated"))
}

pub async fn refresh(request: AdminPage, form: FormData) -> PageResult {
    let cloud = request.hold_cloud(form.get("cloud")).await?;
    cloud.refresh(&request.caller.groups).await?;
    redirect_to(&Address::of("/caches").with("cloud", cloud.name()).with("done", "refreshed"))
}
