//! What a handler answers with: a page, a redirect, or an error.

use askama::Template;
use axum::Extension;
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::view::Address;
use crate::api::current_request;
use crate::api::http_status::status_of;
use crate::error::Error;

pub type PageResult = Result<Response, PageError>;

pub fn render(page: &impl Template) -> PageResult {
    Ok(Html(page.render().map_err(Error::internal)?).into_response())
}

/// For a page that reports `error` itself. It gets that error's status.
pub fn render_error(page: &impl Template, error: &Error) -> PageResult {
    current_request::note_error(error);
    Ok((status_of(error.code), render(page)?).into_response())
}

pub fn redirect_to(address: &Address) -> PageResult {
    Ok(Redirect::to(&address.to_string()).into_response())
}

#[derive(Clone)]
pub struct PageError(pub Error);

impl From<Error> for PageError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for PageError {
    /// The router's layer in `failure` adds the page, since only it knows who is looking.
    fn into_response(self) -> Response {
        (status_of(self.0.code), Extension(self)).into_response()
    }
}
