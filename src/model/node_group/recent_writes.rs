//! The gateway's own recent writes to one group, which reads of the cloud may not show yet.
//!
//! Everything is judged by when a read began, not by when it is used. So one rule corrects a slow
//! read, a read of a lagging cloud and a read restored from disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::{Group, NodeRemoval, NodeState, Step};

/// How long, and how many, removed ids are known after the cloud should show them gone.
const REMOVAL_MEMORY: TimeDelta = TimeDelta::hours(2);
const MAX_OLD_REMOVALS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecentWrites {
    last: Option<WrittenSize>,
    /// Sizes that writes replaced, each with the time until which a read may still show it.
    replaced: BTreeMap<u32, DateTime<Utc>>,
    removed: BTreeMap<String, RemovedNode>,
    /// When reads will show which nodes the cloud chose for our last lowering of the size.
    #[serde(rename = "victims_show_by")]
    victims_visible_by: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct WrittenSize {
    size: u32,
    #[serde(rename = "owed")]
    pending_decrement: u32,
    #[serde(rename = "shows_by")]
    visible_by: DateTime<Utc>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct RemovedNode {
    decrement: u32,
    stopped: bool,
    /// It was stopped and the group has grown since, which starts stopped nodes again.
    may_have_woken: bool,
    #[serde(rename = "shows_by")]
    visible_by: DateTime<Utc>,
}

impl RecentWrites {
    /// Records a step that the cloud applied. Every read that begins after `visible_by` shows it.
    pub fn record(&mut self, step: &Step, visible_by: DateTime<Utc>) {
        let mut replaced = vec![step.read_size, step.from];
        // If the step's read lagged, a later read may still show the size that we wrote last.
        if let Some(last) = &self.last
            && self.replaced.contains_key(&step.read_size)
        {
            replaced.push(last.size);
        }
        let mut size = step.from;
        for NodeRemoval { id, decrement } in step.nodes.iter().cloned() {
            replaced.push(size);
            size = size.saturating_sub(decrement);
            let removed = RemovedNode { decrement, stopped: step.stops, may_have_woken: false, visible_by };
            self.removed.insert(id, removed);
        }
        if step.to > step.from {
            for removed in self.removed.values_mut() {
                removed.may_have_woken |= removed.stopped;
            }
        }
        if step.is_resize() && step.to < step.from {
            self.victims_visible_by = Some(visible_by);
        }
        // Replacing a node does not change the size, so what is known of the size stays.
        if step.is_resize() || step.to != step.from {
            self.replaced.extend(replaced.into_iter().map(|size| (size, visible_by)));
            let pending_decrement = step.pending_decrement;
            self.last = Some(WrittenSize { size: step.to, pending_decrement, visible_by });
        }
    }

    /// Forgets what no read begun after `at` needs.
    pub fn prune(&mut self, at: DateTime<Utc>) {
        self.replaced.retain(|_, visible_by| at <= *visible_by);

        let times = self.removed.values().map(|node| node.visible_by);
        let mut old: Vec<_> = times.filter(|visible_by| *visible_by < at).collect();
        old.sort_unstable();
        let mut oldest_kept = at - REMOVAL_MEMORY;
        if let Some(surplus) = old.len().checked_sub(MAX_OLD_REMOVALS) {
            oldest_kept = oldest_kept.max(old[surplus]);
        }
        self.removed.retain(|_, node| node.visible_by >= oldest_kept);
    }

    /// The cloud gave up on removing these. Returns how far they were to lower the target.
    pub fn forget_removals(&mut self, nodes: &[String]) -> u32 {
        let forgotten = nodes.iter().filter_map(|node| self.removed.remove(node));
        forgotten.fold(0, |sum, removed| sum.saturating_add(removed.decrement))
    }

    /// The cloud gave up on a write of `size` that was to be visible by `visible_by`. Does nothing
    /// if a later write has set the size.
    pub fn revert_size(&mut self, size: u32, visible_by: DateTime<Utc>, back_to: u32) {
        if let Some(last) = &mut self.last
            && last.size == size
            && last.visible_by <= visible_by
        {
            last.size = back_to;
        }
    }

    /// When the cloud will show every write recorded here.
    pub fn visible_by(&self) -> Option<DateTime<Utc>> {
        let removals = self.removed.values().map(|node| node.visible_by).max();
        removals.max(self.last.as_ref().map(|last| last.visible_by))
    }

    /// Whether a read that began `at` may show `size` only because it lags.
    pub fn could_be_old(&self, size: u32, at: DateTime<Utc>) -> bool {
        self.replaced.get(&size).is_some_and(|visible_by| at <= *visible_by)
    }

    /// Whether a read that began `at` may show nodes running that the cloud chose to terminate.
    ///
    /// The new size alone does not rule that out: a cloud may choose later, or list its nodes in another call.
    pub fn may_hide_victims(&self, group: &Group, at: DateTime<Utc>) -> bool {
        let has_surplus = group.delivered() > group.target_size;
        Some(at) <= self.victims_visible_by && (has_surplus || self.could_be_old(group.target_size, at))
    }

    /// Our last size if the cloud's could be old. Any other size is someone else's, and wins.
    pub fn size(&self, group: &Group, at: DateTime<Utc>) -> u32 {
        let ours = self.last.as_ref().filter(|_| self.could_be_old(group.target_size, at));
        ours.map_or(group.target_size, |last| last.size)
    }

    /// The group as it must be by now, given a read that began `at`.
    pub fn correct(&self, group: &Arc<Group>, at: DateTime<Utc>) -> Arc<Group> {
        let mut corrected = group.clone();
        let size = self.size(group, at);
        if size != group.target_size {
            Arc::make_mut(&mut corrected).target_size = size;
        }
        for (index, node) in group.nodes.iter().enumerate() {
            let Some(removed) = node.id.as_ref().and_then(|id| self.removed.get(id)) else { continue };
            let may_lag = at <= removed.visible_by && !removed.may_have_woken;
            if may_lag && !node.is_removed(removed.stopped) {
                Arc::make_mut(&mut corrected).nodes[index].state = NodeState::Deleting;
            }
        }
        corrected
    }

    pub fn was_removed(&self, node: &str) -> bool {
        self.removed.contains_key(node)
    }

    /// Whether a read that shows this node running may be from before it was stopped, or from after
    /// it was woken.
    pub fn may_have_woken(&self, node: &str, at: DateTime<Utc>) -> bool {
        self.removed.get(node).is_some_and(|removed| removed.may_have_woken && at <= removed.visible_by)
    }

    /// What `size` has yet to fall by, on a cloud that lowers it only once a removed node is gone.
    /// Taking that for undelivered capacity, or for room above the minimum, would cost a node that
    /// nobody named.
    pub fn pending_decrement(&self, group: &Group, size: u32) -> u32 {
        let settles_at = self.last.as_ref().map_or(size, |last| last.size.saturating_sub(last.pending_decrement));
        size.saturating_sub(settles_at).min(self.still_leaving(group))
    }

    /// The weight of the nodes that we took off the target, and that the group still lists.
    pub(super) fn still_leaving(&self, group: &Group) -> u32 {
        let leaving = group.nodes.iter().filter(|node| node.state == NodeState::Deleting);
        let ours = leaving.filter_map(|node| self.removed.get(node.id.as_ref()?));
        ours.fold(0, |sum, removed| sum.saturating_add(removed.decrement))
    }
}
