//! Reservations and claims as the API shows them.

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::image::Tags;
use crate::model::reservation::{self, Adjustments, Availability};

/// A capacity reservation, with the gateway's count beside the cloud's.
#[derive(Serialize, ToSchema)]
pub struct Reservation {
    #[schema(example = "cr-0123456789abcdef0")]
    id: String,
    #[schema(example = 10)]
    total: u32,
    /// The gateway's count: `cloud_available` - `launches_since_sync` + `terminations_since_sync` -
    /// `held_for_launches` - `claimed` + the `adjustments`. Zero when the reservation cannot take a launch.
    #[schema(example = 4)]
    available: u32,
    /// What EC2 said at `synced_at`.
    #[schema(example = 7)]
    cloud_available: u32,
    /// Slots that claims hold.
    #[schema(example = 2)]
    claimed: u32,
    /// Slots kept for recent launches that used a claim, in case EC2's count does not include them yet.
    #[schema(example = 0)]
    held_for_launches: u32,
    /// When the last of those is let go.
    #[schema(required)]
    held_until: Option<DateTime<Utc>>,
    adjustments: Adjustments,
    /// As EC2 spells it.
    #[schema(example = "active")]
    state: String,
    #[schema(example = "m5.large")]
    instance_type: String,
    #[schema(required, example = "us-east-1a")]
    zone: Option<String>,
    #[schema(required, example = "123456789012")]
    owner_id: Option<String>,
    #[schema(example = "open")]
    instance_match_criteria: String,
    /// `default` or `capacity-block`.
    #[schema(example = "default")]
    reservation_type: String,
    interruptible: bool,
    /// Of UltraServers only: `launchable` or `unlaunchable`. Only a launchable reservation has anything available.
    #[schema(required, example = "launchable")]
    launch_status: Option<String>,
    #[schema(required)]
    end_date: Option<DateTime<Utc>>,
    /// A capacity block within 40 minutes of its end, or 60 for UltraServers. It has nothing available.
    expiring: bool,
    #[schema(value_type = std::collections::BTreeMap<String, String>, example = json!({"team": "web"}))]
    tags: Tags,
    /// When the call behind `cloud_available` began.
    synced_at: DateTime<Utc>,
    #[schema(example = 1)]
    launches_since_sync: u64,
    #[schema(example = 0)]
    terminations_since_sync: u64,
    /// It has nothing available until a later sync.
    marked_unavailable: bool,
    /// A count set by hand replaces the cloud's until a later sync.
    set_by_hand: bool,
}

impl From<&Availability> for Reservation {
    fn from(availability: &Availability) -> Self {
        let described = reservation::Reservation::clone(&availability.reservation);
        Self {
            id: described.id.to_string(),
            total: described.total,
            available: availability.available,
            cloud_available: described.cloud_available,
            claimed: availability.claimed,
            held_for_launches: availability.held_for_launches,
            held_until: availability.held_until,
            adjustments: availability.adjustments,
            state: described.state,
            instance_type: described.instance_type,
            zone: described.zone,
            owner_id: described.owner_id,
            instance_match_criteria: described.instance_match_criteria,
            reservation_type: described.reservation_type,
            interruptible: described.interruptible,
            launch_status: described.launch_status,
            end_date: described.end_date,
            expiring: availability.expiring,
            tags: described.tags,
            synced_at: availability.synced_at,
            launches_since_sync: availability.launches_since_sync,
            terminations_since_sync: availability.terminations_since_sync,
            marked_unavailable: availability.marked_unavailable,
            set_by_hand: availability.set_by_hand,
        }
    }
}

/// Slots of a reservation, held for launches to come.
#[derive(Serialize, ToSchema)]
pub struct Claim {
    /// Pass it as `claim_id` when reporting a launch.
    #[schema(example = "claim-5f0c6f3a9d2b4e718c03a1b2c3d4e5f6")]
    id: String,
    #[schema(example = "cr-0123456789abcdef0")]
    reservation_id: String,
    /// The client that made it.
    #[schema(example = "launcher")]
    client: String,
    #[schema(minimum = 1, example = 2)]
    count: u32,
    /// The slots that it still holds. Zero once it has been used up, has been released or has expired.
    #[schema(example = 2)]
    remaining: u32,
    created_at: DateTime<Utc>,
    expires_at: DateTime<Utc>,
    /// What the reservation has left for others.
    #[schema(example = 4)]
    available: u32,
}

impl Claim {
    pub fn new(claim: reservation::Claim, availability: &Availability) -> Self {
        Self {
            id: claim.id.to_string(),
            reservation_id: availability.reservation.id.to_string(),
            client: claim.client,
            count: claim.count,
            remaining: claim.remaining,
            created_at: claim.created_at,
            expires_at: claim.expires_at,
            available: availability.available,
        }
    }
}
