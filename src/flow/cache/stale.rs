//! The one rule for serving stale data: a reader that found nothing fresh waits for a load, and
//! takes a stale value instead if the load is slow or fails.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::flow::single_flight::LoadError;

/// How long a read that could be answered stale waits for a load instead.
pub const STALE_FALLBACK_TIMEOUT: Duration = Duration::from_millis(800);

/// How long a reader waits for a load. Both times are on Tokio's clock.
#[derive(Clone, Copy, Debug)]
pub struct WaitLimits {
    stale_at: Instant,
    deadline: Option<Instant>,
}

impl WaitLimits {
    pub fn from_now() -> Self {
        Self::since(Instant::now())
    }

    /// For a load that has been awaited since `requested_at`, so that a hung load delays only its
    /// first readers.
    pub fn since(requested_at: Instant) -> Self {
        Self { stale_at: requested_at + STALE_FALLBACK_TIMEOUT, deadline: None }
    }

    /// Gives up at `deadline` even without a stale value. Otherwise the load must limit itself.
    pub fn until(self, deadline: Instant) -> Self {
        Self { stale_at: self.stale_at.min(deadline), deadline: Some(deadline) }
    }
}

/// The result of `load`, or else of `stale` if the load is slow or fails in a way that allows it.
///
/// `stale` is called only when its value would be used, so it may count what it returns.
pub async fn or_stale<T, E: LoadError>(
    load: impl Future<Output = Result<T, E>>,
    limits: WaitLimits,
    stale: impl Fn() -> Option<T>,
) -> Result<T, E> {
    let mut load = pin!(load);
    let result = match timeout_at(limits.stale_at, &mut load).await {
        Ok(result) => result,
        Err(_slow) => {
            if let Some(stale) = stale() {
                return Ok(stale);
            }
            match limits.deadline {
                Some(deadline) => timeout_at(deadline, load).await.unwrap_or_else(|_| Err(E::no_answer())),
                None => load.await,
            }
        }
    };
    match result {
        Err(error) if error.allows_stale() => stale().ok_or(error),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stale_value_stands_in_only_for_a_slow_or_failed_load() {
        for (load_ms, loaded, stale, expected, waited_ms) in [
            (700, Ok("new"), Some("old"), Ok("new"), 700),
            (900, Ok("new"), Some("old"), Ok("old"), 800),
            (900, Ok("new"), None, Ok("new"), 900),
            (9000, Ok("new"), None, Err("no answer"), 5000),
            (10, Err("down"), Some("old"), Ok("old"), 10),
            (10, Err("down"), None, Err("down"), 10),
            (10, Err("invalid"), Some("old"), Err("invalid"), 10),
        ] {
            let began = Instant::now();
            let load = async {
                tokio::time::sleep(Duration::from_millis(load_ms)).await;
                loaded
            };
            let limits = WaitLimits::from_now().until(began + Duration::from_secs(5));
            assert_eq!(or_stale(load, limits, || stale).await, expected);
            assert_eq!(began.elapsed().as_millis(), waited_ms, "{loaded:?} after {load_ms} ms");
        }
    }
}
