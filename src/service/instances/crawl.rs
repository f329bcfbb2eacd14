//! One read of every instance, and the listings that have been selected from it.

use std::sync::Arc;

use quick_cache::Weighter;

use super::cached_listing::CachedListing;
use super::matching::Matching;
use crate::clock::Moment;
use crate::cloud::CloudError;
use crate::flow::cache::Cacheable;
use crate::flow::fair_queue::Lane;
use crate::model::instance::{FilterSet, Inventory, LocalFilters};

/// The selections remembered from one crawl hold at most this many pointers, or their worth in
/// filters. A large fleet gets room for three of its own size.
const SELECTION_CAPACITY: u64 = 1_000_000;

pub struct Crawl {
    inventory: Arc<Inventory>,
    began: Moment,
    /// Those that were slow to select, or have been corrected.
    selections: quick_cache::sync::Cache<FilterSet, CachedListing, BySize>,
}

impl Cacheable for Arc<Crawl> {}

impl Crawl {
    pub fn new(inventory: Arc<Inventory>, began: Moment) -> Self {
        let capacity = SELECTION_CAPACITY.max(3 * inventory.all.instances().len() as u64);
        let selections = quick_cache::sync::Cache::with_weighter(32, capacity, BySize);
        Self { inventory, began, selections }
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    pub fn selection(&self, filters: &FilterSet) -> Option<CachedListing> {
        self.selections.peek(filters)
    }

    pub fn keep_selection(&self, filters: FilterSet, selection: CachedListing) {
        self.selections.insert(filters, selection);
    }

    /// `local` is all of `filters`, parsed.
    pub async fn select(
        self: &Arc<Self>,
        filters: &FilterSet,
        local: LocalFilters,
        matching: &Matching,
        lane: Lane,
    ) -> Result<CachedListing, CloudError> {
        if let Some(remembered) = self.selections.get(filters) {
            return Ok(remembered);
        }
        if let Some(listing) = self.inventory.select_if_quick(&local) {
            return Ok(CachedListing::new(listing, self.began));
        }
        let crawl = self.clone();
        let filters = filters.clone();
        let selecting = matching.run(lane, move |stop| {
            // An equal request may have run while this one waited for its turn.
            if let Some(remembered) = crawl.selections.get(&filters) {
                return Some(remembered);
            }
            let listing = crawl.inventory.select(&local, || stop.is_cancelled())?;
            listing.prepare();
            let selection = CachedListing::new(listing, crawl.began);
            crawl.keep_selection(filters, selection.clone());
            Some(selection)
        });
        selecting.await
    }
}

/// In pointers.
#[derive(Clone)]
struct BySize;

impl Weighter<FilterSet, CachedListing> for BySize {
    fn weight(&self, filters: &FilterSet, selection: &CachedListing) -> u64 {
        const ENTRY_WEIGHT: u64 = 100;
        let texts = filters.iter().flat_map(|(name, values)| values.iter().chain([name]));
        let key_bytes: usize = texts.map(|text| size_of::<String>() + text.len()).sum();
        ENTRY_WEIGHT + selection.weight() + key_bytes as u64 / 8
    }
}
