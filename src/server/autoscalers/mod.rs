//! The ports on which autoscalers call. One sends no token, so its port or its certificate tells
//! which it is.

mod connection;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio_rustls::TlsAcceptor;

pub use self::connection::Serving;
use self::connection::{Identity, serve};
use super::capacity::NewestConnections;
use super::{accept, tls};
use crate::api::autoscaler::Door;
use crate::config::AutoscalerSettings;
use crate::error::{Code, Error};
use crate::text::quoted;

/// Of one autoscaler, which needs one for each of its replicas.
const MAX_CONNECTIONS: usize = 8;
/// Of one port: connections in their handshake, or whose certificate names no autoscaler.
const MAX_UNIDENTIFIED: usize = 32;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Bound, and not yet accepting.
pub struct AutoscalerPort {
    address: SocketAddr,
    /// Never empty.
    autoscalers: Vec<AutoscalerSettings>,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
}

struct Tenant {
    certificate_name: Option<String>,
    door: Arc<Door>,
    connections: Mutex<NewestConnections>,
}

struct OpenPort {
    tenants: Vec<Tenant>,
    tls: Option<TlsAcceptor>,
    serving: Arc<Serving>,
}

impl AutoscalerPort {
    /// One for each address. The error names the autoscaler, the cause and the fix.
    pub fn bind_all<'a>(autoscalers: impl Iterator<Item = &'a AutoscalerSettings>) -> anyhow::Result<Vec<Self>> {
        let mut ports: Vec<Self> = Vec::new();
        for autoscaler in autoscalers {
            match ports.iter_mut().find(|port| port.autoscalers[0].shares_port_with(autoscaler)) {
                Some(port) => port.autoscalers.push(autoscaler.clone()),
                None => {
                    ports.push(Self::bind(autoscaler).with_context(|| format!("autoscaler `{}`", autoscaler.name))?)
                }
            }
        }
        Ok(ports)
    }

    fn bind(autoscaler: &AutoscalerSettings) -> anyhow::Result<Self> {
        let tls = autoscaler.tls.as_ref().map(tls::mutual_acceptor).transpose()?;
        let failed = |error| anyhow!("cannot listen on {}: {error}; choose another `listen`", autoscaler.listen);
        let listener = super::bind(autoscaler.listen).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        Ok(Self { address, autoscalers: vec![autoscaler.clone()], listener, tls })
    }

    /// Its autoscalers, each with the port that it got in place of port 0.
    pub fn bound_settings(&self) -> impl Iterator<Item = AutoscalerSettings> {
        self.autoscalers.iter().map(|settings| AutoscalerSettings { listen: self.address, ..settings.clone() })
    }

    pub fn max_connections(&self) -> usize {
        MAX_UNIDENTIFIED + MAX_CONNECTIONS * self.autoscalers.len()
    }

    /// Accepts until the gateway stops; each connection then finishes the calls that it is serving.
    pub fn open(
        self,
        serving: &Arc<Serving>,
        workers: impl Iterator<Item = Handle> + Send + 'static,
    ) -> anyhow::Result<()> {
        let mut tenants = Vec::new();
        for AutoscalerSettings { name, certificate_name, .. } in self.autoscalers {
            let autoscaler = serving.state.fleet.autoscalers.get(&name).context("an autoscaler was not started")?;
            let door = Arc::new(Door::new(&serving.state, autoscaler)?);
            tenants.push(Tenant {
                certificate_name,
                door,
                connections: NewestConnections::new(MAX_CONNECTIONS).into(),
            });
            tracing::info!(autoscaler = name, address = %self.address, "serving an autoscaler");
        }
        let port = Arc::new(OpenPort { tenants, tls: self.tls, serving: serving.clone() });
        serving.connections.spawn(port.run(self.listener, workers));
        Ok(())
    }
}

impl OpenPort {
    async fn run(self: Arc<Self>, listener: TcpListener, workers: impl Iterator<Item = Handle>) {
        let Serving { stop, connections, .. } = &*self.serving;
        let mut unidentified = NewestConnections::new(MAX_UNIDENTIFIED);
        for worker in workers {
            let Some((stream, peer)) = stop.run_until_cancelled(accept(&listener)).await else { return };
            unidentified.make_room().await;
            unidentified.push(connections.spawn_on(self.clone().identify(stream, peer), &worker));
        }
    }

    async fn identify(self: Arc<Self>, stream: std::net::TcpStream, peer: SocketAddr) {
        let Ok(stream) = TcpStream::from_std(stream) else { return };
        let Some(tls) = &self.tls else { return self.hand_over(stream, peer, &[]).await };
        let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream));
        match self.serving.stop.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => {
                let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
                let names = certificate.map(|certificate| tls::names_in(certificate)).unwrap_or_default();
                self.hand_over(stream, peer, &names).await;
            }
            // A probe of the port connects and leaves, which is not worth a line.
            Some(Ok(Err(error))) if error.kind() == std::io::ErrorKind::InvalidData => {
                tracing::info!(%peer, code = "tls-refused", cause = ?error.to_string(), "request");
            }
            _ => {}
        }
    }

    async fn hand_over(&self, stream: impl connection::Stream, peer: SocketAddr, names: &[String]) {
        let serving = self.serving.clone();
        match self.tenant_named(names) {
            Ok(tenant) => {
                let mut connections = tenant.connections.lock().await;
                connections.make_room().await;
                let identity = Identity::Autoscaler(tenant.door.clone());
                connections.push(self.serving.connections.spawn(serve(stream, peer, identity, serving)));
            }
            // Served all the same, so that the autoscaler's log shows the reason.
            Err(error) => serve(stream, peer, Identity::Refused(error), serving).await,
        }
    }

    fn tenant_named(&self, names: &[String]) -> Result<&Tenant, Error> {
        let is_named = |tenant: &&Tenant| tenant.certificate_name.as_ref().is_none_or(|name| names.contains(name));
        let found: Vec<_> = self.tenants.iter().filter(is_named).collect();
        let how_many = match found[..] {
            [tenant] => return Ok(tenant),
            [] => "none",
            _ => "more than one",
        };
        let detail = format!(
            "the client certificate names {}, and {how_many} of the autoscalers on this port has that `certificate_name`",
            quoted(&names.join(", "))
        );
        Err(Error::new(Code::Forbidden, detail))
    }
}
