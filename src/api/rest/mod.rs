//! The REST API: a module per resource, and beside them the conventions that all resources share.

mod advice;
mod body;
mod clouds;
pub mod cursors;
mod images;
mod instances;
pub mod list;
mod node_groups;
pub mod openapi;
mod operations;
mod precondition;
mod problem;
pub mod reply;
mod request;
mod reservations;
mod status;
pub mod upload;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, Uri, header};
use axum::response::IntoResponse;
use axum::routing::get;
use bytes::Bytes;
use utoipa_axum::router::OpenApiRouter;

pub use self::body::{JsonBody, NonEmptyBody, read_callers_body};
use self::cursors::Cursors;
use self::list::Snapshot;
pub use self::problem::{Problem, status_of};
pub use self::request::{CloudAdmin, CloudRead, CloudWrite, Context, FromQuery, GlobalAdmin, GlobalRead, freshness};
use crate::auth::Auth;
use crate::error::{Code, Error};
use crate::service::Fleet;
use crate::status::Status;
use crate::text::quoted;

pub type AppState = Arc<App>;

/// What the handlers of every front door can reach.
pub struct App {
    pub fleet: Arc<Fleet>,
    pub auth: Arc<Auth>,
    pub status: Arc<Status>,
    /// Whether the listener speaks TLS.
    pub tls: bool,
    pub cursors: Cursors<Snapshot>,
}

fn api() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .merge(clouds::routes())
        .merge(instances::routes())
        .merge(node_groups::routes())
        .merge(operations::routes())
        .merge(reservations::routes())
        .merge(images::routes())
        .merge(status::routes())
}

pub fn routes() -> Router<AppState> {
    let document = Bytes::from(openapi::document().to_string());
    let serve_document =
        async move |_: GlobalRead| ([(header::CONTENT_TYPE, "application/json")], document).into_response();
    Router::from(api())
        .route("/openapi.json", get(serve_document))
        .fallback(unknown_route)
        .method_not_allowed_fallback(wrong_method)
}

async fn unknown_route(uri: Uri) -> Problem {
    let advice = "/docs lists the routes, and a slash inside a name is written %2F";
    Error::new(Code::NotFound, format!("there is no route {}; {advice}", quoted(uri.path()))).into()
}

async fn wrong_method(method: Method) -> Problem {
    let detail = format!("this route does not take {method}; the `Allow` header lists what it takes");
    Error::new(Code::MethodNotAllowed, detail).into()
}
