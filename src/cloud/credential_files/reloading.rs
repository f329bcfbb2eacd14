//! Credentials that are read again as their files change, so that a new key needs no restart.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::{Clock, Moment};

const REREAD_AFTER: Duration = Duration::from_secs(1);

type Load<T> = Arc<dyn Fn() -> anyhow::Result<T> + Send + Sync>;

pub struct Reloading<T> {
    load: Load<T>,
    clock: Clock,
    current: Mutex<Arc<T>>,
    /// Held while the files are read, so that the calls of a burst all get the new credentials.
    last_read: tokio::sync::Mutex<LastRead>,
}

struct LastRead {
    at: Moment,
    error: Option<String>,
}

impl<T: Send + 'static> Reloading<T> {
    pub fn new(clock: Clock, load: impl Fn() -> anyhow::Result<T> + Send + Sync + 'static) -> anyhow::Result<Self> {
        let last_read = LastRead { at: clock.moment(), error: None }.into();
        let current = Mutex::new(Arc::new(load()?));
        Ok(Self { load: Arc::new(load), clock, current, last_read })
    }

    pub fn current(&self) -> Arc<T> {
        self.current.lock().clone()
    }

    /// As the files were at most a second ago.
    /// While they cannot be used, the last good value stays.
    pub async fn latest(&self) -> Arc<T> {
        let mut last_read = self.last_read.lock().await;
        if self.clock.since(last_read.at) < REREAD_AFTER {
            return self.current();
        }
        let at = self.clock.moment();
        let error = self.reload().await.err().map(|error| format!("{error:#}"));
        // Only a change is logged, or a broken file would be a line a second.
        if let Some(message) = &error
            && error != last_read.error
        {
            tracing::warn!(error = ?message, "the credentials could not be read again");
        }
        *last_read = LastRead { at, error };
        self.current()
    }

    async fn reload(&self) -> anyhow::Result<()> {
        let load = self.load.clone();
        let loaded = tokio::task::spawn_blocking(move || load()).await??;
        *self.current.lock() = Arc::new(loaded);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use anyhow::Context;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn files_are_reread_at_a_bounded_pace_and_a_bad_file_loses_nothing() {
        let clock = Clock::default();
        let loads = AtomicU32::new(0);
        let load = move || Some(loads.fetch_add(1, Ordering::SeqCst)).filter(|n| *n != 2).context("half written");
        let credentials = Reloading::new(clock.clone(), load).unwrap();
        for expected in [0, 1, 1, 3] {
            let (first, second) = tokio::join!(credentials.latest(), credentials.latest());
            assert_eq!([*first, *second], [expected; 2]);
            clock.advance(REREAD_AFTER);
        }
    }
}
