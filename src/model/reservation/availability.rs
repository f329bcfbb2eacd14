//! A reservation's count at one moment, with every figure that it is made of.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::{Reservation, Time};

/// A reservation and the gateway's count of it.
///
/// `available` is always the cloud's count, less the launches since the sync, plus the terminations, less the held
/// and the claimed slots, plus the adjustments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Availability {
    pub reservation: Arc<Reservation>,
    pub synced_at: Time,
    pub available: u32,
    /// Before claims, holds and a mark take any. This is what a count set by hand replaces.
    pub free: u32,
    /// Slots that open claims hold.
    pub claimed: u32,
    /// Slots kept for claimed launches that the last count ought to include, and may not.
    pub held_for_launches: u32,
    /// When the last of those is let go.
    pub held_until: Option<Time>,
    /// Reports that the last sync cannot have seen.
    pub launches_since_sync: u64,
    pub terminations_since_sync: u64,
    pub adjustments: Adjustments,
    pub marked_unavailable: bool,
    pub set_by_hand: bool,
    /// In the state `active`, and before its end.
    pub active: bool,
    /// A capacity block too near its end to take a launch.
    pub expiring: bool,
    /// The sync may have missed a claimed launch, whose slot is held only until then.
    pub unconfirmed_until: Option<Time>,
}

/// The rarer parts of `available`, each in slots to add. They are usually zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
#[schema(as = ReservationAdjustments)]
pub struct Adjustments {
    /// How far counts set by hand have moved it since the sync.
    #[schema(example = 0)]
    pub set_by_hand: i64,
    /// Undoes whatever would have taken the count below zero or above the total, such as a launch into a full
    /// reservation.
    #[schema(example = 0)]
    pub out_of_range: i64,
    /// The held and claimed slots beyond those that are free.
    #[schema(minimum = 0, example = 0)]
    pub overcommitted: i64,
    /// Takes off all that is left, if the reservation cannot take a launch.
    #[schema(maximum = 0, example = 0)]
    pub unusable: i64,
}
