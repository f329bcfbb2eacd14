//! Carries a write's last moment down to the HTTP client. Between the budget and the wire, a call
//! may still wait seconds for its credentials.

use tokio::time::Instant;

use crate::cloud::{CloudError, Kind};

tokio::task_local! {
    static SEND_BY: Instant;
}

pub(super) fn with_send_by<F: Future>(send_by: Instant, call: F) -> impl Future<Output = F::Output> {
    SEND_BY.scope(send_by, call)
}

/// Asked just before a request is sent. Only a write can be too late. The error is `Busy`, so that
/// the write reads again and the cloud's health is not blamed.
pub fn require_in_time() -> Result<(), CloudError> {
    if SEND_BY.try_with(|send_by| Instant::now() >= *send_by).unwrap_or(false) {
        return Err(CloudError::new(Kind::Busy, "the write was signed too late, and was not sent"));
    }
    Ok(())
}
