//! What the resizer keeps for each written group: its turn, and its unfinished writes.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{MutexGuard, OwnedSemaphorePermit};

use crate::clock::Moment;
use crate::error::{Code, Error};
use crate::flow::client_limit::ClientLimit;
use crate::model::node_group::Estimate;
use crate::model::operation::{UnconfirmedCall, WriteRecord};
use crate::service::node_groups::catalog::{Catalog, Entry};

/// For each client.
const MAX_QUEUED_WRITES: usize = 128;
/// Past this many of one group, the oldest write is no longer followed.
const MAX_UNFINISHED_WRITES: usize = 256;

/// Held by whoever changes the group, or the record of a write to it.
pub type Turn<'a> = MutexGuard<'a, ()>;

pub struct GroupWrites {
    entry: Arc<Entry>,
    /// First come, first served.
    turn: tokio::sync::Mutex<()>,
    queued: ClientLimit,
    /// Lets one write of each client wait for `turn`, so that clients alternate.
    waiting_for_turn: ClientLimit,
    state: Mutex<WritesState>,
}

#[derive(Default)]
struct WritesState {
    /// As on disk, oldest first. At most one has an unconfirmed call.
    unfinished: Vec<WriteRecord>,
    /// When to read the group for the unconfirmed call. Absent means at once.
    settle_at: Option<Moment>,
    /// The size that the running write is heading for.
    reserved_size: Option<u32>,
}

/// Counts a write's target against the resource limits until it is dropped.
pub struct ReservedSize(Arc<GroupWrites>);

impl Drop for ReservedSize {
    fn drop(&mut self) {
        self.0.state.lock().reserved_size = None;
    }
}

impl GroupWrites {
    fn new(entry: Arc<Entry>) -> Arc<Self> {
        Arc::new(Self {
            entry,
            turn: Default::default(),
            queued: ClientLimit::new(MAX_QUEUED_WRITES),
            waiting_for_turn: ClientLimit::new(1),
            state: Mutex::default(),
        })
    }

    pub fn entry(&self) -> &Arc<Entry> {
        &self.entry
    }

    pub fn id(&self) -> &str {
        self.entry.id()
    }

    /// The permit is the write's place among its client's writes to this group.
    pub fn join_queue(&self, client: &str) -> Result<OwnedSemaphorePermit, Error> {
        self.queued.try_acquire(client).ok_or_else(|| {
            let detail = format!("this client has {MAX_QUEUED_WRITES} writes waiting for this group; slow down");
            Error::new(Code::Overloaded, detail)
        })
    }

    pub async fn take_turn_for(&self, client: &str) -> Turn<'_> {
        self.waiting_for_turn.run(client, self.turn.lock()).await
    }

    pub async fn take_turn(&self) -> Turn<'_> {
        self.turn.lock().await
    }

    pub fn try_take_turn(&self) -> Option<Turn<'_>> {
        self.turn.try_lock().ok()
    }

    pub fn is_turn_taken(&self) -> bool {
        self.try_take_turn().is_none()
    }

    /// Mirrors a write's row. The caller holds the turn.
    pub fn track(&self, write: &WriteRecord) {
        let unfinished = &mut self.state.lock().unfinished;
        unfinished.retain(|other| other.operation.id != write.operation.id);
        if write.tracking.is_finished() {
            return;
        }
        if unfinished.len() >= MAX_UNFINISHED_WRITES {
            unfinished.remove(0);
        }
        unfinished.push(write.clone());
    }

    pub fn unfinished_write(&self, id: &str) -> Option<WriteRecord> {
        self.state.lock().unfinished.iter().find(|write| write.operation.id == id).cloned()
    }

    pub fn write_in_doubt(&self) -> Option<WriteRecord> {
        self.state.lock().unfinished.iter().find(|write| write.tracking.unconfirmed.is_some()).cloned()
    }

    pub fn unconfirmed_call(&self) -> Option<UnconfirmedCall> {
        self.state.lock().unconfirmed_call().cloned()
    }

    pub fn settle_at(&self) -> Option<Moment> {
        self.state.lock().settle_at
    }

    pub fn set_settle_at(&self, at: Option<Moment>) {
        self.state.lock().settle_at = at;
    }

    /// The writes for which `postpone` gives a new time to follow them. They are given that time.
    pub fn take_for_following(&self, postpone: impl Fn(&WriteRecord) -> Option<DateTime<Utc>>) -> Vec<WriteRecord> {
        let mut taken = Vec::new();
        for write in &mut self.state.lock().unfinished {
            if let Some(next) = postpone(write) {
                write.tracking.follow_at = Some(next);
                taken.push(write.clone());
            }
        }
        taken
    }

    /// The earliest time that `due_at` gives for any unfinished write.
    pub fn earliest(&self, due_at: impl Fn(&WriteRecord) -> Option<DateTime<Utc>>) -> Option<DateTime<Utc>> {
        self.state.lock().unfinished.iter().filter_map(due_at).min()
    }

    /// The caller holds the turn, and drops the result before it gives the turn up.
    pub fn reserve(self: &Arc<Self>, size: u32) -> ReservedSize {
        self.state.lock().reserved_size = Some(size);
        ReservedSize(self.clone())
    }

    /// Of the sizes that the group may have or be about to have, the worst for this estimate.
    /// `None` if the group has not been read.
    fn size_to_count(&self, estimate: Estimate) -> Option<u32> {
        // Locked before the entry is read. A write puts its size into the entry before it clears
        // anything here, so that size is always seen in one place or the other.
        let state = self.state.lock();
        let known = self.entry.group()?.target_size;
        let unconfirmed = state.unconfirmed_call().map(|call| call.step.to);
        let pending = state.reserved_size.into_iter().chain(unconfirmed);
        Some(pending.fold(known, |worst, size| estimate.pick(worst, size)))
    }
}

impl WritesState {
    fn unconfirmed_call(&self) -> Option<&UnconfirmedCall> {
        self.unfinished.iter().find_map(|write| write.tracking.unconfirmed.as_ref())
    }
}

/// An entry leaves the catalog only through [`Self::remove_retired`], under this map's lock. So
/// each value here holds the catalog's current entry, and a group never has two turns.
pub struct WritesByGroup {
    catalog: Arc<Catalog>,
    groups: RwLock<HashMap<String, Arc<GroupWrites>>>,
}

impl WritesByGroup {
    pub fn new(catalog: &Arc<Catalog>) -> Arc<Self> {
        Arc::new(Self { catalog: catalog.clone(), groups: RwLock::default() })
    }

    pub fn get(&self, id: &str) -> Option<Arc<GroupWrites>> {
        self.groups.read().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<GroupWrites>> {
        self.groups.read().values().cloned().collect()
    }

    /// `None` if the catalog has no such entry.
    pub fn get_or_add(&self, id: &str) -> Option<Arc<GroupWrites>> {
        let mut groups = self.groups.write();
        let entry = self.catalog.registry.entry(id)?;
        Some(groups.entry(id.to_owned()).or_insert_with(|| GroupWrites::new(entry)).clone())
    }

    /// For the start, when an unfinished write may name a group that is no longer served.
    pub fn restore(&self, id: &str) -> Arc<GroupWrites> {
        let entry = self.catalog.registry.restore_entry(id);
        self.groups.write().entry(id.to_owned()).or_insert_with(|| GroupWrites::new(entry)).clone()
    }

    /// See [`GroupWrites::size_to_count`].
    pub fn size_to_count(&self, entry: &Entry, estimate: Estimate) -> Option<u32> {
        match self.get(entry.id()) {
            Some(group) => group.size_to_count(estimate),
            None => entry.group().map(|group| group.target_size),
        }
    }

    /// Removes a retired group from here and from the catalog, unless a write still needs it.
    pub fn remove_retired(&self, id: &str) -> bool {
        let mut groups = self.groups.write();
        let Some(entry) = self.catalog.registry.entry(id) else { return false };
        let Some(group) = groups.get(id).cloned() else { return self.catalog.registry.remove_retired(&entry) };
        // A write that takes the turn after this finds that its entry is not a member, and stops.
        let Some(_turn) = group.try_take_turn() else { return false };
        let is_idle = group.state.lock().unfinished.is_empty();
        is_idle && self.catalog.registry.remove_retired(&entry) && groups.remove(id).is_some()
    }
}
