//! The ledger's refusals, in words that say what to do.

use crate::error::{Code, Error};
use crate::model::reservation::{Availability, MAX_RESERVATIONS, Refusal};
use crate::text::quoted;

pub fn explain(refusal: Refusal) -> Error {
    match refusal {
        Refusal::UnknownReservation(id) => {
            Error::new(Code::NotFound, format!("reservation {id} does not exist in this account and region"))
        }
        Refusal::UnknownClaim(id) => Error::new(
            Code::NotFound,
            format!("this reservation has no claim {id}; it may have expired or been released"),
        ),
        Refusal::Insufficient { wanted, standing } => {
            let (id, available, why) = (&standing.reservation.id, standing.available, shortage(&standing));
            Error::new(Code::InsufficientCapacity, format!("{id} has {available} available and {wanted} wanted; {why}"))
        }
        Refusal::AboveTotal { total } => {
            Error::invalid(format!("`available` cannot be above the reservation's total, which is {total}"))
        }
        Refusal::TooManyEntries { limit } => Error::new(
            Code::Overloaded,
            format!("this client has {limit} reports and claims in the ledger; syncs and expiries make room"),
        ),
        Refusal::Changed(failed) => failed.into(),
        Refusal::TooManyReservations => Error::new(
            Code::Unsupported,
            format!("the gateway keeps at most {MAX_RESERVATIONS} reservations of a cloud"),
        ),
    }
}

fn shortage(standing: &Availability) -> String {
    if !standing.active {
        "it is not active, so launch elsewhere".into()
    } else if standing.expiring {
        "it is a capacity block about to end, so launch elsewhere".into()
    } else if let Some(status) = standing.reservation.blocking_launch_status() {
        format!("its launch status is {}, so launch elsewhere", quoted(status))
    } else if standing.marked_unavailable {
        "it is marked unavailable until the next sync".into()
    } else if standing.claimed > 0 {
        format!("claims hold {} more, which come back if they are released or expire", standing.claimed)
    } else {
        "claim fewer, or launch elsewhere".into()
    }
}
