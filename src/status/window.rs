//! What the counters of some clouds did over a stretch of time. Every figure that is shown anywhere
//! is defined here.

use std::sync::Arc;
use std::time::Duration;

use super::Totals;
use super::history::{Sample, Samples};
use super::requests::MeterId;
use crate::flow::batch::Reason;
use crate::flow::cache::CacheStats;
use crate::flow::fair_queue::Lane;
use crate::meter::Distribution;

type Reads = fn(&CacheStats) -> u64;

pub const CACHE_RESULTS: [(&str, Reads); 4] = [
    ("hit", |cache| cache.hit),
    ("joined", |cache| cache.joined),
    ("stale", |cache| cache.stale),
    ("miss", |cache| cache.miss),
];

#[derive(Clone)]
pub struct Window {
    samples: Samples,
    /// Which of each sample's totals count.
    meters: Vec<MeterId>,
}

impl Window {
    pub(super) fn new(samples: Samples, meters: Vec<MeterId>) -> Self {
        Self { samples, meters }
    }

    /// Also counts the requests that named only a region, if `included`.
    pub(super) fn with_requests_by_region(mut self, included: bool) -> Self {
        if included {
            self.meters.push(MeterId::BY_REGION);
        }
        self
    }

    pub fn length(&self) -> Duration {
        self.last().at - self.samples[0].at
    }

    /// How much a counter increased.
    pub fn increase(&self, counter: impl Fn(&Totals) -> u64) -> u64 {
        self.now(&counter).saturating_sub(self.sum(&self.samples[0], &counter))
    }

    pub fn now(&self, figure: impl Fn(&Totals) -> u64) -> u64 {
        self.sum(self.last(), figure)
    }

    pub fn latest(&self) -> impl Iterator<Item = &Totals> {
        self.meters.iter().filter_map(|id| self.last().totals.get(id))
    }

    /// How many seconds ago each step between two samples ended.
    pub fn step_ends(&self) -> impl Iterator<Item = f64> {
        self.samples[1..].iter().map(|sample| (self.last().at - sample.at).as_secs_f64())
    }

    /// A counter's increase per second, in each step.
    pub fn rates(&self, counter: impl Fn(&Totals) -> u64) -> Vec<f64> {
        let rate = |pair: &[Arc<Sample>]| {
            let increase = self.sum(&pair[1], &counter).saturating_sub(self.sum(&pair[0], &counter));
            increase as f64 / (pair[1].at - pair[0].at).as_secs_f64().max(1.0)
        };
        self.samples.windows(2).map(rate).collect()
    }

    /// The values that a histogram observed in this window. `None` if no cloud has that histogram.
    pub fn distribution(&self, histogram: impl Fn(&Totals) -> Option<&Distribution>) -> Option<Distribution> {
        let bounds = self.latest().find_map(&histogram)?.bounds;
        let count = |bucket: usize| self.increase(|totals| histogram(totals).map_or(0, |seen| seen.counts[bucket]));
        let millionths = self.increase(|totals| histogram(totals).map_or(0, |seen| (seen.sum * 1e6).round() as u64));
        Some(Distribution { bounds, counts: (0..=bounds.len()).map(count).collect(), sum: millionths as f64 / 1e6 })
    }

    /// Successful requests minus all calls to the cloud. It is negative if background work costs
    /// more than caching saves.
    pub fn calls_saved(&self) -> i64 {
        self.increase(|totals| totals.requests.answered) as i64 - self.increase(Totals::calls_sent) as i64
    }

    /// The reads of the cache of that name, or of all, in the order of [`CACHE_RESULTS`].
    pub fn cache_reads(&self, cache: Option<&str>) -> [u64; 4] {
        CACHE_RESULTS.map(|(_, reads)| self.increase(|totals| totals.cached(cache, reads)))
    }

    /// The share of cache reads that were fresh hits. A stale answer is not a hit.
    pub fn hit_rate(&self, cache: Option<&str>) -> Option<f64> {
        let reads = self.cache_reads(cache);
        let total: u64 = reads.iter().sum();
        (total > 0).then(|| reads[0] as f64 / total as f64)
    }

    pub fn batches_closed(&self, reason: Reason) -> u64 {
        self.increase(|totals| {
            let mut closed = totals.batches.iter().flat_map(|batches| &batches.closed);
            closed.find(|(why, _)| *why == reason).map_or(0, |(_, count)| *count)
        })
    }

    pub fn batch_sizes(&self) -> Option<Distribution> {
        self.distribution(|totals| totals.batches.as_ref().map(|batches| &batches.sizes))
    }

    pub fn batch_waits(&self) -> Option<Distribution> {
        self.distribution(|totals| totals.batches.as_ref().map(|batches| &batches.waits))
    }

    pub fn call_latency(&self) -> Option<Distribution> {
        self.distribution(|totals| totals.call_latency.as_ref())
    }

    pub fn request_latency(&self) -> Option<Distribution> {
        self.distribution(|totals| Some(&totals.requests.latency))
    }

    pub(super) fn rate_limited(&self, caller: Lane) -> u64 {
        let count = |sample: &Sample| sample.rate_limited.get(caller.index()).copied().unwrap_or(0);
        count(self.last()).saturating_sub(count(&self.samples[0]))
    }

    fn last(&self) -> &Sample {
        &self.samples[self.samples.len() - 1]
    }

    fn sum(&self, sample: &Sample, figure: impl Fn(&Totals) -> u64) -> u64 {
        self.meters.iter().filter_map(|id| sample.totals.get(id)).map(figure).sum()
    }
}

pub fn mean(values: &Distribution) -> Option<f64> {
    (values.count() > 0).then(|| values.sum / values.count() as f64)
}

/// The least bucket bound at or under which `share` of the values lie; infinite if they lie past the last.
pub fn quantile_bound(values: &Distribution, share: f64) -> Option<f64> {
    let wanted = (values.count() as f64 * share).ceil().max(1.0) as u64;
    let mut seen = 0;
    let bucket = values.counts.iter().position(|count| {
        seen += count;
        seen >= wanted
    })?;
    Some(values.bounds.get(bucket).copied().unwrap_or(f64::INFINITY))
}
