//! Sorts the nodes of a deletion, from memory. One that is repeated then costs no cloud call.

use super::offer::Offer;
use super::provider_ids::{ClusterNode, Named, ProviderIds};
use crate::error::{Code, Error};
use crate::model::node_group::RecentWrites;
use crate::text::quoted;

/// What is left to do. Nodes that have gone or are going are in neither list.
#[derive(Default)]
pub struct Deletion {
    pub placeholders: Vec<u64>,
    pub instances: Vec<String>,
}

impl Deletion {
    /// Refuses them all if one is not, and was not lately, a member of the group.
    pub fn of(
        nodes: &[ClusterNode],
        offer: &Offer,
        recent: &RecentWrites,
        provider_ids: &ProviderIds,
    ) -> Result<Self, Error> {
        let mut deletion = Self::default();
        for node in nodes {
            match provider_ids.parse(&node.provider_id) {
                Some(Named::Placeholder { group, id }) if group == offer.id() => deletion.placeholders.push(id),
                Some(Named::Instance(instance)) if has_left(instance, offer, recent) => {}
                Some(Named::Instance(instance)) if offer.group().node(instance).is_some() => {
                    require_certain_identity(node, provider_ids)?;
                    deletion.instances.push(instance.to_owned());
                }
                _ => {
                    let detail = format!("{} is not in node group {}", quoted(&node.provider_id), quoted(offer.id()));
                    return Err(Error::new(Code::NotAMember, detail));
                }
            }
        }
        Ok(deletion)
    }
}

fn has_left(instance: &str, offer: &Offer, recent: &RecentWrites) -> bool {
    let group = offer.group();
    match group.node(instance) {
        // A leaving node with an error may return to service, so the write's own read must judge it.
        Some(member) => member.is_removed(group.stops_nodes()) && member.error.is_none(),
        None => recent.was_removed(instance) || offer.former_members.iter().any(|former| former == instance),
    }
}

fn require_certain_identity(node: &ClusterNode, provider_ids: &ProviderIds) -> Result<(), Error> {
    match provider_ids.mismatch() {
        Some(mismatch) if node.is_unregistered => {
            let detail = format!("{} may be a working node, so it is kept: {mismatch}", quoted(&node.provider_id));
            Err(Error::new(Code::WouldRemoveNodes, detail))
        }
        _ => Ok(()),
    }
}
