//! What a caller says about a call: which action it is, and on what terms it may be made.

use std::borrow::Cow;
use std::sync::Arc;

use tokio::time::Instant;

use crate::flow::Term;
use crate::flow::budget::Priority;

/// An API action, and the cloud's own throttling bucket that it falls in.
#[derive(Clone, Debug)]
pub struct Action {
    pub name: Cow<'static, str>,
    pub bucket: Cow<'static, str>,
    /// Clients choose its parameters, and a policy may rightly deny some of them. So when such a
    /// call is denied or fails for a client, that does not count against the cloud's health.
    pub is_optional: bool,
}

impl Action {
    /// An action with a bucket of its own, as on EC2 and Tencent Cloud.
    pub const fn new(name: &'static str) -> Self {
        Self::in_bucket(name, name)
    }

    pub const fn in_bucket(name: &'static str, bucket: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), bucket: Cow::Borrowed(bucket), is_optional: false }
    }

    /// See [`Self::is_optional`].
    pub const fn optional(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), bucket: Cow::Borrowed(name), is_optional: true }
    }
}

/// How urgent a read is and how hard to try it.
#[derive(Clone, Copy, Debug)]
pub struct CallOptions {
    pub priority: Priority,
    /// On Tokio's clock. When absent, each call has the cloud's `timeout` to itself, as the pages
    /// of a listing need.
    pub deadline: Option<Instant>,
    /// Lowers the cloud's `max_attempts`.
    pub attempts: Option<u32>,
}

impl CallOptions {
    pub(in crate::cloud) fn with_attempts(self, attempts: u32) -> Self {
        Self { attempts: Some(attempts), ..self }
    }

    /// The attempts that these options allow, and at most `limit`.
    pub(in crate::cloud) fn attempts_up_to(self, limit: u32) -> u32 {
        self.attempts.unwrap_or(limit).min(limit)
    }
}

impl From<Priority> for CallOptions {
    fn from(priority: Priority) -> Self {
        Self { priority, deadline: None, attempts: None }
    }
}

/// The conditions on which a write may be sent.
#[derive(Clone, Copy)]
pub struct WriteConditions<'a> {
    /// On Tokio's clock. The write is not sent after this.
    pub send_by: Instant,
    /// Asked last, after the wait for the budget.
    pub is_allowed: &'a (dyn Fn() -> bool + Sync),
    /// A replica sends the write only while this is valid.
    pub term: Option<&'a Arc<Term>>,
}
