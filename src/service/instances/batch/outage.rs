//! Remembers that EC2 seemed down as a whole, so that later batches do not retry or probe much.

use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::{Clock, Moment};

/// For this long after probes suggested an outage, a failed batch is not repeated.
const OUTAGE_MEMORY: Duration = Duration::from_secs(5);
/// During an outage, one batch in each interval is still probed: the probes that suggested it may
/// all have hit one zone.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Outage {
    clock: Clock,
    times: Mutex<Times>,
}

#[derive(Default)]
struct Times {
    seen: Option<Moment>,
    probed: Option<Moment>,
}

impl Outage {
    pub fn new(clock: Clock) -> Self {
        Self { clock, times: Mutex::default() }
    }

    pub fn begin(&self) {
        self.times.lock().seen = Some(self.clock.moment());
    }

    pub fn end(&self) {
        *self.times.lock() = Times::default();
    }

    pub fn is_ongoing(&self) -> bool {
        self.times.lock().seen.is_some_and(|seen| self.clock.since(seen) < OUTAGE_MEMORY)
    }

    /// True for one caller in each [`PROBE_INTERVAL`].
    pub fn try_begin_probe(&self) -> bool {
        let mut times = self.times.lock();
        let is_due = times.probed.is_none_or(|probed| self.clock.since(probed) >= PROBE_INTERVAL);
        if is_due {
            times.probed = Some(self.clock.moment());
        }
        is_due
    }
}
