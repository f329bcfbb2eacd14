//! How a request and its reply travel between replicas.
//!
//! Their own headers get a prefix. So HTTP/2 drops and adds none that a signature covers, and no
//! client can write one that says who it is. Replicas of different releases must agree on all this.

use std::net::SocketAddr;
use std::time::Duration;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Request, Response, StatusCode};
use serde::{Deserialize, Serialize};

pub const REQUEST_PATH: &str = "/request";
pub const GREETING_PATH: &str = "/greeting";
const PREFIX: &str = "o-";
const METHOD: &str = "method";
const TARGET: &str = "target";
const PEER: &str = "peer";
const AUTOSCALER: &str = "autoscaler";
const WAITED: &str = "waited-ms";
/// Only on the reply of a door. Any other reply means that nothing was done.
const ANSWERED: &str = "answered";

/// What the replica that took a request knows about it.
#[derive(Clone)]
pub struct Origin {
    pub peer: SocketAddr,
    /// Whose certificate or port it came with. Absent on the HTTP doors.
    pub autoscaler: Option<String>,
}

/// Who holds the lease, as far as one replica knows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Greeting {
    pub epoch: i64,
    pub holder: Option<String>,
}

pub fn greeting_request() -> Result<Request<Body>, axum::http::Error> {
    Request::get(format!("https://replica{GREETING_PATH}")).body(Body::empty())
}

pub fn wrap_request(
    head: &Parts,
    body: Body,
    origin: &Origin,
    waited: Duration,
) -> Result<Request<Body>, axum::http::Error> {
    let mut wrapped = Request::post(format!("https://replica{REQUEST_PATH}"))
        .header(METHOD, head.method.as_str())
        .header(TARGET, head.uri.to_string())
        .header(PEER, origin.peer.to_string())
        .header(WAITED, waited.as_millis() as u64);
    if let Some(name) = &origin.autoscaler {
        wrapped = wrapped.header(AUTOSCALER, name);
    }
    let mut wrapped = wrapped.body(body)?;
    add_prefixed(wrapped.headers_mut(), &head.headers);
    Ok(wrapped)
}

/// Also returns how long it had waited when it was sent.
pub fn unwrap_request(wrapped: Request<Body>) -> Option<(Request<Body>, Origin, Duration)> {
    let (Parts { headers, .. }, body) = wrapped.into_parts();
    let text = |name| headers.get(name)?.to_str().ok();
    let request = Request::builder().method(text(METHOD)?).uri(headers.get(TARGET)?.as_bytes());
    let mut request = request.body(body).ok()?;
    *request.headers_mut() = unprefixed(&headers);
    let origin = Origin { peer: text(PEER)?.parse().ok()?, autoscaler: text(AUTOSCALER).map(str::to_owned) };
    Some((request, origin, Duration::from_millis(text(WAITED)?.parse().ok()?)))
}

pub fn wrap_response(mut response: Response<Body>) -> Response<Body> {
    let own = std::mem::take(response.headers_mut());
    let status = std::mem::take(response.status_mut());
    response.headers_mut().insert(ANSWERED, status.as_u16().into());
    add_prefixed(response.headers_mut(), &own);
    response
}

/// For a request of which nothing was done.
pub fn declined() -> Response<Body> {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::MISDIRECTED_REQUEST;
    response
}

/// `None` if the request was declined.
pub fn unwrap_response(wrapped: Response<Body>) -> Option<Response<Body>> {
    let status = StatusCode::from_bytes(wrapped.headers().get(ANSWERED)?.as_bytes()).ok()?;
    let headers = unprefixed(wrapped.headers());
    let mut response = Response::new(wrapped.into_body());
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    Some(response)
}

fn add_prefixed(outer: &mut HeaderMap, own: &HeaderMap) {
    for (name, value) in own {
        // Only a name of 64 KiB has no room for the prefix, and none such means anything.
        if let Ok(name) = HeaderName::try_from(format!("{PREFIX}{name}")) {
            outer.append(name, value.clone());
        }
    }
}

fn unprefixed(outer: &HeaderMap) -> HeaderMap {
    let own_name = |name: &HeaderName| name.as_str().strip_prefix(PREFIX)?.parse::<HeaderName>().ok();
    outer.iter().filter_map(|(name, value)| Some((own_name(name)?, value.clone()))).collect()
}
