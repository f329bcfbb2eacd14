//! Routes of freezes.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::api::rest::list::{Paging, list_schema};
use crate::api::rest::{GlobalAdmin, GlobalRead, JsonBody, Problem};
use crate::api::snapshot::Snapshot;
use crate::model::operation::Freeze;

list_schema!(FreezeList, Freeze);

/// Where to stop writes, and why.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"cloud": "aws", "node_group": "workers", "reason": "database failover in progress"}))]
pub struct CreateFreeze {
    /// Every cloud when absent.
    cloud: Option<String>,
    /// Every group when absent.
    node_group: Option<String>,
    /// Shown to every client that is refused.
    #[schema(min_length = 1, max_length = 500)]
    reason: String,
}

/// List the freezes
///
/// Oldest first. Needs the read role.
#[utoipa::path(
    get, path = "/v1/freezes", tag = "operations", params(Paging),
    responses((status = 200, description = "One page of freezes.", body = FreezeList))
)]
pub async fn list_freezes(request: GlobalRead<Paging>) -> Result<Response, Problem> {
    let snapshot = async { Snapshot::of(request.state.fleet.freezes.list(&request.visibility()), None) };
    request.list(&request.params, snapshot).await
}

/// Freeze writes
///
/// Resizes and removals are refused while any freeze covers them. It survives restarts. A client that is
/// limited to some groups names a cloud and one of them. Needs the admin role.
#[utoipa::path(
    post, path = "/v1/freezes", tag = "operations",
    request_body(content = CreateFreeze, description = "What to freeze."),
    responses((status = 201, description = "In force.", body = Freeze))
)]
pub async fn create_freeze(
    request: GlobalAdmin,
    JsonBody(body): JsonBody<CreateFreeze>,
) -> Result<(StatusCode, Json<Freeze>), Problem> {
    let author = request.author(&body)?;
    let cloud = body.cloud.as_deref();
    let group = body.node_group.as_deref();
    let freeze = request.state.fleet.freeze(author, cloud, group, &body.reason).await?;
    Ok((StatusCode::CREATED, Json(freeze)))
}

/// Lift a freeze
///
/// Needs the admin role.
#[utoipa::path(
    delete, path = "/v1/freezes/{id}", tag = "operations",
    params(("id" = String, Path, description = "The freeze's id.", example = "fz-5f0c2a9b7d1e4c3a8b6d0f21")),
    responses((status = 204, description = "Lifted."))
)]
pub async fn delete_freeze(request: GlobalAdmin) -> Result<StatusCode, Problem> {
    request.state.fleet.lift_freeze(request.author(&())?, request.segment("id")).await?;
    Ok(StatusCode::NO_CONTENT)
}
