//! The ports on which autoscalers call, and how they follow the settings.

mod admission;
mod connection;
mod serving;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use arc_swap::ArcSwap;
use chrono::{DateTime, Utc};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use self::admission::{Admission, MAX_CONNECTIONS};
pub use self::serving::{Serving, is_read};
use super::capacity::NewestConnections;
use super::tls::Tls;
use super::{Workers, accept};
use crate::config::AutoscalerSettings;
use crate::status::Certificate;

/// Of one port: connections in their handshake, or whose certificate names no autoscaler.
const MAX_UNIDENTIFIED: usize = 32;

#[derive(Default)]
pub struct AutoscalerPorts(Vec<OpenPort>);

/// The ports that some settings ask for. New ones are bound, and not yet accepting.
pub struct PortPlan(Vec<(Port, Option<TcpListener>)>);

struct Port {
    /// With the port that it got in place of port 0.
    address: SocketAddr,
    /// Never empty.
    autoscalers: Vec<AutoscalerSettings>,
    tls: Option<Tls>,
}

struct OpenPort {
    port: Port,
    admission: Arc<ArcSwap<Admission>>,
    _accepting: DropGuard,
}

impl AutoscalerPorts {
    /// The error names the autoscaler, the cause and the fix.
    pub fn plan<'a>(
        &self,
        autoscalers: impl Iterator<Item = &'a AutoscalerSettings>,
        now: DateTime<Utc>,
    ) -> anyhow::Result<PortPlan> {
        let mut planned: Vec<(Port, Option<TcpListener>)> = Vec::new();
        for autoscaler in autoscalers {
            if let Some((port, _)) =
                planned.iter_mut().find(|(port, _)| port.autoscalers[0].shares_port_with(autoscaler))
            {
                port.autoscalers.push(autoscaler.clone());
                continue;
            }
            let is_free = |port: &&Port| planned.iter().all(|(taken, _)| taken.address != port.address);
            let open = self.0.iter().map(|open| &open.port).filter(is_free).find(|port| port.suits(autoscaler));
            planned
                .push(Port::plan(autoscaler, open, now).with_context(|| format!("autoscaler `{}`", autoscaler.name))?);
        }
        Ok(PortPlan(planned))
    }

    /// Connections are closed, after their calls, only on a port whose terms have changed.
    pub fn apply(&mut self, plan: PortPlan, serving: &Arc<Serving>, workers: &Workers) {
        let mut earlier = std::mem::take(&mut self.0);
        for (port, listener) in plan.0 {
            let open = earlier.extract_if(.., |open| open.port.address == port.address).next();
            match (open, listener) {
                (Some(open), _) => self.0.push(open.updated(port, serving)),
                (None, Some(listener)) => self.0.push(OpenPort::open(port, listener, serving, workers)),
                (None, None) => {}
            }
        }
        for open in earlier {
            open.admission.load().close.cancel();
        }
    }

    pub fn address_of(&self, autoscaler: &str) -> Option<SocketAddr> {
        let serves_it = |port: &&Port| port.autoscalers.iter().any(|it| it.name == autoscaler);
        self.0.iter().map(|open| &open.port).find(serves_it).map(|port| port.address)
    }

    pub fn certificates(&self) -> impl Iterator<Item = Certificate> {
        self.0.iter().filter_map(|open| open.port.tls.as_ref()?.status(open.port.address))
    }
}

impl PortPlan {
    /// The autoscalers, each with the port that it got in place of port 0.
    pub fn bound_settings(&self) -> Vec<AutoscalerSettings> {
        let mut all = Vec::new();
        for (port, _) in &self.0 {
            all.extend(port.autoscalers.iter().map(|it| AutoscalerSettings { listen: port.address, ..it.clone() }));
        }
        all
    }

    pub fn max_connections(&self) -> usize {
        self.0.iter().map(|(port, _)| MAX_UNIDENTIFIED + MAX_CONNECTIONS * port.autoscalers.len()).sum()
    }
}

impl Port {
    fn plan(
        autoscaler: &AutoscalerSettings,
        open: Option<&Self>,
        now: DateTime<Utc>,
    ) -> anyhow::Result<(Self, Option<TcpListener>)> {
        let tls = autoscaler.tls.as_ref().map(Tls::read_mutual).transpose()?;
        let autoscalers = vec![autoscaler.clone()];
        if let Some(open) = open {
            if let Some((new, current)) = tls.as_ref().zip(open.tls.as_ref()) {
                new.require_no_worse_than(current, now)?;
            }
            return Ok((Self { address: open.address, autoscalers, tls }, None));
        }
        let failed = |error| anyhow!("cannot listen on {}: {error}; choose another `listen`", autoscaler.listen);
        let listener = super::bind(autoscaler.listen).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        Ok((Self { address, autoscalers, tls }, Some(listener)))
    }

    /// Whether it is the port that `autoscaler` asks for. One that asked for port 0 keeps what it got.
    fn suits(&self, autoscaler: &AutoscalerSettings) -> bool {
        let is_same = |own: &AutoscalerSettings| own.name == autoscaler.name && own.listen == autoscaler.listen;
        self.autoscalers.iter().any(|own| is_same(own) || own.shares_port_with(autoscaler))
    }

    /// Everything that decides who a connection is.
    fn terms(&self) -> impl PartialEq {
        let tenants = self.autoscalers.iter().map(|it| (&it.name, &it.cloud, &it.certificate_name));
        (tenants.collect::<Vec<_>>(), self.tls.as_ref().map(|tls| tls.fingerprint))
    }

    fn admission(&self, serving: &Arc<Serving>) -> Arc<Admission> {
        for autoscaler in &self.autoscalers {
            tracing::info!(autoscaler = autoscaler.name, address = %self.address, "serving an autoscaler");
        }
        Admission::new(&self.autoscalers, self.tls.clone(), serving)
    }
}

impl OpenPort {
    fn open(port: Port, listener: TcpListener, serving: &Arc<Serving>, workers: &Workers) -> Self {
        let admission = Arc::new(ArcSwap::new(port.admission(serving)));
        let stop = serving.stop.child_token();
        let connections = serving.connections.clone();
        serving.connections.spawn(run(listener, admission.clone(), stop.clone(), connections, workers.round_robin()));
        Self { port, admission, _accepting: stop.drop_guard() }
    }

    fn updated(self, port: Port, serving: &Arc<Serving>) -> Self {
        if port.terms() != self.port.terms() {
            self.admission.swap(port.admission(serving)).close.cancel();
        }
        Self { port, ..self }
    }
}

async fn run(
    listener: TcpListener,
    admission: Arc<ArcSwap<Admission>>,
    stop: CancellationToken,
    connections: TaskTracker,
    workers: impl Iterator<Item = Handle>,
) {
    let mut unidentified = NewestConnections::new(MAX_UNIDENTIFIED);
    for worker in workers {
        let Some((stream, peer)) = stop.run_until_cancelled(accept(&listener)).await else { return };
        unidentified.make_room().await;
        unidentified.push(connections.spawn_on(admission.load_full().identify(stream, peer), &worker));
    }
}
