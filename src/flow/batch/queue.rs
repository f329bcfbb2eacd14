//! The keys that wait for a batch: a queue for each group, and a limit for each client.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::job::{Job, common_lane};
use super::window::{Limits, Reason, Window};
use crate::flow::fair_queue::{FairQueue, Lane};

/// Keys that one client may have waiting, in all groups together.
pub const MAX_QUEUED_PER_LANE: usize = 20_000;
/// Groups with nothing to do are forgotten when there are more than this.
const MAX_IDLE_GROUPS: usize = 128;

#[derive(Debug, PartialEq, Eq)]
pub struct QueueFull;

pub struct Queues<Group, Key, Output> {
    limits: Limits,
    groups: HashMap<Group, Queue<Key, Output>>,
    queued_by_lane: HashMap<Lane, usize>,
    submitted_by_lane: HashMap<Lane, u64>,
}

struct Queue<Key, Output> {
    order: FairQueue<Key>,
    jobs: HashMap<Key, Job<Key, Output>>,
    window: Window,
    /// Each job that is sent and unanswered holds a clone.
    in_flight: Arc<()>,
    /// How many callers are keeping the window open.
    holds: usize,
    /// Wakes the group's task, which runs exactly while there are jobs.
    changed: Arc<Notify>,
}

/// When a group's next batch closes if nothing more arrives, why, and whose turn it then is.
pub struct Closing {
    pub at: Instant,
    pub reason: Reason,
    pub lane: Lane,
}

impl<Group: Clone + Eq + Hash, Key: Clone + Eq + Hash, Output> Queues<Group, Key, Output> {
    pub fn new(limits: Limits) -> Self {
        Self { limits, groups: HashMap::new(), queued_by_lane: HashMap::new(), submitted_by_lane: HashMap::new() }
    }

    /// Counts one more key of this client, unless it has too many waiting.
    pub fn admit(&mut self, lane: Lane) -> Result<(), QueueFull> {
        if self.queued_by_lane.get(&lane).is_some_and(|queued| *queued >= MAX_QUEUED_PER_LANE) {
            return Err(QueueFull);
        }
        *self.submitted_by_lane.entry(lane).or_default() += 1;
        Ok(())
    }

    /// Queues a job, or merges it with one for the same key. A job that was sent before goes first.
    ///
    /// If the queue was empty, the caller must start the group's task, and gets what wakes that
    /// task.
    #[must_use]
    pub fn push(&mut self, group: &Group, mut job: Job<Key, Output>) -> Option<Arc<Notify>> {
        let max_items = self.limits.max_items;
        let queue = self.queue(group);
        let lane = job.lane;
        let is_retry = job.in_flight.take().is_some();
        let was_empty = queue.jobs.is_empty();
        if was_empty {
            let others_in_flight = Arc::strong_count(&queue.in_flight) > 1;
            queue.window.open(others_in_flight);
        }
        if is_retry {
            queue.window.retry();
        } else {
            queue.window.arrive();
        }
        if let Some(queued) = queue.jobs.get_mut(&job.key) {
            queued.waiters.append(&mut job.waiters);
            queued.payer = common_lane(queued.payer, job.payer);
            return None;
        }
        if is_retry {
            queue.order.push_front(lane, job.key.clone());
        } else {
            queue.order.push_back(lane, job.key.clone());
        }
        queue.jobs.insert(job.key.clone(), job);
        if is_retry || queue.jobs.len() == max_items {
            queue.changed.notify_one();
        }
        let changed = was_empty.then(|| queue.changed.clone());
        *self.queued_by_lane.entry(lane).or_default() += 1;
        changed
    }

    /// Until [`Self::release`], the window closes only when it is full or at its longest wait.
    pub fn hold(&mut self, group: &Group) {
        self.queue(group).holds += 1;
    }

    pub fn release(&mut self, group: &Group) {
        let queue = self.queue(group);
        queue.holds -= 1;
        queue.changed.notify_one();
    }

    pub fn closing(&mut self, group: &Group, budget_is_low: bool) -> Closing {
        let queue = self.queue(group);
        let (mut at, reason) = queue.window.closes(queue.jobs.len(), budget_is_low);
        if queue.holds > 0 && reason != Reason::Full {
            at = queue.window.latest();
        }
        Closing { at, reason, lane: queue.order.next_lane().unwrap_or_default() }
    }

    /// The next batch, and whether jobs remain.
    pub fn take_batch(&mut self, group: &Group, reason: Reason) -> (Vec<Job<Key, Output>>, bool) {
        let max_items = self.limits.max_items;
        let queue = self.queue(group);
        let next = || queue.order.pop().and_then(|key| queue.jobs.remove(&key));
        let mut jobs: Vec<_> = std::iter::from_fn(next).take(max_items).collect();
        queue.window.sent(jobs.len(), reason);
        let has_more = !queue.jobs.is_empty();
        if !has_more {
            queue.jobs.shrink_to_fit();
        }
        let in_flight = queue.in_flight.clone();
        for job in &mut jobs {
            job.attempts += 1;
            job.in_flight = Some(in_flight.clone());
            self.queued_by_lane.entry(job.lane).and_modify(|queued| *queued -= 1);
        }
        (jobs, has_more)
    }

    pub fn queued(&self) -> usize {
        self.queued_by_lane.values().sum()
    }

    pub fn submitted(&self) -> Vec<(Lane, u64)> {
        self.submitted_by_lane.iter().map(|(lane, keys)| (*lane, *keys)).collect()
    }

    fn queue(&mut self, group: &Group) -> &mut Queue<Key, Output> {
        if self.groups.len() >= MAX_IDLE_GROUPS && !self.groups.contains_key(group) {
            self.groups.retain(|_, queue| !queue.jobs.is_empty() || queue.holds > 0);
        }
        self.groups.entry(group.clone()).or_insert_with(|| Queue {
            order: FairQueue::default(),
            jobs: HashMap::new(),
            window: Window::new(self.limits),
            in_flight: Arc::default(),
            holds: 0,
            changed: Arc::default(),
        })
    }
}
