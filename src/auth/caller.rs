//! Who is asking, and what they may do.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::clock::Clock;
use crate::config::{ClientSettings, Role, Settings};
use crate::error::{Code, Error};
use crate::flow::fair_queue::Lane;
use crate::meter::Counter;

/// How many of one caller's large request bodies may be arriving at once.
pub const MAX_LARGE_BODIES: usize = 32;

#[derive(Debug)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    pub lane: Lane,
    /// The freshness that this caller always gets.
    pub max_age: Option<Duration>,
    /// Requests refused for being past its `rate`.
    pub rate_limited: Counter,
    pub large_bodies: Semaphore,
    /// The clouds in its scope, each with the requests that it has made there.
    clouds: BTreeMap<String, Counter>,
    sees_every_cloud: bool,
    quota: Option<Quota>,
}

impl Caller {
    pub(super) fn new(name: &str, lane: Lane, client: &ClientSettings, settings: &Settings, clock: &Clock) -> Self {
        let mut caller = Self {
            name: name.to_owned(),
            lane,
            max_age: client.max_age,
            sees_every_cloud: client.clouds.is_none(),
            quota: client.rate.map(|rate| Quota::new(rate, clock.clone())),
            ..Self::anonymous(client.role, settings)
        };
        caller.clouds.retain(|cloud, _| client.clouds.as_ref().is_none_or(|scope| scope.contains(cloud)));
        caller
    }

    pub(super) fn anonymous(role: Role, settings: &Settings) -> Self {
        Self {
            name: "anonymous".to_owned(),
            role,
            lane: Lane(1),
            max_age: None,
            rate_limited: Counter::default(),
            large_bodies: Semaphore::new(MAX_LARGE_BODIES),
            clouds: settings.clouds.keys().map(|name| (name.clone(), Counter::default())).collect(),
            sees_every_cloud: true,
            quota: None,
        }
    }

    /// Checks one request against the caller's quota and role.
    pub fn admit(&self, needed: Role) -> Result<(), Error> {
        self.quota.as_ref().map_or(Ok(()), Quota::take).inspect_err(|_| self.rate_limited.add(1))?;
        if self.role < needed {
            let (name, role, needed) = (&self.name, self.role.as_str(), needed.as_str());
            return Err(Error::new(Code::Forbidden, format!("this needs the {needed} role, and `{name}` has {role}")));
        }
        Ok(())
    }

    pub fn may_see(&self, cloud: &str) -> bool {
        self.sees_every_cloud || self.clouds.contains_key(cloud)
    }

    pub fn sees_every_cloud(&self) -> bool {
        self.sees_every_cloud
    }

    /// Whether every cloud that `other` can reach is in this caller's scope.
    pub fn covers(&self, other: &Self) -> bool {
        other.clouds.keys().all(|cloud| self.may_see(cloud))
    }

    pub fn count_request(&self, cloud: &str) {
        if let Some(requests) = self.clouds.get(cloud) {
            requests.add(1);
        }
    }

    pub fn requests_to(&self, cloud: &str) -> u64 {
        self.clouds.get(cloud).map_or(0, Counter::get)
    }
}

/// A token bucket that holds one second's worth of requests.
#[derive(Debug)]
struct Quota {
    rate: f64,
    clock: Clock,
    balance: Mutex<(f64, Instant)>,
}

impl Quota {
    fn new(rate: f64, clock: Clock) -> Self {
        Self { rate, balance: Mutex::new((rate.max(1.0), clock.instant())), clock }
    }

    fn take(&self) -> Result<(), Error> {
        let mut balance = self.balance.lock();
        let now = self.clock.instant();
        let tokens = (balance.0 + now.duration_since(balance.1).as_secs_f64() * self.rate).min(self.rate.max(1.0));
        if tokens >= 1.0 {
            *balance = (tokens - 1.0, now);
            return Ok(());
        }
        let detail = format!("this client may make {} requests a second; slow down or raise its `rate`", self.rate);
        let retry_after = Some(Duration::from_secs_f64((1.0 - tokens) / self.rate));
        Err(Error { retry_after, ..Error::new(Code::RateLimited, detail) })
    }
}
