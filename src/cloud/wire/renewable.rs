//! Credentials that follow their files, so that a rotated key or a renewed token needs no restart.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::clock::Clock;

const REREAD_AFTER: Duration = Duration::from_secs(1);

type Load<T> = Arc<dyn Fn() -> Result<T, String> + Send + Sync>;

pub struct Renewable<T> {
    load: Load<T>,
    clock: Clock,
    current: Mutex<Arc<T>>,
    /// Held while the files are read, so that the calls of a burst all get the new credentials.
    last_read: tokio::sync::Mutex<LastRead>,
}

struct LastRead {
    at: Instant,
    error: Option<String>,
}

impl<T: Send + 'static> Renewable<T> {
    pub fn new(clock: Clock, load: impl Fn() -> Result<T, String> + Send + Sync + 'static) -> Result<Self, String> {
        let last_read = LastRead { at: clock.instant(), error: None }.into();
        let current = Mutex::new(Arc::new(load()?));
        Ok(Self { load: Arc::new(load), clock, current, last_read })
    }

    pub fn current(&self) -> Arc<T> {
        self.current.lock().clone()
    }

    /// As the files were at most a second ago. The credentials stay as they are while the files cannot be used.
    pub async fn renewed(&self) -> Arc<T> {
        let mut last_read = self.last_read.lock().await;
        if self.clock.since(last_read.at) < REREAD_AFTER {
            return self.current();
        }
        let at = self.clock.instant();
        let load = self.load.clone();
        let loaded = tokio::task::spawn_blocking(move || load()).await.unwrap_or_else(|error| Err(error.to_string()));
        let error = loaded.map(|renewed| *self.current.lock() = Arc::new(renewed)).err();
        if let Some(error) = error.as_ref().filter(|_| error != last_read.error) {
            tracing::warn!(?error, "the credentials could not be read again");
        }
        *last_read = LastRead { at, error };
        self.current()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn files_are_reread_at_a_bounded_pace_and_a_bad_file_loses_nothing() {
        let (clock, loads) = (Clock::default(), AtomicU32::new(0));
        let load = move || Some(loads.fetch_add(1, Ordering::SeqCst)).filter(|n| *n != 2).ok_or_else(String::new);
        let credentials = Renewable::new(clock.clone(), load).unwrap();
        for expected in [0, 1, 1, 3] {
            let (first, second) = tokio::join!(credentials.renewed(), credentials.renewed());
            assert_eq!([*first, *second], [expected; 2]);
            clock.advance(REREAD_AFTER);
        }
    }
}
