//! The dashboard and the API explorer.
//!
//! Pages work without JavaScript, load nothing from elsewhere and call no cloud, unless someone
//! submits a search or an action, or opens an instance. Actions go through the same services, and need the same roles, as
//! their REST routes.

mod advice;
mod assets;
mod navigation;
mod pages;
mod request;
mod response;
mod sign_in;
mod view;

use axum::Router;
use axum::routing::{get, post};

use super::AppState;

pub fn routes() -> Router<AppState> {
    pages::routes()
        .route("/sign-in", get(sign_in::show).post(sign_in::sign_in))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/static/{file}", get(assets::dashboard_file))
        .route("/docs/{file}", get(assets::explorer_file))
}
