//! Parts of any kind as background work sees them: which a group needs, when one is due, and how it
//! is renewed or dropped.

use std::hash::Hash;

use super::loads::Load;
use super::{MachineKey, Part, PartCache, Parts, no_instance_type, peek};
use crate::cloud::{CloudError, Kind};
use crate::flow::budget::Priority;
use crate::flow::cache::Observed;
use crate::model::node_group::{Group, Launch, LaunchChoice, MachineSpec};

pub const LAUNCHES_PER_ROUND: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PartKey {
    Launch(Launch),
    Machine(MachineKey),
    Subnet(String),
    ZoneLabel(String),
}

impl Parts {
    /// The parts of the group's template, as far as those in memory name them.
    pub fn keys_of(&self, group: &Group) -> Vec<PartKey> {
        let mut keys = self.choice_keys(group, &group.first_choice(), 1);
        keys.extend(self.zone_keys(group));
        keys
    }

    /// The choice's launch, and the first `types` of its instance types.
    fn choice_keys(&self, group: &Group, choice: &LaunchChoice, types: usize) -> Vec<PartKey> {
        let details = choice.lookup().and_then(|launch| peek(&self.launches, launch)).unwrap_or_default();
        let machines = choice.machines(&details).into_iter().take(types).filter_map(|spec| match spec {
            MachineSpec::Type(name) => Some(PartKey::Machine((name, group.scope.clone()))),
            MachineSpec::Sized { .. } => None,
        });
        choice.lookup().cloned().map(PartKey::Launch).into_iter().chain(machines).collect()
    }

    fn zone_keys(&self, group: &Group) -> impl Iterator<Item = PartKey> {
        let subnet = group.subnet.clone().filter(|_| group.zone.is_none());
        let zone = group.zone.clone().or_else(|| peek(&self.subnet_zones, subnet.as_ref()?));
        let label = zone.filter(|_| self.context.provider.looks_up_zone_labels());
        subnet.map(PartKey::Subnet).into_iter().chain(label.map(PartKey::ZoneLabel))
    }

    /// Whether it is time to renew the part. None if it is not in memory.
    pub fn is_due(&self, key: &PartKey) -> Option<bool> {
        let (read_at, ttl) = match key {
            PartKey::Launch(launch) => (self.launches.peek(launch)?.at, self.launches.ttl()),
            PartKey::Machine(key) => (self.machines.peek(key)?.at, self.machines.ttl()),
            PartKey::Subnet(subnet) => (self.subnet_zones.peek(subnet)?.at, self.subnet_zones.ttl()),
            PartKey::ZoneLabel(zone) => (self.zone_labels.peek(zone)?.at, self.zone_labels.ttl()),
        };
        // At random in the second half of its life, so that a batch does not expire together.
        Some(self.context.clock.since(read_at) >= ttl.mul_f64(0.5 + fastrand::f64() / 2.0))
    }

    /// Gives a result for each key, in order. The launches among them share calls.
    pub async fn renew(&self, keys: &[PartKey]) -> Vec<Result<(), CloudError>> {
        const PRIORITY: Priority = Priority::Background;
        let mut launches = Vec::new();
        for key in keys {
            if let PartKey::Launch(launch) = key {
                launches.push(launch.clone());
            }
        }
        let mut renewed = self.renew_launches(&launches).await.into_iter();
        let mut results = Vec::new();
        for key in keys {
            results.push(match key {
                PartKey::Launch(_) => renewed.next().unwrap_or_else(|| Err(no_instance_type())),
                PartKey::Machine(key) => self.reload(&self.machines, key, self.load_machine(key, PRIORITY)).await,
                PartKey::Subnet(id) => self.reload(&self.subnet_zones, id, self.load_subnet_zone(id, PRIORITY)).await,
                PartKey::ZoneLabel(id) => self.reload(&self.zone_labels, id, self.load_zone_label(id, PRIORITY)).await,
            });
        }
        results
    }

    pub async fn renew_launches(&self, launches: &[Launch]) -> Vec<Result<(), CloudError>> {
        if launches.is_empty() {
            return Vec::new();
        }
        let at = self.context.clock.moment();
        let found = self.context.provider.launch_details(launches, Priority::Background.into()).await;
        let mut results = Vec::new();
        for (launch, details) in launches.iter().zip(found) {
            if details.as_ref().is_err_and(|error| error.kind == Kind::NotFound) {
                self.launches.evict_older(launch, at);
            }
            let keep = |details| self.launches.offer(launch.clone(), Observed { value: Part(details), at });
            results.push(details.map(keep));
        }
        self.mark_changed();
        results
    }

    async fn reload<K, V>(&self, cache: &PartCache<K, V>, key: &K, load: Load<V>) -> Result<(), CloudError>
    where
        K: Clone + Eq + Hash + Send + Sync + 'static,
        V: Clone + Send + Sync + 'static,
    {
        let at = self.context.clock.moment();
        let result = cache.refresh(key, load).await;
        if result.as_ref().is_err_and(|error| error.kind == Kind::NotFound) {
            cache.evict_older(key, at);
        }
        self.mark_changed();
        result
    }

    /// Drops the parts of everything that this group may launch, and returns their keys and how many were cached.
    pub fn invalidate(&self, group: &Group) -> (Vec<PartKey>, usize) {
        let mut keys: Vec<_> = self.zone_keys(group).collect();
        for choice in group.choices().iter() {
            keys.extend(self.choice_keys(group, choice, usize::MAX));
        }
        let invalidate = |key: &PartKey| match key {
            PartKey::Launch(launch) => self.launches.invalidate(launch),
            PartKey::Machine(key) => self.machines.invalidate(key),
            PartKey::Subnet(subnet) => self.subnet_zones.invalidate(subnet),
            PartKey::ZoneLabel(zone) => self.zone_labels.invalidate(zone),
        };
        let dropped = keys.iter().map(invalidate).sum();
        self.mark_changed();
        (keys, dropped)
    }

    pub fn invalidate_all(&self) -> usize {
        let dropped = self.launches.invalidate_all()
            + self.machines.invalidate_all()
            + self.subnet_zones.invalidate_all()
            + self.zone_labels.invalidate_all();
        self.mark_changed();
        dropped
    }
}
