//! How many connections the listener holds, and what happens to the next one.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::task::JoinHandle;

use crate::error::{Code, Error};

/// Connections past the limit. Each may make one request, which is refused unless it is a probe.
pub const MAX_OVERFLOW: usize = 128;
/// How long a connection past the limit has for its handshake and its one request.
pub const OVERFLOW_TIMEOUT: Duration = Duration::from_secs(1);
/// Kept for the overflow, the database and the connections to the clouds, so that clients cannot use them up.
const RESERVED_FILES: u64 = 512;

/// Raises the process's limit on open files as far as allowed, and returns how many connections fit in it.
/// `elsewhere` is how many the other listeners may hold.
pub fn connection_limit(wanted: u32, elsewhere: usize) -> usize {
    let reserved = RESERVED_FILES + elsewhere as u64;
    let needed = u64::from(wanted) + reserved;
    let files = rlimit::increase_nofile_limit(needed).unwrap_or(needed);
    // Under a very low limit, clients still get a quarter of the files.
    let available = files.saturating_sub(reserved).max(files / 4);
    let limit = available.min(wanted.into());
    if limit < wanted.into() {
        tracing::warn!(limit, "the limit on open files allows fewer connections than `max_connections`");
    }
    limit as usize
}

/// Connections of which only the newest are kept, so that idle ones cannot keep a client out.
pub struct NewestConnections {
    limit: usize,
    oldest_first: VecDeque<JoinHandle<()>>,
}

impl NewestConnections {
    pub fn new(limit: usize) -> Self {
        Self { limit, oldest_first: VecDeque::new() }
    }

    /// Closes the oldest if there is no room for another.
    pub async fn make_room(&mut self) {
        self.oldest_first.retain(|connection| !connection.is_finished());
        if self.oldest_first.len() >= self.limit
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            oldest.abort();
            // Its file must be closed before another is opened.
            let _ = oldest.await;
        }
    }

    pub fn push(&mut self, connection: JoinHandle<()>) {
        self.oldest_first.push_back(connection);
    }
}

pub fn is_probe(path: &str) -> bool {
    matches!(path, "/healthz" | "/readyz")
}

pub fn too_many_connections() -> Error {
    Error::new(Code::Overloaded, "too many connections are open; reuse them, or raise `max_connections`")
}
