//! The dashboard and the API explorer.
//!
//! Pages work without JavaScript, load nothing from elsewhere and call no cloud, unless someone
//! submits a search or an action, or opens an instance. Actions go through the same services, and need the same roles, as
//! their REST routes. Each is a [`submission`], and ends in a redirect.

mod advice;
mod assets;
mod failure;
mod form_results;
mod navigation;
mod pages;
mod request;
mod response;
mod sign_in;
mod submission;
mod view;

use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use axum::routing::{any, get, post};
use axum::{Extension, Router};

pub use self::failure::{refusal, wants_page};
use self::form_results::FormResults;
use super::AppState;

pub fn routes(state: &AppState) -> Router<AppState> {
    let routes = pages::routes()
        .route("/sign-in", get(sign_in::show).post(sign_in::sign_in))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/visitor", get(sign_in::visitor))
        .route("/static/{file}", get(assets::dashboard_file))
        .route("/docs/{file}", get(assets::explorer_file))
        .method_not_allowed_fallback(failure::wrong_method);
    with_layers(routes, state)
}

/// Answers every path with the page that says that there is none.
pub fn missing_page(state: &AppState) -> Router<AppState> {
    with_layers(Router::new().route("/{*path}", any(failure::no_such_page)), state)
}

fn with_layers(routes: Router<AppState>, state: &AppState) -> Router<AppState> {
    routes
        .route_layer(from_fn_with_state(state.clone(), failure::show_errors))
        .route_layer(Extension(Arc::new(FormResults::default())))
}
