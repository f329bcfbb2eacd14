//! A client's `rate`, as a token bucket that holds one second's worth of requests.

use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::{Clock, Moment};
use crate::error::{Code, Error};

#[derive(Debug)]
pub struct Quota {
    /// Requests a second.
    pub rate: f64,
    /// At least one request, or a rate below one would admit none.
    capacity: f64,
    clock: Clock,
    bucket: Mutex<Bucket>,
}

#[derive(Debug)]
struct Bucket {
    tokens: f64,
    counted_at: Moment,
}

impl Quota {
    pub fn new(rate: f64, clock: Clock) -> Self {
        let capacity = rate.max(1.0);
        let bucket = Bucket { tokens: capacity, counted_at: clock.moment() };
        Self { rate, capacity, clock, bucket: Mutex::new(bucket) }
    }

    pub fn take(&self) -> Result<(), Error> {
        let mut bucket = self.bucket.lock();
        let now = self.clock.moment();
        let earned = (now - bucket.counted_at).as_secs_f64() * self.rate;
        let tokens = (bucket.tokens + earned).min(self.capacity);
        if tokens >= 1.0 {
            *bucket = Bucket { tokens: tokens - 1.0, counted_at: now };
            return Ok(());
        }
        let detail = format!("this client may make {} requests a second; slow down or raise its `rate`", self.rate);
        let retry_after = Some(Duration::from_secs_f64((1.0 - tokens) / self.rate));
        Err(Error { retry_after, ..Error::new(Code::RateLimited, detail) })
    }
}
