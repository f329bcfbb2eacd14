//! Keeps the inventory in the database, and records how each instance changes.
//!
//! One task does both, in small transactions, and moves on from what it knew only once they are on
//! disk. No read waits for it. A crawl's time is saved after all its records, so a crash leaves
//! records that are newer than they claim, and never older.

mod inbox;
mod known;
mod restore;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use parking_lot::Mutex;

use self::inbox::Sighting;
pub use self::inbox::{Crawled, Inbox, ReadSpan};
use self::known::{Known, Update};
pub use self::restore::load;
use super::changes::RecentChanges;
use crate::clock::Moment;
use crate::config::CloudSettings;
use crate::model::instance::InstanceId;
use crate::model::instance::change::{Change, ChangeKind, ChangedFields};
use crate::service::Shared;
use crate::store::{InventoryHeader, InventoryWrite, StoreError};

/// Instances in one transaction, which is the longest that another write waits.
const BATCH: usize = 200;
/// The longest that a known change goes unsaved.
const HEADER_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const PRUNE_INTERVAL: Duration = Duration::from_secs(60);
/// The history is also pruned whenever its cap divided by this has been added.
const PRUNE_DIVISOR: u32 = 50;

pub struct Recorder {
    shared: Shared,
    settings: Arc<CloudSettings>,
    inbox: Arc<Inbox>,
    changes: Arc<RecentChanges>,
    /// Its lock is held for as long as the loop runs.
    saved: tokio::sync::Mutex<Saved>,
    status: Mutex<RecorderStatus>,
}

#[derive(Clone, Default)]
pub struct RecorderStatus {
    /// When the latest crawl that it has finished with began.
    pub crawl: Option<Moment>,
    /// Why its latest write failed.
    pub error: Option<String>,
}

/// What the database holds.
#[derive(Default)]
struct Saved {
    known: Option<Arc<Known>>,
    dictionaries: HashSet<u32>,
    /// The content of the header: its time, and the outdated ids.
    header: Option<(Moment, Option<Vec<InstanceId>>)>,
    changes_since_pruning: usize,
}

impl Recorder {
    pub fn start(
        shared: &Shared,
        settings: &Arc<CloudSettings>,
        inbox: Arc<Inbox>,
        changes: Arc<RecentChanges>,
    ) -> Arc<Self> {
        let (saved, status) = Default::default();
        let this = Arc::new(Self { shared: shared.clone(), settings: settings.clone(), inbox, changes, saved, status });
        let [running, tidying, stopping] = [(); 3].map(|()| this.clone());
        shared.tasks.supervise(format!("{}/instance retention", settings.name), move || tidying.clone().tidy());
        if settings.inventory.is_some() {
            shared.tasks.supervise(format!("{}/instance history", settings.name), move || running.clone().run());
            shared.tasks.spawn(async move {
                stopping.shared.tasks.stopping().await;
                let _ = stopping.save_header(&mut *stopping.saved.lock().await).await;
            });
        }
        this
    }

    pub fn status(&self) -> RecorderStatus {
        self.status.lock().clone()
    }

    async fn run(self: Arc<Self>) {
        let saved = &mut *self.saved.lock().await;
        let clock = &self.shared.clock;
        let mut header_due = clock.moment();
        loop {
            let unread = self.inbox.take();
            let is_new_inventory = unread.stored.is_some() || unread.crawl.is_some();
            if let Some(stored) = unread.stored {
                self.begin_from(saved, stored).await;
            }
            for sightings in unread.sightings.chunks(BATCH) {
                self.record_sightings(saved, sightings.to_vec()).await;
            }
            if let Some(crawl) = unread.crawl {
                self.record_crawl(saved, crawl).await;
            }
            if is_new_inventory || clock.moment() >= header_due {
                header_due = clock.moment() + HEADER_INTERVAL;
                if self.note(self.save_header(saved).await).is_some() {
                    self.status.lock().crawl = saved.known.as_ref().map(|known| known.crawl.read.began);
                }
            }
            tokio::select! {
                () = clock.sleep_until(header_due) => {}
                () = self.inbox.added.notified() => {}
            }
        }
    }

    async fn begin_from(&self, saved: &mut Saved, stored: Crawled) {
        let (store, cloud) = (&self.shared.store, &self.settings.name);
        if self.settings.records_history() && self.retry(|| store.history_complete_since(cloud)).await.is_none() {
            self.begin_history(stored.read.ended).await;
        }
        saved.known = Some(Known::new(stored, self.settings.lag_window).into());
    }

    async fn begin_history(&self, at: Moment) {
        let since = Some(self.shared.clock.time_of(at));
        self.retry(|| self.shared.store.set_history_complete_since(&self.settings.name, since)).await;
    }

    async fn record_sightings(self: &Arc<Self>, saved: &mut Saved, sightings: Vec<Sighting>) {
        let Some(known) = saved.known.clone() else { return };
        let this = self.clone();
        let (write, accepted) = on_blocking_pool(move || {
            let (updates, accepted) = known.compare(sightings, this.settings.cache.max_instances as usize);
            (this.write_of(updates), accepted)
        })
        .await;
        self.save(saved, write).await;
        if let Some(known) = &mut saved.known {
            Arc::make_mut(known).remember(accepted);
        }
    }

    async fn record_crawl(self: &Arc<Self>, saved: &mut Saved, crawl: Crawled) {
        let earlier = saved.known.clone();
        if earlier.is_none() {
            // An earlier run may have left some, which nothing would replace.
            self.retry(|| self.shared.store.delete_inventory(&self.settings.name)).await;
            saved.dictionaries.clear();
            if self.settings.records_history() {
                self.begin_history(crawl.read.ended).await;
            }
        }
        let lag_window = self.settings.lag_window;
        let (known, mut updates) = on_blocking_pool(move || {
            let known = Arc::new(match &earlier {
                Some(earlier) => earlier.after(crawl),
                None => Known::new(crawl, lag_window),
            });
            (known.clone(), known.updates_since(earlier).peekable())
        })
        .await;
        let mut has_more = true;
        while has_more {
            let this = self.clone();
            let write;
            (write, has_more, updates) = on_blocking_pool(move || {
                (this.write_of(updates.by_ref().take(BATCH)), updates.peek().is_some(), updates)
            })
            .await;
            self.save(saved, write).await;
        }
        let replaced = (saved.known.replace(known), updates);
        on_blocking_pool(|| drop(replaced)).await;
    }

    fn write_of(&self, updates: impl IntoIterator<Item = Update>) -> InventoryWrite {
        let mut write = InventoryWrite::default();
        for Update { old, new } in updates {
            let old = old.filter(|_| self.settings.records_history());
            write.changes.extend(old.and_then(|old| self.change_between(&old, &new)));
            if self.settings.stores_inventory() {
                write.records.insert(new.id, new.record);
            }
        }
        write
    }

    fn change_between(&self, old: &Sighting, new: &Sighting) -> Option<Change> {
        let [old_details, new_details] = [old, new].map(|seen| seen.record.as_ref().map(|record| record.details()));
        Some(Change {
            cloud: self.settings.name.clone(),
            instance: new.id.to_string(),
            kind: ChangeKind::of(old.record.is_some(), new.record.is_some()),
            after: self.shared.clock.time_of(old.read.began),
            // Times are rounded down when they are stored.
            before: self.shared.clock.time_of(new.read.ended) + TimeDelta::milliseconds(1),
            fields: ChangedFields::between(old_details.as_ref(), new_details.as_ref())?,
        })
    }

    async fn save(&self, saved: &mut Saved, mut write: InventoryWrite) {
        if write.records.is_empty() && write.changes.is_empty() {
            return;
        }
        let used = write.records.values().flatten().filter_map(|record| record.xml.dictionary.clone());
        write.dictionaries = used.filter(|dictionary| saved.dictionaries.insert(dictionary.id)).collect();
        self.retry(|| self.shared.store.save_instances(&self.settings.name, &write)).await;
        saved.changes_since_pruning += write.changes.len();
        if saved.changes_since_pruning > (self.settings.history.max_changes / PRUNE_DIVISOR) as usize {
            saved.changes_since_pruning = 0;
            self.retry(|| self.prune()).await;
        }
    }

    /// With the changes that are known but not yet read, so that a restart does not undo them.
    async fn save_header(&self, saved: &mut Saved) -> Result<(), StoreError> {
        let Some(known) = saved.known.as_ref().filter(|_| self.settings.stores_inventory()) else { return Ok(()) };
        let saved_at = self.shared.clock.now();
        let as_of = known.as_of();
        let content = Some((as_of, self.changes.outdated_since(known.crawl.read.began, |id| known.read_at(id))));
        if let Some((_, outdated)) = content.as_ref().filter(|_| content != saved.header) {
            let crawled_at = self.shared.clock.time_of(as_of);
            let header = InventoryHeader { crawled_at, outdated: outdated.clone(), saved_at };
            self.shared.store.save_inventory_header(&self.settings.name, &header).await?;
            saved.header = content;
        }
        Ok(())
    }

    /// Deletes what the settings no longer keep.
    async fn tidy(self: Arc<Self>) {
        let (store, cloud) = (&self.shared.store, &self.settings.name);
        if !self.settings.records_history() && self.retry(|| store.history_complete_since(cloud)).await.is_some() {
            self.retry(|| store.set_history_complete_since(cloud, None)).await;
        }
        if !self.settings.stores_inventory() {
            self.retry(|| store.delete_inventory(cloud)).await;
        }
        loop {
            let next = self.shared.clock.sleep(PRUNE_INTERVAL);
            self.retry(|| self.prune()).await;
            next.await;
        }
    }

    async fn prune(&self) -> Result<(), StoreError> {
        let history = self.settings.history;
        let expired = self.shared.clock.now() - history.keep;
        self.shared.store.prune_changes(&self.settings.name, expired, history.max_changes).await
    }

    async fn retry<T, Attempt>(&self, attempt: impl Fn() -> Attempt) -> T
    where
        Attempt: Future<Output = Result<T, StoreError>>,
    {
        let mut pause = FIRST_RETRY;
        loop {
            if let Some(done) = self.note(attempt().await) {
                return done;
            }
            self.shared.clock.sleep(pause).await;
            pause = LONGEST_RETRY.min(pause * 2);
        }
    }

    /// Only a first failure is logged, so that an outage is one line.
    fn note<T>(&self, outcome: Result<T, StoreError>) -> Option<T> {
        let error = outcome.as_ref().err().map(ToString::to_string);
        let earlier = std::mem::replace(&mut self.status.lock().error, error.clone());
        if let (None, Some(error)) = (earlier, error) {
            tracing::warn!(cloud = self.settings.name, ?error, "instances or their history could not be saved yet");
        }
        outcome.ok()
    }
}

/// A panic ends the loop, which is then reported and started again.
async fn on_blocking_pool<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}
