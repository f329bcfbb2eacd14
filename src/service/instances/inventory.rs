//! Holds the latest crawl of every instance. Readers may wait for a running crawl, but never start
//! one.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout_at;

use super::changes::RecentChanges;
use super::crawl::Crawl;
use crate::clock::{Clock, Moment};
use crate::cloud::{CloudError, Kind};
use crate::flow::cache::{Bound, Cache, CacheStats, Observed, Policy, Served};
use crate::model::instance::{FilterSet, InstanceId};

/// A reader with filters waits for a crawl until it has run for `timeout` divided by this.
const CRAWL_WAIT_DIVISOR: u32 = 4;

pub struct InventoryCache {
    cache: Arc<Cache<(), Arc<Crawl>, CloudError>>,
    changes: Arc<RecentChanges>,
    clock: Clock,
    max_crawl_wait: Duration,
    /// Outlasts the cache's entry, so that status can show how old an expired crawl is.
    crawled_at: Mutex<Option<Moment>>,
    invalidated: Notify,
}

impl InventoryCache {
    pub fn new(policy: Policy, changes: Arc<RecentChanges>, clock: Clock) -> Self {
        Self {
            cache: Cache::new("inventory", policy, clock.clone()),
            changes,
            clock,
            max_crawl_wait: policy.timeout / CRAWL_WAIT_DIVISOR,
            crawled_at: Mutex::default(),
            invalidated: Notify::new(),
        }
    }

    /// Whatever its age. Not counted.
    pub fn latest(&self) -> Option<Observed<Arc<Crawl>>> {
        self.cache.peek(&())
    }

    pub fn hit(&self, bound: Bound) -> Option<Served<Arc<Crawl>>> {
        self.cache.hit(&(), bound)
    }

    /// Counts what [`Self::latest`] gave as a hit, if it is fresh enough.
    pub fn serve_if_fresh(&self, crawl: Observed<Arc<Crawl>>, bound: Bound) -> Option<Served<Arc<Crawl>>> {
        self.cache.serve_if_fresh(crawl, bound)
    }

    /// The crawl that may stand in for a failed listing. Counted.
    pub fn serve_stale(&self, bound: Bound) -> Option<Served<Arc<Crawl>>> {
        self.cache.stale(&(), bound).map(|stale| self.cache.counted(stale))
    }

    /// `None` if no crawl is running that is worth this reader's wait.
    pub async fn wait_for_crawl(
        &self,
        filters: &FilterSet,
        bound: Bound,
    ) -> Result<Option<Served<Arc<Crawl>>>, CloudError> {
        // A listing of everything would be a second crawl, and end later than this one.
        if filters.is_empty() {
            let Some((_, crawl)) = self.cache.join(&(), bound) else { return Ok(None) };
            return match crawl.await {
                // Too many instances, but a listing without the managed ones may still fit.
                Err(error) if error.kind == Kind::Unsupported => Ok(None),
                crawl => crawl.map(Some),
            };
        }
        let never_stale = Bound { freshness: bound.freshness.never_stale(), ..bound };
        let Some((began, crawl)) = self.cache.join(&(), never_stale) else { return Ok(None) };
        match timeout_at(began + self.max_crawl_wait, crawl).await {
            Ok(Ok(crawl)) => Ok(Some(crawl)),
            Ok(Err(_)) | Err(_) => Ok(None),
        }
    }

    /// Runs `crawl`, and keeps its result.
    pub async fn refresh<Load>(&self, crawl: Load) -> Result<(), CloudError>
    where
        Load: Future<Output = Result<Observed<Arc<Crawl>>, CloudError>> + Send + 'static,
    {
        let result = self.cache.refresh(&(), |_| crawl).await;
        if let Some(latest) = self.latest() {
            *self.crawled_at.lock() = Some(latest.at);
        }
        result
    }

    /// Notes that a read from `seen_at` contradicts the crawl's records of these ids, if it has
    /// any.
    pub fn supersede(&self, ids: impl IntoIterator<Item = InstanceId>, seen_at: Moment) {
        let Some(crawl) = self.latest().filter(|crawl| crawl.at < seen_at) else { return };
        for id in ids {
            let is_already_outdated = self.changes.changed_at(id) > Some(crawl.at);
            if crawl.value.inventory().get(id).is_some() && !is_already_outdated {
                self.changes.note_seen(id, seen_at);
            }
        }
    }

    pub fn invalidate(&self) {
        self.cache.invalidate_all();
        *self.crawled_at.lock() = None;
        self.invalidated.notify_one();
    }

    /// Completes once after each invalidation, even one that came before the call.
    pub async fn invalidated(&self) {
        self.invalidated.notified().await;
    }

    pub fn ttl(&self) -> Duration {
        self.cache.ttl()
    }

    pub fn age(&self) -> Option<Duration> {
        self.crawled_at.lock().map(|at| self.clock.since(at))
    }

    /// Its entries are the instances.
    pub fn stats(&self) -> CacheStats {
        let entries = self.latest().map_or(0, |crawl| crawl.value.inventory().all.instances().len());
        CacheStats { entries, ..self.cache.stats() }
    }
}
