//! The arithmetic of one throttling bucket: tokens, a rate that adapts, and a backoff shared by all
//! callers.

use std::time::Duration;

use tokio::time::Instant;

use crate::flow::retry::backoff;

/// The rate never falls below this share of the configured one, and regains it each second and with
/// each answer.
const RATE_STEP: f64 = 0.1;
const BACKGROUND_SHARE: f64 = 0.5;

pub enum Wait {
    Until(Instant),
    /// For the end of the one call that tests whether the cloud still throttles.
    ForProbe,
}

struct Backoff {
    throttles: u32,
    until: Instant,
    probing: bool,
}

pub struct Pace {
    full_rate: f64,
    burst: f64,
    rate: f64,
    tokens: f64,
    background_tokens: f64,
    refilled: Instant,
    backoff: Option<Backoff>,
    epoch: u64,
}

impl Pace {
    pub fn new(rate: f64, burst: f64) -> Self {
        Self {
            full_rate: rate,
            burst,
            rate,
            tokens: burst,
            background_tokens: background_burst(burst),
            refilled: Instant::now(),
            backoff: None,
            epoch: 0,
        }
    }

    pub fn rate(&self) -> f64 {
        self.rate
    }

    pub fn tokens(&self) -> f64 {
        self.tokens.max(0.0)
    }

    /// Rises with each backoff. Calls sent before one began say nothing about whether it may end.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn refill(&mut self) {
        let now = Instant::now();
        let elapsed = (now - self.refilled).as_secs_f64();
        self.refilled = now;
        let earned = elapsed * self.rate;
        self.tokens = (self.tokens + earned).min(self.burst);
        self.background_tokens = (self.background_tokens + earned * BACKGROUND_SHARE).min(background_burst(self.burst));
        if self.backoff.is_none() {
            self.speed_up(elapsed);
        }
    }

    /// Takes a token, or says what to wait for.
    pub fn take(&mut self, background: bool) -> Result<(), Wait> {
        self.refill();
        let mut wait_seconds = (1.0 - self.tokens) / self.rate;
        if background {
            wait_seconds = wait_seconds.max((1.0 - self.background_tokens) / (self.rate * BACKGROUND_SHARE));
        }
        let mut ready = self.refilled + Duration::from_secs_f64(wait_seconds.max(0.0));
        match &self.backoff {
            Some(backoff) if backoff.probing => return Err(Wait::ForProbe),
            Some(backoff) => ready = ready.max(backoff.until),
            None => {}
        }
        if ready > self.refilled {
            return Err(Wait::Until(ready));
        }
        self.tokens -= 1.0;
        if background {
            self.background_tokens -= 1.0;
        }
        if let Some(backoff) = &mut self.backoff {
            backoff.probing = true;
        }
        Ok(())
    }

    pub fn throttled(&mut self) {
        self.refill();
        let throttles = self.backoff.as_ref().map_or(1, |backoff| backoff.throttles.saturating_add(1));
        self.backoff = Some(Backoff { throttles, until: self.refilled + backoff(throttles), probing: false });
        self.rate = (self.rate / 2.0).max(self.full_rate * RATE_STEP);
        self.tokens = self.tokens.min(1.0);
        self.epoch += 1;
    }

    pub fn answered(&mut self) {
        self.refill();
        self.backoff = None;
        self.speed_up(1.0);
    }

    /// A call ended without showing whether the cloud still throttles, so another may probe.
    pub fn inconclusive(&mut self) {
        if let Some(backoff) = &mut self.backoff {
            backoff.probing = false;
        }
    }

    pub fn backing_off(&self) -> bool {
        self.backoff.is_some()
    }

    pub fn is_low(&self) -> bool {
        self.backing_off() || self.tokens < self.burst / 4.0
    }

    fn speed_up(&mut self, steps: f64) {
        self.rate = (self.rate + self.full_rate * RATE_STEP * steps).min(self.full_rate);
    }
}

fn background_burst(burst: f64) -> f64 {
    (burst * BACKGROUND_SHARE).max(1.0)
}
