//! Finds the record of an instance for as long as anything holds it, so that reading it again
//! unchanged costs no memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Attachments, Instance, InstanceId, Packer};

pub struct Records {
    pub packer: Packer,
    /// Kept only where writes pass through the proxy.
    pub attachments: Option<Attachments>,
    latest: Mutex<HashMap<InstanceId, Weak<Instance>>>,
    /// Outlasts the records, since an instance never changes its zone.
    zones: quick_cache::sync::Cache<InstanceId, ZoneKey>,
}

/// Equal for the instances of one zone, and smaller than its name.
pub type ZoneKey = u32;

impl Records {
    pub fn new(max_instances: usize) -> Self {
        let zones = quick_cache::sync::Cache::with_weighter(1024, max_instances as u64, quick_cache::UnitWeighter);
        Self { packer: Packer::default(), attachments: None, latest: Mutex::default(), zones }
    }

    pub fn with_attachments(self, attachments: Option<Attachments>) -> Self {
        Self { attachments, ..self }
    }

    pub fn zone_of(&self, id: InstanceId) -> Option<ZoneKey> {
        self.zones.get(&id)
    }

    pub fn get(&self, id: InstanceId) -> Option<Arc<Instance>> {
        self.latest.lock().get(&id)?.upgrade()
    }

    /// Takes the place of the instance's earlier record.
    pub fn add(&self, instance: Instance) -> Arc<Instance> {
        if let Some(zone) = instance.zone() {
            let key = BuildHasherDefault::<DefaultHasher>::new().hash_one(zone) as ZoneKey;
            self.zones.insert(instance.id, key);
        }
        let instance = Arc::new(instance);
        let earlier = self.latest.lock().insert(instance.id, Arc::downgrade(&instance));
        if let Some(earlier) = earlier.as_ref().and_then(Weak::upgrade) {
            earlier.supersede();
        }
        instance
    }

    pub fn forget_dropped(&self) {
        let mut latest = self.latest.lock();
        latest.retain(|_, record| record.strong_count() > 0);
        latest.shrink_to_fit();
    }
}
