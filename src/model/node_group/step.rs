//! One call to the cloud, and what a later read proves about it when its reply is lost.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Group, Recent};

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
        let is_final = at > shows_by;
        let Some(group) = group else { return if is_final { Verdict::Unknowable } else { Verdict::Open } };
        if self.nodes.is_empty() {
            let size = group.target_size;
            // A size that the group had before proves nothing while reads may lag.
            let is_new = size != self.seen && !recent.could_be_old(size, at);
            return match (size == self.to, is_final) {
                (true, _) if is_final || is_new => Verdict::Applied(self.clone()),
                (_, false) => Verdict::Open,
                _ if size == self.from || size == self.seen => Verdict::NotApplied,
                _ => Verdict::Unknowable,
            };
        }
        let has_left = |node: &&Leaving| group.node(&node.id).is_none_or(|node| node.is_removed(self.stops));
        let nodes: Vec<Leaving> = self.nodes.iter().filter(has_left).cloned().collect();
        if nodes.len() < self.nodes.len() && !is_final {
            Verdict::Open
        } else if nodes.is_empty() {
            Verdict::NotApplied
        } else {
            Verdict::Applied(Self { to: lowered(self.from, &nodes), nodes, ..self.clone() })
        }
    }
}

pub fn lowered(size: u32, by: &[Leaving]) -> u32 {
    by.iter().fold(size, |size, node| size.saturating_sub(node.decrement))
}
