//! Counts the attempts at a read and chooses the pause before the next.
//!
//! The caller decides which errors are worth a retry. Writes have a loop of their own, because a
//! write that may have been applied is never repeated.

use std::time::Duration;

use tokio::time::{Instant, Sleep};

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);

/// The pause after the given number of failures in a row. Jitter only lengthens it.
pub fn backoff(failures: u32) -> Duration {
    let doubled = FIRST_BACKOFF * 2u32.pow(failures.saturating_sub(1).min(8));
    doubled.min(LONGEST_BACKOFF).mul_f64(1.0 + fastrand::f64() / 10.0)
}

/// How long to wait before a retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// Longer with each failure.
    Backoff,
    /// Something else sets the pace, as the budget does after a throttle.
    None,
}

/// The attempts that one read may make.
#[derive(Clone, Copy, Debug)]
pub struct Attempts {
    failed: u32,
    max: u32,
    deadline: Option<Instant>,
}

impl Attempts {
    /// `max` includes the first attempt.
    pub fn new(max: u32) -> Self {
        Self { failed: 0, max, deadline: None }
    }

    /// No retry begins at or after `deadline`, which is on Tokio's clock.
    pub fn until(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    pub fn failed(&self) -> u32 {
        self.failed
    }

    pub fn remaining(&self) -> u32 {
        self.max.saturating_sub(self.failed)
    }

    /// Counts failed attempts that were made elsewhere, such as in a lower layer.
    pub fn count_failed(&mut self, attempts: u32) {
        self.failed = self.failed.saturating_add(attempts);
    }

    /// Counts one failed attempt, and returns the pause to await before the next.
    ///
    /// `None` when no attempt is left, or when the pause would reach the deadline.
    #[must_use]
    pub fn retry(&mut self, pause: Pause) -> Option<Sleep> {
        self.count_failed(1);
        let retry_at = match pause {
            Pause::Backoff => Instant::now() + backoff(self.failed),
            Pause::None => Instant::now(),
        };
        let in_time = self.deadline.is_none_or(|deadline| retry_at < deadline);
        (self.remaining() > 0 && in_time).then(|| tokio::time::sleep_until(retry_at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fails for as long as retries are allowed. Returns each pause in milliseconds.
    async fn pauses(mut attempts: Attempts, pause: Pause) -> Vec<u128> {
        let mut pauses = Vec::new();
        while let Some(sleep) = attempts.retry(pause) {
            let began = Instant::now();
            sleep.await;
            pauses.push(began.elapsed().as_millis());
        }
        pauses
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_double_up_to_a_limit_and_end_with_the_attempts() {
        let pauses = pauses(Attempts::new(7), Pause::Backoff).await;
        assert_eq!(pauses.len(), 6);
        for (pause, least) in pauses.into_iter().zip([200, 400, 800, 1600, 2000, 2000]) {
            assert!((least..=least + least / 10 + 1).contains(&pause), "{pause} ms for {least} ms");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn no_pause_reaches_the_deadline() {
        let deadline = Instant::now() + Duration::from_secs(1);
        assert_eq!(pauses(Attempts::new(100).until(deadline), Pause::Backoff).await.len(), 2);
        assert!(pauses(Attempts::new(100).until(Instant::now()), Pause::None).await.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn attempts_made_elsewhere_count() {
        let mut attempts = Attempts::new(5);
        attempts.count_failed(3);
        assert_eq!(attempts.remaining(), 2);
        assert_eq!(pauses(attempts, Pause::None).await, [0]);
        attempts.count_failed(3);
        assert_eq!(attempts.remaining(), 0);
    }
}
