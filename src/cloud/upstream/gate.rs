//! Holds back the calls to a cloud until its account is confirmed, and refuses them if it is wrong.

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::call::Action;
use crate::cloud::{CloudError, Kind};

/// These are the calls that find out which account it is.
const ALWAYS_ALLOWED: [&str; 3] = ["AssumeRole", "AssumeRoleWithWebIdentity", "GetCallerIdentity"];

#[derive(Clone, Default)]
pub struct CallGate(watch::Sender<GateState>);

#[derive(Default, PartialEq)]
enum GateState {
    #[default]
    Open,
    Held,
    Closed(String),
}

impl CallGate {
    /// Calls wait until the gate is opened or closed.
    pub fn hold(&self) {
        self.0.send_replace(GateState::Held);
    }

    pub fn open(&self) {
        self.0.send_replace(GateState::Open);
    }

    pub fn close(&self, reason: String) {
        self.0.send_replace(GateState::Closed(reason));
    }

    pub fn closed_because(&self) -> Option<String> {
        match &*self.0.borrow() {
            GateState::Closed(reason) => Some(reason.clone()),
            GateState::Open | GateState::Held => None,
        }
    }

    /// Waits while it is held.
    pub async fn is_open(&self) -> bool {
        self.0
            .subscribe()
            .wait_for(|state| *state != GateState::Held)
            .await
            .is_ok_and(|state| *state == GateState::Open)
    }

    /// A closed gate gives `Unsupported`, which is neither retried nor answered from stale data.
    pub(super) async fn pass(&self, action: &Action, deadline: Instant) -> Result<(), CloudError> {
        if ALWAYS_ALLOWED.contains(&&*action.name) {
            return Ok(());
        }
        let mut state = self.0.subscribe();
        if timeout_at(deadline, state.wait_for(|state| *state != GateState::Held)).await.is_err() {
            return Err(CloudError::new(Kind::Timeout, "the cloud's account was not confirmed before the timeout"));
        }
        match self.closed_because() {
            Some(reason) => Err(CloudError::new(Kind::Unsupported, reason)),
            None => Ok(()),
        }
    }
}
