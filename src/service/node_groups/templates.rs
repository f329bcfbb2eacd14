//! What a new node of a group would be. Each part is cached under what it depends on, so groups share lookups.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::Notify;
use utoipa::ToSchema;

use super::registry::MAX_GROUPS;
use super::slot::Slot;
use super::stored_templates::SavedParts;
use super::{NodeGroups, refusal};
use crate::clock::Clock;
use crate::cloud::{CloudError, Kind};
use crate::config::CloudSettings;
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{
    Cache, CacheCounters, CacheStats, Cacheable, Freshness, Observed, Policy, Provenance, Served, Source,
};
use crate::model::node_group::{Group, Hints, Launch, LaunchChoice, LaunchDetails, Machine, MachineSpec, Taint};

/// A launch template can change under the same name. A type's size and a subnet's zone cannot.
const LAUNCH_TTL: Duration = Duration::from_secs(20 * 60);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// How long past its lifetime a part may stand in for a lookup.
pub const STALE_LIMIT: Duration = DAY;
const LAUNCHES_PER_ROUND: usize = 50;
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// What a new node of the group would be.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = NodeTemplate)]
pub struct Template {
    /// Null when the group names only requirements. The sizes are then the least that it accepts.
    #[schema(required, example = "m5.large")]
    instance_type: Option<String>,
    /// Virtual CPUs.
    #[schema(example = 2)]
    cpu: u32,
    #[schema(example = 8192)]
    memory_mib: u64,
    #[schema(example = 0)]
    gpu: u32,
    #[schema(required, example = "amd64")]
    architecture: Option<String>,
    /// The group's first zone.
    #[schema(required, example = "us-east-1a")]
    zone: Option<String>,
    /// The group's own, and Kubernetes' well-known labels for the architecture, type and zone.
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    /// Kubernetes quantities that the group's tags state. `cpu`, `memory` and `nvidia.com/gpu` also replace the sizes
    /// above, rounded up.
    #[schema(example = json!({"ephemeral-storage": "100Gi"}))]
    resources: BTreeMap<String, String>,
    /// What could not be read, and so may make a real node differ.
    warnings: Vec<String>,
}

struct NewNode {
    instance_type: Option<String>,
    machine: Machine,
    hints: Hints,
}

#[derive(Clone)]
pub struct Fact<T>(pub T);

impl<T: Clone + Send + Sync + 'static> Cacheable for Fact<T> {}

pub type Facts<K, V> = Arc<Cache<K, Fact<V>, CloudError>>;

pub struct Templates {
    pub launches: Facts<Launch, LaunchDetails>,
    /// By instance type and the group's scope.
    pub machines: Facts<(String, Option<String>), Machine>,
    pub subnet_zones: Facts<String, String>,
    /// The caches may differ from what is on disk.
    pub changed: Notify,
    pub saved: tokio::sync::Mutex<SavedParts>,
    reads: CacheCounters,
}

impl Templates {
    pub fn new(settings: &CloudSettings, clock: &Clock) -> Self {
        let (timeout, capacity) = (settings.timeout, 2 * MAX_GROUPS as u64);
        let policy = |ttl| Policy { ttl, absent_ttl: ttl, stale_if_error: STALE_LIMIT, timeout, capacity };
        Self {
            launches: Cache::new("instance-types", policy(LAUNCH_TTL), clock.clone()),
            machines: Cache::new("machines", policy(DAY), clock.clone()),
            subnet_zones: Cache::new("subnet-zones", policy(DAY), clock.clone()),
            changed: Notify::new(),
            saved: Default::default(),
            reads: CacheCounters::default(),
        }
    }

    pub fn last_instance_type(&self, launch: &Launch) -> Option<String> {
        match launch {
            Launch::Type(name) => Some(name.clone()),
            Launch::Sized { instance_type, .. } => instance_type.clone(),
            _ => self.launches.peek(launch)?.value.0.machines.first()?.instance_type().map(str::to_owned),
        }
    }

    /// Even if expired, so long as it could stand in for a failed lookup.
    pub fn kept_details(&self, launch: &Launch, clock: &Clock) -> Option<LaunchDetails> {
        let kept = self.launches.peek(launch).filter(|kept| clock.since(kept.at) < LAUNCH_TTL + STALE_LIMIT)?;
        Some(kept.value.0)
    }

    /// Has a part that was just looked up saved.
    fn noted<T>(&self, served: Served<Fact<T>>) -> Served<T> {
        if served.provenance.source != Source::Hit {
            self.changed.notify_one();
        }
        served.map(|fact| fact.0)
    }

    pub fn invalidate_all(&self) {
        self.launches.invalidate_all();
        self.machines.invalidate_all();
        self.subnet_zones.invalidate_all();
        self.changed.notify_one();
    }

    pub fn stats(&self) -> [CacheStats; 2] {
        [self.launches.stats(), self.reads.stats("templates", self.machines.stats().entries)]
    }
}

impl NodeGroups {
    pub async fn template(
        self: &Arc<Self>,
        id: &str,
        Reader { freshness, priority }: Reader,
    ) -> Result<Served<Template>, Error> {
        let template = self.compose_template(id, freshness, priority).await;
        self.templates.reads.record(template.as_ref().map_or(Source::Miss, |it| it.provenance.source));
        template
    }

    async fn compose_template(
        self: &Arc<Self>,
        id: &str,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Served<Template>, Error> {
        let slot = self.find(id, freshness, priority).await?;
        let read = self.bring_up_to_date(&slot, freshness, priority).await;
        let read = read.map_err(|error| refusal::unread(&slot.id, error))?;
        let group = slot.state.lock().known.as_ref().map(|known| known.group.clone());
        let group = group.ok_or_else(|| refusal::unregistered(&slot.id))?;
        let (node, zone) =
            tokio::try_join!(self.new_node(&group, freshness, priority), self.zone(&group, freshness, priority))?;
        let provenance = read.and(node.provenance).and(zone.provenance);
        let NewNode { instance_type, machine, mut hints } = node.value;
        let Machine { cpu, memory_mib, gpu, architecture, .. } = machine;
        let zone = zone.value;
        let zone_label = match &zone {
            Some(zone) => self.provider.zone_label(zone, priority.into()).await,
            None => None,
        };
        if zone.is_some() && zone_label.is_none() && !hints.labels.contains_key(ZONE_LABEL) {
            hints.warn(format!("the label {ZONE_LABEL} is left out, because the cloud has not given the zone's id"));
        }
        let well_known = [
            ("kubernetes.io/arch", &architecture),
            ("node.kubernetes.io/instance-type", &instance_type),
            (ZONE_LABEL, &zone_label),
        ];
        let well_known = well_known.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value.clone()?)));
        let Hints { labels, taints, resources, warnings } = hints;
        let labels = well_known.chain(labels).collect();
        let value =
            Template { instance_type, cpu, memory_mib, gpu, architecture, zone, labels, taints, resources, warnings };
        Ok(Served { value, provenance })
    }

    /// The group's first choice.
    async fn new_node(
        &self,
        group: &Group,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Served<NewNode>, CloudError> {
        let choice = group.first_choice();
        let Served { value: details, provenance } = self.launch_details(&choice, freshness, priority).await?;
        let spec = choice.machines(&details).into_iter().next().ok_or_else(no_instance_type)?;
        let machine = self.machine(&spec, group, freshness, priority).await?;
        let value = NewNode {
            instance_type: spec.instance_type().map(str::to_owned),
            machine: group.hints.apply(details.cpu_options.apply(machine.value)),
            hints: group.hints.clone().or(details.hints),
        };
        Ok(Served { value, provenance: provenance.and(machine.provenance) })
    }

    pub(super) async fn machine(
        &self,
        spec: &MachineSpec,
        group: &Group,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Served<Machine>, CloudError> {
        let key = match spec {
            MachineSpec::Type(name) => (name.clone(), group.scope.clone()),
            MachineSpec::Sized { machine, .. } => return Ok(self.given(machine.clone())),
        };
        let provider = self.provider.clone();
        let loading = self.templates.machines.get(&key.clone(), freshness, move |at| async move {
            Ok(Observed { value: Fact(provider.machine(&key.0, key.1.as_deref(), priority.into()).await?), at })
        });
        Ok(self.templates.noted(loading.await?))
    }

    pub(super) async fn launch_details(
        &self,
        choice: &LaunchChoice,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Served<LaunchDetails>, CloudError> {
        let Some(launch) = choice.lookup() else { return Ok(self.given(LaunchDetails::default())) };
        let provider = self.provider.clone();
        let launches = [launch.clone()];
        let loading = self.templates.launches.get(launch, freshness, move |at| async move {
            let details = provider.launch_details(&launches, priority.into()).await.pop();
            Ok(Observed { value: Fact(details.ok_or_else(no_instance_type)??), at })
        });
        Ok(self.templates.noted(loading.await?))
    }

    async fn zone(
        &self,
        group: &Group,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Served<Option<String>>, CloudError> {
        let Some(subnet) = group.subnet.clone().filter(|_| group.zone.is_none()) else {
            return Ok(self.given(group.zone.clone()));
        };
        let provider = self.provider.clone();
        let loading = self.templates.subnet_zones.get(&subnet.clone(), freshness, move |at| async move {
            Ok(Observed { value: Fact(provider.subnet_zone(&subnet, priority.into()).await?), at })
        });
        Ok(self.templates.noted(loading.await?).map(Some))
    }

    fn given<T>(&self, value: T) -> Served<T> {
        Served { value, provenance: Provenance { lifetime: DAY, ..self.nothing_read() } }
    }

    pub(super) fn invalidate_template(&self, slot: &Slot) {
        let mut state = slot.state.lock();
        state.instance_type_asked = None;
        // Labels, taints and the choice of launch template are part of the group itself.
        state.invalidated = Some(self.shared.clock.instant());
        let Some(group) = state.known.as_ref().map(|known| known.group.clone()) else { return };
        drop(state);
        self.fetcher.fence(Some(&slot.id));
        for choice in group.choices().iter() {
            let details = choice.lookup().and_then(|launch| self.templates.launches.peek(launch));
            for spec in choice.machines(&details.map(|kept| kept.value.0).unwrap_or_default()) {
                if let MachineSpec::Type(name) = spec {
                    self.templates.machines.invalidate(&(name, group.scope.clone()));
                }
            }
            choice.lookup().into_iter().for_each(|launch| self.templates.launches.invalidate(launch));
        }
        group.subnet.iter().for_each(|subnet| self.templates.subnet_zones.invalidate(subnet));
        self.templates.changed.notify_one();
    }

    /// Looks up the launches that are missing or about to expire, apart from the reads that found them so.
    pub(super) async fn keep_resolving_instance_types(self: Arc<Self>) {
        let cache = &self.templates.launches;
        loop {
            self.wake.instance_types.notified().await;
            // Lets the rest of a batch land, so that its groups share calls here too.
            tokio::time::sleep(self.settings.batch.idle).await;
            let due: HashSet<Launch> =
                self.registry.members().iter().flat_map(|slot| self.launches_due(slot)).collect();
            for launches in due.into_iter().collect::<Vec<_>>().chunks(LAUNCHES_PER_ROUND) {
                let at = self.shared.clock.instant();
                let found = self.provider.launch_details(launches, Priority::Background.into()).await;
                for (launch, details) in launches.iter().zip(found) {
                    match details {
                        Ok(details) => cache.offer(launch.clone(), Observed { value: Fact(details), at }),
                        Err(error) if error.kind == Kind::NotFound => cache.evict_older(launch, at),
                        Err(_) => {}
                    }
                }
                self.templates.changed.notify_one();
            }
        }
    }

    fn launches_due(&self, slot: &Slot) -> Vec<Launch> {
        let clock = &self.shared.clock;
        let mut state = slot.state.lock();
        let was_just_asked =
            state.instance_type_asked.is_some_and(|asked| clock.since(asked) < self.settings.refresh / 2);
        let Some(known) = state.known.as_ref().filter(|_| !was_just_asked) else { return Vec::new() };
        // Renewed somewhere in the second half of its life, so that types fetched together do not expire together.
        let renew_after = LAUNCH_TTL.mul_f64(0.5 + fastrand::f64() / 2.0);
        let is_due =
            |launch: &&Launch| self.templates.launches.peek(launch).is_none_or(|it| clock.since(it.at) >= renew_after);
        let due: Vec<_> =
            known.group.choices().iter().filter_map(LaunchChoice::lookup).filter(is_due).cloned().collect();
        if !due.is_empty() {
            state.instance_type_asked = Some(clock.instant());
        }
        due
    }
}

pub fn no_instance_type() -> CloudError {
    CloudError::new(
        Kind::Unsupported,
        "neither the group nor its launch template gives an instance type or requirements",
    )
}
