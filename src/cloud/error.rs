//! The one error type of every cloud.
//!
//! Each client classifies its vendor's errors once, into a [`Kind`].

use std::fmt;

use crate::flow::budget::BudgetError;
use crate::flow::cache::LoadError;

const MAX_MESSAGE_BYTES: usize = 32 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The cloud says that the thing does not exist.
    NotFound,
    /// The cloud understood the request and refused it; repeating it cannot help.
    Rejected,
    /// Credentials are missing, wrong or lack a permission.
    Denied,
    /// The resource is being changed, or has changed since it was read. Nothing was applied.
    Busy,
    /// Refused for rate. Nothing was applied.
    Throttled,
    /// No connection could be made, so nothing was sent.
    Unreachable,
    /// Sent, but the reply was a server error, lost, late or garbled.
    /// A write may have been applied.
    Unavailable,
    /// The reply exceeded its size limit, and a retry would too. A write may have been applied.
    TooLarge,
    /// The deadline passed before the call was sent, or a reader stopped waiting.
    Timeout,
    /// A queue of the gateway is full, so nothing was sent.
    Overloaded,
    /// This provider cannot do that.
    Unsupported,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct CloudError {
    pub kind: Kind,
    /// The cloud's own error code.
    pub code: Option<String>,
    pub message: String,
    pub request_id: Option<String>,
    /// The HTTP status that the cloud answered with.
    pub status: Option<u16>,
}

impl CloudError {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { kind, code: None, message, request_id: None, status: None }
    }

    /// A reply that is cut short, garbled or incomplete. It is never taken as data.
    pub fn unreadable(what: impl fmt::Display) -> Self {
        Self::new(Kind::Unavailable, format!("the cloud's reply could not be read: {what}"))
    }

    pub fn too_large(max_bytes: usize) -> Self {
        Self::new(Kind::TooLarge, format!("the cloud's reply is larger than {} MiB", max_bytes >> 20))
    }

    pub fn has_code(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    /// Whether a write that ended this way might have taken effect.
    pub fn may_have_applied(&self) -> bool {
        matches!(self.kind, Kind::Unavailable | Kind::TooLarge)
    }

    /// Whether the same read might succeed a moment later.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, Kind::Throttled | Kind::Busy | Kind::Unreachable | Kind::Unavailable)
    }
}

impl fmt::Display for CloudError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.code {
            Some(code) => write!(f, "{code}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl From<BudgetError> for CloudError {
    fn from(error: BudgetError) -> Self {
        match error {
            BudgetError::QueueFull => Self::new(Kind::Overloaded, "too many calls are waiting for this cloud's budget"),
            BudgetError::Throttled => Self::new(Kind::Throttled, "the cloud kept throttling until the timeout"),
            BudgetError::Late => Self::new(Kind::Timeout, "the call budget had no room before the timeout"),
        }
    }
}

impl LoadError for CloudError {
    fn no_answer() -> Self {
        Self::new(Kind::Timeout, "the cloud did not answer before the timeout")
    }

    fn allows_stale(&self) -> bool {
        !matches!(self.kind, Kind::NotFound | Kind::Unsupported)
    }

    fn is_shared(&self) -> bool {
        !matches!(self.kind, Kind::Overloaded | Kind::Timeout)
    }
}

/// An error with its causes, which is where HTTP clients put the useful part.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut parts = Vec::from_iter(anyhow::Chain::new(error).map(ToString::to_string));
    // Some wrappers only repeat their cause.
    parts.dedup();
    parts.join(": ")
}
