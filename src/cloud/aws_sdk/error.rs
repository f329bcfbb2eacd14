//! Classifies the errors of every AWS service. None of them uses status 429, so the code decides.

use std::error::Error;

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ec2::operation::RequestId;
use aws_smithy_runtime_api::client::result::ConnectorError;

use crate::cloud::error::with_causes;
use crate::cloud::{CloudError, Kind};

pub fn classify<E: Error + ProvideErrorMetadata + 'static>(error: SdkError<E>) -> CloudError {
    if let Some(cause) = classified_cause(&error) {
        return cause;
    }
    let status = error.raw_response().map(|response| response.status().as_u16());
    let classified = match (&error, error.code(), status) {
        (SdkError::ServiceError(_), Some(code), Some(status)) => CloudError {
            code: Some(code.to_owned()),
            ..CloudError::new(kind_of(code, status), error.message().unwrap_or_default())
        },
        (SdkError::ConstructionFailure(_), ..) => CloudError::new(Kind::Rejected, with_causes(&error)),
        (.., Some(429)) => CloudError::new(Kind::Throttled, "the endpoint answered 429"),
        (.., Some(status)) => CloudError::unreadable(format_args!("status {status}: {}", with_causes(&error))),
        _ => without_reply(&error),
    };
    let request_id = error.meta().request_id().or_else(|| error.request_id()).map(str::to_owned);
    CloudError { status, request_id, ..classified }
}

/// Finds a [`CloudError`] that the gateway raised beneath the SDK, such as for a reply over its
/// limit or a lack of credentials.
pub fn classified_cause(error: &(dyn Error + 'static)) -> Option<CloudError> {
    find_cause(error).cloned()
}

pub fn is_connection_failure(error: &(dyn Error + 'static)) -> bool {
    find_cause::<ConnectorError>(error).is_some()
}

pub fn without_reply(error: &(dyn Error + 'static)) -> CloudError {
    let never_connected = find_cause(error).is_some_and(hyper_util::client::legacy::Error::is_connect);
    let kind = if never_connected { Kind::Unreachable } else { Kind::Unavailable };
    CloudError::new(kind, with_causes(error))
}

fn find_cause<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    anyhow::Chain::new(error).find_map(|cause| cause.downcast_ref())
}

pub fn kind_of(code: &str, status: u16) -> Kind {
    match code {
        "RequestLimitExceeded"
        | "EC2ThrottledException"
        | "Throttling"
        | "ThrottlingException"
        | "RequestThrottled"
        | "TooManyRequestsException" => Kind::Throttled,
        // Whatever its code says, a server error leaves open whether a write was applied.
        _ if status >= 500 => Kind::Unavailable,
        // STS could not reach the issuer of a web identity token.
        "IDPCommunicationError" => Kind::Unavailable,
        "ScalingActivityInProgress" => Kind::Busy,
        "AuthFailure"
        | "UnauthorizedOperation"
        | "AccessDenied"
        | "AccessDeniedException"
        | "InvalidClientTokenId"
        | "SignatureDoesNotMatch"
        | "InvalidSignatureException"
        | "ExpiredToken"
        | "ExpiredTokenException"
        | "RequestExpired"
        | "UnrecognizedClientException"
        | "OptInRequired"
        | "Blocked" => Kind::Denied,
        _ if matches!(status, 401 | 403) => Kind::Denied,
        _ if status == 429 => Kind::Throttled,
        _ if code.ends_with("NotFound") || code.ends_with("NotFoundException") => Kind::NotFound,
        _ => Kind::Rejected,
    }
}
