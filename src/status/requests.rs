//! Counts requests as they are answered, without a lock or an allocation.

use std::sync::Arc;
use std::time::Duration;

use crate::meter::{Counter, Distribution, Histogram};
use crate::service::Cloud;

/// A cached read takes well under a millisecond, and a miss as long as the cloud does.
const LATENCY: &[f64] = &[0.0001, 0.0005, 0.001, 0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0];

#[derive(Clone, Debug)]
pub struct Requests {
    pub answered: u64,
    /// With a status from 400 to 499.
    pub refused: u64,
    pub failed: u64,
    pub latency: Distribution,
}

impl Requests {
    pub fn total(&self) -> u64 {
        self.answered + self.refused + self.failed
    }
}

pub struct Meter {
    answered: Counter,
    refused: Counter,
    failed: Counter,
    latency: Histogram,
}

impl Default for Meter {
    fn default() -> Self {
        Self {
            answered: Counter::default(),
            refused: Counter::default(),
            failed: Counter::default(),
            latency: Histogram::new(LATENCY),
        }
    }
}

impl Meter {
    pub fn record(&self, status: u16, took: Option<Duration>) {
        match status {
            ..400 => self.answered.add(1),
            400..500 => self.refused.add(1),
            _ => self.failed.add(1),
        }
        if let Some(took) = took {
            self.latency.observe(took.as_secs_f64());
        }
    }

    pub fn read(&self) -> Requests {
        Requests {
            answered: self.answered.get(),
            refused: self.refused.get(),
            failed: self.failed.get(),
            latency: self.latency.snapshot(),
        }
    }
}

/// One run of one cloud. Its counters began at zero, so they are never compared with an earlier run's.
pub struct MeteredCloud {
    pub id: MeterId,
    pub cloud: Arc<Cloud>,
    pub meter: Meter,
}

/// Says whose totals are whose, in every sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MeterId(u64);

impl MeterId {
    pub const BY_REGION: Self = Self(0);
}

#[derive(Clone, Default)]
pub struct Meters {
    /// In the order of the clouds' names.
    pub clouds: Vec<Arc<MeteredCloud>>,
    /// For `/ec2` when there are several AWS clouds, since its path does not say which was meant.
    pub by_region: Arc<Meter>,
    /// For whatever concerns no one cloud, such as the dashboard itself.
    pub other: Arc<Meter>,
    only_aws_cloud: Option<String>,
    last_id: MeterId,
}

impl Meters {
    /// For the clouds that run now, in the order of their names. `on_new` hears of each that starts from zero.
    pub fn following<'a>(&self, clouds: impl Iterator<Item = &'a Arc<Cloud>>, on_new: impl Fn(&Cloud)) -> Self {
        let mut next = Self { clouds: Vec::new(), ..self.clone() };
        for cloud in clouds {
            let kept = self.clouds.iter().find(|known| Arc::ptr_eq(&known.cloud, cloud)).cloned();
            let metered = kept.unwrap_or_else(|| {
                on_new(cloud);
                next.last_id.0 += 1;
                Arc::new(MeteredCloud { id: next.last_id, cloud: cloud.clone(), meter: Meter::default() })
            });
            next.clouds.push(metered);
        }
        let aws: Vec<_> = next.clouds.iter().filter(|it| it.cloud.connection.aws.is_some()).collect();
        next.only_aws_cloud = (aws.len() == 1).then(|| aws[0].cloud.name().to_owned());
        next
    }

    pub fn meter_of(&self, path: &str) -> &Meter {
        match self.cloud_in(path) {
            Some(metered) => &metered.meter,
            None if is_by_region(path) => &self.by_region,
            None => &self.other,
        }
    }

    /// The running cloud that a path names or implies.
    pub fn cloud_in(&self, path: &str) -> Option<&MeteredCloud> {
        if is_by_region(path) {
            return self.find(self.only_aws_cloud.as_deref()?);
        }
        let rest = path.strip_prefix("/v1/clouds/").or_else(|| path.strip_prefix("/ec2/"))?;
        self.find(&rest[..rest.bytes().position(|byte| byte == b'/').unwrap_or(rest.len())])
    }

    pub fn meter_of_cloud(&self, name: &str) -> &Meter {
        self.find(name).map_or(&*self.other, |metered| &metered.meter)
    }

    fn find(&self, name: &str) -> Option<&MeteredCloud> {
        Some(&self.clouds[self.clouds.binary_search_by(|metered| metered.cloud.name().cmp(name)).ok()?])
    }
}

fn is_by_region(path: &str) -> bool {
    matches!(path, "/ec2" | "/ec2/")
}
