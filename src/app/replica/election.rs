//! Finds out, round after round, which replica is active.
//!
//! The database decides. A replica that cannot reach it asks the others, and believes the highest
//! epoch. If it hears from nobody, or is locked out, it cannot tell whether it has been replaced, and
//! its own doors stay shut until it can.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::api::AppState;
use crate::error::{Code, Error};
use crate::server::relay::{Greeting, Link, Relay};
use crate::status::Replicas;
use crate::store::{Lease, Replica, Roster, StoreError};

/// However often something suggests that the lease has moved.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

pub struct Election {
    pub lease: Lease,
    /// Changes with each reload.
    pub own: Mutex<Replica>,
    /// The active replica, if it is another.
    pub holder: watch::Sender<Option<Replica>>,
    relay: Arc<Relay>,
    state: AppState,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    roster: Roster,
    /// Why the latest heartbeat failed.
    database_error: Option<String>,
    /// After an outage of the database, the active replica gets until then to renew its lease and keep its caches.
    yield_until: Option<Instant>,
    /// The database has refused its password since it last answered. A replica with a newer one may
    /// then have taken over, unknown to all that have the old one.
    is_locked_out: bool,
    has_been_connected: bool,
}

impl Election {
    pub fn new(lease: Lease, own: Replica, relay: Arc<Relay>, state: AppState) -> Self {
        let this =
            Self { lease, own: own.into(), holder: watch::Sender::new(None), relay, state, known: Mutex::default() };
        this.report();
        this
    }

    /// Returns when it began.
    pub async fn round(&self, is_candidate: bool) -> Instant {
        let began = Instant::now();
        let own = self.own.lock().clone();
        let confirmed_at = match self.lease.heartbeat(&own, is_candidate && self.may_take(&own)).await {
            Ok(roster) => {
                self.note_roster(roster);
                Some(began)
            }
            Err(error) => {
                self.note_failure(&error);
                let asked_at = Instant::now();
                let has_heard = self.ask_the_others(&own).await;
                (has_heard && !self.known.lock().is_locked_out).then_some(asked_at)
            }
        };
        self.follow_holder(&own, confirmed_at);
        self.report();
        began
    }

    /// Until the round after the one that `began` is due. A database that is failing is never asked early.
    pub async fn pause(&self, began: Instant) {
        let may_ask_early = self.known.lock().database_error.is_none();
        tokio::select! {
            () = sleep_until(began + self.lease.settings.heartbeat_interval()) => {}
            () = self.relay.lease_may_have_moved.notified(), if may_ask_early => sleep_until(began + SHORTEST_PAUSE).await,
        }
    }

    pub fn has_others(&self) -> bool {
        !self.others(&self.own.lock().clone()).is_empty()
    }

    /// Brings the dashboard, the metrics and `/readyz` up to date.
    pub fn report(&self) {
        let own = self.own.lock().clone();
        let routes = &self.relay.routes;
        let lost_for = routes.lost_for();
        let mut known = self.known.lock();
        known.has_been_connected |= lost_for.is_none();
        *self.state.status.replicas.lock() = Some(Replicas {
            own,
            roster: known.roster.clone(),
            database_error: known.database_error.clone(),
            is_active: routes.has_open_doors(),
            is_connected: lost_for.is_none(),
            // During a takeover it holds requests, and so is still worth sending them to.
            is_ready: known.has_been_connected && lost_for.is_none_or(|lost_for| lost_for < routes.hold_limit()),
            forwarded: self.relay.forwarded.clone(),
        });
    }

    fn may_take(&self, own: &Replica) -> bool {
        let known = self.known.lock();
        let is_another_holder = known.roster.holder.as_ref().is_some_and(|holder| *holder != own.id);
        let must_yield =
            known.database_error.is_some() || known.yield_until.is_some_and(|until| Instant::now() < until);
        !(is_another_holder && must_yield)
    }

    fn note_roster(&self, roster: Roster) {
        self.relay.keys.trust(roster.members.iter().map(|member| member.replica.id.clone()));
        let mut known = self.known.lock();
        known.roster = roster;
        known.is_locked_out = false;
        if known.database_error.take().is_some() {
            tracing::info!("the database answers again");
            known.yield_until = Some(Instant::now() + self.lease.settings.lease / 2);
        }
    }

    fn note_failure(&self, error: &StoreError) {
        let mut known = self.known.lock();
        known.is_locked_out |= error.is_sign_in_refused();
        if known.database_error.replace(error.to_string()).is_none() {
            tracing::error!(cause = ?error.to_string(), "the database cannot be reached");
        }
    }

    /// True if one of them has answered, or all are known to have stopped.
    async fn ask_the_others(&self, own: &Replica) -> bool {
        let ask =
            async |other: Replica| Link::open(&self.relay.keys, &other.id, other.address, &self.lease.settings).await;
        let answers = join_all(self.others(own).into_iter().map(ask).collect::<Vec<_>>()).await;
        let has_stopped = |cause: &anyhow::Error| {
            cause.downcast_ref::<std::io::Error>().is_some_and(|cause| cause.kind() == ErrorKind::ConnectionRefused)
        };
        let has_heard =
            answers.iter().any(Result::is_ok) || answers.iter().all(|answer| answer.as_ref().is_err_and(has_stopped));
        let roster = &mut self.known.lock().roster;
        for (_, Greeting { epoch, holder }) in answers.into_iter().flatten() {
            if epoch > roster.epoch {
                roster.epoch = epoch;
                roster.holder = holder;
            }
        }
        if let Some(term) = self.lease.term().filter(|term| term.epoch < roster.epoch) {
            term.end();
        }
        has_heard
    }

    fn others(&self, own: &Replica) -> Vec<Replica> {
        let known = self.known.lock();
        let others = known.roster.members.iter().filter(|member| member.is_live && member.replica.id != own.id);
        others.map(|member| member.replica.clone()).collect()
    }

    fn follow_holder(&self, own: &Replica, confirmed_at: Option<Instant>) {
        let Roster { epoch, holder, members } = self.known.lock().roster.clone();
        let mut replicas = members.into_iter().map(|member| member.replica);
        let active = replicas.find(|replica| holder.as_ref() == Some(&replica.id) && replica.id != own.id);
        // The active replica authenticates. It must not let in strangers whom this one would refuse.
        let refusal = active.as_ref().filter(|active| active.open_role > own.open_role).map(|active| {
            let detail =
                format!("the active replica, {}, has settings that are more open than this one's", active.address);
            Error::new(Code::StorageUnavailable, format!("{detail}; give it the same [clients], or stop it"))
        });
        self.relay.routes.confirm(confirmed_at.map(|at| at + self.lease.settings.validity()), refusal);
        *self.relay.greeting.lock() = Greeting { epoch, holder };
        self.holder.send_if_modified(|current| {
            let has_changed = current.as_ref().map(|it| &it.id) != active.as_ref().map(|it| &it.id);
            *current = active;
            has_changed
        });
    }
}
