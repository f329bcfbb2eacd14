//! Where a replica's requests go at this moment: to its own doors, over a link, or nowhere yet.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Link;
use crate::error::Error;
use crate::flow::Term;

/// At a handover, for the writes in flight. Reads go on meanwhile.
const WRITE_DRAIN_TIMEOUT: Duration = Duration::from_secs(15);
/// And then for the reads. One that takes longer is repeated by the next active replica.
const READ_DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Routes(watch::Sender<State>);

struct State {
    own_doors: Option<OwnDoors>,
    /// Its own doors are used only until then. So a replica that wakes from a pause answers nothing
    /// before it has asked whether it is still the active one.
    confirmed_until: Instant,
    link: Option<Link>,
    /// Given in place of using the link.
    refusal: Option<Error>,
    /// Since when there have been neither doors nor a link.
    lost_at: Option<Instant>,
    /// How long requests wait for either.
    hold_limit: Duration,
}

#[derive(Clone)]
struct OwnDoors {
    term: Arc<Term>,
    takes_writes: bool,
    reads: TaskTracker,
    writes: TaskTracker,
    cut: CancellationToken,
}

pub enum Route {
    Here(Pass),
    There(Link),
    Refused(Error),
}

/// Leave for one request to use this replica's own doors. Its clouds are not stopped meanwhile.
pub struct Pass {
    cut: CancellationToken,
    _running: TaskTrackerToken,
}

impl Pass {
    /// `None` if the doors closed first.
    pub async fn run<T>(self, answer: impl Future<Output = T>) -> Option<T> {
        self.cut.run_until_cancelled(answer).await
    }
}

impl Routes {
    pub fn new(hold_limit: Duration) -> Self {
        let now = Instant::now();
        let state =
            State { own_doors: None, confirmed_until: now, link: None, refusal: None, lost_at: Some(now), hold_limit };
        Self(watch::Sender::new(state))
    }

    /// Waits for one. `None` once the request, or the replica, has been without one for too long.
    pub async fn find(&self, is_read: bool, arrived: Instant) -> Option<Route> {
        let mut changes = self.0.subscribe();
        loop {
            let deadline = {
                let state = changes.borrow_and_update();
                if let Some(route) = state.route(is_read) {
                    return Some(route);
                }
                state.lost_at().map_or(arrived, |lost_at| lost_at.min(arrived)) + state.hold_limit
            };
            timeout_at(deadline, changes.changed()).await.ok()?.ok()?;
        }
    }

    /// For a request from another replica, which is never passed on.
    pub async fn find_pass(&self, is_read: bool, limit: Duration) -> Option<Pass> {
        let mut pass = None;
        let is_found = |state: &State| {
            pass = state.pass(is_read);
            pass.is_some()
        };
        let _ = timeout(limit, self.0.subscribe().wait_for(is_found)).await;
        pass
    }

    pub fn hold_limit(&self) -> Duration {
        self.0.borrow().hold_limit
    }

    pub fn has_open_doors(&self) -> bool {
        self.0.borrow().open_doors().is_some()
    }

    /// How long it has had neither doors nor a link.
    pub fn lost_for(&self) -> Option<Duration> {
        self.0.borrow().lost_at().map(|lost_at| lost_at.elapsed())
    }

    pub fn confirm(&self, until: Option<Instant>, refusal: Option<Error>) {
        self.change(|state| {
            state.confirmed_until = until.unwrap_or(state.confirmed_until);
            state.refusal = refusal;
        });
    }

    pub fn set_link(&self, link: Option<Link>) {
        self.change(|state| state.link = link);
    }

    /// For a replica that is stopping and has no successor.
    pub fn stop_holding(&self) {
        self.change(|state| state.hold_limit = Duration::ZERO);
    }

    pub fn open_own_doors(&self, term: Arc<Term>) {
        let (reads, writes, cut) = Default::default();
        self.change(|state| state.own_doors = Some(OwnDoors { term, takes_writes: true, reads, writes, cut }));
    }

    /// Lets the requests in flight finish, within limits. `cloud_writes` ends when those whose
    /// callers have left have finished too.
    pub async fn drain_own_doors(&self, cloud_writes: impl Future<Output = ()>) {
        let Some(doors) = self.0.borrow().own_doors.clone() else { return };
        self.change(|state| state.own_doors = Some(OwnDoors { takes_writes: false, ..doors.clone() }));
        doors.writes.close();
        let _ = timeout(WRITE_DRAIN_TIMEOUT, doors.writes.wait().then(|()| cloud_writes)).await;
        self.change(|state| state.own_doors = None);
        doors.reads.close();
        let _ = timeout(READ_DRAIN_TIMEOUT, doors.reads.wait()).await;
        doors.cut_and_wait().await;
    }

    /// Cuts the requests in flight.
    pub async fn close_own_doors(&self) {
        let mut doors = None;
        self.change(|state| doors = state.own_doors.take());
        if let Some(doors) = doors {
            doors.cut_and_wait().await;
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        self.0.send_modify(|state| {
            change(state);
            let is_lost = state.own_doors.is_none() && state.link.is_none();
            state.lost_at = is_lost.then(|| state.lost_at.unwrap_or_else(Instant::now));
        });
    }
}

impl OwnDoors {
    /// No request may still be running when the clouds go, or it would be told that there are none.
    async fn cut_and_wait(&self) {
        self.cut.cancel();
        for running in [&self.reads, &self.writes] {
            running.close();
            running.wait().await;
        }
    }
}

impl State {
    fn route(&self, is_read: bool) -> Option<Route> {
        if let Some(pass) = self.pass(is_read) {
            return Some(Route::Here(pass));
        }
        let link = self.link.as_ref().filter(|link| link.is_open())?;
        Some(self.refusal.clone().map_or_else(|| Route::There(link.clone()), Route::Refused))
    }

    fn pass(&self, is_read: bool) -> Option<Pass> {
        let doors = self.open_doors().filter(|doors| is_read || doors.takes_writes)?;
        let running = if is_read { &doors.reads } else { &doors.writes };
        Some(Pass { cut: doors.cut.clone(), _running: running.token() })
    }

    fn open_doors(&self) -> Option<&OwnDoors> {
        self.own_doors.as_ref().filter(|doors| !doors.term.has_ended() && Instant::now() < self.confirmed_until)
    }

    /// Doors that are not confirmed count as none.
    fn lost_at(&self) -> Option<Instant> {
        let is_unconfirmed = self.link.is_none() && self.confirmed_until <= Instant::now();
        self.lost_at.or(is_unconfirmed.then_some(self.confirmed_until))
    }
}
