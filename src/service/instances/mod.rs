//! EC2 instances of one cloud, by id or by filters, for every front door.
//!
//! Each answer is either true as of its stated age, or an error. A failure never reads as "absent".

mod by_id;
mod isolate;
mod listings;
mod lookup;
mod source;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

pub use self::by_id::{Lookup, MAX_IDS};
use self::listings::Crawl;
use self::lookup::Lookups;
use self::source::Source;
use super::{Code, Error, Shared};
use crate::batch::{BatchStats, Batcher, Limits};
use crate::cache::{Cache, CacheStats, Cacheable, Freshness, Policy};
use crate::cloud::aws::Sdk;
use crate::cloud::aws::ec2::{Ec2, Known, blames_filters};
use crate::cloud::{CloudError, Connection};
use crate::fair_queue::Lane;
use crate::fingerprint::Fingerprint;
use crate::model::instance::{FilterSet, Instance, InstanceId, Listing};

/// Who reads, and how fresh they need it.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    pub lane: Lane,
    pub freshness: Freshness,
}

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
    listings: Arc<Cache<FilterSet, Arc<Listing>, CloudError>>,
    inventory: Option<Arc<Cache<(), Arc<Crawl>, CloudError>>>,
    /// Ids in the inventory whose record a later listing proved outdated, and when. A later crawl clears them.
    disproved: RwLock<HashMap<InstanceId, Instant>>,
    /// Set while crawls end at `max_instances`. Only the background loop then tries again.
    too_many_to_crawl: AtomicBool,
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
        let inventory = settings.inventory.map(|interval| {
            Cache::<(), Arc<Crawl>, _>::new("inventory", Policy { ttl: interval * 2, ..policy }, clock.clone())
        });
        let (held, crawls) = (singles.clone(), inventory.clone());
        let known: Known = Arc::new(move |id| match held.peek(&id).map(|entry| entry.value) {
            Some(Presence::Found(instance)) => Some(instance),
            _ => crawls.as_ref()?.peek(&())?.value.inventory.get(id).cloned(),
        });
        let source = Source {
            ec2: Ec2::new(sdk),
            upstream: connection.upstream.clone(),
            clock: clock.clone(),
            known,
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
            inventory,
            disproved: RwLock::default(),
            too_many_to_crawl: AtomicBool::new(false),
        });
        if let Some(interval) = settings.inventory {
            let crawler = instances.clone();
            shared
                .tasks
                .supervise(format!("{}/inventory", settings.name), move || crawler.clone().crawl_every(interval));
        }
        instances
    }

    /// Listings and the inventory go even for one id: any of them might hold it, or lack it.
    pub fn invalidate(&self, id: Option<&str>) -> Result<(), Error> {
        let id = id.map(parse_id).transpose()?;
        self.inventory.iter().for_each(|inventory| inventory.invalidate_all());
        self.listings.invalidate_all();
        self.verdicts.invalidate_all();
        match id {
            Some(id) => self.singles.invalidate(&id),
            None => self.singles.invalidate_all(),
        }
        Ok(())
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        let inventory = self.inventory.as_ref().map(|cache| {
            let entries = cache.peek(&()).map_or(0, |crawl| crawl.value.inventory.all.instances().len());
            CacheStats { entries, ..cache.stats() }
        });
        [self.singles.stats(), self.verdicts.stats(), self.listings.stats()].into_iter().chain(inventory).collect()
    }

    pub fn batch_stats(&self) -> BatchStats {
        self.batcher.stats()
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
