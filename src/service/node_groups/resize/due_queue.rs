//! Jobs ordered by when they are due on the [`Clock`].
//!
//! Due times are rounded up to the next half second. So jobs that fall due close together are taken
//! together, and a job that asks to run again at once cannot spin. A job is queued at most once,
//! and is never taken while it is running. So the set of distinct jobs bounds the queue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::{Clock, Moment};

const TICK_MILLIS: u64 = 500;

pub struct DueQueue<J> {
    clock: Clock,
    /// The time of tick zero.
    epoch: Moment,
    jobs: Mutex<QueuedJobs<J>>,
    scheduled: Notify,
}

struct QueuedJobs<J> {
    by_tick: BTreeSet<(u64, J)>,
    tick_of: BTreeMap<J, u64>,
    running: BTreeSet<J>,
}

/// A job that counts as running until this is dropped.
pub struct Running<J: Ord> {
    queue: Arc<DueQueue<J>>,
    pub job: J,
}

impl<J: Ord> Drop for Running<J> {
    fn drop(&mut self) {
        self.queue.jobs.lock().running.remove(&self.job);
    }
}

impl<J: Clone + Ord> DueQueue<J> {
    pub fn new(clock: Clock) -> Self {
        let jobs = QueuedJobs { by_tick: BTreeSet::new(), tick_of: BTreeMap::new(), running: BTreeSet::new() };
        Self { epoch: clock.moment(), clock, jobs: Mutex::new(jobs), scheduled: Notify::new() }
    }

    pub fn schedule_now(&self, job: J) {
        self.schedule_in(job, Duration::ZERO);
    }

    pub fn schedule_at(&self, job: J, time: DateTime<Utc>) {
        self.schedule_in(job, (time - self.clock.now()).to_std().unwrap_or_default());
    }

    /// A job that is already queued keeps the earlier of its two times.
    pub fn schedule_in(&self, job: J, delay: Duration) {
        let tick = self.tick_in(delay) + 1;
        self.jobs.lock().insert(job, tick);
        self.scheduled.notify_one();
    }

    /// Waits until some jobs are due, and takes them all. Cancelling it loses none.
    pub async fn take_due(self: &Arc<Self>) -> Vec<Running<J>> {
        loop {
            let due = self.jobs.lock().take_due(self.tick_in(Duration::ZERO));
            if !due.is_empty() {
                return due.into_iter().map(|job| Running { queue: self.clone(), job }).collect();
            }
            let first_tick = self.jobs.lock().by_tick.first().map(|(tick, _)| *tick);
            let Some(tick) = first_tick else {
                self.scheduled.notified().await;
                continue;
            };
            let due_at = self.epoch + Duration::from_millis(tick.saturating_mul(TICK_MILLIS));
            tokio::select! {
                () = self.clock.sleep_until(due_at) => {}
                () = self.scheduled.notified() => {}
            }
        }
    }

    /// The last tick that will have passed after `delay`.
    fn tick_in(&self, delay: Duration) -> u64 {
        let elapsed = self.clock.since(self.epoch).saturating_add(delay);
        u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX) / TICK_MILLIS
    }
}

impl<J: Clone + Ord> QueuedJobs<J> {
    fn insert(&mut self, job: J, tick: u64) {
        if let Some(&queued) = self.tick_of.get(&job) {
            if queued <= tick {
                return;
            }
            self.by_tick.remove(&(queued, job.clone()));
        }
        self.tick_of.insert(job.clone(), tick);
        self.by_tick.insert((tick, job));
    }

    fn take_due(&mut self, now: u64) -> Vec<J> {
        let mut due = Vec::new();
        while self.by_tick.first().is_some_and(|(tick, _)| *tick <= now)
            && let Some((_, job)) = self.by_tick.pop_first()
        {
            self.tick_of.remove(&job);
            if self.running.insert(job.clone()) {
                due.push(job);
            } else {
                // Still running, and it may have missed whatever it was scheduled for.
                self.insert(job, now + 1);
            }
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use futures::FutureExt;

    use super::*;

    type Queue = Arc<DueQueue<&'static str>>;

    fn queue() -> (Queue, Clock) {
        let clock = Clock::default();
        (Arc::new(DueQueue::new(clock.clone())), clock)
    }

    fn due_now(queue: &Queue) -> Vec<&'static str> {
        let due = queue.take_due().now_or_never().unwrap_or_default();
        due.iter().map(|running| running.job).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_job_is_taken_once_at_its_earliest_time() {
        let (queue, clock) = queue();
        for seconds in [30, 10, 20] {
            queue.schedule_in("early", Duration::from_secs(seconds));
        }
        queue.schedule_in("late", Duration::from_secs(15));
        for expected in [&[][..], &["early"], &["late"], &[], &[], &[]] {
            clock.advance(Duration::from_secs(6));
            assert_eq!(due_now(&queue), expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_earlier_job_wakes_the_waiter_and_close_jobs_come_together() {
        let (queue, _) = queue();
        let began = Instant::now();
        queue.schedule_in("late", Duration::from_secs(3600));
        let schedule = async {
            queue.schedule_now("first");
            queue.schedule_in("second", Duration::from_millis(400));
        };
        let (due, ()) = futures::join!(queue.take_due(), schedule);
        assert_eq!(due.len(), 2);
        assert_eq!(began.elapsed(), Duration::from_millis(500));
    }

    #[tokio::test(start_paused = true)]
    async fn a_running_job_is_taken_again_only_after_it_has_ended() {
        let (queue, clock) = queue();
        queue.schedule_now("job");
        let running = queue.take_due().await;
        queue.schedule_now("job");
        clock.advance(Duration::from_secs(60));
        assert!(due_now(&queue).is_empty());
        drop(running);
        clock.advance(Duration::from_secs(1));
        assert_eq!(due_now(&queue), ["job"]);
    }
}
