//! A group's instances and placeholders, as they are listed to an autoscaler.
//!
//! An autoscaler deletes whatever is listed with a failed launch at once, and asks again in every
//! loop until that works. So only what has never held a workload, and can be deleted, is listed so.

use chrono::{DateTime, Utc};

use super::offer::Offer;
use super::provider_ids::ProviderIds;
use crate::model::node_group::{Fault, Node, NodeFailure, NodeState, PlaceholderState};

pub struct Instance {
    pub id: String,
    pub state: InstanceState,
}

pub enum InstanceState {
    Creating,
    LaunchFailed(Fault),
    Running,
    Deleting,
}

/// Stopped instances are left out: one that is listed and has no node would be deleted.
///
/// Without `reports_failures`, failed launches are listed as still under way.
pub fn list(offer: &Offer, provider_ids: &ProviderIds, reports_failures: bool, now: DateTime<Utc>) -> Vec<Instance> {
    let group = offer.group();
    let mut removable = offer.count.target.saturating_sub(offer.min_size);
    let mut instances = Vec::new();
    for node in group.nodes.iter().filter(|node| !group.is_stopped(node)) {
        let Some(id) = provider_ids.of_instance(node) else { continue };
        let state = match (group.failure_of(node), &node.error) {
            (Some(NodeFailure::NeverStarted), Some(fault)) if reports_failures && removable > 0 => {
                removable -= 1;
                InstanceState::LaunchFailed(fault.clone())
            }
            (Some(NodeFailure::NeverStarted), _) => InstanceState::Creating,
            _ => state_of(node),
        };
        instances.push(Instance { id, state });
    }

    let mut failures = offer.known.census.launch_failures().take(offer.known.failed_placeholders);
    for placeholder in offer.known.placeholders.iter() {
        let can_be_deleted = reports_failures && placeholder.state != PlaceholderState::Kept;
        let state = match failures.next() {
            Some(fault) if can_be_deleted => InstanceState::LaunchFailed(fault.clone()),
            _ if placeholder.listed_from <= now => InstanceState::Creating,
            _ => continue,
        };
        instances.push(Instance { id: provider_ids.of_placeholder(offer.id(), placeholder.id), state });
    }
    instances
}

fn state_of(node: &Node) -> InstanceState {
    match node.state {
        NodeState::Creating => InstanceState::Creating,
        NodeState::Deleting => InstanceState::Deleting,
        // A failed change of state may leave a node at work.
        NodeState::Running | NodeState::Stopped | NodeState::Failed => InstanceState::Running,
    }
}
