//! Tells whoever caches instances which nodes have changed, or may have.

use std::collections::HashMap;

use super::catalog::{Event, Listener};
use crate::model::node_group::{Change, Group, NodeState, Step};

/// Is given the ids of their instances.
pub type OnNodesChanged = Box<dyn Fn(&[&str]) + Send + Sync>;

pub struct ChangedNodes(OnNodesChanged);

impl ChangedNodes {
    pub fn new(on_nodes_changed: OnNodesChanged) -> Self {
        Self(on_nodes_changed)
    }

    /// After a call that was applied, or may have been.
    pub fn report_call(&self, group: &Group, change: &Change, step: &Step) {
        let is_forced_shrink = matches!(change, Change::SetTarget { force: true, .. }) && step.to < step.from;
        let ids: Vec<&str> = if is_forced_shrink {
            // The cloud chooses which nodes to terminate, so it may be any.
            group.instance_ids().collect()
        } else {
            step.nodes.iter().map(|node| node.id.as_str()).collect()
        };
        self.report(&ids);
    }

    /// The nodes that have come, gone or changed state between two reads.
    fn report_difference(&self, before: &Group, after: Option<&Group>) {
        if after.is_some_and(|after| after.nodes == before.nodes) {
            return;
        }
        let mut earlier: HashMap<&str, NodeState> = states_of(before).collect();
        let mut ids = Vec::new();
        for (id, state) in after.into_iter().flat_map(states_of) {
            if earlier.remove(id) != Some(state) {
                ids.push(id);
            }
        }
        ids.extend(earlier.into_keys());
        self.report(&ids);
    }

    fn report(&self, ids: &[&str]) {
        if !ids.is_empty() {
            (self.0)(ids);
        }
    }
}

impl Listener for ChangedNodes {
    fn notify(&self, event: Event) {
        if let Event::Read(_, change) = event
            && let Some(before) = &change.before
        {
            self.report_difference(before, change.after.as_ref().map(|read| &*read.group));
        }
    }
}

fn states_of(group: &Group) -> impl Iterator<Item = (&str, NodeState)> {
    group.nodes.iter().filter_map(|node| Some((node.id.as_deref()?, node.state)))
}
