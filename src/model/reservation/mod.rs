//! Capacity reservations: what the cloud said, what was reported since, and the count that follows
//! from both.

mod availability;
mod expiring;
mod free_count;
mod ledger;
mod selector;
mod state;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

pub use self::availability::{Adjustments, Availability};
pub use self::ledger::{Change, LedgerError, LedgerRow, LedgerState, Receipt, ReportOutcome, Request};
pub use self::selector::{ReservationQuery, ReservationSelector, ReservationTerm};
use super::selection::{InvalidId, Tags, prefixed_id};

pub type Time = DateTime<Utc>;

pub const MAX_RESERVATIONS: usize = 10_000;
/// EC2 empties a capacity block from 30 minutes before its end, so a node launched after this would
/// do no work.
const BLOCK_WIND_DOWN: TimeDelta = TimeDelta::minutes(40);
/// EC2 empties a block of UltraServers from this long before its end.
const ULTRASERVER_WIND_DOWN: TimeDelta = TimeDelta::minutes(60);
/// Instance types that exist only in UltraServers begin with one of these.
const ULTRASERVER_TYPES: [&str; 2] = ["p6e-", "trn2u."];
const CAPACITY_BLOCK: &str = "capacity-block";

macro_rules! prefixed_id_type {
    ($name:ident, $prefix:literal, $noun:literal) => {
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn parse(text: &str) -> Result<Self, InvalidId> {
                prefixed_id(text, $prefix, $noun).map(|id| Self(id.into()))
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

prefixed_id_type!(ReservationId, "cr-", "a reservation");
prefixed_id_type!(ClaimId, "claim-", "a claim");
prefixed_id_type!(ReportedInstance, "i-", "an instance");

impl ReservationId {
    /// An id from the database, which was checked before it was stored.
    pub fn stored(id: String) -> Self {
        Self(id.into())
    }
}

impl ClaimId {
    /// An id from the database, which was checked before it was stored.
    pub fn stored(id: String) -> Self {
        Self(id.into())
    }

    /// It starts with the time, so that new claims are neighbours in the database's index.
    pub fn new(now: Time, random: u64) -> Self {
        Self(format!("claim-{:016x}{random:016x}", now.timestamp_micros()).into())
    }
}

/// A reservation as EC2 describes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub id: ReservationId,
    pub total: u32,
    pub cloud_available: u32,
    pub state: String,
    pub instance_type: String,
    pub zone: Option<String>,
    pub owner_id: Option<String>,
    pub instance_match_criteria: String,
    pub reservation_type: String,
    pub interruptible: bool,
    /// EC2 states it only for UltraServers.
    pub launch_status: Option<String>,
    pub end_date: Option<Time>,
    pub tags: Tags,
}

impl Reservation {
    /// EC2 goes on calling a reservation active for a while after its end.
    pub fn is_active(&self, now: Time) -> bool {
        self.state == "active" && self.end_date.is_none_or(|end| now < end)
    }

    pub fn is_expiring(&self, now: Time) -> bool {
        let wind_down = if self.is_of_ultraservers() { ULTRASERVER_WIND_DOWN } else { BLOCK_WIND_DOWN };
        let winding_down = self.end_date.is_some_and(|end| end - now <= wind_down);
        self.is_active(now) && self.reservation_type == CAPACITY_BLOCK && winding_down
    }

    /// The launch status, if it is anything but `launchable`, including a value that EC2 adds
    /// later.
    pub fn blocking_launch_status(&self) -> Option<&str> {
        self.launch_status.as_deref().filter(|status| *status != "launchable")
    }

    fn is_of_ultraservers(&self) -> bool {
        self.launch_status.is_some() || ULTRASERVER_TYPES.iter().any(|prefix| self.instance_type.starts_with(prefix))
    }

    /// False for a type or match criteria that EC2 adds later, since a launcher would not know how
    /// to use it.
    pub fn is_of_known_kind(&self) -> bool {
        matches!(self.reservation_type.as_str(), "default" | CAPACITY_BLOCK)
            && selector::MATCH_CRITERIA.contains(&self.instance_match_criteria.as_str())
    }
}

/// What one read of the cloud said of a reservation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Synced {
    pub reservation: Arc<Reservation>,
    /// When the call began. The reply may omit anything later.
    pub at: Time,
}

/// Which reservations a query found, with a call that began `at`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReservationListing {
    pub query: ReservationQuery,
    pub ids: Arc<[ReservationId]>,
    pub at: Time,
}

/// Something that a caller said about a reservation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Rises with each report of a cloud.
    pub number: u64,
    /// Empty in reports that the first release stored.
    #[serde(default)]
    pub client: String,
    pub received_at: Time,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Launch {
        instance: ReportedInstance,
        /// Never after the report was received.
        launched_at: Option<Time>,
        /// If the launch took a claim's slot: until when it keeps that slot whatever a sync says.
        held_until: Option<Time>,
    },
    Termination {
        instance: ReportedInstance,
    },
    Unavailable,
    SetByHand {
        available: u32,
    },
}

impl Report {
    fn happened_at(&self) -> Time {
        match self.event {
            Event::Launch { launched_at: Some(at), .. } => at,
            _ => self.received_at,
        }
    }
}

/// Slots held for launches to come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub id: ClaimId,
    pub client: String,
    pub count: u32,
    /// The slots that no launch has taken.
    pub remaining: u32,
    pub created_at: Time,
    pub expires_at: Time,
}

impl Claim {
    /// This claim once it is over, by `now` at the latest.
    fn ended(self, now: Time) -> Self {
        Self { remaining: 0, expires_at: self.expires_at.min(now), ..self }
    }
}
