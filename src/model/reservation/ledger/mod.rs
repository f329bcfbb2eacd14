//! The reservations of one cloud, with their reports and claims.
//!
//! Deciding changes nothing and yields [`Change`]s. Applying the same changes in the same order
//! always gives the same state, whether they come from a decision or from the database.

mod decide;
mod error;
mod restore;

use std::collections::BTreeMap;

use chrono::TimeDelta;

#[cfg(test)]
pub use self::decide::MAX_ENTRIES_PER_CLIENT;
pub use self::decide::{Receipt, ReportOutcome, Request};
pub use self::error::LedgerError;
pub use self::restore::LedgerRow;
use super::state::ReservationState;
use super::{Availability, Claim, Report, ReservationId, Synced, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Sync(Synced),
    Report(ReservationId, Report),
    /// Adds or replaces a claim. A release replaces it with one that has ended.
    Claim(ReservationId, Claim),
    DropReports {
        reservation: ReservationId,
        through: u64,
    },
    Forget(ReservationId),
}

impl Change {
    pub fn reservation(&self) -> &ReservationId {
        match self {
            Self::Sync(synced) => &synced.reservation.id,
            Self::DropReports { reservation, .. } => reservation,
            Self::Report(id, _) | Self::Claim(id, _) | Self::Forget(id) => id,
        }
    }
}

#[derive(Clone, Debug)]
pub struct LedgerState {
    reservations: BTreeMap<ReservationId, ReservationState>,
    /// The stored reports and claims of each reservation whose stored sync could not be read. They
    /// apply after its next sync, or that sync's count would sell their slots again.
    awaiting_sync: BTreeMap<ReservationId, Vec<Change>>,
    /// How long a claimed launch keeps its slot whatever a sync says.
    grace: TimeDelta,
    /// The reports and claims of all reservations.
    entries: usize,
    next_report: u64,
}

impl LedgerState {
    pub fn new(grace: TimeDelta) -> Self {
        Self { reservations: BTreeMap::new(), awaiting_sync: BTreeMap::new(), grace, entries: 0, next_report: 0 }
    }

    pub fn availability(&self, id: &ReservationId, now: Time) -> Option<Availability> {
        self.reservations.get(id).map(|state| state.availability(now))
    }

    /// By id.
    pub fn availabilities(&self, now: Time) -> impl Iterator<Item = Availability> {
        self.reservations.values().map(move |state| state.availability(now))
    }

    pub fn syncs(&self) -> impl Iterator<Item = &Synced> {
        self.reservations.values().map(ReservationState::synced)
    }

    pub fn open_claims(&self, id: &ReservationId, now: Time) -> impl Iterator<Item = &Claim> {
        self.reservations.get(id).into_iter().flat_map(move |state| state.open_claims(now))
    }

    /// What has become of a claim that was once granted.
    pub fn current_claim(&self, id: &ReservationId, granted: Claim, now: Time) -> Claim {
        let current = self.reservations.get(id).and_then(|state| state.claim(&granted.id, now));
        current.cloned().unwrap_or_else(|| granted.ended(now))
    }

    /// Whether this is a sync that found the reservation as the ledger has it.
    pub fn is_unchanged_sync(&self, change: &Change) -> bool {
        let Change::Sync(Synced { reservation, .. }) = change else { return false };
        self.reservations.get(&reservation.id).is_some_and(|state| state.synced().reservation == *reservation)
    }

    pub fn apply(&mut self, change: Change, now: Time) {
        if let Change::Report(_, report) = &change {
            self.next_report = self.next_report.max(report.number.saturating_add(1));
        }
        if matches!(change, Change::Report(..) | Change::Claim(..))
            && let Some(postponed) = self.awaiting_sync.get_mut(change.reservation())
        {
            postponed.push(change);
            return;
        }
        match change {
            Change::Sync(synced) => self.apply_sync(synced, now),
            Change::Report(id, report) => self.update(&id, now, |state| state.add_report(report)),
            Change::Claim(id, claim) => self.update(&id, now, |state| state.put_claim(claim)),
            Change::DropReports { reservation, through } => {
                self.update(&reservation, now, |state| state.drop_reports_through(through));
            }
            Change::Forget(id) => self.entries -= self.reservations.remove(&id).map_or(0, |state| state.entries()),
        }
    }

    /// Frees the memory of expired claims, which changes no answer.
    pub fn drop_expired(&mut self, now: Time) {
        for state in self.reservations.values_mut() {
            state.drop_expired(now);
        }
        self.recount_entries();
    }

    /// Makes these reservations what they are in `earlier` again.
    pub fn revert<'a>(&mut self, ids: impl IntoIterator<Item = &'a ReservationId>, earlier: &Self) {
        for id in ids {
            match earlier.reservations.get(id) {
                Some(state) => self.reservations.insert(id.clone(), state.clone()),
                None => self.reservations.remove(id),
            };
        }
        self.awaiting_sync.clone_from(&earlier.awaiting_sync);
        self.recount_entries();
    }

    fn apply_sync(&mut self, synced: Synced, now: Time) {
        let id = synced.reservation.id.clone();
        self.reservations.entry(id.clone()).or_insert_with(|| ReservationState::new(synced.clone()));
        self.update(&id, now, |state| state.sync(synced));
        for postponed in self.awaiting_sync.remove(&id).unwrap_or_default() {
            self.apply(postponed, now);
        }
    }

    fn update(&mut self, id: &ReservationId, now: Time, change: impl FnOnce(&mut ReservationState)) {
        let Some(state) = self.reservations.get_mut(id) else { return };
        self.entries -= state.entries();
        change(state);
        state.drop_expired(now);
        self.entries += state.entries();
    }

    fn recount_entries(&mut self) {
        self.entries = self.reservations.values().map(ReservationState::entries).sum();
    }

    fn grace_end(&self, now: Time) -> Time {
        now.checked_add_signed(self.grace).unwrap_or(now)
    }
}
