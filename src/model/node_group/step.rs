//! One call that changes a group.

use serde::{Deserialize, Serialize};

/// Sizes are absolute, so that a step can be compared with the cloud at any later time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The size that the cloud showed. It differs from `from` when that read lagged.
    #[serde(rename = "seen")]
    pub read_size: u32,
    pub from: u32,
    pub to: u32,
    /// What earlier removals have yet to take off `from`.
    #[serde(rename = "owed")]
    pub pending_decrement: u32,
    /// Empty for a resize.
    pub nodes: Vec<NodeRemoval>,
    /// The nodes are stopped, and stay members.
    pub stops: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRemoval {
    pub id: String,
    /// How far it lowers the target.
    pub decrement: u32,
}

impl Step {
    pub fn is_resize(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn node_ids(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.id.clone()).collect()
    }
}

pub fn size_after(size: u32, removals: &[NodeRemoval]) -> u32 {
    removals.iter().fold(size, |size, node| size.saturating_sub(node.decrement))
}
