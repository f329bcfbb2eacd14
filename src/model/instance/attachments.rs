//! Which instance each volume, interface and attachment was last seen on.

use std::hash::{BuildHasher, RandomState};

use super::InstanceId;

/// An instance has a root volume, an interface and that interface's attachment, and often more.
const PER_INSTANCE: usize = 6;

pub struct Attachments {
    /// By a hash of the id, which takes a third of the memory. A collision would only have another
    /// instance read again.
    holders: quick_cache::sync::Cache<u64, InstanceId>,
    hasher: RandomState,
}

impl Attachments {
    pub fn new(max_instances: usize) -> Self {
        let capacity = (max_instances * PER_INSTANCE) as u64;
        let holders = quick_cache::sync::Cache::with_weighter(1024, capacity, quick_cache::UnitWeighter);
        Self { holders, hasher: RandomState::new() }
    }

    pub fn add(&self, attachment: &str, instance: InstanceId) {
        self.holders.insert(self.hasher.hash_one(attachment), instance);
    }

    pub fn holder_of(&self, attachment: &str) -> Option<InstanceId> {
        self.holders.get(&self.hasher.hash_one(attachment))
    }
}
