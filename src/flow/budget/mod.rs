//! The call budget of one throttling bucket.
//!
//! No call leaves without a [`Permit`]. Writes go first, clients take turns, and background work
//! gets at most half. After a throttle everyone waits together, and one call at a time probes for
//! the end of it.

mod pace;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use self::pace::{Pace, Wait};
use crate::flow::fair_queue::{FairQueue, Lane};

const MAX_QUEUED: usize = 1024;
/// Background work gets one call after this many reads, so that a flood of reads cannot stop
/// refreshes.
const READS_PER_BACKGROUND_TURN: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// A write, or a read that a write depends on.
    Write,
    /// A read that this client is waiting for.
    Read(Lane),
    Background,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BudgetError {
    QueueFull,
    /// The deadline passed while the cloud was throttling.
    Throttled,
    /// The deadline passed while other calls used the budget.
    Late,
}

#[derive(Clone, Debug)]
pub struct BudgetStats {
    /// Calls a second allowed right now; below the configured rate after a throttle.
    pub rate: f64,
    pub tokens: f64,
    pub queued: usize,
    pub backing_off: bool,
}

pub struct Budget {
    scheduler: Mutex<Scheduler>,
    changed: Notify,
    queue_limit: usize,
}

type Waiter = oneshot::Sender<Permit>;

/// Decides who gets the next token.
struct Scheduler {
    pace: Pace,
    /// Indexed by [`WRITES`], [`READS`] and [`BACKGROUND`].
    queues: [FairQueue<Waiter>; 3],
    reads_since_background: u32,
    /// Whether [`Budget::dispatch`] is running. While it is, nobody may pass those who wait.
    dispatching: bool,
}

const WRITES: usize = 0;
const READS: usize = 1;
const BACKGROUND: usize = 2;

impl Budget {
    /// Each client may queue as many calls as `rate` serves within `max_wait`: more would only time
    /// out.
    pub fn new(rate: f64, burst: u32, max_wait: Duration) -> Arc<Self> {
        let pace = Pace::new(rate, f64::from(burst));
        let scheduler = Scheduler { pace, queues: Default::default(), reads_since_background: 0, dispatching: false };
        let queue_limit = ((rate * max_wait.as_secs_f64()) as usize).clamp(8, MAX_QUEUED);
        Arc::new(Self { scheduler: Mutex::new(scheduler), changed: Notify::new(), queue_limit })
    }

    pub async fn acquire(self: &Arc<Self>, priority: Priority, deadline: Instant) -> Result<Permit, BudgetError> {
        let (class, lane, limit) = match priority {
            Priority::Write => (WRITES, Lane::SHARED, self.queue_limit),
            Priority::Read(lane) => (READS, lane, self.queue_limit),
            Priority::Background => (BACKGROUND, Lane::SHARED, MAX_QUEUED),
        };
        let (waiter, granted) = oneshot::channel();
        {
            let mut scheduler = self.scheduler.lock();
            if !scheduler.dispatching && scheduler.pace.take(class == BACKGROUND).is_ok() {
                return Ok(self.permit(&scheduler));
            }
            scheduler.remove_departed();
            if scheduler.queues[class].len_of(lane) >= limit {
                return Err(BudgetError::QueueFull);
            }
            scheduler.queues[class].push_back(lane, waiter);
            if !scheduler.dispatching {
                scheduler.dispatching = true;
                tokio::spawn(self.clone().dispatch());
            }
        }
        self.changed.notify_one();
        match tokio::time::timeout_at(deadline, granted).await {
            Ok(Ok(permit)) => Ok(permit),
            _ if self.scheduler.lock().pace.backing_off() => Err(BudgetError::Throttled),
            _ => Err(BudgetError::Late),
        }
    }

    pub fn is_low(&self) -> bool {
        let mut scheduler = self.scheduler.lock();
        scheduler.pace.refill();
        scheduler.pace.is_low()
    }

    pub fn stats(&self) -> BudgetStats {
        let mut scheduler = self.scheduler.lock();
        scheduler.pace.refill();
        let Scheduler { pace, queues, .. } = &*scheduler;
        let queued = queues.iter().map(FairQueue::len).sum();
        BudgetStats { rate: pace.rate(), tokens: pace.tokens(), queued, backing_off: pace.backing_off() }
    }

    fn permit(self: &Arc<Self>, scheduler: &Scheduler) -> Permit {
        Permit { budget: self.clone(), epoch: scheduler.pace.epoch(), report: Pace::inconclusive }
    }

    /// Runs while anyone waits.
    async fn dispatch(self: Arc<Self>) {
        loop {
            let next = {
                let mut scheduler = self.scheduler.lock();
                let Some(next) = scheduler.next_waiter() else {
                    scheduler.dispatching = false;
                    return;
                };
                next.map(|waiter| (waiter, self.permit(&scheduler)))
            };
            match next {
                // Outside the lock: a permit that nobody receives is dropped, which takes the lock.
                Ok((waiter, permit)) => drop(waiter.send(permit)),
                Err(Wait::Until(ready)) => drop(tokio::time::timeout_at(ready, self.changed.notified()).await),
                Err(Wait::ForProbe) => self.changed.notified().await,
            }
        }
    }
}

impl Scheduler {
    fn remove_departed(&mut self) {
        for queue in &mut self.queues {
            queue.retain(|waiter| !waiter.is_closed());
        }
    }

    /// `None` when nobody waits.
    fn next_waiter(&mut self) -> Option<Result<Waiter, Wait>> {
        self.remove_departed();
        let overdue = self.reads_since_background >= READS_PER_BACKGROUND_TURN;
        let order = if overdue { [WRITES, BACKGROUND, READS] } else { [WRITES, READS, BACKGROUND] };
        let mut wait = None;
        for class in order {
            if self.queues[class].is_empty() {
                continue;
            }
            match self.pace.take(class == BACKGROUND) {
                Ok(()) => {
                    match class {
                        BACKGROUND => self.reads_since_background = 0,
                        READS => self.reads_since_background = self.reads_since_background.saturating_add(1),
                        _ => {}
                    }
                    return self.queues[class].pop().map(Ok);
                }
                // Background work waits for its own share too, so any other class is ready sooner.
                Err(until) if class == BACKGROUND => wait = wait.or(Some(until)),
                Err(until) => return Some(Err(until)),
            }
        }
        wait.map(Err)
    }
}

/// The right to make one call. Report how it went; dropping it says that nothing was learnt.
pub struct Permit {
    budget: Arc<Budget>,
    epoch: u64,
    report: fn(&mut Pace),
}

impl Permit {
    pub fn answered(mut self) {
        self.report = Pace::answered;
    }

    pub fn throttled(mut self) {
        self.report = Pace::throttled;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut scheduler = self.budget.scheduler.lock();
        if scheduler.pace.epoch() == self.epoch {
            (self.report)(&mut scheduler.pace);
            self.budget.changed.notify_one();
        }
    }
}
