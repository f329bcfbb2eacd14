//! What a new node of a group would be. Each part is cached under what it depends on, so groups share lookups.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::registry::MAX_GROUPS;
use super::slot::Slot;
use super::{NodeGroups, refusal};
use crate::budget::Priority;
use crate::cache::{
    Cache, CacheCounters, CacheStats, Cacheable, Freshness, Observed, Policy, Provenance, Served, Source,
};
use crate::clock::Clock;
use crate::cloud::{CloudError, Kind};
use crate::config::CloudSettings;
use crate::model::node_group::{Group, Launch, Machine, Taint};
use crate::service::Error;

/// A launch template can change under the same name. A type's size and a subnet's zone cannot.
const INSTANCE_TYPE_TTL: Duration = Duration::from_secs(20 * 60);
const DAY: Duration = Duration::from_secs(24 * 3600);
const LAUNCHES_PER_ROUND: usize = 50;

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
}

#[derive(Clone)]
struct Fact<T>(T);

impl<T: Clone + Send + Sync + 'static> Cacheable for Fact<T> {}

type Facts<K, V> = Arc<Cache<K, Fact<V>, CloudError>>;

pub struct Templates {
    instance_types: Facts<Launch, String>,
    /// By instance type and the group's scope.
    machines: Facts<(String, Option<String>), Machine>,
    subnet_zones: Facts<String, String>,
    reads: CacheCounters,
}

impl Templates {
    pub fn new(settings: &CloudSettings, clock: &Clock) -> Self {
        let (timeout, capacity) = (settings.timeout, 2 * MAX_GROUPS as u64);
        let policy = |ttl| Policy { ttl, absent_ttl: ttl, stale_if_error: DAY, timeout, capacity };
        Self {
            instance_types: Cache::new("instance-types", policy(INSTANCE_TYPE_TTL), clock.clone()),
            machines: Cache::new("machines", policy(DAY), clock.clone()),
            subnet_zones: Cache::new("subnet-zones", policy(DAY), clock.clone()),
            reads: CacheCounters::default(),
        }
    }

    pub fn last_instance_type(&self, launch: &Launch) -> Option<String> {
        match launch {
            Launch::Type(name) => Some(name.clone()),
            Launch::Sized { instance_type, .. } => instance_type.clone(),
            _ => self.instance_types.peek(launch).map(|known| known.value.0),
        }
    }

    pub fn invalidate_all(&self) {
        self.instance_types.invalidate_all();
        self.machines.invalidate_all();
        self.subnet_zones.invalidate_all();
    }

    pub fn stats(&self) -> [CacheStats; 2] {
        [self.instance_types.stats(), self.reads.stats("templates", self.machines.stats().entries)]
    }
}

impl NodeGroups {
    pub async fn template(
        self: &Arc<Self>,
        id: &str,
        freshness: Freshness,
        priority: Priority,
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
        let (size, zone) =
            tokio::try_join!(self.machine(&group, freshness, priority), self.zone(&group, freshness, priority))?;
        let provenance = read.and(size.provenance).and(zone.provenance);
        let ((instance_type, machine), zone) = (size.value, zone.value);
        let Machine { cpu, memory_mib, gpu, architecture } = machine;
        let well_known = [
            ("kubernetes.io/arch", &architecture),
            ("node.kubernetes.io/instance-type", &instance_type),
            ("topology.kubernetes.io/zone", &zone),
        ];
        let well_known = well_known.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value.clone()?)));
        let (labels, taints) = (well_known.chain(group.labels.clone()).collect(), group.taints.clone());
        let value = Template { instance_type, cpu, memory_mib, gpu, architecture, zone, labels, taints };
        Ok(Served { value, provenance })
    }

    /// The instance type of a new node, and its size.
    pub(super) async fn machine(
        &self,
        group: &Group,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Served<(Option<String>, Machine)>, CloudError> {
        if let Launch::Sized { instance_type, machine } = &group.launch {
            return Ok(self.given((instance_type.clone(), machine.clone())));
        }
        let Served { value: name, provenance } = self.instance_type(&group.launch, freshness, priority).await?;
        let (provider, key) = (self.provider.clone(), (name.clone(), group.scope.clone()));
        let loading = self.templates.machines.get(&key.clone(), freshness, move |at| async move {
            Ok(Observed { value: Fact(provider.machine(&key.0, key.1.as_deref(), priority.into()).await?), at })
        });
        let machine = loading.await?;
        Ok(Served { value: (Some(name), machine.value.0), provenance: provenance.and(machine.provenance) })
    }

    pub(super) async fn instance_type(
        &self,
        launch: &Launch,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Served<String>, CloudError> {
        let unknown = || CloudError::new(Kind::Unsupported, "the group does not say which instance type it launches");
        if !needs_lookup(launch) {
            return self.templates.last_instance_type(launch).map(|name| self.given(name)).ok_or_else(unknown);
        }
        let (provider, launches) = (self.provider.clone(), [launch.clone()]);
        let loading = self.templates.instance_types.get(launch, freshness, move |at| async move {
            let name = provider.instance_types(&launches, priority.into()).await.pop().ok_or_else(unknown)??;
            Ok(Observed { value: Fact(name), at })
        });
        Ok(loading.await?.map(|name| name.0))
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
        Ok(loading.await?.map(|zone| Some(zone.0)))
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
        if let Some(name) = self.templates.last_instance_type(&group.launch) {
            self.templates.machines.invalidate(&(name, group.scope.clone()));
        }
        group.subnet.iter().for_each(|subnet| self.templates.subnet_zones.invalidate(subnet));
        self.templates.instance_types.invalidate(&group.launch);
    }

    /// Looks up the types that are missing or about to expire, apart from the reads that found them so.
    pub(super) async fn keep_resolving_instance_types(self: Arc<Self>) {
        loop {
            self.wake.instance_types.notified().await;
            // Lets the rest of a batch land, so that its groups share calls here too.
            tokio::time::sleep(self.settings.batch.idle).await;
            let due: HashSet<Launch> = self.registry.members().iter().filter_map(|slot| self.type_due(slot)).collect();
            for launches in due.into_iter().collect::<Vec<_>>().chunks(LAUNCHES_PER_ROUND) {
                let at = self.shared.clock.instant();
                let names = self.provider.instance_types(launches, Priority::Background.into()).await;
                for (launch, name) in launches.iter().zip(names) {
                    match name {
                        Ok(name) => {
                            self.templates.instance_types.offer(launch.clone(), Observed { value: Fact(name), at })
                        }
                        Err(error) if error.kind == Kind::NotFound => {
                            self.templates.instance_types.evict_older(launch, at)
                        }
                        Err(_) => {}
                    }
                }
            }
        }
    }

    fn type_due(&self, slot: &Slot) -> Option<Launch> {
        let (mut state, clock) = (slot.state.lock(), &self.shared.clock);
        let launch = Some(&state.known.as_ref()?.group.launch).filter(|launch| needs_lookup(launch))?.clone();
        // Renewed somewhere in the second half of its life, so that types fetched together do not expire together.
        let renew_after = INSTANCE_TYPE_TTL.mul_f64(0.5 + fastrand::f64() / 2.0);
        let is_fresh = self.templates.instance_types.peek(&launch).is_some_and(|it| clock.since(it.at) < renew_after);
        if is_fresh || state.instance_type_asked.is_some_and(|asked| clock.since(asked) < self.settings.refresh / 2) {
            return None;
        }
        state.instance_type_asked = Some(clock.instant());
        Some(launch)
    }
}

fn needs_lookup(launch: &Launch) -> bool {
    matches!(launch, Launch::Configuration(_) | Launch::Template { .. })
}
