//! How quickly the clouds answer, and how many calls they admit. A setting for one action overrides that for `*`.

use std::collections::HashMap;
use std::time::Duration;

use crate::clock::Moment;

use super::wire::{Request, Service};

/// Callers choose the action's name, so past this many buckets all start afresh.
const MAX_BUCKETS: usize = 1_000;

/// A token bucket.
#[derive(Clone, Copy, Debug)]
pub struct Throttle {
    pub burst: u32,
    /// Calls a second.
    pub rate: f64,
}

#[derive(Default)]
pub struct Pace {
    latencies: HashMap<String, Duration>,
    throttles: HashMap<String, Throttle>,
    buckets: HashMap<(Service, String), (f64, Moment)>,
}

impl Pace {
    pub fn set_latency(&mut self, action: &str, latency: Duration) {
        self.latencies.insert(action.to_owned(), latency);
    }

    pub fn latency(&self, action: &str) -> Duration {
        self.latencies.get(action).or(self.latencies.get("*")).copied().unwrap_or_default()
    }

    pub fn set_throttle(&mut self, action: &str, throttle: Option<Throttle>) {
        self.buckets.retain(|(_, name), _| !super::covers(action, name));
        match throttle {
            Some(throttle) => self.throttles.insert(action.to_owned(), throttle),
            None => self.throttles.remove(action),
        };
    }

    pub fn lift_throttles(&mut self) {
        self.throttles.clear();
    }

    pub fn admit(&mut self, request: &Request, now: Moment) -> bool {
        let own = self.throttles.get(&request.action);
        // SQS's standard queues have next to no limit.
        let general = self.throttles.get("*").filter(|_| request.service != Service::Sqs);
        let Some(&Throttle { burst, rate }) = own.or(general) else { return true };
        let name = if own.is_some() || request.service.throttles_by_action() { &request.action } else { "*" };
        if self.buckets.len() > MAX_BUCKETS {
            self.buckets.clear();
        }
        let burst = f64::from(burst);
        let (tokens, filled_at) = self.buckets.entry((request.service, name.to_owned())).or_insert((burst, now));
        *tokens = burst.min(*tokens + (now - *filled_at).as_secs_f64() * rate);
        *filled_at = now;
        let admitted = *tokens >= 1.0;
        if admitted {
            *tokens -= 1.0;
        }
        admitted
    }
}
