//! The HTTP status of each error, on every door that has one.

use axum::http::StatusCode;

use crate::error::Code;

pub fn status_of(code: Code) -> StatusCode {
    match code {
        Code::InvalidRequest | Code::CursorExpired => StatusCode::BAD_REQUEST,
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::Forbidden | Code::WritesDisabled => StatusCode::FORBIDDEN,
        Code::NotFound | Code::NoMatch | Code::NoNodeGroup | Code::UnknownCloud => StatusCode::NOT_FOUND,
        Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Code::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
        Code::AboveMaxSize
        | Code::BelowMinSize
        | Code::WouldRemoveNodes
        | Code::NotAMember
        | Code::TargetSizeChanged
        | Code::LimitExceeded
        | Code::Frozen
        | Code::InsufficientCapacity
        | Code::InProgress
        | Code::CloudBusy => StatusCode::CONFLICT,
        Code::PreconditionFailed => StatusCode::PRECONDITION_FAILED,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::IdempotencyKeyReused | Code::Unsupported => StatusCode::UNPROCESSABLE_ENTITY,
        Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Code::InternalError => StatusCode::INTERNAL_SERVER_ERROR,
        Code::CloudError | Code::CloudDenied | Code::PartlyApplied => StatusCode::BAD_GATEWAY,
        Code::CloudThrottled | Code::CloudUnavailable | Code::Overloaded | Code::StorageUnavailable => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        Code::Timeout | Code::OutcomeUnknown => StatusCode::GATEWAY_TIMEOUT,
    }
}
