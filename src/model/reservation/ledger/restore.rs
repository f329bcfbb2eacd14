//! Rebuilds the ledger from its stored rows. A row that cannot be read never raises a count: what
//! stands in for it takes as many slots as the row could have.

use chrono::TimeDelta;

use super::{Change, LedgerState};
use crate::model::reservation::{Claim, ClaimId, Event, Report, ReservationId, Time};

/// The size of an unreadable claim on a reservation whose total is unknown too.
const ANY_TOTAL: u32 = 1_000_000;

/// An unreadable row is known by the columns beside its JSON.
#[derive(Debug)]
pub enum LedgerRow {
    Readable(Change),
    UnreadableSync(ReservationId),
    UnreadableReport { reservation: ReservationId, number: u64 },
    UnreadableClaim { reservation: ReservationId, id: ClaimId, expires_at: Time },
}

impl LedgerState {
    /// `rows` must have the syncs first, and each reservation's reports in their order.
    pub fn restore(grace: TimeDelta, rows: Vec<LedgerRow>, now: Time) -> Self {
        let mut ledger = Self::new(grace);
        for row in rows {
            match row {
                LedgerRow::Readable(change) => ledger.apply(change, now),
                LedgerRow::UnreadableSync(id) => drop(ledger.awaiting_sync.insert(id, Vec::new())),
                LedgerRow::UnreadableReport { reservation, number } => {
                    // It may have been a launch just now, which only a sync after the grace is sure
                    // to show.
                    let received_at = ledger.grace_end(now);
                    let report = Report { number, client: String::new(), received_at, event: Event::Unavailable };
                    ledger.apply(Change::Report(reservation, report), now);
                }
                LedgerRow::UnreadableClaim { reservation, id, expires_at } => {
                    let known = ledger.reservations.get(&reservation);
                    let count = known.map_or(ANY_TOTAL, |state| state.synced().reservation.total);
                    let client = String::new();
                    let claim = Claim { id, client, count, remaining: count, created_at: now, expires_at };
                    ledger.apply(Change::Claim(reservation, claim), now);
                }
            }
        }
        ledger
    }

    /// Whether this reservation is missing only because its stored sync could not be read.
    pub fn awaits_sync(&self, id: &ReservationId) -> bool {
        self.awaiting_sync.contains_key(id)
    }
}
