//! Node groups as every provider describes them, and the rules for changing them.

mod bounds;
mod census;
mod composition;
mod headcount;
mod hints;
mod kubelet;
pub mod labels;
mod launch;
mod limits;
mod placeholders;
mod plan;
pub mod quantity;
mod recent_writes;
mod scaling_options;
mod selector;
mod step;
mod template;
#[cfg(test)]
mod tests;
mod verdict;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::bounds::Bounds;
pub use self::census::{Census, NodeCounts};
pub use self::composition::{Composition, Estimate, NodeSize};
pub use self::headcount::{Headcount, Uncountable};
pub use self::hints::Hints;
pub use self::kubelet::boot_script;
pub use self::launch::{CpuOptions, LaunchChoice, LaunchDetails, MachineSpec, TargetUnit};
pub use self::limits::{Footprint, Resource, ResourceLimits};
pub use self::placeholders::{PlaceholderState, Placeholders};
pub use self::plan::{Change, Plan, PlanError, PlanInput};
pub use self::recent_writes::RecentWrites;
pub use self::scaling_options::ScalingOptions;
pub use self::selector::{GroupSelector, Tags};
pub use self::step::{NodeRemoval, Step};
pub use self::template::{GpuMaker, Launch, Machine, Taint};
pub use self::verdict::Verdict;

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
    pub target_unit: TargetUnit,
    /// For `if-match`, where the cloud has it.
    pub version: Option<String>,
    /// Absent where the provider has no such notion.
    pub scaling_mode: Option<ScalingMode>,
    /// The cloud's word for a condition that is not normal, such as being deleted or disabled.
    pub status: Option<String>,
    /// Why the cloud does not even try to launch nodes.
    pub launch_block: Option<Fault>,
    /// What the provider needs besides the id to ask about this group, such as its compartment.
    pub scope: Option<String>,
    /// The first of [`Group::choices`], which the template describes.
    pub launch: Launch,
    /// Every choice, where the group overrides its launch template.
    pub overrides: Vec<LaunchChoice>,
    /// Where a new node would be.
    pub zone: Option<String>,
    /// Stands in for `zone` when only a further call can tell it.
    pub subnet: Option<String>,
    /// What the group's own configuration gives a new node.
    #[serde(flatten)]
    pub hints: Hints,
    #[serde(skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    /// Every member, each once, without those that are wholly gone.
    pub nodes: Vec<Node>,
    /// What is certain about `failed` nodes, by id. Any other failed node may still be working.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub failures: BTreeMap<String, NodeFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeFailure {
    /// Its launch failed, so it has never held a workload.
    NeverStarted,
    /// Its instance is stopped, but still counts towards the target.
    PoweredOff,
}

/// What removing a node does on Tencent Cloud: `classic` destroys it and `wake-up-stopped` stops it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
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
    /// Null where the cloud does not list it with the node.
    #[schema(required, example = "m5.large")]
    pub instance_type: Option<String>,
    /// How much of the target size it meets: 1, unless the group weighs its instance types or has another `target_unit`.
    #[schema(example = 1)]
    pub weight: u32,
    /// The weight could not be found out. `weight` is then only the least that it can be.
    #[serde(default)]
    #[schema(required)]
    pub weight_unknown: bool,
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
    /// Still a member, but outside the target size: stopped, on standby, or retained.
    Stopped,
    Failed,
}

/// Something that went wrong inside the cloud, in the cloud's words.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Fault {
    #[schema(required, example = "InsufficientInstanceCapacity")]
    pub code: Option<String>,
    #[schema(example = "We currently do not have sufficient m5.large capacity.")]
    pub message: String,
    /// Whether capacity or quota ran out, so that another group may do better.
    pub out_of_capacity: bool,
}

impl Group {
    pub fn node(&self, id: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id.as_deref() == Some(id))
    }

    /// The ids of the members that have an instance.
    pub fn instance_ids(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().filter_map(|node| node.id.as_deref())
    }

    /// How much of the target is met by live nodes. While a node's weight is unknown, the whole
    /// target is assumed to be met.
    pub fn delivered(&self) -> u32 {
        let live = self.nodes.iter().filter(|node| node.is_live());
        let known = live.map(|node| node.weight).fold(0, u32::saturating_add);
        if self.unweighed_node().is_some() { known.max(self.target_size) } else { known }
    }

    /// A live node whose weight is not known.
    pub fn unweighed_node(&self) -> Option<&Node> {
        self.nodes.iter().find(|node| node.weight_unknown && node.is_live())
    }

    /// The ways in which it launches nodes, the preferred first. Never empty.
    pub fn choices(&self) -> Cow<'_, [LaunchChoice]> {
        if self.overrides.is_empty() {
            return Cow::Owned(vec![self.first_choice()]);
        }
        Cow::Borrowed(&self.overrides)
    }

    pub fn first_choice(&self) -> LaunchChoice {
        self.overrides.first().cloned().unwrap_or_else(|| LaunchChoice {
            launch: self.launch.clone(),
            template: None,
            weight: (self.target_unit == TargetUnit::Units).then_some(1),
        })
    }

    /// The least that a new node can weigh, if that is known.
    pub fn lightest_weight(&self) -> Option<u32> {
        // `None` is the least of all options, so one unknown weight makes the answer unknown.
        self.choices().iter().map(|choice| choice.weight).min().flatten()
    }

    /// Whether a member is switched off or set aside, inside the target or outside it.
    pub fn is_stopped(&self, node: &Node) -> bool {
        node.state == NodeState::Stopped || self.failure_of(node) == Some(NodeFailure::PoweredOff)
    }

    pub fn failure_of(&self, node: &Node) -> Option<NodeFailure> {
        self.failures.get(node.id.as_ref()?).copied().filter(|_| node.state == NodeState::Failed)
    }

    /// Whether removing a node stops it and leaves it a member.
    pub fn stops_nodes(&self) -> bool {
        self.scaling_mode == Some(ScalingMode::WakeUpStopped)
    }
}

impl Node {
    /// Whether it counts towards the target, so that a lower target could have it terminated.
    pub fn is_live(&self) -> bool {
        self.id.is_some() && !matches!(self.state, NodeState::Deleting | NodeState::Stopped)
    }

    /// Whether it is in the state that a removal leads to.
    pub fn is_removed(&self, by_stopping: bool) -> bool {
        self.state == NodeState::Deleting || (by_stopping && self.state == NodeState::Stopped)
    }
}

/// The instance id in a Kubernetes provider id such as `aws:///us-east-1a/i-0abc`. Anything else is
/// kept as it is.
pub fn instance_id_of(reference: &str) -> &str {
    let reference = reference.trim();
    let path = ["aws://", "qcloud://", "oci://"].iter().find_map(|scheme| reference.strip_prefix(scheme));
    path.and_then(|path| path.rsplit('/').next()).unwrap_or(reference)
}
