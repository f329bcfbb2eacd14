//! Instances by filters: from the inventory where it can answer, else from EC2.

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryFutureExt;

use super::by_id::ById;
use super::cached_listing::CachedListing;
use super::changes::RecentChanges;
use super::crawl::Crawl;
use super::inventory::InventoryCache;
use super::matching::Matching;
use super::overlay::{Origin, Overlay};
use super::source::InstanceSource;
use crate::clock::Clock;
use crate::cloud::{CloudError, run_blocking};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{Bound, Cache, CacheStats, Observed, Policy, Served, WaitLimits, or_stale};
use crate::model::instance::{FilterSet, Listing, LocalFilters};

pub struct Listings {
    cache: Arc<Cache<FilterSet, CachedListing, CloudError>>,
    source: Arc<InstanceSource>,
    by_id: Arc<ById>,
    changes: Arc<RecentChanges>,
    matching: Arc<Matching>,
    overlay: Overlay,
}

/// What a reader gets when there is no fresh crawl.
enum Fallback {
    Ec2(Served<Arc<Listing>>),
    StaleCrawl(Served<Arc<Crawl>>),
}

impl Listings {
    pub fn new(
        policy: Policy,
        source: Arc<InstanceSource>,
        by_id: Arc<ById>,
        changes: Arc<RecentChanges>,
        matching: Arc<Matching>,
        clock: &Clock,
    ) -> Self {
        // Twice, so that the largest listing allowed fits beside others.
        let capacity = policy.capacity * 2 + 64;
        Self {
            cache: Cache::new("listings", Policy { capacity, ..policy }, clock.clone()),
            overlay: Overlay::new(changes.clone(), by_id.clone(), matching.clone()),
            source,
            by_id,
            changes,
            matching,
        }
    }

    pub async fn list_from_ec2(
        self: &Arc<Self>,
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<Served<Arc<Listing>>, CloudError> {
        let this = self.clone();
        let wanted = filters.clone();
        let load = move |_| this.load(wanted, reader.priority);
        let served = self.cache.get(filters, self.bound_for(reader), load).await?;
        self.overlay.apply(served, Origin::Ec2(self.cache.clone()), filters, reader).await
    }

    /// From the crawl if it is fresh enough or about to finish. Else from EC2, with an expired
    /// crawl to stand in. `local` is all of `filters`, parsed.
    pub async fn list_from_inventory(
        self: &Arc<Self>,
        inventory: &InventoryCache,
        filters: &FilterSet,
        local: LocalFilters,
        reader: Reader,
    ) -> Result<Served<Arc<Listing>>, CloudError> {
        let bound = self.bound_for(reader);
        let mut crawl = inventory.hit(bound);
        // The slow paths are boxed, so that the future of a hit stays small.
        if crawl.is_none() && !self.cache.is_fresh(filters, bound) {
            crawl = Box::pin(inventory.wait_for_crawl(filters, bound)).await?;
        }
        let Served { value: crawl, provenance } = match crawl {
            Some(crawl) => crawl,
            None => {
                let from_ec2 = Box::pin(self.list_from_ec2(filters, reader)).map_ok(Fallback::Ec2);
                let stale_crawl = || inventory.serve_stale(bound).map(Fallback::StaleCrawl);
                match or_stale(from_ec2, WaitLimits::from_now(), stale_crawl).await? {
                    Fallback::Ec2(listing) => return Ok(listing),
                    Fallback::StaleCrawl(crawl) => crawl,
                }
            }
        };
        let selection = crawl.select(filters, local, &self.matching, reader.lane()).await?;
        self.overlay.apply(Served { value: selection, provenance }, Origin::Crawl(crawl), filters, reader).await
    }

    pub fn invalidate(&self) -> usize {
        self.cache.invalidate_all()
    }

    pub fn stats(&self) -> CacheStats {
        self.cache.stats()
    }

    fn bound_for(&self, reader: Reader) -> Bound {
        self.changes.bound_for_listing(reader.freshness)
    }

    async fn load(
        self: Arc<Self>,
        filters: FilterSet,
        priority: Priority,
    ) -> Result<Observed<CachedListing>, CloudError> {
        let Observed { value: instances, at } = self.source.read(&[], &filters, priority.into(), None).await?;
        run_blocking(move || {
            let listing = Listing::new(instances);
            self.by_id.offer_all(&listing, at);
            let listed: HashSet<_> = listing.instances().iter().map(|instance| instance.id).collect();
            if let Some(earlier) = self.cache.peek(&filters) {
                earlier.value.listing.supersede_unless(|id| listed.contains(&id));
            }
            // No timeout bounds this pass over every record, so costly filters skip it. The records
            // that stay are still true as of their own age.
            let (local, remote) = filters.split();
            if remote.is_empty() && !local.is_costly() {
                self.by_id.drop_unlisted(&listed, &local, at);
            }
            Observed { value: CachedListing::new(listing, at), at }
        })
        .await
    }
}
