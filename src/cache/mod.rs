//! A bounded read-through cache.
//!
//! Readers of one key share a load and its failure. A load outlives its readers, never replaces a newer value, and is
//! not kept if an invalidation came after it began. An expired value stands in while loads fail, unless it says that
//! the thing is absent.

mod flight;
mod freshness;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::Either;
use parking_lot::{Mutex, MutexGuard};
use quick_cache::{OptionsBuilder, Weighter};
use tokio::time::Instant;

use self::flight::{Flight, Flights};
pub use self::freshness::{CacheCounters, CacheStats, Freshness, Observed, Provenance, STALE_PATIENCE, Served, Source};
use crate::clock::Clock;

/// A failed load answers further reads of its key for this long, so that a caller's retry loop stays off the cloud.
const FAILURE_TTL: Duration = Duration::from_secs(1);
const MAX_FAILURES: usize = 20_000;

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
    /// The greatest total weight.
    pub capacity: u64,
}

#[derive(Clone)]
struct ByWeight;

impl<K, V: Cacheable> Weighter<K, Observed<V>> for ByWeight {
    fn weight(&self, _: &K, entry: &Observed<V>) -> u64 {
        entry.value.weight().max(1)
    }
}

pub struct Cache<K, V, E> {
    name: &'static str,
    policy: Policy,
    clock: Clock,
    /// Read without `loads`, but only ever changed under it.
    entries: quick_cache::sync::Cache<K, Observed<V>, ByWeight>,
    loads: Mutex<Loads<K, V, E>>,
    counters: CacheCounters,
}

struct Loads<K, V, E> {
    /// Bounded by the queues that the loads wait in, which refuse at once when full.
    flights: HashMap<K, Flights<V, E>>,
    failures: quick_cache::unsync::Cache<K, Observed<E>>,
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
        // One shard, because an entry may weigh as much as the whole capacity.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(policy.capacity.clamp(16, 4096) as usize)
            .weight_capacity(policy.capacity)
            .build()
            .expect("both capacities are set");
        let entries = quick_cache::sync::Cache::with_options(options, ByWeight, Default::default(), Default::default());
        let failures = quick_cache::unsync::Cache::new(MAX_FAILURES);
        let loads = Mutex::new(Loads { flights: HashMap::new(), failures, swept: None, invalidated: None });
        Arc::new(Self { name, policy, clock, entries, loads, counters: CacheCounters::default() })
    }

    /// Answers from the cache, or from a load that it starts or joins before it returns.
    ///
    /// `load` is given the time at which it starts, to stamp its result with unless it knows a later one.
    pub fn get<Start, Load>(
        self: &Arc<Self>,
        key: &K,
        freshness: Freshness,
        load: Start,
    ) -> impl Future<Output = Result<Served<V>, E>> + Send + use<K, V, E, Start, Load>
    where
        Start: FnOnce(Instant) -> Load + Send + 'static,
        Load: Future<Output = Result<Observed<V>, E>> + Send + 'static,
    {
        let ready = |answer| Either::Left(std::future::ready(answer));
        if let Some(hit) = self.hit(key, freshness) {
            return ready(Ok(hit));
        }
        let loads = self.loads.lock();
        // A load may have landed between the look above and the lock.
        if let Some(hit) = self.hit(key, freshness) {
            return ready(Ok(hit));
        }
        let recent = |failure: &&Observed<E>| {
            let age = self.clock.since(failure.at);
            age < FAILURE_TTL && freshness.accepts(age)
        };
        if let Some(failure) = loads.failures.get(key).filter(recent) {
            return ready(self.fall_back(key, freshness, failure.value.clone(), Source::Joined));
        }
        let (flight, source) = self.join_or_start(loads, key, freshness, load);
        Either::Right(self.clone().wait(key.clone(), freshness, flight, source))
    }

    /// Loads a key for nobody in particular: shares a running load, waits however long it takes and counts nothing.
    pub async fn refresh<Load>(
        self: &Arc<Self>,
        key: &K,
        load: impl FnOnce(Instant) -> Load + Send + 'static,
    ) -> Result<(), E>
    where
        Load: Future<Output = Result<Observed<V>, E>> + Send + 'static,
    {
        let (flight, _) = self.join_or_start(self.loads.lock(), key, Freshness::ANY, load);
        flight.result.wait().await.clone().map(drop)
    }

    fn join_or_start<Load>(
        self: &Arc<Self>,
        mut loads: MutexGuard<'_, Loads<K, V, E>>,
        key: &K,
        freshness: Freshness,
        load: impl FnOnce(Instant) -> Load + Send + 'static,
    ) -> (Arc<Flight<V, E>>, Source)
    where
        Load: Future<Output = Result<Observed<V>, E>> + Send + 'static,
    {
        let flights = loads.flights.entry(key.clone()).or_default();
        if let Some(flight) = flights.joinable(freshness, &self.clock) {
            return (flight, Source::Joined);
        }
        let (flight, turns) = (flights.add(), flights.turns.clone());
        let turn = turns.clone().try_acquire_owned().ok();
        let started = turn.as_ref().map(|_| *flight.started.get_or_init(|| self.clock.instant()));
        drop(loads);

        let loading = match started {
            Some(started) => Either::Left(load(started).map(|result| (result, turn))),
            None => {
                let (cache, flight) = (self.clone(), flight.clone());
                Either::Right(async move {
                    let turn = turns.acquire_owned().await.ok();
                    let started = {
                        let _loads = cache.loads.lock();
                        *flight.started.get_or_init(|| cache.clock.instant())
                    };
                    (load(started).await, turn)
                })
            }
        };
        let (cache, landing, loaded_key) = (self.clone(), flight.clone(), key.clone());
        tokio::spawn(async move {
            let (result, _turn) = AssertUnwindSafe(loading).catch_unwind().await.unwrap_or((Err(E::no_answer()), None));
            cache.land(loaded_key, &landing, result);
        });
        (flight, Source::Miss)
    }

    /// The cached value if it is fresh enough. Never loads.
    pub fn hit(&self, key: &K, freshness: Freshness) -> Option<Served<V>> {
        self.serve_if_fresh(self.entries.get(key)?, freshness)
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
    pub fn serve_if_fresh(&self, entry: Observed<V>, freshness: Freshness) -> Option<Served<V>> {
        let served = self.describe(entry, Source::Hit);
        let Provenance { age, lifetime, .. } = served.provenance;
        (age < lifetime && freshness.accepts(age)).then(|| self.counted(served))
    }

    fn describe(&self, entry: Observed<V>, source: Source) -> Served<V> {
        let lifetime = if entry.value.is_absent() { self.policy.absent_ttl } else { self.policy.ttl };
        Served { value: entry.value, provenance: Provenance { source, age: self.clock.since(entry.at), lifetime } }
    }

    fn counted(&self, served: Served<V>) -> Served<V> {
        self.counters.record(served.provenance.source);
        served
    }

    fn stale(&self, key: &K, freshness: Freshness) -> Option<Served<V>> {
        let entry = self.entries.get(key).filter(|entry| freshness.allow_stale && !entry.value.is_absent())?;
        let mut served = self.describe(entry, Source::Stale);
        let Provenance { age, lifetime, .. } = served.provenance;
        if age < lifetime {
            served.provenance.source = Source::Hit;
        }
        (age < lifetime + self.policy.stale_if_error && freshness.accepts(age)).then_some(served)
    }

    fn fall_back(&self, key: &K, freshness: Freshness, error: E, source: Source) -> Result<Served<V>, E> {
        match self.stale(key, freshness).filter(|_| error.allows_stale()) {
            Some(stale) => Ok(self.counted(stale)),
            None => {
                self.counters.record(source);
                Err(error)
            }
        }
    }

    async fn wait(
        self: Arc<Self>,
        key: K,
        freshness: Freshness,
        flight: Arc<Flight<V, E>>,
        source: Source,
    ) -> Result<Served<V>, E> {
        let deadline = Instant::now() + self.policy.timeout;
        let patience = deadline.min(flight.created + STALE_PATIENCE);
        if tokio::time::timeout_at(patience, flight.result.wait()).await.is_err()
            && let Some(stale) = self.stale(&key, freshness)
        {
            return Ok(self.counted(stale));
        }
        match tokio::time::timeout_at(deadline, flight.result.wait()).await {
            Ok(Ok(loaded)) => Ok(self.counted(self.describe(loaded.clone(), source))),
            Ok(Err(error)) => self.fall_back(&key, freshness, error.clone(), source),
            Err(_) => self.fall_back(&key, freshness, E::no_answer(), source),
        }
    }

    fn land(&self, key: K, flight: &Arc<Flight<V, E>>, mut result: Result<Observed<V>, E>) {
        let mut loads = self.loads.lock();
        if loads.flights.get_mut(&key).is_some_and(|flights| flights.remove(flight)) {
            loads.flights.remove(&key);
        }
        match &mut result {
            _ if flight.is_fenced() => {}
            Ok(loaded) => {
                loads.failures.remove(&key);
                match self.entries.peek(&key) {
                    Some(newer) if newer.at > loaded.at => *loaded = newer,
                    _ => self.entries.insert(key, loaded.clone()),
                }
            }
            Err(error) if error.is_shared() => {
                let now = self.clock.instant();
                // Keys can be large, so spent failures must not pile up through a long outage.
                if loads.swept.is_none_or(|swept| now - swept >= FAILURE_TTL) {
                    loads.failures.retain(|_, failure| now - failure.at < FAILURE_TTL);
                    loads.swept = Some(now);
                }
                loads.failures.insert(key, Observed { value: error.clone(), at: now });
            }
            Err(_) => {}
        }
        let _ = flight.result.set(result);
    }
}
