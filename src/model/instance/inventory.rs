//! Every instance of a cloud at one time, indexed so that a selective filter costs only what it
//! selects.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::{Instance, InstanceId, Listing, LocalFilters};

/// The hash of an attribute's entry, and the position of an instance that has it.
type IndexEntry = (u32, u32);

pub struct Inventory {
    pub all: Arc<Listing>,
    /// Without the hidden instances.
    shown: Arc<Listing>,
    positions: HashMap<InstanceId, u32>,
    /// Sorted. A hash only finds candidates and the filters decide, so a collision costs time and
    /// never changes an answer.
    index: Box<[IndexEntry]>,
    hasher: RandomState,
}

impl Inventory {
    pub fn new(all: Arc<Listing>) -> Self {
        let hasher = RandomState::new();
        let numbered = || all.instances().iter().zip(0u32..);
        let entries = all.instances().iter().map(|instance| instance.attributes.entries().count()).sum();
        let mut index = Vec::with_capacity(entries);
        for (instance, position) in numbered() {
            index.extend(instance.attributes.entries().map(|entry| (hasher.hash_one(entry) as u32, position)));
        }
        index.sort_unstable();
        let positions = numbered().map(|(instance, position)| (instance.id, position)).collect();
        let hidden = all.instances().iter().filter(|instance| instance.hidden);
        let shown = all.replacing(hidden.map(|instance| (instance.id, None)).collect());
        Self { all, shown, positions, index: index.into(), hasher }
    }

    pub fn get(&self, id: InstanceId) -> Option<&Arc<Instance>> {
        self.positions.get(&id).map(|position| &self.all.instances()[*position as usize])
    }

    /// `None` unless selecting is quick enough to do between other requests.
    pub fn select_if_quick(&self, filters: &LocalFilters) -> Option<Arc<Listing>> {
        let candidates = self.candidates(filters).map_or(self.positions.len(), |runs| total(&runs));
        if filters.is_quick_for(candidates) { self.select(filters, || false) } else { None }
    }

    /// `None` if `must_stop`, which is asked before each instance, ever says so.
    pub fn select(&self, filters: &LocalFilters, must_stop: impl Fn() -> bool) -> Option<Arc<Listing>> {
        if filters.conditions.is_empty() {
            return Some(if filters.includes_managed { self.all.clone() } else { self.shown.clone() });
        }
        let instances = self.all.instances();
        let mut positions: Vec<u32> = match self.candidates(filters) {
            Some(runs) => runs.into_iter().flatten().map(|(_, position)| *position).collect(),
            None => (0..instances.len() as u32).collect(),
        };
        positions.sort_unstable();
        positions.dedup();
        let mut selected = Vec::new();
        for instance in positions.into_iter().map(|position| &instances[position as usize]) {
            if must_stop() {
                return None;
            }
            if filters.lists(instance) {
                selected.push(instance.clone());
            }
        }
        Some(Listing::new(selected))
    }

    /// The index entries of the most selective filter without wildcards.
    fn candidates(&self, filters: &LocalFilters) -> Option<Vec<&[IndexEntry]>> {
        let indexed = filters.conditions.iter().filter_map(|condition| {
            let entries = condition.literals()?.into_iter().map(|value| format!("{}{value}", condition.prefix));
            Some(entries.map(|entry| self.run_of(&entry)).collect::<Vec<_>>())
        });
        indexed.min_by_key(|runs| total(runs))
    }

    /// The adjacent index entries that have the hash of `entry`.
    fn run_of(&self, entry: &str) -> &[IndexEntry] {
        let wanted = self.hasher.hash_one(entry) as u32;
        let from = &self.index[self.index.partition_point(|(hash, _)| *hash < wanted)..];
        &from[..from.partition_point(|(hash, _)| *hash == wanted)]
    }
}

fn total(runs: &[&[IndexEntry]]) -> usize {
    runs.iter().map(|run| run.len()).sum()
}
