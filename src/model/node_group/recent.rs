//! The gateway's own recent writes to one group, which reads of the cloud may not show yet.
//!
//! Everything is judged by when a read began, not by when it is used, so the same rule corrects a read that was slow
//! to land, a read of a lagging cloud and a read restored from disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::{Group, NodeState, Step};

/// How long, and how many, removed ids are known after the cloud should show them gone.
const REMOVAL_MEMORY: TimeDelta = TimeDelta::hours(2);
const MAX_OLD_REMOVALS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recent {
    last: Option<Last>,
    /// Sizes that writes replaced, each with the time until which a read may still show it.
    replaced: BTreeMap<u32, DateTime<Utc>>,
    removed: BTreeMap<String, Removed>,
    /// When reads will show which nodes the cloud chose for our last lowering of the size.
    victims_show_by: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Last {
    size: u32,
    owed: u32,
    shows_by: DateTime<Utc>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Removed {
    decrement: u32,
    stopped: bool,
    /// It was stopped and the group has grown since, which starts stopped nodes again.
    may_have_woken: bool,
    shows_by: DateTime<Utc>,
}

impl Recent {
    /// Takes note of a step that the cloud applied, and that every read begun after `shows_by` will show.
    pub fn note(&mut self, step: &Step, shows_by: DateTime<Utc>) {
        let unsure = self.last.as_ref().filter(|last| self.replaced.contains_key(&step.seen) && last.size != step.seen);
        let mut replaced = vec![step.seen, step.from];
        replaced.extend(unsure.map(|last| last.size));
        let mut size = step.from;
        for node in &step.nodes {
            replaced.push(size);
            size = size.saturating_sub(node.decrement);
            let removed = Removed { decrement: node.decrement, stopped: step.stops, may_have_woken: false, shows_by };
            self.removed.insert(node.id.clone(), removed);
        }
        if step.to > step.from {
            self.removed.values_mut().for_each(|removed| removed.may_have_woken |= removed.stopped);
        }
        if step.nodes.is_empty() && step.to < step.from {
            self.victims_show_by = Some(shows_by);
        }
        // A replacement leaves the size, and any doubt about it, as it was.
        if step.nodes.is_empty() || step.to != step.from {
            self.replaced.extend(replaced.into_iter().map(|size| (size, shows_by)));
            self.last = Some(Last { size: step.to, owed: step.owed, shows_by });
        }
    }

    /// Forgets what no read begun after `at` needs.
    pub fn prune(&mut self, at: DateTime<Utc>) {
        self.replaced.retain(|_, shows_by| at <= *shows_by);
        let mut old: Vec<_> = self.removed.values().map(|it| it.shows_by).filter(|shows_by| *shows_by < at).collect();
        old.sort_unstable();
        let surplus = old.len().checked_sub(MAX_OLD_REMOVALS).map(|surplus| old[surplus]);
        let oldest = surplus.unwrap_or(DateTime::<Utc>::MIN_UTC).max(at - REMOVAL_MEMORY);
        self.removed.retain(|_, removed| removed.shows_by >= oldest);
    }

    /// The cloud gave up on removing these. Returns how far they were to lower the target.
    pub fn forget_removals(&mut self, nodes: &[String]) -> u32 {
        let forgotten = nodes.iter().filter_map(|node| self.removed.remove(node));
        forgotten.fold(0, |sum, removed| sum.saturating_add(removed.decrement))
    }

    /// The cloud gave up on a write of `size` that was to show by `shows_by`. A later write stands.
    pub fn take_back(&mut self, size: u32, shows_by: DateTime<Utc>, back_to: u32) {
        if let Some(last) = self.last.as_mut().filter(|last| last.size == size && last.shows_by <= shows_by) {
            last.size = back_to;
        }
    }

    /// When the cloud will show every write noted here.
    pub fn shows_by(&self) -> Option<DateTime<Utc>> {
        self.removed.values().map(|it| it.shows_by).chain(self.last.as_ref().map(|last| last.shows_by)).max()
    }

    pub fn could_be_old(&self, size: u32, at: DateTime<Utc>) -> bool {
        self.replaced.get(&size).is_some_and(|shows_by| at <= *shows_by)
    }

    /// Whether a read that began `at` may list nodes as running that the cloud has since chosen to terminate.
    pub fn may_hide_victims(&self, group: &Group, at: DateTime<Utc>) -> bool {
        Some(at) <= self.victims_show_by && self.could_be_old(group.target_size, at)
    }

    /// Our last size if the cloud's could be an old one. Any other size is someone else's, and wins.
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
            let removed = node.id.as_ref().and_then(|id| self.removed.get(id));
            if removed.is_some_and(|it| at <= it.shows_by && !it.may_have_woken && !node.is_removed(it.stopped)) {
                Arc::make_mut(&mut corrected).nodes[index].state = NodeState::Deleting;
            }
        }
        corrected
    }

    pub fn was_removed(&self, node: &str) -> bool {
        self.removed.contains_key(node)
    }

    /// Whether a read that shows this node running may be from before it was stopped, or from after it was woken.
    pub fn is_unsure_of(&self, node: &str, at: DateTime<Utc>) -> bool {
        self.removed.get(node).is_some_and(|removed| removed.may_have_woken && at <= removed.shows_by)
    }

    /// What `size` has yet to fall by, on a cloud that lowers it only once a removed node is gone. Taking that for
    /// undelivered capacity, or for room above the minimum, would cost a node that nobody named.
    pub fn owed(&self, group: &Group, size: u32) -> u32 {
        let settles_at = self.last.as_ref().map_or(size, |last| last.size.saturating_sub(last.owed));
        size.saturating_sub(settles_at).min(self.still_leaving(group))
    }

    /// The weight of the nodes that our removals took off the target, and that the group still lists.
    pub(super) fn still_leaving(&self, group: &Group) -> u32 {
        let leaving = group.nodes.iter().filter(|node| node.state == NodeState::Deleting);
        let ours = leaving.filter_map(|node| self.removed.get(node.id.as_ref()?));
        ours.fold(0, |sum, removed| sum.saturating_add(removed.decrement))
    }
}
