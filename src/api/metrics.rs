//! `/metrics`: a status report in Prometheus's text format. Every label comes from the settings or the code.

mod events;
mod process;
mod replicas;
mod settings;

use std::fmt;

use axum::Router;
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::access::Access;
use super::query::{FromQuery, NoParams};
use super::{AppState, Problem};
use crate::error::Error;
use crate::meter::Distribution;
use crate::status::{AutoscalerStatus, CACHE_RESULTS, CloudState, CloudStatus, GroupState, Report, Requests, Totals};

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn routes() -> Router<AppState> {
    Router::new().route("/metrics", get(serve))
}

async fn serve(access: Access, uri: Uri) -> Result<Response, Problem> {
    NoParams::from_query(&uri)?;
    let report = access.state.status.report(&access.caller, None);
    let mut registry = Registry::default();
    registry.sub_registry_with_prefix("fleetgate").register_collector(Box::new(Families::of(&report)));
    // A sandbox may hide `/proc`, and the other metrics are still worth having.
    if access.caller.sees_every_cloud()
        && let Ok(Ok(process)) = tokio::task::spawn_blocking(Families::of_process).await
    {
        registry.sub_registry_with_prefix("process").register_collector(Box::new(process));
    }
    let mut body = String::new();
    text::encode_registry(&mut body, &registry).map_err(Error::internal)?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], with_full_counter_names(&body)).into_response())
}

/// The library writes OpenMetrics, which describes a counter without its `_total`. In the older
/// format, which every scraper and `promtool` read, that would leave each counter without a type.
fn with_full_counter_names(text: &str) -> String {
    let mut renamed = String::with_capacity(text.len());
    for family in text.split("# HELP ").skip(1) {
        renamed += "# HELP ";
        let is_counter = family.lines().nth(1).is_some_and(|type_line| type_line.ends_with(" counter"));
        if is_counter {
            // The name's first two uses are in the HELP and TYPE lines.
            let name = family.split(' ').next().unwrap_or_default();
            renamed += &family.replacen(&format!("{name} "), &format!("{name}_total "), 2);
        } else {
            renamed += family;
        }
    }
    renamed
}

type Labels<'a> = &'a [(&'static str, &'a str)];

#[derive(Debug)]
enum Value {
    Counter(u64),
    /// A counter too.
    Seconds(f64),
    Gauge(f64),
    Histogram(Distribution),
}

#[derive(Debug)]
struct Family {
    name: &'static str,
    help: &'static str,
    series: Vec<Series>,
}

#[derive(Debug)]
struct Series {
    labels: Vec<(&'static str, String)>,
    value: Value,
}

#[derive(Debug, Default)]
struct Families(Vec<Family>);

impl Families {
    fn of(report: &Report) -> Self {
        let mut all = Self::default();
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        all.gauge("build_info", "Always 1; the label holds the version.", &version, 1.0);
        for status in &report.clouds {
            for totals in status.window.latest() {
                all.requests(status.name(), &totals.requests);
                all.counters(status.name(), totals);
            }
            all.state(status);
            all.events(status);
            all.clients(status);
        }
        for status in &report.autoscalers {
            all.autoscaler(status);
        }
        if let Some(unaddressed) = &report.unaddressed {
            all.requests("(by region)", &unaddressed.by_region);
            all.requests("(none)", &unaddressed.other);
        }
        if let Some(settings) = &report.settings {
            all.settings(settings);
        }
        if let Some(replicas) = &report.replicas {
            all.replicas(replicas);
        }
        for client in &report.clients {
            if let Some(count) = client.rate_limited {
                let help = "Requests refused for being past the client's rate.";
                all.counter("client_rate_limited", help, &[("client", &client.name)], count);
            }
        }
        for dead in &report.restarted {
            all.counter("task_restarts", "Deaths of a background task.", &[("task", &dead.task)], dead.restarts);
        }
        all
    }

    fn requests(&mut self, cloud: &str, requests: &Requests) {
        let counts = [("answered", requests.answered), ("refused", requests.refused), ("failed", requests.failed)];
        for (result, count) in counts {
            let help = "Requests, by status: answered is below 400, refused below 500.";
            self.counter("requests", help, &[("cloud", cloud), ("result", result)], count);
        }
        self.histogram("request_duration_seconds", "Time until a reply began.", cloud, &requests.latency);
    }

    fn counters(&mut self, cloud: &str, totals: &Totals) {
        for ((action, outcome), count) in &totals.calls {
            let labels = [("cloud", cloud), ("action", action), ("outcome", outcome.as_str())];
            self.counter("cloud_calls", "Attempts at a cloud call; unreachable ones were never sent.", &labels, *count);
        }
        if let Some(latency) = &totals.call_latency {
            self.histogram("cloud_call_duration_seconds", "Time that one attempt at a call took.", cloud, latency);
        }
        for cache in &totals.caches {
            for (result, reads) in CACHE_RESULTS {
                let labels = [("cloud", cloud), ("cache", cache.name), ("result", result)];
                self.counter("cache_requests", "Reads of a cache.", &labels, reads(cache));
            }
            let labels = [("cloud", cloud), ("cache", cache.name)];
            self.gauge("cache_entries", "Entries in a cache.", &labels, cache.entries as f64);
        }
        let Some(batches) = &totals.batches else { return };
        self.histogram("batch_size", "Instance ids in one batch.", cloud, &batches.sizes);
        self.histogram("batch_wait_seconds", "Time that a batch's first id waited.", cloud, &batches.waits);
        for (reason, count) in &batches.closed {
            let labels = [("cloud", cloud), ("reason", reason.as_str())];
            self.counter("batches_closed", "Batches, by why they closed.", &labels, *count);
        }
        self.gauge("batch_queued_ids", "Instance ids waiting for a batch.", &[("cloud", cloud)], batches.queued as f64);
    }

    fn state(&mut self, status: &CloudStatus) {
        let cloud = ("cloud", status.name());
        let held = &status.summary;
        for state in CloudState::ALL {
            let help = "1 for the state that the cloud is in, 0 for the others.";
            self.gauge("cloud_state", help, &[cloud, ("state", state.as_str())], f64::from(state == status.state));
        }
        for (bucket, budget) in &status.budgets {
            let labels = [cloud, ("bucket", bucket)];
            self.gauge("budget_rate", "Calls a second allowed now; lower after a throttle.", &labels, budget.rate);
            self.gauge("budget_tokens", "Calls that could be made at once.", &labels, budget.tokens);
            self.gauge("budget_queued_calls", "Calls waiting for the budget.", &labels, budget.queued as f64);
        }
        if let Some(age) = status.since_last_answer {
            let help = "Time since the cloud last answered a call.";
            self.gauge("cloud_last_answer_age_seconds", help, &[cloud], age.as_secs_f64());
        }
        for (kind, age) in &held.ages {
            let help = "Age of the oldest piece of data that is refreshed in the background.";
            self.gauge("data_age_seconds", help, &[cloud, ("kind", kind.as_str())], age.as_secs_f64());
        }
        for (name, help, count) in [
            ("node_groups", "Registered node groups.", held.groups),
            ("node_groups_off_target", "Node groups with nodes on their way or failed.", held.off_target.len()),
            ("node_groups_unreadable", "Node groups whose latest read failed.", held.unreadable_groups),
            (
                "unsettled_operations",
                "Writes whose reply was lost and whose outcome is unknown.",
                held.unsettled_operations,
            ),
            ("node_classes_without_image", "Node classes whose terms match no usable image.", held.imageless_classes),
            ("node_classes_degraded", "Node classes whose latest read failed.", held.degraded_classes),
            ("freezes", "Freezes that cover the cloud or one of its groups.", held.freezes),
        ] {
            self.gauge(name, help, &[cloud], count as f64);
        }
    }

    fn clients(&mut self, status: &CloudStatus) {
        for client in &status.clients {
            let labels = [("cloud", status.name()), ("client", &client.name)];
            self.counter("client_requests", "Requests that a client was let through with.", &labels, client.requests);
            let help = "Instance ids that a client put into batches.";
            self.counter("client_batched_ids", help, &labels, client.batched_ids);
            let help = "Cloud calls made for one client's reads alone.";
            self.counter("client_own_calls", help, &labels, client.own_calls);
        }
    }

    fn autoscaler(&mut self, status: &AutoscalerStatus) {
        let settings = status.settings();
        let labels = [("cloud", settings.cloud.as_str()), ("autoscaler", &settings.name)];
        let help = "When the autoscaler last called; 0 if it has not since the gateway started.";
        let last_call = status.last_call.map_or(0, |at| at.timestamp());
        self.gauge("autoscaler_last_call_timestamp_seconds", help, &labels, last_call as f64);
        for (state, name) in
            [(GroupState::Offered, "offered"), (GroupState::Pending, "pending"), (GroupState::LeftOut, "left-out")]
        {
            let help = "The autoscaler's node groups. It is told only of those that are offered.";
            let labels = [labels[0], labels[1], ("state", name)];
            self.gauge("autoscaler_node_groups", help, &labels, status.count(state) as f64);
        }
        let help = "The autoscaler's node groups that another autoscaler has too.";
        self.gauge("autoscaler_shared_node_groups", help, &labels, status.count_shared() as f64);
    }

    fn counter(&mut self, name: &'static str, help: &'static str, labels: Labels, count: u64) {
        self.add(name, help, labels, Value::Counter(count));
    }

    fn gauge(&mut self, name: &'static str, help: &'static str, labels: Labels, level: f64) {
        self.add(name, help, labels, Value::Gauge(level));
    }

    fn histogram(&mut self, name: &'static str, help: &'static str, cloud: &str, values: &Distribution) {
        self.add(name, help, &[("cloud", cloud)], Value::Histogram(values.clone()));
    }

    fn add(&mut self, name: &'static str, help: &'static str, labels: Labels, value: Value) {
        let labels = labels.iter().map(|(key, text)| (*key, (*text).to_owned())).collect();
        let series = Series { labels, value };
        match self.0.iter_mut().find(|family| family.name == name) {
            Some(family) => family.series.push(series),
            None => self.0.push(Family { name, help, series: vec![series] }),
        }
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Family { name, help, series } in &self.0 {
            let kind = match series[0].value {
                Value::Counter(_) | Value::Seconds(_) => MetricType::Counter,
                Value::Gauge(_) => MetricType::Gauge,
                Value::Histogram(_) => MetricType::Histogram,
            };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for Series { labels, value } in series {
                let mut metric = family.encode_family(labels)?;
                match value {
                    Value::Counter(count) => metric.encode_counter::<NoLabelSet, _, u64>(count, None)?,
                    Value::Seconds(total) => metric.encode_counter::<NoLabelSet, _, u64>(total, None)?,
                    Value::Gauge(level) => metric.encode_gauge(level)?,
                    Value::Histogram(values) => {
                        let bounds = values.bounds.iter().copied().chain([f64::INFINITY]);
                        let buckets: Vec<_> = bounds.zip(values.counts.iter().copied()).collect();
                        metric.encode_histogram::<NoLabelSet>(values.sum, values.count(), &buckets, None)?;
                    }
                }
            }
        }
        Ok(())
    }
}
