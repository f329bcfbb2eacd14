//! Turns many single requests into few calls.
//!
//! Keys of one group share a call, each key once and never more than `max_items`. A batch takes its
//! keys only when the budget admits it, so whatever arrives while it waits, or comes back
//! throttled, travels together. A batch stops when everyone who waited for it has left.

mod job;
mod queue;
#[cfg(test)]
mod tests;
mod window;

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot::error::RecvError;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::job::Waiter;
pub use self::job::{Job, lane_for};
pub use self::queue::QueueFull;
use self::queue::{Closing, Queues};
pub use self::window::{Limits, Reason};
use crate::flow::fair_queue::Lane;
use crate::meter::{Counter, Distribution, Histogram, SECONDS, SIZES};
use crate::request_calls::{Shares, WHOLE_CALL};

type QueuesOf<E> = Queues<<E as Executor>::Group, <E as Executor>::Key, <E as Executor>::Output>;
pub type Jobs<E> = Vec<Job<<E as Executor>::Key, <E as Executor>::Output>>;

pub trait Executor: Send + Sync + Sized + 'static {
    type Group: Clone + Eq + Hash + Send + Sync;
    type Key: Clone + Eq + Hash + Send + Sync;
    type Output: Clone + Send + Sync;
    type Ticket: Send;

    /// Waits for room in the budget. An error is the answer to the keys that `lane` pays for, or to
    /// all if it is shared.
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

#[derive(Clone, Debug)]
pub struct BatchStats {
    pub sizes: Distribution,
    /// Seconds that each batch's first key waited.
    pub waits: Distribution,
    pub closed: Vec<(Reason, u64)>,
    pub queued: usize,
    /// Keys accepted from each client.
    pub submitted: Vec<(Lane, u64)>,
    /// The batches that were sent for each, in millionths. A batch is divided among its keys.
    pub sent_for: BTreeMap<Lane, u64>,
}

pub struct Batcher<E: Executor> {
    executor: E,
    /// Where it was made. A caller's own may be single-threaded, and parsing a reply would stall it.
    runtime: Handle,
    queues: Mutex<QueuesOf<E>>,
    sizes: Histogram,
    waits: Histogram,
    closed: [Counter; Reason::ALL.len()],
    sent_for: Mutex<BTreeMap<Lane, u64>>,
}

impl<E: Executor> Batcher<E> {
    pub fn new(executor: E, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            executor,
            runtime: Handle::current(),
            queues: Mutex::new(Queues::new(limits)),
            sizes: Histogram::new(SIZES),
            waits: Histogram::new(SECONDS),
            closed: Default::default(),
            sent_for: Mutex::default(),
        })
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
        let mut queues = self.queues.lock();
        queues.admit(lane)?;
        self.enqueue(&mut queues, group, Job::new(key, lane, Waiter { answer, left, shares: Shares::current() }));
        Ok(async move {
            let _waiting = waiting;
            answered.await
        })
    }

    /// Keeps the group's window open while `submit_all` runs, so that one request's keys are not
    /// split.
    pub fn together<T>(&self, group: &E::Group, submit_all: impl FnOnce() -> T) -> T {
        self.queues.lock().hold(group);
        let submitted = submit_all();
        self.queues.lock().release(group);
        submitted
    }

    pub fn stats(&self) -> BatchStats {
        let queues = self.queues.lock();
        BatchStats {
            sizes: self.sizes.snapshot(),
            waits: self.waits.snapshot(),
            closed: Reason::ALL.map(|reason| (reason, self.closed[reason as usize].get())).into(),
            queued: queues.queued(),
            submitted: queues.submitted(),
            sent_for: self.sent_for.lock().clone(),
        }
    }

    fn enqueue(self: &Arc<Self>, queues: &mut QueuesOf<E>, group: &E::Group, job: Job<E::Key, E::Output>) {
        if let Some(changed) = queues.push(group, job) {
            self.runtime.spawn(self.clone().run(group.clone(), changed));
        }
    }

    /// Sends a group's batches until its queue is empty.
    async fn run(self: Arc<Self>, group: E::Group, changed: Arc<Notify>) {
        loop {
            let Closing { reason, lane, .. } = self.until_closed(&group, &changed).await;
            let admitted = self.executor.admit(&group, lane).await;
            let (jobs, has_more) = self.queues.lock().take_batch(&group, reason);
            match admitted {
                Ok(ticket) => {
                    self.record(&jobs, reason);
                    tokio::spawn(self.clone().send(ticket, group.clone(), jobs));
                }
                Err(error) => self.refuse(&group, jobs, lane, &error),
            }
            if !has_more {
                return;
            }
        }
    }

    async fn until_closed(&self, group: &E::Group, changed: &Notify) -> Closing {
        loop {
            let budget_is_low = self.executor.budget_is_low();
            let closing = self.queues.lock().closing(group, budget_is_low);
            if closing.at <= Instant::now() {
                return closing;
            }
            let _ = tokio::time::timeout_at(closing.at, changed.notified()).await;
        }
    }

    /// The budget refused `lane`. The keys of other clients go back, to be admitted in their own
    /// lanes.
    fn refuse(self: &Arc<Self>, group: &E::Group, jobs: Jobs<E>, lane: Lane, error: &E::Output) {
        let mut queues = self.queues.lock();
        // In reverse, since each goes to the front.
        for job in jobs.into_iter().rev() {
            if lane == Lane::SHARED || job.payer == lane {
                job.answer(error);
            } else {
                self.enqueue(&mut queues, group, Job { lane: job.payer, attempts: job.attempts - 1, ..job });
            }
        }
    }

    async fn send(self: Arc<Self>, ticket: E::Ticket, group: E::Group, jobs: Jobs<E>) {
        let all_waiters = || jobs.iter().flat_map(|job| &job.waiters);
        let shares = Shares::joined(&Vec::from_iter(all_waiters().map(|waiter| &waiter.shares)));
        let waiters: Vec<_> = all_waiters().map(|waiter| waiter.left.clone()).collect();
        let all_left = async {
            for left in &waiters {
                left.cancelled().await;
            }
        };
        let unanswered = tokio::select! {
            biased;
            () = all_left => return,
            unanswered = shares.scope(self.executor.execute(ticket, &group, jobs)) => unanswered,
        };
        let mut queues = self.queues.lock();
        for job in unanswered.into_iter().rev() {
            self.enqueue(&mut queues, &group, job);
        }
    }

    fn record(&self, jobs: &Jobs<E>, reason: Reason) {
        let longest_wait = jobs.iter().map(|job| job.queued.elapsed()).max().unwrap_or_default();
        self.sizes.observe(jobs.len() as f64);
        self.waits.observe(longest_wait.as_secs_f64());
        self.closed[reason as usize].add(1);
        let mut sent_for = self.sent_for.lock();
        jobs.iter().for_each(|job| *sent_for.entry(job.payer).or_default() += WHOLE_CALL / jobs.len() as u64);
    }
}
