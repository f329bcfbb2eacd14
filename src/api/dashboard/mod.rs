//! The dashboard, the API explorer and `/metrics`.
//!
//! Pages are whole without JavaScript, load nothing from elsewhere and call no cloud, unless someone submits a search
//! or an action. Actions go through the same services, and need the same roles, as their REST routes.

mod assets;
mod metrics;
mod pages;
mod sign_in;
mod view;
mod visit;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};

use crate::api::rest::AppState;

/// `data:` is for the icons in the explorer's style sheet.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn routes() -> Router<AppState> {
    pages::routes()
        .route("/sign-in", get(sign_in::ask).post(sign_in::sign_in))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/static/{file}", get(assets::own))
        .route("/docs/{file}", get(assets::of_explorer))
        .route("/metrics", get(metrics::serve))
        .route_layer(map_response(protect))
}

async fn protect(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
