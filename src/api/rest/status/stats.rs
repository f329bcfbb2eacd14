//! A status report as JSON.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::events::EventQueueStats;
use super::inventory::InventoryStats;
use crate::cloud::Outcome;
use crate::config::Provider;
use crate::flow::batch::Reason;
use crate::flow::cache::CacheStats;
use crate::meter::Distribution;
use crate::status::{ClientLoad, CloudState, CloudStatus, Health, Report, Totals, Window, mean};

/// The figures of the clouds in the caller's scope.
#[derive(Serialize, ToSchema)]
pub struct Stats {
    uptime_seconds: f64,
    /// What the counts cover. Less than was asked for while the gateway is younger than that.
    window_seconds: f64,
    health: Health,
    totals: Traffic,
    clouds: Vec<CloudStats>,
    /// The busiest first.
    clients: Vec<ClientLoad>,
}

/// Requests received against calls made.
#[derive(Serialize, ToSchema)]
#[schema(as = TrafficStats)]
struct Traffic {
    /// Requests that were addressed to a cloud, over REST or EC2's protocol.
    requests: u64,
    /// Of those, the ones with a status below 400.
    requests_answered: u64,
    /// With a status of 500 or more.
    requests_failed: u64,
    /// Every call that was sent and has ended, with retries and background work.
    cloud_calls: u64,
    throttled_calls: u64,
    /// `requests_answered` less `cloud_calls`. Negative while background work costs more than the traffic saves.
    calls_saved: i64,
    /// The share of cache reads that were fresh hits. Null without reads.
    #[schema(required, minimum = 0, maximum = 1)]
    hit_rate: Option<f64>,
    #[schema(required)]
    mean_request_seconds: Option<f64>,
    #[schema(required)]
    mean_call_seconds: Option<f64>,
}

/// A configured cloud and its health.
#[derive(Serialize, ToSchema)]
#[schema(as = Cloud)]
pub struct CloudSummary {
    #[schema(example = "aws")]
    name: String,
    provider: Provider,
    #[schema(required, example = "us-east-1")]
    region: Option<String>,
    allow_writes: bool,
    health: CloudState,
    /// Since the cloud last answered a call. Null if it never has.
    #[schema(required)]
    last_answer_seconds: Option<f64>,
    /// The latest call that was throttled, denied or failed, however long ago.
    #[schema(required)]
    last_error: Option<CallError>,
}

/// A cloud call that did not succeed.
#[derive(Serialize, ToSchema)]
#[schema(as = CloudCallError)]
struct CallError {
    at: DateTime<Utc>,
    #[schema(example = "DescribeInstances")]
    action: String,
    #[schema(required, example = "RequestLimitExceeded")]
    code: Option<String>,
    message: String,
}

/// The figures of one cloud.
#[derive(Serialize, ToSchema)]
struct CloudStats {
    cloud: CloudSummary,
    traffic: Traffic,
    /// By action, then by outcome: `ok`, `refused`, `denied`, `throttled`, `failed`, or `unreachable` if never sent.
    #[schema(example = json!({"DescribeInstances": {"ok": 12, "throttled": 1}}))]
    calls: BTreeMap<String, BTreeMap<String, u64>>,
    caches: Vec<Cache>,
    /// Null unless the provider is AWS.
    #[schema(required)]
    batches: Option<Batches>,
    /// One for each of the cloud's throttling buckets that has been used.
    budgets: Vec<Budget>,
    /// The age of the oldest piece of `inventory`, `node-groups` and `reservations`, where any is held.
    #[schema(example = json!({"node-groups": 12.5}))]
    data_age_seconds: BTreeMap<String, f64>,
    node_groups: usize,
    node_groups_off_target: usize,
    /// Writes in the state `unknown`: their reply was lost, and no read has settled them yet.
    unsettled_operations: usize,
    /// Null without `events_queue`.
    #[schema(required)]
    events: Option<EventQueueStats>,
    /// Null without `inventory`.
    #[schema(required)]
    inventory: Option<InventoryStats>,
}

/// The reads of one cache.
#[derive(Serialize, ToSchema)]
#[schema(as = CacheStats)]
struct Cache {
    #[schema(example = "instances")]
    name: &'static str,
    hit: u64,
    /// Shared a call that another read had started.
    joined: u64,
    /// Answered with expired data because the cloud failed or hung.
    stale: u64,
    miss: u64,
    entries: usize,
}

/// The batches of instance lookups.
#[derive(Serialize, ToSchema)]
#[schema(as = BatchStats)]
struct Batches {
    count: u64,
    #[schema(required)]
    mean_size: Option<f64>,
    #[schema(required)]
    mean_wait_seconds: Option<f64>,
    sizes: Vec<Bucket>,
    waits_seconds: Vec<Bucket>,
    /// Why they closed: `immediate`, `idle`, `max_wait`, `full` or `retry`.
    closed: BTreeMap<String, u64>,
    /// Ids that are waiting now.
    queued: u64,
}

/// The values above the bucket before and up to `up_to`.
#[derive(Serialize, ToSchema)]
#[schema(as = HistogramBucket)]
struct Bucket {
    /// Null in the last bucket, which has no end.
    #[schema(required)]
    up_to: Option<f64>,
    count: u64,
}

/// The call budget of one throttling bucket, now.
#[derive(Serialize, ToSchema)]
#[schema(as = BudgetStats)]
struct Budget {
    #[schema(example = "DescribeInstances")]
    bucket: String,
    /// Calls a second. Below the configured rate after a throttle.
    rate: f64,
    /// Calls that could be made at once.
    tokens: f64,
    queued: usize,
    backing_off: bool,
}

impl From<Report> for Stats {
    fn from(report: Report) -> Self {
        Self {
            uptime_seconds: report.uptime.as_secs_f64(),
            window_seconds: report.window.length().as_secs_f64(),
            health: report.health,
            totals: Traffic::from(&report.window),
            clouds: report.clouds.iter().map(CloudStats::from).collect(),
            clients: report.clients,
        }
    }
}

impl From<&Window> for Traffic {
    fn from(window: &Window) -> Self {
        Self {
            requests: window.increase(|totals| totals.requests.total()),
            requests_answered: window.increase(|totals| totals.requests.answered),
            requests_failed: window.increase(|totals| totals.requests.failed),
            cloud_calls: window.increase(Totals::calls_sent),
            throttled_calls: window.increase(|totals| totals.calls_that(|outcome| outcome == Outcome::Throttled)),
            calls_saved: window.calls_saved(),
            hit_rate: window.hit_rate(None),
            mean_request_seconds: window.request_latency().as_ref().and_then(mean),
            mean_call_seconds: window.call_latency().as_ref().and_then(mean),
        }
    }
}

impl From<&CloudStatus> for CloudSummary {
    fn from(status: &CloudStatus) -> Self {
        let settings = status.cloud.settings();
        Self {
            name: settings.name.clone(),
            provider: settings.provider,
            region: Some(status.region().to_owned()),
            allow_writes: settings.allow_writes,
            health: status.state,
            last_answer_seconds: status.since_last_answer.map(|age| age.as_secs_f64()),
            last_error: status.last_error.clone().map(|last| CallError {
                at: last.at,
                action: last.action,
                code: last.error.code,
                message: last.error.message,
            }),
        }
    }
}

impl From<&CloudStatus> for CloudStats {
    fn from(status: &CloudStatus) -> Self {
        let held = &status.summary;
        let ages = held.ages.iter().map(|(kind, age)| (kind.as_str().to_owned(), age.as_secs_f64()));
        Self {
            cloud: status.into(),
            traffic: Traffic::from(&status.window),
            calls: calls(&status.window),
            caches: caches(&status.window),
            batches: batches(status),
            budgets: budgets(status),
            data_age_seconds: ages.collect(),
            node_groups: held.groups,
            node_groups_off_target: held.off_target.len(),
            unsettled_operations: held.unsettled_operations,
            inventory: status.summary.inventory.clone().map(InventoryStats::from),
            events: status.cloud.event_queue().map(EventQueueStats::from),
        }
    }
}

fn calls(window: &Window) -> BTreeMap<String, BTreeMap<String, u64>> {
    let mut by_action = BTreeMap::<_, BTreeMap<_, _>>::new();
    for key @ (action, outcome) in window.latest().flat_map(|totals| totals.calls.keys()) {
        let count = window.increase(|totals| totals.calls.get(key).copied().unwrap_or(0));
        let by_outcome = by_action.entry(action.to_string()).or_default();
        by_outcome.insert(outcome.as_str().to_owned(), count);
    }
    by_action
}

fn caches(window: &Window) -> Vec<Cache> {
    let describe = |&CacheStats { name, entries, .. }| {
        let [hit, joined, stale, miss] = window.cache_reads(Some(name));
        Cache { name, hit, joined, stale, miss, entries }
    };
    window.latest().flat_map(|totals| &totals.caches).map(describe).collect()
}

fn batches(status: &CloudStatus) -> Option<Batches> {
    let window = &status.window;
    let sizes = window.batch_sizes()?;
    let waits = window.batch_waits()?;
    let closed = Reason::ALL.map(|reason| (reason.as_str().to_owned(), window.batches_closed(reason)));
    Some(Batches {
        count: sizes.count(),
        mean_size: mean(&sizes),
        mean_wait_seconds: mean(&waits),
        sizes: buckets(&sizes),
        waits_seconds: buckets(&waits),
        closed: closed.into(),
        queued: status.queued_ids(),
    })
}

fn budgets(status: &CloudStatus) -> Vec<Budget> {
    let budgets = status.budgets.iter().map(|(bucket, budget)| Budget {
        bucket: bucket.clone(),
        rate: budget.rate,
        tokens: budget.tokens,
        queued: budget.queued,
        backing_off: budget.backing_off,
    });
    budgets.collect()
}

fn buckets(values: &Distribution) -> Vec<Bucket> {
    let bucket = |(index, count): (usize, &u64)| Bucket { up_to: values.bounds.get(index).copied(), count: *count };
    values.counts.iter().enumerate().map(bucket).collect()
}
