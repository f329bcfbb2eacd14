//! One load that any number of readers wait for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::Instant;

use super::{Bound, Observed};
use crate::clock::Clock;

/// Loads of one key that may run at once. Two let a newer load overtake a hung one; readers who need a still newer
/// one share a third, which waits, so no stream of `no-cache` reads multiplies calls.
const CONCURRENT_LOADS: usize = 2;

pub struct Flight<V, E> {
    /// On Tokio's clock: it times how long readers wait, not the age of data.
    pub created: Instant,
    pub started: OnceLock<Instant>,
    /// Set by an invalidation: the result still goes to those already waiting, but is not kept or shared further.
    fenced: AtomicBool,
    pub result: SetOnce<Result<Observed<V>, E>>,
    waiters: Mutex<Waiters>,
}

struct Waiters {
    count: usize,
    last_left: Instant,
}

/// Keeps a load running while it is held.
pub struct Waiter<V, E>(pub Arc<Flight<V, E>>);

impl<V, E> Waiter<V, E> {
    pub fn of(flight: Arc<Flight<V, E>>) -> Self {
        flight.waiters.lock().count += 1;
        Self(flight)
    }
}

impl<V, E> Drop for Waiter<V, E> {
    fn drop(&mut self) {
        let mut waiters = self.0.waiters.lock();
        waiters.count -= 1;
        waiters.last_left = Instant::now();
    }
}

impl<V, E> Flight<V, E> {
    pub fn is_fenced(&self) -> bool {
        self.fenced.load(Ordering::Relaxed)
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
}

/// The unfinished loads of one key. All methods run under the cache's lock.
pub struct Flights<V, E> {
    all: Vec<Arc<Flight<V, E>>>,
    pub turns: Arc<Semaphore>,
}

impl<V, E> Default for Flights<V, E> {
    fn default() -> Self {
        Self { all: Vec::new(), turns: Arc::new(Semaphore::new(CONCURRENT_LOADS)) }
    }
}

impl<V, E> Flights<V, E> {
    /// The oldest load that is new enough, since it should end first.
    pub fn joinable(&self, bound: Bound, clock: &Clock) -> Option<Arc<Flight<V, E>>> {
        let new_enough =
            |flight: &Flight<V, E>| flight.started.get().is_none_or(|at| bound.accepts(*at, clock.since(*at)));
        self.all.iter().find(|flight| !flight.is_fenced() && new_enough(flight)).cloned()
    }

    pub fn add(&mut self) -> Arc<Flight<V, E>> {
        let created = Instant::now();
        let flight = Arc::new(Flight {
            created,
            started: OnceLock::new(),
            fenced: AtomicBool::new(false),
            result: SetOnce::new(),
            waiters: Mutex::new(Waiters { count: 0, last_left: created }),
        });
        self.all.push(flight.clone());
        flight
    }

    /// Returns whether none is left.
    pub fn remove(&mut self, flight: &Arc<Flight<V, E>>) -> bool {
        self.all.retain(|other| !Arc::ptr_eq(other, flight));
        self.all.is_empty()
    }

    /// A load that has yet to start will read the cloud after the invalidation, so it stays.
    pub fn fence(&self) {
        for flight in self.all.iter().filter(|flight| flight.started.get().is_some()) {
            flight.fenced.store(true, Ordering::Relaxed);
        }
    }
}
