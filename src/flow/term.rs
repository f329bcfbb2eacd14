//! One replica's time as the active one: from taking the lease until it is lost or given up.

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub struct Term {
    pub epoch: i64,
    /// Always earlier than the time from which another replica may take the lease.
    valid_until: Mutex<Instant>,
    ended: CancellationToken,
}

impl Term {
    pub fn new(epoch: i64, valid_until: Instant) -> Self {
        Self { epoch, valid_until: valid_until.into(), ended: CancellationToken::new() }
    }

    /// Whether it is certain that no other replica is active. A term that is not valid becomes so
    /// again by a renewal, unless it has ended.
    pub fn is_valid(&self) -> bool {
        !self.has_ended() && Instant::now() < *self.valid_until.lock()
    }

    pub fn extend(&self, until: Instant) {
        *self.valid_until.lock() = until;
    }

    pub fn end(&self) {
        self.ended.cancel();
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }
}
