//! Corrects a listing for the instances that have changed since it was read. Each may enter it,
//! leave it or stay.

use std::sync::Arc;

use futures::TryFutureExt;

use super::by_id::ById;
use super::cached_listing::CachedListing;
use super::changes::RecentChanges;
use super::crawl::Crawl;
use super::matching::Matching;
use crate::cloud::CloudError;
use crate::flow::Reader;
use crate::flow::cache::{Cache, Observed, Provenance, Served, Source, WaitLimits, or_stale};
use crate::model::instance::{FilterSet, Listing};

/// Where a listing is kept. Its correction replaces it there, so that each change is applied once.
pub enum Origin {
    Crawl(Arc<Crawl>),
    Ec2(Arc<Cache<FilterSet, CachedListing, CloudError>>),
}

impl Origin {
    fn get(&self, filters: &FilterSet) -> Option<CachedListing> {
        match self {
            Self::Crawl(crawl) => crawl.selection(filters),
            Self::Ec2(listings) => listings.peek(filters).map(|entry| entry.value),
        }
    }

    fn put(&self, filters: FilterSet, cached: CachedListing) {
        match self {
            Self::Crawl(crawl) => crawl.keep_selection(filters, cached),
            Self::Ec2(listings) => listings.offer(filters, Observed { at: cached.read_at, value: cached }),
        }
    }
}

pub struct Overlay {
    changes: Arc<RecentChanges>,
    by_id: Arc<ById>,
    matching: Arc<Matching>,
}

impl Overlay {
    pub fn new(changes: Arc<RecentChanges>, by_id: Arc<ById>, matching: Arc<Matching>) -> Self {
        Self { changes, by_id, matching }
    }

    /// The result keeps the listing's age. If the changed ids cannot be read, the listing is stale.
    pub async fn apply(
        &self,
        served: Served<CachedListing>,
        origin: Origin,
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<Served<Arc<Listing>>, CloudError> {
        let Served { value: cached, provenance } = served;
        let is_new = matches!(origin, Origin::Ec2(_)) && provenance.source == Source::Miss;
        let Some(changed) = self.changes.after(cached.corrected_until, is_new) else {
            return Ok(Served { value: cached.listing, provenance });
        };
        let lookups = Box::pin(self.by_id.get_filtered(&changed.ids, filters, reader)).map_ok(Some);
        let uncorrected = || (reader.freshness.allow_stale && !changed.has_written).then_some(None);
        let Some(lookups) = or_stale(lookups, WaitLimits::from_now(), uncorrected).await? else {
            return Ok(Served { value: cached.listing, provenance }.into_stale());
        };
        let source = lookups.iter().map(|served| served.provenance.source).fold(provenance.source, Source::max);

        let filters = filters.clone();
        let corrected = self.matching.run(reader.lane(), move |_| {
            // An equal request may have run while this one waited for its turn.
            if let Some(held) = origin.get(&filters)
                && held.read_at == cached.read_at
                && held.corrected_until >= changed.until
            {
                return Some(held.listing);
            }
            let records = lookups.into_iter().map(|served| served.value.found().filter(|found| filters.shows(found)));
            let listing = cached.listing.replacing(changed.ids.into_iter().zip(records).collect());
            listing.prepare();
            // A new listing skips the written ids. A reader that joined its load later must not take it for corrected.
            if !(is_new && changed.has_written) {
                let corrected = CachedListing { listing: listing.clone(), corrected_until: changed.until, ..cached };
                origin.put(filters, corrected);
            }
            Some(listing)
        });
        Ok(Served { value: corrected.await?, provenance: Provenance { source, ..provenance } })
    }
}
