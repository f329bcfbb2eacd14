//! What is left to find out about a write. It is stored, so that a restart picks it up.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{NodeOutcome, Operation, OperationState};
use crate::model::node_group::{Group, RecentWrites, Step, Verdict};

/// A write as it is stored: what callers see of it, and what is left to find out.
#[derive(Clone, Debug)]
pub struct WriteRecord {
    pub operation: Operation,
    pub tracking: Tracking,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracking {
    /// While there is one, the group takes no other write.
    #[serde(rename = "doubt")]
    pub unconfirmed: Option<UnconfirmedCall>,
    pub follow_ups: Vec<FollowUp>,
    /// The size after the last step that is known to be applied.
    pub reached: Option<u32>,
    /// When to ask about the follow-ups again.
    #[serde(skip)]
    pub follow_at: Option<DateTime<Utc>>,
}

/// A call in doubt: it may or may not have taken effect. It is recorded before it is sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnconfirmedCall {
    pub step: Step,
    /// If it did, every read that begins after this shows so.
    #[serde(rename = "shows_by")]
    pub visible_by: DateTime<Utc>,
}

/// Work that the cloud accepted and may yet give up on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FollowUp {
    pub id: String,
    /// Empty for a resize.
    pub nodes: Vec<String>,
}

impl UnconfirmedCall {
    /// What a read that began `at`, and found `group` or none, proves about it.
    pub fn judge(&self, group: Option<&Group>, at: DateTime<Utc>, recent: &RecentWrites) -> Verdict {
        Verdict::of(&self.step, self.visible_by, group, at, recent)
    }
}

impl Tracking {
    pub fn is_finished(&self) -> bool {
        self.unconfirmed.is_none() && self.follow_ups.is_empty()
    }
}

impl WriteRecord {
    pub fn mark(&mut self, nodes: &[String], outcome: NodeOutcome) {
        let named = self.operation.nodes.iter_mut().filter(|node| nodes.contains(&node.id));
        named.for_each(|node| node.outcome = outcome);
    }

    fn has(&self, outcome: NodeOutcome) -> bool {
        self.operation.nodes.iter().any(|node| node.outcome == outcome)
    }

    pub fn has_removed_any(&self) -> bool {
        self.has(NodeOutcome::Removed) || self.has(NodeOutcome::Stopped)
    }

    /// Records that the unconfirmed call changed nothing.
    pub fn clear_unconfirmed(&mut self) {
        if let Some(call) = self.tracking.unconfirmed.take() {
            self.mark(&call.step.node_ids(), NodeOutcome::NotRemoved);
        }
    }

    /// Records that `step`, which is all or part of the unconfirmed call, took effect.
    pub fn confirm(&mut self, step: &Step) {
        let asked = self.tracking.unconfirmed.as_ref().map(|call| call.step.nodes.clone()).unwrap_or_default();
        self.clear_unconfirmed();
        let outcome = if step.stops { NodeOutcome::Stopped } else { NodeOutcome::Removed };
        self.mark(&step.node_ids(), outcome);
        // A node that left without the decrement that the call asked for left for another reason.
        let left_anyway = step.nodes.iter().filter(|node| !asked.contains(node));
        let left_anyway: Vec<_> = left_anyway.map(|node| node.id.clone()).collect();
        self.mark(&left_anyway, NodeOutcome::AlreadyLeaving);
        self.tracking.reached = Some(step.to);
    }

    /// Whether any of its calls is known to have taken effect.
    pub fn has_applied_any(&self) -> bool {
        self.tracking.reached.is_some()
    }

    /// Its state if no further call is made.
    pub fn state_so_far(&self) -> OperationState {
        if self.tracking.unconfirmed.is_some() {
            OperationState::Unknown
        } else if self.has_applied_any() && !self.has(NodeOutcome::NotRemoved) {
            OperationState::Applied
        } else if self.has_removed_any() {
            OperationState::Partial
        } else {
            OperationState::Rejected
        }
    }
}
