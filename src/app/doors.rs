//! The HTTP doors put together, with what a replica must know of each to pass its requests on.

use axum::Router;
use axum::extract::Request;
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use tower::{ServiceExt, service_fn};

use crate::api::{AppState, Problem, dashboard, ec2, metrics, rest};
use crate::error::Error;
use crate::server::{self, Doors};

pub fn all(state: &AppState) -> Doors {
    let rest: Router = rest::routes().with_state(state.clone());
    let pages = server::protect_pages(dashboard::routes(state).merge(metrics::routes()));
    let known = rest.clone().merge(ec2::routes().merge(pages).with_state(state.clone()));
    // For a path that no door has, a browser gets a page and anyone else the REST API's problem.
    let missing_page: Router = server::protect_pages(dashboard::missing_page(state)).with_state(state.clone());
    let unknown = service_fn(move |request: Request| {
        let door = if dashboard::wants_page(request.uri(), request.headers()) { &missing_page } else { &rest };
        door.clone().oneshot(request)
    });
    Doors {
        router: known.fallback_service(unknown),
        proxy: ec2::proxy::routes().with_state(state.clone()),
        is_read,
        refusal,
        wants_page: dashboard::wants_page,
        error_page,
    }
}

fn is_read(head: &Parts, body: Option<&[u8]>) -> bool {
    if is_for_proxy(head) {
        return body.is_some_and(|body| ec2::proxy::is_read(head, body));
    }
    matches!(head.method, Method::GET | Method::HEAD | Method::OPTIONS) || ec2::serves(head.uri.path())
}

fn refusal(head: &Parts, error: Error) -> Response {
    if is_for_proxy(head) || ec2::serves(head.uri.path()) {
        ec2::refusal(error)
    } else if dashboard::wants_page(&head.uri, &head.headers) {
        error_page(&error)
    } else {
        Problem::from(error).into_response()
    }
}

fn error_page(error: &Error) -> Response {
    server::protect_page(dashboard::refusal(error))
}

/// Wider than the stack's own rule, which needs the clouds. A standby has none, and must not repeat a proxied write.
fn is_for_proxy(head: &Parts) -> bool {
    head.uri.authority().is_some()
}
