//! Holds back, or refuses, the calls to one cloud while its account is in question.

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{Action, CloudError, Kind};

/// It takes these to find the account out.
const ALWAYS_ALLOWED: [&str; 3] = ["AssumeRole", "AssumeRoleWithWebIdentity", "GetCallerIdentity"];

#[derive(Default)]
pub struct CallGate(watch::Sender<State>);

#[derive(Default, PartialEq)]
enum State {
    #[default]
    Open,
    Held,
    Closed(String),
}

impl CallGate {
    /// Calls wait until the gate is opened or closed.
    pub fn hold(&self) {
        self.0.send_replace(State::Held);
    }

    pub fn open(&self) {
        self.0.send_replace(State::Open);
    }

    pub fn close(&self, reason: String) {
        self.0.send_replace(State::Closed(reason));
    }

    pub fn closed_because(&self) -> Option<String> {
        match &*self.0.borrow() {
            State::Closed(reason) => Some(reason.clone()),
            State::Open | State::Held => None,
        }
    }

    /// The refusal is of a kind that is never retried, and that no stale answer stands in for.
    pub(super) async fn pass(&self, action: &Action, deadline: Instant) -> Result<(), CloudError> {
        if ALWAYS_ALLOWED.contains(&&*action.name) {
            return Ok(());
        }
        let mut state = self.0.subscribe();
        if timeout_at(deadline, state.wait_for(|state| *state != State::Held)).await.is_err() {
            return Err(CloudError::new(Kind::Timeout, "the cloud's account was not confirmed before the timeout"));
        }
        self.closed_because().map_or(Ok(()), |reason| Err(CloudError::new(Kind::Unsupported, reason)))
    }
}
