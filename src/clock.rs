//! The one source of time for ages, timestamps and background schedules.
//!
//! Tokio's paused clock breaks sockets and database pools, so end-to-end tests move this one instead.

use std::ops::{Add, Sub};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::sync::Notify;
use tokio::time::Instant;

/// Real time plus an offset that only [`Clock::advance`] changes. Clones share the offset.
#[derive(Clone, Debug, Default)]
pub struct Clock(Arc<Offset>);

/// A point in the monotonic time of a [`Clock`]: when data was read, or when a job is due.
///
/// Deadlines are Tokio's [`Instant`]s instead. They bound real waits, so [`Clock::advance`] must
/// not move them, and the two types keep one from being compared with the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(Instant);

impl Moment {
    pub fn checked_sub(self, duration: Duration) -> Option<Self> {
        self.0.checked_sub(duration).map(Self)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration)
    }
}

/// Zero if `earlier` is in fact later.
impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_duration_since(earlier.0)
    }
}

#[derive(Debug, Default)]
struct Offset {
    nanos: AtomicU64,
    moved: Notify,
}

impl Clock {
    /// Wall time, for whatever is shown or stored.
    #[expect(clippy::disallowed_methods, reason = "the one place that reads the wall clock")]
    pub fn now(&self) -> DateTime<Utc> {
        Utc::now() + self.offset()
    }

    /// Monotonic time, for ages and ordering within one process.
    pub fn moment(&self) -> Moment {
        self.moment_at(Instant::now())
    }

    /// Saves a reading of the time, for a caller that has just made one.
    pub fn moment_at(&self, now: Instant) -> Moment {
        Moment(now + self.offset())
    }

    pub fn since(&self, earlier: Moment) -> Duration {
        self.moment() - earlier
    }

    /// The wall time of a moment that has passed.
    pub fn time_of(&self, moment: Moment) -> DateTime<Utc> {
        self.now() - self.since(moment)
    }

    /// The moment of a stored time. `None` if that is in the future, or too long ago.
    pub fn moment_of(&self, time: DateTime<Utc>) -> Option<Moment> {
        let moment = self.moment();
        moment.checked_sub((self.now() - time).to_std().ok()?)
    }

    /// The wait is measured from this call, not from the first poll.
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + Send + '_ {
        self.sleep_until(self.moment() + duration)
    }

    pub async fn sleep_until(&self, due: Moment) {
        loop {
            // Created before the check, so that an advance in between is not missed.
            let moved = self.0.moved.notified();
            let remaining = due - self.moment();
            if remaining.is_zero() {
                return;
            }
            let _ = tokio::time::timeout(remaining, moved).await;
        }
    }

    /// Jumps forward and wakes the sleepers whose time has come.
    pub fn advance(&self, by: Duration) {
        let nanos = u64::try_from(by.as_nanos()).unwrap_or(u64::MAX);
        self.0.nanos.fetch_add(nanos, Ordering::SeqCst);
        self.0.moved.notify_waiters();
    }

    fn offset(&self) -> Duration {
        Duration::from_nanos(self.0.nanos.load(Ordering::SeqCst))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn advancing_wakes_only_sleepers_that_are_due() {
        let clock = Clock::default();
        let mut sleeper = Box::pin(clock.sleep(Duration::from_secs(60)));
        clock.advance(Duration::from_secs(59));
        assert!((&mut sleeper).now_or_never().is_none());
        clock.advance(Duration::from_secs(1));
        assert!(sleeper.now_or_never().is_some());
    }
}
