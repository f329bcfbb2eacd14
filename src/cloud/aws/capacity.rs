//! Capacity reservations from EC2. A reply that lacks a count or a state is an error, never a zero.

use std::sync::Arc;

use aws_sdk_ec2::types::CapacityReservation;
use chrono::DateTime;

use super::listing::{PAGE_SIZE, filter, tags_of};
use crate::cloud::aws_sdk::{Sdk, classify};
use crate::cloud::paging::{Listing, Pager};
use crate::cloud::{Action, CloudError, Connection, Upstream};
use crate::flow::budget::Priority;
use crate::model::reservation::{MAX_RESERVATIONS, Reservation, ReservationId, ReservationQuery};

const DESCRIBE: Action = Action::optional("DescribeCapacityReservations");
const UNKNOWN_ID: [&str; 2] = ["InvalidCapacityReservationId.NotFound", "InvalidCapacityReservationId.Malformed"];

#[derive(Clone)]
pub struct CapacityClient {
    upstream: Arc<Upstream>,
    sdk: Sdk,
}

impl CapacityClient {
    pub fn new(connection: &Connection, sdk: &Sdk) -> Self {
        Self { upstream: connection.upstream.clone(), sdk: sdk.clone() }
    }

    /// An id that EC2 does not know gives an empty listing.
    pub async fn describe(
        &self,
        query: &ReservationQuery,
        priority: Priority,
    ) -> Result<Listing<Reservation>, CloudError> {
        let request = self.sdk.ec2.describe_capacity_reservations();
        let request = match query {
            ReservationQuery::All => request.max_results(PAGE_SIZE),
            // EC2 refuses a page size beside an id.
            ReservationQuery::Id(id) => request.capacity_reservation_ids(id.as_str()),
            ReservationQuery::Matching { tags, owner_id, instance_match_criteria } => {
                let mut filters = vec![filter("state", "active")];
                if let Some(owner) = owner_id {
                    filters.push(filter("owner-id", owner));
                }
                if let Some(criteria) = instance_match_criteria {
                    filters.push(filter("instance-match-criteria", criteria));
                }
                filters.extend(tags.filters().map(|(name, value)| filter(name, value)));
                request.max_results(PAGE_SIZE).set_filters(Some(filters))
            }
        };
        let means_unknown = |error: &CloudError| {
            matches!(query, ReservationQuery::Id(_)) && UNKNOWN_ID.iter().any(|code| error.has_code(code))
        };
        let fetch = |token| async {
            let page = match request.clone().set_next_token(token).send().await.map_err(classify) {
                Err(error) if means_unknown(&error) => return Ok((Vec::new(), None)),
                page => page?,
            };
            let listed = page.capacity_reservations;
            let listed = listed.ok_or_else(|| CloudError::unreadable("it has no list of reservations"))?;
            let mut reservations = listed.iter().map(reservation).collect::<Result<Vec<_>, _>>()?;
            reservations.retain(|reservation| match query {
                ReservationQuery::All => true,
                ReservationQuery::Id(id) => reservation.id == *id,
                ReservationQuery::Matching { tags, .. } => tags.finds_its_keys_in(&reservation.tags),
            });
            Ok((reservations, page.next_token))
        };
        Pager::new(&self.upstream, &DESCRIBE, priority).read_up_to(MAX_RESERVATIONS, fetch).await
    }
}

fn reservation(listed: &CapacityReservation) -> Result<Reservation, CloudError> {
    let id =
        ReservationId::parse(listed.capacity_reservation_id().unwrap_or_default()).map_err(CloudError::unreadable)?;
    let lacks = |what: &str| CloudError::unreadable(format_args!("{id} has no {what}"));
    let state = listed.state().ok_or_else(|| lacks("state"))?.as_str().to_owned();
    let count = |count: Option<i32>, what| match count.map(u32::try_from) {
        Some(Ok(count)) => Ok(count),
        // A reservation that is pending or over has nothing to count.
        None if state != "active" => Ok(0),
        _ => Err(lacks(what)),
    };
    Ok(Reservation {
        total: count(listed.total_instance_count(), "total count")?,
        cloud_available: count(listed.available_instance_count(), "available count")?,
        instance_type: listed.instance_type().ok_or_else(|| lacks("instance type"))?.to_owned(),
        zone: listed.availability_zone().map(str::to_owned),
        owner_id: listed.owner_id().map(str::to_owned),
        instance_match_criteria: listed.instance_match_criteria().map_or("open", |which| which.as_str()).to_owned(),
        reservation_type: listed.reservation_type().map_or("default", |kind| kind.as_str()).to_owned(),
        interruptible: listed.interruptible().unwrap_or(false),
        launch_status: listed.launch_status().map(|status| status.as_str().to_owned()),
        end_date: listed.end_date().and_then(|end| DateTime::from_timestamp(end.secs(), end.subsec_nanos())),
        tags: tags_of(listed.tags()),
        state,
        id,
    })
}
