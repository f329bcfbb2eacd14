//! Holds the latest crawl of every instance. Readers may wait for a running crawl, but never start
//! one.

use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce, watch};
use tokio::time::{timeout, timeout_at};

use super::changes::RecentChanges;
use super::crawl::Crawl;
use super::crawl_pages::CrawlProgress;
use super::recorder::Inbox;
use crate::clock::{Clock, Moment};
use crate::cloud::{CloudError, Kind};
use crate::flow::cache::{Bound, Cache, CacheStats, Observed, Policy, Served};
use crate::model::instance::{FilterSet, InstanceId};

/// A reader with filters waits for a crawl until it has run for `timeout` divided by this.
const CRAWL_WAIT_DIVISOR: u32 = 4;

pub struct InventoryCache {
    pub inbox: Arc<Inbox>,
    /// Of the running crawl.
    pub progress: watch::Sender<Option<CrawlProgress>>,
    /// Set once there is no stored inventory to wait for.
    admitting: SetOnce<()>,
    cache: Arc<Cache<(), Arc<Crawl>, CloudError>>,
    changes: Arc<RecentChanges>,
    clock: Clock,
    timeout: Duration,
    /// When the last crawl began, and its size. It outlasts the cache's entry, so that status can show an expired one.
    last_crawl: Mutex<Option<(Moment, usize)>>,
    invalidated: Notify,
}

impl InventoryCache {
    pub fn new(policy: Policy, changes: Arc<RecentChanges>, inbox: Arc<Inbox>, clock: Clock) -> Self {
        Self {
            inbox,
            progress: watch::Sender::default(),
            admitting: SetOnce::new(),
            cache: Cache::new("inventory", policy, clock.clone()),
            changes,
            clock,
            timeout: policy.timeout,
            last_crawl: Mutex::default(),
            invalidated: Notify::new(),
        }
    }

    pub fn is_loading(&self) -> bool {
        !self.admitting.initialized()
    }

    pub fn admit_readers(&self) {
        let _ = self.admitting.set(());
    }

    /// For `timeout` at most. Readers that went on would all ask EC2 for what is about to be here.
    pub async fn wait_while_loading(&self) {
        let _ = timeout(self.timeout, self.admitting.wait()).await;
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
            let or_stale = |error| async move { self.serve_stale(bound).ok_or(error) };
            let stalled = self.until_stalled().or_else(or_stale);
            return match tokio::select! { crawl = crawl => crawl, stale = stalled => stale } {
                // Too many instances, but a listing without the managed ones may still fit.
                Err(error) if error.kind == Kind::Unsupported => Ok(None),
                crawl => crawl.map(Some),
            };
        }
        let never_stale = Bound { freshness: bound.freshness.never_stale(), ..bound };
        let Some((began, crawl)) = self.cache.join(&(), never_stale) else { return Ok(None) };
        let crawl = async {
            tokio::select! { crawl = crawl => crawl, error = self.until_stalled() => error }
        };
        Ok(timeout_at(began + self.timeout / CRAWL_WAIT_DIVISOR, crawl).await.ok().and_then(Result::ok))
    }

    /// Fails once the running crawl has to pause for a page, and never succeeds.
    async fn until_stalled(&self) -> Result<Served<Arc<Crawl>>, CloudError> {
        let mut progress = self.progress.subscribe();
        loop {
            if let Some(CrawlProgress { error: Some(error), .. }) = &*progress.borrow_and_update() {
                return Err(error.clone());
            }
            let _ = progress.changed().await;
        }
    }

    /// Runs `crawl`, and keeps its result.
    pub async fn refresh<Load>(&self, crawl: Load) -> Result<(), CloudError>
    where
        Load: Future<Output = Result<Observed<Arc<Crawl>>, CloudError>> + Send + 'static,
    {
        // Readers are admitted once the crawl has begun, so that they can wait for it.
        let (result, ()) = tokio::join!(biased; self.cache.refresh(&(), |_| crawl), async { self.admit_readers() });
        self.note_latest();
        self.progress.send_replace(None);
        result
    }

    /// Keeps a stored crawl, unless there has been an invalidation.
    pub fn offer(&self, crawl: Observed<Arc<Crawl>>) {
        self.cache.offer((), crawl);
        self.note_latest();
    }

    fn note_latest(&self) {
        if let Some(latest) = self.latest() {
            *self.last_crawl.lock() = Some((latest.at, latest.value.inventory().all.instances().len()));
        }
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
        self.changes.outdate_stored(self.clock.moment());
        *self.last_crawl.lock() = None;
        self.invalidated.notify_one();
    }

    /// Completes once after each invalidation, even one that came before the call.
    pub async fn invalidated(&self) {
        self.invalidated.notified().await;
    }

    pub fn ttl(&self) -> Duration {
        self.cache.ttl()
    }

    pub fn last_crawl(&self) -> Option<(Moment, usize)> {
        *self.last_crawl.lock()
    }

    /// Its entries are the instances.
    pub fn stats(&self) -> CacheStats {
        let entries = self.latest().map_or(0, |crawl| crawl.value.inventory().all.instances().len());
        CacheStats { entries, ..self.cache.stats() }
    }
}
