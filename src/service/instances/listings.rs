//! Instances by filters: from the inventory where it can answer, else from EC2. Only complete listings are published.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use quick_cache::Weighter;
use tokio::time::Instant;

use super::{Instances, Lookup, Presence, Reader, explain};
use crate::budget::Priority;
use crate::cache::{Cacheable, Observed, Provenance, Served};
use crate::cloud::{CloudError, Kind, off_the_runtime};
use crate::model::instance::{FilterSet, Inventory, Listing, LocalFilters};
use crate::service::Error;

/// The selections remembered from one crawl hold at most this many pointers, or their worth in filters.
const SELECTION_CAPACITY: u64 = 1_000_000;

pub struct Crawl {
    pub inventory: Inventory,
    selections: quick_cache::sync::Cache<FilterSet, Arc<Listing>, BySize>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<FilterSet, Arc<Listing>> for BySize {
    fn weight(&self, filters: &FilterSet, listing: &Arc<Listing>) -> u64 {
        let key_bytes: usize =
            filters.iter().flat_map(|(name, values)| values.iter().chain([name])).map(String::len).sum();
        listing.weight() + 100 + key_bytes as u64 / 8
    }
}

impl Cacheable for Arc<Crawl> {}

impl Cacheable for Arc<Listing> {
    /// An empty listing has a key to store too.
    fn weight(&self) -> u64 {
        self.instances().len() as u64 + 16
    }
}

impl Instances {
    /// There is no provenance when the filters can match nothing, whatever the cloud holds.
    pub async fn list(
        self: &Arc<Self>,
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<(Arc<Listing>, Option<Provenance>), Error> {
        let (local, remote) = filters.split();
        if remote.is_empty() {
            // These are lookups, so they are batched, and an id that the inventory lacks is asked for.
            if let Some(ids) = local.named_ids() {
                let (answers, provenance) = self.lookup_all(&ids, filters, reader).await?;
                return Ok((Listing::grouped(answers.into_iter().filter_map(Lookup::found).collect()), provenance));
            }
            if let Some(crawl) = self.crawl_for(reader).await? {
                return Ok((crawl.value.select(filters, local).await?, Some(crawl.provenance)));
            }
        }
        let (instances, wanted) = (self.clone(), filters.clone());
        let load = move |_| instances.load_listing(wanted, Priority::Read(reader.lane));
        let served = self.listings.get(filters, reader.freshness, load).await.map_err(explain)?;
        Ok((served.value, Some(served.provenance)))
    }

    /// How old the inventory is, if there is one.
    pub fn inventory_age(&self) -> Option<Duration> {
        Some(self.source.clock.since(self.inventory.as_ref()?.peek(&())?.at))
    }

    /// A crawl that outlasts the interval delays the next one rather than overlapping it.
    pub(super) async fn crawl_every(self: Arc<Self>, interval: Duration) {
        let Some(cache) = &self.inventory else { return };
        loop {
            let next = self.source.clock.sleep(interval);
            let instances = self.clone();
            if let Err(error) = cache.refresh(&(), move |_| instances.crawl(Priority::Background)).await {
                tracing::warn!(error = ?error.to_string(), "the inventory could not be read");
            }
            next.await;
        }
    }

    async fn crawl_for(self: &Arc<Self>, reader: Reader) -> Result<Option<Served<Arc<Crawl>>>, Error> {
        let Some(cache) = self.inventory.as_ref().filter(|_| !self.too_many_to_crawl.load(Relaxed)) else {
            return Ok(None);
        };
        // One reader's tight bound must not cost a crawl of everything; its own filters are cheaper.
        if !reader.freshness.accepts(cache.ttl()) {
            return Ok(cache.hit(&(), reader.freshness));
        }
        let instances = self.clone();
        let load = move |_| instances.crawl(Priority::Read(reader.lane));
        match cache.get(&(), reader.freshness, load).await {
            Err(error) if error.kind == Kind::Unsupported => Ok(None),
            crawl => Ok(Some(crawl?)),
        }
    }

    async fn crawl(self: Arc<Self>, priority: Priority) -> Result<Observed<Arc<Crawl>>, CloudError> {
        let read = self.source.read(&[], &FilterSet::default(), priority.into(), None).await;
        self.too_many_to_crawl.store(read.as_ref().is_err_and(|error| error.kind == Kind::Unsupported), Relaxed);
        let Observed { value, at } = read?;
        off_the_runtime(move || {
            let inventory = Inventory::new(Listing::new(value));
            for (id, _) in self.singles.entries().filter(|(_, entry)| entry.at < at).collect::<Vec<_>>() {
                match inventory.get(id) {
                    Some(instance) => self.singles.offer(id, Observed { value: Presence::Found(instance.clone()), at }),
                    None => self.singles.evict_older(&id, at),
                }
            }
            self.disproved.write().retain(|_, proof| *proof > at);
            let selections = quick_cache::sync::Cache::with_weighter(32, SELECTION_CAPACITY, BySize);
            Observed { value: Arc::new(Crawl { inventory, selections }), at }
        })
        .await
    }

    async fn load_listing(
        self: Arc<Self>,
        filters: FilterSet,
        priority: Priority,
    ) -> Result<Observed<Arc<Listing>>, CloudError> {
        let Observed { value, at } = self.source.read(&[], &filters, priority.into(), None).await?;
        off_the_runtime(move || {
            let listing = Listing::new(value);
            self.learn_from(&listing, &filters, at);
            Observed { value: listing, at }
        })
        .await
    }

    /// Updates the single entries of what was listed, and evicts those that should have been and were not.
    fn learn_from(&self, listing: &Listing, filters: &FilterSet, at: Instant) {
        for instance in listing.instances() {
            self.singles.offer(instance.id, Observed { value: Presence::Found(instance.clone()), at });
        }
        let (local, remote) = filters.split();
        if !remote.is_empty() {
            return;
        }
        let listed: HashSet<_> = listing.instances().iter().map(|instance| instance.id).collect();
        let outdated = self.singles.entries().filter(|(id, entry)| {
            entry.at < at
                && !listed.contains(id)
                && matches!(&entry.value, Presence::Found(held) if local.matches(held))
        });
        let outdated: Vec<_> = outdated.map(|(id, _)| id).collect();
        // First, or an eviction would uncover the inventory's still older record.
        if let Some(crawl) = self.inventory.as_ref().and_then(|cache| cache.peek(&())) {
            let inventory = &crawl.value.inventory;
            let expected = inventory.select(&local);
            let unlisted = expected.instances().iter().map(|instance| instance.id).filter(|id| !listed.contains(id));
            let held = outdated.iter().copied().filter(|id| inventory.get(*id).is_some());
            let mut disproved = self.disproved.write();
            for id in unlisted.chain(held) {
                disproved.entry(id).and_modify(|proof| *proof = at.max(*proof)).or_insert(at);
            }
        }
        for id in outdated {
            self.singles.evict_older(&id, at);
        }
    }
}

impl Crawl {
    async fn select(self: Arc<Self>, filters: &FilterSet, local: LocalFilters) -> Result<Arc<Listing>, CloudError> {
        if self.inventory.selects_quickly(&local) {
            return Ok(self.inventory.select(&local));
        }
        let crawl = self.clone();
        self.selections.get_or_insert_async(filters, off_the_runtime(move || crawl.inventory.select(&local))).await
    }
}
