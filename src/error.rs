//! Why a request failed, in the product's own terms. Each front door maps a [`Code`] to its protocol.

use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cloud::{CloudError, Kind};
use crate::model::operation::{OperationError, PreconditionFailed};
use crate::request_span;
use crate::store::StoreError;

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

/// What the caller can do next. How it is done depends on the door, so each door words it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Ask again with the same idempotency key, which is safe.
    RepeatWithKey,
    /// Send each distinct request with a key of its own.
    UseNewKey,
    /// Look the outcome up among the operations.
    ListOperations,
    ListClouds,
    ListFreezes,
    /// Have an admin lift the freeze with this id.
    LiftFreeze(Box<str>),
    RegisterGroup,
    CreateNodeClass,
    /// Remove nodes by name, or force the target size.
    NameNodesOrForce,
    ForceTarget,
    /// Remove the node and keep the target size.
    ReplaceNode,
    /// Lower the target size, which cancels nodes that have no instance yet.
    DecreaseTarget,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    pub code: Code,
    /// The cause, and whatever advice holds for every door. It names no route, header or field of a request.
    pub detail: String,
    pub remedy: Option<Remedy>,
    pub cloud: Option<Box<CloudError>>,
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into(), remedy: None, cloud: None, retry_after: None }
    }

    pub fn invalid(detail: impl Display) -> Self {
        Self::new(Code::InvalidRequest, detail.to_string())
    }

    pub fn with_remedy(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    /// A fault of the gateway. The cause goes to the log, not to the caller.
    pub fn internal(cause: impl Display) -> Self {
        request_span::current().in_scope(|| tracing::error!(cause = ?cause.to_string(), "internal error"));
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
        Self { cloud: Some(Box::new(error)), ..Self::new(code, format!("{cause}; {advice}")) }
    }
}

impl From<&Error> for OperationError {
    fn from(error: &Error) -> Self {
        let code = serde_json::to_value(error.code).ok();
        Self {
            code: code.as_ref().and_then(|code| code.as_str()).unwrap_or_default().to_owned(),
            detail: error.detail.clone(),
            cloud_code: error.cloud.as_ref().and_then(|cloud| cloud.code.clone()),
            cloud_request_id: error.cloud.as_ref().and_then(|cloud| cloud.request_id.clone()),
        }
    }
}

impl From<&OperationError> for Error {
    fn from(error: &OperationError) -> Self {
        let code = serde_json::from_value(error.code.as_str().into()).unwrap_or(Code::CloudError);
        let cloud = CloudError {
            code: error.cloud_code.clone(),
            request_id: error.cloud_request_id.clone(),
            ..CloudError::new(Kind::Rejected, &error.detail)
        };
        Self { cloud: Some(Box::new(cloud)), ..Self::new(code, &error.detail) }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::KeyReused => {
                Self::new(Code::IdempotencyKeyReused, error.to_string()).with_remedy(Remedy::UseNewKey)
            }
            StoreError::TooManyKeys => Self::new(Code::Overloaded, error.to_string()),
            StoreError::Record(_) => Self::internal(error),
            StoreError::Database(cause) => {
                tracing::error!(cause = ?cause.to_string(), "the database failed");
                let advice = "check that it can be reached, and that its disk has room and can be written to";
                Self::new(Code::StorageUnavailable, format!("the gateway's database failed ({cause}); {advice}"))
            }
            StoreError::Unavailable(cause) => Self::new(Code::StorageUnavailable, format!("{cause}; try again")),
            StoreError::CommitInDoubt(_) => {
                tracing::error!(cause = ?error.to_string(), "the database failed");
                let detail = format!("the write may have taken effect ({error})");
                Self::new(Code::OutcomeUnknown, detail).with_remedy(Remedy::RepeatWithKey)
            }
        }
    }
}
