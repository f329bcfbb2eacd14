//! Routes of capacity reservations: the reads here, reports and claims beside them.

mod claims;
mod reports;
mod wire;

use axum::response::Response;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(super) use self::wire::Reservation;
use super::list::{Paging, list_schema};
use super::{AppState, CloudRead, JsonBody, Problem, RestRequest};
use crate::api::rest::reply::reply_versioned;
use crate::api::snapshot::Snapshot;
use crate::error::Error;
use crate::flow::cache::Served;
use crate::model::reservation::{Availability, ReservationId, ReservationSelector, ReservationTerm};

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_reservations))
        .routes(routes!(search_reservations))
        .routes(routes!(get_reservation))
        .merge(reports::routes())
        .merge(claims::routes())
}

list_schema!(ReservationList, Reservation);

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes the path")]
struct ReservationPath {
    /// The reservation's id.
    #[param(pattern = "^cr-[0-9a-z]+$", max_length = 64, example = "cr-0123456789abcdef0")]
    id: String,
}

fn reservation_id(request: &RestRequest) -> Result<ReservationId, Error> {
    ReservationId::parse(request.segment("id")).map_err(Error::invalid)
}

fn snapshot(served: Served<Vec<Availability>>) -> Result<Snapshot, Error> {
    Snapshot::of(served.value.iter().map(Reservation::from), Some(served.provenance))
}

/// List capacity reservations
///
/// Every reservation of the account, in any state, ordered by id. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/reservations", tag = "reservations", params(Paging),
    responses((status = 200, description = "The reservations.", body = ReservationList))
)]
async fn list_reservations(request: CloudRead<Paging>) -> Result<Response, Problem> {
    let reservations = &request.cloud.aws()?.reservations;
    let listed = async { snapshot(reservations.list(request.reader()).await?) };
    request.list(&request.params, listed).await
}

/// Terms that select reservations.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"terms": [{"tags": {"team": "web"}}]}))]
struct ReservationSearch {
    /// A reservation is found if any term selects it.
    #[serde(alias = "capacity_reservation_selector_terms", alias = "capacityReservationSelectorTerms")]
    #[schema(min_items = 1, max_items = 30)]
    terms: Vec<ReservationTerm>,
}

/// Search active capacity reservations
///
/// Ordered by id, without duplicates. Each term's result is cached for a minute, while the counts are always the
/// ledger's latest. Needs the read role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/reservations/search", tag = "reservations", params(Paging),
    request_body(content = ReservationSearch, description = "What to look for."),
    responses((status = 200, description = "The active reservations that the terms select.", body = ReservationList))
)]
async fn search_reservations(
    request: CloudRead<Paging>,
    JsonBody(search): JsonBody<ReservationSearch>,
) -> Result<Response, Problem> {
    let reservations = &request.cloud.aws()?.reservations;
    let selector = ReservationSelector::parse("terms", &search.terms).map_err(Error::invalid)?;
    let found = async { snapshot(reservations.search(&selector, request.reader()).await?) };
    request.list(&request.params, found).await
}

/// Get a capacity reservation
///
/// One that is cancelled or has ended is answered with nothing available; only one that EC2 does not know is 404.
/// While EC2 is down the count is served, marked stale, for 24 hours. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/reservations/{id}", tag = "reservations", params(ReservationPath),
    responses((status = 200, description = "The reservation.", body = Reservation))
)]
async fn get_reservation(request: CloudRead) -> Result<Response, Problem> {
    let reservations = &request.cloud.aws()?.reservations;
    let served = reservations.get(&reservation_id(&request)?, request.reader()).await?;
    reply_versioned(&Reservation::from(&served.value), &served.value.available, Some(served.provenance))
}
