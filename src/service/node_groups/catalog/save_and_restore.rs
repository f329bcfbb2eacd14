//! Saves groups to the database as they change, and restores them at the start.
//!
//! A save that fails loses nothing that the cloud does not have, and the next one tries again.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use tokio::sync::Notify;

use super::discovery::Discovery;
use super::entry::{Entry, GroupRead};
use super::membership::Registered;
use super::registry::{Event, Listener, Registry};
use crate::model::node_group::Bounds;
use crate::model::unreadable_row::UnreadableRow;
use crate::service::node_groups::context::CloudContext;
use crate::store::{GroupRecord, ReadTimes, RecordKind, StoreError};

/// Between saves of what reads found, so that a flood of reads is not a flood of syncs.
const SAVE_PAUSE: Duration = Duration::from_secs(1);
const GROUPS_PER_TRANSACTION: usize = 100;

pub struct Saver {
    context: Arc<CloudContext>,
    registry: Arc<Registry>,
    discovery: Arc<Discovery>,
    next_revision: AtomicI64,
    changed: Notify,
}

impl Saver {
    pub(super) fn new(context: &Arc<CloudContext>, registry: &Arc<Registry>, discovery: &Arc<Discovery>) -> Arc<Self> {
        registry.subscribe(Self {
            context: context.clone(),
            registry: registry.clone(),
            discovery: discovery.clone(),
            next_revision: AtomicI64::new(0),
            changed: Notify::new(),
        })
    }

    /// Fills the registry from the settings and the database. Returns the rows, keyed by group,
    /// whose recent writes cannot be read.
    pub async fn restore(&self) -> anyhow::Result<Vec<UnreadableRow>> {
        for group in &self.context.settings.node_groups {
            let id = self.context.group_id(&group.id).context("in `node_groups`")?;
            let bounds = Bounds { min: group.min_size, max: group.max_size };
            self.registry.restore_entry(id).restore_membership(|membership| membership.settings = Some(bounds));
        }
        self.restore_stored().await.context("cannot read the stored node groups")
    }

    async fn restore_stored(&self) -> Result<Vec<UnreadableRow>, StoreError> {
        let cloud = &self.context.settings.name;
        for (id, bounds) in self.context.store.registrations(cloud).await? {
            if !self.is_usable(&id) {
                continue;
            }
            let registered = bounds.map(Registered::With).unwrap_or_else(|row| {
                tracing::warn!(cloud, "{row}; the group takes no write until it is registered again");
                Registered::Unreadable
            });
            self.registry.restore_entry(&id).restore_membership(|membership| membership.api = Some(registered));
        }
        let (records, unreadable) = self.context.store.groups(cloud).await?;
        for record in records {
            self.restore_group(record);
        }
        Ok(unreadable)
    }

    fn restore_group(&self, record: GroupRecord) {
        self.next_revision.fetch_max(record.revision.saturating_add(1), Ordering::Relaxed);
        let entry = self.registry.restore_entry(&record.id);
        if record.discovered && self.discovery.is_enabled() && self.is_usable(&record.id) {
            self.discovery.mark_restored();
            entry.restore_membership(|membership| membership.discovered = true);
        }
        let clock = &self.context.clock;
        let read = record.read.and_then(|(group, observed_at)| {
            self.context.provider.recall(&group);
            let age = (clock.now() - observed_at).to_std().unwrap_or_default();
            Some(GroupRead { group, at: clock.moment().checked_sub(age)?, observed_at })
        });
        entry.restore(read, record.recent_writes, record.placeholders, clock.moment());
    }

    /// A cloud that changed provider under the same name leaves ids that would fail its calls.
    fn is_usable(&self, id: &str) -> bool {
        self.context.provider.check_group_id(id).is_ok()
    }

    pub(super) fn start(self: &Arc<Self>) {
        self.context.supervise("node group saving", self, Self::keep_saving);
        let this = self.clone();
        self.context.on_shutdown(async move { this.save_with_read_times(this.context.clock.now()).await });
    }

    async fn keep_saving(self: Arc<Self>) {
        loop {
            self.changed.notified().await;
            let pause = self.context.clock.sleep(SAVE_PAUSE);
            self.save_changed().await;
            pause.await;
        }
    }

    pub async fn save_changed(&self) {
        let mut changed = self.registry.entries();
        changed.retain(|entry| entry.is_unsaved());
        for entries in changed.chunks(GROUPS_PER_TRANSACTION) {
            let records: Vec<_> = entries.iter().map(|entry| self.record_of(entry)).collect();
            if let Err(error) = self.context.store.save_groups(&records).await {
                let cloud = &self.context.settings.name;
                tracing::warn!(cloud, error = ?error.to_string(), "the state of the node groups could not be saved");
                return;
            }
            for (entry, record) in entries.iter().zip(&records) {
                entry.mark_saved(record);
            }
        }
    }

    /// Also saves when the unchanged groups were read. All that were read after `since` are saved
    /// as read then, so that a refresh stores one new time and not one for each group.
    pub(super) async fn save_with_read_times(&self, since: DateTime<Utc>) {
        self.save_changed().await;
        let mut times = ReadTimes::default();
        for entry in self.registry.members() {
            if let Some(read_at) = entry.saved_read_time() {
                times.add(entry.id(), read_at.min(since));
            }
        }
        let cloud = &self.context.settings.name;
        if let Err(error) = self.context.store.save_read_times(cloud, RecordKind::NodeGroup, &times).await {
            tracing::warn!(cloud, error = ?error.to_string(), "the ages of the node groups could not be saved");
        }
    }

    /// The entry as it would be saved now. A write saves this in its own transaction.
    pub fn record_of(&self, entry: &Entry) -> GroupRecord {
        entry.to_record(&self.context.settings.name, || self.draw_revision())
    }

    /// Deletes a group's row if `remove_entry` succeeds.
    pub async fn forget(&self, id: &str, remove_entry: impl FnOnce() -> bool) -> bool {
        // Drawn first, so that the row of a group that is registered again at once is not deleted.
        let revision = self.draw_revision();
        if !remove_entry() {
            return false;
        }
        // A row that stays behind is deleted after the next start.
        let _ = self.context.store.forget_group(&self.context.settings.name, id, revision).await;
        true
    }

    fn draw_revision(&self) -> i64 {
        self.next_revision.fetch_add(1, Ordering::Relaxed)
    }
}

impl Listener for Saver {
    fn notify(&self, event: Event) {
        if matches!(event, Event::Read(..) | Event::MembershipEdited) {
            self.changed.notify_one();
        }
    }
}
