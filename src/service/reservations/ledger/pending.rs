//! Changes that are not on disk yet.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::reservation::{Change, LedgerState, ReservationId, Synced, Time};
use crate::store::ReadTimes;

/// The published state, with the changes of the running transaction.
pub struct Draft {
    state: LedgerState,
    applied: Vec<Change>,
    /// The same, without the syncs that changed only a timestamp.
    to_store: Vec<Change>,
}

impl Draft {
    pub fn new(state: LedgerState) -> Self {
        Self { state, applied: Vec::new(), to_store: Vec::new() }
    }

    pub fn state(&self) -> &LedgerState {
        &self.state
    }

    /// For changes that belong to no transaction.
    pub fn state_mut(&mut self) -> &mut LedgerState {
        &mut self.state
    }

    pub fn to_store(&self) -> &[Change] {
        &self.to_store
    }

    pub fn apply(&mut self, changes: Vec<Change>, now: Time) {
        self.to_store.extend_from_slice(&changes);
        self.apply_in_memory(changes, now);
    }

    /// Stores only the reservations that changed. Returns the times of all, which must go in the
    /// same transaction.
    pub fn apply_full_sync(&mut self, changes: Vec<Change>, now: Time) -> ReadTimes {
        self.to_store.extend(changes.iter().filter(|change| !self.state.is_unchanged_sync(change)).cloned());
        self.apply_in_memory(changes, now);
        let mut times = ReadTimes::default();
        for synced in self.state.syncs() {
            times.add(synced.reservation.id.as_str(), synced.at);
        }
        times
    }

    fn apply_in_memory(&mut self, changes: Vec<Change>, now: Time) {
        for change in changes {
            self.applied.push(change.clone());
            self.state.apply(change, now);
        }
    }

    /// Ends the transaction, whether or not it was committed.
    pub fn take_applied(&mut self) -> Vec<Change> {
        self.to_store = Vec::new();
        std::mem::take(&mut self.applied)
    }
}

/// What the cloud said that is published and not yet stored. At most two changes of each
/// reservation.
#[derive(Default)]
pub struct Unsaved {
    forgotten: BTreeSet<ReservationId>,
    syncs: BTreeMap<ReservationId, Synced>,
}

impl Unsaved {
    /// Takes the changes of [`LedgerState::decide_sync`], which are of these two kinds only.
    pub fn add(&mut self, change: Change) {
        if let Change::Sync(synced) = change {
            self.syncs.insert(synced.reservation.id.clone(), synced);
        } else if let Change::Forget(id) = change {
            self.syncs.remove(&id);
            self.forgotten.insert(id);
        }
    }

    /// Deletions first: a reservation that has both came back after it was forgotten.
    pub fn changes(&self) -> Vec<Change> {
        let forgotten = self.forgotten.iter().cloned().map(Change::Forget);
        forgotten.chain(self.syncs.values().cloned().map(Change::Sync)).collect()
    }
}
