//! A gateway on simulated clouds, in one process that reaches nothing but loopback.

use std::net::SocketAddr;

use crate::app::Gateway;
use crate::clock::Clock;
use crate::config::{Environment, Settings};
use crate::sim::{Sim, SimOptions};

pub struct Demo {
    gateway: Gateway,
    _sim: Sim,
    _folder: tempfile::TempDir,
}

impl Demo {
    pub async fn start(listen: SocketAddr, instances: usize, _traffic: bool) -> Result<Self, String> {
        let (sim, _) = start_sim(SocketAddr::from(([127, 0, 0, 1], 0)), instances).await?;
        let folder = tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        let text =
            format!("[clouds.aws]\nprovider = \"aws\"\nregion = \"us-east-1\"\nendpoint = \"{}\"", sim.endpoint());
        let settings =
            Settings { listen, database: folder.path().join("demo.db"), ..Settings::parse(&text, "the demo")? };
        let environment = Environment::isolated([("AWS_ACCESS_KEY_ID", "fake"), ("AWS_SECRET_ACCESS_KEY", "fake")]);
        let gateway = Gateway::start(settings, environment, Clock::default()).await?;
        Ok(Self { gateway, _sim: sim, _folder: folder })
    }

    pub fn welcome(&self) -> String {
        format!("Dashboard: {}/", self.gateway.url())
    }

    pub async fn shutdown(self) {
        self.gateway.shutdown().await;
    }
}

/// The simulated clouds with the sample world, and a text whose first line ends with their URL.
pub async fn start_sim(listen: SocketAddr, instances: usize) -> Result<(Sim, String), String> {
    let sim = Sim::start(SimOptions { listen, ..SimOptions::default() }).await;
    let sim = sim.map_err(|error| crate::server::cannot_listen(listen, &error))?;
    sim.ec2().seed(instances);
    let welcome = format!("Simulated clouds: {}", sim.endpoint());
    Ok((sim, welcome))
}
