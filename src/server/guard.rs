//! What every request passes before it is routed: the checks that keep other web sites from using a browser
//! to reach the gateway, and the request counters.

use std::convert::Infallible;
use std::net::IpAddr;
use std::panic::AssertUnwindSafe;

use axum::Router;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use hyper::body::Incoming;
use tokio::time::Instant;
use tower::ServiceExt;

use crate::api::rest::{AppState, Problem};
use crate::error::{Code, Error};

pub struct Guard {
    pub router: Router,
    pub state: AppState,
    /// Set when anyone who reaches the loopback listener is trusted. A foreign name that resolves to loopback would
    /// otherwise make a stranger's page the gateway's own origin.
    pub loopback_hosts_only: bool,
}

impl Guard {
    pub async fn handle(&self, request: Request<Incoming>) -> Result<Response, Infallible> {
        let (started, uri) = (Instant::now(), request.uri().clone());
        let response = match self.check(&request) {
            Ok(()) => match AssertUnwindSafe(self.router.clone().oneshot(request)).catch_unwind().await {
                Ok(response) => response?,
                Err(_) => Problem::from(Error::internal("a handler panicked")).into_response(),
            },
            Err(refusal) => Problem::from(refusal).into_response(),
        };
        self.state.status.record_request(uri.path(), response.status().as_u16(), started.elapsed());
        Ok(response)
    }

    fn check(&self, request: &Request<Incoming>) -> Result<(), Error> {
        let headers = request.headers();
        if self.loopback_hosts_only && !text(headers, header::HOST.as_str()).is_none_or(is_loopback_host) {
            let advice = "use 127.0.0.1 or localhost, or configure [clients]";
            return Err(Error::new(Code::Forbidden, format!("this gateway is open only to its own machine; {advice}")));
        }
        if !request.method().is_safe() && is_from_another_site(headers) {
            return Err(Error::new(Code::Forbidden, "a page of another site may not change anything here"));
        }
        Ok(())
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub fn is_loopback_host(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

/// Browsers say where a request comes from; other clients send neither header.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, host)| Some(host) != text(headers, "host")),
        (None, None) => false,
    }
}
