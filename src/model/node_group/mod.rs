//! Node groups as every provider describes them.

mod template;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::template::{Launch, Machine, Taint, from_template_tags};

/// One group as one read of the cloud showed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    pub id: String,
    /// The display name, where it is not the id.
    pub name: Option<String>,
    /// The cloud's own bounds, where it has any.
    pub min_size: Option<u32>,
    pub max_size: Option<u32>,
    /// In units of [`Node::weight`].
    pub target_size: u32,
    /// For `if-match`, where the cloud has it.
    pub version: Option<String>,
    /// Absent where the provider has no such notion.
    pub scaling_mode: Option<ScalingMode>,
    /// The cloud's word for a condition that is not normal, such as being deleted or disabled.
    pub status: Option<String>,
    /// What the provider needs besides the id to ask about this group, such as its compartment.
    pub scope: Option<String>,
    pub launch: Launch,
    /// Where a new node would be.
    pub zone: Option<String>,
    /// Stands in for `zone` when only a further call can tell it.
    pub subnet: Option<String>,
    /// What the group's own configuration gives a new node.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Every member, each once, without those that are wholly gone.
    pub nodes: Vec<Node>,
}

/// What removing a node does on Tencent Cloud: `classic` destroys it and `wake-up-stopped` stops it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ScalingMode {
    Classic,
    WakeUpStopped,
    Unknown,
}

/// A member of a node group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Node {
    /// The instance's id. Null for a node that never got an instance.
    #[schema(required, example = "i-0123456789abcdef0")]
    pub id: Option<String>,
    /// As in a Kubernetes node's `spec.providerID`.
    #[schema(required, example = "aws:///us-east-1a/i-0123456789abcdef0")]
    pub provider_id: Option<String>,
    pub state: NodeState,
    #[schema(required, example = "us-east-1a")]
    pub zone: Option<String>,
    /// How much of the target size it meets: 1, unless the group weighs its instance types.
    #[schema(example = 1)]
    pub weight: u32,
    #[schema(required)]
    pub error: Option<Fault>,
}

/// Where a node is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    Creating,
    Running,
    Deleting,
    /// Still a member, but outside the target size: stopped, or on standby.
    Stopped,
    Failed,
}

/// Something that went wrong inside the cloud, in the cloud's words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Fault {
    #[schema(required, example = "InsufficientInstanceCapacity")]
    pub code: Option<String>,
    #[schema(example = "We currently do not have sufficient m5.large capacity.")]
    pub message: String,
    /// Whether capacity or quota ran out, so that another group may do better.
    pub out_of_capacity: bool,
}
