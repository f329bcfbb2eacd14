//! The ids by which an autoscaler knows instances and placeholders.
//!
//! It deletes, without draining, an instance whose id matches no node's provider id byte for byte.

use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::{Clock, Moment};
use crate::cloud::groups::is_foreign_node;
use crate::config::Provider;
use crate::model::node_group::Node;
use crate::service::node_groups::context::CloudContext;
use crate::text::quoted;

const PLACEHOLDER_SCHEME: &str = "fleetgate://";
/// An autoscaler asks about every node in every loop, so a mismatch that lasts is seen again.
const MISMATCH_MEMORY: Duration = Duration::from_secs(600);

/// A node as an autoscaler names it.
pub struct ClusterNode {
    pub provider_id: String,
    /// The autoscaler made it up, for a listed id that no Kubernetes node has.
    pub is_unregistered: bool,
}

pub enum Named<'a> {
    Instance(&'a str),
    /// Not in this cloud's form. Its last part may still be one of this cloud's instances.
    Foreign(&'a str),
    Placeholder {
        group: &'a str,
        id: u64,
    },
}

pub struct ProviderIds {
    provider: Provider,
    prefix: Option<String>,
    clock: Clock,
    /// When a node last had another id than the one listed for it, and the two in words.
    mismatch: Mutex<Option<(Moment, String)>>,
}

impl ProviderIds {
    pub fn new(context: &CloudContext, prefix: Option<String>) -> Self {
        Self { provider: context.settings.provider, prefix, clock: context.clock.clone(), mismatch: Mutex::default() }
    }

    pub fn take_over_from(&self, earlier: &Self) {
        *self.mismatch.lock() = earlier.mismatch.lock().clone();
    }

    /// None while the cloud has not told all that goes into it.
    pub fn of_instance(&self, node: &Node) -> Option<String> {
        match &self.prefix {
            Some(prefix) => node.id.as_ref().map(|id| format!("{prefix}{id}")),
            None => node.provider_id.clone(),
        }
    }

    pub fn of_placeholder(&self, group: &str, id: u64) -> String {
        format!("{PLACEHOLDER_SCHEME}{group}/{id:016x}")
    }

    pub fn parse<'a>(&self, provider_id: &'a str) -> Option<Named<'a>> {
        if let Some(path) = provider_id.strip_prefix(PLACEHOLDER_SCHEME) {
            let (group, id) = path.rsplit_once('/')?;
            return Some(Named::Placeholder { group, id: u64::from_str_radix(id, 16).ok()? });
        }
        let after_prefix = self.prefix.as_ref().and_then(|prefix| provider_id.strip_prefix(prefix));
        let is_own = after_prefix.is_some() || !is_foreign_node(self.provider, provider_id);
        let last_part = after_prefix.unwrap_or(provider_id).trim().rsplit('/').next()?;
        Some(if is_own { Named::Instance(last_part) } else { Named::Foreign(last_part) })
    }

    /// Remembers if the cluster knows `member` by another id than the one that is listed.
    pub fn compare(&self, node: &ClusterNode, member: &Node) {
        let Some(listed) = self.of_instance(member).filter(|listed| *listed != node.provider_id) else { return };
        if node.is_unregistered {
            return;
        }
        let words = format!(
            "a node has the provider id {}, but its instance is listed as {}; \
             `provider_id_prefix` sets what is listed before the instance id",
            quoted(&node.provider_id),
            quoted(&listed)
        );
        if self.mismatch().is_none() {
            tracing::warn!("{words}");
        }
        *self.mismatch.lock() = Some((self.clock.moment(), words));
    }

    /// While there is one, an instance that seems to have no node may have one.
    pub fn mismatch(&self) -> Option<String> {
        let (seen_at, words) = self.mismatch.lock().clone()?;
        (self.clock.since(seen_at) < MISMATCH_MEMORY).then_some(words)
    }
}
