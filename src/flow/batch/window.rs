//! When a batch closes. Waiting is worth it only while it gathers keys, so a lone or serial caller never waits.

use std::time::Duration;

use tokio::time::Instant;

/// A batch of this many keys that ran out its whole window shows a steady stream, in which one gap is not the end.
const STEADY_STREAM: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub idle: Duration,
    pub max_wait: Duration,
    pub max_items: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
        match self {
            Self::Immediate => "immediate",
            Self::Idle => "idle",
            Self::MaxWait => "max_wait",
            Self::Full => "full",
            Self::Retry => "retry",
        }
    }
}

/// The window of one group, and what it remembers of the batch before.
pub struct Window {
    limits: Limits,
    opened: Instant,
    last_arrival: Instant,
    last_size: usize,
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
        self.last_size = if recent || others_in_flight { self.last_size } else { 0 };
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
        let quiet = self.last_arrival + self.idle();
        match self.at_once {
            _ if queued >= self.limits.max_items => (self.opened, Reason::Full),
            Some(reason) => (self.opened, reason),
            None if quiet < self.latest() && !(budget_is_low && queued > 1) => (quiet, Reason::Idle),
            None => (self.latest(), Reason::MaxWait),
        }
    }

    pub fn sent(&mut self, size: usize, reason: Reason) {
        self.last_size = size;
        self.steady = reason == Reason::MaxWait && size >= STEADY_STREAM;
    }

    fn idle(&self) -> Duration {
        if self.steady { self.limits.idle * 2 } else { self.limits.idle }
    }
}
