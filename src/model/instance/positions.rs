//! Finds an instance in a list by its id. It holds only positions, a sixth of what a map would.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Instance, InstanceId};

/// Each method must be given the same list.
#[derive(Debug, Default)]
pub struct Positions {
    table: HashTable<u32>,
    hasher: RandomState,
}

impl Positions {
    /// No id may come twice.
    pub fn of(instances: &[Arc<Instance>]) -> Self {
        let mut positions = Self { table: HashTable::with_capacity(instances.len()), ..Self::default() };
        (0..instances.len()).for_each(|position| positions.insert(instances, position));
        positions
    }

    pub fn find(&self, instances: &[Arc<Instance>], id: InstanceId) -> Option<usize> {
        let found = self.table.find(self.hasher.hash_one(id), |position| instances[*position as usize].id == id);
        found.map(|position| *position as usize)
    }

    /// Adds a page to the list. The fleet can shift between pages, so an instance may come twice. The later record wins.
    pub fn merge(&mut self, instances: &mut Vec<Arc<Instance>>, page: Vec<Arc<Instance>>) {
        for instance in page {
            match self.find(instances, instance.id) {
                Some(position) => instances[position] = instance,
                None => {
                    instances.push(instance);
                    self.insert(instances, instances.len() - 1);
                }
            }
        }
    }

    fn insert(&mut self, instances: &[Arc<Instance>], position: usize) {
        let hash_at = |position: &u32| self.hasher.hash_one(instances[*position as usize].id);
        self.table.insert_unique(hash_at(&(position as u32)), position as u32, hash_at);
    }
}
