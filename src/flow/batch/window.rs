//! When a batch closes. Waiting is worth it only while it gathers keys, so a lone or serial caller
//! never waits.

use std::time::Duration;

use tokio::time::Instant;

/// A batch of this many keys that ran out its whole window shows a steady stream, in which one gap
/// is not the end.
const STEADY_STREAM: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub idle: Duration,
    pub max_wait: Duration,
    pub max_items: usize,
}

/// Why a batch closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    /// Nothing suggested that waiting would gather more.
    Immediate,
    Idle,
    MaxWait,
    Full,
    /// Its keys had been sent before, and were throttled.
    Retry,
}

impl Reason {
    pub const ALL: [Self; 5] = [Self::Immediate, Self::Idle, Self::MaxWait, Self::Full, Self::Retry];

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The window of one group, and what it remembers of the batch before.
pub struct Window {
    limits: Limits,
    opened: Instant,
    last_arrival: Instant,
    last_size: usize,
    /// See [`STEADY_STREAM`].
    steady: bool,
    /// Set when this window closes without waiting.
    at_once: Option<Reason>,
}

impl Window {
    pub fn new(limits: Limits) -> Self {
        let now = Instant::now();
        Self { limits, opened: now, last_arrival: now, last_size: 0, steady: false, at_once: None }
    }

    /// A key arrives in an empty queue.
    pub fn open(&mut self, others_in_flight: bool) {
        self.opened = Instant::now();
        let recent = self.opened - self.last_arrival <= self.idle();
        self.steady &= recent;
        if !recent && !others_in_flight {
            self.last_size = 0;
        }
        self.at_once = (!others_in_flight && self.last_size <= 1).then_some(Reason::Immediate);
    }

    pub fn arrive(&mut self) {
        self.last_arrival = Instant::now();
    }

    pub fn retry(&mut self) {
        self.at_once = Some(Reason::Retry);
    }

    pub fn latest(&self) -> Instant {
        self.opened + self.limits.max_wait
    }

    /// When the window closes if nothing more arrives, and why.
    pub fn closes(&self, queued: usize, budget_is_low: bool) -> (Instant, Reason) {
        if queued >= self.limits.max_items {
            return (self.opened, Reason::Full);
        }
        if let Some(reason) = self.at_once {
            return (self.opened, reason);
        }
        // While calls are scarce, a batch that has begun to gather keys waits as long as it may.
        let saves_calls = budget_is_low && queued > 1;
        let quiet_at = self.last_arrival + self.idle();
        if quiet_at < self.latest() && !saves_calls {
            return (quiet_at, Reason::Idle);
        }
        (self.latest(), Reason::MaxWait)
    }

    pub fn sent(&mut self, size: usize, reason: Reason) {
        self.last_size = size;
        self.steady = reason == Reason::MaxWait && size >= STEADY_STREAM;
    }

    fn idle(&self) -> Duration {
        if self.steady { self.limits.idle * 2 } else { self.limits.idle }
    }
}
