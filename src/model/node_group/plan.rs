//! Decides, from one fresh read, whether a change may be made and which calls make it.
//!
//! A change is allowed or refused as a whole.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::step::size_after;
use super::{Bounds, Fault, Group, Node, NodeRemoval, NodeState, RecentWrites, Step};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// `force` lets the cloud choose nodes to terminate.
    SetTarget {
        target: u32,
        force: bool,
    },
    Increase(u32),
    DecreaseTarget(u32),
    /// Lowers the target as far as no node is lost and the minimum holds, which may be not at all.
    Cancel {
        at_most: u32,
        /// The lowest target that is wanted. It makes a repeat harmless.
        floor: u32,
    },
    Remove {
        ids: Vec<String>,
        /// Without it, the cloud replaces them.
        decrement: bool,
        /// The caller saw them all in service. So one that is missing has left, and one that is
        /// stopped must not be removed.
        seen_in_service: bool,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub enum PlanError {
    /// `max` is absent when nobody has given the group one.
    AboveMax {
        target: u32,
        max: Option<u32>,
    },
    BelowMin {
        target: i64,
        min: u32,
    },
    WouldRemoveNodes {
        target: i64,
        delivered: u32,
    },
    /// This node's weight is unknown, so any lower target may be below what the nodes provide.
    UnknownDelivery(String),
    /// This node's weight is unknown, and so is the size that its removal would leave.
    UnknownDecrement(String),
    /// It shows as leaving, but may not end up terminated.
    MayNotLeave {
        node: String,
        reason: Fault,
    },
    NotMembers(Vec<String>),
    /// It was stopped after the caller chose it.
    Stopped(String),
    SizeChanged {
        expected: u32,
        found: u32,
    },
    /// The cloud does not show an earlier write, and what is safe depends on whether it will.
    Lagging,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Plan {
    pub from: u32,
    pub to: u32,
    /// Empty when the cloud is already as asked.
    pub steps: Vec<Step>,
    pub already_leaving: Vec<String>,
}

impl Plan {
    fn no_change(size: u32) -> Self {
        Self { from: size, to: size, steps: Vec::new(), already_leaving: Vec::new() }
    }
}

/// Everything that a plan depends on.
pub struct PlanInput<'a> {
    /// As the cloud showed it, in a read that began `at`.
    pub group: &'a Arc<Group>,
    pub at: DateTime<Utc>,
    pub recent: &'a RecentWrites,
    pub bounds: Bounds,
    /// The most nodes that one call removes.
    pub removals_per_call: usize,
    /// An earlier read of this same write showed the named nodes to be members, so one that is
    /// missing has left.
    pub members_verified: bool,
    /// This write has removed nodes already. It may go on before the cloud shows that.
    pub has_removed_nodes: bool,
}

/// The nodes that a removal names.
#[derive(Default)]
struct NamedNodes {
    to_remove: Vec<NodeRemoval>,
    already_leaving: Vec<String>,
}

impl PlanInput<'_> {
    pub fn plan(&self, change: &Change, expected: Option<u32>) -> Result<Plan, PlanError> {
        let known = self.recent.correct(self.group, self.at);
        let from = known.target_size;
        // A larger size in the cloud may be from before our shrink, or someone may have put it
        // back. Building on it could undo the shrink, and building on ours could terminate nodes.
        let shows_more = self.group.target_size > from;
        match expected {
            Some(expected) if expected != from => return Err(PlanError::SizeChanged { expected, found: from }),
            Some(_) if shows_more => return Err(PlanError::Lagging),
            _ => {}
        }
        match *change {
            Change::Remove { ref ids, decrement, seen_in_service } => {
                let named = self.classify(&known, ids, decrement, seen_in_service)?;
                self.removal(&known, ids, named)
            }
            Change::Cancel { at_most, floor } => self.cancellation(&known, at_most, floor),
            Change::Increase(_) if shows_more => Err(PlanError::Lagging),
            Change::Increase(delta) => self.growth(from, from.saturating_add(delta)),
            // The larger size may be old, or be waiting for a decrement. If this write or a later one
            // lost its reply, no read could then tell what became of it.
            Change::SetTarget { .. } if shows_more && self.pending_decrement(self.group.target_size) > 0 => {
                Err(PlanError::Lagging)
            }
            Change::SetTarget { target, .. } if target >= from.max(self.group.target_size) => self.growth(from, target),
            Change::SetTarget { target, force } => {
                self.require_sizes_agree(&known)?;
                self.require_max(target)?;
                self.require_min(from, target.into())?;
                if !force {
                    self.require_no_node_lost(&known, target.into())?;
                }
                Ok(self.resize(from, target))
            }
            Change::DecreaseTarget(delta) => {
                self.require_sizes_agree(&known)?;
                let target = i64::from(from) - i64::from(delta);
                self.require_no_node_lost(&known, target)?;
                self.require_min(from, target)?;
                Ok(self.resize(from, from - delta))
            }
        }
    }

    fn growth(&self, from: u32, to: u32) -> Result<Plan, PlanError> {
        if to == from && to == self.group.target_size {
            return Ok(Plan::no_change(from));
        }
        if self.bounds.max.is_none() {
            return Err(PlanError::AboveMax { target: to, max: None });
        }
        self.require_max(to)?;
        Ok(self.resize(from, to))
    }

    fn cancellation(&self, known: &Group, at_most: u32, floor: u32) -> Result<Plan, PlanError> {
        let from = known.target_size;
        let needed = known.delivered().max(self.bounds.min.unwrap_or(0)).max(floor);
        let to = needed.saturating_add(self.pending_decrement(from)).max(from.saturating_sub(at_most));
        if to >= from {
            return Ok(Plan::no_change(from));
        }
        self.require_sizes_agree(known)?;
        self.require_no_node_lost(known, to.into())?;
        Ok(self.resize(from, to))
    }

    fn resize(&self, from: u32, to: u32) -> Plan {
        let pending_decrement = self.pending_decrement(from);
        let step =
            Step { read_size: self.group.target_size, from, to, pending_decrement, nodes: Vec::new(), stops: false };
        Plan { from, to, steps: vec![step], already_leaving: Vec::new() }
    }

    fn removal(&self, known: &Group, ids: &[String], named: NamedNodes) -> Result<Plan, PlanError> {
        let NamedNodes { to_remove, already_leaving } = named;
        if ids.iter().any(|id| self.recent.may_have_woken(id, self.at)) {
            return Err(PlanError::Lagging);
        }
        let from = known.target_size;
        let total_decrement: i64 = to_remove.iter().map(|node| i64::from(node.decrement)).sum();
        if total_decrement > 0 {
            let lags_behind_this_write = self.has_removed_nodes && self.group.target_size > from;
            if !lags_behind_this_write {
                self.require_sizes_agree(known)?;
            }
            if !self.has_removed_nodes && self.recent.may_hide_victims(self.group, self.at) {
                return Err(PlanError::Lagging);
            }
            self.require_min(from, i64::from(from) - total_decrement)?;
        }

        let pending_decrement = self.pending_decrement(from);
        let mut steps = Vec::new();
        let mut size = from;
        for nodes in to_remove.chunks(self.removals_per_call.max(1)) {
            let to = size_after(size, nodes);
            steps.push(Step {
                read_size: self.group.target_size,
                from: size,
                to,
                pending_decrement,
                nodes: nodes.to_vec(),
                stops: known.stops_nodes(),
            });
            size = to;
        }
        Ok(Plan { from, to: size, steps, already_leaving })
    }

    fn classify(
        &self,
        known: &Group,
        ids: &[String],
        decrement: bool,
        seen_in_service: bool,
    ) -> Result<NamedNodes, PlanError> {
        let were_members = seen_in_service || self.members_verified;
        let members: HashMap<&str, &Node> =
            known.nodes.iter().filter_map(|node| Some((node.id.as_deref()?, node))).collect();
        let mut named = NamedNodes::default();
        let mut non_members = Vec::new();
        for id in ids.iter().cloned() {
            match members.get(id.as_str()) {
                Some(node) if !node.is_removed(known.stops_nodes()) => {
                    if seen_in_service && known.is_stopped(node) {
                        return Err(PlanError::Stopped(id));
                    }
                    let lowers_target = decrement && node.is_live();
                    if lowers_target && node.weight_unknown {
                        return Err(PlanError::UnknownDecrement(id));
                    }
                    let decrement = if lowers_target { node.weight } else { 0 };
                    named.to_remove.push(NodeRemoval { id, decrement });
                }
                None if !were_members && !self.recent.was_removed(&id) => non_members.push(id),
                _ => named.already_leaving.push(id),
            }
        }
        if !non_members.is_empty() {
            return Err(PlanError::NotMembers(non_members));
        }
        for node in named.already_leaving.iter().filter_map(|id| members.get(id.as_str())) {
            self.require_certain_to_leave(node)?;
        }
        Ok(named)
    }

    fn pending_decrement(&self, size: u32) -> u32 {
        self.recent.pending_decrement(self.group, size)
    }

    fn require_sizes_agree(&self, known: &Group) -> Result<(), PlanError> {
        if known.target_size == self.group.target_size { Ok(()) } else { Err(PlanError::Lagging) }
    }

    /// A leaving node with an error may run on or return to service, unless we removed it.
    fn require_certain_to_leave(&self, node: &Node) -> Result<(), PlanError> {
        match (&node.id, &node.error) {
            (Some(id), Some(reason)) if node.state == NodeState::Deleting && !self.recent.was_removed(id) => {
                Err(PlanError::MayNotLeave { node: id.clone(), reason: reason.clone() })
            }
            _ => Ok(()),
        }
    }

    fn require_max(&self, target: u32) -> Result<(), PlanError> {
        match self.bounds.max {
            Some(max) if target > max => Err(PlanError::AboveMax { target, max: Some(max) }),
            _ => Ok(()),
        }
    }

    fn require_min(&self, from: u32, target: i64) -> Result<(), PlanError> {
        let target = target - i64::from(self.pending_decrement(from));
        let min = self.bounds.min.unwrap_or(0);
        if target < min.into() { Err(PlanError::BelowMin { target, min }) } else { Ok(()) }
    }

    fn require_no_node_lost(&self, known: &Group, target: i64) -> Result<(), PlanError> {
        // A read that is too old to show a removal is too old to show the node that replaced it.
        if known.nodes != self.group.nodes {
            return Err(PlanError::Lagging);
        }
        known.nodes.iter().try_for_each(|node| self.require_certain_to_leave(node))?;
        if let Some(node) = known.unweighed_node() {
            return Err(PlanError::UnknownDelivery(node.id.clone().unwrap_or_default()));
        }
        let target = target - i64::from(self.pending_decrement(known.target_size));
        let delivered = known.delivered();
        if delivered > 0 && target < delivered.into() {
            return Err(PlanError::WouldRemoveNodes { target, delivered });
        }
        Ok(())
    }
}
