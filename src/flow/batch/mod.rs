//! Turns many single requests into few calls.
//!
//! Keys of one group share a call, each key once and never more than `max_items`. A batch takes its keys only when
//! the budget admits it, so whatever arrives while it waits, or comes back throttled, travels together. A batch
//! stops when everyone who waited for it has left.

mod job;
#[cfg(test)]
mod tests;
mod window;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot::error::RecvError;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::job::{Job, lane_for};
use self::job::{Waiter, common_lane};
use self::window::Window;
pub use self::window::{Limits, Reason};
use crate::flow::fair_queue::{FairQueue, Lane};
use crate::meter::{Counter, Distribution, Histogram, SECONDS, SIZES};

/// Keys that one client may have waiting, in all groups together.
pub const MAX_QUEUED_PER_LANE: usize = 20_000;
/// Groups with nothing to do are forgotten when there are more than this.
const MAX_IDLE_GROUPS: usize = 128;

pub type Jobs<E> = Vec<Job<<E as Executor>::Key, <E as Executor>::Output>>;

pub trait Executor: Send + Sync + Sized + 'static {
    type Group: Clone + Eq + Hash + Send + Sync;
    type Key: Clone + Eq + Hash + Send + Sync;
    type Output: Clone + Send + Sync;
    type Ticket: Send;

    /// Waits for room in the budget. An error is the answer to the keys that `lane` pays for, or to all if it is shared.
    fn admit(&self, group: &Self::Group, lane: Lane)
    -> impl Future<Output = Result<Self::Ticket, Self::Output>> + Send;

    fn budget_is_low(&self) -> bool;

    /// Answers each job, or returns it to be queued again.
    fn execute(
        &self,
        ticket: Self::Ticket,
        group: &Self::Group,
        jobs: Jobs<Self>,
    ) -> impl Future<Output = Jobs<Self>> + Send;
}

#[derive(Debug, PartialEq, Eq)]
pub struct QueueFull;

#[derive(Clone, Debug)]
pub struct BatchStats {
    pub sizes: Distribution,
    /// Seconds that each batch's first key waited.
    pub waits: Distribution,
    pub closed: Vec<(Reason, u64)>,
    pub queued: usize,
    /// Keys accepted from each client.
    pub submitted: Vec<(Lane, u64)>,
}

pub struct Batcher<E: Executor> {
    executor: E,
    limits: Limits,
    state: Mutex<State<E>>,
    sizes: Histogram,
    waits: Histogram,
    closed: [Counter; Reason::ALL.len()],
}

struct State<E: Executor> {
    groups: HashMap<E::Group, Queue<E>>,
    queued_by_lane: HashMap<Lane, usize>,
    submitted: HashMap<Lane, u64>,
}

struct Queue<E: Executor> {
    order: FairQueue<E::Key>,
    jobs: HashMap<E::Key, Job<E::Key, E::Output>>,
    window: Window,
    in_flight: Arc<()>,
    holds: usize,
    /// Wakes the group's task, which runs exactly while there are jobs.
    changed: Arc<Notify>,
}

impl<E: Executor> Queue<E> {
    fn has_keys_in_flight(&self) -> bool {
        Arc::strong_count(&self.in_flight) > 1
    }
}

impl<E: Executor> State<E> {
    fn queue(&mut self, group: &E::Group, limits: Limits) -> &mut Queue<E> {
        if self.groups.len() >= MAX_IDLE_GROUPS && !self.groups.contains_key(group) {
            self.groups.retain(|_, queue| !queue.jobs.is_empty() || queue.holds > 0);
        }
        self.groups.entry(group.clone()).or_insert_with(|| Queue {
            order: FairQueue::default(),
            jobs: HashMap::new(),
            window: Window::new(limits),
            in_flight: Arc::default(),
            holds: 0,
            changed: Arc::default(),
        })
    }
}

impl<E: Executor> Batcher<E> {
    pub fn new(executor: E, limits: Limits) -> Arc<Self> {
        let state =
            Mutex::new(State { groups: HashMap::new(), queued_by_lane: HashMap::new(), submitted: HashMap::new() });
        let (sizes, waits) = (Histogram::new(SIZES), Histogram::new(SECONDS));
        Arc::new(Self { executor, limits, state, sizes, waits, closed: Default::default() })
    }

    /// The answer comes from a call that begins after this one returns.
    pub fn submit(
        self: &Arc<Self>,
        group: &E::Group,
        key: E::Key,
        lane: Lane,
    ) -> Result<impl Future<Output = Result<E::Output, RecvError>> + use<E>, QueueFull> {
        let (answer, answered) = oneshot::channel();
        let left = CancellationToken::new();
        let waiting = left.clone().drop_guard();
        let mut state = self.state.lock();
        if state.queued_by_lane.get(&lane).is_some_and(|queued| *queued >= MAX_QUEUED_PER_LANE) {
            return Err(QueueFull);
        }
        *state.submitted.entry(lane).or_default() += 1;
        let waiters = vec![Waiter { answer, left }];
        let job = Job { key, attempts: 0, lane, payer: lane, queued: Instant::now(), waiters, in_flight: None };
        self.enqueue(&mut state, group, job);
        Ok(async move {
            let _waiting = waiting;
            answered.await
        })
    }

    /// Keeps the group's window open while `submit_all` runs, so that one request's keys are not split.
    pub fn together<T>(&self, group: &E::Group, submit_all: impl FnOnce() -> T) -> T {
        self.state.lock().queue(group, self.limits).holds += 1;
        let submitted = submit_all();
        let mut state = self.state.lock();
        let queue = state.queue(group, self.limits);
        queue.holds -= 1;
        queue.changed.notify_one();
        submitted
    }

    pub fn stats(&self) -> BatchStats {
        let state = self.state.lock();
        BatchStats {
            sizes: self.sizes.snapshot(),
            waits: self.waits.snapshot(),
            closed: Reason::ALL.map(|reason| (reason, self.closed[reason as usize].get())).into(),
            queued: state.queued_by_lane.values().sum(),
            submitted: state.submitted.iter().map(|(lane, keys)| (*lane, *keys)).collect(),
        }
    }

    fn enqueue(self: &Arc<Self>, state: &mut State<E>, group: &E::Group, mut job: Job<E::Key, E::Output>) {
        let queue = state.queue(group, self.limits);
        let (lane, is_retry) = (job.lane, job.in_flight.take().is_some());
        if queue.jobs.is_empty() {
            queue.window.open(queue.has_keys_in_flight());
            tokio::spawn(self.clone().run(group.clone(), queue.changed.clone()));
        }
        if is_retry {
            queue.window.retry()
        } else {
            queue.window.arrive()
        }
        if let Some(queued) = queue.jobs.get_mut(&job.key) {
            queued.waiters.append(&mut job.waiters);
            queued.payer = common_lane(queued.payer, job.payer);
            return;
        }
        if is_retry {
            queue.order.push_front(lane, job.key.clone())
        } else {
            queue.order.push_back(lane, job.key.clone())
        }
        queue.jobs.insert(job.key.clone(), job);
        if is_retry || queue.jobs.len() == self.limits.max_items {
            queue.changed.notify_one();
        }
        *state.queued_by_lane.entry(lane).or_default() += 1;
    }

    async fn run(self: Arc<Self>, group: E::Group, changed: Arc<Notify>) {
        loop {
            let (reason, lane) = self.until_closed(&group, &changed).await;
            let admitted = self.executor.admit(&group, lane).await;
            let (jobs, more) = self.take(&group, reason);
            match admitted {
                Ok(ticket) => {
                    self.record(&jobs, reason);
                    tokio::spawn(self.clone().send(ticket, group.clone(), jobs));
                }
                Err(refusal) => self.refuse(&group, jobs, lane, &refusal),
            }
            if !more {
                return;
            }
        }
    }

    /// The keys of other clients go back to the queue, to be admitted in their own lanes.
    fn refuse(self: &Arc<Self>, group: &E::Group, jobs: Jobs<E>, lane: Lane, refusal: &E::Output) {
        let mut state = self.state.lock();
        for job in jobs.into_iter().rev() {
            if lane == Lane::SHARED || job.payer == lane {
                job.answer(refusal);
            } else {
                self.enqueue(&mut state, group, Job { lane: job.payer, attempts: job.attempts - 1, ..job });
            }
        }
    }

    async fn until_closed(&self, group: &E::Group, changed: &Notify) -> (Reason, Lane) {
        loop {
            let budget_is_low = self.executor.budget_is_low();
            let closes = {
                let mut state = self.state.lock();
                let queue = state.queue(group, self.limits);
                let (closes, reason) = queue.window.closes(queue.jobs.len(), budget_is_low);
                let closes = if queue.holds > 0 && reason != Reason::Full { queue.window.latest() } else { closes };
                if closes <= Instant::now() {
                    return (reason, queue.order.next_lane().unwrap_or_default());
                }
                closes
            };
            let _ = tokio::time::timeout_at(closes, changed.notified()).await;
        }
    }

    /// The next batch, and whether jobs remain.
    fn take(&self, group: &E::Group, reason: Reason) -> (Jobs<E>, bool) {
        let mut state = self.state.lock();
        let queue = state.queue(group, self.limits);
        let next = || queue.order.pop().and_then(|key| queue.jobs.remove(&key));
        let mut jobs: Jobs<E> = std::iter::from_fn(next).take(self.limits.max_items).collect();
        queue.window.sent(jobs.len(), reason);
        if queue.jobs.is_empty() {
            queue.jobs.shrink_to_fit();
        }
        let (in_flight, more) = (queue.in_flight.clone(), !queue.jobs.is_empty());
        for job in &mut jobs {
            job.attempts += 1;
            job.in_flight = Some(in_flight.clone());
            state.queued_by_lane.entry(job.lane).and_modify(|queued| *queued -= 1);
        }
        (jobs, more)
    }

    async fn send(self: Arc<Self>, ticket: E::Ticket, group: E::Group, jobs: Jobs<E>) {
        let waiters: Vec<_> = jobs.iter().flat_map(|job| &job.waiters).map(|waiter| waiter.left.clone()).collect();
        let all_left = async {
            for left in &waiters {
                left.cancelled().await;
            }
        };
        let again = tokio::select! {
            biased;
            () = all_left => return,
            again = self.executor.execute(ticket, &group, jobs) => again,
        };
        let mut state = self.state.lock();
        for job in again.into_iter().rev() {
            self.enqueue(&mut state, &group, job);
        }
    }

    fn record(&self, jobs: &Jobs<E>, reason: Reason) {
        self.sizes.observe(jobs.len() as f64);
        self.waits.observe(jobs.iter().map(|job| job.queued.elapsed()).max().unwrap_or_default().as_secs_f64());
        self.closed[reason as usize].add(1);
    }
}
