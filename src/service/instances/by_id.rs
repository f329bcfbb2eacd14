//! Instances by id. One record per instance serves every filter that can be evaluated here.

use std::collections::HashSet;
use std::future::ready;
use std::sync::Arc;

use futures::future::{BoxFuture, Either, try_join_all};

use super::batch::{LookupExecutor, LookupResult};
use super::changes::RecentChanges;
use super::inventory::InventoryCache;
use super::matching::Matching;
use super::presence::{Lookup, Presence};
use crate::clock::{Clock, Moment};
use crate::cloud::{CloudError, Kind};
use crate::fingerprint::Fingerprint;
use crate::flow::Reader;
use crate::flow::batch::{BatchStats, Batcher, QueueFull};
use crate::flow::cache::{Bound, Cache, CacheStats, Freshness, LoadError, Observed, Policy, Provenance, Served};
use crate::flow::fair_queue::Lane;
use crate::model::instance::{FilterSet, Instance, InstanceId, Inventory, Listing, LocalFilters};

/// The record's fingerprint is part of it, so a result lapses as soon as the instance is seen to
/// change.
type RemoteFilterKey = (FilterSet, InstanceId, Fingerprint);

pub struct ById {
    batcher: Arc<Batcher<LookupExecutor>>,
    cache: Arc<Cache<InstanceId, Presence, CloudError>>,
    /// Whether an instance passes filters that only EC2 can evaluate.
    remote_filter_results: Arc<Cache<RemoteFilterKey, Presence, CloudError>>,
    inventory: Option<Arc<InventoryCache>>,
    changes: Arc<RecentChanges>,
    matching: Arc<Matching>,
}

impl ById {
    pub fn new(
        batcher: Arc<Batcher<LookupExecutor>>,
        policy: Policy,
        inventory: Option<Arc<InventoryCache>>,
        changes: Arc<RecentChanges>,
        matching: Arc<Matching>,
        clock: &Clock,
    ) -> Self {
        // A crawl's record is served stale from this cache, for as long as the crawl itself would
        // be.
        let crawl_ttl = inventory.as_ref().map_or(policy.ttl, |inventory| inventory.ttl());
        let stale_if_error = policy.stale_if_error + crawl_ttl.saturating_sub(policy.ttl);
        Self {
            batcher,
            cache: Cache::new("instances", Policy { stale_if_error, ..policy }, clock.clone()),
            remote_filter_results: Cache::new("filtered-instances", policy, clock.clone()),
            inventory,
            changes,
            matching,
        }
    }

    /// From the inventory or the id's own entry, whichever is newer; else from the next batch.
    pub fn get(
        self: &Arc<Self>,
        id: InstanceId,
        reader: Reader,
    ) -> impl Future<Output = Result<Served<Presence>, CloudError>> + use<> {
        let bound = self.bound_for(id, reader);
        match self.inventory_hit(id, bound).or_else(|| self.cache.hit(&id, bound)) {
            Some(hit) => Either::Left(ready(Ok(hit))),
            None => Either::Right(Box::pin(self.cache.get(&id, bound, self.load(FilterSet::default(), id, reader)))),
        }
    }

    /// Whatever must be loaded is queued, together, before this returns.
    pub fn get_each(
        self: &Arc<Self>,
        ids: &[InstanceId],
        reader: Reader,
    ) -> Vec<impl Future<Output = Result<Served<Presence>, CloudError>> + use<>> {
        self.batcher.together(&FilterSet::default(), || ids.iter().map(|id| self.get(*id, reader)).collect())
    }

    /// One answer per id, in order.
    pub async fn get_filtered(
        self: &Arc<Self>,
        ids: &[InstanceId],
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<Vec<Served<Lookup>>, CloudError> {
        let (local, remote) = filters.split();
        let presences = try_join_all(self.get_each(ids, reader)).await?;
        let lookups = presences.into_iter().map(|presence| presence.map(Lookup::from)).collect();
        let lookups = self.filter_locally(&local, lookups, reader.lane()).await?;
        if remote.is_empty() {
            return Ok(lookups);
        }
        let ask_ec2 = |served: Served<Lookup>| match &served.value {
            Lookup::Found(instance) => {
                Either::Right(self.filter_remotely(instance, &remote, reader, served.provenance))
            }
            _ => Either::Left(ready(Ok(served))),
        };
        let asked = self.batcher.together(&remote, || lookups.into_iter().map(ask_ec2).collect::<Vec<_>>());
        // Again, since EC2's reply brings its own record, which may be newer than the one that
        // passed.
        self.filter_locally(&local, try_join_all(asked).await?, reader.lane()).await
    }

    /// The latest that is held of this id, whatever its age. Never loads.
    pub fn peek(&self, id: InstanceId) -> Option<Observed<Presence>> {
        let crawl = self.inventory.as_ref().and_then(|inventory| inventory.latest());
        let crawled = crawl.map(|Observed { value: crawl, at }| {
            let value = crawl.inventory().get(id).cloned().map_or(Presence::Absent, Presence::Found);
            Observed { value, at }
        });
        crawled.into_iter().chain(self.cache.peek(&id)).max_by_key(|read| read.at)
    }

    /// Whether something is cached of this id that no known change has outdated.
    pub fn holds(&self, id: InstanceId) -> bool {
        let crawl = self.inventory.as_ref().and_then(|inventory| inventory.latest());
        let crawled_at = crawl.filter(|crawl| crawl.value.inventory().get(id).is_some()).map(|crawl| crawl.at);
        let read_at = crawled_at.max(self.cache.peek(&id).map(|entry| entry.at));
        read_at.is_some() && read_at >= self.changes.bound_for_id(id, Freshness::ANY).not_before
    }

    /// Keeps the records of a listing that began `at`.
    pub fn offer_all(&self, listing: &Listing, at: Moment) {
        for instance in listing.instances() {
            self.cache.offer(instance.id, Observed { value: Presence::Found(instance.clone()), at });
        }
    }

    /// Drops the older records that a listing by `filters` should have had, and did not.
    pub fn drop_unlisted(&self, listed: &HashSet<InstanceId>, filters: &LocalFilters, at: Moment) {
        let is_outdated = |(id, entry): &(InstanceId, Observed<Presence>)| {
            entry.at < at
                && !listed.contains(id)
                && matches!(&entry.value, Presence::Found(held) if filters.lists(held))
        };
        let outdated: Vec<_> = self.cache.entries().filter(is_outdated).map(|(id, _)| id).collect();
        // First, or an eviction would uncover the crawl's still older record.
        if let Some(inventory) = &self.inventory
            && let Some(crawl) = inventory.latest()
            && let Some(expected) = crawl.value.inventory().select(filters, || false)
        {
            let unlisted = expected.instances().iter().map(|instance| instance.id).filter(|id| !listed.contains(id));
            inventory.supersede(unlisted.chain(outdated.iter().copied()), at);
        }
        for id in outdated {
            self.cache.evict_older(&id, at);
        }
    }

    /// Replaces or drops each entry that is older than a crawl that began `at`.
    pub fn apply_crawl(&self, crawled: &Inventory, at: Moment) {
        let older: Vec<_> = self.cache.entries().filter(|(_, entry)| entry.at < at).map(|(id, _)| id).collect();
        for id in older {
            match crawled.get(id) {
                Some(instance) => self.cache.offer(id, Observed { value: Presence::Found(instance.clone()), at }),
                None => self.cache.evict_older(&id, at),
            }
        }
    }

    pub fn invalidate(&self) -> usize {
        self.remote_filter_results.invalidate_all() + self.cache.invalidate_all()
    }

    pub fn cache_stats(&self) -> [CacheStats; 2] {
        [self.cache.stats(), self.remote_filter_results.stats()]
    }

    pub fn batch_stats(&self) -> BatchStats {
        self.batcher.stats()
    }

    fn bound_for(&self, id: InstanceId, reader: Reader) -> Bound {
        self.changes.bound_for_id(id, reader.freshness)
    }

    fn inventory_hit(&self, id: InstanceId, bound: Bound) -> Option<Served<Presence>> {
        let inventory = self.inventory.as_ref()?;
        let crawl = inventory.latest()?;
        let value = Presence::Found(crawl.value.inventory().get(id)?.clone());
        let own_entry_at = self.cache.peek(&id).map(|entry| entry.at);
        if own_entry_at.max(bound.not_before) > Some(crawl.at) {
            return None;
        }
        let at = crawl.at;
        match inventory.serve_if_fresh(crawl, bound) {
            Some(served) => Some(served.map(|_| value)),
            None => {
                // Too old for this reader, but it can still stand in if the load fails.
                self.cache.offer(id, Observed { value, at });
                None
            }
        }
    }

    /// Turns each record that fails the filters into [`Lookup::NoMatch`].
    async fn filter_locally(
        &self,
        filters: &LocalFilters,
        lookups: Vec<Served<Lookup>>,
        lane: Lane,
    ) -> Result<Vec<Served<Lookup>>, CloudError> {
        if filters.is_quick_for(lookups.len()) {
            return Ok(lookups.into_iter().map(|served| served.map(|lookup| lookup.filtered(filters))).collect());
        }
        let filters = filters.clone();
        let filtering = self.matching.run(lane, move |stop| {
            let filter = |served: Served<Lookup>| served.map(|lookup| lookup.filtered(&filters));
            lookups.into_iter().map(|served| (!stop.is_cancelled()).then(|| filter(served))).collect()
        });
        filtering.await
    }

    /// Asks EC2 whether an instance passes `filters`. `existence` is the provenance of its record.
    fn filter_remotely(
        self: &Arc<Self>,
        instance: &Instance,
        filters: &FilterSet,
        reader: Reader,
        existence: Provenance,
    ) -> impl Future<Output = Result<Served<Lookup>, CloudError>> + use<> {
        let key = (filters.clone(), instance.id, instance.fingerprint);
        let bound = self.bound_for(instance.id, reader);
        let result = self.remote_filter_results.get(&key, bound, self.load(filters.clone(), instance.id, reader));
        async move {
            let Served { value, provenance } = result.await?;
            Ok(match value {
                Presence::Found(instance) => {
                    Served { value: Lookup::Found(instance), provenance: provenance.and(existence) }
                }
                Presence::Absent | Presence::Malformed => Served { value: Lookup::NoMatch, provenance },
            })
        }
    }

    /// A load that queues the id as soon as the cache starts it.
    fn load(
        self: &Arc<Self>,
        filters: FilterSet,
        id: InstanceId,
        reader: Reader,
    ) -> impl FnOnce(Moment) -> BoxFuture<'static, LookupResult> + use<> {
        let this = self.clone();
        move |_| {
            let queued = this.batcher.submit(&filters, id, reader.lane());
            Box::pin(async move {
                let full = |QueueFull| CloudError::new(Kind::Overloaded, "this client has too many lookups waiting");
                let read = queued.map_err(full)?.await.map_err(|_| CloudError::no_answer())??;
                this.share_result(id, &filters, &read);
                Ok(read)
            })
        }
    }

    /// Passes on what a lookup showed to the caches that did not ask for it.
    fn share_result(&self, id: InstanceId, filters: &FilterSet, read: &Observed<Presence>) {
        let is_found = matches!(read.value, Presence::Found(_));
        if is_found && !filters.is_empty() {
            self.cache.offer(id, read.clone());
        }
        // "Absent" is cached only briefly, and the crawl's record must not come back after it.
        if !is_found
            && filters.is_empty()
            && let Some(inventory) = &self.inventory
        {
            inventory.supersede([id], read.at);
            inventory.inbox.add_sightings([(id, None)].into_iter(), read.at);
        }
    }
}
