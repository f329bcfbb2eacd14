//! The port on which other replicas pass their requests to this one.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use axum::Json;
use axum::body::Body;
use axum::http::Request;
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::capacity::NewestConnections;
use super::relay::{Relay, envelope, link};
use super::stack::Peer;
use super::{Server, Serving, accept, autoscalers};

const MAX_HANDSHAKES: usize = 64;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// How long a request waits here for this replica to become active, before it is declined.
const HOLD_LIMIT: Duration = Duration::from_millis(100);

pub struct ReplicaPort {
    pub relay: Arc<Relay>,
    pub server: Arc<Server>,
    pub serving: Arc<Serving>,
    /// Ends the links too. Until then the other replica closes its link, once the lease has moved.
    pub stop: CancellationToken,
    pub links: TaskTracker,
}

/// An address that is not this machine's own is taken to be translated to it.
pub fn bind_for_replicas(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let bound = super::bind(address).or_else(|error| match error.kind() {
        std::io::ErrorKind::AddrNotAvailable => super::bind((any, address.port()).into()),
        _ => Err(error),
    });
    bound.map_err(|error| anyhow!("cannot listen for replicas on {address}: {error}; choose another `replica.port`"))
}

impl ReplicaPort {
    pub async fn run(self: Arc<Self>, listener: TcpListener, tls: TlsAcceptor, workers: impl Iterator<Item = Handle>) {
        let mut handshakes = NewestConnections::new(MAX_HANDSHAKES);
        for worker in workers {
            let Some((stream, _)) = self.stop.run_until_cancelled(accept(&listener)).await else { return };
            handshakes.make_room().await;
            handshakes.push(worker.spawn(self.clone().admit(stream, tls.clone())));
        }
    }

    async fn admit(self: Arc<Self>, stream: std::net::TcpStream, tls: TlsAcceptor) {
        let Ok(stream) = TcpStream::from_std(stream) else { return };
        match tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
            Ok(Ok(stream)) => drop(self.links.spawn(self.clone().serve(stream))),
            // It may be a replica that has just started.
            _ => self.relay.lease_may_have_moved.notify_one(),
        }
    }

    async fn serve(self: Arc<Self>, stream: TlsStream<TcpStream>) {
        let service = service_fn(|request| self.clone().answer(request));
        // The other replica's own limits on connections bound the streams.
        let connection = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .auto_date_header(false)
            .max_concurrent_streams(u32::MAX)
            .initial_connection_window_size(link::CONNECTION_WINDOW)
            .initial_stream_window_size(link::REQUEST_WINDOW)
            .max_header_list_size(link::MAX_HEADER_BYTES)
            .max_pending_accept_reset_streams(link::MAX_ABANDONED_STREAMS)
            .max_local_error_reset_streams(None)
            .serve_connection(TokioIo::new(stream), service);
        self.stop.run_until_cancelled(connection).await;
    }

    /// An error resets the stream, which tells the other replica that the request may have begun.
    async fn answer(self: Arc<Self>, wrapped: Request<Incoming>) -> Result<Response, &'static str> {
        if wrapped.uri().path() == envelope::GREETING_PATH {
            return Ok(Json(self.relay.greeting.lock().clone()).into_response());
        }
        let Some((request, origin, waited)) = envelope::unwrap_request(wrapped.map(Body::new)) else {
            return Err("the request is not in an envelope");
        };
        let (head, body) = request.into_parts();
        let is_read = if origin.autoscaler.is_some() { autoscalers::is_read } else { self.server.stack.doors.is_read };
        let Some(pass) = self.relay.routes.find_pass(is_read(&head, None), HOLD_LIMIT).await else {
            return Ok(envelope::declined());
        };
        let request = Request::from_parts(head, body);
        let answer = async {
            match &origin.autoscaler {
                Some(name) => self.serving.answer_as(name, origin.peer, request, waited).await,
                None => {
                    let stack = self.server.stack.for_connection(Peer { address: origin.peer, is_past_limit: false });
                    let Ok(response) = stack.handle(request).await;
                    response
                }
            }
        };
        pass.run(answer).await.map(envelope::wrap_response).ok_or("this replica is no longer active")
    }
}
