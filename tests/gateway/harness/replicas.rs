//! Real binaries that share one PostgreSQL, each over a wire of its own.

use std::ops::Deref;

use super::{Api, Process, Setup, Wire, eventually};

/// For tests that wait for a lease to pass.
pub const SHORT_LEASE: &str = "replica.lease = \"3s\"";

pub struct Replica {
    pub process: Process,
    pub wire: Wire,
}

impl Setup {
    /// Returns once it is ready. So the first is the active one.
    pub async fn replica(&self) -> Replica {
        let wire = self.postgres.as_ref().unwrap().wire().await;
        let mut serve = self.command("serve");
        serve.env("FLEETGATE_DATABASE", &wire.url);
        let process = Process::start(serve).await;
        process.until_ready().await;
        Replica { process, wire }
    }
}

impl Api {
    pub async fn until_ready(&self) {
        eventually(async || self.get("/readyz").await.status, |status| *status == 200).await;
    }

    /// Of a series without labels, named without `fleetgate_`.
    pub async fn metric(&self, name: &str) -> f64 {
        let all = self.get("/metrics").await.text;
        let prefix = format!("fleetgate_{name} ");
        all.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap_or_else(|| panic!("{all}")).parse().unwrap()
    }

    pub async fn until_metric(&self, name: &str, wanted: f64) {
        eventually(async || (name, self.metric(name).await), |(_, value)| *value == wanted).await;
    }
}

impl Deref for Replica {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
