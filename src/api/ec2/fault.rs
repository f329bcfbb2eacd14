//! Errors in EC2's format, with the codes and statuses that its clients branch and retry on.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::xml;
use crate::cloud::CloudError;
use crate::error::{Code, Error};
use crate::model::instance::FilterError;

#[derive(Debug, PartialEq, Eq)]
pub struct Fault {
    status: u16,
    pub code: String,
    message: String,
    request_id: Option<String>,
}

impl Fault {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.to_owned(), message: message.into(), request_id: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, "InvalidParameterValue", message)
    }

    pub fn auth(message: impl Into<String>) -> Self {
        Self::new(401, "AuthFailure", message)
    }
}

impl From<Error> for Fault {
    fn from(Error { code, detail, cloud, .. }: Error) -> Self {
        if let Some(CloudError { code: Some(code), status: Some(status), message, request_id, .. }) =
            cloud.map(|cloud| *cloud)
        {
            return Self { status, code, message, request_id };
        }
        let (status, code) = match code {
            Code::Unauthenticated => (401, "AuthFailure"),
            Code::Forbidden | Code::UnknownCloud | Code::CloudDenied => (403, "UnauthorizedOperation"),
            Code::RateLimited | Code::CloudThrottled | Code::Overloaded => (503, "RequestLimitExceeded"),
            Code::CloudUnavailable | Code::Timeout => (503, "Unavailable"),
            Code::CursorExpired => (400, "InvalidPaginationToken"),
            Code::RequestTimeout => (400, "RequestTimeout"),
            Code::Unsupported => (400, "UnsupportedOperation"),
            Code::InvalidRequest | Code::TooLarge => (400, "InvalidParameterValue"),
            // The rest belong to node groups and reservations, which this endpoint does not reach.
            _ => (500, "InternalError"),
        };
        Self::new(status, code, detail)
    }
}

impl From<FilterError> for Fault {
    fn from(error: FilterError) -> Self {
        match error {
            FilterError::Incomplete(_) => Self::invalid(error.to_string()),
            _ => Self::new(400, "FilterLimitExceeded", error.to_string()),
        }
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let request_id = self.request_id.unwrap_or_else(xml::new_request_id);
        let (code, message, id) = (xml::text(&self.code), xml::text(&self.message), xml::text(&request_id));
        let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        let body =
            format!("{}<Response><Errors>{error}</Errors><RequestID>{id}</RequestID></Response>", xml::DECLARATION);
        let mut response = xml::response(body.into(), &request_id, None);
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        response
    }
}
