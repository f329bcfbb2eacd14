//! Which writes a group's provider takes at all, so that a door offers no other.

use crate::service::node_groups::NodeGroups;

impl NodeGroups {
    /// Goes by the group as last seen. Without `decrement`, the cloud would replace the nodes.
    pub fn supports_removal(&self, id: &str, decrement: bool) -> bool {
        let group = self.catalog.registry.member(id).and_then(|entry| entry.group());
        group.is_some_and(|group| self.context.provider.check_removal(&group, decrement).is_ok())
    }
}
