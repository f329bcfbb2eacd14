//! A module for each section of the dashboard.

mod autoscalers;
mod caches;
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
mod reservations;
mod resize;
mod search;

use askama::Template;
use axum::Router;
use axum::routing::{get, post};

use super::request::ReadPage;
use super::response::{PageResult, render};
use super::view::Frame;
use crate::api::AppState;

pub fn routes() -> Router<AppState> {
    Router::new()
        .route("/", get(overview::show))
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
        .route("/node-group/preview", post(resize::preview))
        .route("/node-group/apply", post(resize::apply))
        .route("/autoscalers", get(autoscalers::list))
        .route("/autoscaler", get(autoscalers::show))
        .route("/operations", get(operations::list))
        .route("/operation", get(operations::show))
        .route("/reservations", get(reservations::list))
        .route("/node-classes", get(node_classes::list))
        .route("/node-class", get(node_classes::show))
        .route("/docs", get(explore))
}

#[derive(Template)]
#[template(path = "explorer.html")]
struct Explorer {
    frame: Frame,
}

async fn explore(request: ReadPage) -> PageResult {
    render(&Explorer { frame: Frame::fixed(&request, "API") })
}
