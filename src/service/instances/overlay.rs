//! Corrects a listing for the instances that have changed since it was read. Each may enter it, leave it or stay.

use std::sync::Arc;

use futures::TryFutureExt;
use futures::future::Either;
use tokio::time::Instant;

use super::Instances;
use super::inventory::Crawl;
use crate::cloud::CloudError;
use crate::flow::Reader;
use crate::flow::cache::{Cache, Cacheable, Observed, Provenance, Served, Source, WaitLimits, or_stale};
use crate::model::instance::{FilterSet, Listing};

#[derive(Clone)]
pub struct Listed {
    pub listing: Arc<Listing>,
    /// When the listing or the crawl that it comes from began.
    pub read_at: Instant,
    /// It shows the changes up to this time.
    pub corrected_until: Instant,
}

impl Listed {
    pub fn new(listing: Arc<Listing>, read_at: Instant) -> Self {
        Self { listing, read_at, corrected_until: read_at }
    }
}

impl Cacheable for Listed {
    /// An empty listing takes room too.
    fn weight(&self) -> u64 {
        self.listing.instances().len() as u64 + 16
    }
}

/// Where a listing is kept. Its correction replaces it there, so that each change is laid over it once.
pub enum Origin {
    Crawl(Arc<Crawl>),
    Ec2(Arc<Cache<FilterSet, Listed, CloudError>>),
}

impl Origin {
    fn get(&self, filters: &FilterSet) -> Option<Listed> {
        match self {
            Self::Crawl(crawl) => crawl.selections.peek(filters),
            Self::Ec2(listings) => listings.peek(filters).map(|entry| entry.value),
        }
    }

    fn put(&self, filters: FilterSet, listed: Listed) {
        match self {
            Self::Crawl(crawl) => crawl.selections.insert(filters, listed),
            Self::Ec2(listings) => listings.offer(filters, Observed { at: listed.read_at, value: listed }),
        }
    }
}

impl Instances {
    /// The result keeps the listing's age. If the changed ids cannot be read, the listing is stale.
    pub(super) async fn with_changes(
        self: &Arc<Self>,
        served: Served<Listed>,
        origin: Origin,
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<Served<Arc<Listing>>, CloudError> {
        let Served { value: listed, provenance } = served;
        let Some(changed) = self.changes.after(listed.corrected_until) else {
            return Ok(Served { value: listed.listing, provenance });
        };
        let lookups = Box::pin(self.lookup_each(&changed.ids, filters, reader));
        let stale = reader.freshness.allow_stale.then_some(Provenance { source: Source::Stale, ..provenance });
        let answers =
            match or_stale(lookups.map_ok(Either::Left), WaitLimits::from_now(), || stale.map(Either::Right)).await? {
                Either::Left(answers) => answers,
                Either::Right(provenance) => return Ok(Served { value: listed.listing, provenance }),
            };
        let source = answers.iter().map(|answer| answer.provenance.source).fold(provenance.source, Source::max);

        let filters = filters.clone();
        let corrected = self.matching.run(reader.lane(), move |_| {
            let is_done = |held: &Listed| held.read_at == listed.read_at && held.corrected_until >= changed.until;
            if let Some(done) = origin.get(&filters).filter(is_done) {
                return Some(done.listing);
            }
            let records = answers.into_iter().map(|answer| answer.value.found().filter(|found| filters.shows(found)));
            let listing = listed.listing.replacing(changed.ids.into_iter().zip(records).collect());
            listing.prepare();
            origin.put(filters, Listed { listing: listing.clone(), corrected_until: changed.until, ..listed });
            Some(listing)
        });
        Ok(Served { value: corrected.await?, provenance: Provenance { source, ..provenance } })
    }
}
