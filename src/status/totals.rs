//! Every counter of one cloud at one moment.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::requests::{Meter, Requests};
use crate::auth::{Caller, Callers};
use crate::cloud::Outcome;
use crate::flow::batch::BatchStats;
use crate::flow::cache::CacheStats;
use crate::flow::fair_queue::Lane;
use crate::meter::Distribution;
use crate::service::Cloud;

#[derive(Clone, Debug)]
pub struct Totals {
    pub requests: Requests,
    /// By action and outcome.
    pub calls: BTreeMap<(Cow<'static, str>, Outcome), u64>,
    /// Those that clients waited for, by lane and action.
    pub calls_by_lane: BTreeMap<(Lane, Cow<'static, str>), u64>,
    pub call_latency: Option<Distribution>,
    pub caches: Vec<CacheStats>,
    pub batches: Option<BatchStats>,
    /// By the callers' lanes.
    pub clients: Vec<ClientTotals>,
}

/// What one client asked of one cloud.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClientTotals {
    pub requests: u64,
    /// Instance ids that it put into batches, which share their calls with other clients.
    pub batched_ids: u64,
    /// Calls made for its reads alone.
    pub own_calls: u64,
}

impl Totals {
    pub(super) fn of(cloud: &Cloud, meter: &Meter, callers: &Callers) -> Self {
        let upstream = cloud.connection.upstream.stats();
        let batches = cloud.aws().ok().map(|aws| aws.instances.batch_stats());
        let load = |caller: &Caller| {
            let mut submitted = batches.iter().flat_map(|batches| &batches.submitted);
            let own_calls = upstream.log.by_lane.range((caller.lane, Cow::default())..);
            ClientTotals {
                requests: caller.requests_to(cloud.name()),
                batched_ids: submitted.find(|(lane, _)| *lane == caller.lane).map_or(0, |(_, ids)| *ids),
                own_calls: own_calls.take_while(|((lane, _), _)| *lane == caller.lane).map(|(_, calls)| calls).sum(),
            }
        };
        Self {
            requests: meter.read(),
            clients: callers.by_lane(load),
            calls: upstream.log.calls,
            calls_by_lane: upstream.log.by_lane,
            call_latency: Some(upstream.latency),
            caches: cloud.cache_stats(),
            batches,
        }
    }

    pub(super) fn of_requests(meter: &Meter) -> Self {
        Self {
            requests: meter.read(),
            calls: BTreeMap::new(),
            calls_by_lane: BTreeMap::new(),
            call_latency: None,
            caches: Vec::new(),
            batches: None,
            clients: Vec::new(),
        }
    }

    pub fn calls_that(&self, ended: impl Fn(Outcome) -> bool) -> u64 {
        self.calls.iter().filter(|((_, outcome), _)| ended(*outcome)).map(|(_, count)| count).sum()
    }

    /// Every attempt that left for the cloud, with retries and background work.
    pub fn calls_sent(&self) -> u64 {
        self.calls_that(|outcome| outcome != Outcome::Unreachable)
    }

    /// Sums one figure over the cache of that name, or over all.
    pub fn cached(&self, name: Option<&str>, figure: impl Fn(&CacheStats) -> u64) -> u64 {
        self.caches.iter().filter(|cache| name.is_none_or(|name| cache.name == name)).map(figure).sum()
    }
}
