//! The first making of a gateway's parts. What can be refused without the database is tried before it is opened.

use std::net::SocketAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Fixed, Running, refuse_calling_itself, stack_options};
use crate::api::{App, AppState};
use crate::app::duty::{Duty, Wanted};
use crate::app::replica::{Parts, Replica, profile};
use crate::app::{doors, finish_writes};
use crate::auth::{Auth, Callers};
use crate::clock::Clock;
use crate::config::{Database, Environment, Settings};
use crate::server::relay::Relay;
use crate::server::tls::Tls;
use crate::server::{self, AutoscalerPorts, PortPlan, Server, Serving, Stack, Workers};
use crate::service::{Fleet, Shared};
use crate::store::{Lease, Store};

/// What every listener shares.
pub struct Listening {
    pub stop: CancellationToken,
    pub connections: TaskTracker,
    pub workers: Arc<Workers>,
}

/// Settings whose files have been read and whose ports are bound.
struct Checked {
    settings: Settings,
    environment: Environment,
    callers: Callers,
    tls: Option<Tls>,
    listener: TcpListener,
    address: SocketAddr,
    port_plan: PortPlan,
    database: Database,
}

impl Running {
    pub async fn start(
        settings: Settings,
        environment: Environment,
        clock: Clock,
        listening: Listening,
    ) -> anyhow::Result<Self> {
        let checked = Checked::new(settings, environment, &clock)?;
        let (store, lease) = Store::open(&checked.database, checked.settings.replica).await?;
        tracing::info!(database = %checked.database, "opened the database");
        let shared = Shared::new(clock, store);
        let started = Box::pin(checked.start(&shared, lease, listening)).await;
        if started.is_err() {
            finish_writes(&shared).await;
            shared.store.close().await;
        }
        started
    }
}

impl Checked {
    fn new(settings: Settings, environment: Environment, clock: &Clock) -> anyhow::Result<Self> {
        let callers = Callers::new(&settings, &environment, clock, None)?;
        let tls = settings.tls.as_ref().map(Tls::read).transpose()?;
        let cannot_listen = |error| server::cannot_listen(settings.listen, &error);
        let listener = server::bind(settings.listen).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let port_plan = AutoscalerPorts::default().plan(settings.autoscalers.values(), clock.now())?;
        refuse_calling_itself(&settings, &environment, address)?;
        let database = settings.find_database(&environment)?;
        Ok(Self { settings, environment, callers, tls, listener, address, port_plan, database })
    }

    async fn start(self, shared: &Shared, lease: Option<Lease>, listening: Listening) -> anyhow::Result<Running> {
        let Self { settings, environment, callers, tls, listener, address, port_plan, database } = self;
        let Listening { stop, connections, workers } = listening;
        let options = stack_options(&settings, &callers);
        let digests = profile::digests(&settings, &callers);
        let state = start_state(shared, callers, tls.is_some());
        let wanted = Wanted { clouds: settings.clouds.clone(), autoscalers: port_plan.bound_settings() };
        let duty = Arc::new(Duty::new(state.clone(), environment.clone(), wanted));
        let relay = match &lease {
            Some(lease) => {
                duty.check().await?;
                Some(Arc::new(Relay::new(&lease.settings)?))
            }
            None => {
                duty.start().await?;
                None
            }
        };

        let server = Arc::new(Server {
            stack: Stack::new(doors::all(&state), state.clone(), options)?,
            tls: tls.map(ArcSwap::from_pointee),
            max_connections: server::connection_limit(settings.max_connections, port_plan.max_connections()),
            stop: stop.clone(),
            connections: connections.clone(),
            relay: relay.clone(),
        });
        let serving = Arc::new(Serving {
            state: state.clone(),
            log_all_requests: settings.log_all_requests.into(),
            stop,
            connections: connections.clone(),
            relay: relay.clone(),
            doors: Default::default(),
        });
        let mut ports = AutoscalerPorts::default();
        ports.apply(port_plan, &serving, &workers);
        let mut replica = None;
        if let Some((lease, relay)) = lease.zip(relay) {
            let parts = Parts {
                relay,
                duty: duty.clone(),
                server: server.clone(),
                serving: serving.clone(),
                workers: &workers,
            };
            replica = Some(Replica::start(lease, &settings, &environment, parts).await?);
        }

        let running = Running {
            address,
            state,
            replica,
            ports,
            digests,
            environment,
            fixed: Fixed::of(&settings, database),
            clouds: settings.clouds,
            duty,
            server,
            serving,
            workers,
            clouds_applied: None,
        };
        running.report(Vec::new(), None);
        connections.spawn(running.server.clone().run(listener, running.workers.round_robin()));
        Ok(running)
    }
}

fn start_state(shared: &Shared, callers: Callers, has_tls: bool) -> AppState {
    let auth = Arc::new(Auth::new(callers, &shared.clock, &shared.store));
    let saver = auth.clone();
    shared.tasks.supervise("sessions", move || {
        let auth = saver.clone();
        async move { auth.sessions.keep_saving().await }
    });
    App::new(Arc::new(Fleet::start(shared.clone())), auth, has_tls)
}
