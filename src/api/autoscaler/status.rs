//! Each error as a gRPC status. The autoscaler treats them all alike, and logs the message.

use tonic::Status;

use crate::error::{Code, Error, Remedy};

pub fn status_of(error: &Error) -> Status {
    let message = match error.remedy.as_ref().and_then(advice) {
        Some(advice) => format!("{}; {advice}", error.detail),
        None => error.detail.clone(),
    };
    Status::new(grpc_code(error.code), message)
}

fn grpc_code(code: Code) -> tonic::Code {
    match code {
        Code::InvalidRequest | Code::CursorExpired | Code::IdempotencyKeyReused => tonic::Code::InvalidArgument,
        Code::Unauthenticated => tonic::Code::Unauthenticated,
        Code::Forbidden | Code::WritesDisabled => tonic::Code::PermissionDenied,
        Code::NotFound | Code::NoMatch | Code::NoNodeGroup | Code::UnknownCloud => tonic::Code::NotFound,
        Code::MethodNotAllowed => tonic::Code::Unimplemented,
        // `Unsupported` is not `Unimplemented`, which would tell the autoscaler that the RPC is optional.
        Code::Unsupported
        | Code::AboveMaxSize
        | Code::BelowMinSize
        | Code::WouldRemoveNodes
        | Code::NotAMember
        | Code::TargetSizeChanged
        | Code::PreconditionFailed
        | Code::Frozen => tonic::Code::FailedPrecondition,
        Code::InProgress | Code::CloudBusy | Code::PartlyApplied => tonic::Code::Aborted,
        Code::LimitExceeded | Code::InsufficientCapacity | Code::TooLarge | Code::RateLimited | Code::Overloaded => {
            tonic::Code::ResourceExhausted
        }
        Code::CloudError
        | Code::CloudDenied
        | Code::CloudThrottled
        | Code::CloudUnavailable
        | Code::StorageUnavailable => tonic::Code::Unavailable,
        Code::RequestTimeout | Code::Timeout => tonic::Code::DeadlineExceeded,
        // Not `Unavailable`, which proxies take as leave to send the request again.
        Code::OutcomeUnknown => tonic::Code::Unknown,
        Code::InternalError => tonic::Code::Internal,
    }
}

/// For the person who reads the autoscaler's log. Most remedies are for a caller that can choose.
fn advice(remedy: &Remedy) -> Option<&'static str> {
    match remedy {
        Remedy::LiftFreeze(_) | Remedy::ListFreezes => Some("an admin can lift it on the gateway's dashboard"),
        Remedy::ListOperations => Some("the gateway's dashboard shows its outcome"),
        Remedy::RepeatWithKey
        | Remedy::UseNewKey
        | Remedy::ListClouds
        | Remedy::RegisterGroup
        | Remedy::CreateNodeClass
        | Remedy::NameNodesOrForce
        | Remedy::ForceTarget
        | Remedy::ReplaceNode
        | Remedy::DecreaseTarget => None,
    }
}
