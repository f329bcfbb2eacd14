//! Compresses large replies for callers that ask, without making a status or an entity tag false.

use axum::BoxError;
use axum::body::{Body, HttpBody};
use axum::http::{Extensions, HeaderMap, HeaderValue, Response, StatusCode, Version, header};
use bytes::Bytes;
use futures::StreamExt;
use tower_http::CompressionLevel;
use tower_http::compression::{CompressionLayer, Predicate};

/// Many clients ask for gzip unprompted, and compressing one instance would cost several times as
/// much as serving it.
const MIN_BYTES: u64 = 8 * 1024;
/// A browser fetches a script or a style sheet only once.
const MIN_STATIC_FILE_BYTES: u64 = 512;

/// It must wrap the router directly, which states the length of every body that is not streamed.
pub fn layer() -> CompressionLayer<impl Predicate> {
    CompressionLayer::new().quality(CompressionLevel::Fastest).compress_when(is_worth_compressing)
}

/// By the headers and not by the body, so that `HEAD` gets the headers of `GET`.
fn is_worth_compressing(_: StatusCode, _: Version, headers: &HeaderMap, _: &Extensions) -> bool {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let Some(length) = text(header::CONTENT_LENGTH).and_then(|length| length.parse::<u64>().ok()) else {
        // Only large bodies are streamed.
        return true;
    };
    let content_type = text(header::CONTENT_TYPE).unwrap_or_default();
    let is_static_file = content_type.starts_with("text/css") || content_type.starts_with("text/javascript");
    length >= if is_static_file { MIN_STATIC_FILE_BYTES } else { MIN_BYTES }
}

/// The status that a door gave, unless that is 200.
///
/// For a caller that accepts no encoding on offer, the layer replaces the status with 406 after the handler has run.
/// A write that took effect would then look refused, so [`finish`] puts the status back.
#[derive(Clone, Copy)]
struct DoorStatus(StatusCode);

pub fn remember_status(mut response: Response<Body>) -> Response<Body> {
    let status = response.status();
    if status != StatusCode::OK {
        response.extensions_mut().insert(DoorStatus(status));
    }
    response
}

/// Corrects what [`layer`] made of a reply.
pub fn finish<B>(response: Response<B>) -> Response<Body>
where
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let mut response = response.map(Body::new);
    if response.status() == StatusCode::NOT_ACCEPTABLE {
        let door_status = response.extensions().get::<DoorStatus>();
        *response.status_mut() = door_status.map_or(StatusCode::OK, |DoorStatus(status)| *status);
    }
    if !response.headers().contains_key(header::CONTENT_ENCODING) {
        return response;
    }
    weaken_entity_tag(response.headers_mut());
    response.map(yielding)
}

/// A strong tag stands for exact bytes, which two encodings do not share.
fn weaken_entity_tag(headers: &mut HeaderMap) {
    if let Some(tag) = headers.get_mut(header::ETAG)
        && let Ok(weak) = HeaderValue::from_bytes(&[b"W/", tag.as_bytes()].concat())
    {
        *tag = weak;
    }
}

/// Lets the other connections on this thread run after each few kilobytes of output.
///
/// The socket is rarely full while a client reads quickly, so nothing else would interrupt the compressor.
fn yielding(body: Body) -> Body {
    Body::from_stream(body.into_data_stream().then(async |chunk| {
        tokio::task::yield_now().await;
        chunk
    }))
}
