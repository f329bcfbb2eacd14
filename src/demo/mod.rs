//! A gateway on simulated clouds, in one process that reaches nothing but loopback.

mod autoscaler;
mod client;
mod cluster;
mod launcher;
mod readers;
mod welcome;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use tokio::task::JoinSet;

use self::client::Client;
use crate::app::Gateway;
use crate::clock::Clock;
use crate::config::{Database, Environment, Role, Settings};
use crate::sim::{DISCOVERY_TAG, OCI_COMPARTMENT, Provider, Sim, SimOptions, Throttle};

/// About what EC2 gives an account, so that batching and the budget have something to show.
const LATENCY: Duration = Duration::from_millis(50);
const THROTTLE: Throttle = Throttle { burst: 100, rate: 20.0 };
const OTHER_PORTS_TO_TRY: usize = 2;

const CLIENTS: [(&str, Role); 4] =
    [("node-agents", Role::Read), ("discovery", Role::Read), ("autoscaler", Role::Write), ("launcher", Role::Admin)];

pub struct Demo {
    traffic: JoinSet<()>,
    gateway: Gateway,
    welcome: String,
    _sim: Sim,
    _folder: tempfile::TempDir,
}

impl Demo {
    pub async fn start(listen: SocketAddr, instances: usize, with_traffic: bool) -> anyhow::Result<Self> {
        let (sim, _) = start_sim((Ipv4Addr::LOCALHOST, 0).into(), instances).await?;
        sim.set_latency("*", LATENCY);
        sim.set_throttle("*", Some(THROTTLE));
        let no_files =
            |error| anyhow!("cannot write the demo's temporary files: {error}; set TMPDIR to another folder");
        let folder = tempfile::tempdir().map_err(no_files)?;
        let text = settings(&sim, folder.path()).map_err(no_files)?;
        // Visitors need no token. Where other machines can reach the demo, they may only look.
        let visitor = if listen.ip().is_loopback() { Role::Admin } else { Role::Read };

        let secret = crate::auth::new_token()?;
        let token = |name| format!("{secret}-{name}");
        let tokens = CLIENTS.map(|(name, _)| (token_variable(name), token(name)));
        let aws_keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name.to_owned(), "fake".to_owned()));
        let environment = Environment::isolated(tokens.into_iter().chain(aws_keys));
        let start_gateway = async |cluster_address| {
            let settings = Settings {
                listen,
                database: Database::Sqlite(folder.path().join("demo.db")),
                anonymous_role: Some(visitor),
                ..Settings::parse(&(text.clone() + &cluster::settings(cluster_address)), "the demo's settings")?
            };
            Gateway::start(settings, environment.clone(), Clock::default()).await
        };
        let mut cluster_address = cluster::USUAL_ADDRESS;
        let mut started = start_gateway(cluster_address).await;
        // Only binding a port shows that it is free. A failure with another cause just repeats.
        for _ in 0..OTHER_PORTS_TO_TRY {
            if started.is_err() {
                cluster_address = cluster::free_address()?;
                started = start_gateway(cluster_address).await;
            }
        }
        let gateway = started?;

        // An address that means "every interface" cannot be visited.
        let url = gateway.url().replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:");
        let http = client::http()?;
        let [agents, discovery, autoscaler, launcher] =
            CLIENTS.map(|(name, _)| Client::new(&http, &url, name, token(name)));
        tokio::join!(launcher::declare_node_classes(&launcher), launcher::register_groups(&launcher));
        let ids = sim.ec2().instance_ids();
        let welcome = welcome::demo(&url, &sim.endpoint(), cluster_address, &ids[0], visitor);
        let mut traffic = JoinSet::new();
        if with_traffic {
            traffic.spawn(readers::look_up_instances(agents, ids));
            traffic.spawn(readers::list_instances(discovery));
            traffic.spawn(autoscaler::run(autoscaler));
            traffic.spawn(cluster::run(cluster_address));
            traffic.spawn(launcher::run(launcher, sim.clone()));
        }
        Ok(Self { traffic, gateway, welcome, _sim: sim, _folder: folder })
    }

    pub fn welcome(&self) -> &str {
        &self.welcome
    }

    pub async fn shutdown(mut self) {
        self.traffic.shutdown().await;
        self.gateway.shutdown().await;
    }
}

/// The simulated clouds with the sample world, and a text whose first line ends with their URL.
pub async fn start_sim(listen: SocketAddr, instances: usize) -> anyhow::Result<(Sim, String)> {
    let sim = Sim::start(SimOptions { listen, ..SimOptions::default() }).await.map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput => error.into(),
        _ => crate::server::cannot_listen(listen, &error),
    })?;
    sim.populate(instances);
    let welcome = welcome::sim(&sim.endpoint());
    Ok((sim, welcome))
}

/// Writes the fake credentials into `folder`, and returns the settings that use them.
fn settings(sim: &Sim, folder: &Path) -> io::Result<String> {
    let quoted = |path: &Path| toml::Value::from(path.to_string_lossy().as_ref());
    let endpoint = sim.endpoint();
    let mut text = String::new();
    for provider in Provider::ALL {
        let name = provider.name();
        let region = provider.region();
        let own = match provider {
            Provider::Aws => "inventory = \"15s\"".to_owned(),
            Provider::Tencent => format!("credentials_file = {}", quoted(&sim.write_tencent_credentials(folder)?)),
            Provider::Oci => {
                let file = quoted(&sim.write_oci_config(folder)?);
                format!("config_file = {file}\ncompartment_id = \"{OCI_COMPARTMENT}\"")
            }
        };
        text += &format!(
            r#"[clouds.{name}]
            provider = "{name}"
            region = "{region}"
            endpoint = "{endpoint}"
            allow_writes = true
            refresh = "5s"
            lag_window = "2s"
            discover_tags = {{ "{DISCOVERY_TAG}" = "true" }}
            {own}
            "#
        );
    }
    for (name, role) in CLIENTS {
        text += &format!("[clients.{name}]\ntoken_env = \"{}\"\nrole = \"{}\"\n", token_variable(name), role.as_str());
    }
    Ok(text)
}

fn token_variable(client: &str) -> String {
    format!("{}_TOKEN", client.to_uppercase().replace('-', "_"))
}
