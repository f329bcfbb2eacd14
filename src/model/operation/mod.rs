//! Records of writes, the keys that make writes repeatable, and the freezes that stop them.

mod freeze;
mod key;
mod precondition;
mod preview;
#[cfg(test)]
mod tests;
mod tracking;
mod visibility;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::freeze::Freeze;
pub use self::key::{IdempotencyKey, KEY_LIFETIME};
pub use self::precondition::{Precondition, PreconditionFailed, Version, Versions};
pub use self::preview::Preview;
pub use self::tracking::{FollowUp, Tracking, UnconfirmedCall, WriteRecord};
pub use self::visibility::{OwnGroups, Visibility};

/// Ends the error of a write whose outcome is unknown. It is not a remedy, since it must stay with the operation for
/// whoever reads that later.
pub const REPEAT_WARNING: &str = "do not repeat it except with the same idempotency key";

/// One write, as it now stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Operation {
    #[schema(example = "op-5f0c2a9b7d1e4c3a8b6d0f21")]
    pub id: String,
    pub kind: OperationKind,
    pub state: OperationState,
    /// Null for a freeze of every cloud.
    #[schema(required, example = "aws")]
    pub cloud: Option<String>,
    #[schema(required, example = "workers")]
    pub node_group: Option<String>,
    /// Who asked.
    #[schema(example = "autoscaler")]
    pub client: String,
    /// What was asked, in words.
    #[schema(example = "increase by 2")]
    pub summary: String,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    /// The size that the write built on. Null if the group was not read.
    #[schema(required, example = 3)]
    pub previous_target_size: Option<u32>,
    /// The size that the write leads to, or would have. For a partial removal, the size that it reached.
    #[schema(required, example = 5)]
    pub target_size: Option<u32>,
    /// For a removal, what became of each node.
    pub nodes: Vec<NodeResult>,
    /// The ids of the calls that were made to change the cloud.
    pub cloud_request_ids: Vec<String>,
    /// Why it is not `applied`.
    #[schema(required)]
    pub error: Option<OperationError>,
}

/// What a write does. The first four change the cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum OperationKind {
    SetTargetSize,
    Increase,
    DecreaseTarget,
    RemoveNodes,
    Register,
    Unregister,
    SetResourceLimits,
    Freeze,
    Unfreeze,
}

/// `planned` is a dry run. `rejected` changed nothing. `unknown` may have taken effect, and is settled by reading the
/// group. `failed` means that the cloud accepted the write and gave up later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum OperationState {
    Planned,
    Pending,
    Applied,
    Partial,
    Rejected,
    Unknown,
    Failed,
}

/// What became of one node of a removal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NodeResult {
    #[schema(example = "i-0123456789abcdef0")]
    pub id: String,
    pub outcome: NodeOutcome,
}

/// `already-leaving` needed no call and does not lower the target again. `not-removed` is known to be untouched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NodeOutcome {
    Planned,
    Removed,
    Stopped,
    AlreadyLeaving,
    NotRemoved,
    Unknown,
    Failed,
}

/// Why a write was not applied, or not wholly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct OperationError {
    /// As a problem's `code`.
    #[schema(example = "above-max-size")]
    pub code: String,
    pub detail: String,
    /// The cloud's own error code.
    #[schema(required)]
    pub cloud_code: Option<String>,
    #[schema(required)]
    pub cloud_request_id: Option<String>,
}

/// Selects operations. Whatever is absent matches all.
#[derive(Clone, Debug, Default)]
pub struct OperationFilter {
    pub cloud: Option<String>,
    pub node_group: Option<String>,
    pub client: Option<String>,
    pub state: Option<OperationState>,
}

impl Operation {
    pub fn new(kind: OperationKind, client: &str, summary: String, now: DateTime<Utc>) -> Self {
        Self {
            id: new_id("op"),
            kind,
            state: OperationState::Pending,
            cloud: None,
            node_group: None,
            client: client.to_owned(),
            summary,
            created_at: now,
            updated_at: now,
            previous_target_size: None,
            target_size: None,
            nodes: Vec::new(),
            cloud_request_ids: Vec::new(),
            error: None,
        }
    }

    /// Whether the group was already as asked, so that the write needed no call, or would need none.
    pub fn changes_nothing(&self) -> bool {
        matches!(self.state, OperationState::Applied | OperationState::Planned)
            && self.target_size.is_some()
            && self.target_size == self.previous_target_size
            && self.nodes.iter().all(|node| node.outcome == NodeOutcome::AlreadyLeaving)
            && self.cloud_request_ids.is_empty()
    }
}

impl OperationState {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

pub(super) fn new_id(prefix: &str) -> String {
    let mut random = [0; 12];
    getrandom::fill(&mut random).expect("the system has randomness");
    format!("{prefix}-{}", hex::encode(random))
}
