//! One key of a batch, with everyone who waits for it.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::flow::fair_queue::Lane;
use crate::request_calls::Shares;

pub struct Job<Key, Output> {
    pub key: Key,
    /// How often it has been in a batch, this one included.
    pub attempts: u32,
    /// Where it is queued.
    pub(super) lane: Lane,
    /// Whose share of the budget it uses: its one client's, or the shared one if several wait for
    /// it.
    pub(super) payer: Lane,
    pub(super) queued: Instant,
    pub(super) waiters: Vec<Waiter<Output>>,
    /// Held while the key is sent and unanswered, so that its group can tell that a call is
    /// running.
    pub(super) in_flight: Option<Arc<()>>,
}

pub(super) struct Waiter<Output> {
    pub answer: oneshot::Sender<Output>,
    pub left: CancellationToken,
    pub shares: Shares,
}

/// The lane for a call that serves all of `jobs`. One client's full lane must not fail another's
/// keys.
pub fn lane_for<Key, Output>(jobs: &[Job<Key, Output>]) -> Lane {
    jobs.iter().map(|job| job.payer).reduce(common_lane).unwrap_or(Lane::SHARED)
}

pub(super) fn common_lane(one: Lane, other: Lane) -> Lane {
    if one == other { one } else { Lane::SHARED }
}

impl<Key, Output: Clone> Job<Key, Output> {
    pub(super) fn new(key: Key, lane: Lane, waiter: Waiter<Output>) -> Self {
        Self { key, attempts: 0, lane, payer: lane, queued: Instant::now(), waiters: vec![waiter], in_flight: None }
    }

    pub fn answer(self, output: &Output) {
        // First, or a serial caller's next key would find this one still in flight, and wait.
        drop(self.in_flight);
        for waiter in self.waiters {
            let _ = waiter.answer.send(output.clone());
        }
    }
}
