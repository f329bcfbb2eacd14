//! A complete answer to one set of filters.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::Instance;
use crate::fingerprint::Fingerprint;

#[derive(Debug)]
pub struct Listing {
    /// In the cloud's order.
    instances: Vec<Arc<Instance>>,
    /// Tells this listing from every other, also one with the same instances in another order.
    pub serial: Fingerprint,
    by_id: OnceLock<(Vec<u32>, Fingerprint)>,
}

impl Listing {
    pub fn new(instances: Vec<Arc<Instance>>) -> Arc<Self> {
        Arc::new(Self { instances, serial: Fingerprint(fastrand::u128(..).to_le_bytes()), by_id: OnceLock::new() })
    }

    /// For instances that were read apart: puts those of one reservation next to each other, as EC2 does.
    pub fn grouped(mut instances: Vec<Arc<Instance>>) -> Arc<Self> {
        let mut ranks = HashMap::new();
        for (rank, instance) in instances.iter().enumerate() {
            ranks.entry(instance.reservation_xml.clone()).or_insert(rank);
        }
        instances.sort_by_cached_key(|instance| ranks.get(&instance.reservation_xml).copied());
        Self::new(instances)
    }

    pub fn instances(&self) -> &[Arc<Instance>] {
        &self.instances
    }

    /// What it costs beyond its records, which the caches hold too for as long as they do not change.
    pub fn own_bytes(&self) -> usize {
        self.instances.len() * (size_of::<Arc<Instance>>() + size_of::<u32>())
    }

    /// The instance at `index` in the order of ids, which is stable where the cloud's is not.
    pub fn nth_by_id(&self, index: usize) -> &Instance {
        &self.instances[self.sorted().0[index] as usize]
    }

    /// The same for any listing of the same records.
    pub fn content(&self) -> Fingerprint {
        self.sorted().1
    }

    fn sorted(&self) -> &(Vec<u32>, Fingerprint) {
        self.by_id.get_or_init(|| {
            let mut order: Vec<u32> = (0..self.instances.len() as u32).collect();
            order.sort_by_cached_key(|position| self.instances[*position as usize].id);
            let content =
                Fingerprint::of_parts(order.iter().map(|position| self.instances[*position as usize].fingerprint));
            (order, content)
        })
    }
}
