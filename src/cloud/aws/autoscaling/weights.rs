//! Finds the weights that a listing leaves out. In a group that counts CPUs or memory, a member's
//! weight follows from its instance type.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::AutoScaling;
use crate::cloud::{CallOptions, CloudError, Connection};
use crate::flow::cache::{Cache, Freshness, Observed, Policy};
use crate::model::node_group::{Group, Machine, TargetUnit};

/// A failed lookup is cached as `None`, so that reads do not repeat it.
pub type TypeSizes = Arc<Cache<String, Option<Machine>, CloudError>>;

/// A read of groups waits no longer than this. The lookup goes on, and serves the next read.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub fn type_sizes(connection: &Connection) -> TypeSizes {
    let policy = Policy {
        // A type's size never changes.
        ttl: Duration::from_secs(365 * 24 * 3600),
        absent_ttl: Duration::from_secs(60),
        stale_if_error: Duration::ZERO,
        timeout: connection.settings.timeout,
        capacity: 4096,
    };
    Cache::new("member-types", policy, connection.clock.clone())
}

impl AutoScaling {
    /// A member whose type cannot be looked up keeps its unknown weight.
    pub(super) async fn weigh_members(&self, mut groups: Vec<&mut Group>, options: CallOptions) {
        groups.retain(|group| matches!(group.target_unit, TargetUnit::Vcpu | TargetUnit::MemoryMib));
        let unweighed = groups.iter().flat_map(|group| &group.nodes).filter(|node| node.weight_unknown);
        let names: HashSet<String> = unweighed.filter_map(|node| node.instance_type.clone()).collect();
        let sizes = join_all(names.iter().map(|name| self.type_size(name, options))).await;
        let sizes: HashMap<String, Option<Machine>> = names.into_iter().zip(sizes).collect();
        for group in groups {
            for node in group.nodes.iter_mut().filter(|node| node.weight_unknown) {
                let machine = node.instance_type.as_ref().and_then(|name| sizes.get(name)?.as_ref());
                if let Some(weight) = machine.and_then(|machine| group.target_unit.weight_of(machine)) {
                    node.weight = weight;
                    node.weight_unknown = false;
                }
            }
        }
    }

    async fn type_size(&self, name: &str, options: CallOptions) -> Option<Machine> {
        let this = self.clone();
        let name = name.to_owned();
        let loading = self.type_sizes.get(&name.clone(), Freshness::ANY, move |at| async move {
            Ok(Observed { value: this.describe_type(&name, options.priority.into()).await.ok(), at })
        });
        let loaded = tokio::time::timeout(LONGEST_WAIT, loading).await.ok()?;
        loaded.ok()?.value
    }
}
