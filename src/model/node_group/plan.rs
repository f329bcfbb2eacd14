//! Decides, from one fresh read, whether a change may be made and which calls make it. It is allowed or refused whole.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::step::lowered;
use super::{Bounds, Fault, Group, Leaving, Node, NodeState, Recent, Step};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// `force` lets the cloud choose nodes to terminate.
    SetTarget {
        target: u32,
        force: bool,
    },
    Increase(u32),
    DecreaseTarget(u32),
    /// Without `decrement`, the cloud replaces them.
    Remove {
        ids: Vec<String>,
        decrement: bool,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub enum Objection {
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

pub struct Situation<'a> {
    /// As the cloud showed it, in a read that began `at`.
    pub group: &'a Arc<Group>,
    pub at: DateTime<Utc>,
    pub recent: &'a Recent,
    pub bounds: Bounds,
    /// The most nodes that one call removes.
    pub removals_per_call: usize,
    /// An earlier read of this same write showed the named nodes to be members, so one that is missing has left.
    pub members_verified: bool,
    /// This same write has removed nodes already, which the cloud need not show before it removes more.
    pub under_way: bool,
}

impl Situation<'_> {
    pub fn plan(&self, change: &Change, expected: Option<u32>) -> Result<Plan, Objection> {
        let known = self.recent.correct(self.group, self.at);
        let from = known.target_size;
        // The cloud's may be from before our shrink, or someone may have put it back. Building on it could undo the
        // shrink, and building on ours could have the cloud terminate nodes.
        let shows_more = self.group.target_size > from;
        match expected {
            Some(expected) if expected != from => return Err(Objection::SizeChanged { expected, found: from }),
            Some(_) if shows_more => return Err(Objection::Lagging),
            _ => {}
        }
        match *change {
            Change::Remove { ref ids, decrement } => self.removal(&known, ids, decrement),
            Change::Increase(_) if shows_more => Err(Objection::Lagging),
            Change::Increase(delta) => self.growth(from, from.saturating_add(delta)),
            Change::SetTarget { target, .. } if target >= from.max(self.group.target_size) => self.growth(from, target),
            Change::SetTarget { target, force } => {
                self.require_agreement(&known)?;
                self.require_max(target)?;
                self.require_min(from, target.into())?;
                if !force {
                    self.require_room(&known, target.into())?;
                }
                Ok(self.resize(from, target))
            }
            Change::DecreaseTarget(delta) => {
                self.require_agreement(&known)?;
                let target = i64::from(from) - i64::from(delta);
                self.require_room(&known, target)?;
                self.require_min(from, target)?;
                Ok(self.resize(from, from - delta))
            }
        }
    }

    fn growth(&self, from: u32, to: u32) -> Result<Plan, Objection> {
        if to == from && to == self.group.target_size {
            return Ok(Plan { from, to, steps: Vec::new(), already_leaving: Vec::new() });
        }
        if self.bounds.max.is_none() {
            return Err(Objection::AboveMax { target: to, max: None });
        }
        self.require_max(to)?;
        Ok(self.resize(from, to))
    }

    fn resize(&self, from: u32, to: u32) -> Plan {
        let seen = self.group.target_size;
        let step = Step { seen, from, to, owed: self.owed(from.max(seen)), nodes: Vec::new(), stops: false };
        Plan { from, to, steps: vec![step], already_leaving: Vec::new() }
    }

    fn removal(&self, known: &Group, ids: &[String], decrement: bool) -> Result<Plan, Objection> {
        let members: HashMap<&str, &Node> =
            known.nodes.iter().filter_map(|node| Some((node.id.as_deref()?, node))).collect();
        let stops = known.stops_nodes();
        let (mut leaving, mut already_leaving, mut strangers) = (Vec::new(), Vec::new(), Vec::new());
        for id in ids.iter().cloned() {
            match members.get(id.as_str()) {
                Some(node) if decrement && node.is_live() && node.weight_unknown => {
                    return Err(Objection::UnknownDecrement(id));
                }
                Some(node) if !node.is_removed(stops) => {
                    leaving.push(Leaving { id, decrement: if decrement && node.is_live() { node.weight } else { 0 } });
                }
                None if !self.members_verified && !self.recent.was_removed(&id) => strangers.push(id),
                _ => already_leaving.push(id),
            }
        }
        if !strangers.is_empty() {
            return Err(Objection::NotMembers(strangers));
        }
        for node in already_leaving.iter().filter_map(|id| members.get(id.as_str())) {
            self.require_sure_course(node)?;
        }
        if ids.iter().any(|id| self.recent.is_unsure_of(id, self.at)) {
            return Err(Objection::Lagging);
        }
        let (from, to) = (known.target_size, lowered(known.target_size, &leaving));
        let fall: i64 = leaving.iter().map(|node| i64::from(node.decrement)).sum();
        if fall > 0 {
            if !(self.under_way && self.group.target_size > from) {
                self.require_agreement(known)?;
            }
            if !self.under_way && self.recent.may_hide_victims(self.group, self.at) {
                return Err(Objection::Lagging);
            }
            self.require_min(from, i64::from(from) - fall)?;
        }
        let (mut size, seen, owed) = (from, self.group.target_size, self.owed(from));
        let steps = leaving.chunks(self.removals_per_call.max(1)).map(|nodes| {
            let from = size;
            size = lowered(from, nodes);
            Step { seen, from, to: size, owed, nodes: nodes.to_vec(), stops }
        });
        Ok(Plan { from, to, steps: steps.collect(), already_leaving })
    }

    fn owed(&self, size: u32) -> u32 {
        self.recent.owed(self.group, size)
    }

    fn require_agreement(&self, known: &Group) -> Result<(), Objection> {
        if known.target_size == self.group.target_size { Ok(()) } else { Err(Objection::Lagging) }
    }

    /// A leaving node with an error may run on or return to service, unless it was we who removed it.
    fn require_sure_course(&self, node: &Node) -> Result<(), Objection> {
        match (&node.id, &node.error) {
            (Some(id), Some(reason)) if node.state == NodeState::Deleting && !self.recent.was_removed(id) => {
                Err(Objection::MayNotLeave { node: id.clone(), reason: reason.clone() })
            }
            _ => Ok(()),
        }
    }

    fn require_max(&self, target: u32) -> Result<(), Objection> {
        match self.bounds.max {
            Some(max) if target > max => Err(Objection::AboveMax { target, max: Some(max) }),
            _ => Ok(()),
        }
    }

    fn require_min(&self, from: u32, target: i64) -> Result<(), Objection> {
        let (target, min) = (target - i64::from(self.owed(from)), self.bounds.min.unwrap_or(0));
        if target < min.into() { Err(Objection::BelowMin { target, min }) } else { Ok(()) }
    }

    fn require_room(&self, known: &Group, target: i64) -> Result<(), Objection> {
        // A read that is too old to show a removal is too old to show the node that replaced it.
        if known.nodes != self.group.nodes {
            return Err(Objection::Lagging);
        }
        known.nodes.iter().try_for_each(|node| self.require_sure_course(node))?;
        if let Some(node) = known.unweighed_node() {
            return Err(Objection::UnknownDelivery(node.id.clone().unwrap_or_default()));
        }
        let (target, delivered) = (target - i64::from(self.owed(known.target_size)), known.delivered());
        if delivered > 0 && target < delivered.into() {
            return Err(Objection::WouldRemoveNodes { target, delivered });
        }
        Ok(())
    }
}
