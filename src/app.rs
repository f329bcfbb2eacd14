//! Puts a gateway together, and takes it apart without losing a write.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use axum::Router;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::api::{App, AppState, dashboard, ec2, metrics, rest};
use crate::auth::Auth;
use crate::clock::Clock;
use crate::config::{CloudSettings, Environment, Provider, Settings};
use crate::server::{self, AutoscalerPort, Server, Serving, Stack, StackOptions, Workers};
use crate::service::{Fleet, Shared};
use crate::store::Store;

/// At shutdown, for requests and then for writes to finish. Both fit in Kubernetes' default of 30 seconds.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);

/// A running gateway.
pub struct Gateway {
    address: SocketAddr,
    state: AppState,
    connections: TaskTracker,
    listening: DropGuard,
    _workers: Workers,
}

impl Gateway {
    /// The error names the cause and the fix.
    pub async fn start(settings: Settings, environment: Environment, clock: Clock) -> anyhow::Result<Self> {
        let auth = Arc::new(Auth::new(&settings, &environment, &clock)?);
        let tls = settings.tls.as_ref().map(server::tls::acceptor).transpose()?;
        let cannot_listen = |error| server::cannot_listen(settings.listen, &error);
        let listener = server::bind(settings.listen).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let ports = AutoscalerPort::bind_all(settings.autoscalers.values())?;

        refuse_calling_itself(&settings, &environment, address)?;
        let workers = Workers::start()?;
        let store = Store::open(&environment.expand_home(&settings.database)).await?;
        let shared = Shared::new(clock, store);
        let clouds = settings.clouds.into_values();
        let autoscalers = ports.iter().flat_map(AutoscalerPort::bound_settings).collect();
        let fleet = match Fleet::start(shared.clone(), clouds, autoscalers, &environment).await {
            Ok(fleet) => Arc::new(fleet),
            Err(cause) => {
                finish_writes_and_close(&shared).await;
                return Err(cause);
            }
        };
        let options = StackOptions {
            cors_origins: settings.cors_origins,
            log_all_requests: settings.log_all_requests,
            loopback_hosts_only: auth.anonymous().is_some() && address.ip().is_loopback(),
        };
        let state = App::new(fleet, auth, tls.is_some());

        let stop = CancellationToken::new();
        let connections = TaskTracker::new();
        let autoscaler_connections = ports.iter().map(AutoscalerPort::max_connections).sum();
        let server = Arc::new(Server {
            stack: Stack::new(routes(&state), ec2::proxy::routes().with_state(state.clone()), state.clone(), options)?,
            tls,
            max_connections: server::connection_limit(settings.max_connections, autoscaler_connections),
            stop: stop.clone(),
            connections: connections.clone(),
        });
        connections.spawn(server.run(listener, workers.round_robin()));
        let serving = Arc::new(Serving {
            state: state.clone(),
            log_all_requests: settings.log_all_requests,
            stop: stop.clone(),
            connections: connections.clone(),
        });
        for port in ports {
            port.open(&serving, workers.round_robin())?;
        }
        Ok(Self { address, state, connections, listening: stop.drop_guard(), _workers: workers })
    }

    /// The base URL, without a trailing slash.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.state.tls { "https" } else { "http" }, self.address)
    }

    /// Where the autoscaler with this name calls.
    pub fn autoscaler_address(&self, name: &str) -> Option<SocketAddr> {
        self.state.fleet.autoscalers.get(name).map(|autoscaler| autoscaler.settings().listen)
    }

    pub async fn shutdown(self) {
        drop(self.listening);
        self.connections.close();
        let _ = tokio::time::timeout(REQUEST_TIMEOUT, self.connections.wait()).await;
        finish_writes_and_close(&self.state.fleet.shared).await;
    }
}

fn routes(state: &AppState) -> Router {
    let pages = server::protect_pages(dashboard::routes().merge(metrics::routes()));
    rest::routes().merge(ec2::routes()).merge(pages).with_state(state.clone())
}

async fn finish_writes_and_close(shared: &Shared) {
    if !shared.tasks.shutdown(WRITE_TIMEOUT).await {
        tracing::warn!("some writes were still running; they are recorded, and the next start settles them");
    }
    shared.store.close().await;
}

/// The variable that points other tools at the gateway is easily inherited by the gateway too.
fn refuse_calling_itself(settings: &Settings, environment: &Environment, address: SocketAddr) -> anyhow::Result<()> {
    const VARIABLE: &str = "AWS_ENDPOINT_URL_EC2";
    let Some(Ok(url)) = environment.get(VARIABLE).map(|url| reqwest::Url::parse(&url)) else { return Ok(()) };
    let is_own_port = url.port_or_known_default() == Some(address.port());
    let is_own_host = url.host_str().is_some_and(server::is_loopback_host);
    let uses_variable = |cloud: &CloudSettings| cloud.provider == Provider::Aws && cloud.endpoint.is_none();
    if is_own_port && is_own_host && settings.clouds.values().any(uses_variable) {
        bail!("{VARIABLE} points at this gateway, which would call itself; unset it for this process");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::{Sim, SimOptions};

    #[tokio::test]
    async fn a_background_task_that_died_shows_in_health_for_five_minutes() {
        let sim = Sim::start(SimOptions::default()).await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        let clock = Clock::default();
        let top = format!("listen = '127.0.0.1:0'\ndatabase = {:?}", folder.path().join("test.db"));
        let text =
            format!("{top}\n[clouds.aws]\nprovider = 'aws'\nregion = 'us-east-1'\nendpoint = '{}'", sim.endpoint());
        let keys = Environment::isolated([("AWS_ACCESS_KEY_ID", "fake"), ("AWS_SECRET_ACCESS_KEY", "fake")]);
        let gateway = Gateway::start(Settings::parse(&text, "test").unwrap(), keys, clock.clone()).await.unwrap();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let health = async || {
            let reply = client.get(format!("{}/healthz", gateway.url())).send().await.unwrap();
            reply.json::<serde_json::Value>().await.unwrap()["status"].clone()
        };
        assert_eq!(health().await, "ok");

        let (started, mut starts) = tokio::sync::mpsc::unbounded_channel();
        let has_died = Arc::new(std::sync::atomic::AtomicBool::new(false));
        gateway.state.fleet.shared.tasks.supervise("fragile", move || {
            let started = started.clone();
            let is_restart = has_died.swap(true, std::sync::atomic::Ordering::SeqCst);
            async move {
                assert!(is_restart, "a bug");
                started.send(()).unwrap();
                std::future::pending().await
            }
        });
        starts.recv().await.unwrap();
        assert_eq!(health().await, "degraded");
        clock.advance(Duration::from_secs(300));
        assert_eq!(health().await, "ok");
    }
}
