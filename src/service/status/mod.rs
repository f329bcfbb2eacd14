//! Gathers every mechanism's counters, for the dashboard, the metrics and the stats alike.

use std::sync::Arc;
use std::time::Duration;

use super::Fleet;
use crate::auth::Auth;

pub struct Status;

impl Status {
    pub fn start(_fleet: &Arc<Fleet>, _auth: &Arc<Auth>) -> Arc<Self> {
        Arc::new(Self)
    }

    /// Called for every request, so it must be cheap.
    pub fn record_request(&self, _path: &str, _status: u16, _took: Duration) {}
}
