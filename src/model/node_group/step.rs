//! One call to the cloud, and what a later read proves about it when its reply is lost.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::{Group, Recent};

/// A group that seems to be missing may only be hidden by a permission that someone will put back.
const MISSING_GROUP_TIMEOUT: TimeDelta = TimeDelta::hours(1);

/// Absolute, so that it can be compared with the cloud whenever and however often.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The size that the cloud showed, which may have been an old one.
    pub seen: u32,
    pub from: u32,
    pub to: u32,
    /// What earlier removals have yet to take off `from`.
    pub owed: u32,
    /// Empty for a resize.
    pub nodes: Vec<Leaving>,
    /// The nodes are stopped, and stay members.
    pub stops: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leaving {
    pub id: String,
    /// How far its removal lowers the target.
    pub decrement: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The read may be too old to show it.
    Open,
    /// This much of it took effect, and the rest did not.
    Applied(Step),
    NotApplied,
    /// Someone else has changed or deleted the group since, which hides what happened.
    Unknowable,
}

impl Step {
    pub fn node_ids(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.id.clone()).collect()
    }

    /// What a read that began `at` proves. Until `shows_by`, it can prove only that the step was applied.
    pub fn judge(&self, group: Option<&Group>, recent: &Recent, at: DateTime<Utc>, shows_by: DateTime<Utc>) -> Verdict {
        match group {
            Some(group) if self.nodes.is_empty() => self.judge_resize(group, recent, at, at > shows_by),
            Some(group) => self.judge_removal(group, at > shows_by),
            None if at > shows_by + MISSING_GROUP_TIMEOUT => Verdict::Unknowable,
            None => Verdict::Open,
        }
    }

    fn judge_resize(&self, group: &Group, recent: &Recent, at: DateTime<Utc>, is_final: bool) -> Verdict {
        let size = group.target_size;
        // Decrements that earlier removals owed may have landed since, on either size.
        let landed = self.owed.saturating_sub(recent.still_leaving(group));
        let follows_from = |start: u32| (start.saturating_sub(landed)..=start).contains(&size);
        let (if_applied, if_not) = (follows_from(self.to), follows_from(self.from) || follows_from(self.seen));
        match (if_applied, if_not) {
            // A size that the group had before proves nothing while reads may lag.
            (true, false) if is_final || !recent.could_be_old(size, at) => Verdict::Applied(self.clone()),
            _ if !is_final => Verdict::Open,
            (true, true) if landed == 0 => Verdict::Applied(self.clone()),
            (false, true) => Verdict::NotApplied,
            _ => Verdict::Unknowable,
        }
    }

    fn judge_removal(&self, group: &Group, is_final: bool) -> Verdict {
        let has_left = |node: &&Leaving| group.node(&node.id).is_none_or(|node| node.is_removed(self.stops));
        let mut nodes: Vec<Leaving> = self.nodes.iter().filter(has_left).cloned().collect();
        if nodes.len() < self.nodes.len() && !is_final {
            return Verdict::Open;
        }
        if nodes.is_empty() {
            return Verdict::NotApplied;
        }
        // A read that no longer lists a node shows its decrement too. If there is none, the node died by itself.
        let mut fallen = self.from.saturating_sub(group.target_size);
        for node in nodes.iter_mut().filter(|node| group.node(&node.id).is_none()) {
            node.decrement = if node.decrement <= fallen { node.decrement } else { 0 };
            fallen -= node.decrement;
        }
        Verdict::Applied(Self { to: lowered(self.from, &nodes), nodes, ..self.clone() })
    }
}

pub fn lowered(size: u32, by: &[Leaving]) -> u32 {
    by.iter().fold(size, |size, node| size.saturating_sub(node.decrement))
}
