//! EC2 instances of one cloud, by id or by filters, for every front door.
//!
//! Each answer is either true as of its stated age, or an error. A failure never reads as "absent".

mod by_id;
mod change_log;
mod changes;
mod inventory;
mod isolate;
mod listings;
mod lookup;
mod matching;
mod overlay;
mod source;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

pub use self::by_id::{Lookup, MAX_IDS};
use self::changes::Changes;
use self::inventory::Crawls;
use self::lookup::Lookups;
use self::matching::Matching;
use self::overlay::Listed;
use self::source::Source;
use super::Shared;
use crate::cloud::aws::Sdk;
use crate::cloud::aws::ec2::{Ec2, blames_filters};
use crate::cloud::{CloudError, Connection, run_blocking};
use crate::error::{Code, Error};
use crate::fingerprint::Fingerprint;
use crate::flow::Reader;
use crate::flow::batch::{BatchStats, Batcher, Limits};
use crate::flow::cache::{Cache, CacheStats, Cacheable, Freshness, Policy};
use crate::flow::fair_queue::Lane;
use crate::model::instance::{FilterSet, Instance, InstanceId, Records};

const PRUNING_INTERVAL: Duration = Duration::from_secs(30);

/// What the cloud said about one id.
#[derive(Clone, Debug)]
pub enum Presence {
    Found(Arc<Instance>),
    Absent,
    /// EC2 rejects some ids of the right shape.
    Malformed,
}

impl Cacheable for Presence {
    fn is_absent(&self) -> bool {
        !matches!(self, Self::Found(_))
    }
}

pub struct Instances {
    source: Source,
    batcher: Arc<Batcher<Lookups>>,
    singles: Arc<Cache<InstanceId, Presence, CloudError>>,
    /// Whether an instance passes filters that only EC2 can evaluate. The key holds the record's fingerprint, so a
    /// verdict lapses as soon as the instance is seen to change.
    verdicts: Arc<Cache<(FilterSet, InstanceId, Fingerprint), Presence, CloudError>>,
    listings: Arc<Cache<FilterSet, Listed, CloudError>>,
    /// Absent without an inventory.
    crawls: Option<Crawls>,
    crawled_at: Mutex<Option<Instant>>,
    crawl_invalidated: Notify,
    changes: Changes,
    matching: Matching,
    timeout: Duration,
}

impl Instances {
    pub fn start(shared: &Shared, connection: &Connection, sdk: &Sdk) -> Arc<Self> {
        let (settings, clock) = (&connection.settings, &shared.clock);
        let policy = connection.cache_policy(settings.cache.max_instances);
        // An inventory's record stands in through its single entry, and for as long as the inventory itself would.
        let longer_life =
            settings.inventory.map_or(Duration::ZERO, |interval| (interval * 2).saturating_sub(policy.ttl));
        let singles = Cache::new(
            "instances",
            Policy { stale_if_error: policy.stale_if_error + longer_life, ..policy },
            clock.clone(),
        );
        let crawls = settings
            .inventory
            .map(|interval| Cache::new("inventory", Policy { ttl: interval * 2, ..policy }, clock.clone()));
        let source = Source {
            ec2: Ec2::new(sdk),
            upstream: connection.upstream.clone(),
            clock: clock.clone(),
            records: Arc::new(Records::new(settings.cache.max_instances as usize)),
            max_instances: settings.cache.max_instances,
        };
        let lookups = Lookups { source: source.clone(), max_attempts: settings.max_attempts, outage: Mutex::default() };
        let batch = settings.batch;
        let instances = Arc::new(Self {
            source,
            batcher: Batcher::new(
                lookups,
                Limits { idle: batch.idle, max_wait: batch.max_wait, max_items: batch.max_items },
            ),
            singles,
            verdicts: Cache::new("filtered-instances", policy, clock.clone()),
            // Twice, so that the largest listing allowed fits beside others.
            listings: Cache::new("listings", Policy { capacity: policy.capacity * 2 + 64, ..policy }, clock.clone()),
            crawls,
            crawled_at: Mutex::default(),
            crawl_invalidated: Notify::new(),
            changes: Changes::new(clock.clone(), settings.lag_window),
            matching: Matching::new(settings.timeout),
            timeout: settings.timeout,
        });
        let follower = instances.clone();
        shared
            .tasks
            .supervise(format!("{}/changed instances", settings.name), move || follower.clone().follow_changes());
        let pruner = instances.clone();
        shared.tasks.supervise(format!("{}/instance records", settings.name), move || pruner.clone().prune_records());
        if let Some(interval) = settings.inventory {
            let crawler = instances.clone();
            shared
                .tasks
                .supervise(format!("{}/inventory", settings.name), move || crawler.clone().crawl_every(interval));
        }
        instances
    }

    /// Says that these instances have changed, or may have. No read that begins later is answered with what was known.
    pub fn mark_changed(self: &Arc<Self>, ids: &[InstanceId]) {
        self.changes.mark(ids);
        self.read_ahead(ids);
    }

    /// When any instance was last known to change.
    pub fn last_change(&self) -> Option<Instant> {
        self.changes.latest()
    }

    /// Without an id, listings go to EC2 by their own filters until the next crawl.
    pub fn invalidate(self: &Arc<Self>, id: Option<&str>) -> Result<(), Error> {
        if let Some(id) = id {
            self.mark_changed(&[parse_id(id)?]);
            return Ok(());
        }
        self.crawls.iter().for_each(|crawls| crawls.invalidate_all());
        self.crawled_at.lock().take();
        self.crawl_invalidated.notify_one();
        self.listings.invalidate_all();
        self.verdicts.invalidate_all();
        self.singles.invalidate_all();
        Ok(())
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        let inventory = self.crawls.as_ref().map(|cache| {
            let entries = cache.peek(&()).map_or(0, |crawl| crawl.value.inventory.all.instances().len());
            CacheStats { entries, ..cache.stats() }
        });
        [self.singles.stats(), self.verdicts.stats(), self.listings.stats()].into_iter().chain(inventory).collect()
    }

    pub fn batch_stats(&self) -> BatchStats {
        self.batcher.stats()
    }

    /// Spares the next listing its wait for these ids. Where nobody lists, it would be a call that nobody needs.
    fn read_ahead(self: &Arc<Self>, ids: &[InstanceId]) {
        if self.crawls.is_some() || self.listings.stats().entries > 0 {
            drop(self.presences(ids, Reader::client(Lane::SHARED, Freshness::ANY)));
        }
    }

    async fn follow_changes(self: Arc<Self>) {
        loop {
            let ids = self.changes.next_past_lag().await;
            self.read_ahead(&ids);
        }
    }

    async fn prune_records(self: Arc<Self>) {
        loop {
            self.source.clock.sleep(PRUNING_INTERVAL).await;
            let records = self.source.records.clone();
            let _ = run_blocking(move || records.forget_dropped()).await;
        }
    }
}

/// An id as a person typed it.
pub fn parse_id(text: &str) -> Result<InstanceId, Error> {
    text.trim().parse::<InstanceId>().map_err(|malformed| Error::invalid(malformed.to_string()))
}

/// A filter that EC2 refuses is the caller's mistake, not the cloud's.
fn explain(error: CloudError) -> Error {
    if !blames_filters(&error) {
        return error.into();
    }
    let detail = format!("EC2 refused the filters: {}; use the names that DescribeInstances documents", error.message);
    Error { cloud: Some(Box::new(error)), ..Error::new(Code::InvalidRequest, detail) }
}
