//! Who is asking, and what they may do.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::clock::Clock;
use crate::config::{ClientSettings, Role};
use crate::fair_queue::Lane;
use crate::meter::Counter;
use crate::service::{Cloud, Code, Error, Fleet};
use crate::text::quoted;

#[derive(Debug)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    pub lane: Lane,
    /// The freshness that this caller always gets.
    pub max_age: Option<Duration>,
    pub requests: Counter,
    clouds: Option<Vec<String>>,
    quota: Option<Quota>,
}

impl Caller {
    pub(super) fn new(name: &str, lane: Lane, settings: &ClientSettings, clock: &Clock) -> Self {
        Self {
            name: name.to_owned(),
            lane,
            max_age: settings.max_age,
            clouds: settings.clouds.clone(),
            quota: settings.rate.map(|rate| Quota::new(rate, clock.clone())),
            ..Self::anonymous(settings.role)
        }
    }

    pub(super) fn anonymous(role: Role) -> Self {
        let (name, requests) = ("anonymous".to_owned(), Counter::default());
        Self { name, role, lane: Lane(1), max_age: None, requests, clouds: None, quota: None }
    }

    /// Counts one request, and checks it against the caller's quota and role.
    pub fn admit(&self, needed: Role) -> Result<(), Error> {
        self.requests.add(1);
        self.quota.as_ref().map_or(Ok(()), Quota::take)?;
        if self.role < needed {
            let (name, role, needed) = (&self.name, self.role.as_str(), needed.as_str());
            return Err(Error::new(Code::Forbidden, format!("this needs the {needed} role, and `{name}` has {role}")));
        }
        Ok(())
    }

    pub fn may_see(&self, cloud: &str) -> bool {
        self.clouds.as_ref().is_none_or(|clouds| clouds.iter().any(|allowed| allowed == cloud))
    }

    pub fn sees_every_cloud(&self) -> bool {
        self.clouds.is_none()
    }

    pub fn clouds<'a>(&'a self, fleet: &'a Fleet) -> impl Iterator<Item = &'a Arc<Cloud>> {
        fleet.clouds.values().filter(|cloud| self.may_see(cloud.name()))
    }

    /// A cloud outside the caller's scope looks like one that does not exist.
    pub fn cloud<'a>(&self, fleet: &'a Fleet, name: &str) -> Result<&'a Arc<Cloud>, Error> {
        fleet.clouds.get(name).filter(|_| self.may_see(name)).ok_or_else(|| {
            let known = self.clouds(fleet).map(|cloud| cloud.name()).collect::<Vec<_>>().join(", ");
            Error::new(Code::UnknownCloud, format!("there is no cloud {}; the clouds are: {known}", quoted(name)))
        })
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
