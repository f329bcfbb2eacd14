//! Every instance of a cloud at one time, indexed so that a selective filter costs only what it selects.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::{Instance, InstanceId, Listing, LocalFilters};

/// Testing this many instances takes about a millisecond.
const QUICK_SELECTION: usize = 2000;

pub struct Inventory {
    pub all: Arc<Listing>,
    positions: HashMap<InstanceId, u32>,
    /// The hash of each attribute entry with its instance's position, sorted. A hash only nominates candidates; the
    /// filters decide, so a collision costs time and never changes an answer.
    index: Box<[(u32, u32)]>,
    hasher: RandomState,
}

impl Inventory {
    pub fn new(all: Arc<Listing>) -> Self {
        let hasher = RandomState::new();
        let numbered = || all.instances().iter().zip(0u32..);
        let mut index = Vec::with_capacity(numbered().map(|(instance, _)| instance.attributes.entries().count()).sum());
        for (instance, position) in numbered() {
            index.extend(instance.attributes.entries().map(|entry| (hasher.hash_one(entry) as u32, position)));
        }
        index.sort_unstable();
        let positions = numbered().map(|(instance, position)| (instance.id, position)).collect();
        Self { all, positions, index: index.into(), hasher }
    }

    pub fn get(&self, id: InstanceId) -> Option<&Arc<Instance>> {
        self.positions.get(&id).map(|position| &self.all.instances()[*position as usize])
    }

    /// Whether [`Self::select`] is quick enough to run between other requests.
    pub fn selects_quickly(&self, filters: &LocalFilters) -> bool {
        let candidates = self.candidates(filters).map_or(self.positions.len(), |runs| total(&runs));
        filters.0.is_empty() || candidates <= QUICK_SELECTION
    }

    pub fn select(&self, filters: &LocalFilters) -> Arc<Listing> {
        if filters.0.is_empty() {
            return self.all.clone();
        }
        let instances = self.all.instances();
        let mut positions: Vec<u32> = match self.candidates(filters) {
            Some(runs) => runs.into_iter().flatten().map(|(_, position)| *position).collect(),
            None => (0..instances.len() as u32).collect(),
        };
        positions.sort_unstable();
        positions.dedup();
        let candidates = positions.into_iter().map(|position| &instances[position as usize]);
        Listing::new(candidates.filter(|instance| filters.matches(instance)).cloned().collect())
    }

    /// The index entries of the most selective filter without wildcards.
    fn candidates(&self, filters: &LocalFilters) -> Option<Vec<&[(u32, u32)]>> {
        let indexed = filters.0.iter().filter_map(|condition| {
            let entries = condition.literals()?.into_iter().map(|value| format!("{}{value}", condition.prefix));
            Some(entries.map(|entry| self.run_of(&entry)).collect::<Vec<_>>())
        });
        indexed.min_by_key(|runs| total(runs))
    }

    fn run_of(&self, entry: &str) -> &[(u32, u32)] {
        let wanted = self.hasher.hash_one(entry) as u32;
        let from = &self.index[self.index.partition_point(|(hash, _)| *hash < wanted)..];
        &from[..from.partition_point(|(hash, _)| *hash == wanted)]
    }
}

fn total(runs: &[&[(u32, u32)]]) -> usize {
    runs.iter().map(|run| run.len()).sum()
}
