//! The parts of a group that the wire formats show: its nodes, its size and its activities.

use std::collections::VecDeque;

use serde::Serialize;

use super::spec::NodeState;
use crate::sim::world::Time;

#[derive(Clone, Debug, Serialize)]
pub struct Node {
    pub id: String,
    pub state: NodeState,
    pub zone: &'static str,
    /// The group's when the node was launched.
    pub instance_type: String,
    pub protected: bool,
    /// Shown in place of the provider's word for `state`.
    pub wire_state: Option<String>,
    pub added_at: Time,
    #[serde(skip)]
    pub(super) due: Option<Time>,
    /// The group's size falls when this node is gone.
    #[serde(skip)]
    pub(super) owes_decrement: bool,
    /// OCI: its deletion failed, and the pool's next update terminates it.
    #[serde(skip)]
    pub(super) is_marked: bool,
}

impl Node {
    pub(super) fn running(id: String, zone: &'static str, instance_type: &str, added_at: Time) -> Self {
        Self {
            id,
            state: NodeState::Running,
            zone,
            instance_type: instance_type.to_owned(),
            protected: false,
            wire_state: None,
            added_at,
            due: None,
            owes_decrement: false,
            is_marked: false,
        }
    }

    pub fn is_active(&self) -> bool {
        matches!(self.state, NodeState::Creating | NodeState::Running)
    }
}

/// The part of a group that reads may show late.
#[derive(Clone, Default)]
pub struct View {
    pub desired: u32,
    pub nodes: Vec<Node>,
    pub deleted: VecDeque<Node>,
    /// How many nodes failed to launch, and why.
    pub failed: Option<(u32, String)>,
    pub size_changes: u64,
    pub changes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ActivityKind {
    Launch,
    Resize,
    Remove,
    Stop,
}

/// A scaling activity, or a work request on OCI.
#[derive(Clone)]
pub struct Activity {
    pub serial: u64,
    pub kind: ActivityKind,
    pub nodes: Vec<String>,
    pub started: Time,
    pub ends: Time,
    pub error: Option<String>,
}

impl Activity {
    /// Chooses among the provider's words for running, successful and failed.
    pub fn status(&self, now: Time, [running, successful, failed]: [&'static str; 3]) -> &'static str {
        match (self.ends <= now, &self.error) {
            (false, _) => running,
            (true, None) => successful,
            (true, Some(_)) => failed,
        }
    }

    pub fn failure(&self, now: Time) -> Option<&str> {
        self.error.as_deref().filter(|_| self.ends <= now)
    }
}
