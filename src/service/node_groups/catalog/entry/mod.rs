//! What is known of one group. Each method is one step under the entry's lock.
//!
//! Results are ordered by when their calls began, so a slow read never replaces a later one.

mod state;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;
use tokio::time::Instant;

use self::state::EntryState;
pub use self::state::{CorrectedGroup, GroupRead};
use super::history::SizeSample;
use super::instance_index::InstanceIndex;
use super::membership::Membership;
use crate::clock::Moment;
use crate::cloud::{CloudError, Kind};
use crate::flow::cache::Observed;
use crate::model::node_group::{Fault, Group, Placeholders, RecentWrites};
use crate::store::GroupRecord;

pub struct Entry {
    id: Arc<str>,
    state: Mutex<EntryState>,
    /// Updated under the lock of `state`, so that it takes the group's reads in the same order.
    index: Arc<InstanceIndex>,
    deletion_turn: tokio::sync::Mutex<()>,
    changed: Arc<Notify>,
}

/// An entry at one moment.
pub struct Snapshot {
    pub membership: Membership,
    pub known: Option<CorrectedGroup>,
    /// Of the latest read, if that failed.
    pub failure: Option<Observed<CloudError>>,
}

/// What decides whether a reader must wait for the cloud.
#[derive(Clone, Copy)]
pub struct ReadStatus {
    /// When the last read that succeeded began.
    pub read_at: Option<Moment>,
    /// That read began before an invalidation.
    pub is_invalidated: bool,
    /// On Tokio's clock: since when a load has been running.
    pub loading_since: Option<Instant>,
}

/// What a read changed in an entry.
pub struct ReadChange {
    /// When its call began.
    pub at: Moment,
    pub before: Option<Arc<Group>>,
    /// Absent if the group is gone.
    pub after: Option<GroupRead>,
    /// The instances that are no longer in the group.
    pub left: Vec<String>,
}

impl Entry {
    pub(super) fn new(id: &str, index: Arc<InstanceIndex>) -> Arc<Self> {
        Arc::new(Self {
            id: id.into(),
            state: Mutex::default(),
            index,
            deletion_turn: Default::default(),
            changed: Arc::default(),
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn membership(&self) -> Membership {
        self.state.lock().membership
    }

    pub fn is_member(&self) -> bool {
        self.membership().is_member()
    }

    pub fn known(&self) -> Option<CorrectedGroup> {
        self.state.lock().known.clone()
    }

    /// The last read, corrected for writes that it may not show.
    pub fn group(&self) -> Option<Arc<Group>> {
        self.known().map(|known| known.group)
    }

    pub fn failure(&self) -> Option<Observed<CloudError>> {
        self.state.lock().failure.clone()
    }

    /// Whether the cloud has said that it does not exist.
    pub fn is_gone(&self) -> bool {
        self.state.lock().failure.as_ref().is_some_and(|failure| failure.value.kind == Kind::NotFound)
    }

    pub fn snapshot(&self) -> Snapshot {
        let state = self.state.lock();
        Snapshot { membership: state.membership, known: state.known.clone(), failure: state.failure.clone() }
    }

    /// Completes once a snapshot may differ from one that is taken after this call.
    pub fn next_change(&self) -> OwnedNotified {
        self.changed.clone().notified_owned()
    }

    /// For a step that readers can see. Those who are woken need the lock to look, so they see its result.
    fn lock_to_change(&self) -> MutexGuard<'_, EntryState> {
        let state = self.state.lock();
        self.changed.notify_waiters();
        state
    }

    pub fn history(&self) -> Vec<SizeSample> {
        self.state.lock().history.samples()
    }

    pub fn recent_writes(&self) -> RecentWrites {
        self.state.lock().recent_writes.clone()
    }

    /// When the cloud will show all of the gateway's recent writes.
    pub fn writes_visible_by(&self) -> Option<DateTime<Utc>> {
        self.state.lock().recent_writes.visible_by()
    }

    /// Readers see the effect at once. The caller saves it.
    pub fn edit_recent_writes<T>(&self, now: DateTime<Utc>, edit: impl FnOnce(&mut RecentWrites) -> T) -> T {
        let mut state = self.lock_to_change();
        let result = edit(&mut state.recent_writes);
        state.reapply_read(now);
        result
    }

    /// Held through an autoscaler's deletion, so that each counts from what the last one left.
    pub async fn take_deletion_turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.deletion_turn.lock().await
    }

    /// Readers see the effect at once. It is saved with the group's next write or read.
    pub fn edit_placeholders<T>(&self, now: DateTime<Utc>, edit: impl FnOnce(&mut Placeholders) -> T) -> T {
        let mut state = self.lock_to_change();
        let result = state.edit_placeholders(edit);
        state.reapply_read(now);
        result
    }

    /// Returns whether the group joined or left the catalog.
    pub(super) fn edit_membership(&self, now: Moment, edit: impl FnOnce(&mut Membership)) -> bool {
        let mut state = self.lock_to_change();
        let was_member = state.membership.is_member();
        edit(&mut state.membership);
        let is_member = state.membership.is_member();
        if was_member && !is_member {
            state.retire(now);
        }
        state.is_unsaved = true;
        self.update_index(&mut state);
        was_member != is_member
    }

    /// Returns the instances that have left the group.
    fn update_index(&self, state: &mut EntryState) -> Vec<String> {
        let current = state.read_group().filter(|_| state.membership.is_member()).cloned();
        let previous = std::mem::replace(&mut state.indexed, current);
        self.index.replace(&self.id, previous.as_deref(), state.indexed.as_deref())
    }
}

/// Reading the cloud.
impl Entry {
    pub(super) fn read_status(&self) -> ReadStatus {
        let state = self.state.lock();
        let read_at = state.read_at();
        let is_invalidated = state.invalidated.is_some() && read_at <= state.invalidated;
        ReadStatus { read_at, is_invalidated, loading_since: state.loading_since }
    }

    /// When the latest read began, whether or not it succeeded.
    pub(super) fn last_asked(&self) -> Option<Moment> {
        self.state.lock().last_asked()
    }

    pub(super) fn invalidate(&self, now: Moment) {
        self.state.lock().invalidated = Some(now);
    }

    /// Returns whether the group must be read in a call of its own.
    pub(super) fn begin_load(&self) -> bool {
        let mut state = self.state.lock();
        state.loading_since.get_or_insert_with(Instant::now);
        state.is_isolated
    }

    pub(super) fn end_load(&self) {
        self.state.lock().loading_since = None;
    }

    /// Keeps the group out of shared calls until a read of it succeeds.
    pub(super) fn isolate(&self) {
        self.state.lock().is_isolated = true;
    }

    /// `None` if a later call has already answered. Forgets the recent writes that no read begun
    /// after `prune_at` needs.
    pub(super) fn store_read(
        &self,
        read: &GroupRead,
        now: DateTime<Utc>,
        prune_at: DateTime<Utc>,
    ) -> Option<ReadChange> {
        let mut state = self.lock_to_change();
        if !state.accept_result(read.at) {
            return None;
        }
        let before = state.read_group().cloned();
        let writes_before = state.recent_writes.clone();
        state.recent_writes.prune(prune_at);
        state.is_isolated = false;
        state.apply_read(read.clone(), now);
        state.is_unsaved |= before.as_ref() != Some(&read.group) || state.recent_writes != writes_before;
        let left = self.update_index(&mut state);
        Some(ReadChange { at: read.at, before, after: Some(read.clone()), left })
    }

    /// What was known stays, to be served stale, unless the cloud says that the group is gone. Only
    /// that is a change.
    pub(super) fn store_failure(&self, error: &CloudError, at: Moment) -> Option<ReadChange> {
        let mut state = self.lock_to_change();
        if !state.accept_result(at) {
            return None;
        }
        state.failure.get_or_insert_with(|| Observed { value: error.clone(), at });
        if error.kind != Kind::NotFound {
            return None;
        }
        let before = state.known.take().map(|known| known.read.group);
        state.is_unsaved |= before.is_some();
        let left = self.update_index(&mut state);
        Some(ReadChange { at, before, after: None, left })
    }
}

/// Looking up why launches fail.
impl Entry {
    /// Whether the group is short of nodes and was not looked up, or has been read since a lookup
    /// that `is_old`.
    pub(super) fn is_due_for_launch_lookup(&self, is_old: impl Fn(Moment) -> bool) -> bool {
        let state = self.state.lock();
        let is_outdated = |asked| state.last_asked() > Some(asked) && is_old(asked);
        state.is_short_of_nodes() && state.launches.asked_at.is_none_or(is_outdated)
    }

    /// False if there is nothing to explain.
    pub(super) fn begin_launch_lookup(&self, now: Moment) -> bool {
        let mut state = self.state.lock();
        let is_needed = state.is_short_of_nodes();
        if is_needed {
            state.launches.asked_at = Some(now);
        }
        is_needed
    }

    /// `failure` gives the reason that applies, from when the group last had all its capacity.
    pub(super) fn end_launch_lookup(
        &self,
        asked_at: Moment,
        now: DateTime<Utc>,
        failure: impl FnOnce(Option<DateTime<Utc>>) -> Option<(Fault, DateTime<Utc>)>,
    ) {
        let mut state = self.lock_to_change();
        let failure = failure(state.launches.satisfied_at);
        // Any lookup may report a failure, but only the latest may clear one.
        if failure.is_some() || state.launches.asked_at == Some(asked_at) {
            state.launches.failure = failure;
            state.reapply_read(now);
        }
    }
}

/// Saving and restoring.
impl Entry {
    pub(super) fn is_unsaved(&self) -> bool {
        self.state.lock().is_unsaved
    }

    /// When the group was last read, if the disk has what that read found.
    pub(super) fn saved_read_time(&self) -> Option<DateTime<Utc>> {
        let state = self.state.lock();
        state.observed_at().filter(|_| !state.is_unsaved)
    }

    /// The revision is drawn under the lock, so that a later state always has a greater one.
    pub(super) fn to_record(&self, cloud: &str, next_revision: impl FnOnce() -> i64) -> GroupRecord {
        let state = self.state.lock();
        GroupRecord {
            cloud: cloud.to_owned(),
            id: self.id().to_owned(),
            revision: next_revision(),
            discovered: state.membership.discovered,
            read: state.read_group().cloned().zip(state.observed_at()),
            recent_writes: state.recent_writes.clone(),
            placeholders: state.placeholders.clone(),
        }
    }

    /// Does nothing if the entry has changed since `record` was made.
    pub(super) fn mark_saved(&self, record: &GroupRecord) {
        let mut state = self.state.lock();
        if state.observed_at() == record.read.as_ref().map(|(_, at)| *at)
            && state.membership.discovered == record.discovered
            && state.recent_writes == record.recent_writes
            && state.placeholders == record.placeholders
        {
            state.is_unsaved = false;
        }
    }

    /// As [`Self::edit_membership`], for what the settings or the disk already say.
    pub(super) fn restore_membership(&self, edit: impl FnOnce(&mut Membership)) {
        edit(&mut self.state.lock().membership);
    }

    /// Anything may have happened since `read`, so it is only ever served stale.
    pub(super) fn restore(
        &self,
        read: Option<GroupRead>,
        recent_writes: RecentWrites,
        placeholders: Arc<Placeholders>,
        now: Moment,
    ) {
        let mut state = self.state.lock();
        state.recent_writes = recent_writes;
        state.placeholders = placeholders;
        state.invalidated = Some(now);
        if let Some(read) = read
            && state.membership.is_member()
        {
            let observed_at = read.observed_at;
            state.apply_read(read, observed_at);
            self.update_index(&mut state);
        }
    }
}
