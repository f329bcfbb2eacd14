//! Which groups the gateway serves, and within which limits.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::GroupPath;
use crate::api::rest::StoredResponse;
use crate::api::rest::reply::reply_versioned;
use crate::api::rest::{CloudAdmin, CloudRead, NonEmptyBody, Problem};
use crate::model::node_group::{Bounds, ResourceLimits};
use crate::service::node_groups::{GroupView, Registration};

/// Bounds for a group. They can only narrow the cloud's own.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"min_size": 1, "max_size": 50}))]
pub struct RegisterNodeGroup {
    #[schema(maximum = 2147483647)]
    min_size: Option<u32>,
    /// Needed to grow a group that has no maximum in the cloud.
    #[schema(maximum = 2147483647)]
    max_size: Option<u32>,
}

/// Read a node group's registration
///
/// Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/node-groups/{id}/registration", tag = "node-groups", params(GroupPath),
    responses((status = 200, description = "The bounds as they were registered.", body = Registration))
)]
pub async fn get_registration(request: CloudRead) -> Result<Response, Problem> {
    let registration = request.groups().registration(request.segment("id"), request.priority()).await?;
    reply_versioned(&registration, &registration.bounds(), None)
}

/// Register a node group
///
/// The registration survives restarts. A group that the cloud says does not exist is refused. Needs the admin role.
#[utoipa::path(
    put, path = "/v1/clouds/{cloud}/node-groups/{id}/registration", tag = "node-groups", params(GroupPath),
    request_body(content = RegisterNodeGroup, description = "The bounds; `{}` leaves the cloud's own."),
    responses(
        (status = 201, description = "Registered.", body = Registration),
        (status = 200, description = "It was registered already; `changed` says whether its bounds differ now.", body = Registration),
    )
)]
pub async fn register_node_group(
    request: CloudAdmin,
    NonEmptyBody(body): NonEmptyBody<RegisterNodeGroup>,
) -> Result<(StatusCode, Json<Registration>), Problem> {
    let author = request.author(&body)?;
    let bounds = Bounds { min: body.min_size, max: body.max_size };
    let groups = request.groups();
    let (registration, is_new) = groups.register(author, request.segment("id"), bounds, request.priority()).await?;
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(registration)))
}

/// Unregister a node group
///
/// Never touches the cloud. A group that is also in the settings, or discovered, stays. Needs the admin role.
#[utoipa::path(
    delete, path = "/v1/clouds/{cloud}/node-groups/{id}/registration", tag = "node-groups", params(GroupPath),
    responses((status = 204, description = "Unregistered."))
)]
pub async fn unregister_node_group(request: CloudAdmin) -> Result<StatusCode, Problem> {
    request.groups().unregister(request.author(&())?, request.segment("id"), request.priority()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read a node group again
///
/// Needs the admin role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/node-groups/{id}/refresh", tag = "node-groups", params(GroupPath),
    responses((status = 200, description = "The group as the cloud has just shown it.", body = GroupView))
)]
pub async fn refresh_node_group(request: CloudAdmin) -> Result<StoredResponse, Problem> {
    let cloud = request.cloud.clone();
    let author = request.plain_author();
    let id = request.segment("id").to_owned();
    let priority = request.priority();
    let refresh = async move {
        let group = cloud.refresh_group(&author, &id, priority).await?;
        StoredResponse::json(StatusCode::OK, &group)
    };
    let key = request.key_for(&())?;
    request.once(key, refresh).await
}

/// Read the resource limits
///
/// Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/resource-limits", tag = "node-groups",
    responses((status = 200, description = "The limits.", body = ResourceLimits))
)]
pub async fn get_resource_limits(request: CloudRead) -> Result<Response, Problem> {
    let limits = request.cloud.node_groups.resource_limits()?;
    reply_versioned(&limits, &limits, None)
}

/// Set the resource limits
///
/// Replaces them all. They stop writes that would cross them, and never resize a group themselves. Needs the admin role,
/// and a client that is not limited to some groups.
#[utoipa::path(
    put, path = "/v1/clouds/{cloud}/resource-limits", tag = "node-groups",
    request_body(content = ResourceLimits, description = "The limits; `{}` removes them."),
    responses((status = 200, description = "The limits now in force.", body = ResourceLimits))
)]
pub async fn set_resource_limits(
    request: CloudAdmin,
    NonEmptyBody(limits): NonEmptyBody<ResourceLimits>,
) -> Result<Json<ResourceLimits>, Problem> {
    request.groups().set_resource_limits(request.author(&limits)?, limits).await?;
    Ok(Json(limits))
}
