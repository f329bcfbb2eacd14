//! A group's nodes counted, with capacity that has not arrived shown as nodes without an id.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Fault, Group, Node, NodeState};

/// The most nodes without an id that are listed, however large the target is.
const MAX_AWAITED_NODES: u32 = 10_000;

/// Nodes by state. Those that have no instance yet count as `creating`, or as `failed` while launches fail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct NodeCounts {
    pub creating: u32,
    pub running: u32,
    pub deleting: u32,
    pub stopped: u32,
    pub failed: u32,
}

#[derive(Clone, Debug)]
pub struct Census {
    pub counts: NodeCounts,
    /// The part of the target that no instance meets. None while a member's weight is unknown.
    pub undelivered: Option<u32>,
    /// Why, if the cloud has said.
    pub launch_error: Option<Fault>,
    /// Nodes that stand for the undelivered capacity.
    awaited: Vec<Node>,
}

impl Census {
    /// `reason` is from the group's activities, for clouds that do not list their failed launches
    /// as nodes.
    pub fn of(group: &Group, reason: Option<&Fault>) -> Self {
        let reason = group.launch_block.as_ref().or(reason);
        let missing = group.target_size.saturating_sub(group.delivered());
        let weight = group.lightest_weight();
        let state = if reason.is_some() { NodeState::Failed } else { NodeState::Creating };
        let unlisted = Node {
            id: None,
            provider_id: None,
            state,
            zone: None,
            instance_type: None,
            weight: weight.unwrap_or(1),
            weight_unknown: weight.is_none(),
            error: reason.cloned(),
        };
        let listed = group.nodes.iter().filter(|node| node.id.is_none() && node.state != NodeState::Deleting);
        // Without a weight, all that is certain is that one node is awaited.
        let count = weight.map_or(missing.min(1), |weight| missing.div_ceil(weight));
        let count = count.min(MAX_AWAITED_NODES) as usize;
        let awaited: Vec<Node> = listed.chain(std::iter::repeat(&unlisted)).take(count).cloned().collect();

        let mut counts = NodeCounts::default();
        for node in group.nodes.iter().filter(|node| node.id.is_some()).chain(&awaited) {
            let count = match node.state {
                NodeState::Creating => &mut counts.creating,
                NodeState::Running => &mut counts.running,
                NodeState::Deleting => &mut counts.deleting,
                NodeState::Stopped => &mut counts.stopped,
                NodeState::Failed => &mut counts.failed,
            };
            *count += 1;
        }
        let undelivered = group.unweighed_node().is_none().then_some(missing);
        let launch_error = awaited.iter().find_map(|node| node.error.clone());
        Self { counts, undelivered, launch_error, awaited }
    }

    /// The cloud's reason for each awaited node whose launch has failed.
    pub fn launch_failures(&self) -> impl Iterator<Item = &Fault> {
        self.awaited.iter().filter(|node| node.state == NodeState::Failed).filter_map(|node| node.error.as_ref())
    }

    /// The nodes of the group that this was taken of: those with an id, then the awaited.
    pub fn nodes(&self, group: &Group) -> Vec<Node> {
        group.nodes.iter().filter(|node| node.id.is_some()).chain(&self.awaited).cloned().collect()
    }
}
