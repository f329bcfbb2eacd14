//! Why a request failed, in the product's own terms. Each front door maps a [`Code`] to its protocol.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cloud::{CloudError, Kind};
use crate::model::operation::PreconditionFailed;

/// A stable name for what went wrong. Later releases may add more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = ErrorCode)]
pub enum Code {
    InvalidRequest,
    CursorExpired,
    Unauthenticated,
    Forbidden,
    WritesDisabled,
    NotFound,
    NoMatch,
    NoNodeGroup,
    UnknownCloud,
    MethodNotAllowed,
    RequestTimeout,
    AboveMaxSize,
    BelowMinSize,
    WouldRemoveNodes,
    NotAMember,
    TargetSizeChanged,
    LimitExceeded,
    Frozen,
    InsufficientCapacity,
    InProgress,
    CloudBusy,
    TooLarge,
    IdempotencyKeyReused,
    Unsupported,
    RateLimited,
    InternalError,
    CloudError,
    CloudDenied,
    PartlyApplied,
    CloudThrottled,
    CloudUnavailable,
    Overloaded,
    StorageUnavailable,
    Timeout,
    OutcomeUnknown,
    // Generated clients reject a code that they do not know, so only its status tells this one apart.
    #[serde(rename = "invalid-request", skip_deserializing)]
    PreconditionFailed,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    pub code: Code,
    /// The cause, and what to do about it.
    pub detail: String,
    pub cloud: Option<Box<CloudError>>,
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into(), cloud: None, retry_after: None }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, detail)
    }

    /// A fault of the gateway. The cause goes to the log, not to the caller.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(cause = ?cause.to_string(), "internal error");
        Self::new(Code::InternalError, "the gateway failed; its log has the cause")
    }
}

impl From<PreconditionFailed> for Error {
    fn from(failed: PreconditionFailed) -> Self {
        Self::new(Code::PreconditionFailed, failed.to_string())
    }
}

/// The meaning of a failed read. A write must first ask [`CloudError::may_have_applied`].
impl From<CloudError> for Error {
    fn from(error: CloudError) -> Self {
        let (code, advice) = match error.kind {
            Kind::NotFound | Kind::Rejected => (Code::CloudError, "the cloud refused the call"),
            Kind::Denied => {
                (Code::CloudDenied, "check the gateway's credentials and permissions with `fleetgate check`")
            }
            Kind::Busy => (Code::CloudBusy, "try again when the cloud has finished"),
            Kind::Throttled => (Code::CloudThrottled, "the cloud is throttling this account, so try again later"),
            Kind::Unreachable => (Code::CloudUnavailable, "check the endpoint and the network, then try again"),
            Kind::Unavailable => (Code::CloudUnavailable, "the cloud is failing, so try again later"),
            Kind::TooLarge => (Code::CloudUnavailable, "ask for less, or check the endpoint"),
            Kind::Timeout => (Code::Timeout, "try again, or raise the cloud's `timeout` or `budget`"),
            Kind::Overloaded => (Code::Overloaded, "slow down and try again"),
            Kind::Unsupported => return Self::new(Code::Unsupported, error.message),
        };
        let cause = error.to_string();
        let cause = cause[..cause.floor_char_boundary(1000)].trim_end_matches('.');
        Self { code, detail: format!("{cause}; {advice}"), cloud: Some(Box::new(error)), retry_after: None }
    }
}
