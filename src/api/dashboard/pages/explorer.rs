//! The API explorer, with things of this gateway for its examples to name.

use std::cmp::Reverse;

use askama::Template;
use serde_json::{Value, json};

use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::{PageResult, render};
use crate::api::dashboard::view::Frame;
use crate::model::node_group::NodeState;
use crate::model::operation::OperationFilter;
use crate::service::Cloud;

#[derive(Template)]
#[template(path = "explorer.html")]
struct Explorer {
    frame: Frame,
    /// JSON that maps each made-up name of the OpenAPI document to a real one, or to null.
    real_names: String,
}

pub async fn show(request: ReadPage) -> PageResult {
    // Only AWS clouds have every route.
    let cloud = request.clouds().min_by_key(|cloud| cloud.aws().is_err());
    let mut real_names = cloud.map_or_else(|| json!({}), |cloud| real_names(&request, cloud));
    real_names["op-5f0c2a9b7d1e4c3a8b6d0f21"] = latest_operation(&request).await.into();
    render(&Explorer { frame: Frame::fixed(&request, "API"), real_names: real_names.to_string() })
}

/// `None` also if the database fails, which must not take the explorer down.
async fn latest_operation(request: &PageRequest) -> Option<String> {
    let (operations, all) = (&request.state.fleet.operations, OperationFilter::default());
    Some(operations.list(&request.caller.name, &request.visibility(), &all, None, 1).await.ok()?.pop()?.id)
}

/// From what was last seen, so it calls no cloud.
fn real_names(request: &PageRequest, cloud: &Cloud) -> Value {
    let groups = request.groups_of(cloud);
    // All four dry runs work on a group that has both a node and capacity to cancel.
    let best = groups.overview().into_iter().min_by_key(|group| {
        let has_node = group.node_counts.is_some_and(|counts| counts.running > 0);
        Reverse((has_node, group.launch_error.is_some(), group.undelivered > Some(0)))
    });
    let group = best.map(|group| group.id);
    let nodes = group.as_ref().and_then(|id| groups.detail(id)).map(|detail| detail.nodes).unwrap_or_default();
    let node = nodes.into_iter().find(|node| node.state == NodeState::Running).and_then(|node| node.id);
    let classes = cloud.aws().map(|aws| aws.node_classes.known()).unwrap_or_default();
    let class = classes.first().map(|view| view.class.name.as_str());
    let reservations = cloud.aws().map(|aws| aws.reservations.known()).unwrap_or_default();
    let reservation = reservations.first().map(|known| known.reservation.id.as_str());
    json!({
        "aws": cloud.name(),
        "workers": group,
        "i-0123456789abcdef0": node,
        "web": class,
        "cr-0123456789abcdef0": reservation,
    })
}
