//! The dashboard, the API explorer and `/metrics`.

use axum::Router;

use crate::rest::AppState;

pub fn routes(_state: &AppState) -> Router<AppState> {
    Router::new()
}
