//! Who is asking, and what they may do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::quota::Quota;
use crate::clock::Clock;
use crate::config::{AutoscalerSettings, ClientSettings, Role, Settings};
use crate::error::{Code, Error};
use crate::flow::fair_queue::Lane;
use crate::meter::Counter;
use crate::model::node_group::GroupSelector;

/// How many of one caller's large request bodies may be arriving at once.
pub const MAX_LARGE_BODIES: usize = 32;
pub(super) const ANONYMOUS: &str = "anonymous";

#[derive(Debug)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    /// Its own queue for a cloud's budget. No two callers share one.
    pub lane: Lane,
    /// Bounds the age of every answer, whatever a request allows.
    pub max_age: Option<Duration>,
    /// The node groups that it may see and change, in each of its clouds.
    pub groups: Arc<GroupSelector>,
    /// Requests refused for being past its `rate`.
    pub rate_limited: Arc<Counter>,
    /// A permit for each of its large request bodies that is arriving.
    pub large_bodies: Arc<Semaphore>,
    /// The clouds in its scope, each with the requests that it has made there.
    clouds: BTreeMap<String, Arc<Counter>>,
    sees_every_cloud: bool,
    quota: Option<Arc<Quota>>,
}

impl Caller {
    pub(super) fn new(name: &str, lane: Lane, client: &ClientSettings, settings: &Settings, clock: &Clock) -> Self {
        let mut clouds = counters_by_cloud(settings);
        if let Some(scope) = &client.clouds {
            clouds.retain(|cloud, _| scope.contains(cloud));
        }
        Self {
            name: name.to_owned(),
            max_age: client.max_age,
            groups: Arc::new(client.groups()),
            clouds,
            sees_every_cloud: client.clouds.is_none(),
            quota: client.rate.map(|rate| Arc::new(Quota::new(rate, clock.clone()))),
            ..Self::anonymous(lane, client.role, settings)
        }
    }

    pub(super) fn autoscaler(lane: Lane, autoscaler: &AutoscalerSettings, settings: &Settings) -> Self {
        Self {
            name: autoscaler.name.clone(),
            groups: Arc::new(autoscaler.groups()),
            clouds: [(autoscaler.cloud.clone(), Arc::default())].into(),
            sees_every_cloud: false,
            ..Self::anonymous(lane, Role::Write, settings)
        }
    }

    pub(super) fn anonymous(lane: Lane, role: Role, settings: &Settings) -> Self {
        Self {
            name: ANONYMOUS.to_owned(),
            role,
            lane,
            max_age: None,
            groups: Arc::default(),
            rate_limited: Arc::default(),
            large_bodies: Arc::new(Semaphore::new(MAX_LARGE_BODIES)),
            clouds: counters_by_cloud(settings),
            sees_every_cloud: true,
            quota: None,
        }
    }

    /// Takes over what the same caller had used before a reload, so that none resets a count or a limit.
    pub(super) fn continuing(mut self, earlier: Option<&Self>) -> Self {
        let Some(earlier) = earlier else { return self };
        self.rate_limited = earlier.rate_limited.clone();
        self.large_bodies = earlier.large_bodies.clone();
        let rate_of = |caller: &Self| caller.quota.as_ref().map(|quota| quota.rate);
        if rate_of(&self) == rate_of(earlier) {
            self.quota = earlier.quota.clone();
        }
        for (cloud, requests) in &mut self.clouds {
            *requests = earlier.clouds.get(cloud).cloned().unwrap_or_default();
        }
        self
    }

    /// Checks one request against the caller's quota and role.
    pub fn admit(&self, needed: Role) -> Result<(), Error> {
        if let Some(quota) = &self.quota {
            quota.take().inspect_err(|_| self.rate_limited.add(1))?;
        }
        self.require(needed)
    }

    pub fn require(&self, needed: Role) -> Result<(), Error> {
        if self.role < needed {
            let detail =
                format!("this needs the {} role, and `{}` has {}", needed.as_str(), self.name, self.role.as_str());
            return Err(Error::new(Code::Forbidden, detail));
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

    /// Whether it may see what `client` asked of `cloud`. A path may name a node group, and that of a caller who was not
    /// authenticated may hold anything.
    pub fn may_see_requests(&self, client: Option<Lane>, cloud: Option<&str>) -> bool {
        let is_own = client == Some(self.lane);
        let is_in_scope = cloud.map_or(is_own || self.sees_every_cloud, |cloud| self.may_see(cloud));
        is_in_scope && (is_own || (!self.groups.is_limited() && (client.is_some() || self.role == Role::Admin)))
    }

    /// False if it has no such cloud.
    pub fn count_request(&self, cloud: &str) -> bool {
        self.clouds.get(cloud).inspect(|requests| requests.add(1)).is_some()
    }

    pub fn requests_to(&self, cloud: &str) -> u64 {
        self.clouds.get(cloud).map_or(0, |requests| requests.get())
    }

    pub fn reset_requests_to(&self, cloud: &str) {
        if let Some(requests) = self.clouds.get(cloud) {
            requests.reset();
        }
    }
}

fn counters_by_cloud(settings: &Settings) -> BTreeMap<String, Arc<Counter>> {
    settings.clouds.keys().map(|name| (name.clone(), Arc::default())).collect()
}
