//! One HTTP/2 connection of an autoscaler.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::serving::Serving;
use crate::api::autoscaler::Door;
use crate::error::{Code, Error};

const MAX_CALLS: u32 = 256;
/// Between pings. A connection whose peer has vanished without closing it is then dropped.
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// For a call that was on its way when the peer was told of the close, and again for the last reply to
/// leave. A silent peer never confirms the close.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

pub enum Identity {
    Autoscaler(Arc<Door>),
    /// Every call gets this error.
    Refused(Error),
}

struct Connection {
    peer: SocketAddr,
    identity: Identity,
    serving: Arc<Serving>,
    /// Its certificate may have been revoked, so a peer that ignores the close gets nothing more.
    is_closed: AtomicBool,
}

/// On `close`, the calls that have begun are finished, and the peer is told to send later ones elsewhere.
pub async fn serve(
    stream: impl Stream,
    peer: SocketAddr,
    identity: Identity,
    serving: Arc<Serving>,
    close: CancellationToken,
) {
    let calls = TaskTracker::new();
    let connection = Arc::new(Connection { peer, identity, serving, is_closed: false.into() });
    let service = service_fn(|request| calls.track_future(connection.clone().handle(request)));
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).max_concurrent_streams(MAX_CALLS).keep_alive_interval(PING_INTERVAL);
    let mut running = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if close.run_until_cancelled(running.as_mut()).await.is_some() {
        return;
    }
    running.as_mut().graceful_shutdown();
    calls.close();
    let answered = async {
        tokio::time::sleep(CLOSE_TIMEOUT).await;
        connection.is_closed.store(true, Ordering::Relaxed);
        calls.wait().await;
        tokio::time::sleep(CLOSE_TIMEOUT).await;
    };
    tokio::select! {
        _ = running => {}
        () = answered => {}
    }
}

impl Connection {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let is_closed = self.is_closed.load(Ordering::Relaxed);
        let closing = is_closed.then(|| Error::new(Code::Overloaded, "this connection is closing; connect again"));
        let door = match &self.identity {
            Identity::Refused(error) => Err(error),
            Identity::Autoscaler(door) => closing.as_ref().map_or(Ok(&**door), Err),
        };
        Ok(self.serving.take(door, self.peer, request.map(Body::new)).await)
    }
}
