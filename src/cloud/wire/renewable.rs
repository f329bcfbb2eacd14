//! Credentials that follow their files, so that a rotated key or a renewed token needs no restart.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::clock::Clock;

const REREAD_AFTER: Duration = Duration::from_secs(10);

type Load<T> = Arc<dyn Fn() -> Result<T, String> + Send + Sync>;

pub struct Renewable<T> {
    load: Load<T>,
    clock: Clock,
    current: Mutex<Arc<T>>,
    renewed_at: Mutex<Option<Instant>>,
}

impl<T: Send + 'static> Renewable<T> {
    pub fn new(clock: Clock, load: impl Fn() -> Result<T, String> + Send + Sync + 'static) -> Result<Self, String> {
        let current = Mutex::new(Arc::new(load()?));
        Ok(Self { load: Arc::new(load), clock, current, renewed_at: Mutex::default() })
    }

    pub fn current(&self) -> Arc<T> {
        self.current.lock().clone()
    }

    /// For when the cloud has refused the current ones. They stay if their files cannot be read.
    pub async fn renew(&self) {
        {
            let mut renewed_at = self.renewed_at.lock();
            if renewed_at.is_some_and(|at| self.clock.since(at) < REREAD_AFTER) {
                return;
            }
            *renewed_at = Some(self.clock.instant());
        }
        let load = self.load.clone();
        match tokio::task::spawn_blocking(move || load()).await.unwrap_or_else(|error| Err(error.to_string())) {
            Ok(renewed) => *self.current.lock() = Arc::new(renewed),
            Err(error) => tracing::warn!(?error, "the credentials could not be read again"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn refusals_reread_at_a_bounded_pace_and_a_bad_file_loses_nothing() {
        let (clock, loads) = (Clock::default(), AtomicU32::new(0));
        let load = move || Some(loads.fetch_add(1, Ordering::SeqCst)).filter(|n| *n != 2).ok_or_else(String::new);
        let credentials = Renewable::new(clock.clone(), load).unwrap();
        for expected in [1, 1, 3] {
            credentials.renew().await;
            credentials.renew().await;
            assert_eq!(*credentials.current(), expected);
            clock.advance(REREAD_AFTER);
        }
    }
}
