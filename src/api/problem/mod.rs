//! The one mapping from errors to RFC 9457 problem details.

mod advice;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use self::advice::{advice, look_up};
use super::current_request;
use super::http_status::status_of;
use crate::error::{Code, Error};
use crate::model::operation::Operation;

/// For a failure that may pass, and that names no time of its own.
const DEFAULT_RETRY_SECONDS: u64 = 2;

/// What went wrong, and what to do about it.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemBody {
    /// The standard phrase of the HTTP status.
    #[schema(example = "Not Found")]
    title: &'static str,
    #[schema(example = 404)]
    status: u16,
    code: Code,
    #[schema(example = "instance i-0123456789abcdef0 does not exist")]
    detail: String,
    /// The reply's `X-Request-Id`, under which the gateway's log has this request.
    #[schema(required = false, example = "fleetgate-5f0c2a9b7d1e4c3a")]
    request_id: String,
    /// The cloud's own error code.
    #[serde(skip_serializing_if = "Option::is_none")]
    cloud_code: Option<String>,
    /// The id that the cloud's support will ask for.
    #[serde(skip_serializing_if = "Option::is_none")]
    cloud_request_id: Option<String>,
    /// The write that was not applied, or not wholly.
    #[serde(skip_serializing_if = "Option::is_none")]
    operation: Option<Operation>,
}

/// The error type of every handler that answers in JSON, and of the server itself.
#[derive(Debug)]
pub struct Problem {
    error: Error,
    operation: Option<Box<Operation>>,
}

impl Problem {
    pub fn with_operation(error: Error, operation: Option<Box<Operation>>) -> Self {
        Self { error, operation }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self { error, operation: None }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        current_request::note_error(&self.error);
        let retry_seconds = retry_seconds(&self.error);
        let Error { code, detail, remedy, cloud, .. } = self.error;
        let advice = match &self.operation {
            Some(operation) if code == Code::OutcomeUnknown => Some(look_up(&operation.id)),
            _ => remedy.as_ref().map(advice),
        };
        let detail = match advice {
            Some(advice) => format!("{detail}; {advice}"),
            None => detail,
        };
        let status = status_of(code);
        let (cloud_code, cloud_request_id) = cloud.map_or((None, None), |cloud| (cloud.code, cloud.request_id));
        let body = ProblemBody {
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code,
            detail,
            request_id: current_request::id().as_str().to_owned(),
            cloud_code,
            cloud_request_id,
            operation: self.operation.map(|operation| *operation),
        };
        let mut response = (status, axum::Json(body)).into_response();
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if let Some(seconds) = retry_seconds {
            headers.insert(header::RETRY_AFTER, seconds.into());
        }
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

fn retry_seconds(error: &Error) -> Option<u64> {
    if let Some(wait) = error.retry_after {
        return Some(wait.as_secs_f64().ceil().max(1.0) as u64);
    }
    // After an unknown outcome, it is the time to look the write up or to resend it with its key.
    let may_pass = matches!(error.code, Code::Timeout | Code::OutcomeUnknown)
        || status_of(error.code) == StatusCode::SERVICE_UNAVAILABLE;
    may_pass.then_some(DEFAULT_RETRY_SECONDS)
}
