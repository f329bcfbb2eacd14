//! Why the ledger refused a request, in words that say what to do.

use crate::model::operation::PreconditionFailed;
use crate::model::reservation::{Availability, ClaimId, MAX_RESERVATIONS, ReservationId};
use crate::text::quoted;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LedgerError {
    #[error("reservation {0} does not exist in this account and region")]
    UnknownReservation(ReservationId),
    #[error("this reservation has no claim {0}; it may have expired or been released")]
    UnknownClaim(ClaimId),
    #[error("{} has {} available and {wanted} wanted; {}", .found.reservation.id, .found.available, why_short(.found))]
    Insufficient { wanted: u32, found: Box<Availability> },
    #[error("`available` cannot be above the reservation's total, which is {total}")]
    AboveTotal { total: u32 },
    #[error("this client has {limit} reports and claims in the ledger; syncs and expiries make room")]
    TooManyEntries { limit: usize },
    #[error("the gateway keeps at most {MAX_RESERVATIONS} reservations of a cloud")]
    TooManyReservations,
    #[error("{0}")]
    Precondition(PreconditionFailed),
}

fn why_short(found: &Availability) -> String {
    if !found.active {
        "it is not active, so launch elsewhere".into()
    } else if found.expiring {
        "it is a capacity block about to end, so launch elsewhere".into()
    } else if let Some(status) = found.reservation.blocking_launch_status() {
        format!("its launch status is {}, so launch elsewhere", quoted(status))
    } else if found.marked_unavailable {
        "it is marked unavailable until the next sync".into()
    } else if found.claimed > 0 {
        format!("claims hold {} more, which come back if they are released or expire", found.claimed)
    } else if found.held_for_launches > 0 {
        format!("recent launches hold {} more, until EC2 has had time to count them", found.held_for_launches)
    } else {
        "claim fewer, or launch elsewhere".into()
    }
}
