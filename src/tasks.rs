//! Ownership of work that outlives a request: loops are restarted when they die, and writes finish before exit.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::clock::{Clock, Moment};
use crate::request_calls::Shares;
use crate::request_span;

const RESTART_DELAY: Duration = Duration::from_secs(1);
/// How long a restart keeps showing in health.
const RECENT: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Tasks {
    runtime: Handle,
    clock: Clock,
    tracker: TaskTracker,
    /// Of the whole gateway, and so shared with children.
    cloud_writes: TaskTracker,
    /// Those of them that were spawned here.
    own_cloud_writes: TaskTracker,
    stop: CancellationToken,
    /// By the task's name.
    restarts: Arc<Mutex<BTreeMap<String, Restarts>>>,
}

struct Restarts {
    count: u64,
    last_at: Moment,
}

#[derive(Clone, Debug)]
pub struct Restarted {
    pub task: String,
    pub restarts: u64,
    pub recently: bool,
}

impl Tasks {
    pub fn new(clock: Clock) -> Self {
        Self {
            runtime: Handle::current(),
            clock,
            tracker: TaskTracker::new(),
            cloud_writes: TaskTracker::new(),
            own_cloud_writes: TaskTracker::new(),
            stop: CancellationToken::new(),
            restarts: Arc::default(),
        }
    }

    /// For work that can be shut down apart from the rest. It also shuts down with its parent.
    pub fn child(&self) -> Self {
        let (tracker, own_cloud_writes) = Default::default();
        let child = Self { tracker, own_cloud_writes, stop: self.stop.child_token(), ..self.clone() };
        let awaited = child.clone();
        self.spawn(async move {
            awaited.stopping().await;
            awaited.tracker.close();
            awaited.tracker.wait().await;
        });
        child
    }

    /// Runs a loop until shutdown, which drops it at any await. One that panics or returns is
    /// started again.
    pub fn supervise<Run>(&self, name: impl Into<String>, start: impl Fn() -> Run + Send + 'static)
    where
        Run: Future<Output = ()> + Send + 'static,
    {
        let name = name.into();
        let this = self.clone();
        let restarting = async move {
            loop {
                let _ = AssertUnwindSafe(start()).catch_unwind().await;
                tracing::error!(task = name, "a background task died and will be restarted");
                let pause = this.clock.sleep(RESTART_DELAY);
                this.count_restart(&name);
                pause.await;
            }
        };
        // A loop is background work, also if a request started it.
        self.spawn(Shares::default().scope(self.stop.clone().run_until_cancelled_owned(restarting)));
    }

    /// Runs work to its end, as part of the caller's request, even if the caller leaves. Shutdown waits for it.
    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.tracker.spawn_on(Shares::current().scope(work).instrument(request_span::current()), &self.runtime)
    }

    /// As [`Self::spawn`], for work that may call a cloud to change it.
    pub fn spawn_cloud_write<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.spawn(self.cloud_writes.track_future(self.own_cloud_writes.track_future(work)))
    }

    /// Completes when none is running.
    pub async fn cloud_writes_ended(&self) {
        self.cloud_writes.close();
        self.cloud_writes.wait().await;
    }

    /// Completes when shutdown begins, so that spawned work can stop waiting for things that are optional.
    pub async fn stopping(&self) {
        self.stop.cancelled().await;
    }

    /// As [`Self::stopping`], and then until the cloud writes that were spawned here have ended.
    pub async fn stopped_writing(&self) {
        self.stopping().await;
        self.own_cloud_writes.close();
        self.own_cloud_writes.wait().await;
    }

    /// Ends the loops and waits for spawned work. False if some was still running after `timeout`.
    pub async fn shutdown(&self, timeout: Duration) -> bool {
        self.stop.cancel();
        self.tracker.close();
        tokio::time::timeout(timeout, self.tracker.wait()).await.is_ok()
    }

    pub fn restarted(&self) -> Vec<Restarted> {
        let describe = |(task, restarts): (&String, &Restarts)| Restarted {
            task: task.clone(),
            restarts: restarts.count,
            recently: self.clock.since(restarts.last_at) < RECENT,
        };
        self.restarts.lock().iter().map(describe).collect()
    }

    fn count_restart(&self, task: &str) {
        let mut all = self.restarts.lock();
        let count = all.get(task).map_or(0, |earlier| earlier.count) + 1;
        all.insert(task.to_owned(), Restarts { count, last_at: self.clock.moment() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_loop_that_panics_is_restarted_and_reported() {
        let tasks = Tasks::new(Clock::default());
        let (started, mut starts) = tokio::sync::mpsc::unbounded_channel();
        tasks.supervise("refresh", move || {
            let started = started.clone();
            async move {
                started.send(()).unwrap();
                panic!("a bug");
            }
        });
        starts.recv().await.unwrap();
        starts.recv().await.unwrap();
        let report = &tasks.restarted()[0];
        assert_eq!((report.task.as_str(), report.restarts, report.recently), ("refresh", 2, true));
    }

    #[tokio::test(start_paused = true)]
    async fn shutdown_ends_loops_and_waits_for_spawned_work() {
        let tasks = Tasks::new(Clock::default());
        tasks.supervise("forever", std::future::pending);
        let write = tasks.spawn(tokio::time::sleep(Duration::from_secs(5)));
        assert!(!tasks.shutdown(Duration::from_secs(1)).await);
        assert!(tasks.shutdown(Duration::from_secs(10)).await);
        assert!(write.is_finished());
    }

    #[tokio::test(start_paused = true)]
    async fn a_child_shuts_down_alone_or_with_its_parent() {
        let parent = Tasks::new(Clock::default());
        let [first, second] = [parent.child(), parent.child()];
        second.supervise("forever", std::future::pending);
        let write = second.spawn(tokio::time::sleep(Duration::from_secs(5)));
        assert!(first.shutdown(Duration::from_secs(1)).await);
        assert!(!second.stop.is_cancelled() && !write.is_finished());
        assert!(parent.shutdown(Duration::from_secs(10)).await);
        assert!(write.is_finished());
    }
}
