//! Counts requests as they are answered, without a lock or an allocation.

use std::time::Duration;

use crate::meter::{Counter, Distribution, Histogram};
use crate::service::Fleet;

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
    pub fn record(&self, status: u16, took: Duration) {
        match status {
            ..400 => self.answered.add(1),
            400..500 => self.refused.add(1),
            _ => self.failed.add(1),
        }
        self.latency.observe(took.as_secs_f64());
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

pub struct Meters {
    /// In the order of the clouds' names.
    pub clouds: Vec<(String, Meter)>,
    /// For `/ec2` when there are several AWS clouds, since its path does not say which was meant.
    pub by_region: Meter,
    /// For whatever concerns no one cloud, such as the dashboard itself.
    pub other: Meter,
    only_aws_cloud: Option<String>,
}

impl Meters {
    pub fn new(fleet: &Fleet) -> Self {
        let aws: Vec<_> = fleet.clouds.iter().filter(|(_, cloud)| cloud.connection.aws.is_some()).collect();
        Self {
            clouds: fleet.clouds.keys().map(|name| (name.clone(), Meter::default())).collect(),
            by_region: Meter::default(),
            other: Meter::default(),
            only_aws_cloud: (aws.len() == 1).then(|| aws[0].0.clone()),
        }
    }

    pub fn meter_of(&self, path: &str) -> &Meter {
        if matches!(path, "/ec2" | "/ec2/") {
            return match &self.only_aws_cloud {
                Some(only) => self.meter_of_cloud(only),
                None => &self.by_region,
            };
        }
        let Some(rest) = path.strip_prefix("/v1/clouds/").or_else(|| path.strip_prefix("/ec2/")) else {
            return &self.other;
        };
        self.meter_of_cloud(rest.split('/').next().unwrap_or_default())
    }

    pub fn meter_of_cloud(&self, name: &str) -> &Meter {
        let found = self.clouds.binary_search_by(|(cloud, _)| cloud.as_str().cmp(name));
        found.map_or(&self.other, |index| &self.clouds[index].1)
    }
}
