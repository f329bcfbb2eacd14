//! A bounded read-through cache: a [`SingleFlight`] that keeps its values.
//!
//! A read is answered with a fresh value, else by a load, else with a stale value ([`or_stale`]). A
//! load never replaces a newer value, and is not kept if an invalidation came after it began. A
//! value that says that the thing is absent is never served stale.

mod entries;
mod stale;
mod stats;
#[cfg(test)]
mod tests;

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::future::Either;
use tokio::time::Instant;

use self::entries::Entries;
pub use self::entries::{Cacheable, Policy};
pub use self::stale::{WaitLimits, or_stale};
pub use self::stats::{CacheCounters, CacheStats};
pub use super::freshness::{Bound, Freshness, Observed, Provenance, Served, Source};
pub use super::single_flight::LoadError;
use super::single_flight::SingleFlight;
use crate::clock::{Clock, Moment};

const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

type Loads<K, V, E> = SingleFlight<K, Observed<V>, E, Entries<K, V>>;

pub struct Cache<K, V, E> {
    name: &'static str,
    flights: Arc<Loads<K, V, E>>,
    counters: CacheCounters,
}

impl<K, V, E> Cache<K, V, E>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Cacheable,
    E: LoadError,
{
    pub fn new(name: &'static str, policy: Policy, clock: Clock) -> Arc<Self> {
        let entries = Entries::new(policy, clock.clone());
        let flights = SingleFlight::with_store(entries, policy.timeout, clock.clone());
        let cache = Arc::new(Self { name, flights, counters: CacheCounters::default() });
        cache.start_sweeping(clock);
        cache
    }

    /// Answers from the cache, or from a load that it starts or joins before it returns.
    ///
    /// `load` is given the time at which it starts, to stamp its result with unless it knows a
    /// later one.
    pub fn get<B, Start, Load>(
        self: &Arc<Self>,
        key: &K,
        bound: B,
        load: Start,
    ) -> impl Future<Output = Result<Served<V>, E>> + Send + use<K, V, E, B, Start, Load>
    where
        B: Into<Bound>,
        Start: FnOnce(Moment) -> Load + Send + 'static,
        Load: Future<Output = Result<Observed<V>, E>> + Send + 'static,
    {
        let bound = bound.into();
        if let Some(hit) = self.hit(key, bound) {
            return Either::Left(std::future::ready(Ok(hit)));
        }
        let mut read = self.flights.begin(key, bound, load);
        let cache = self.clone();
        let key = key.clone();
        // Boxed, so that the future of a hit stays small.
        Either::Right(Box::pin(async move {
            let deadline = cache.deadline();
            let limits = WaitLimits::since(read.requested_at()).until(deadline);
            let loaded = async {
                let entry = read.result(Some(deadline)).await?;
                Ok(cache.store().describe(entry, read.source()))
            };
            let result = or_stale(loaded, limits, || cache.stale(&key, bound)).await;
            cache.count_result(result, read.source())
        }))
    }

    /// Shares a running load that is new enough, and never starts one.
    ///
    /// Returns when the load was requested, on Tokio's clock, and its answer.
    pub fn join<'a>(
        &'a self,
        key: &'a K,
        bound: Bound,
    ) -> Option<(Instant, impl Future<Output = Result<Served<V>, E>> + 'a)> {
        let waiter = self.flights.join(key, bound)?;
        let requested_at = waiter.requested_at();
        let limits = WaitLimits::since(requested_at).until(self.deadline());
        let answer = async move {
            let loaded = async { Ok(self.store().describe(waiter.result().await?, Source::Joined)) };
            let result = or_stale(loaded, limits, || self.stale(key, bound)).await;
            self.count_result(result, Source::Joined)
        };
        Some((requested_at, answer))
    }

    /// Loads a key in the background: shares a running load, waits however long it takes and counts
    /// nothing.
    pub async fn refresh<Start, Load>(&self, key: &K, load: Start) -> Result<(), E>
    where
        Start: FnOnce(Moment) -> Load + Send + 'static,
        Load: Future<Output = Result<Observed<V>, E>> + Send + 'static,
    {
        self.flights.reload(key, load).result().await.map(drop)
    }

    /// The cached value if it is fresh enough. Never loads.
    pub fn hit(&self, key: &K, bound: Bound) -> Option<Served<V>> {
        self.serve_if_fresh(self.store().get(key)?, bound)
    }

    /// Counts a peeked entry as a hit, if it is fresh enough.
    pub fn serve_if_fresh(&self, entry: Observed<V>, bound: Bound) -> Option<Served<V>> {
        self.store().if_fresh(entry, bound).map(|served| self.counted(served))
    }

    /// Whether a read would hit. Not counted.
    pub fn is_fresh(&self, key: &K, bound: Bound) -> bool {
        self.peek(key).is_some_and(|entry| self.store().if_fresh(entry, bound).is_some())
    }

    /// The value that may stand in for a failed load. Not counted.
    pub fn stale(&self, key: &K, bound: Bound) -> Option<Served<V>> {
        self.store().stale(key, bound)
    }

    /// The cached value whatever its age. Neither counted nor marked as used.
    pub fn peek(&self, key: &K) -> Option<Observed<V>> {
        self.store().peek(key)
    }

    /// Every cached value whatever its age.
    pub fn entries(&self) -> impl Iterator<Item = (K, Observed<V>)> + '_ {
        self.store().iter()
    }

    /// Keeps a value that another read brought, unless it is older than the entry or than an
    /// invalidation.
    pub fn offer(&self, key: K, offered: Observed<V>) {
        self.store().offer(key, offered);
    }

    /// Drops the entry if it was read before `than`.
    pub fn evict_older(&self, key: &K, than: Moment) {
        self.store().evict_older(key, than);
    }

    /// Returns how many entries it dropped, as [`Self::invalidate_all`] does.
    pub fn invalidate(&self, key: &K) -> usize {
        // The fence comes first, or a running load could store its value after the removal.
        self.flights.fence(key);
        self.store().invalidate(key)
    }

    pub fn invalidate_all(&self) -> usize {
        self.flights.fence_all();
        self.store().invalidate_all()
    }

    pub fn ttl(&self) -> Duration {
        self.store().policy().ttl
    }

    pub fn stats(&self) -> CacheStats {
        self.counters.stats(self.name, self.store().len())
    }

    pub fn counted(&self, served: Served<V>) -> Served<V> {
        self.counters.record(served.provenance.source);
        served
    }

    /// A failure counts as the miss or the join that it was.
    fn count_result(&self, result: Result<Served<V>, E>, source: Source) -> Result<Served<V>, E> {
        self.counters.record(result.as_ref().map_or(source, |served| served.provenance.source));
        result
    }

    fn store(&self) -> &Entries<K, V> {
        self.flights.store()
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.store().policy().timeout
    }

    /// Frees dead entries, which would otherwise stay until others need their room.
    /// Ends with the cache.
    fn start_sweeping(self: &Arc<Self>, clock: Clock) {
        let cache = Arc::downgrade(self);
        let mut due = clock.moment() + SWEEP_INTERVAL;
        tokio::spawn(async move {
            loop {
                clock.sleep_until(due).await;
                due = clock.moment() + SWEEP_INTERVAL;
                let Some(cache) = cache.upgrade() else { return };
                let sweep = move || {
                    cache.store().remove_dead();
                    cache.flights.shrink();
                };
                let _ = tokio::task::spawn_blocking(sweep).await;
            }
        });
    }
}
