//! The id of each instance's group, as reads of the groups showed it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;

use crate::model::node_group::Group;

#[derive(Default)]
pub struct InstanceIndex(RwLock<HashMap<String, Arc<str>>>);

impl InstanceIndex {
    pub fn group_of(&self, instance: &str) -> Option<Arc<str>> {
        self.0.read().get(instance).cloned()
    }

    pub fn len(&self) -> usize {
        self.0.read().len()
    }

    /// Replaces one read of a group with another. Returns the instances that have left the group.
    pub fn replace(&self, group: &Arc<str>, before: Option<&Group>, after: Option<&Group>) -> Vec<String> {
        let before = instances(before);
        let after = instances(after);
        let left: Vec<String> = before.difference(&after).map(|id| (*id).to_owned()).collect();
        // Not only the new ones: a lagging read of another group may have claimed one since.
        let missing: Vec<&str> = {
            let index = self.0.read();
            after.into_iter().filter(|id| index.get(*id) != Some(group)).collect()
        };
        if missing.is_empty() && left.is_empty() {
            return left;
        }
        let mut index = self.0.write();
        for id in &left {
            if index.get(id) == Some(group) {
                index.remove(id);
            }
        }
        index.extend(missing.into_iter().map(|id| (id.to_owned(), group.clone())));
        left
    }
}

fn instances(group: Option<&Group>) -> HashSet<&str> {
    group.into_iter().flat_map(Group::instance_ids).collect()
}
