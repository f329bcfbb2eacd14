//! Opens Tencent's reply envelope. Its errors arrive with status 200, so the code decides.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::cloud::http::Response;
use crate::cloud::{CloudError, Kind};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Envelope<T> {
    response: T,
}

/// The request id is required, or any JSON at all could pass for an accepted write.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Head {
    request_id: String,
    error: Option<ErrorBody>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorBody {
    code: String,
    message: Option<String>,
}

pub struct Success<T> {
    pub body: T,
    pub request_id: String,
}

pub fn open<T: DeserializeOwned>(response: &Response) -> Result<Success<T>, CloudError> {
    let status = response.status;
    let head = response.json::<Envelope<Head>>().map(|envelope| envelope.response);
    let error = match head {
        Ok(Head { request_id, error: Some(ErrorBody { code, message }) }) => {
            let error = CloudError::new(kind_of(&code, status), message.unwrap_or_default());
            CloudError { code: Some(code), request_id: Some(request_id), ..error }
        }
        Ok(Head { request_id, error: None }) if status == 200 => match response.json::<Envelope<T>>() {
            Ok(Envelope { response }) => return Ok(Success { body: response, request_id }),
            Err(error) => CloudError { request_id: Some(request_id), ..error },
        },
        Err(error) if status == 200 => error,
        _ if status == 429 => CloudError::new(Kind::Throttled, "the endpoint answered 429"),
        _ => CloudError::unreadable(format_args!("status {status} without an error of Tencent Cloud's")),
    };
    Err(CloudError { status: Some(status), ..error })
}

/// A code counts as a rejection only if its family is known to reject before acting. With any other
/// code, a write may have been applied.
fn kind_of(code: &str, status: u16) -> Kind {
    let (family, detail) = code.split_once('.').unwrap_or((code, ""));
    match (family, detail) {
        ("RequestLimitExceeded", _) => Kind::Throttled,
        _ if status >= 500 => Kind::Unavailable,
        ("AuthFailure" | "UnauthorizedOperation" | "IpInBlacklist" | "IpNotInWhitelist", _) => Kind::Denied,
        ("ResourceUnavailable", "AutoScalingGroupInActivity" | "InstanceInOperation") => Kind::Busy,
        ("ResourceNotFound", _) => Kind::NotFound,
        ("FailedOperation", "NoActivityToGenerate") => Kind::Rejected,
        ("ResourceUnavailable" | "ResourceInsufficient" | "ResourceInUse" | "ResourcesSoldOut", _) => Kind::Rejected,
        ("LimitExceeded" | "MissingParameter" | "UnknownParameter" | "NoSuchVersion" | "NoSuchProduct", _) => {
            Kind::Rejected
        }
        ("ActionOffline" | "RequestSizeLimitExceeded" | "OperationDenied", _) => Kind::Rejected,
        _ if family.starts_with("Invalid") || family.starts_with("Unsupported") => Kind::Rejected,
        _ => Kind::Unavailable,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::de::IgnoredAny;
    use serde_json::json;

    use super::*;
    use crate::seeded;

    fn failure(status: u16, body: &[u8]) -> Option<CloudError> {
        open::<IgnoredAny>(&Response { status, headers: Default::default(), body: body.to_vec() }).err()
    }

    #[test]
    fn codes_under_status_200_are_classified() {
        for (code, kind) in [
            ("RequestLimitExceeded", Kind::Throttled),
            ("RequestLimitExceeded.GlobalRegionUinLimitExceeded", Kind::Throttled),
            ("AuthFailure.SignatureExpire", Kind::Denied),
            ("UnauthorizedOperation", Kind::Denied),
            ("ResourceNotFound.AutoScalingGroupNotFound", Kind::NotFound),
            ("ResourceUnavailable.AutoScalingGroupInActivity", Kind::Busy),
            ("ResourceUnavailable.InstanceInOperation", Kind::Busy),
            ("ResourceUnavailable.AutoScalingGroupDisabled", Kind::Rejected),
            ("ResourceInsufficient.InServiceInstanceBelowMinSize", Kind::Rejected),
            ("LimitExceeded.DesiredCapacityLimitExceeded", Kind::Rejected),
            ("InvalidParameterValue.LimitExceeded", Kind::Rejected),
            ("FailedOperation.NoActivityToGenerate", Kind::Rejected),
            ("FailedOperation", Kind::Unavailable),
            ("InternalError.CalleeError", Kind::Unavailable),
            ("SomethingNew", Kind::Unavailable),
        ] {
            let body = json!({ "Response": { "Error": { "Code": code, "Message": "why" }, "RequestId": "r" } });
            let error = failure(200, body.to_string().as_bytes()).unwrap();
            assert_eq!((error.kind, error.to_string()), (kind, format!("{code}: why")));
            assert_eq!(error.request_id.as_deref(), Some("r"));
        }
    }

    #[test]
    fn only_a_whole_envelope_with_status_200_is_a_success() {
        let whole = br#"{"Response":{"RequestId":"r"}}"#;
        assert_eq!(failure(200, whole), None);
        let cut = (0..whole.len()).map(|length| (200, &whole[..length]));
        let others: [(u16, &[u8]); 5] =
            [(200, b"{}"), (200, br#"{"Response":{}}"#), (502, whole), (302, b""), (404, b"<html>")];
        for (status, body) in cut.chain(others) {
            assert_eq!(failure(status, body).unwrap().kind, Kind::Unavailable, "{status} {body:?}");
        }
        assert_eq!(failure(429, b"slow down").unwrap().kind, Kind::Throttled);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn noise_leaves_a_write_open(status in 100..429u16, body in prop::collection::vec(any::<u8>(), 0..64)) {
            prop_assert!(failure(status, &body).unwrap().may_have_applied());
        }
    }
}
