//! Classifies the errors of every AWS service. None of them uses status 429, so the code decides.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ec2::operation::RequestId;

use crate::cloud::{CloudError, Kind, with_causes};

pub const CREDENTIALS_HINT: &str = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, name a `profile` in the \
     settings or in AWS_PROFILE, or run with an instance or pod role";

pub fn classify<E: Error + ProvideErrorMetadata + 'static>(error: SdkError<E>) -> CloudError {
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

fn without_reply(error: &(dyn Error + 'static)) -> CloudError {
    let causes = || std::iter::successors(Some(error), |&error| error.source());
    if let Some(cause) = causes().find(|cause| cause.is::<CredentialsError>()) {
        return CloudError::new(
            Kind::Denied,
            format!("no AWS credentials ({}); {CREDENTIALS_HINT}", with_causes(cause)),
        );
    }
    let never_connected = causes()
        .filter_map(|cause| cause.downcast_ref::<hyper_util::client::legacy::Error>())
        .any(hyper_util::client::legacy::Error::is_connect);
    CloudError::new(if never_connected { Kind::Unreachable } else { Kind::Unavailable }, with_causes(error))
}

fn kind_of(code: &str, status: u16) -> Kind {
    match code {
        "RequestLimitExceeded"
        | "EC2ThrottledException"
        | "Throttling"
        | "ThrottlingException"
        | "RequestThrottled"
        | "TooManyRequestsException" => Kind::Throttled,
        // Whatever its code says, a server error leaves open whether a write was applied.
        _ if status >= 500 => Kind::Unavailable,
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
