//! Errors in EC2's format, with the codes and statuses that its clients branch and retry on.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::xml;
use crate::api::current_request;
use crate::cloud::CloudError;
use crate::error::{Code, Error};
use crate::model::instance::FilterError;

#[derive(Debug, PartialEq, Eq)]
pub struct Ec2Error {
    status: u16,
    code: String,
    message: String,
}

impl Ec2Error {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.to_owned(), message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, "InvalidParameterValue", message)
    }

    pub fn auth(message: impl Into<String>) -> Self {
        Self::new(401, "AuthFailure", message)
    }
}

impl From<Error> for Ec2Error {
    /// No remedy is anything that an EC2 client could act on.
    fn from(error: Error) -> Self {
        // Here, since the reply has neither the cloud's id nor a status that says whose fault it is.
        current_request::note_error(&error);
        // What EC2 itself answered is passed on.
        if let Some(cloud) = error.cloud
            && let CloudError { code: Some(code), status: Some(status), message, .. } = *cloud
        {
            return Self { status, code, message };
        }
        let (status, code) = match error.code {
            Code::Unauthenticated => (401, "AuthFailure"),
            Code::Forbidden | Code::WritesDisabled | Code::UnknownCloud | Code::CloudDenied => {
                (403, "UnauthorizedOperation")
            }
            // Not a denial, which Karpenter would remember as a failed check of its permissions.
            Code::Frozen => (400, "WritesFrozen"),
            // SDKs repeat any write after a server error, and none after this.
            Code::OutcomeUnknown => (400, "OutcomeUnknown"),
            Code::RateLimited | Code::CloudThrottled | Code::Overloaded => (503, "RequestLimitExceeded"),
            Code::CloudUnavailable | Code::CloudBusy | Code::StorageUnavailable | Code::Timeout => (503, "Unavailable"),
            Code::CursorExpired => (400, "InvalidPaginationToken"),
            Code::RequestTimeout => (400, "RequestTimeout"),
            Code::Unsupported => (400, "UnsupportedOperation"),
            Code::InvalidRequest | Code::TooLarge => (400, "InvalidParameterValue"),
            // The rest belong to node groups and reservations, which this endpoint does not reach.
            _ => (500, "InternalError"),
        };
        Self::new(status, code, error.detail)
    }
}

impl From<FilterError> for Ec2Error {
    fn from(error: FilterError) -> Self {
        match error {
            FilterError::Incomplete(_) => Self::invalid(error.to_string()),
            _ => Self::new(400, "FilterLimitExceeded", error.to_string()),
        }
    }
}

impl IntoResponse for Ec2Error {
    fn into_response(self) -> Response {
        current_request::note_error_text(&self.code, &self.message);
        let mut response = xml::error(&self.code, &self.message);
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        response
    }
}
