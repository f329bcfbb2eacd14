//! Which headers pass the proxy, in each direction.

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::Response;
use bytes::Bytes;

use crate::api::current_request;
use crate::api::ec2::error::Ec2Error;
use crate::api::ec2::signature::Signature;
use crate::cloud::aws::ec2::Relayed;

/// These pass although SDKs need not sign them, as do all that begin with `x-amz` or `amz-`.
const UNSIGNED: [&str; 4] = ["authorization", "cache-control", "content-type", "user-agent"];
/// These are for the gateway alone, so a signature that covers one could never be good at EC2.
const FOR_THIS_HOP: [&str; 7] =
    ["connection", "expect", "proxy-authorization", "proxy-connection", "te", "transfer-encoding", "upgrade"];
const MAX_KEY_BYTES: usize = 128;

/// Only EC2 can verify it.
pub fn signature(head: &Parts) -> Result<Signature<'_>, Ec2Error> {
    let mut values = head.headers.get_all(header::AUTHORIZATION).iter().map(|value| value.to_str());
    let (Some(Ok(only)), None) = (values.next(), values.next()) else {
        return Err(Ec2Error::auth("The request must be signed for EC2, in one Authorization header"));
    };
    let signature = Signature::parse(only)?;
    // With two, the gateway might check the account of one key and EC2 use the other.
    if only.matches("Credential=").count() > 1 || signature.access_key.len() > MAX_KEY_BYTES {
        return Err(Ec2Error::auth("The Authorization header must name one access key id"));
    }
    if let Some(name) = FOR_THIS_HOP.iter().find(|name| signature.covers(name)) {
        return Err(Ec2Error::auth(format!("The signature must not cover {name}, which is not sent on to EC2")));
    }
    Ok(signature)
}

pub fn request_to_send(head: &Parts, signature: &Signature, body: Bytes) -> hyper::Request<Bytes> {
    let passes = |name: &str| signature.covers(name) || UNSIGNED.contains(&name) || is_amazons(name);
    let mut request = hyper::Request::new(body);
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = head.uri.clone();
    *request.headers_mut() = those_that(&head.headers, passes);
    request
}

pub fn response_to_return(Relayed { response, error, .. }: Relayed) -> Response {
    let (head, body) = response.into_parts();
    if let Some(error) = error {
        // Without its message, in which EC2 may quote the tool's credentials.
        current_request::note_error_code(error.code.as_deref().unwrap_or_default());
        current_request::note_cloud_error(error.code.as_deref(), error.request_id.as_deref());
    }
    // SDKs correct their clock by `date`.
    let passes =
        |name: &str| ["content-encoding", "content-type", "date", "retry-after"].contains(&name) || is_amazons(name);
    let mut response = Response::new(Body::from(body));
    *response.status_mut() = head.status;
    *response.headers_mut() = those_that(&head.headers, passes);
    response
}

fn is_amazons(name: &str) -> bool {
    name.starts_with("x-amz") || name.starts_with("amz-")
}

fn those_that(headers: &HeaderMap, passes: impl Fn(&str) -> bool) -> HeaderMap {
    headers
        .iter()
        .filter(|(name, _)| passes(name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
