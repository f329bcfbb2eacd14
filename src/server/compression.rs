//! Compresses large replies for callers that ask, without making a status or an entity tag false.

use std::convert::Infallible;
use std::future::ready;

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, HeaderValue, Method, Request, header};
use axum::response::Response;
use futures::StreamExt;
use tower::{ServiceExt, service_fn};
use tower_http::CompressionLevel;
use tower_http::compression::Compression;

/// Many clients ask for gzip unprompted, and compressing one instance would cost several times as
/// much as serving it.
const MIN_BYTES: u64 = 8 * 1024;
/// A browser fetches a script or a style sheet only once.
const MIN_STATIC_FILE_BYTES: u64 = 512;

/// The encodings that the caller accepts, as it wrote them.
pub struct AcceptEncoding {
    values: Vec<HeaderValue>,
    is_head: bool,
}

impl AcceptEncoding {
    pub fn of<B>(request: &Request<B>) -> Self {
        Self {
            values: request.headers().get_all(header::ACCEPT_ENCODING).iter().cloned().collect(),
            is_head: request.method() == Method::HEAD,
        }
    }

    /// Only a large reply meets the compressor. As a layer around the router, it would negotiate
    /// for every cached read too, which costs a tenth of one.
    pub async fn encode(self, response: Response) -> Response {
        if !is_worth_compressing(&response, self.is_head) {
            return response;
        }
        Box::pin(self.compress(response)).await
    }

    async fn compress(self, response: Response) -> Response {
        let mut request = Request::new(response);
        let status = request.body().status();
        for value in self.values {
            request.headers_mut().append(header::ACCEPT_ENCODING, value);
        }
        let unwrap = service_fn(|request: Request<Response>| ready(Ok::<_, Infallible>(request.into_body())));
        let whatever_its_size = |_, _, _: &_, _: &_| true;
        let compressor = Compression::new(unwrap).quality(CompressionLevel::Fastest).compress_when(whatever_its_size);
        let Ok(response) = compressor.oneshot(request).await;
        let mut response = response.map(Body::new);
        // It answers 406 if no encoding is acceptable, which would make an applied write look refused.
        *response.status_mut() = status;
        if !response.headers().contains_key(header::CONTENT_ENCODING) {
            return response;
        }
        weaken_entity_tag(response.headers_mut());
        response.map(yielding)
    }
}

/// `HEAD` gets the headers of `GET`, so its empty body says nothing of the length.
fn is_worth_compressing(response: &Response, is_head: bool) -> bool {
    let stated =
        || response.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let measured = response.body().size_hint().exact().filter(|_| !is_head);
    let Some(length) = measured.or_else(stated) else {
        // Only large bodies are streamed.
        return true;
    };
    let is_static_file = || {
        let content_type = response.headers().get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
        content_type.starts_with(b"text/css") || content_type.starts_with(b"text/javascript")
    };
    length >= MIN_BYTES || (length >= MIN_STATIC_FILE_BYTES && is_static_file())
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
