//! Each cache and the batcher over time, and the ways to make the gateway ask again.

use askama::Template;

use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::submission::{AdminForm, Submission};
use crate::api::dashboard::view::{Address, Chart, Choice, Form, Frame, Histogram, Notice, Plot, Shares, Tone, words};
use crate::config::Role;
use crate::error::Error;
use crate::flow::batch::Reason;
use crate::service::CacheKind;
use crate::status::{CACHE_RESULTS, Window};
use crate::text::quoted;

const KINDS: [(&str, CacheKind); 6] = [
    ("instances", CacheKind::Instances),
    ("node-groups", CacheKind::NodeGroups),
    ("target-sizes", CacheKind::TargetSizes),
    ("templates", CacheKind::Templates),
    ("reservations", CacheKind::Reservations),
    ("images", CacheKind::Images),
];

#[derive(Template)]
#[template(path = "caches.html")]
struct Caches {
    frame: Frame,
    tabs: Vec<Choice>,
    caches: Vec<Cache>,
    /// Caches with no reads in the span, each with its entries.
    idle: Vec<String>,
    batches: Option<(Histogram, Histogram, Shares)>,
    invalidation: Option<Invalidation>,
}

struct Invalidation {
    form: Form,
    /// Where its second button sends it.
    refresh: Address,
    clouds: Vec<Choice>,
    kinds: Vec<Choice>,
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
        tabs: [""].into_iter().chain(clouds()).map(tab).collect(),
        caches,
        idle,
        batches: batch_charts(window),
        invalidation: (request.has_role(Role::Admin) && clouds().next().is_some()).then(|| invalidation(&request)),
    })
}

fn invalidation(request: &PageRequest) -> Invalidation {
    let form = request.form("caches", "/caches/invalidate");
    let cloud = form.typed.non_empty("cloud").unwrap_or(request.param("cloud"));
    Invalidation {
        refresh: Address { path: "/caches/refresh".to_owned(), ..form.action.clone() },
        clouds: Choice::among(request.clouds().map(|cloud| cloud.name()), cloud),
        kinds: Choice::among(KINDS.map(|(name, _)| name), form.typed.get("kind")),
        form,
    }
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

pub async fn invalidate(form: AdminForm) -> PageResult {
    form.finish(drop_entries(&form).await.map(|notice| form.beside_form(notice)))
}

async fn drop_entries(form: &Submission) -> Result<Notice, Error> {
    let cloud = form.hold_cloud(form.fields.get("cloud")).await?;
    let kind = form.fields.non_empty("kind").map(kind_named).transpose()?;
    let id = form.fields.given("id");
    if id.is_some() && kind.is_none() {
        return Err(Error::invalid("choose the cache that this id is in, or leave the id out to invalidate all"));
    }
    let dropped = cloud.invalidate(&form.plain_author(), kind, id).await?;
    let place = match id {
        Some(id) => format!("for {} on {}", quoted(id), cloud.name()),
        None => format!("on {}", cloud.name()),
    };
    if dropped.is_empty() {
        return Ok(Notice::new(Tone::Plain, format!("Nothing was dropped, since nothing was cached {place}.")));
    }
    let describe = |(name, kind): &(&str, CacheKind)| {
        let (_, entries) = dropped.iter().find(|(reached, _)| reached == kind)?;
        Some(format!("{} of {name}", words::counted(*entries, "entry", "entries")))
    };
    let counts = Vec::from_iter(KINDS.iter().filter_map(describe)).join(", ");
    Ok(Notice::new(Tone::Good, format!("Invalidated {place}: {counts}. The next read asks the cloud.")))
}

fn kind_named(wanted: &str) -> Result<CacheKind, Error> {
    let known = KINDS.into_iter().find_map(|(name, kind)| (name == wanted).then_some(kind));
    known.ok_or_else(|| Error::invalid(format!("the cache is one of {}", KINDS.map(|(name, _)| name).join(", "))))
}

pub async fn refresh(form: AdminForm) -> PageResult {
    let refresh = async {
        let cloud = form.hold_cloud(form.fields.get("cloud")).await?;
        cloud.refresh(&form.plain_author()).await?;
        let text = format!("Refreshed {}. Instances and images are read when next asked for.", cloud.name());
        Ok(form.beside_form(Notice::new(Tone::Good, text)))
    };
    form.finish(refresh.await)
}
