//! Lets all who read one key share one load.
//!
//! - A reader joins a running load if it began recently enough for that reader, and
//!   else starts one.
//! - A failure is shared too, and for a second afterwards. If it concerns only the reader who
//!   started the load, such as a full queue, those who joined begin again.
//! - A load runs in a task of its own, as part of the request that started it. It
//!   outlives its readers, and is dropped once nobody has awaited it for a while.
//! - A fence hides running loads from later readers.

mod failures;
mod flight;
mod read;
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
use tokio::runtime::Handle;
use tracing::Instrument;

use self::failures::RecentFailures;
pub use self::flight::Waiter;
use self::flight::{Flight, Flights};
pub use self::read::PendingRead;
use self::read::ResultSource;
use super::freshness::{Bound, Freshness, Source};
use crate::clock::{Clock, Moment};
use crate::request_calls::Shares;
use crate::request_span;

pub trait LoadError: Clone + Send + Sync + 'static {
    /// The reader's deadline passed, or the load died.
    fn no_answer() -> Self;
    /// False when the error is itself the answer, as for an invalid request.
    fn allows_stale(&self) -> bool;
    /// False when the error concerns the reader and not the key, as for a full queue.
    fn is_shared(&self) -> bool;
}

/// Where the values of finished loads are kept. `()` keeps none.
///
/// Both methods run under the single flight's lock, so a reader finds either a load or its value.
pub trait ValueStore<K, V>: Send + Sync + 'static {
    /// A value that makes a load needless.
    fn get_fresh(&self, key: &K, bound: Bound) -> Option<V>;
    /// Takes the value of a load that was not fenced. Returns what its readers should get.
    fn keep(&self, key: K, loaded: V) -> V;
}

impl<K, V> ValueStore<K, V> for () {
    fn get_fresh(&self, _: &K, _: Bound) -> Option<V> {
        None
    }

    fn keep(&self, _: K, loaded: V) -> V {
        loaded
    }
}

pub struct SingleFlight<K, V, E, S = ()> {
    abandon_after: Duration,
    /// Where it was made. A caller's own may be single-threaded, and parsing a reply would stall it.
    runtime: Handle,
    clock: Clock,
    loads: Mutex<Loads<K, V, E>>,
    store: S,
}

struct Loads<K, V, E> {
    /// Bounded by the queues that the loads wait in, which refuse at once when full.
    running: HashMap<K, Flights<V, E>>,
    failures: RecentFailures<K, E>,
}

impl<K: Eq + Hash, V, E> SingleFlight<K, V, E> {
    /// A load is dropped when nobody has awaited it for `abandon_after`.
    pub fn new(abandon_after: Duration, clock: Clock) -> Arc<Self> {
        Self::with_store((), abandon_after, clock)
    }
}

impl<K: Eq + Hash, V, E, S> SingleFlight<K, V, E, S> {
    pub fn with_store(store: S, abandon_after: Duration, clock: Clock) -> Arc<Self> {
        let loads = Loads { running: HashMap::new(), failures: RecentFailures::new() };
        Arc::new(Self { abandon_after, runtime: Handle::current(), clock, loads: Mutex::new(loads), store })
    }

    pub fn store(&self) -> &S {
        &self.store
    }

    /// Later readers get neither the key's running loads nor its last failure. Those loads still
    /// answer the readers that they have, but their results are not kept.
    pub fn fence(&self, key: &K) {
        let mut loads = self.loads.lock();
        loads.failures.remove(key);
        if let Some(flights) = loads.running.get(key) {
            flights.fence();
        }
    }

    pub fn fence_all(&self) {
        let mut loads = self.loads.lock();
        loads.failures.clear();
        loads.running.values().for_each(Flights::fence);
    }

    /// Frees the memory that a past burst of loads or failures took.
    pub fn shrink(&self) {
        let mut loads = self.loads.lock();
        loads.failures.remove_expired(self.clock.moment());
        loads.running.shrink_to_fit();
    }

    /// How many keys have an unfinished load, and how many a remembered failure.
    #[cfg(test)]
    pub fn key_counts(&self) -> (usize, usize) {
        let loads = self.loads.lock();
        (loads.running.len(), loads.failures.len())
    }
}

impl<K, V, E, S> SingleFlight<K, V, E, S>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    E: LoadError,
    S: ValueStore<K, V>,
{
    /// Starts or joins a load before it returns. The future waits however long the load takes, and
    /// says whether the reader started it ([`Source::Miss`]) or joined it ([`Source::Joined`]).
    ///
    /// `load` is given the time at which it starts, on the [`Clock`].
    pub fn run<B, Start, Load>(
        self: &Arc<Self>,
        key: &K,
        bound: B,
        load: Start,
    ) -> impl Future<Output = Result<(V, Source), E>> + Send + use<K, V, E, S, B, Start, Load>
    where
        B: Into<Bound>,
        Start: FnOnce(Moment) -> Load + Send + 'static,
        Load: Future<Output = Result<V, E>> + Send + 'static,
    {
        let mut read = self.begin(key, bound.into(), load);
        async move {
            let value = read.result(None).await?;
            Ok((value, read.source()))
        }
    }

    /// As [`Self::run`], for a reader that times its own wait.
    pub fn begin<Start, Load>(self: &Arc<Self>, key: &K, bound: Bound, load: Start) -> PendingRead<K, V, E, S, Start>
    where
        Start: FnOnce(Moment) -> Load + Send + 'static,
        Load: Future<Output = Result<V, E>> + Send + 'static,
    {
        let (from, load) = self.join_or_start(key, bound, load);
        PendingRead { flights: self.clone(), key: key.clone(), bound, from, load }
    }

    /// Joins a running load that is new enough, and never starts one.
    pub fn join(&self, key: &K, bound: Bound) -> Option<Waiter<V, E>> {
        self.joinable(&self.loads.lock(), key, bound)
    }

    /// Joins any running load or starts one, even if there is a stored value or a recent failure.
    pub fn reload<Start, Load>(self: &Arc<Self>, key: &K, load: Start) -> Waiter<V, E>
    where
        Start: FnOnce(Moment) -> Load + Send + 'static,
        Load: Future<Output = Result<V, E>> + Send + 'static,
    {
        let loads = self.loads.lock();
        match self.joinable(&loads, key, Freshness::ANY.into()) {
            Some(waiter) => waiter,
            None => self.start(loads, key, load),
        }
    }

    /// Gives `load` back if the reader joined another, since it may yet need its own.
    fn join_or_start<Start, Load>(
        self: &Arc<Self>,
        key: &K,
        bound: Bound,
        load: Start,
    ) -> (ResultSource<V, E>, Option<Start>)
    where
        Start: FnOnce(Moment) -> Load + Send + 'static,
        Load: Future<Output = Result<V, E>> + Send + 'static,
    {
        let loads = self.loads.lock();
        // A load may have finished since the reader last looked in the store.
        if let Some(value) = self.store.get_fresh(key, bound) {
            return (ResultSource::Stored(value), None);
        }
        if let Some(error) = loads.failures.get(key, bound.freshness, self.clock.moment()) {
            return (ResultSource::RecentFailure(error.clone()), None);
        }
        match self.joinable(&loads, key, bound) {
            Some(waiter) => (ResultSource::Joined(waiter), Some(load)),
            None => (ResultSource::Started(self.start(loads, key, load)), None),
        }
    }

    fn joinable(&self, loads: &Loads<K, V, E>, key: &K, bound: Bound) -> Option<Waiter<V, E>> {
        loads.running.get(key)?.joinable(bound, &self.clock).map(Waiter::new)
    }

    fn start<Start, Load>(self: &Arc<Self>, mut loads: MutexGuard<Loads<K, V, E>>, key: &K, load: Start) -> Waiter<V, E>
    where
        Start: FnOnce(Moment) -> Load + Send + 'static,
        Load: Future<Output = Result<V, E>> + Send + 'static,
    {
        let (flight, turns) = loads.running.entry(key.clone()).or_default().add();
        let turn = turns.clone().try_acquire_owned().ok();
        let started = turn.is_some().then(|| flight.mark_started(&self.clock));
        drop(loads);

        let loading = match started {
            // Called here and not in the task, so that a reader's many keys reach a batch together.
            Some(started) => Either::Left(load(started).map(|result| (result, turn))),
            None => {
                let this = self.clone();
                let flight = flight.clone();
                Either::Right(async move {
                    let turn = turns.acquire_owned().await.ok();
                    let started = {
                        let _loads = this.loads.lock();
                        flight.mark_started(&this.clock)
                    };
                    (load(started).await, turn)
                })
            }
        };
        let waiter = Waiter::new(flight.clone());
        let this = self.clone();
        let key = key.clone();
        let task = async move {
            // Dropping a load stops whatever pages it is reading.
            let ended = tokio::select! {
                ended = AssertUnwindSafe(loading).catch_unwind() => ended.ok(),
                () = flight.unawaited_for(this.abandon_after) => None,
            };
            // The turn is held until the result is stored.
            let (result, _turn) = ended.unwrap_or_else(|| (Err(E::no_answer()), None));
            this.finish(key, &flight, result);
        };
        self.runtime.spawn(Shares::current().scope(task).instrument(request_span::current()));
        waiter
    }

    fn finish(&self, key: K, flight: &Arc<Flight<V, E>>, result: Result<V, E>) {
        let mut loads = self.loads.lock();
        if let Some(flights) = loads.running.get_mut(&key) {
            flights.remove(flight);
            if flights.is_empty() {
                loads.running.remove(&key);
            }
        }
        if flight.is_fenced() {
            return flight.publish(result);
        }
        match result {
            Ok(loaded) => {
                loads.failures.remove(&key);
                flight.publish(Ok(self.store.keep(key, loaded)));
            }
            Err(error) => {
                if error.is_shared() {
                    loads.failures.insert(key, error.clone(), self.clock.moment());
                }
                flight.publish(Err(error));
            }
        }
    }
}
