//! Holds one call at a chosen point, so that tests arrange races without sleeping.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::covers;
use super::wire::Request;

/// Turns a test that would wait for ever into one that fails.
const PATIENCE: Duration = Duration::from_secs(60);

/// Holds one call until it is released or dropped.
#[must_use = "a dropped gate holds nothing"]
pub struct Gate(Hold);

impl Gate {
    /// Waits until a call is held here. Panics if none comes within a minute.
    pub async fn arrived(&self) {
        self.wait(&self.0.arrived, "reached the gate").await;
    }

    pub fn release(&self) {
        self.0.released.cancel();
    }

    /// Waits until the released call has been evaluated and applied. Panics after a minute.
    pub async fn finished(&self) {
        self.wait(&self.0.finished, "passed the gate").await;
    }

    async fn wait(&self, signal: &CancellationToken, event: &str) {
        let waited = tokio::time::timeout(PATIENCE, signal.cancelled()).await;
        assert!(waited.is_ok(), "no call of {} {event}", self.0.action);
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.release();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Request,
    Reply,
}

#[derive(Clone)]
pub struct Hold {
    action: String,
    containing: String,
    stage: Stage,
    arrived: CancellationToken,
    released: CancellationToken,
    finished: CancellationToken,
}

impl Hold {
    pub async fn wait_at(&self, stage: Stage) {
        if self.stage == stage {
            self.arrived.cancel();
            self.released.cancelled().await;
        }
    }

    pub fn finish(&self) {
        self.finished.cancel();
    }
}

#[derive(Default)]
pub struct Gates(Vec<Hold>);

impl Gates {
    pub fn add(&mut self, action: &str, containing: &str, stage: Stage) -> Gate {
        let [arrived, released, finished] = std::array::from_fn(|_| CancellationToken::new());
        let hold = Hold { action: action.into(), containing: containing.into(), stage, arrived, released, finished };
        self.0.push(hold.clone());
        Gate(hold)
    }

    /// The oldest unused gate that wants this call.
    pub fn take(&mut self, request: &Request) -> Option<Hold> {
        self.0.retain(|hold| !hold.released.is_cancelled());
        let wants = |hold: &Hold| covers(&hold.action, &request.action) && request.params.contains(&hold.containing);
        self.0.iter().position(wants).map(|index| self.0.remove(index))
    }
}
