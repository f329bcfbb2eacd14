//! `Prefer: wait` (RFC 7240), and the limits on the reads that wait.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::error::{Code, Error};
use crate::flow::client_limit::ClientLimit;

pub const PREFER: HeaderName = HeaderName::from_static("prefer");
pub const PREFERENCE_APPLIED: HeaderName = HeaderName::from_static("preference-applied");

const MAX_SECONDS: u64 = 60;
const MAX_WAITERS_PER_CLIENT: usize = 256;

/// Marks every reply to a read that was allowed to wait, whatever its status.
#[derive(Clone)]
pub struct MayHaveWaited;

/// How long a read may wait for a change. `None` without a tag to compare with, or for a preference that is not
/// understood, which the RFC requires to be ignored.
pub fn requested(headers: &HeaderMap) -> Option<Duration> {
    if !headers.contains_key(header::IF_NONE_MATCH) {
        return None;
    }
    let preferences = headers.get_all(PREFER).iter().filter_map(|value| value.to_str().ok());
    let seconds = preferences.flat_map(|list| list.split(',')).find_map(|preference| {
        let (name, value) = preference.split(';').next()?.split_once('=')?;
        name.trim().eq_ignore_ascii_case("wait").then(|| value.trim().trim_matches('"'))
    })?;
    let is_number = !seconds.is_empty() && seconds.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| Duration::from_secs(seconds.parse().unwrap_or(MAX_SECONDS).min(MAX_SECONDS)))
}

/// Whether the path is among those of a node group or an operation.
pub fn is_offered_at(path: &str) -> bool {
    path.starts_with("/v1/operations/") || (path.starts_with("/v1/clouds/") && path.contains("/node-groups/"))
}

pub struct Waiters {
    shares: ClientLimit,
    waiting: TaskTracker,
    dismissed: CancellationToken,
}

/// One read's place among the waiters.
pub struct WaitPermit {
    _share: OwnedSemaphorePermit,
    _counted: TaskTrackerToken,
}

impl Default for Waiters {
    fn default() -> Self {
        let shares = ClientLimit::new(MAX_WAITERS_PER_CLIENT);
        Self { shares, waiting: TaskTracker::new(), dismissed: CancellationToken::new() }
    }
}

impl Waiters {
    /// A refusal, since an early 304 would have the client ask again at once.
    pub fn admit(&self, client: &str) -> Result<WaitPermit, Error> {
        let share = self.shares.try_acquire(client).ok_or_else(|| {
            let detail = format!("this client has {MAX_WAITERS_PER_CLIENT} reads waiting already; try again later");
            Error::new(Code::Overloaded, detail)
        })?;
        Ok(WaitPermit { _share: share, _counted: self.waiting.token() })
    }

    pub fn count(&self) -> usize {
        self.waiting.len()
    }

    /// Ends every wait, now and from now on.
    pub fn dismiss(&self) {
        self.dismissed.cancel();
    }

    pub async fn dismissed(&self) {
        self.dismissed.cancelled().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_wait_counts_and_is_capped() {
        for (prefer, seconds) in [
            ("wait=5", Some(5)),
            ("respond-async, WAIT = \"7\"; x=1, wait=9", Some(7)),
            ("wait=0", Some(0)),
            ("wait=61", Some(60)),
            ("wait=99999999999999999999999", Some(60)),
            ("wait=-1", None),
            ("wait=5s", None),
            ("wait", None),
            ("return=minimal; wait=5", None),
        ] {
            let mut headers = HeaderMap::from_iter([(PREFER, prefer.parse().unwrap())]);
            assert_eq!(requested(&headers), None, "there is no tag");
            headers.insert(header::IF_NONE_MATCH, "\"a\"".parse().unwrap());
            assert_eq!(requested(&headers), seconds.map(Duration::from_secs), "{prefer}");
        }
    }
}
