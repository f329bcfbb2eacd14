//! How a gateway on PostgreSQL works with the other replicas.

use std::net::IpAddr;
use std::time::Duration;

use serde::Deserialize;

use super::values;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ReplicaSettings {
    /// Where the others reach this one. When absent, the address from which it reaches the database.
    pub address: Option<IpAddr>,
    /// 0 takes any free port.
    pub port: u16,
    /// How long after its last renewal the active replica may be replaced.
    #[serde(deserialize_with = "values::duration")]
    pub lease: Duration,
}

impl Default for ReplicaSettings {
    fn default() -> Self {
        Self { address: None, port: 0, lease: Duration::from_secs(10) }
    }
}

impl ReplicaSettings {
    pub fn heartbeat_interval(&self) -> Duration {
        self.lease / 10
    }

    pub fn heartbeat_timeout(&self) -> Duration {
        self.lease * 3 / 10
    }

    /// To connect to another replica and get its greeting.
    pub fn greeting_timeout(&self) -> Duration {
        self.lease / 5
    }

    /// How long a replica relies on a renewal. The rest of the lease allows for clocks that drift.
    pub fn validity(&self) -> Duration {
        self.lease * 4 / 5
    }
}
