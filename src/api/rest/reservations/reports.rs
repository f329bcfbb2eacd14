//! What callers tell the ledger. None of it changes the cloud, so it needs the write role but not
//! `allow_writes`.

use std::collections::BTreeSet;

use axum::Json;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Reservation, ReservationList, ReservationPath, reservation_id};
use crate::api::rest::{AppState, CloudWrite, JsonBody, Problem};
use crate::error::Error;
use crate::model::reservation::{ClaimId, Receipt, ReportOutcome, ReportedInstance, Request, ReservationId};
use crate::service::reservations::Recorded;
use crate::text::quoted;

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(report_launch))
        .routes(routes!(report_termination))
        .routes(routes!(mark_reservations_unavailable))
        .routes(routes!(set_reservation_availability))
}

/// Records something about the reservation in the path. `body` is what an idempotency key is bound to.
pub(super) async fn record(
    request: &CloudWrite,
    body: &(impl Serialize + Sync),
    change: Request,
) -> Result<Recorded, Error> {
    let ids = BTreeSet::from([reservation_id(request)?]);
    let key = request.key_for(body)?;
    request.cloud.aws()?.reservations.record(&request.caller.name, ids, change, key, request.priority()).await
}

/// The reservation after a report, and what the report did.
#[derive(Serialize, ToSchema)]
struct ReportedReservation {
    #[serde(flatten)]
    reservation: Reservation,
    outcome: ReportOutcome,
    /// False if no claim was named, or if it had expired, been released or been used up.
    took_claimed_slot: bool,
}

impl TryFrom<Recorded> for ReportedReservation {
    type Error = Error;

    fn try_from(Recorded { receipt, availabilities }: Recorded) -> Result<Self, Error> {
        match (receipt, &availabilities[..]) {
            (Receipt::Reported { outcome, took_claimed_slot }, [availability]) => {
                Ok(Self { reservation: availability.into(), outcome, took_claimed_slot })
            }
            _ => Err(Error::internal("a report got another request's receipt")),
        }
    }
}

/// An instance that has started in the reservation.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"instance_id": "i-0123456789abcdef0"}))]
struct LaunchReport {
    #[schema(pattern = "^i-[0-9a-z]+$", max_length = 64, example = "i-0123456789abcdef0")]
    instance_id: String,
    /// EC2's launch time. With it, a launch that the last sync already saw is not counted again. Absent or in the
    /// future, it is now.
    #[serde(default, deserialize_with = "time_with_zone")]
    launched_at: Option<DateTime<Utc>>,
    /// The claim whose slot it takes.
    #[schema(pattern = "^claim-[0-9a-z]+$", max_length = 64)]
    claim_id: Option<String>,
}

fn time_with_zone<'de, D: Deserializer<'de>>(input: D) -> Result<Option<DateTime<Utc>>, D::Error> {
    let parse = |text: String| {
        let advice = "write RFC 3339 with a zone, such as 2025-06-01T12:00:00Z";
        text.trim().parse().map_err(|_| serde::de::Error::custom(format!("{} is not a time; {advice}", quoted(&text))))
    };
    Option::<String>::deserialize(input)?.map(parse).transpose()
}

/// Report a launch
///
/// Takes one slot. A repeated report of the same instance counts once. The launch counts even if its claim is gone.
/// Needs the write role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/reservations/{id}/launches", tag = "reservations", params(ReservationPath),
    request_body(content = LaunchReport, description = "The launch."),
    responses((status = 200, description = "It is on disk.", body = ReportedReservation))
)]
async fn report_launch(
    request: CloudWrite,
    JsonBody(report): JsonBody<LaunchReport>,
) -> Result<Json<ReportedReservation>, Problem> {
    let instance = ReportedInstance::parse(&report.instance_id).map_err(Error::invalid)?;
    let claim = report.claim_id.as_deref().map(ClaimId::parse).transpose().map_err(Error::invalid)?;
    let launch = Request::Launch { instance, launched_at: report.launched_at, claim };
    Ok(Json(record(&request, &report, launch).await?.try_into()?))
}

/// An instance that has been terminated or stopped.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"instance_id": "i-0123456789abcdef0"}))]
struct TerminationReport {
    #[schema(pattern = "^i-[0-9a-z]+$", max_length = 64, example = "i-0123456789abcdef0")]
    instance_id: String,
}

/// Report a termination
///
/// Frees one slot, up to the total. A repeated report of the same instance counts once. Needs the write role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/reservations/{id}/terminations", tag = "reservations", params(ReservationPath),
    request_body(content = TerminationReport, description = "The termination."),
    responses((status = 200, description = "It is on disk.", body = ReportedReservation))
)]
async fn report_termination(
    request: CloudWrite,
    JsonBody(report): JsonBody<TerminationReport>,
) -> Result<Json<ReportedReservation>, Problem> {
    let instance = ReportedInstance::parse(&report.instance_id).map_err(Error::invalid)?;
    Ok(Json(record(&request, &report, Request::Termination { instance }).await?.try_into()?))
}

/// Reservations that refused a launch.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"ids": ["cr-0123456789abcdef0"]}))]
struct UnavailableReservations {
    #[schema(max_items = 100, pattern = "^cr-[0-9a-z]+$")]
    ids: Vec<String>,
}

/// [`ReservationList`], always in one page.
#[derive(Serialize)]
struct MarkedReservations {
    items: Vec<Reservation>,
    next_cursor: (),
}

/// Mark reservations unavailable
///
/// Each has nothing available until a sync that begins later. If one is unknown, none is marked. Needs the write role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/reservations/unavailable", tag = "reservations",
    request_body(content = UnavailableReservations, description = "Which to mark."),
    responses((status = 200, description = "The marks are on disk.", body = ReservationList))
)]
async fn mark_reservations_unavailable(
    request: CloudWrite,
    JsonBody(marks): JsonBody<UnavailableReservations>,
) -> Result<Json<MarkedReservations>, Problem> {
    let reservations = &request.cloud.aws()?.reservations;
    let ids: Result<BTreeSet<_>, _> = marks.ids.iter().map(|id| ReservationId::parse(id)).collect();
    let ids = ids.map_err(Error::invalid)?;
    let key = request.key_for(&marks)?;
    let recorded =
        reservations.record(&request.caller.name, ids, Request::Unavailable, key, request.priority()).await?;
    Ok(Json(MarkedReservations {
        items: recorded.availabilities.iter().map(Reservation::from).collect(),
        next_cursor: (),
    }))
}

/// A count set by hand.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"available": 3}))]
struct Availability {
    /// Free slots, at most the total. Claims are taken off it.
    #[schema(example = 3)]
    available: u32,
}

/// Set a reservation's count by hand
///
/// It stands, adjusted by later reports, until a sync that begins later. It also lifts an unavailable mark. Needs the
/// write role.
#[utoipa::path(
    put, path = "/v1/clouds/{cloud}/reservations/{id}/availability", tag = "reservations", params(ReservationPath),
    request_body(content = Availability, description = "The count."),
    responses((status = 200, description = "It is on disk.", body = Reservation))
)]
async fn set_reservation_availability(
    request: CloudWrite,
    JsonBody(body): JsonBody<Availability>,
) -> Result<Json<Reservation>, Problem> {
    let count = Request::SetByHand { available: body.available, precondition: request.precondition.clone() };
    let recorded = record(&request, &body, count).await?;
    let availability = recorded.availabilities.first().ok_or_else(|| Error::internal("a write has no reservation"))?;
    Ok(Json(availability.into()))
}
