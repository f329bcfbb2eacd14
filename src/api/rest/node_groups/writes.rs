//! The four writes that change a group's size.

use axum::Json;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::GroupPath;
use crate::api::current_request::note_operation;
use crate::api::rest::{CloudWrite, JsonBody, Problem};
use crate::model::node_group::Change;
use crate::model::operation::Operation;
use crate::service::node_groups::{WriteError, WriteRequest};

/// A new target size.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"target_size": 8, "dry_run": true}))]
pub struct SetTargetSize {
    #[schema(maximum = 1000000)]
    target_size: u32,
    /// Allows a size below the nodes that exist. The cloud then chooses which to terminate.
    #[serde(default)]
    force: bool,
    /// Refuse the write unless the group has this target size.
    #[schema(maximum = 2147483647)]
    expected_target_size: Option<u32>,
    /// Make every check, but change nothing.
    #[serde(default)]
    dry_run: bool,
}

/// How far to move the target size.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"delta": 1, "dry_run": true}))]
pub struct SizeDelta {
    #[schema(minimum = 1, maximum = 1000000)]
    delta: u32,
    /// Refuse the write unless the group has this target size.
    #[schema(maximum = 2147483647)]
    expected_target_size: Option<u32>,
    /// Make every check, but change nothing.
    #[serde(default)]
    dry_run: bool,
}

/// The nodes to remove.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"ids": ["i-0123456789abcdef0"], "dry_run": true}))]
pub struct RemoveNodes {
    /// Instance ids or Kubernetes provider ids.
    #[serde(deserialize_with = "ids_or_nulls")]
    #[schema(min_items = 1, max_items = 500)]
    ids: Vec<String>,
    /// False leaves the target size alone, so that the cloud replaces the nodes.
    #[serde(default = "default_decrement")]
    #[schema(default = true)]
    decrement: bool,
    /// Refuse the write unless the group has this target size.
    #[schema(maximum = 2147483647)]
    expected_target_size: Option<u32>,
    /// Make every check, but change nothing.
    #[serde(default)]
    dry_run: bool,
}

fn default_decrement() -> bool {
    true
}

/// A node without an instance is listed with a null id. It is read as empty, so that its refusal comes with advice.
fn ids_or_nulls<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Ok(Vec::<Option<String>>::deserialize(input)?.into_iter().map(Option::unwrap_or_default).collect())
}

/// Set a group's target size
///
/// A size below the nodes that exist needs `force`; `remove-nodes` lets you choose them instead. Needs the write role.
#[utoipa::path(
    put, path = "/v1/clouds/{cloud}/node-groups/{id}/target-size", tag = "node-groups", params(GroupPath),
    request_body(content = SetTargetSize, description = "The size."),
    responses((status = 200, description = "Applied and on disk, or planned.", body = Operation))
)]
pub async fn set_target_size(
    request: CloudWrite,
    JsonBody(body): JsonBody<SetTargetSize>,
) -> Result<Json<Operation>, Problem> {
    let change = Change::SetTarget { target: body.target_size, force: body.force };
    write(&request, &body, change, body.expected_target_size, body.dry_run).await
}

/// Increase a group's target size
///
/// Builds on a fresh read of the cloud, never on the cache. Needs the write role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/node-groups/{id}/increase", tag = "node-groups", params(GroupPath),
    request_body(content = SizeDelta, description = "How much to add."),
    responses((status = 200, description = "Applied and on disk, or planned.", body = Operation))
)]
pub async fn increase_node_group(
    request: CloudWrite,
    JsonBody(body): JsonBody<SizeDelta>,
) -> Result<Json<Operation>, Problem> {
    write(&request, &body, Change::Increase(body.delta), body.expected_target_size, body.dry_run).await
}

/// Cancel capacity that has not arrived
///
/// Refused if it would take the target size below the nodes that exist. Needs the write role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/node-groups/{id}/decrease-target", tag = "node-groups", params(GroupPath),
    request_body(content = SizeDelta, description = "How much to cancel, as a positive number."),
    responses((status = 200, description = "Applied and on disk, or planned.", body = Operation))
)]
pub async fn decrease_target_size(
    request: CloudWrite,
    JsonBody(body): JsonBody<SizeDelta>,
) -> Result<Json<Operation>, Problem> {
    write(&request, &body, Change::DecreaseTarget(body.delta), body.expected_target_size, body.dry_run).await
}

/// Remove named nodes from a group
///
/// Checked whole before any is removed. A node that is already leaving does not lower the target size again.
/// Needs the write role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/node-groups/{id}/remove-nodes", tag = "node-groups", params(GroupPath),
    request_body(content = RemoveNodes, description = "The nodes."),
    responses((status = 200, description = "Applied and on disk, or planned.", body = Operation))
)]
pub async fn remove_nodes(
    request: CloudWrite,
    JsonBody(body): JsonBody<RemoveNodes>,
) -> Result<Json<Operation>, Problem> {
    let change = Change::Remove { ids: body.ids.clone(), decrement: body.decrement, seen_in_service: false };
    write(&request, &body, change, body.expected_target_size, body.dry_run).await
}

async fn write(
    request: &CloudWrite,
    body: &(impl Serialize + Sync),
    change: Change,
    expected_target_size: Option<u32>,
    dry_run: bool,
) -> Result<Json<Operation>, Problem> {
    let group = request.segment("id").to_owned();
    let write = WriteRequest { group, change, expected_target_size, preview: None, dry_run };
    match request.groups().write(request.author(body)?, write).await {
        Ok(operation) => {
            note_operation(&operation);
            Ok(Json(operation))
        }
        Err(WriteError { error, operation }) => {
            if let Some(operation) = &operation {
                note_operation(operation);
            }
            Err(Problem::with_operation(error, operation))
        }
    }
}
