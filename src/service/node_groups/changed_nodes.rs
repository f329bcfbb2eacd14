//! Tells whoever caches instances which nodes have changed, or may have.

use std::collections::HashMap;

use super::NodeGroups;
use crate::model::node_group::{Change, Group, NodeState, Step};

/// Is given the ids of their instances.
pub type OnNodesChanged = Box<dyn Fn(&[&str]) + Send + Sync>;

impl NodeGroups {
    /// After a call that was applied, or may have been.
    pub(super) fn report_written(&self, group: &Group, change: &Change, step: &Step) {
        // The cloud picks the victims of a forced shrink, so it may be any node.
        let ids: Vec<&str> = if matches!(change, Change::SetTarget { force: true, .. }) && step.to < step.from {
            group.nodes.iter().filter_map(|node| node.id.as_deref()).collect()
        } else {
            step.nodes.iter().map(|node| node.id.as_str()).collect()
        };
        self.report(&ids);
    }

    /// The nodes that have come, gone or changed state between two reads. There is no `after` of a deleted group.
    pub(super) fn report_read(&self, before: &Group, after: Option<&Group>) {
        if after.is_some_and(|after| after.nodes == before.nodes) {
            return;
        }
        let mut states: HashMap<&str, NodeState> = states_of(before).collect();
        let mut ids = Vec::new();
        for (id, state) in after.into_iter().flat_map(states_of) {
            if states.remove(id) != Some(state) {
                ids.push(id);
            }
        }
        ids.extend(states.into_keys());
        self.report(&ids);
    }

    fn report(&self, ids: &[&str]) {
        if !ids.is_empty() {
            (self.on_nodes_changed)(ids);
        }
    }
}

fn states_of(group: &Group) -> impl Iterator<Item = (&str, NodeState)> {
    group.nodes.iter().filter_map(|node| Some((node.id.as_deref()?, node.state)))
}
