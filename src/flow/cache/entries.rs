//! The values that a cache holds, and the rules for when one is fresh, stale or dead.

use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use quick_cache::{OptionsBuilder, Weighter};

use crate::clock::{Clock, Moment};
use crate::flow::freshness::{Bound, Observed, Provenance, Served, Source};
use crate::flow::key_weight::key_weight;
use crate::flow::single_flight::ValueStore;

pub trait Cacheable: Clone + Send + Sync + 'static {
    /// Whether this says that the thing does not exist. Such a value is short-lived and never
    /// served stale.
    fn is_absent(&self) -> bool {
        false
    }

    /// How much of [`Policy::capacity`] it takes.
    fn weight(&self) -> u64 {
        1
    }
}

impl<T: Clone + Send + Sync + 'static> Cacheable for Option<T> {
    fn is_absent(&self) -> bool {
        self.is_none()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub ttl: Duration,
    pub absent_ttl: Duration,
    /// How long past `ttl` a value may stand in for a failed load.
    pub stale_if_error: Duration,
    /// The longest that a reader waits for a load, and that a load runs with nobody waiting.
    pub timeout: Duration,
    /// The greatest total weight, of values and keys.
    pub capacity: u64,
}

pub struct Entries<K, V> {
    policy: Policy,
    clock: Clock,
    values: quick_cache::sync::Cache<K, Observed<V>, ByWeight>,
    /// The time of the last invalidation. Every change to `values` holds this lock, so that
    /// comparing ages and then inserting is one step. Reads do not take it.
    invalidated_at: Mutex<Option<Moment>>,
}

impl<K: Clone + Eq + Hash, V: Cacheable> Entries<K, V> {
    pub fn new(policy: Policy, clock: Clock) -> Self {
        // One shard, because an entry may weigh as much as the whole capacity.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(policy.capacity.clamp(16, 4096) as usize)
            .weight_capacity(policy.capacity)
            .build()
            .expect("both capacities are set");
        let values = quick_cache::sync::Cache::with_options(options, ByWeight, Default::default(), Default::default());
        Self { policy, clock, values, invalidated_at: Mutex::new(None) }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Marks the entry as used, which delays its eviction.
    pub fn get(&self, key: &K) -> Option<Observed<V>> {
        self.values.get(key)
    }

    pub fn peek(&self, key: &K) -> Option<Observed<V>> {
        self.values.peek(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, Observed<V>)> + '_ {
        self.values.iter()
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn describe(&self, entry: Observed<V>, source: Source) -> Served<V> {
        let lifetime = if entry.value.is_absent() { self.policy.absent_ttl } else { self.policy.ttl };
        let provenance = Provenance { source, age: self.clock.since(entry.at), lifetime };
        Served { value: entry.value, provenance }
    }

    pub fn if_fresh(&self, entry: Observed<V>, bound: Bound) -> Option<Served<V>> {
        let read_at = entry.at;
        let served = self.describe(entry, Source::Hit);
        let Provenance { age, lifetime, .. } = served.provenance;
        (age < lifetime && bound.accepts(read_at, age)).then_some(served)
    }

    /// The value that may stand in for a failed load.
    pub fn stale(&self, key: &K, bound: Bound) -> Option<Served<V>> {
        let entry = self.get(key)?;
        if !bound.freshness.allow_stale || entry.value.is_absent() {
            return None;
        }
        let read_at = entry.at;
        let mut served = self.describe(entry, Source::Stale);
        let Provenance { age, lifetime, .. } = served.provenance;
        // It may have been replaced while the reader waited.
        if age < lifetime {
            served.provenance.source = Source::Hit;
        }
        (age < lifetime + self.policy.stale_if_error && bound.accepts(read_at, age)).then_some(served)
    }

    pub fn offer(&self, key: K, offered: Observed<V>) {
        let invalidated_at = self.invalidated_at.lock();
        let oldest_allowed = self.peek(&key).map(|entry| entry.at).or(*invalidated_at);
        if oldest_allowed.is_none_or(|oldest| oldest <= offered.at) {
            self.values.insert(key, offered);
        }
    }

    pub fn evict_older(&self, key: &K, than: Moment) {
        let _writing = self.invalidated_at.lock();
        self.values.remove_if(key, |entry| entry.at < than);
    }

    pub fn invalidate(&self, key: &K) -> usize {
        let mut invalidated_at = self.invalidated_at.lock();
        *invalidated_at = Some(self.clock.moment());
        self.values.remove(key).is_some().into()
    }

    pub fn invalidate_all(&self) -> usize {
        let mut invalidated_at = self.invalidated_at.lock();
        *invalidated_at = Some(self.clock.moment());
        let dropped = self.values.len();
        self.values.clear();
        dropped
    }

    /// Locks for one entry at a time, so that no load waits for a whole pass.
    pub fn remove_dead(&self) {
        for (key, _) in self.iter().filter(|(_, entry)| self.is_dead(entry)) {
            let _writing = self.invalidated_at.lock();
            self.values.remove_if(&key, |entry| self.is_dead(entry));
        }
    }

    /// Whether it is too old even to be served stale.
    fn is_dead(&self, entry: &Observed<V>) -> bool {
        let Policy { ttl, absent_ttl, stale_if_error, .. } = self.policy;
        let usable_for = if entry.value.is_absent() { absent_ttl } else { ttl + stale_if_error };
        self.clock.since(entry.at) >= usable_for
    }
}

impl<K, V> ValueStore<K, Observed<V>> for Entries<K, V>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Cacheable,
{
    fn get_fresh(&self, key: &K, bound: Bound) -> Option<Observed<V>> {
        let entry = self.get(key)?;
        let at = entry.at;
        self.if_fresh(entry, bound).map(|served| Observed { value: served.value, at })
    }

    /// A load that was overtaken gives its readers the newer value.
    fn keep(&self, key: K, loaded: Observed<V>) -> Observed<V> {
        let _writing = self.invalidated_at.lock();
        if let Some(newer) = self.peek(&key).filter(|entry| entry.at > loaded.at) {
            return newer;
        }
        self.values.insert(key, loaded.clone());
        loaded
    }
}

#[derive(Clone)]
struct ByWeight;

impl<K: Hash, V: Cacheable> Weighter<K, Observed<V>> for ByWeight {
    fn weight(&self, key: &K, entry: &Observed<V>) -> u64 {
        entry.value.weight().max(1) + key_weight(key)
    }
}
