//! One key of a batch, with everyone who waits for it.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::fair_queue::Lane;

pub struct Job<Key, Output> {
    pub key: Key,
    /// How often it has been in a batch, this one included.
    pub attempts: u32,
    pub(super) lane: Lane,
    pub(super) queued: Instant,
    pub(super) waiters: Vec<oneshot::Sender<Output>>,
    /// A share of its group's marker, held while the key is sent and unanswered.
    pub(super) in_flight: Option<Arc<()>>,
}

impl<Key, Output: Clone> Job<Key, Output> {
    pub fn answer(self, output: &Output) {
        // First, or a serial caller's next key would find this one still in flight, and wait.
        drop(self.in_flight);
        for waiter in self.waiters {
            let _ = waiter.send(output.clone());
        }
    }
}
