//! How many connections the listener holds, and what happens to the next one.

use std::time::Duration;

use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};

use crate::rest::Problem;
use crate::service::{Code, Error};

/// Connections past the limit that are told so. Any more are closed without a word.
pub const MAX_BEING_REFUSED: usize = 128;
pub const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);
/// Kept for refusals, the database and the connections to the clouds, so that clients cannot use them up.
const RESERVED_FILES: u64 = 512;

/// Raises the process's limit on open files as far as allowed, and returns how many connections fit in it.
pub fn connection_limit(wanted: u32) -> usize {
    let needed = u64::from(wanted) + RESERVED_FILES;
    let files = rlimit::increase_nofile_limit(needed).unwrap_or(needed);
    let limit = files.saturating_sub(RESERVED_FILES).max(files / 4).min(wanted.into());
    if limit < wanted.into() {
        tracing::warn!(limit, "the limit on open files allows fewer connections than `max_connections`");
    }
    limit as usize
}

pub fn refusal() -> Response {
    let detail = "too many connections are open; reuse them, or raise `max_connections`";
    let mut response = Problem::from(Error::new(Code::Overloaded, detail)).into_response();
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}
