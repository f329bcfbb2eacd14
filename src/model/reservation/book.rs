//! The accounts of one cloud. Deciding changes nothing and yields [`Change`]s; applying the same changes in the same
//! order always gives the same book, whether they come from a decision or from the database.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::account::Account;
use super::{
    Availability, Claim, ClaimId, Event, MAX_RESERVATIONS, Report, ReportedInstance, ReservationId, Synced, Time,
};
use crate::model::operation::{Precondition, PreconditionFailed};

/// Reports and claims together.
pub(super) const MAX_ENTRIES_PER_CLIENT: usize = 500_000;
/// A superseded report is kept, to recognise a repeat, until it is this old or this many have followed it.
const REPORT_RETENTION: TimeDelta = TimeDelta::hours(24);
const RETAINED_REPORTS: u64 = 100_000;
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    UnknownReservation(ReservationId),
    UnknownClaim(ClaimId),
    Insufficient { wanted: u32, standing: Box<Availability> },
    AboveTotal { total: u32 },
    TooManyEntries { limit: usize },
    TooManyReservations,
    Changed(PreconditionFailed),
}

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

#[derive(Clone, Debug)]
pub struct Book {
    accounts: BTreeMap<ReservationId, Account>,
    /// How long a claimed launch keeps its slot whatever a sync says.
    grace: TimeDelta,
    entries: usize,
    next_report: u64,
}

impl Book {
    pub fn new(grace: TimeDelta) -> Self {
        Self { accounts: BTreeMap::new(), grace, entries: 0, next_report: 0 }
    }

    pub fn standing(&self, id: &ReservationId, now: Time) -> Option<Availability> {
        self.accounts.get(id).map(|account| account.standing(now))
    }

    /// By id.
    pub fn standings(&self, now: Time) -> impl Iterator<Item = Availability> {
        self.accounts.values().map(move |account| account.standing(now))
    }

    pub fn syncs(&self) -> impl Iterator<Item = &Synced> {
        self.accounts.values().map(Account::synced)
    }

    pub fn open_claims(&self, id: &ReservationId, now: Time) -> impl Iterator<Item = &Claim> {
        self.accounts.get(id).into_iter().flat_map(move |account| account.open_claims(now))
    }

    /// What has become of a claim that was once granted.
    pub fn claim_now(&self, id: &ReservationId, granted: Claim, now: Time) -> Claim {
        let current = self.accounts.get(id).and_then(|account| account.claim(&granted.id, now));
        current.cloned().unwrap_or_else(|| granted.ended(now))
    }

    /// All or nothing: the receipt is that of the last reservation.
    pub fn decide(
        &self,
        client: &str,
        ids: &[ReservationId],
        request: &Request,
        now: Time,
    ) -> Result<(Vec<Change>, Receipt), Refusal> {
        if !self.has_room(client, ids.len()) && !matches!(request, Request::Release { .. }) {
            return Err(Refusal::TooManyEntries { limit: MAX_ENTRIES_PER_CLIENT });
        }
        let (mut changes, mut receipt) = (Vec::new(), Receipt::Done);
        for (id, number) in ids.iter().zip(self.next_report..) {
            let account = self.accounts.get(id).ok_or_else(|| Refusal::UnknownReservation(id.clone()))?;
            let (event, claim);
            (event, claim, receipt) = self.decide_for(client, account, request.clone(), now)?;
            let report = event.map(|event| Report { number, client: client.to_owned(), received_at: now, event });
            changes.extend(report.map(|report| Change::Report(id.clone(), report)));
            changes.extend(claim.map(|claim| Change::Claim(id.clone(), claim)));
        }
        Ok((changes, receipt))
    }

    fn has_room(&self, client: &str, wanted: usize) -> bool {
        let fits = |entries: usize| entries + wanted <= MAX_ENTRIES_PER_CLIENT;
        // The total is at hand, and nearly always settles it.
        fits(self.entries) || fits(self.accounts.values().map(|account| account.entries_of(client)).sum())
    }

    fn decide_for(
        &self,
        client: &str,
        account: &Account,
        request: Request,
        now: Time,
    ) -> Result<(Option<Event>, Option<Claim>, Receipt), Refusal> {
        let reported = |outcome, took_claimed_slot| Receipt::Reported { outcome, took_claimed_slot };
        Ok(match request {
            Request::Launch { instance, launched_at, claim } => {
                let launched_at = launched_at.filter(|at| *at <= now).map(|at| at.max(Time::UNIX_EPOCH));
                if account.repeats_launch(&instance, launched_at) {
                    return Ok((None, None, reported(ReportOutcome::Repeated, false)));
                }
                // The launch has happened, so it counts even if its claim is gone.
                let claim = claim.and_then(|id| account.claim(&id, now)).filter(|claim| claim.remaining > 0);
                let claim = claim.map(|claim| Claim { remaining: claim.remaining - 1, ..claim.clone() });
                let held_until = claim.as_ref().map(|_| now.checked_add_signed(self.grace).unwrap_or(now));
                let included = account.includes_launch_at(launched_at.unwrap_or(now));
                let outcome = if included { ReportOutcome::Included } else { ReportOutcome::Counted };
                let receipt = reported(outcome, claim.is_some());
                (Some(Event::Launch { instance, launched_at, held_until }), claim, receipt)
            }
            Request::Termination { instance } if account.repeats_termination(&instance) => {
                (None, None, reported(ReportOutcome::Repeated, false))
            }
            Request::Termination { instance } => {
                (Some(Event::Termination { instance }), None, reported(ReportOutcome::Counted, false))
            }
            Request::Unavailable => (Some(Event::Unavailable), None, Receipt::Done),
            Request::SetByHand { available, precondition } => {
                let total = account.synced().reservation.total;
                if available > total {
                    return Err(Refusal::AboveTotal { total });
                }
                precondition.check(Some(&account.standing(now).available)).map_err(Refusal::Changed)?;
                (Some(Event::SetByHand { available }), None, Receipt::Done)
            }
            Request::Claim { id, count, ttl } => {
                let standing = account.standing(now);
                if standing.available < count {
                    return Err(Refusal::Insufficient { wanted: count, standing: Box::new(standing) });
                }
                let client = client.to_owned();
                let claim = Claim { id, client, count, remaining: count, created_at: now, expires_at: now + ttl };
                (None, Some(claim.clone()), Receipt::Claimed(claim))
            }
            Request::Release { claim: id } => {
                let claim = account.claim(&id, now).ok_or(Refusal::UnknownClaim(id))?;
                (None, Some(claim.clone().ended(now)), Receipt::Done)
            }
        })
    }

    /// Takes in a reply to a call that began `at`. `unknown` is an id that the cloud said it does not know.
    pub fn decide_sync(
        &self,
        found: Vec<Synced>,
        unknown: Option<&ReservationId>,
        at: Time,
        now: Time,
    ) -> Result<Vec<Change>, Refusal> {
        let new = found.iter().filter(|synced| !self.accounts.contains_key(&synced.reservation.id)).count();
        if self.accounts.len() + new > MAX_RESERVATIONS {
            return Err(Refusal::TooManyReservations);
        }
        // A sync from the future means that the clock was set back; it must not outrank the ones that follow.
        let overtaken = |id: &ReservationId| {
            self.accounts.get(id).is_some_and(|account| at < account.synced().at && account.synced().at <= now)
        };
        let syncs = found.into_iter().filter(|synced| !overtaken(&synced.reservation.id)).map(Change::Sync);
        let gone = unknown.filter(|id| self.accounts.contains_key(id) && !overtaken(id));
        Ok(syncs.chain(gone.cloned().map(Change::Forget)).collect())
    }

    /// Whether this is a sync that found the reservation as the book has it.
    pub fn is_only_newer(&self, change: &Change) -> bool {
        let Change::Sync(Synced { reservation, .. }) = change else { return false };
        self.accounts.get(&reservation.id).is_some_and(|account| account.synced().reservation == *reservation)
    }

    /// Drops what is past its retention.
    pub fn decide_tidying(&self, now: Time) -> Vec<Change> {
        let old = |report: &Report| {
            now - report.received_at >= REPORT_RETENTION || report.number + RETAINED_REPORTS < self.next_report
        };
        let tidy = |(id, account): (&ReservationId, &Account)| match now - account.synced().at >= UNSYNCED_RETENTION {
            true => Some(Change::Forget(id.clone())),
            false => {
                account.last_spent_report(old).map(|through| Change::DropReports { reservation: id.clone(), through })
            }
        };
        self.accounts.iter().filter_map(tidy).collect()
    }

    pub fn apply(&mut self, change: Change, now: Time) {
        match change {
            Change::Sync(synced) => {
                let id = synced.reservation.id.clone();
                self.accounts.entry(id.clone()).or_insert_with(|| Account::new(synced.clone()));
                self.update(&id, now, |account| account.sync(synced));
            }
            Change::Report(id, report) => {
                self.next_report = self.next_report.max(report.number + 1);
                self.update(&id, now, |account| account.add_report(report));
            }
            Change::Claim(id, claim) => self.update(&id, now, |account| account.put_claim(claim)),
            Change::DropReports { reservation, through } => {
                self.update(&reservation, now, |account| account.drop_reports_through(through));
            }
            Change::Forget(id) => self.entries -= self.accounts.remove(&id).map_or(0, |account| account.entries()),
        }
    }

    /// Frees the memory of expired claims, which changes no answer.
    pub fn drop_lapsed(&mut self, now: Time) {
        self.accounts.values_mut().for_each(|account| account.drop_lapsed(now));
        self.entries = self.accounts.values().map(Account::entries).sum();
    }

    /// Makes these accounts what they are in `earlier` again.
    pub fn revert<'a>(&mut self, ids: impl IntoIterator<Item = &'a ReservationId>, earlier: &Self) {
        for id in ids {
            self.accounts.remove(id);
            self.accounts.extend(earlier.accounts.get(id).map(|account| (id.clone(), account.clone())));
        }
        self.entries = self.accounts.values().map(Account::entries).sum();
    }

    fn update(&mut self, id: &ReservationId, now: Time, change: impl FnOnce(&mut Account)) {
        let Some(account) = self.accounts.get_mut(id) else { return };
        self.entries -= account.entries();
        change(account);
        account.drop_lapsed(now);
        self.entries += account.entries();
    }
}

impl Change {
    pub fn reservation(&self) -> &ReservationId {
        match self {
            Self::Sync(synced) => &synced.reservation.id,
            Self::Report(id, _) | Self::Claim(id, _) | Self::DropReports { reservation: id, .. } | Self::Forget(id) => {
                id
            }
        }
    }
}
