//! A module for each section of the dashboard.

mod caches;
mod freezes;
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

use super::request::{PageRequest, ReadPage};
use super::response::{PageResult, render};
use super::view::{Choice, Frame, Table};
use crate::api::AppState;

pub fn routes() -> Router<AppState> {
    Router::new()
        .route("/", get(overview::show))
        .route("/caches", get(caches::show))
        .route("/caches/invalidate", post(caches::invalidate))
        .route("/caches/refresh", post(caches::refresh))
        .route("/instances", get(instances::search))
        .route("/node-groups", get(node_groups::list))
        .route("/node-groups/freeze", post(freezes::freeze))
        .route("/node-groups/unfreeze", post(freezes::unfreeze))
        .route("/node-group", get(node_group::show))
        .route("/node-group/refresh", post(node_group::refresh))
        .route("/node-group/preview", post(resize::preview))
        .route("/node-group/apply", post(resize::apply))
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

/// A page that is one long table.
#[derive(Template)]
#[template(path = "listed.html")]
struct Listed {
    frame: Frame,
    filter: Filter,
    table: Table,
}

/// The form above a long table. It narrows what the gateway already holds.
#[derive(Template)]
#[template(path = "parts/filter.html")]
struct Filter {
    path: String,
    /// The name, label and value of each text field.
    texts: Vec<(&'static str, &'static str, String)>,
    /// The name, label and options of each list. The first option selects all.
    lists: Vec<(&'static str, &'static str, Vec<Choice>)>,
    /// FormData that say what the page is about.
    hidden: Vec<(&'static str, String)>,
}

impl Filter {
    fn new(request: &PageRequest) -> Self {
        Self { path: request.address.path.clone(), texts: Vec::new(), lists: Vec::new(), hidden: Vec::new() }
    }

    fn text(mut self, request: &PageRequest, name: &'static str, label: &'static str) -> Self {
        self.texts.push((name, label, request.param(name).to_owned()));
        self
    }

    fn list(mut self, request: &PageRequest, name: &'static str, label: &'static str, options: &[&str]) -> Self {
        self.lists.push((name, label, Choice::among(options.iter().copied(), request.param(name))));
        self
    }

    fn clouds(self, request: &PageRequest) -> Self {
        let names: Vec<_> = request.clouds().map(|cloud| cloud.name()).collect();
        if names.len() > 1 { self.list(request, "cloud", "Cloud", &names) } else { self }
    }
}

/// Whether any of `fields` holds the text in the query's `q`, in any case.
fn matches<'a>(request: &PageRequest, fields: impl IntoIterator<Item = &'a str>) -> bool {
    let wanted = request.param("q").trim().to_lowercase();
    wanted.is_empty() || fields.into_iter().any(|field| field.to_lowercase().contains(&wanted))
}

/// What an empty table says: `otherwise`, unless a filter may have emptied it.
fn when_empty<'a>(request: &PageRequest, filters: &[&str], otherwise: &'a str) -> &'a str {
    match filters.iter().any(|name| !request.param(name).trim().is_empty()) {
        true => "Nothing matches this filter.",
        false => otherwise,
    }
}
