//! Keeps the inventory in the database, and records how each instance changes.
//!
//! One task does both, in small transactions, and moves on from what it knew only once they are on
//! disk. No read waits for it. A crawl's time is saved after all its records, so a crash leaves
//! records that are newer than they claim, and never older.

mod inbox;
mod known;
mod restore;
mod retention;
mod retry;
mod updates;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::inbox::Sighting;
pub use self::inbox::{Crawled, Inbox, ReadSpan};
use self::known::Known;
pub use self::restore::load;
use self::retry::Retry;
use self::updates::write_of;
use super::changes::RecentChanges;
use super::events::EventRounds;
use crate::clock::Moment;
use crate::cloud::{Connection, Upstream};
use crate::config::CloudSettings;
use crate::model::instance::InstanceId;
use crate::service::Shared;
use crate::store::{InventoryHeader, InventoryWrite};

/// Instances in one transaction, which is the longest that another write waits.
const BATCH: usize = 200;
/// The longest that a known change goes unsaved.
const HEADER_INTERVAL: Duration = Duration::from_secs(1);
/// The history is also pruned whenever its cap divided by this has been added.
const PRUNE_DIVISOR: u32 = 50;

pub struct Recorder {
    shared: Shared,
    settings: Arc<CloudSettings>,
    upstream: Arc<Upstream>,
    inbox: Arc<Inbox>,
    changes: Arc<RecentChanges>,
    events: Arc<EventRounds>,
    started: Moment,
    /// Its lock is held for as long as the loop runs.
    saved: tokio::sync::Mutex<Saved>,
    /// The latest crawl that it has finished with.
    last_recorded: Mutex<Option<Crawled>>,
    saving: Retry,
    pruning: Arc<Retry>,
}

/// What the database holds.
#[derive(Default)]
struct Saved {
    /// An earlier run's header, until its instances are loaded or about to be deleted.
    inherited: Option<InventoryHeader>,
    /// `None` until those are loaded, or all of a first crawl is saved.
    known: Option<Arc<Known>>,
    dictionaries: HashSet<u32>,
    header: Option<HeaderContent>,
    changes_since_pruning: usize,
}

/// Its time, and the outdated ids.
type HeaderContent = (Moment, Option<Vec<InstanceId>>);

impl Recorder {
    /// `stored` is the header that the database has now. `changes` must already have its outdated ids.
    pub fn start(
        shared: &Shared,
        connection: &Connection,
        inbox: Arc<Inbox>,
        changes: Arc<RecentChanges>,
        events: Arc<EventRounds>,
        stored: Option<InventoryHeader>,
    ) -> Arc<Self> {
        let settings = &connection.settings;
        let this = Arc::new(Self {
            shared: shared.clone(),
            settings: settings.clone(),
            upstream: connection.upstream.clone(),
            inbox,
            changes,
            events,
            started: shared.clock.moment(),
            saved: Saved { inherited: stored, ..Saved::default() }.into(),
            last_recorded: Mutex::default(),
            saving: Retry::new(&settings.name, &shared.clock),
            pruning: Retry::new(&settings.name, &shared.clock).into(),
        });
        let [running, pruning] = [(); 2].map(|()| this.clone());
        shared.tasks.supervise(format!("{}/instance retention", settings.name), move || {
            retention::run(pruning.shared.clone(), pruning.settings.clone(), pruning.pruning.clone())
        });
        if settings.inventory.is_some() {
            shared.tasks.supervise(format!("{}/instance history", settings.name), move || running.clone().run());
            shared.tasks.spawn(this.clone().save_last_header());
        }
        this
    }

    /// Goes on from the inventory that was loaded.
    pub fn resume(&self, stored: Crawled) {
        *self.last_recorded.lock() = Some(stored.clone());
        self.inbox.add_stored(stored);
    }

    pub fn last_recorded(&self) -> Option<Crawled> {
        self.last_recorded.lock().clone()
    }

    /// Why a write is failing.
    pub fn error(&self) -> Option<String> {
        self.saving.error().or_else(|| self.pruning.error())
    }

    async fn run(self: Arc<Self>) {
        let saved = &mut *self.saved.lock().await;
        let clock = &self.shared.clock;
        let mut header_due = clock.moment() + HEADER_INTERVAL;
        loop {
            let unread = self.inbox.take();
            let is_new_crawl = unread.crawl.is_some();
            if let Some(stored) = unread.stored {
                self.begin_from(saved, stored).await;
            }
            for sightings in unread.sightings.chunks(BATCH) {
                self.record_sightings(saved, sightings.to_vec()).await;
            }
            if let Some(crawl) = unread.crawl {
                self.record_crawl(saved, crawl).await;
            }
            if is_new_crawl || clock.moment() >= header_due {
                header_due = clock.moment() + HEADER_INTERVAL;
                if let Some((content, header)) = self.new_header(saved) {
                    self.saving.run(|| self.shared.store.save_inventory_header(&self.settings.name, &header)).await;
                    saved.header = Some(content);
                }
            }
            if is_new_crawl {
                let crawl = saved.known.as_ref().map(|known| known.crawl.clone());
                let replaced = std::mem::replace(&mut *self.last_recorded.lock(), crawl);
                on_blocking_pool(|| drop(replaced)).await;
            }
            tokio::select! {
                () = clock.sleep_until(header_due) => {}
                () = self.inbox.added.notified() => {}
            }
        }
    }

    async fn begin_from(&self, saved: &mut Saved, stored: Crawled) {
        let (store, cloud) = (&self.shared.store, &self.settings.name);
        if self.settings.records_history() && self.saving.run(|| store.history_complete_since(cloud)).await.is_none() {
            self.begin_history(stored.read.ended).await;
        }
        saved.inherited = None;
        saved.known = Some(Known::new(stored, self.settings.lag_window).into());
    }

    async fn begin_history(&self, at: Moment) {
        let since = Some(self.shared.clock.time_of(at));
        self.saving.run(|| self.shared.store.set_history_complete_since(&self.settings.name, since)).await;
    }

    async fn record_sightings(self: &Arc<Self>, saved: &mut Saved, sightings: Vec<Sighting>) {
        let Some(known) = saved.known.clone() else { return };
        let this = self.clone();
        let (write, accepted) = on_blocking_pool(move || {
            let (updates, accepted) = known.compare(sightings, this.settings.cache.max_instances as usize);
            (write_of(updates, &this.settings, &this.shared.clock), accepted)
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
            saved.inherited = None;
            self.saving.run(|| self.shared.store.delete_inventory(&self.settings.name)).await;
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
                let write = write_of(updates.by_ref().take(BATCH), &this.settings, &this.shared.clock);
                (write, updates.peek().is_some(), updates)
            })
            .await;
            self.save(saved, write).await;
        }
        saved.known = Some(known);
    }

    async fn save(&self, saved: &mut Saved, mut write: InventoryWrite) {
        if write.records.is_empty() && write.changes.is_empty() {
            return;
        }
        let used = write.records.values().flatten().filter_map(|record| record.xml.dictionary.clone());
        write.dictionaries = used.filter(|dictionary| saved.dictionaries.insert(dictionary.id)).collect();
        self.saving.run(|| self.shared.store.save_instances(&self.settings.name, &write)).await;
        saved.changes_since_pruning += write.changes.len();
        if saved.changes_since_pruning > (self.settings.history.max_changes / PRUNE_DIVISOR) as usize {
            saved.changes_since_pruning = 0;
            self.saving.run(|| retention::prune(&self.shared, &self.settings)).await;
        }
    }

    /// `None` if the stored one is current. It has the changes that are known but not yet read, so that
    /// a restart does not undo them.
    fn new_header(&self, saved: &Saved) -> Option<(HeaderContent, InventoryHeader)> {
        let (as_of, header) = match (&saved.known, &saved.inherited) {
            (Some(known), _) if self.settings.stores_inventory() => {
                let (as_of, saved_at) = (known.as_of(), self.shared.clock.now());
                // The gate closes once the account turns out to be another, whose instances may have been saved by then.
                let is_own = self.upstream.gate.closed_because().is_none();
                let outdated = self.outdated_since(as_of, |id| known.read_at(id)).filter(|_| is_own);
                (as_of, InventoryHeader { crawled_at: self.shared.clock.time_of(as_of), outdated, saved_at })
            }
            (None, Some(inherited)) => {
                let outdated = inherited.outdated.as_ref().and(self.outdated_since(self.started, |_| self.started));
                (self.started, InventoryHeader { outdated, ..*inherited })
            }
            _ => return None,
        };
        Some(((as_of, header.outdated.clone()), header)).filter(|(content, _)| Some(content) != saved.header.as_ref())
    }

    fn outdated_since(&self, as_of: Moment, read_at: impl Fn(InstanceId) -> Moment) -> Option<Vec<InstanceId>> {
        // These first, since an id that leaves them is in `changes` by then.
        let mut ids = self.events.followed_ids();
        ids.extend(self.changes.outdated_since(as_of, read_at)?);
        Some(Vec::from_iter(ids))
    }

    async fn save_last_header(self: Arc<Self>) {
        self.shared.tasks.stopped_writing().await;
        if let Some((_, header)) = self.new_header(&*self.saved.lock().await) {
            // Nothing can be done about a failure, which is then as a crash.
            let _ = self.shared.store.save_inventory_header(&self.settings.name, &header).await;
        }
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
