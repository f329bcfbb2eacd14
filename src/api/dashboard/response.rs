//! What a handler answers with: a page, a redirect, or the page that reports an error.

use askama::Template;
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::advice::explain;
use super::view::{Address, Frame};
use crate::api::current_request::{self, RequestId};
use crate::api::problem::status_of;
use crate::error::{Code, Error};

pub type PageResult = Result<Response, PageError>;

pub fn render(page: &impl Template) -> PageResult {
    Ok(Html(page.render().map_err(Error::internal)?).into_response())
}

/// For a page that reports `error` itself. It gets that error's status.
pub fn render_error(page: &impl Template, error: &Error) -> PageResult {
    current_request::note_error(error);
    Ok((status_of(error.code), render(page)?).into_response())
}

/// The answer to a form, so that reloading the page that follows submits nothing.
pub fn redirect_to(address: &Address) -> PageResult {
    Ok(Redirect::to(&address.to_string()).into_response())
}

pub struct PageError(Error);

impl From<Error> for PageError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

#[derive(Template)]
#[template(path = "failure.html")]
struct FailurePage {
    frame: Frame,
    detail: String,
    request_id: RequestId,
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let Self(error) = self;
        current_request::note_error(&error);
        let status = status_of(error.code);
        let title = match error.code {
            Code::Forbidden => "Not allowed",
            _ => status.canonical_reason().unwrap_or_default(),
        };
        let page =
            FailurePage { frame: Frame::bare(title), detail: explain(&error), request_id: current_request::id() };
        (status, Html(page.render().unwrap_or_default())).into_response()
    }
}
