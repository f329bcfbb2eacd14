//! Finds out which autoscaler a connection is from. One sends no token, so its port or its
//! certificate tells.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::connection::{self, Identity, serve};
use super::serving::Serving;
use crate::api::autoscaler::Door;
use crate::config::AutoscalerSettings;
use crate::error::{Code, Error};
use crate::server::capacity::NewestConnections;
use crate::server::tls::{self, Tls};
use crate::text::quoted;

/// Of one autoscaler, which needs one for each of its replicas.
pub const MAX_CONNECTIONS: usize = 8;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Who may use one port.
pub struct Admission {
    tenants: Vec<Tenant>,
    tls: Option<Tls>,
    serving: Arc<Serving>,
    /// Ends the connections that it has admitted, so that they must prove themselves again.
    pub close: CancellationToken,
}

struct Tenant {
    certificate_name: Option<String>,
    door: Arc<Door>,
    connections: Mutex<NewestConnections>,
}

impl Admission {
    pub fn new(autoscalers: &[AutoscalerSettings], tls: Option<Tls>, serving: &Arc<Serving>) -> Arc<Self> {
        let tenant = |autoscaler: &AutoscalerSettings| Tenant {
            certificate_name: autoscaler.certificate_name.clone(),
            door: serving.open_door(autoscaler),
            connections: NewestConnections::new(MAX_CONNECTIONS).into(),
        };
        let tenants = autoscalers.iter().map(tenant).collect();
        Arc::new(Self { tenants, tls, serving: serving.clone(), close: serving.stop.child_token() })
    }

    pub async fn identify(self: Arc<Self>, stream: std::net::TcpStream, peer: SocketAddr) {
        let Ok(stream) = TcpStream::from_std(stream) else { return };
        let Some(tls) = &self.tls else { return self.hand_over(stream, peer, &[]).await };
        let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.acceptor.accept(stream));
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
        let close = self.close.child_token();
        match self.tenant_named(names) {
            Ok(tenant) => {
                let mut connections = tenant.connections.lock().await;
                connections.make_room().await;
                let identity = Identity::Autoscaler(tenant.door.clone());
                connections.push(self.serving.connections.spawn(serve(stream, peer, identity, serving, close)));
            }
            // Served all the same, so that the autoscaler's log shows the reason.
            Err(error) => serve(stream, peer, Identity::Refused(error), serving, close).await,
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
