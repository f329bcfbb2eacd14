//! A gateway as one of several on PostgreSQL. It stands by until it takes the lease, and is then on
//! duty until it loses the lease or hands over.

mod election;
pub mod profile;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::election::Election;
use super::duty::Duty;
use crate::auth::Callers;
use crate::config::{Environment, Settings};
use crate::flow::Term;
use crate::server::relay::{Link, Relay};
use crate::server::{ReplicaPort, Server, Serving, Workers, bind_for_replicas};
use crate::store::{self, Lease};

/// At a handover, for the clouds to save their state. Every request waits meanwhile.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

pub struct Replica {
    election: Election,
    duty: Arc<Duty>,
    port: Arc<ReplicaPort>,
    leaving: CancellationToken,
    /// It is leaving, and has no term.
    handed_over: CancellationToken,
}

/// The gateway's other parts.
pub struct Parts<'a> {
    pub relay: Arc<Relay>,
    pub duty: Arc<Duty>,
    pub server: Arc<Server>,
    pub serving: Arc<Serving>,
    pub workers: &'a Workers,
}

impl Replica {
    pub async fn start(
        lease: Lease,
        settings: &Settings,
        environment: &Environment,
        Parts { relay, duty, server, serving, workers }: Parts<'_>,
    ) -> anyhow::Result<Arc<Self>> {
        let mut address = profile::own_address(settings, &lease).await;
        let listener = bind_for_replicas(address)?;
        address.set_port(listener.local_addr()?.port());
        let tls = relay.keys.acceptor()?;

        let state = serving.state.clone();
        let own = store::Replica {
            id: relay.keys.id.clone(),
            host: environment.get("HOSTNAME"),
            address,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started_at: state.fleet.shared.clock.now(),
            open_role: None,
            settings: Default::default(),
        };
        let election = Election::new(lease, own, relay.clone(), state.clone());
        let port =
            Arc::new(ReplicaPort { relay, server, serving, stop: CancellationToken::new(), links: TaskTracker::new() });
        let (leaving, handed_over) = Default::default();
        let this = Arc::new(Self { election, duty, port, leaving, handed_over });
        this.follow_settings(settings, &state.auth.callers());
        tracing::info!(%address, "listening for replicas");

        tokio::spawn(this.port.clone().run(listener, tls, workers.round_robin()));
        let tasks = &state.fleet.shared.tasks;
        let [campaigner, linker, settler] = [(); 3].map(|()| this.clone());
        tasks.supervise("election", move || campaigner.clone().campaign());
        tasks.supervise("link", move || linker.clone().keep_link());
        tasks.supervise("commits", move || settler.clone().settle_commits());
        Ok(this)
    }

    pub fn follow_settings(&self, settings: &Settings, callers: &Callers) {
        let mut own = self.election.own.lock();
        own.open_role = callers.anonymous().map(|everyone| everyone.role);
        own.settings = profile::digests(settings, callers);
    }

    /// Ends its term, if it has one, and takes no other. It goes on passing requests.
    pub async fn hand_over(&self) {
        self.leaving.cancel();
        self.port.relay.lease_may_have_moved.notify_one();
        self.handed_over.cancelled().await;
        if !self.election.has_others() {
            self.port.relay.routes.stop_holding();
        }
    }

    /// Closing a link from this end could cut a write that is on its way here, so the others close theirs.
    pub async fn close_port(&self, deadline: Instant) {
        self.port.links.close();
        let _ = timeout_at(deadline, self.port.links.wait()).await;
        self.port.stop.cancel();
    }

    /// Call it once its loops have ended. If it fails, the row expires.
    pub async fn leave_roster(&self) {
        let own = self.election.own.lock().clone();
        let _ = self.election.lease.leave(&own).await;
    }

    async fn campaign(self: Arc<Self>) {
        let lease = &self.election.lease;
        let mut candidate_from = Instant::now();
        loop {
            if let Some(term) = lease.term() {
                let served = tokio::select! {
                    served = self.serve(&term) => served,
                    never = self.keep_renewing() => match never {},
                };
                if let Err(cause) = served {
                    tracing::error!(cause = ?format!("{cause:#}"), "this replica took the lease, but cannot start");
                    candidate_from = Instant::now() + lease.settings.lease;
                }
                let own = self.election.own.lock().clone();
                // If this fails, the lease expires.
                let _ = lease.release(&own).await;
            }
            let is_leaving = self.leaving.is_cancelled();
            if is_leaving {
                self.handed_over.cancel();
            }
            let began = self.election.round(!is_leaving && Instant::now() >= candidate_from).await;
            if lease.term().is_none() {
                self.election.pause(began).await;
            }
        }
    }

    async fn keep_renewing(&self) -> Infallible {
        loop {
            self.election.pause(self.election.round(false).await).await;
        }
    }

    async fn serve(&self, term: &Arc<Term>) -> anyhow::Result<()> {
        let routes = &self.port.relay.routes;
        let tasks = &self.port.serving.state.fleet.shared.tasks;
        let started = Box::pin(self.duty.start()).await;
        if started.is_ok() {
            routes.open_own_doors(term.clone());
            self.election.report();
            tracing::info!(epoch = term.epoch, "this replica is active");
            tokio::select! {
                () = term.ended() => {
                    tracing::warn!(epoch = term.epoch, "this replica is no longer active");
                    routes.close_own_doors().await;
                }
                () = self.leaving.cancelled() => routes.drain_own_doors(tasks.cloud_writes_ended()).await,
            }
            self.election.report();
        }
        // One that stays must wait for all its writes, or they could commit in its next term.
        tokio::select! {
            () = self.duty.stop() => {}
            () = async { self.leaving.cancelled().await; sleep(STOP_TIMEOUT).await } => {}
        }
        started
    }

    async fn keep_link(self: Arc<Self>) {
        let mut holder = self.election.holder.subscribe();
        loop {
            let active = holder.borrow_and_update().clone();
            self.port.relay.routes.set_link(None);
            match active {
                Some(active) => tokio::select! {
                    _ = holder.changed() => {}
                    never = self.stay_linked(&active) => match never {},
                },
                None => drop(holder.changed().await),
            }
        }
    }

    async fn stay_linked(&self, active: &store::Replica) -> Infallible {
        let relay = &self.port.relay;
        let settings = &self.election.lease.settings;
        let mut complain_at = Some(Instant::now() + settings.heartbeat_timeout());
        loop {
            match Link::open(&relay.keys, &active.id, active.address, settings).await {
                Ok((link, _)) => {
                    relay.routes.set_link(Some(link.clone()));
                    self.election.report();
                    tracing::info!(active = %active.address, "standing by");
                    link.closed().await;
                    relay.routes.set_link(None);
                    relay.lease_may_have_moved.notify_one();
                    complain_at = Some(Instant::now());
                }
                Err(cause) if complain_at.take_if(|at| *at <= Instant::now()).is_some() => tracing::warn!(
                    active = %active.address,
                    cause = ?format!("{cause:#}"),
                    "the active replica cannot be reached; if it is running, check its `replica.address` and `replica.port`"
                ),
                Err(_) => {}
            }
            sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Apart from the rounds, since it may wait for a lock.
    async fn settle_commits(self: Arc<Self>) {
        loop {
            sleep(self.election.lease.settings.heartbeat_interval()).await;
            self.election.lease.settle_commit().await;
        }
    }
}
