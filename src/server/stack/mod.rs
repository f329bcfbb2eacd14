//! What every request passes on its way to a door, and every reply on its way back.
//!
//! A cached read takes a few microseconds in all, so the layers are composed once, outside the
//! router, where none is boxed or cloned for each request.

mod replica;

use std::any::Any;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::Router;
use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method, Request, Uri, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::Mutex;
use tower::util::BoxCloneService;
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_http::catch_panic::CatchPanicLayer;

use super::compression::AcceptEncoding;
use super::relay::IsRead;
use super::request_log::RequestLog;
use super::revalidation::IfNoneMatch;
use super::{browsers, capacity};
use crate::api::current_request::{self, RequestId};
use crate::api::wait::MayHaveWaited;
use crate::api::{AppState, Problem, ServedCloud};
use crate::error::Error;
use crate::request_span;

pub(super) const X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

type Layers = BoxCloneService<Request<Body>, Response, Infallible>;

pub struct StackOptions {
    pub cors_origins: Vec<String>,
    pub log_all_requests: bool,
    /// Set when anyone who reaches the loopback listener is trusted.
    pub loopback_hosts_only: bool,
}

/// The HTTP doors. They are built once, since they keep state such as page tokens.
pub struct Doors {
    pub router: Router,
    /// Browsers cannot reach it, so it needs none of their layers.
    pub proxy: Router,
    pub is_read: IsRead,
    /// The error in the format of the door that a request is for.
    pub refusal: fn(&Parts, Error) -> Response,
    /// Whether a person asks, with a browser.
    pub wants_page: fn(&Uri, &HeaderMap) -> bool,
    pub error_page: fn(&Error) -> Response,
}

pub struct Stack {
    pub(super) doors: Doors,
    state: AppState,
    configured: ArcSwap<Configured>,
}

/// The part of the stack that depends on the settings.
pub struct Configured {
    options: StackOptions,
    /// Each connection takes a clone.
    layers: parking_lot::Mutex<Layers>,
}

impl Configured {
    fn new(router: &Router, options: StackOptions) -> anyhow::Result<Self> {
        Ok(Self { layers: layers(router.clone(), &options.cors_origins)?.into(), options })
    }
}

impl Stack {
    pub fn new(doors: Doors, state: AppState, options: StackOptions) -> anyhow::Result<Self> {
        let configured = ArcSwap::from_pointee(Configured::new(&doors.router, options)?);
        let proxy = doors.proxy.layer(CatchPanicLayer::custom(panicked));
        Ok(Self { doors: Doors { proxy, ..doors }, state, configured })
    }

    pub fn prepare(&self, options: StackOptions) -> anyhow::Result<Configured> {
        Configured::new(&self.doors.router, options)
    }

    /// It applies from the next request on, also on open connections.
    pub fn reconfigure(&self, configured: Configured) {
        self.configured.store(Arc::new(configured));
    }

    /// A client sends a whole URL only to a proxy. Where there is none, HTTP has a server accept one too.
    fn is_for_proxy(&self, request: &Request<Body>) -> bool {
        let has_whole_url = request.uri().authority().is_some();
        has_whole_url
            && (request.method() == Method::CONNECT
                || request.headers().contains_key(header::PROXY_AUTHORIZATION)
                || self.state.fleet.clouds.all().values().any(|cloud| cloud.proxy.is_some()))
    }

    pub(super) fn for_connection(&self, peer: Peer) -> ConnectionStack<'_> {
        ConnectionStack { stack: self, own: Mutex::new(self.own_layers()), peer }
    }

    fn own_layers(&self) -> OwnLayers {
        let configured = self.configured.load_full();
        let layers = configured.layers.lock().clone();
        OwnLayers { configured, layers }
    }

    /// The request's own header is left as it is, because a signature may cover it.
    fn request_id(&self, headers: &HeaderMap) -> RequestId {
        let own = headers.get(X_REQUEST_ID).and_then(RequestId::parse);
        // The id is logged, and a token must never be.
        own.filter(|id| !self.state.auth.callers().holds_token(id.as_str())).unwrap_or_else(RequestId::random)
    }
}

/// Listed from the outside in. A request passes them downwards, and its reply upwards.
fn layers(router: Router, cors_origins: &[String]) -> anyhow::Result<Layers> {
    let layers = ServiceBuilder::new()
        .option_layer(browsers::cors(cors_origins)?)
        .layer(browsers::csrf(cors_origins)?)
        .map_request(browsers::drop_cross_origin_cookies(cors_origins))
        .map_response(|response: Response<_>| response.map(Body::new))
        .layer(CatchPanicLayer::custom(panicked))
        .service(router);
    Ok(BoxCloneService::new(layers))
}

fn panicked(_: Box<dyn Any + Send>) -> Response {
    Problem::from(Error::internal("a handler panicked")).into_response()
}

/// The other end of a connection.
#[derive(Clone, Copy)]
pub(super) struct Peer {
    pub address: SocketAddr,
    /// Whether it came when `max_connections` were open already.
    pub is_past_limit: bool,
}

/// The stack as one connection uses it.
pub(super) struct ConnectionStack<'a> {
    stack: &'a Stack,
    /// Never contended: a connection has one request at a time.
    own: Mutex<OwnLayers>,
    peer: Peer,
}

struct OwnLayers {
    /// What they were cloned from.
    configured: Arc<Configured>,
    layers: Layers,
}

impl ConnectionStack<'_> {
    /// Gives the request its id, its span and its line in the log.
    pub async fn handle(&self, request: Request<Body>) -> Result<Response, Infallible> {
        let state = &self.stack.state;
        let mut own = self.own.lock().await;
        if !Arc::ptr_eq(&own.configured, &self.stack.configured.load()) {
            *own = self.stack.own_layers();
        }
        let log_all_requests = own.configured.options.log_all_requests;
        let id = self.stack.request_id(request.headers());
        // When a caller leaves, its handler is dropped before the log and inside the scope, so that its calls count.
        let answer = async {
            let mut log = RequestLog::begin(&request, self.peer.address, state, log_all_requests);
            let mut response = if self.peer.is_past_limit && !capacity::is_probe(log.path()) {
                let refusal = (self.stack.doors.refusal)(&request.into_parts().0, capacity::too_many_connections());
                log.answered(refusal.status());
                refusal
            } else {
                let response = request_span::scope(id.to_header(), pin!(self.answer(request, &mut own))).await;
                let status = response.status().as_u16();
                let took = Some(log.answered(response.status()));
                let took = took.filter(|_| response.extensions().get::<MayHaveWaited>().is_none());
                match response.extensions().get() {
                    Some(ServedCloud(cloud)) => state.status.record_cloud_request(cloud, status, took),
                    None => state.status.record_request(log.path(), status, took),
                }
                response
            };
            response.headers_mut().insert(X_REQUEST_ID, id.to_header());
            response
        };
        Ok(current_request::scope(id.clone(), answer).await)
    }

    async fn answer(&self, request: Request<Body>, own: &mut OwnLayers) -> Response {
        if self.stack.is_for_proxy(&request) {
            // Boxed, to keep the future of every other request small.
            return Box::pin(self.answer_as_proxy(request)).await;
        }
        if own.configured.options.loopback_hosts_only
            && let Err(error) = browsers::require_loopback_host(request.headers())
        {
            // Also for a browser. Under this name, a page could load no style and lead nowhere.
            return Problem::from(error).into_response();
        }
        let doors = &self.stack.doors;
        let is_form = request.method() == Method::POST && (doors.wants_page)(request.uri(), request.headers());
        let if_none_match = IfNoneMatch::of(&request);
        let accept_encoding = AcceptEncoding::of(&request);
        let is_preflight = browsers::is_preflight(&request);
        let Ok(layers) = own.layers.ready().await;
        let Ok(response) = layers.call(request).await;
        if is_form && let Some(browsers::CrossSite(error)) = response.extensions().get() {
            return (doors.error_page)(error);
        }
        // Its status says nothing, and only the browser's console would show why the call fails.
        if is_preflight && !response.headers().contains_key(header::ACCESS_CONTROL_ALLOW_ORIGIN) {
            current_request::note_error_code("origin-not-allowed");
        }
        if_none_match.revalidate(accept_encoding.encode(response).await)
    }

    async fn answer_as_proxy(&self, request: Request<Body>) -> Response {
        let accept_encoding = AcceptEncoding::of(&request);
        let Ok(response) = self.stack.doors.proxy.clone().oneshot(request).await;
        accept_encoding.encode(response).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use axum::routing::get;
    use http_body_util::BodyExt;

    use super::*;

    async fn get_from(router: Router) -> Response {
        let request = Request::get("/").header("accept-encoding", "gzip").body(Body::empty()).unwrap();
        let accept_encoding = AcceptEncoding::of(&request);
        accept_encoding.encode(layers(router, &[]).unwrap().oneshot(request).await.unwrap()).await
    }

    #[tokio::test]
    async fn a_panic_is_a_problem_with_the_request_id() {
        async fn broken() {
            panic!("a bug");
        }
        let id = RequestId::random();
        let response = current_request::scope(id.clone(), get_from(Router::new().route("/", get(broken)))).await;
        assert_eq!(response.status(), 500);
        let body = response.into_body().collect().await.unwrap().to_bytes();
        let problem: serde_json::Value = serde_json::from_slice(&body).unwrap();
        assert_eq!(problem["code"], "internal-error");
        assert_eq!(problem["request_id"], id.as_str());
    }

    #[tokio::test]
    async fn other_tasks_run_while_a_large_body_is_compressed() {
        let text: String = (0..200_000).map(|number| format!("{{\"id\": {number}}},")).collect();
        let response = get_from(Router::new().route("/", get(async || text))).await;
        assert_eq!(response.headers()["content-encoding"], "gzip");

        let turns = Arc::new(AtomicUsize::new(0));
        let counter = turns.clone();
        tokio::spawn(async move {
            loop {
                counter.fetch_add(1, Ordering::Relaxed);
                tokio::task::yield_now().await;
            }
        });
        let compressed = response.into_body().collect().await.unwrap().to_bytes();
        assert!(turns.load(Ordering::Relaxed) >= compressed.len() / 8192, "{turns:?} for {}", compressed.len());
    }
}
