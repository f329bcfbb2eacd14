//! What a read does when it misses: it starts or joins a load, and waits for it.

use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::Either;
use parking_lot::MutexGuard;
use tokio::time::{Instant, timeout_at};

use super::flight::{Flight, Waiter};
use super::{
    Bound, Cache, Cacheable, FAILURE_TTL, Freshness, LoadError, Loads, Observed, STALE_FALLBACK_TIMEOUT, Served, Source,
};

/// How often a reader begins again because the load that it joined failed for its starter's sake.
const MAX_REJOINS: usize = 3;

pub enum Read<V, E, Start> {
    Answered(Result<Served<V>, E>),
    Started(Waiter<V, E>),
    /// With the reader's own load, which it may still need.
    Joined(Waiter<V, E>, Start),
}

impl<K, V, E> Cache<K, V, E>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Cacheable,
    E: LoadError,
{
    /// Loads a key for nobody in particular: shares a running load, waits however long it takes and counts nothing.
    pub async fn refresh<Load>(
        self: &Arc<Self>,
        key: &K,
        load: impl FnOnce(Instant) -> Load + Send + 'static,
    ) -> Result<(), E>
    where
        Load: Future<Output = Result<Observed<V>, E>> + Send + 'static,
    {
        let waiter = {
            let loads = self.loads.lock();
            self.joinable(&loads, key, Freshness::ANY.into()).unwrap_or_else(|| self.start(loads, key, load))
        };
        waiter.0.result.wait().await.clone().map(drop)
    }

    /// Shares a running load that is new enough, and never starts one. Gives its start on Tokio's clock, and its answer.
    pub fn join<'a>(
        &'a self,
        key: &'a K,
        bound: Bound,
    ) -> Option<(Instant, impl Future<Output = Result<Served<V>, E>> + 'a)> {
        let waiter = self.joinable(&self.loads.lock(), key, bound)?;
        let deadline = Instant::now() + self.policy.timeout;
        Some((waiter.0.created, async move {
            let answer = self.wait(key, bound, waiter, Source::Joined, deadline).await;
            answer.or_else(|error| self.fall_back(key, bound, error, Source::Joined))
        }))
    }

    pub(super) fn begin_read<Start, Load>(self: &Arc<Self>, key: &K, bound: Bound, load: Start) -> Read<V, E, Start>
    where
        Start: FnOnce(Instant) -> Load + Send + 'static,
        Load: Future<Output = Result<Observed<V>, E>> + Send + 'static,
    {
        if let Some(hit) = self.hit(key, bound) {
            return Read::Answered(Ok(hit));
        }
        let loads = self.loads.lock();
        // A load may have landed between the look above and the lock.
        if let Some(hit) = self.hit(key, bound) {
            return Read::Answered(Ok(hit));
        }
        let recent = |failure: &&Observed<E>| {
            let age = self.clock.since(failure.at);
            age < FAILURE_TTL && bound.freshness.accepts(age)
        };
        if let Some(failure) = loads.failures.get(key).filter(recent) {
            return Read::Answered(self.fall_back(key, bound, failure.value.clone(), Source::Joined));
        }
        match self.joinable(&loads, key, bound) {
            Some(waiter) => Read::Joined(waiter, load),
            None => Read::Started(self.start(loads, key, load)),
        }
    }

    pub(super) async fn finish_read<Start, Load>(
        self: Arc<Self>,
        key: K,
        bound: Bound,
        mut read: Read<V, E, Start>,
    ) -> Result<Served<V>, E>
    where
        Start: FnOnce(Instant) -> Load + Send + 'static,
        Load: Future<Output = Result<Observed<V>, E>> + Send + 'static,
    {
        let deadline = Instant::now() + self.policy.timeout;
        let mut rejoins = 0;
        loop {
            let (waiter, source, own_load) = match read {
                Read::Answered(answer) => return answer,
                Read::Started(waiter) => (waiter, Source::Miss, None),
                Read::Joined(waiter, load) => (waiter, Source::Joined, Some(load)),
            };
            let error = match self.wait(&key, bound, waiter, source, deadline).await {
                Ok(served) => return Ok(served),
                Err(error) => error,
            };
            let may_begin_again = !error.is_shared() && rejoins < MAX_REJOINS && Instant::now() < deadline;
            match own_load.filter(|_| may_begin_again) {
                Some(load) => read = self.begin_read(&key, bound, load),
                None => return self.fall_back(&key, bound, error, source),
            }
            rejoins += 1;
        }
    }

    fn joinable(&self, loads: &Loads<K, V, E>, key: &K, bound: Bound) -> Option<Waiter<V, E>> {
        loads.flights.get(key)?.joinable(bound, &self.clock).map(Waiter::of)
    }

    fn start<Load>(
        self: &Arc<Self>,
        mut loads: MutexGuard<'_, Loads<K, V, E>>,
        key: &K,
        load: impl FnOnce(Instant) -> Load + Send + 'static,
    ) -> Waiter<V, E>
    where
        Load: Future<Output = Result<Observed<V>, E>> + Send + 'static,
    {
        let flights = loads.flights.entry(key.clone()).or_default();
        let flight = flights.add();
        let turns = flights.turns.clone();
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
        let waiter = Waiter::of(flight.clone());
        let cache = self.clone();
        let key = key.clone();
        tokio::spawn(async move {
            // Dropping a load stops whatever pages it is reading.
            let ended = tokio::select! {
                ended = AssertUnwindSafe(loading).catch_unwind() => ended.ok(),
                () = flight.unawaited_for(cache.abandon_after) => None,
            };
            let (result, _turn) = ended.unwrap_or_else(|| (Err(E::no_answer()), None));
            cache.land(key, &flight, result);
        });
        waiter
    }

    /// The load's value, or a stale one if the load is slow.
    async fn wait(
        &self,
        key: &K,
        bound: Bound,
        waiter: Waiter<V, E>,
        source: Source,
        deadline: Instant,
    ) -> Result<Served<V>, E> {
        let flight = &waiter.0;
        let patience = deadline.min(flight.created + STALE_FALLBACK_TIMEOUT);
        if timeout_at(patience, flight.result.wait()).await.is_err()
            && let Some(stale) = self.stale(key, bound)
        {
            return Ok(self.counted(stale));
        }
        let loaded = timeout_at(deadline, flight.result.wait()).await.map_err(|_| E::no_answer())?.clone()?;
        Ok(self.counted(self.describe(loaded, source)))
    }

    fn fall_back(&self, key: &K, bound: Bound, error: E, source: Source) -> Result<Served<V>, E> {
        match self.stale(key, bound).filter(|_| error.allows_stale()) {
            Some(stale) => Ok(self.counted(stale)),
            None => {
                self.counters.record(source);
                Err(error)
            }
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
                    loads.forget_spent_failures(now);
                }
                loads.failures.insert(key, Observed { value: error.clone(), at: now });
            }
            Err(_) => {}
        }
        let _ = flight.result.set(result);
    }
}
