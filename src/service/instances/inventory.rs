//! The crawl of every instance, and the listings that it answers. Only the background loop starts a crawl.

use std::sync::Arc;
use std::time::Duration;

use futures::future::Either;
use futures::{FutureExt, TryFutureExt};
use quick_cache::Weighter;
use tokio::time::{Instant, timeout_at};

use super::overlay::{Listed, Origin};
use super::{Instances, Presence};
use crate::cloud::{CloudError, Kind, run_blocking};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{Bound, Cache, Cacheable, Freshness, Observed, Served, WaitLimits, or_stale};
use crate::model::instance::{FilterSet, InstanceId, Inventory, Listing, LocalFilters};

/// The selections remembered from one crawl hold at most this many pointers, or their worth in filters.
const SELECTION_CAPACITY: u64 = 1_000_000;
/// A crawl is long once it has run for `timeout` divided by this.
const LONG_CRAWL_DIVISOR: u32 = 4;
/// An early crawl begins no sooner than this after the last one began.
const MIN_CRAWL_PAUSE: Duration = Duration::from_secs(30);

pub type Crawls = Arc<Cache<(), Arc<Crawl>, CloudError>>;

pub struct Crawl {
    pub inventory: Inventory,
    began: Instant,
    pub selections: quick_cache::sync::Cache<FilterSet, Listed, BySize>,
}

impl Cacheable for Arc<Crawl> {}

#[derive(Clone)]
pub struct BySize;

impl Weighter<FilterSet, Listed> for BySize {
    fn weight(&self, filters: &FilterSet, listed: &Listed) -> u64 {
        let texts = filters.iter().flat_map(|(name, values)| values.iter().chain([name]));
        let key_bytes: usize = texts.map(|text| size_of::<String>() + text.len()).sum();
        listed.weight() + 100 + key_bytes as u64 / 8
    }
}

impl Instances {
    /// How old the last crawl is, even if it is too old to be served.
    pub fn inventory_age(&self) -> Option<Duration> {
        self.crawled_at.lock().map(|at| self.source.clock.since(at))
    }

    /// From the crawl if it is fresh enough or about to land. Else from EC2, with an expired crawl to stand in.
    pub(super) async fn list_with_inventory(
        self: &Arc<Self>,
        crawls: &Crawls,
        filters: &FilterSet,
        local: LocalFilters,
        reader: Reader,
    ) -> Result<Served<Arc<Listing>>, CloudError> {
        let bound = self.listing_bound(reader.freshness);
        let mut crawl = crawls.hit(&(), bound);
        if crawl.is_none() && !self.listings.is_fresh(filters, bound) {
            crawl = Box::pin(self.join_crawl(crawls, filters, bound)).await?;
        }
        let crawl = match crawl {
            Some(crawl) => crawl,
            None => match or_stale(
                Box::pin(self.list_from_ec2(filters, reader)).map_ok(Either::Left),
                WaitLimits::from_now(),
                || crawls.stale(&(), bound).map(Either::Right),
            )
            .await?
            {
                Either::Left(listed) => return Ok(listed),
                Either::Right(stale) => crawls.counted(stale),
            },
        };
        let selected = self.select(&crawl.value, filters, local, reader).await?;
        let served = Served { value: selected, provenance: crawl.provenance };
        self.with_changes(served, Origin::Crawl(crawl.value), filters, reader).await
    }

    /// `None` if no crawl is running that is worth this reader's wait.
    async fn join_crawl(
        &self,
        crawls: &Crawls,
        filters: &FilterSet,
        bound: Bound,
    ) -> Result<Option<Served<Arc<Crawl>>>, CloudError> {
        // A listing of everything would be a second crawl, and end later than this one.
        if filters.is_empty() {
            let Some((_, crawl)) = crawls.join(&(), bound) else { return Ok(None) };
            return match crawl.await {
                Err(error) if error.kind == Kind::Unsupported => Ok(None),
                crawl => crawl.map(Some),
            };
        }
        let never_stale = Bound { freshness: Freshness { allow_stale: false, ..bound.freshness }, ..bound };
        let Some((began, crawl)) = crawls.join(&(), never_stale) else { return Ok(None) };
        Ok(timeout_at(began + self.timeout / LONG_CRAWL_DIVISOR, crawl).await.ok().and_then(Result::ok))
    }

    async fn select(
        &self,
        crawl: &Arc<Crawl>,
        filters: &FilterSet,
        local: LocalFilters,
        reader: Reader,
    ) -> Result<Listed, CloudError> {
        if let Some(remembered) = crawl.selections.get(filters) {
            return Ok(remembered);
        }
        if let Some(listing) = crawl.inventory.select_if_quick(&local) {
            return Ok(Listed::new(listing, crawl.began));
        }
        let crawl = crawl.clone();
        let filters = filters.clone();
        let selecting = self.matching.run(reader.lane(), move |stop| {
            // An equal request may have had the turn before.
            if let Some(remembered) = crawl.selections.get(&filters) {
                return Some(remembered);
            }
            let listing = crawl.inventory.select(&local, || stop.is_cancelled())?;
            listing.prepare();
            let listed = Listed::new(listing, crawl.began);
            crawl.selections.insert(filters, listed.clone());
            Some(listed)
        });
        selecting.await
    }

    /// Notes that a read from `seen_at` contradicts the crawl's records of these ids, if it has any.
    pub(super) fn contradict_crawl(&self, ids: impl IntoIterator<Item = InstanceId>, seen_at: Instant) {
        let Some(crawl) = self.held_crawl().filter(|crawl| crawl.at < seen_at) else { return };
        for id in ids {
            if crawl.value.inventory.get(id).is_some() && self.changes.changed_at(id) <= Some(crawl.at) {
                self.changes.note_seen(id, seen_at);
            }
        }
    }

    pub(super) fn held_crawl(&self) -> Option<Observed<Arc<Crawl>>> {
        self.crawls.as_ref()?.peek(&())
    }

    /// A crawl that outlasts the interval delays the next one rather than overlapping it.
    ///
    /// Without a crawl every distinct filter costs calls, so one that failed or was invalidated is replaced early.
    pub(super) async fn crawl_every(self: Arc<Self>, interval: Duration) {
        let Some(crawls) = &self.crawls else { return };
        let clock = &self.source.clock;
        let mut retry_pause = MIN_CRAWL_PAUSE;
        loop {
            let began = clock.instant();
            let instances = self.clone();
            let mut pause = interval;
            match crawls.refresh(&(), move |_| instances.crawl()).await {
                Ok(()) => retry_pause = MIN_CRAWL_PAUSE,
                Err(error) => {
                    tracing::warn!(error = ?error.to_string(), "the inventory could not be read");
                    if error.is_transient() || error.kind == Kind::Timeout {
                        pause = retry_pause.min(interval);
                        retry_pause = pause * 2;
                    }
                }
            }
            if let Some(crawl) = self.held_crawl() {
                *self.crawled_at.lock() = Some(crawl.at);
            }
            tokio::select! {
                () = clock.sleep_until(began + pause) => {}
                () = self.crawl_invalidated.notified().then(|()| clock.sleep_until(began + MIN_CRAWL_PAUSE)) => {}
            }
        }
    }

    async fn crawl(self: Arc<Self>) -> Result<Observed<Arc<Crawl>>, CloudError> {
        let everything = FilterSet::default().including_managed(true);
        let Observed { value, at } = self.source.read(&[], &everything, Priority::Background.into(), None).await?;
        run_blocking(move || {
            let inventory = Inventory::new(Listing::new(value));
            if let Some(earlier) = self.held_crawl() {
                earlier.value.inventory.all.supersede_unless(|id| inventory.get(id).is_some());
            }
            for (id, _) in self.singles.entries().filter(|(_, entry)| entry.at < at).collect::<Vec<_>>() {
                match inventory.get(id) {
                    Some(instance) => self.singles.offer(id, Observed { value: Presence::Found(instance.clone()), at }),
                    None => self.singles.evict_older(&id, at),
                }
            }
            let selections = quick_cache::sync::Cache::with_weighter(32, SELECTION_CAPACITY, BySize);
            Observed { value: Arc::new(Crawl { inventory, began: at, selections }), at }
        })
        .await
    }
}
