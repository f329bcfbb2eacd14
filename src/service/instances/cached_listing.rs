//! A listing as it is cached: with how far it has been corrected for later changes.

use std::sync::Arc;

use crate::clock::Moment;
use crate::flow::cache::Cacheable;
use crate::model::instance::Listing;

/// What an empty listing weighs, counted in instances.
const BASE_WEIGHT: u64 = 16;

#[derive(Clone)]
pub struct CachedListing {
    pub listing: Arc<Listing>,
    /// When the listing, or the crawl that it comes from, began.
    pub read_at: Moment,
    /// It shows the changes up to this time.
    pub corrected_until: Moment,
}

impl CachedListing {
    pub fn new(listing: Arc<Listing>, read_at: Moment) -> Self {
        Self { listing, read_at, corrected_until: read_at }
    }
}

impl Cacheable for CachedListing {
    fn weight(&self) -> u64 {
        BASE_WEIGHT + self.listing.instances().len() as u64
    }
}
