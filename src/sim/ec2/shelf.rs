//! Resources by id, listed in the order in which they were added.

use std::collections::{BTreeMap, HashMap};

use crate::sim::world::aws_id;

pub struct Shelf<T> {
    items: BTreeMap<u64, (String, T)>,
    positions: HashMap<String, u64>,
    added: u64,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), positions: HashMap::new(), added: 0 }
    }
}

impl<T> Shelf<T> {
    pub fn next_id(&self, prefix: &str) -> String {
        aws_id(prefix, self.added)
    }

    pub fn put(&mut self, id: &str, item: T) {
        let position = *self.positions.entry(id.to_owned()).or_insert(self.added);
        self.added += 1;
        self.items.insert(position, (id.to_owned(), item));
    }

    pub fn get(&self, id: &str) -> Option<&T> {
        self.items.get(self.positions.get(id)?).map(|(_, item)| item)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut T> {
        self.items.get_mut(self.positions.get(id)?).map(|(_, item)| item)
    }

    pub fn remove(&mut self, id: &str) -> bool {
        self.positions.remove(id).and_then(|position| self.items.remove(&position)).is_some()
    }

    /// Each item with its position, for paging.
    pub fn iter(&self) -> impl Iterator<Item = (u64, (&str, &T))> {
        self.items.iter().map(|(position, (id, item))| (*position, (id.as_str(), item)))
    }
}
