//! A bounded read-through cache.
//!
//! Readers of one key share a load and its failure, unless that failure concerns only the reader who started it. A load
//! outlives its readers by a timeout, never replaces a newer value, and is not kept if an invalidation came after it
//! began. An expired value stands in while loads fail, unless it says that the thing is absent.

mod flight;
mod freshness;
mod load;
mod sweep;
#[cfg(test)]
mod tests;
mod weight;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::future::Either;
use parking_lot::Mutex;
use quick_cache::OptionsBuilder;
use tokio::time::Instant;

use self::flight::Flights;
pub use self::freshness::{
    Bound, CacheCounters, CacheStats, Freshness, Observed, Provenance, STALE_FALLBACK_TIMEOUT, Served, Source,
};
use self::weight::{ByKey, ByWeight};
use crate::clock::Clock;

/// A failed load answers further reads of its key for this long, so that a caller's retry loop stays off the cloud.
const FAILURE_TTL: Duration = Duration::from_secs(1);
const MAX_FAILURES: u64 = 20_000;

pub trait Cacheable: Clone + Send + Sync + 'static {
    /// Whether this says that the thing does not exist. Such a value is short-lived and never served stale.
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

pub trait LoadError: Clone + Send + Sync + 'static {
    /// The reader's patience ran out, or the load died.
    fn no_answer() -> Self;
    /// False when the error is itself the answer, as for an invalid request.
    fn allows_stale(&self) -> bool;
    /// False when the error concerns the reader and not the key, as for a full queue.
    fn is_shared(&self) -> bool;
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub ttl: Duration,
    pub absent_ttl: Duration,
    /// How long past `ttl` a value may stand in for a failed load.
    pub stale_if_error: Duration,
    /// The longest that a reader waits for a load.
    pub timeout: Duration,
    /// The greatest total weight, of values and keys.
    pub capacity: u64,
}

pub struct Cache<K, V, E> {
    name: &'static str,
    policy: Policy,
    /// A load stops when nobody has awaited it for this long.
    abandon_after: Duration,
    clock: Clock,
    /// Read without `loads`, but only ever changed under it.
    entries: quick_cache::sync::Cache<K, Observed<V>, ByWeight>,
    loads: Mutex<Loads<K, V, E>>,
    counters: CacheCounters,
}

struct Loads<K, V, E> {
    /// Bounded by the queues that the loads wait in, which refuse at once when full.
    flights: HashMap<K, Flights<V, E>>,
    failures: quick_cache::unsync::Cache<K, Observed<E>, ByKey>,
    swept: Option<Instant>,
    invalidated: Option<Instant>,
}

impl<K, V, E> Cache<K, V, E>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Cacheable,
    E: LoadError,
{
    pub fn new(name: &'static str, policy: Policy, clock: Clock) -> Arc<Self> {
        Self::build(name, policy, policy.timeout, clock)
    }

    /// Shares loads and their failures, and keeps no value. Its readers decide for themselves how long to wait.
    pub fn for_loads_only(name: &'static str, abandon_after: Duration, clock: Clock) -> Arc<Self> {
        let none = Duration::ZERO;
        let timeout = Duration::from_secs(3600);
        let policy = Policy { ttl: none, absent_ttl: none, stale_if_error: none, timeout, capacity: 1 };
        Self::build(name, policy, abandon_after, clock)
    }

    fn build(name: &'static str, policy: Policy, abandon_after: Duration, clock: Clock) -> Arc<Self> {
        // One shard, because an entry may weigh as much as the whole capacity.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(policy.capacity.clamp(16, 4096) as usize)
            .weight_capacity(policy.capacity)
            .build()
            .expect("both capacities are set");
        let entries = quick_cache::sync::Cache::with_options(options, ByWeight, Default::default(), Default::default());
        let failures = quick_cache::unsync::Cache::with_weighter(4096, MAX_FAILURES, ByKey);
        let loads = Mutex::new(Loads { flights: HashMap::new(), failures, swept: None, invalidated: None });
        let counters = CacheCounters::default();
        let cache = Arc::new(Self { name, policy, abandon_after, clock, entries, loads, counters });
        cache.start_sweeping();
        cache
    }

    /// Answers from the cache, or from a load that it starts or joins before it returns.
    ///
    /// `load` is given the time at which it starts, to stamp its result with unless it knows a later one.
    pub fn get<B, Start, Load>(
        self: &Arc<Self>,
        key: &K,
        bound: B,
        load: Start,
    ) -> impl Future<Output = Result<Served<V>, E>> + Send + use<K, V, E, B, Start, Load>
    where
        B: Into<Bound>,
        Start: FnOnce(Instant) -> Load + Send + 'static,
        Load: Future<Output = Result<Observed<V>, E>> + Send + 'static,
    {
        let bound = bound.into();
        match self.begin_read(key, bound, load) {
            load::Read::Answered(answer) => Either::Left(std::future::ready(answer)),
            waiting => Either::Right(Box::pin(self.clone().finish_read(key.clone(), bound, waiting))),
        }
    }

    /// The cached value if it is fresh enough. Never loads.
    pub fn hit(&self, key: &K, bound: Bound) -> Option<Served<V>> {
        self.serve_if_fresh(self.entries.get(key)?, bound)
    }

    /// Whether a read would hit. Not counted.
    pub fn is_fresh(&self, key: &K, bound: Bound) -> bool {
        self.entries.peek(key).is_some_and(|entry| self.if_fresh(entry, bound).is_some())
    }

    /// The cached value whatever its age. Neither counted nor marked as used.
    pub fn peek(&self, key: &K) -> Option<Observed<V>> {
        self.entries.peek(key)
    }

    /// Every cached value whatever its age.
    pub fn entries(&self) -> impl Iterator<Item = (K, Observed<V>)> + '_ {
        self.entries.iter()
    }

    /// Keeps a value that was learnt on the side, unless it is older than the entry or than an invalidation.
    pub fn offer(&self, key: K, offered: Observed<V>) {
        let loads = self.loads.lock();
        let floor = self.entries.peek(&key).map(|entry| entry.at).or(loads.invalidated);
        if floor.is_none_or(|floor| floor <= offered.at) {
            self.entries.insert(key, offered);
        }
    }

    /// Drops an entry that something seen at `proof` showed to be outdated, unless the entry is newer.
    pub fn evict_older(&self, key: &K, proof: Instant) {
        let _loads = self.loads.lock();
        self.entries.remove_if(key, |entry| entry.at < proof);
    }

    pub fn invalidate(&self, key: &K) {
        let mut loads = self.loads.lock();
        loads.invalidated = Some(self.clock.instant());
        loads.failures.remove(key);
        loads.flights.get(key).into_iter().for_each(Flights::fence);
        self.entries.remove(key);
    }

    pub fn invalidate_all(&self) {
        let mut loads = self.loads.lock();
        loads.invalidated = Some(self.clock.instant());
        loads.failures.clear();
        loads.flights.values().for_each(Flights::fence);
        self.entries.clear();
    }

    pub fn ttl(&self) -> Duration {
        self.policy.ttl
    }

    pub fn stats(&self) -> CacheStats {
        self.counters.stats(self.name, self.entries.len())
    }

    /// Counts a peeked entry as a hit, if it is fresh enough.
    pub fn serve_if_fresh(&self, entry: Observed<V>, bound: Bound) -> Option<Served<V>> {
        self.if_fresh(entry, bound).map(|served| self.counted(served))
    }

    fn if_fresh(&self, entry: Observed<V>, bound: Bound) -> Option<Served<V>> {
        let read_at = entry.at;
        let served = self.describe(entry, Source::Hit);
        let Provenance { age, lifetime, .. } = served.provenance;
        (age < lifetime && bound.accepts(read_at, age)).then_some(served)
    }

    fn describe(&self, entry: Observed<V>, source: Source) -> Served<V> {
        let lifetime = if entry.value.is_absent() { self.policy.absent_ttl } else { self.policy.ttl };
        Served { value: entry.value, provenance: Provenance { source, age: self.clock.since(entry.at), lifetime } }
    }

    pub fn counted(&self, served: Served<V>) -> Served<V> {
        self.counters.record(served.provenance.source);
        served
    }

    /// The value that may stand in for a failed load. Not counted.
    pub fn stale(&self, key: &K, bound: Bound) -> Option<Served<V>> {
        let entry = self.entries.get(key).filter(|entry| bound.freshness.allow_stale && !entry.value.is_absent())?;
        let read_at = entry.at;
        let mut served = self.describe(entry, Source::Stale);
        let Provenance { age, lifetime, .. } = served.provenance;
        if age < lifetime {
            served.provenance.source = Source::Hit;
        }
        (age < lifetime + self.policy.stale_if_error && bound.accepts(read_at, age)).then_some(served)
    }
}

impl<K: Eq + Hash, V, E> Loads<K, V, E> {
    fn forget_spent_failures(&mut self, now: Instant) {
        self.failures.retain(|_, failure| now - failure.at < FAILURE_TTL);
        self.swept = Some(now);
    }
}
