//! What the database knows of the groups: loaded at the start, and saved as it changes.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};

use super::NodeGroups;
use super::slot::{Read, Slot, State};
use crate::model::node_group::Bounds;
use crate::store::{GroupRecord, ReadTimes, RecordKind, StoreError};

/// Between saves of what reads found, so that a flood of reads is not a flood of syncs. Writes do not wait for it.
const SAVE_PAUSE: Duration = Duration::from_secs(1);
const GROUPS_PER_TRANSACTION: usize = 100;

impl NodeGroups {
    pub(super) async fn restore(&self) -> anyhow::Result<()> {
        for group in &self.settings.node_groups {
            let id = self.group_id(&group.id).context("in `node_groups`")?;
            let bounds = Bounds { min: group.min_size, max: group.max_size };
            self.registry.update(id, |_, state| state.membership.settings = Some(bounds));
        }
        self.load_stored().await.context("cannot read the stored node groups")
    }

    async fn load_stored(&self) -> Result<(), StoreError> {
        let (store, cloud) = (&self.shared.store, &self.settings.name);
        *self.limits.lock() = store.resource_limits(cloud).await?;
        // A cloud that was given another provider under the same name leaves ids that would spoil its calls.
        let is_usable = |id: &str| self.provider.check_group_id(id).is_ok();
        for (id, bounds) in store.registrations(cloud).await?.into_iter().filter(|(id, _)| is_usable(id)) {
            self.registry.update(&id, |_, state| state.membership.api = Some(bounds));
        }
        for record in store.groups(cloud).await? {
            self.revision.fetch_max(record.revision + 1, Ordering::Relaxed);
            let discovered = record.discovered && is_usable(&record.id) && !self.settings.discover_tags.is_empty();
            self.discovery.lock().restored |= discovered;
            let (now, started) = (self.shared.clock.now(), self.shared.clock.instant());
            self.registry.update(&record.id, |slot, state| {
                state.membership.discovered = discovered;
                state.recent = record.recent;
                state.read_again_at = state.recent.shows_by().filter(|shows_by| *shows_by > now);
                // Anything may have happened meanwhile, so it only ever stands in for a read that fails.
                state.invalidated = Some(started);
                if let Some((group, observed_at)) = record.read.filter(|_| state.membership.is_member())
                    && let Some(at) = started.checked_sub((now - observed_at).to_std().unwrap_or_default())
                {
                    state.show(Read { group, at, observed_at }, observed_at);
                    self.registry.index(slot, state);
                }
            });
        }
        for write in store.tracked_writes(cloud).await? {
            self.resume(write).await;
        }
        Ok(())
    }

    pub(super) async fn keep_saving(self: Arc<Self>) {
        loop {
            self.wake.saving.notified().await;
            let pause = self.shared.clock.sleep(SAVE_PAUSE);
            self.save_changed().await;
            pause.await;
        }
    }

    /// A failure loses nothing that the cloud does not have, and the next save tries again.
    pub(super) async fn save_changed(&self) {
        let mut changed = self.registry.all();
        changed.retain(|slot| slot.state.lock().unsaved);
        for slots in changed.chunks(GROUPS_PER_TRANSACTION) {
            let records: Vec<_> = slots.iter().map(|slot| self.record(slot, &slot.state.lock())).collect();
            if let Err(error) = self.shared.store.save_groups(&records).await {
                let (cloud, error) = (&self.settings.name, error.to_string());
                tracing::warn!(cloud, ?error, "the state of the node groups could not be saved");
                return;
            }
            for (slot, record) in slots.iter().zip(&records) {
                let mut state = slot.state.lock();
                state.unsaved &= !is_described_by(&state, record);
            }
        }
    }

    /// Also saves when the unchanged groups were read. Those read since `since` are all saved as read then, so that
    /// a refresh stores one new time and not one for each group.
    pub(super) async fn save_with_read_times(&self, since: DateTime<Utc>) {
        self.save_changed().await;
        let mut times = ReadTimes::default();
        for slot in self.registry.members() {
            let state = slot.state.lock();
            if let Some(known) = state.known.as_ref().filter(|_| !state.unsaved) {
                times.add(&slot.id, known.read.observed_at.min(since));
            }
        }
        let cloud = &self.settings.name;
        if let Err(error) = self.shared.store.save_read_times(cloud, RecordKind::NodeGroup, &times).await {
            tracing::warn!(cloud, error = ?error.to_string(), "the ages of the node groups could not be saved");
        }
    }

    pub(super) fn record(&self, slot: &Slot, state: &State) -> GroupRecord {
        GroupRecord {
            cloud: self.settings.name.clone(),
            id: slot.id.clone(),
            revision: self.revision.fetch_add(1, Ordering::Relaxed),
            discovered: state.membership.discovered,
            read: state.known.as_ref().map(|known| (known.read.group.clone(), known.read.observed_at)),
            recent: state.recent.clone(),
        }
    }

    pub(super) async fn drop_retired(&self, slot: &Slot) {
        let (now, revision) = (self.shared.clock.now(), self.revision.fetch_add(1, Ordering::Relaxed));
        let is_done = |state: &State| {
            !state.membership.is_member() && state.tracked.is_empty() && state.recent.shows_by() < Some(now)
        };
        if self.registry.drop_if(slot, is_done) {
            // A record that stays behind is dropped after the next start.
            let _ = self.shared.store.forget_group(&self.settings.name, &slot.id, revision).await;
        }
    }
}

fn is_described_by(state: &State, record: &GroupRecord) -> bool {
    state.known.as_ref().map(|known| known.read.observed_at) == record.read.as_ref().map(|(_, at)| *at)
        && state.membership.discovered == record.discovered
        && state.recent == record.recent
}
