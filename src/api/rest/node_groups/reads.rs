//! Cached reads of node groups.

use async_trait::async_trait;
use axum::response::Response;
use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::GroupPath;
use crate::api::rest::list::{Paging, list_schema};
use crate::api::rest::reply::{reply, reply_tagged, reply_with_version_alone};
use crate::api::rest::waiting::{Look, PreferParameter, Wait, Watched};
use crate::api::rest::{CloudRead, Problem, RestRequest};
use crate::api::snapshot::{Snapshot, to_json};
use crate::flow::cache::{Freshness, Served};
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
        Snapshot::tagged(&groups.value, GroupView::fingerprint, Some(groups.provenance))
    };
    request.list(&request.params, snapshot).await
}

/// Read a node group
///
/// Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/node-groups/{id}", tag = "node-groups", params(GroupPath, PreferParameter),
    responses((status = 200, description = "The group.", body = GroupView))
)]
pub async fn get_node_group(request: CloudRead, wait: Option<Wait>) -> Result<Response, Problem> {
    let first = group_reply(&request.groups().group(request.segment("id"), request.reader()).await?)?;
    let Some(wait) = wait else { return Ok(first) };
    Ok(wait.for_change(first, request.into_inner(), Part::Group).await)
}

/// List the nodes of a group
///
/// By id. Capacity that has not arrived comes last, as nodes whose `id` is null. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/node-groups/{id}/nodes", tag = "node-groups", params(GroupPath, Paging, PreferParameter),
    responses((status = 200, description = "One page of nodes.", body = NodeList))
)]
pub async fn list_nodes(request: CloudRead<Paging>, wait: Option<Wait>) -> Result<Response, Problem> {
    let snapshot = async {
        let nodes = request.groups().nodes(request.segment("id"), request.reader()).await?;
        Snapshot::of(nodes.value, Some(nodes.provenance))
    };
    let first = request.list(&request.params, snapshot).await?;
    // A later page comes from a snapshot, which never changes.
    let is_first_page = || request.params.cursor.as_deref().is_none_or(str::is_empty);
    let Some(wait) = wait.filter(|_| is_first_page()) else { return Ok(first) };
    let part = Part::Nodes(request.params.clone());
    Ok(wait.for_change(first, request.into_inner(), part).await)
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
    get, path = "/v1/clouds/{cloud}/node-groups/{id}/target-size", tag = "node-groups", params(GroupPath, PreferParameter),
    responses((status = 200, description = "The target size.", body = TargetSize))
)]
pub async fn get_target_size(request: CloudRead, wait: Option<Wait>) -> Result<Response, Problem> {
    let first = size_reply(&request.groups().target_size(request.segment("id"), request.reader()).await?)?;
    let Some(wait) = wait else { return Ok(first) };
    Ok(wait.for_change(first, request.into_inner(), Part::TargetSize).await)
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
    group_reply(&request.groups().group_of(request.segment("id"), request.reader()).await?)
}

fn group_reply(group: &Served<GroupView>) -> Result<Response, Problem> {
    Ok(reply_tagged(group.value.fingerprint(), Some(group.provenance), to_json(&group.value)?.into()))
}

fn size_reply(group: &Served<GroupView>) -> Result<Response, Problem> {
    let size = TargetSize { target_size: group.value.target_size, observed_at: group.value.observed_at };
    reply_with_version_alone(&size, &size.target_size, Some(group.provenance))
}

/// What a read can wait on, of the group in its path.
enum Part {
    Group,
    TargetSize,
    Nodes(Paging),
}

#[async_trait]
impl Watched for Part {
    async fn look(&self, request: &RestRequest) -> Result<Look, Problem> {
        let cloud = request.hold_cloud(request.segment("cloud")).await?;
        let group = request.groups_of(&cloud).watch(request.segment("id"))?;
        let reply = match self {
            Self::Group => group_reply(&group.view())?,
            Self::TargetSize => size_reply(&group.view())?,
            Self::Nodes(paging) => {
                let nodes = group.nodes();
                request.list(paging, async { Snapshot::of(nodes.value, Some(nodes.provenance)) }).await?
            }
        };
        Ok(Look { reply, changed: group.changed })
    }

    async fn meet_max_age(&self, request: &RestRequest) -> Result<(), Problem> {
        let cloud = request.hold_cloud(request.segment("cloud")).await?;
        request.groups_of(&cloud).target_size(request.segment("id"), request.reader_with(Freshness::ANY)).await?;
        Ok(())
    }
}
