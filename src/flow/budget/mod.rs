//! The call budget of one throttling bucket.
//!
//! No call leaves without a [`Permit`]. Writes go first, clients take turns, and background work gets at most
//! half. After a throttle everyone waits together, and one call at a time probes for the end of it.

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
pub use crate::flow::retry::backoff;

const MAX_QUEUED: usize = 1024;
/// Background work gets one call after this many reads, so that a flood of reads cannot stop refreshes.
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
    state: Mutex<State>,
    changed: Notify,
    queue_limit: usize,
}

type Waiter = oneshot::Sender<Permit>;

struct State {
    pace: Pace,
    queues: [FairQueue<Waiter>; 3],
    reads_since_background: u32,
    dispatching: bool,
}

const WRITES: usize = 0;
const READS: usize = 1;
const BACKGROUND: usize = 2;

impl Budget {
    /// Each client may queue as many calls as `rate` serves within `patience`: more would only time out.
    pub fn new(rate: f64, burst: u32, patience: Duration) -> Arc<Self> {
        let pace = Pace::new(rate, f64::from(burst));
        let state = State { pace, queues: Default::default(), reads_since_background: 0, dispatching: false };
        let queue_limit = ((rate * patience.as_secs_f64()) as usize).clamp(8, MAX_QUEUED);
        Arc::new(Self { state: Mutex::new(state), changed: Notify::new(), queue_limit })
    }

    pub async fn acquire(self: &Arc<Self>, priority: Priority, deadline: Instant) -> Result<Permit, BudgetError> {
        let (class, lane, limit) = match priority {
            Priority::Write => (WRITES, Lane::SHARED, self.queue_limit),
            Priority::Read(lane) => (READS, lane, self.queue_limit),
            Priority::Background => (BACKGROUND, Lane::SHARED, MAX_QUEUED),
        };
        let (waiter, granted) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if !state.dispatching && state.pace.take(class == BACKGROUND).is_ok() {
                return Ok(self.permit(&state));
            }
            state.forget_departed();
            if state.queues[class].len_of(lane) >= limit {
                return Err(BudgetError::QueueFull);
            }
            state.queues[class].push_back(lane, waiter);
            if !std::mem::replace(&mut state.dispatching, true) {
                tokio::spawn(self.clone().dispatch());
            }
        }
        self.changed.notify_one();
        match tokio::time::timeout_at(deadline, granted).await {
            Ok(Ok(permit)) => Ok(permit),
            _ if self.state.lock().pace.backing_off() => Err(BudgetError::Throttled),
            _ => Err(BudgetError::Late),
        }
    }

    pub fn is_low(&self) -> bool {
        let mut state = self.state.lock();
        state.pace.refill();
        state.pace.is_low()
    }

    pub fn stats(&self) -> BudgetStats {
        let mut state = self.state.lock();
        state.pace.refill();
        let State { pace, queues, .. } = &*state;
        let queued = queues.iter().map(FairQueue::len).sum();
        BudgetStats { rate: pace.rate, tokens: pace.tokens.max(0.0), queued, backing_off: pace.backing_off() }
    }

    fn permit(self: &Arc<Self>, state: &State) -> Permit {
        Permit { budget: self.clone(), epoch: state.pace.epoch, report: Pace::inconclusive }
    }

    /// Runs while anyone waits.
    async fn dispatch(self: Arc<Self>) {
        loop {
            let next = {
                let mut state = self.state.lock();
                let Some(next) = state.next_waiter() else {
                    state.dispatching = false;
                    return;
                };
                next.map(|waiter| (waiter, self.permit(&state)))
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

impl State {
    fn forget_departed(&mut self) {
        for queue in &mut self.queues {
            queue.retain(|waiter| !waiter.is_closed());
        }
    }

    /// `None` when nobody waits.
    fn next_waiter(&mut self) -> Option<Result<Waiter, Wait>> {
        self.forget_departed();
        let overdue = self.reads_since_background >= READS_PER_BACKGROUND_TURN;
        let order = if overdue { [WRITES, BACKGROUND, READS] } else { [WRITES, READS, BACKGROUND] };
        let mut wait = None;
        for class in order {
            if self.queues[class].is_empty() {
                continue;
            }
            match self.pace.take(class == BACKGROUND) {
                Ok(()) => {
                    self.reads_since_background = match class {
                        BACKGROUND => 0,
                        _ => self.reads_since_background.saturating_add(u32::from(class == READS)),
                    };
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
        let mut state = self.budget.state.lock();
        if state.pace.epoch == self.epoch {
            (self.report)(&mut state.pace);
            self.budget.changed.notify_one();
        }
    }
}
