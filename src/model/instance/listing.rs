//! A complete answer to one set of filters.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;

use super::{Instance, InstanceId, Positions};
use crate::fingerprint::Fingerprint;

#[derive(Debug)]
pub struct Listing {
    /// In the cloud's order.
    instances: Vec<Arc<Instance>>,
    /// Tells this listing from every other, also one with the same instances in another order.
    pub serial: Fingerprint,
    by_id: OnceLock<SortedById>,
    positions: OnceLock<Positions>,
}

#[derive(Debug)]
struct SortedById {
    positions: Vec<u32>,
    content: Fingerprint,
}

impl Listing {
    pub fn new(mut instances: Vec<Arc<Instance>>) -> Arc<Self> {
        instances.shrink_to_fit();
        let serial = Fingerprint(fastrand::u128(..).to_le_bytes());
        Arc::new(Self { instances, serial, by_id: OnceLock::new(), positions: OnceLock::new() })
    }

    /// For instances that were read apart: puts those of one reservation next to each other, as EC2
    /// does.
    pub fn grouped(mut instances: Vec<Arc<Instance>>) -> Arc<Self> {
        if instances.len() > 2 {
            let mut ranks = HashMap::with_hasher(RandomState::default());
            instances.sort_by_cached_key(|instance| {
                let next = ranks.len() as u32;
                *ranks.entry(instance.reservation).or_insert(next)
            });
        }
        Self::new(instances)
    }

    /// This listing with each of these ids taken out, or given that record. The same one if that
    /// changes nothing.
    pub fn replacing(self: &Arc<Self>, mut records: HashMap<InstanceId, Option<Arc<Instance>>>) -> Arc<Self> {
        if records.is_empty() {
            return self.clone();
        }
        let replaced = |held: &Arc<Instance>| records.remove(&held.id).unwrap_or_else(|| Some(held.clone()));
        let mut instances: Vec<_> = self.instances.iter().filter_map(replaced).collect();
        let mut entering: Vec<_> = records.into_values().flatten().collect();
        if !entering.is_empty() {
            entering.sort_by_key(|instance| instance.id);
            instances.append(&mut entering);
            return Self::grouped(instances);
        }
        let is_same = instances.iter().map(Arc::as_ptr).eq(self.instances.iter().map(Arc::as_ptr));
        if is_same { self.clone() } else { Self::new(instances) }
    }

    pub fn instances(&self) -> &[Arc<Instance>] {
        &self.instances
    }

    pub fn get(&self, id: InstanceId) -> Option<&Arc<Instance>> {
        self.prepare_lookups().find(&self.instances, id).map(|position| &self.instances[position])
    }

    /// For each of its records, where `other` has that very one.
    pub fn positions_in(&self, other: &Self) -> impl Iterator<Item = Option<usize>> {
        // EC2 mostly keeps its order, and a right guess touches no record.
        let mut guess = 0;
        self.instances.iter().map(move |record| {
            let is_at = |position: &usize| other.instances.get(*position).is_some_and(|it| Arc::ptr_eq(it, record));
            let find = || other.prepare_lookups().find(&other.instances, record.id).filter(is_at);
            Some(guess).filter(is_at).or_else(find).inspect(|position| guess = position + 1)
        })
    }

    /// Its records that `other` does not share.
    pub fn missing_from(&self, other: &Self) -> impl Iterator<Item = &Arc<Instance>> {
        self.instances.iter().zip(self.positions_in(other)).filter(|(_, position)| position.is_none()).map(|it| it.0)
    }

    /// Does now what the first [`Self::get`] would.
    pub(super) fn prepare_lookups(&self) -> &Positions {
        self.positions.get_or_init(|| Positions::of(&self.instances))
    }

    /// What keeping it costs. The latest record of an instance is shared by all, so only replaced
    /// records count.
    pub fn own_bytes(&self) -> usize {
        let slot = size_of::<Arc<Instance>>() + size_of::<u32>();
        self.instances.iter().map(|instance| slot + instance.superseded_bytes()).sum()
    }

    /// Counts the records of instances that a later read no longer has as replaced, since no cache
    /// will hold them.
    pub fn supersede_unless(&self, is_still_listed: impl Fn(InstanceId) -> bool) {
        for instance in self.instances.iter().filter(|instance| !is_still_listed(instance.id)) {
            instance.supersede();
        }
    }

    /// The same for a crawl that `later` replaces.
    pub fn supersede_by(&self, later: &Self) {
        self.missing_from(later).for_each(|instance| instance.supersede());
    }

    /// The instance at `index` in the order of ids, which is stable where the cloud's is not.
    pub fn nth_by_id(&self, index: usize) -> &Arc<Instance> {
        &self.instances[self.sorted().positions[index] as usize]
    }

    /// Does the sorting now that its first reader would otherwise do on a connection's thread.
    pub fn prepare(&self) {
        self.sorted();
    }

    /// The same for any listing of the same records.
    pub fn content(&self) -> Fingerprint {
        self.sorted().content
    }

    fn sorted(&self) -> &SortedById {
        self.by_id.get_or_init(|| {
            let instance_at = |position: &u32| &self.instances[*position as usize];
            let mut positions: Vec<u32> = (0..self.instances.len() as u32).collect();
            positions.sort_by_cached_key(|position| instance_at(position).id);
            let content = Fingerprint::of_parts(positions.iter().map(|position| instance_at(position).fingerprint));
            SortedById { positions, content }
        })
    }
}
