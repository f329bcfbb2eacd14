//! What is left to find out about a write. It is stored with the operation, so a restart picks it up.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{NodeOutcome, Operation, OperationState};
use crate::model::node_group::Step;

#[derive(Clone, Debug)]
pub struct Tracked {
    pub operation: Operation,
    pub tracking: Tracking,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracking {
    /// While there is one, the group takes no other write.
    pub doubt: Option<Doubt>,
    pub follow_ups: Vec<FollowUp>,
    /// The size after the last step that is known to be applied.
    pub reached: Option<u32>,
    /// When to ask about the follow-ups again.
    #[serde(skip)]
    pub follow_at: Option<DateTime<Utc>>,
}

/// A call that may or may not have taken effect. It is recorded before it is sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Doubt {
    pub step: Step,
    /// If it did, every read that begins after this shows so.
    pub shows_by: DateTime<Utc>,
}

/// Work that the cloud accepted and may yet give up on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FollowUp {
    pub id: String,
    /// Empty for a resize.
    pub nodes: Vec<String>,
}

impl Tracking {
    pub fn is_finished(&self) -> bool {
        self.doubt.is_none() && self.follow_ups.is_empty()
    }
}

impl Tracked {
    pub fn mark(&mut self, nodes: &[String], outcome: NodeOutcome) {
        let named = self.operation.nodes.iter_mut().filter(|node| nodes.contains(&node.id));
        named.for_each(|node| node.outcome = outcome);
    }

    pub fn has(&self, outcome: NodeOutcome) -> bool {
        self.operation.nodes.iter().any(|node| node.outcome == outcome)
    }

    pub fn has_removed_any(&self) -> bool {
        self.has(NodeOutcome::Removed) || self.has(NodeOutcome::Stopped)
    }

    /// Ends the doubt: the call changed nothing, but for what is then passed to [`Self::applied`].
    pub fn end_doubt(&mut self) {
        if let Some(doubt) = self.tracking.doubt.take() {
            self.mark(&doubt.step.node_ids(), NodeOutcome::NotRemoved);
        }
    }

    pub fn applied(&mut self, step: &Step) {
        let intended = self.tracking.doubt.as_ref().map(|doubt| doubt.step.nodes.clone()).unwrap_or_default();
        // Those that left without the decrement that the call asked for did not leave because of it.
        let died = step.nodes.iter().filter(|node| !intended.contains(node)).map(|node| node.id.clone());
        self.end_doubt();
        self.mark(&step.node_ids(), if step.stops { NodeOutcome::Stopped } else { NodeOutcome::Removed });
        self.mark(&died.collect::<Vec<_>>(), NodeOutcome::AlreadyLeaving);
        self.tracking.reached = Some(step.to);
    }

    /// How it stands if no further call is made.
    pub fn state_so_far(&self) -> OperationState {
        if self.tracking.doubt.is_some() {
            OperationState::Unknown
        } else if self.tracking.reached.is_some() && !self.has(NodeOutcome::NotRemoved) {
            OperationState::Applied
        } else if self.has_removed_any() {
            OperationState::Partial
        } else {
            OperationState::Rejected
        }
    }
}
