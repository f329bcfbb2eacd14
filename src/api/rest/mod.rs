//! The REST API: a module per resource, and beside them the conventions that all resources share.

mod autoscalers;
mod clouds;
mod idempotency;
mod images;
mod instances;
mod json_body;
mod list;
mod node_groups;
pub mod openapi;
mod operations;
mod precondition;
mod reply;
mod request;
mod reservations;
mod status;
mod waiting;

use axum::Router;
use axum::http::{Method, Uri, header};
use axum::response::IntoResponse;
use axum::routing::get;
use bytes::Bytes;
use utoipa_axum::router::OpenApiRouter;

use self::idempotency::StoredResponse;
use self::json_body::{JsonBody, NonEmptyBody};
use self::request::{CloudAdmin, CloudRead, CloudWrite, GlobalAdmin, GlobalRead, RestRequest};
use super::{AppState, Problem};
use crate::error::{Code, Error};
use crate::text::quoted;

fn documented_routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .merge(clouds::routes())
        .merge(instances::routes())
        .merge(node_groups::routes())
        .merge(operations::routes())
        .merge(reservations::routes())
        .merge(images::routes())
        .merge(autoscalers::routes())
        .merge(status::routes())
}

pub fn routes() -> Router<AppState> {
    let document = Bytes::from(openapi::document().to_string());
    let serve_document =
        async move |_: GlobalRead| ([(header::CONTENT_TYPE, "application/json")], document).into_response();
    Router::from(documented_routes())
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
