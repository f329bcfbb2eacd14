//! Answers `If-None-Match` for every reply that has an entity tag.
//!
//! The 304 is made from the finished reply, so it has the same `ETag` and `Vary` as the 200 would
//! have had. A large body is produced only as it is read, so dropping it wastes little.

use axum::body::Body;
use axum::http::{HeaderValue, Method, Request, StatusCode, header};
use axum::response::Response;

use crate::api::cache_headers::includes_tag_of;

/// The tags of the copies that the caller of a `GET` or `HEAD` already has.
pub struct IfNoneMatch(Option<HeaderValue>);

impl IfNoneMatch {
    pub fn of<B>(request: &Request<B>) -> Self {
        match *request.method() {
            Method::GET | Method::HEAD => Self(request.headers().get(header::IF_NONE_MATCH).cloned()),
            _ => Self(None),
        }
    }

    pub fn revalidate(&self, response: Response) -> Response {
        if !self.0.as_ref().is_some_and(|held| includes_tag_of(held, response.headers())) {
            return response;
        }
        let (mut head, _) = response.into_parts();
        head.status = StatusCode::NOT_MODIFIED;
        for name in [header::CONTENT_TYPE, header::CONTENT_LENGTH, header::CONTENT_ENCODING] {
            head.headers.remove(name);
        }
        Response::from_parts(head, Body::empty())
    }
}
