//! The writes that arrive over the wire. Each provider words the objections in its own way.

use super::group::Group;
use super::records::{Activity, ActivityKind};
use super::spec::{GroupSwitches, NodeState, Provider, RemovalCause, RepeatedRemoval, Write};
use crate::sim::ec2::Fleet;
use crate::sim::world::{Time, later};

/// A group, with all that a write to it needs.
pub struct Writer<'a> {
    pub group: &'a mut Group,
    pub switches: &'a GroupSwitches,
    pub(super) fleet: &'a mut Fleet,
    pub(super) now: Time,
    pub(super) request_id: &'a str,
}

pub enum Objection {
    Busy,
    NotMember(String),
    AlreadyLeaving(String),
    BelowMinimum,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removing {
    AndShrink,
    AndReplace,
    ByStopping,
}

impl Writer<'_> {
    pub fn is_busy(&self) -> bool {
        self.group.spec.busy || (self.switches.busy_while_scaling && self.group.is_scaling())
    }

    /// The caller has checked the bounds.
    pub fn resize(&mut self, desired: u32) {
        let desired_before = std::mem::replace(&mut self.group.spec.desired, desired);
        self.record(None, desired_before, desired);
        while let Some(marked) = self.group.live.nodes.iter().position(|node| node.is_marked) {
            self.group.dismiss(marked, RemovalCause::Named, self.now, self.fleet);
        }
        self.settle();
    }

    /// A resize that is followed by a work request.
    pub fn resize_with_activity(&mut self, desired: u32) -> Activity {
        let error = self.group.spec.late_failure.clone();
        let grows = error.is_none() && desired > self.group.spec.desired;
        let delay = if grows { self.group.spec.launch_delay } else { self.group.spec.terminate_delay };
        if error.is_none() {
            self.resize(desired);
        }
        self.group.begin(ActivityKind::Resize, Vec::new(), self.now, later(self.now, delay), error)
    }

    pub fn remove(&mut self, ids: &[&str], how: Removing) -> Result<Activity, Objection> {
        let mut members = Vec::new();
        let mut stranger = None;
        for &id in ids {
            match self.group.live.nodes.iter().position(|node| node.id == id) {
                Some(index) if members.contains(&index) => {}
                Some(index) => members.push(index),
                None => stranger = Some(Objection::NotMember(id.to_owned())),
            }
        }
        if let Some(objection) = stranger.take_if(|_| members.is_empty() || !self.switches.partial_batches) {
            return Err(objection);
        }
        self.check_removal(&members, how)?;
        let error = self.group.spec.late_failure.clone();
        let nodes = members.iter().map(|&index| self.group.live.nodes[index].id.clone()).collect();
        if error.is_none() {
            members.into_iter().for_each(|index| self.remove_one(index, how));
            self.settle();
        } else if self.group.provider == Provider::Oci {
            members.into_iter().for_each(|index| self.group.live.nodes[index].is_marked = true);
        }
        let kind = if how == Removing::ByStopping { ActivityKind::Stop } else { ActivityKind::Remove };
        let activity = self.group.begin(kind, nodes, self.now, later(self.now, self.group.spec.terminate_delay), error);
        stranger.map_or(Ok(activity), Err)
    }

    fn check_removal(&self, members: &[usize], how: Removing) -> Result<(), Objection> {
        let group = &*self.group;
        if self.is_busy() {
            return Err(Objection::Busy);
        }
        if self.switches.repeated_removal == RepeatedRemoval::Refused
            && let Some(&index) = members.iter().find(|&&index| self.is_repeat(index, how))
        {
            return Err(Objection::AlreadyLeaving(group.live.nodes[index].id.clone()));
        }
        let decrements = members.iter().filter(|&&index| self.decrements(index, how)).count() as u32;
        let remaining = group.spec.desired.saturating_sub(decrements * group.weight());
        let is_bounded = group.provider != Provider::Oci && !group.spec.disabled;
        if is_bounded && decrements > 0 && (remaining < group.spec.min_size || group.spec.desired == 0) {
            return Err(Objection::BelowMinimum);
        }
        Ok(())
    }

    fn is_repeat(&self, index: usize, how: Removing) -> bool {
        match self.group.live.nodes[index].state {
            NodeState::Deleting | NodeState::Stopping => true,
            NodeState::Stopped => how == Removing::ByStopping,
            NodeState::Creating | NodeState::Running | NodeState::Retained => false,
        }
    }

    fn decrements(&self, index: usize, how: Removing) -> bool {
        let again = self.is_repeat(index, how) && self.switches.repeated_removal == RepeatedRemoval::DecrementsAgain;
        let node = &self.group.live.nodes[index];
        how != Removing::AndReplace && (again || node.is_active() || node.state == NodeState::Retained)
    }

    fn remove_one(&mut self, index: usize, how: Removing) {
        let (is_repeat, decrements) = (self.is_repeat(index, how), self.decrements(index, how));
        if is_repeat && !decrements {
            return;
        }
        let before = self.group.spec.desired;
        let after = before.saturating_sub(u32::from(decrements) * self.group.weight());
        if !is_repeat {
            let cause = if how == Removing::ByStopping { RemovalCause::Stopped } else { RemovalCause::Named };
            self.group.dismiss(index, cause, self.now, self.fleet);
        }
        if self.switches.late_decrement && !is_repeat {
            self.group.live.nodes[index].owes_decrement = decrements;
        } else {
            self.group.spec.desired = after;
        }
        self.record(Some(self.group.live.nodes[index].id.clone()), before, after);
    }

    fn record(&mut self, node: Option<String>, desired_before: u32, desired_after: u32) {
        self.group.record(Write { node, desired_before, desired_after, request_id: self.request_id.to_owned() });
    }

    fn settle(&mut self) {
        self.group.gave_up = false;
        self.group.settle(self.now, self.fleet);
    }
}
