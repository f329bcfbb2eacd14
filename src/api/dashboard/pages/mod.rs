//! A module for each section of the dashboard.

mod audit;
mod autoscalers;
mod caches;
mod explorer;
mod filter;
mod freezes;
mod history;
mod instance;
mod instances;
mod node_classes;
mod node_group;
mod node_groups;
mod operations;
mod overview;
mod queries;
mod requests;
mod reservations;
mod resize;
mod search;

use axum::Router;
use axum::routing::{get, post};

use crate::api::AppState;

pub fn routes() -> Router<AppState> {
    Router::new()
        .route("/", get(overview::show))
        .route("/queries", get(queries::list))
        .route("/requests", get(requests::list))
        .route("/caches", get(caches::show))
        .route("/caches/invalidate", post(caches::invalidate))
        .route("/caches/refresh", post(caches::refresh))
        .route("/instances", get(instances::search))
        .route("/instance", get(instance::show))
        .route("/node-groups", get(node_groups::list))
        .route("/node-groups/freeze", post(freezes::freeze))
        .route("/node-groups/unfreeze", post(freezes::unfreeze))
        .route("/node-group", get(node_group::show))
        .route("/node-group/refresh", post(node_group::refresh))
        .route("/node-group/tick", post(node_group::keep_ticks))
        .route("/node-group/preview", get(resize::show).post(resize::preview))
        .route("/node-group/apply", post(resize::apply))
        .route("/autoscalers", get(autoscalers::list))
        .route("/autoscaler", get(autoscalers::show))
        .route("/operations", get(operations::list))
        .route("/operation", get(operations::show))
        .route("/audit", get(audit::list))
        .route("/reservations", get(reservations::list))
        .route("/node-classes", get(node_classes::list))
        .route(node_classes::check::PATH, get(node_classes::check::show).post(node_classes::check::submit))
        .route("/node-class", get(node_classes::show))
        .route("/docs", get(explorer::show))
}
