//! Claims, with which several launchers share a reservation.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::reports::record;
use super::wire::Claim;
use super::{ReservationPath, reservation_id};
use crate::api::rest::list::{Paging, list_schema};
use crate::api::rest::{AppState, CloudRead, CloudWrite, JsonBody, Problem};
use crate::api::snapshot::Snapshot;
use crate::error::{Code, Error};
use crate::model::reservation::{ClaimId, Receipt, Request};
use crate::service::reservations::{ClaimRequest, Recorded};

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(list_claims, create_claim)).routes(routes!(release_claim))
}

list_schema!(ClaimList, Claim);

/// List a reservation's claims
///
/// Those that still hold a slot, oldest first. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/reservations/{id}/claims", tag = "reservations", params(ReservationPath, Paging),
    responses((status = 200, description = "The claims.", body = ClaimList))
)]
async fn list_claims(request: CloudRead<Paging>) -> Result<Response, Problem> {
    let reservations = &request.cloud.aws()?.reservations;
    let id = reservation_id(&request)?;
    let listed = async {
        let served = reservations.get(&id, request.reader()).await?;
        let claims = reservations.claims(&id).into_iter().map(|claim| Claim::new(claim, &served.value));
        Snapshot::of(claims, Some(served.provenance))
    };
    request.list(&request.params, listed).await
}

/// How many slots to hold, and for how long.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"count": 1, "ttl_seconds": 60}))]
struct NewClaim {
    #[schema(minimum = 1, example = 1)]
    count: u32,
    /// After this long the slots that no launch has taken come back; 120 when absent.
    #[schema(minimum = 1, maximum = 3600, example = 60)]
    ttl_seconds: Option<u32>,
}

/// Claim slots before launching
///
/// Holds all of them or, with `insufficient-capacity`, none. No sync ends a claim: only its expiry, its release, or
/// the launches that name it. Needs the write role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/reservations/{id}/claims", tag = "reservations", params(ReservationPath),
    request_body(content = NewClaim, description = "The claim to make."),
    responses((status = 201, description = "The slots are held, and that is on disk.", body = Claim))
)]
async fn create_claim(
    request: CloudWrite,
    JsonBody(body): JsonBody<NewClaim>,
) -> Result<(StatusCode, Json<Claim>), Problem> {
    let reservations = &request.cloud.aws()?.reservations;
    let wanted = ClaimRequest { client: &request.caller.name, count: body.count, ttl_seconds: body.ttl_seconds };
    let id = reservation_id(&request)?;
    let key = request.key_for(&body)?;
    let Recorded { receipt, availabilities } = reservations.claim(id, wanted, key, request.reader()).await?;
    match (receipt, &availabilities[..]) {
        (Receipt::Claimed(claim), [availability]) => Ok((StatusCode::CREATED, Json(Claim::new(claim, availability)))),
        _ => Err(Error::internal("a claim got another request's receipt").into()),
    }
}

/// Release a claim
///
/// Gives back the slots that no launch has taken. One that has expired or been released is 404. Needs the write role.
#[utoipa::path(
    delete, path = "/v1/clouds/{cloud}/reservations/{id}/claims/{claim}", tag = "reservations",
    params(
        ReservationPath,
        ("claim" = String, Path, description = "The claim's id.", example = "claim-5f0c6f3a9d2b4e718c03a1b2c3d4e5f6")
    ),
    responses((status = 204, description = "Released."))
)]
async fn release_claim(request: CloudWrite) -> Result<StatusCode, Problem> {
    // Claim ids are opaque to callers, so a malformed one simply does not exist.
    let claim =
        ClaimId::parse(request.segment("claim")).map_err(|cause| Error::new(Code::NotFound, cause.to_string()))?;
    record(&request, &(), Request::Release { claim }).await?;
    Ok(StatusCode::NO_CONTENT)
}
