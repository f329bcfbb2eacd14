//! Sorts the nodes of a deletion, from memory. One that is repeated then costs no cloud call.

use super::offer::Offer;
use super::provider_ids::{ClusterNode, Named, ProviderIds};
use crate::error::{Code, Error};
use crate::model::node_group::{NodeFailure, RecentWrites};
use crate::text::quoted;

/// What is left to do. Nodes that have gone or are going are in neither list.
#[derive(Default)]
pub struct Deletion {
    pub placeholders: Vec<u64>,
    pub instances: Vec<String>,
    /// Without any, it only clears away what never joined the cluster.
    pub has_drained_nodes: bool,
}

impl Deletion {
    /// Refuses them all if one is not, and was not lately, a member of the group. With a `doubt`, so
    /// it does if one would be deleted only for seeming to have no Kubernetes node.
    pub fn of(
        nodes: &[ClusterNode],
        offer: &Offer,
        recent: &RecentWrites,
        provider_ids: &ProviderIds,
        doubt: Option<&str>,
    ) -> Result<Self, Error> {
        let mut deletion = Self::default();
        for node in nodes {
            match provider_ids.parse(&node.provider_id) {
                Some(Named::Placeholder { group, id }) if group == offer.id() => deletion.placeholders.push(id),
                Some(Named::Instance(instance)) if has_left(instance, offer, recent) => {}
                Some(Named::Instance(instance)) if let Some(member) = offer.member(instance) => {
                    let may_be_working = offer.group().failure_of(member) != Some(NodeFailure::NeverStarted);
                    if let Some(doubt) = doubt.filter(|_| node.is_unregistered && may_be_working) {
                        let detail = format!("{} may be a working node, so it is kept: {doubt}", quoted(instance));
                        return Err(Error::new(Code::WouldRemoveNodes, detail));
                    }
                    deletion.has_drained_nodes |= !node.is_unregistered;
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
    match offer.member(instance) {
        // A leaving node with an error may return to service, so the write's own read must judge it.
        Some(member) => member.is_removed(group.stops_nodes()) && member.error.is_none(),
        None => recent.was_removed(instance) || offer.former_members.iter().any(|former| former == instance),
    }
}
