//! Classifies OCI's errors.
//!
//! The status decides, because OKE's codes for a conflict or a stale etag are undocumented.

use serde::Deserialize;

use crate::cloud::http::Response;
use crate::cloud::{CloudError, Kind};
use crate::model::node_group::Fault;

const OUT_OF_CAPACITY_CODES: [&str; 2] = ["LimitExceeded", "QuotaExceeded"];
/// A lack of hosts or of a subnet's addresses has no code of its own.
const OUT_OF_CAPACITY_PHRASES: [&str; 3] =
    ["out of host capacity", "out of capacity for shape", "non-reserved ip addresses of"];

#[derive(Deserialize)]
struct ErrorBody {
    code: String,
    message: Option<String>,
}

/// For a reply whose status is not a success.
pub fn classify(response: &Response) -> CloudError {
    let status = response.status;
    let error = match response.json() {
        Ok(ErrorBody { code, message }) => {
            CloudError { code: Some(code), ..CloudError::new(kind_of(status), message.unwrap_or_default()) }
        }
        Err(_) if status == 429 => CloudError::new(Kind::Throttled, "the endpoint answered 429"),
        // A proxy's own 404 must not pass for a pool that is gone.
        Err(_) => CloudError::unreadable(format_args!("status {status} without an error of OCI's")),
    };
    CloudError { status: Some(status), request_id: response.header("opc-request-id"), ..error }
}

/// OCI answers 404 for what is forbidden too. Use this where the thing is known to exist.
pub fn not_found_as_denied(error: CloudError) -> CloudError {
    if error.kind == Kind::NotFound { CloudError { kind: Kind::Denied, ..error } } else { error }
}

/// The error of a node or of a work request.
/// OKE may wrap Compute's in its message, as `(400, CODE, false)`.
pub fn fault(code: Option<String>, message: String) -> Fault {
    let has_code = |wanted: &str| code.as_deref() == Some(wanted) || message.contains(&format!(", {wanted}, "));
    let lower = message.to_lowercase();
    let out_of_capacity = OUT_OF_CAPACITY_CODES.into_iter().any(has_code)
        || OUT_OF_CAPACITY_PHRASES.iter().any(|phrase| lower.contains(phrase));
    Fault { code, message, out_of_capacity }
}

fn kind_of(status: u16) -> Kind {
    match status {
        401 | 403 => Kind::Denied,
        // Missing or forbidden: OCI does not say which.
        404 => Kind::NotFound,
        409 | 412 => Kind::Busy,
        429 => Kind::Throttled,
        408 => Kind::Unavailable,
        400..=499 | 501 => Kind::Rejected,
        _ => Kind::Unavailable,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(status: u16, body: &str) -> Kind {
        classify(&Response { status, headers: Default::default(), body: body.into() }).kind
    }

    #[test]
    fn the_status_of_an_error_document_decides() {
        use Kind::{Busy, Denied, NotFound, Rejected, Throttled, Unavailable};

        let kinds = [400, 401, 404, 409, 412, 429, 500, 501, 503, 307].map(|status| kind(status, r#"{"code":"Any"}"#));
        let expected =
            [Rejected, Denied, NotFound, Busy, Busy, Throttled, Unavailable, Rejected, Unavailable, Unavailable];
        assert_eq!(kinds, expected);
    }

    #[test]
    fn a_strangers_page_proves_nothing() {
        assert_eq!([400, 404, 409, 502].map(|status| kind(status, "<html>")), [Kind::Unavailable; 4]);
        assert_eq!(kind(429, ""), Kind::Throttled);
    }
}
