//! One load that any number of readers wait for, and the unfinished loads of one key.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::Instant;

use crate::clock::{Clock, Moment};
use crate::flow::freshness::Bound;

/// Loads of one key that may run at once. Two let a newer load overtake a hung one. Readers who
/// need a still newer one share a third, which waits, so no stream of `no-cache` reads multiplies
/// calls.
const CONCURRENT_LOADS: usize = 2;

pub struct Flight<V, E> {
    /// On Tokio's clock: it times how long readers wait, not the age of data.
    created: Instant,
    /// When the load got its turn, on the [`Clock`].
    started: OnceLock<Moment>,
    fenced: AtomicBool,
    result: SetOnce<Result<V, E>>,
    waiters: Mutex<Waiters>,
}

struct Waiters {
    count: usize,
    last_left: Instant,
}

impl<V, E> Flight<V, E> {
    /// Must run under the single flight's lock, so that a fence falls clearly before or after it.
    pub fn mark_started(&self, clock: &Clock) -> Moment {
        *self.started.get_or_init(|| clock.moment())
    }

    pub fn is_fenced(&self) -> bool {
        self.fenced.load(Ordering::Relaxed)
    }

    pub fn publish(&self, result: Result<V, E>) {
        let _ = self.result.set(result);
    }

    /// Completes when nobody has waited for `period`.
    pub async fn unawaited_for(&self, period: Duration) {
        loop {
            let last_awaited = {
                let waiters = self.waiters.lock();
                if waiters.count > 0 { Instant::now() } else { waiters.last_left }
            };
            if last_awaited.elapsed() >= period {
                return;
            }
            tokio::time::sleep_until(last_awaited + period).await;
        }
    }

    /// A load that has yet to start is new enough for everyone.
    fn satisfies(&self, bound: Bound, clock: &Clock) -> bool {
        self.started.get().is_none_or(|at| bound.accepts(*at, clock.since(*at)))
    }
}

/// A reader's hold on a load, which keeps it from being abandoned.
pub struct Waiter<V, E>(Arc<Flight<V, E>>);

impl<V: Clone, E: Clone> Waiter<V, E> {
    pub(super) fn new(flight: Arc<Flight<V, E>>) -> Self {
        flight.waiters.lock().count += 1;
        Self(flight)
    }

    /// When the load's first reader asked for it, on Tokio's clock.
    pub fn requested_at(&self) -> Instant {
        self.0.created
    }

    pub async fn result(&self) -> Result<V, E> {
        self.0.result.wait().await.clone()
    }
}

impl<V, E> Drop for Waiter<V, E> {
    fn drop(&mut self) {
        let mut waiters = self.0.waiters.lock();
        waiters.count -= 1;
        waiters.last_left = Instant::now();
    }
}

/// The unfinished loads of one key, oldest first.
pub struct Flights<V, E> {
    all: Vec<Arc<Flight<V, E>>>,
    turns: Arc<Semaphore>,
}

impl<V, E> Default for Flights<V, E> {
    fn default() -> Self {
        Self { all: Vec::new(), turns: Arc::new(Semaphore::new(CONCURRENT_LOADS)) }
    }
}

impl<V, E> Flights<V, E> {
    /// The oldest load that is new enough, since it should end first.
    pub fn joinable(&self, bound: Bound, clock: &Clock) -> Option<Arc<Flight<V, E>>> {
        self.all.iter().find(|flight| !flight.is_fenced() && flight.satisfies(bound, clock)).cloned()
    }

    /// Returns the new flight, and the semaphore that gives it its turn.
    pub fn add(&mut self) -> (Arc<Flight<V, E>>, Arc<Semaphore>) {
        let created = Instant::now();
        let flight = Arc::new(Flight {
            created,
            started: OnceLock::new(),
            fenced: AtomicBool::new(false),
            result: SetOnce::new(),
            waiters: Mutex::new(Waiters { count: 0, last_left: created }),
        });
        self.all.push(flight.clone());
        (flight, self.turns.clone())
    }

    pub fn remove(&mut self, flight: &Arc<Flight<V, E>>) {
        self.all.retain(|other| !Arc::ptr_eq(other, flight));
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// A load that has yet to start will read after the fence, so it stays joinable.
    pub fn fence(&self) {
        for flight in self.all.iter().filter(|flight| flight.started.get().is_some()) {
            flight.fenced.store(true, Ordering::Relaxed);
        }
    }
}
