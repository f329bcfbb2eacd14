//! EC2 instances of one cloud, by id or by filters, for every door.
//!
//! Each answer is either true as of its stated age, or an error. A failure never reads as "absent".
//!
//! Each part uses only those below it:
//!
//! | Part | Job |
//! |---|---|
//! | `events`, `announced` | Has the instances that events name read again |
//! | `listings`, `overlay` | Instances by filters, corrected for recent changes |
//! | `crawler`, `crawl_pages` | Fills the inventory in the background |
//! | `by_id`, `batch` | Instances by id, many to a call |
//! | `inventory`, `crawl` | The latest read of every instance |
//! | `holders` | The instance that a volume or an interface is attached to |
//! | `source` | The calls to EC2 |
//! | `recorder` | Saves the inventory, and what changed in it |
//! | `changes` | The ids that are known to have changed |

mod announced;
mod batch;
mod by_id;
mod cached_listing;
mod change_log;
mod changes;
mod crawl;
mod crawl_pages;
mod crawler;
mod events;
mod holders;
mod inventory;
mod listings;
mod matching;
mod overlay;
mod presence;
mod recorder;
mod source;
mod status;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};

use self::batch::LookupExecutor;
use self::by_id::ById;
use self::changes::RecentChanges;
pub use self::changes::Written;
use self::crawler::Crawler;
use self::events::EventRounds;
use self::holders::Holders;
use self::inventory::InventoryCache;
use self::listings::Listings;
use self::matching::Matching;
pub use self::presence::Lookup;
use self::recorder::{Inbox, Recorder};
use self::source::InstanceSource;
pub use self::status::InventoryStatus;
use super::Shared;
use crate::clock::{Clock, Moment};
use crate::cloud::aws::Sdk;
use crate::cloud::aws::ec2::blames_filters;
use crate::cloud::{CloudError, Connection, run_blocking};
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::batch::{BatchStats, Batcher, Limits};
use crate::flow::cache::{CacheStats, Freshness, Policy, Provenance, Served, Source};
use crate::flow::fair_queue::Lane;
use crate::model::instance::{FilterSet, InstanceId, Listing, LocalFilters, Records};
use crate::store::InventoryHeader;

/// The most ids in one request.
pub const MAX_IDS: usize = 10_000;
const PRUNING_INTERVAL: Duration = Duration::from_secs(30);

pub struct Instances {
    pub holders: Holders,
    /// The stored inventory knows of no change after this time.
    pub stored_until: Option<DateTime<Utc>>,
    by_id: Arc<ById>,
    listings: Arc<Listings>,
    /// `None` unless the `inventory` setting asks for crawls.
    inventory: Option<Arc<InventoryCache>>,
    changes: Arc<RecentChanges>,
    events: Arc<EventRounds>,
    recorder: Arc<Recorder>,
    matching: Arc<Matching>,
    clock: Clock,
}

impl Instances {
    pub async fn start(shared: &Shared, connection: &Connection, sdk: &Sdk) -> anyhow::Result<Arc<Self>> {
        let settings = &connection.settings;
        let stored = if settings.stores_inventory() {
            shared.store.inventory_header(&settings.name).await.context("cannot read the stored inventory")?
        } else {
            None
        };
        let inbox = Arc::new(Inbox::new(shared.clock.clone()));
        let source = Arc::new(InstanceSource::new(connection, sdk, settings.inventory.map(|_| inbox.clone())));
        let this = Arc::new(Self::new(shared, connection, &source, inbox, stored.clone()));
        let task_name = |job: &str| format!("{}/{job}", connection.settings.name);

        let follower = this.clone();
        shared.tasks.supervise(task_name("changed instances"), move || follower.clone().follow_changes());

        if connection.settings.events_queue.is_some() {
            let follower = this.clone();
            shared.tasks.supervise(task_name("instance events"), move || follower.clone().follow_events());
        }

        let records = source.records().clone();
        let clock = shared.clock.clone();
        shared.tasks.supervise(task_name("instance records"), move || prune_records(records.clone(), clock.clone()));

        if let Some(interval) = connection.settings.inventory
            && let Some(inventory) = this.inventory.clone()
        {
            if stored.is_none() {
                inventory.admit_readers();
            }
            let crawler = Arc::new(Crawler {
                shared: shared.clone(),
                settings: settings.clone(),
                source,
                inventory,
                by_id: this.by_id.clone(),
                changes: this.changes.clone(),
                recorder: this.recorder.clone(),
                stored: stored.into(),
            });
            shared.tasks.supervise(task_name("inventory"), move || crawler.clone().run(interval));
        }
        Ok(this)
    }

    fn new(
        shared: &Shared,
        connection: &Connection,
        source: &Arc<InstanceSource>,
        inbox: Arc<Inbox>,
        stored: Option<InventoryHeader>,
    ) -> Self {
        let (settings, clock) = (&connection.settings, &shared.clock);
        let policy = connection.cache_policy(settings.cache.max_instances);
        let changes = Arc::new(RecentChanges::new(clock.clone(), settings.lag_window));
        if let Some(outdated) =
            stored.as_ref().and_then(|header| header.outdated.as_ref()).filter(|ids| !ids.is_empty())
        {
            changes.mark(outdated);
        }
        let events = Arc::new(EventRounds::new(clock.clone(), settings.lag_window, settings.batch.max_items));
        let matching = Arc::new(Matching::new(settings.timeout));
        let inventory = settings.inventory.map(|interval| {
            // Twice the interval, so that readers always hit while crawls succeed.
            let policy = Policy { ttl: interval * 2, ..policy };
            Arc::new(InventoryCache::new(policy, changes.clone(), inbox.clone(), clock.clone()))
        });
        let batch = settings.batch;
        let limits = Limits { idle: batch.idle, max_wait: batch.max_wait, max_items: batch.max_items };
        let batcher = Batcher::new(LookupExecutor::new(source.clone(), settings.max_attempts, clock.clone()), limits);
        let by_id = Arc::new(ById::new(batcher, policy, inventory.clone(), changes.clone(), matching.clone(), clock));
        let listings =
            Arc::new(Listings::new(policy, source.clone(), by_id.clone(), changes.clone(), matching.clone(), clock));
        Self {
            holders: Holders::new(source.clone(), policy, clock),
            stored_until: stored.as_ref().map(|header| header.saved_at),
            recorder: Recorder::start(shared, connection, inbox, changes.clone(), events.clone(), stored),
            clock: clock.clone(),
            by_id,
            listings,
            inventory,
            changes,
            events,
            matching,
        }
    }

    pub async fn lookup(&self, id: InstanceId, filters: &FilterSet, reader: Reader) -> Result<Served<Lookup>, Error> {
        self.until_loaded(reader.freshness).await;
        if filters.is_empty() {
            return Ok(self.by_id.get(id, reader).await.map_err(explain)?.map(Lookup::from));
        }
        // Boxed to keep the future of the plain lookup, which is most of all traffic, small.
        let filtered = |reader| async move {
            let mut lookups = Box::pin(self.by_id.get_filtered(&[id], filters, reader)).await.map_err(explain)?;
            lookups.pop().ok_or_else(|| Error::internal("a lookup had no answer"))
        };
        let served = filtered(reader).await?;
        // "No match" reads as "absent", which never rests on a stale record.
        if matches!(served.value, Lookup::NoMatch) && served.provenance.source == Source::Stale {
            return filtered(reader.with_freshness(reader.freshness.never_stale())).await;
        }
        Ok(served)
    }

    /// One answer per id, in order, or an error if any could not be had. There is no provenance
    /// without ids.
    pub async fn lookup_all(
        &self,
        ids: &[InstanceId],
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<(Vec<Lookup>, Option<Provenance>), Error> {
        self.until_loaded(reader.freshness).await;
        if let ([id], true) = (ids, filters.is_empty()) {
            let Served { value, provenance } = self.by_id.get(*id, reader).await.map_err(explain)?;
            return Ok((vec![value.into()], Some(provenance)));
        }
        let lookups = Box::pin(self.by_id.get_filtered(ids, filters, reader)).await.map_err(explain)?;
        let provenance = lookups.iter().map(|served| served.provenance).reduce(Provenance::and);
        Ok((lookups.into_iter().map(|served| served.value).collect(), provenance))
    }

    /// There is no provenance when the filters can match nothing, whatever the cloud holds.
    pub async fn list(&self, filters: &FilterSet, reader: Reader) -> Result<(Arc<Listing>, Option<Provenance>), Error> {
        let (local, remote) = filters.split();
        // These are lookups, so they are batched, and an id that the inventory lacks is asked for.
        if remote.is_empty()
            && let Some(ids) = local.named_ids()
        {
            let (lookups, provenance) = self.lookup_all(&ids, filters, reader).await?;
            let found = lookups.into_iter().filter_map(Lookup::found).filter(|found| filters.shows(found));
            return Ok((Listing::grouped(found.collect()), provenance));
        }
        self.until_loaded(reader.freshness).await;
        let served = match &self.inventory {
            Some(inventory) if remote.is_empty() => {
                self.listings.list_from_inventory(inventory, filters, local, reader).await
            }
            _ => self.listings.list_from_ec2(filters, reader).await,
        };
        let Served { value, provenance } = served.map_err(explain)?;
        Ok((value, Some(provenance)))
    }

    /// Those that had this address at the last crawl that the history has taken in. `None` before the first.
    pub async fn crawled_with_address(&self, address: IpAddr, lane: Lane) -> Result<Option<Vec<InstanceId>>, Error> {
        self.until_loaded(Freshness::ANY).await;
        let Some(crawl) = self.recorder.last_recorded() else { return Ok(None) };
        let find = self.matching.run(lane, move |stop| {
            let mut ids = Vec::new();
            for filters in LocalFilters::for_address(address) {
                let found = crawl.inventory.select(&filters, || stop.is_cancelled())?;
                ids.extend(found.instances().iter().map(|instance| instance.id));
            }
            Some(ids)
        });
        Ok(Some(find.await?))
    }

    /// Says that these instances have changed, or may have. No later read gets what was known
    /// before.
    pub fn mark_changed(&self, ids: &[InstanceId]) {
        self.changes.mark(ids);
        self.read_ahead(ids);
    }

    /// For `lag_window` from now, every read of these instances is as fresh as EC2 itself. They are
    /// read only when someone asks, so a write costs no call of its own.
    pub fn mark_written(&self, written: &Written) {
        self.changes.mark_written(written);
    }

    /// When any instance was last known to change, other than through the proxy.
    pub fn last_change(&self) -> Option<Moment> {
        self.changes.latest()
    }

    /// Returns how many entries that drops. Without an id, listings go to EC2 by their own filters until the next crawl.
    pub fn invalidate(&self, id: Option<&str>) -> Result<usize, Error> {
        if let Some(id) = id {
            let id = parse_id(id)?;
            let was_cached = self.by_id.holds(id);
            self.mark_changed(&[id]);
            return Ok(was_cached.into());
        }
        let crawled = self.inventory.as_ref().map_or(0, |inventory| inventory.stats().entries);
        if let Some(inventory) = &self.inventory {
            inventory.invalidate();
        }
        Ok(crawled + self.listings.invalidate() + self.by_id.invalidate())
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        let mut stats = Vec::from(self.by_id.cache_stats());
        stats.push(self.listings.stats());
        stats.extend(self.inventory.as_ref().map(|inventory| inventory.stats()));
        stats
    }

    pub fn batch_stats(&self) -> BatchStats {
        self.by_id.batch_stats()
    }

    /// A reader that takes nothing cached has no reason to wait.
    async fn until_loaded(&self, freshness: Freshness) {
        if let Some(inventory) = self.inventory.as_ref().filter(|inventory| inventory.is_loading())
            && freshness.accepts(Duration::ZERO)
        {
            Box::pin(inventory.wait_while_loading()).await;
        }
    }

    /// Spares the next listing its wait for these ids. Where nobody lists, the call would be
    /// wasted.
    fn read_ahead(&self, ids: &[InstanceId]) {
        if self.inventory.is_some() || self.listings.stats().entries > 0 {
            // The loads run whether or not they are awaited.
            drop(self.by_id.get_each(ids, Reader::client(Lane::SHARED, Freshness::ANY)));
        }
    }

    async fn follow_changes(self: Arc<Self>) {
        loop {
            let ids = self.changes.next_past_lag().await;
            self.read_ahead(&ids);
        }
    }
}

async fn prune_records(records: Arc<Records>, clock: Clock) {
    loop {
        clock.sleep(PRUNING_INTERVAL).await;
        let records = records.clone();
        let _ = run_blocking(move || records.forget_dropped()).await;
    }
}

/// An id as a person typed it.
pub fn parse_id(text: &str) -> Result<InstanceId, Error> {
    text.trim().parse().map_err(Error::invalid)
}

/// A filter that EC2 refuses is the caller's mistake, not the cloud's.
fn explain(error: CloudError) -> Error {
    if !blames_filters(&error) {
        return error.into();
    }
    let detail = format!("EC2 refused the filters: {}; use the names that DescribeInstances documents", error.message);
    Error { cloud: Some(Box::new(error)), ..Error::new(Code::InvalidRequest, detail) }
}
