//! Cached reads of node groups.

use axum::response::Response;
use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::GroupPath;
use crate::api::rest::list::{Paging, list_schema};
use crate::api::rest::reply::{reply, reply_versioned};
use crate::api::rest::{CloudRead, Problem};
use crate::api::snapshot::Snapshot;
use crate::model::node_group::Node;
use crate::service::node_groups::{GroupView, Template};

list_schema!(NodeGroupList, GroupView);
list_schema!(NodeList, Node);

/// The size that a group is meant to have.
#[derive(Serialize, ToSchema)]
struct TargetSize {
    #[schema(value_type = u32, example = 5)]
    target_size: Option<u32>,
    /// When the read behind it began. A write that the gateway has made since is included.
    #[schema(value_type = DateTime<Utc>)]
    observed_at: Option<DateTime<Utc>>,
}

/// List the node groups
///
/// Those from the settings, from discovery and from registrations, by id. A group that cannot be read is listed with
/// its `error`; the listing fails only if none can be. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/node-groups", tag = "node-groups", params(Paging),
    responses((status = 200, description = "One page of groups.", body = NodeGroupList))
)]
pub async fn list_node_groups(request: CloudRead<Paging>) -> Result<Response, Problem> {
    let snapshot = async {
        let groups = request.groups().list(request.reader()).await?;
        Snapshot::of(groups.value, Some(groups.provenance))
    };
    request.list(&request.params, snapshot).await
}

/// Read a node group
///
/// Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/node-groups/{id}", tag = "node-groups", params(GroupPath),
    responses((status = 200, description = "The group.", body = GroupView))
)]
pub async fn get_node_group(request: CloudRead) -> Result<Response, Problem> {
    let group = request.groups().group(request.segment("id"), request.reader()).await?;
    reply(&group.value, Some(group.provenance))
}

/// List the nodes of a group
///
/// By id. Capacity that has not arrived comes last, as nodes whose `id` is null. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/node-groups/{id}/nodes", tag = "node-groups", params(GroupPath, Paging),
    responses((status = 200, description = "One page of nodes.", body = NodeList))
)]
pub async fn list_nodes(request: CloudRead<Paging>) -> Result<Response, Problem> {
    let snapshot = async {
        let nodes = request.groups().nodes(request.segment("id"), request.reader()).await?;
        Snapshot::of(nodes.value, Some(nodes.provenance))
    };
    request.list(&request.params, snapshot).await
}

/// Describe a new node of a group
///
/// Works for a group without nodes too. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/node-groups/{id}/template", tag = "node-groups", params(GroupPath),
    responses((status = 200, description = "What a new node would be.", body = Template))
)]
pub async fn get_node_template(request: CloudRead) -> Result<Response, Problem> {
    let template = request.groups().template(request.segment("id"), request.reader()).await?;
    reply(&template.value, Some(template.provenance))
}

/// Read a group's target size
///
/// Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/node-groups/{id}/target-size", tag = "node-groups", params(GroupPath),
    responses((status = 200, description = "The target size.", body = TargetSize))
)]
pub async fn get_target_size(request: CloudRead) -> Result<Response, Problem> {
    let group = request.groups().target_size(request.segment("id"), request.reader()).await?;
    let size = TargetSize { target_size: group.value.target_size, observed_at: group.value.observed_at };
    reply_versioned(&size, &size.target_size, Some(group.provenance))
}

/// Find the node group of an instance
///
/// Answers `no-node-group` if no registered group holds it. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/instances/{id}/node-group", tag = "node-groups",
    params((
        "id" = String, Path, example = "i-0123456789abcdef0",
        description = "An instance id, or a Kubernetes provider id with its slashes written %2F."
    )),
    responses((status = 200, description = "The group that holds it.", body = GroupView))
)]
pub async fn get_node_group_of_instance(request: CloudRead) -> Result<Response, Problem> {
    let group = request.groups().group_of(request.segment("id"), request.reader()).await?;
    reply(&group.value, Some(group.provenance))
}
