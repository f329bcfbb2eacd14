//! The lookups that templates are made from. Each is cached under what it depends on, so groups
//! share them.

mod loads;
mod renewal;

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

pub use self::renewal::{LAUNCHES_PER_ROUND, PartKey};
use crate::cloud::{CloudError, Kind};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{Cache, Cacheable, Freshness, Observed, Policy, Provenance, Served, Source};
use crate::model::node_group::{Group, Launch, LaunchChoice, LaunchDetails, Machine, MachineSpec};
use crate::service::node_groups::catalog::MAX_GROUPS;
use crate::service::node_groups::context::CloudContext;

/// A launch template can change under the same name. A type's size and a subnet's zone cannot.
const LAUNCH_TTL: Duration = Duration::from_secs(20 * 60);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// How long past its lifetime a part may stand in for a lookup.
pub const STALE_LIMIT: Duration = DAY;

#[derive(Clone)]
pub struct Part<T>(pub T);

impl<T: Clone + Send + Sync + 'static> Cacheable for Part<T> {}

pub type PartCache<K, V> = Arc<Cache<K, Part<V>, CloudError>>;

/// An instance type and the group's scope.
pub type MachineKey = (String, Option<String>);

pub struct Parts {
    context: Arc<CloudContext>,
    pub(super) launches: PartCache<Launch, LaunchDetails>,
    pub(super) machines: PartCache<MachineKey, Machine>,
    pub(super) subnet_zones: PartCache<String, String>,
    /// Empty where a zone is labelled by its name.
    pub(super) zone_labels: PartCache<String, String>,
    changed: Notify,
}

impl Parts {
    pub fn new(context: &Arc<CloudContext>) -> Arc<Self> {
        let policy = |ttl| Policy {
            ttl,
            absent_ttl: ttl,
            stale_if_error: STALE_LIMIT,
            timeout: context.settings.timeout,
            capacity: 2 * MAX_GROUPS as u64,
        };
        Arc::new(Self {
            context: context.clone(),
            launches: Cache::new("instance-types", policy(LAUNCH_TTL), context.clock.clone()),
            machines: Cache::new("machines", policy(DAY), context.clock.clone()),
            subnet_zones: Cache::new("subnet-zones", policy(DAY), context.clock.clone()),
            zone_labels: Cache::new("zone-labels", policy(DAY), context.clock.clone()),
            changed: Notify::new(),
        })
    }

    pub async fn launch_details(
        &self,
        choice: &LaunchChoice,
        reader: Reader,
    ) -> Result<Served<LaunchDetails>, CloudError> {
        let Some(launch) = choice.lookup() else { return Ok(self.without_lookup(LaunchDetails::default())) };
        let look_up = self.load_launch(launch, reader.priority);
        Ok(self.unwrap_part(self.launches.get(launch, reader.freshness, look_up).await?))
    }

    pub async fn machine(
        &self,
        spec: &MachineSpec,
        group: &Group,
        reader: Reader,
    ) -> Result<Served<Machine>, CloudError> {
        let name = match spec {
            MachineSpec::Type(name) => name.clone(),
            MachineSpec::Sized { machine, .. } => return Ok(self.without_lookup(machine.clone())),
        };
        let key = (name, group.scope.clone());
        let look_up = self.load_machine(&key, reader.priority);
        Ok(self.unwrap_part(self.machines.get(&key, reader.freshness, look_up).await?))
    }

    pub async fn zone(&self, group: &Group, reader: Reader) -> Result<Served<Option<String>>, CloudError> {
        let (None, Some(subnet)) = (&group.zone, &group.subnet) else {
            return Ok(self.without_lookup(group.zone.clone()));
        };
        let look_up = self.load_subnet_zone(subnet, reader.priority);
        let zone = self.subnet_zones.get(subnet, reader.freshness, look_up).await?;
        Ok(self.unwrap_part(zone).map(Some))
    }

    /// None while the cloud has not given it. A zone's label never changes, so any age will do.
    pub async fn zone_label(&self, zone: &str, priority: Priority) -> Option<String> {
        if !self.context.provider.looks_up_zone_labels() {
            return Some(zone.to_owned());
        }
        let label = self.zone_labels.get(&zone.to_owned(), Freshness::ANY, self.load_zone_label(zone, priority));
        label.await.ok().map(|label| self.unwrap_part(label).value)
    }

    pub fn last_zone_label(&self, zone: &str) -> Option<String> {
        let zone = zone.to_owned();
        if self.context.provider.looks_up_zone_labels() { peek(&self.zone_labels, &zone) } else { Some(zone) }
    }

    pub fn last_instance_type(&self, launch: &Launch) -> Option<String> {
        match launch {
            Launch::Type(name) => Some(name.clone()),
            Launch::Sized { instance_type, .. } => instance_type.clone(),
            _ => {
                let Part(details) = self.launches.peek(launch)?.value;
                details.machines.first()?.instance_type().map(str::to_owned)
            }
        }
    }

    /// Even if expired, so long as it could stand in for a failed lookup.
    pub fn cached_launch_details(&self, launch: &Launch) -> Option<LaunchDetails> {
        let Observed { value: Part(details), at } = self.launches.peek(launch)?;
        (self.context.clock.since(at) < LAUNCH_TTL + STALE_LIMIT).then_some(details)
    }

    pub fn mark_changed(&self) {
        self.changed.notify_one();
    }

    /// Completes when the caches may differ from what was last saved.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Also has the part saved, if it was just looked up.
    fn unwrap_part<T>(&self, served: Served<Part<T>>) -> Served<T> {
        if served.provenance.source != Source::Hit {
            self.mark_changed();
        }
        served.map(|Part(value)| value)
    }

    /// For a value that the group itself gives.
    fn without_lookup<T>(&self, value: T) -> Served<T> {
        Served { value, provenance: Provenance { lifetime: DAY, ..self.context.nothing_read() } }
    }
}

/// The part in memory, whatever its age.
pub fn peek<K, V>(cache: &PartCache<K, V>, key: &K) -> Option<V>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    cache.peek(key).map(|cached| cached.value.0)
}

pub fn no_instance_type() -> CloudError {
    let message = "neither the group nor its launch template gives an instance type or requirements";
    CloudError::new(Kind::Unsupported, message)
}
