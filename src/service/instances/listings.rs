//! Instances by filters: from the inventory where it can answer, else from EC2. Only complete listings are published.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::overlay::{Listed, Origin};
use super::{Instances, Lookup, Presence, explain};
use crate::cloud::{CloudError, run_blocking};
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{Bound, Freshness, Observed, Provenance, Served};
use crate::model::instance::{FilterSet, InstanceId, Listing};

impl Instances {
    /// There is no provenance when the filters can match nothing, whatever the cloud holds.
    pub async fn list(
        self: &Arc<Self>,
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<(Arc<Listing>, Option<Provenance>), Error> {
        let (local, remote) = filters.split();
        // These are lookups, so they are batched, and an id that the inventory lacks is asked for.
        if let Some(ids) = local.named_ids().filter(|_| remote.is_empty()) {
            let (answers, provenance) = self.lookup_all(&ids, filters, reader).await?;
            let found = answers.into_iter().filter_map(Lookup::found).filter(|found| filters.shows(found));
            return Ok((Listing::grouped(found.collect()), provenance));
        }
        let served = match self.crawls.as_ref().filter(|_| remote.is_empty()) {
            Some(crawls) => self.list_with_inventory(crawls, filters, local, reader).await,
            None => self.list_from_ec2(filters, reader).await,
        };
        let Served { value, provenance } = served.map_err(explain)?;
        Ok((value, Some(provenance)))
    }

    pub(super) fn listing_bound(&self, freshness: Freshness) -> Bound {
        freshness.not_before(self.changes.complete_since())
    }

    pub(super) async fn list_from_ec2(
        self: &Arc<Self>,
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<Served<Arc<Listing>>, CloudError> {
        let instances = self.clone();
        let wanted = filters.clone();
        let load = move |_| instances.load_listing(wanted, reader.priority);
        let served = self.listings.get(filters, self.listing_bound(reader.freshness), load).await?;
        self.with_changes(served, Origin::Ec2(self.listings.clone()), filters, reader).await
    }

    async fn load_listing(
        self: Arc<Self>,
        filters: FilterSet,
        priority: Priority,
    ) -> Result<Observed<Listed>, CloudError> {
        let Observed { value, at } = self.source.read(&[], &filters, priority.into(), None).await?;
        run_blocking(move || {
            let listing = Listing::new(value);
            for instance in listing.instances() {
                self.singles.offer(instance.id, Observed { value: Presence::Found(instance.clone()), at });
            }
            let listed: HashSet<_> = listing.instances().iter().map(|instance| instance.id).collect();
            if let Some(earlier) = self.listings.peek(&filters) {
                earlier.value.listing.supersede_unless(|id| listed.contains(&id));
            }
            self.drop_unlisted(&listed, &filters, at);
            Observed { value: Listed::new(listing, at), at }
        })
        .await
    }

    /// Drops the records that should have been listed and were not.
    fn drop_unlisted(&self, listed: &HashSet<InstanceId>, filters: &FilterSet, at: Instant) {
        let (local, remote) = filters.split();
        // No timeout bounds this pass over every record, and those records are still true as of their own age.
        if !remote.is_empty() || local.is_costly() {
            return;
        }
        let outdated = self.singles.entries().filter(|(id, entry)| {
            entry.at < at && !listed.contains(id) && matches!(&entry.value, Presence::Found(held) if local.lists(held))
        });
        let outdated: Vec<_> = outdated.map(|(id, _)| id).collect();
        // First, or an eviction would uncover the crawl's still older record.
        if let Some(expected) = self.held_crawl().and_then(|crawl| crawl.value.inventory.select(&local, || false)) {
            let unlisted = expected.instances().iter().map(|instance| instance.id).filter(|id| !listed.contains(id));
            self.contradict_crawl(unlisted.chain(outdated.iter().copied()), at);
        }
        for id in outdated {
            self.singles.evict_older(&id, at);
        }
    }
}
