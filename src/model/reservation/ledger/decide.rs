//! Turns requests and the cloud's replies into [`Change`]s. Nothing here changes the ledger.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::LedgerError;
use super::{Change, LedgerState};
use crate::model::operation::Precondition;
use crate::model::reservation::state::ReservationState;
use crate::model::reservation::{
    Claim, ClaimId, Event, MAX_RESERVATIONS, Report, ReportedInstance, ReservationId, Synced, Time,
};

/// Reports and claims together.
pub const MAX_ENTRIES_PER_CLIENT: usize = 500_000;
/// A superseded report is kept, to recognise a repeat, until it is this old or this many have followed it.
const REPORT_RETENTION: TimeDelta = TimeDelta::hours(24);
const RETAINED_REPORTS: u64 = 100_000;
/// A reservation that no sync has found for this long is forgotten.
const UNSYNCED_RETENTION: TimeDelta = TimeDelta::days(7);

#[derive(Clone, Debug)]
pub enum Request {
    Launch { instance: ReportedInstance, launched_at: Option<Time>, claim: Option<ClaimId> },
    Termination { instance: ReportedInstance },
    Unavailable,
    SetByHand { available: u32, precondition: Precondition },
    Claim { id: ClaimId, count: u32, ttl: TimeDelta },
    Release { claim: ClaimId },
}

/// What a request came to. It is stored under the request's idempotency key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Receipt {
    Done,
    Reported { outcome: ReportOutcome, took_claimed_slot: bool },
    Claimed(Claim),
}

/// `counted`: the count moved. `included`: the launch came before the last sync, whose count has it already.
/// `repeated`: it had been reported before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReportOutcome {
    Counted,
    Included,
    Repeated,
}

/// What one request does to one reservation.
struct Decision {
    event: Option<Event>,
    /// New, or as the request leaves it.
    claim: Option<Claim>,
    receipt: Receipt,
}

impl Decision {
    const REPEATED: Self = Self {
        event: None,
        claim: None,
        receipt: Receipt::Reported { outcome: ReportOutcome::Repeated, took_claimed_slot: false },
    };

    fn done(event: Event) -> Self {
        Self { event: Some(event), claim: None, receipt: Receipt::Done }
    }
}

impl LedgerState {
    /// All or nothing. The receipt is that of the last reservation.
    pub fn decide(
        &self,
        client: &str,
        ids: &[ReservationId],
        request: &Request,
        now: Time,
    ) -> Result<(Vec<Change>, Receipt), LedgerError> {
        if !self.has_room(client, ids.len()) && !matches!(request, Request::Release { .. }) {
            return Err(LedgerError::TooManyEntries { limit: MAX_ENTRIES_PER_CLIENT });
        }
        let mut changes = Vec::new();
        let mut receipt = Receipt::Done;
        for (id, number) in ids.iter().zip(self.next_report..) {
            let state = self.reservations.get(id).ok_or_else(|| LedgerError::UnknownReservation(id.clone()))?;
            let decision = self.decide_for(client, state, request.clone(), now)?;
            if let Some(event) = decision.event {
                let report = Report { number, client: client.to_owned(), received_at: now, event };
                changes.push(Change::Report(id.clone(), report));
            }
            if let Some(claim) = decision.claim {
                changes.push(Change::Claim(id.clone(), claim));
            }
            receipt = decision.receipt;
        }
        Ok((changes, receipt))
    }

    /// Takes in a reply to a call that began `at`. `unknown` is an id that the cloud said it does not know.
    pub fn decide_sync(
        &self,
        found: Vec<Synced>,
        unknown: Option<&ReservationId>,
        at: Time,
        now: Time,
    ) -> Result<Vec<Change>, LedgerError> {
        let new = found.iter().filter(|synced| !self.reservations.contains_key(&synced.reservation.id)).count();
        if self.reservations.len() + new > MAX_RESERVATIONS {
            return Err(LedgerError::TooManyReservations);
        }
        // A sync from the future means that the clock was set back. It must not outrank those that
        // follow.
        let has_newer_sync = |id: &ReservationId| {
            self.reservations.get(id).is_some_and(|state| at < state.synced().at && state.synced().at <= now)
        };
        let syncs = found.into_iter().filter(|synced| !has_newer_sync(&synced.reservation.id)).map(Change::Sync);
        let gone = unknown.filter(|id| self.reservations.contains_key(id) && !has_newer_sync(id));
        Ok(syncs.chain(gone.cloned().map(Change::Forget)).collect())
    }

    /// Drops what is past its retention.
    pub fn decide_pruning(&self, now: Time) -> Vec<Change> {
        let is_old = |report: &Report| {
            now - report.received_at >= REPORT_RETENTION || report.number + RETAINED_REPORTS < self.next_report
        };
        let mut changes = Vec::new();
        for (id, state) in &self.reservations {
            if now - state.synced().at >= UNSYNCED_RETENTION {
                changes.push(Change::Forget(id.clone()));
            } else if let Some(through) = state.last_droppable_report(is_old) {
                changes.push(Change::DropReports { reservation: id.clone(), through });
            }
        }
        changes
    }

    fn has_room(&self, client: &str, wanted: usize) -> bool {
        let fits = |entries: usize| entries + wanted <= MAX_ENTRIES_PER_CLIENT;
        // The total of all clients is at hand, and nearly always settles it.
        fits(self.entries) || fits(self.reservations.values().map(|state| state.entries_of(client)).sum())
    }

    fn decide_for(
        &self,
        client: &str,
        state: &ReservationState,
        request: Request,
        now: Time,
    ) -> Result<Decision, LedgerError> {
        match request {
            Request::Launch { instance, launched_at, claim } => {
                Ok(self.decide_launch(state, instance, launched_at, claim, now))
            }
            Request::Termination { instance } if state.repeats_termination(&instance) => Ok(Decision::REPEATED),
            Request::Termination { instance } => {
                let receipt = Receipt::Reported { outcome: ReportOutcome::Counted, took_claimed_slot: false };
                Ok(Decision { event: Some(Event::Termination { instance }), claim: None, receipt })
            }
            Request::Unavailable => Ok(Decision::done(Event::Unavailable)),
            Request::SetByHand { available, precondition } => {
                let total = state.synced().reservation.total;
                if available > total {
                    return Err(LedgerError::AboveTotal { total });
                }
                precondition.check(Some(&state.availability(now).available)).map_err(LedgerError::Precondition)?;
                Ok(Decision::done(Event::SetByHand { available }))
            }
            Request::Claim { id, count, ttl } => {
                let found = state.availability(now);
                if found.available < count {
                    return Err(LedgerError::Insufficient { wanted: count, found: Box::new(found) });
                }
                let client = client.to_owned();
                let claim = Claim { id, client, count, remaining: count, created_at: now, expires_at: now + ttl };
                Ok(Decision { event: None, claim: Some(claim.clone()), receipt: Receipt::Claimed(claim) })
            }
            Request::Release { claim: id } => {
                let claim = state.claim(&id, now).ok_or(LedgerError::UnknownClaim(id))?;
                Ok(Decision { event: None, claim: Some(claim.clone().ended(now)), receipt: Receipt::Done })
            }
        }
    }

    fn decide_launch(
        &self,
        state: &ReservationState,
        instance: ReportedInstance,
        launched_at: Option<Time>,
        claim: Option<ClaimId>,
        now: Time,
    ) -> Decision {
        // A time in the future is a wrong clock's, and is ignored.
        let launched_at = launched_at.filter(|at| *at <= now).map(|at| at.max(Time::UNIX_EPOCH));
        if state.repeats_launch(&instance, launched_at) {
            return Decision::REPEATED;
        }
        // The launch has happened, so it counts even if its claim is gone.
        let open_claim = claim.and_then(|id| state.claim(&id, now)).filter(|claim| claim.remaining > 0);
        let claim = open_claim.map(|claim| Claim { remaining: claim.remaining - 1, ..claim.clone() });
        let held_until = claim.is_some().then(|| self.grace_end(now));
        let is_included = state.includes_launch_at(launched_at.unwrap_or(now));
        let outcome = if is_included { ReportOutcome::Included } else { ReportOutcome::Counted };
        let receipt = Receipt::Reported { outcome, took_claimed_slot: claim.is_some() };
        Decision { event: Some(Event::Launch { instance, launched_at, held_until }), claim, receipt }
    }
}
