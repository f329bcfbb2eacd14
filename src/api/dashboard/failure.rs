//! The page that reports an error. It has the navigation of any other.

use askama::Template;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::advice::explain;
use super::request::{PageRequest, ReadPage};
use super::response::{PageError, render_error};
use super::view::Frame;
use crate::api::AppState;
use crate::api::access::Access;
use crate::api::current_request::{self, RequestId};
use crate::api::http_status::status_of;
use crate::error::{Code, Error};
use crate::text::quoted;

#[derive(Template)]
#[template(path = "failure.html")]
struct FailurePage {
    frame: Frame,
    detail: String,
    request_id: RequestId,
}

/// Whether a person asks, with a browser. Some HTTP libraries accept HTML too, so the REST API's paths never count.
pub fn wants_page(uri: &Uri, headers: &HeaderMap) -> bool {
    let accepted = headers.get(header::ACCEPT).and_then(|accepted| accepted.to_str().ok());
    accepted.is_some_and(|accepted| accepted.contains("text/html")) && !uri.path().starts_with("/v1/")
}

/// For a request whose caller is not known.
pub fn refusal(error: &Error) -> Response {
    page(Frame::for_stranger(title(error)), error)
}

/// Turns each [`PageError`] into its page.
pub async fn show_errors(State(state): State<AppState>, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let mut response = next.run(Request::from_parts(parts.clone(), body)).await;
    let Some(PageError(error)) = response.extensions_mut().remove() else { return response };
    let Ok(caller) = state.auth.authenticate(&parts.headers) else { return refusal(&error) };
    page(Frame::fixed(&PageRequest::new(Access { state, caller }, &parts), title(&error)), &error)
}

pub async fn no_such_page(request: ReadPage) -> PageError {
    Error::new(Code::NotFound, format!("there is no page {}", quoted(&request.address.path))).into()
}

pub async fn wrong_method() -> PageError {
    let detail = "nothing was done: this address cannot be used in this way; start from one of the pages above";
    Error::new(Code::MethodNotAllowed, detail).into()
}

fn title(error: &Error) -> &'static str {
    match error.code {
        Code::Forbidden => "Not allowed",
        code => status_of(code).canonical_reason().unwrap_or_default(),
    }
}

fn page(frame: Frame, error: &Error) -> Response {
    render_error(&FailurePage { frame, detail: explain(error), request_id: current_request::id() }, error)
        .into_response()
}
