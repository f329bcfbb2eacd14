//! The listeners, and the [`Stack`] of layers around the HTTP doors.
//!
//! Connections are limited in number, and one whose client stalls is closed.

mod autoscalers;
mod browsers;
mod capacity;
mod compression;
pub mod relay;
mod replica_port;
mod request_log;
mod revalidation;
mod stack;
pub mod tls;
mod workers;

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use arc_swap::ArcSwap;
use axum::body::Body;
use axum::http::Request;
use futures::future::Either;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::autoscalers::{AutoscalerPorts, PortPlan, Serving};
pub use self::browsers::{is_loopback_host, protect_page, protect_pages};
pub use self::capacity::connection_limit;
use self::capacity::{MAX_OVERFLOW, NewestConnections, OVERFLOW_TIMEOUT};
use self::relay::Relay;
pub use self::replica_port::{ReplicaPort, bind_for_replicas};
use self::stack::Peer;
pub use self::stack::{Doors, Stack, StackOptions};
use self::tls::Tls;
pub use self::workers::Workers;

const BACKLOG: u32 = 4096;
/// For a TLS handshake, for a request's headers, between requests, and for a reply that is not being read.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_HEAD_BYTES: usize = 128 * 1024;

pub fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub fn cannot_listen(address: SocketAddr, error: &std::io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("{address} is already in use; stop the program that has it, or choose another port with --listen")
        }
        _ => anyhow!("cannot listen on {address}: {error}; choose another address with --listen"),
    }
}

pub struct Server {
    pub stack: Stack,
    /// A connection keeps the certificate that it was opened with.
    pub tls: Option<ArcSwap<Tls>>,
    pub stop: CancellationToken,
    /// Holds the accepting task too.
    pub connections: TaskTracker,
    pub max_connections: usize,
    /// Present on a replica.
    pub relay: Option<Arc<Relay>>,
}

impl Server {
    /// Accepts until `stop`; each connection then finishes the request that it is serving.
    pub async fn run(self: Arc<Self>, listener: TcpListener, workers: impl Iterator<Item = Handle>) {
        let permits = Arc::new(Semaphore::new(self.max_connections));
        let mut overflow = NewestConnections::new(MAX_OVERFLOW);
        for worker in workers {
            let Some((stream, address)) = self.stop.run_until_cancelled(accept(&listener)).await else { return };
            let server = self.clone();
            if let Ok(permit) = permits.clone().try_acquire_owned() {
                let connection = async move {
                    server.open(stream, Peer { address, is_past_limit: false }).await;
                    drop(permit);
                };
                self.connections.spawn_on(connection, &worker);
            } else {
                overflow.make_room().await;
                overflow.push(self.connections.spawn(async move {
                    let connection = server.open(stream, Peer { address, is_past_limit: true });
                    let _ = tokio::time::timeout(OVERFLOW_TIMEOUT, connection).await;
                }));
            }
        }
    }

    async fn open(&self, stream: std::net::TcpStream, peer: Peer) {
        let Ok(stream) = TcpStream::from_std(stream) else { return };

        let Some(tls) = &self.tls else { return self.serve(stream, peer).await };
        let handshake = tokio::time::timeout(IDLE_TIMEOUT, tls.load().acceptor.accept(stream));
        if let Some(Ok(Ok(stream))) = self.stop.run_until_cancelled(handshake).await {
            self.serve(stream, peer).await;
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, peer: Peer) {
        let stack = self.stack.for_connection(peer);
        let service = service_fn(|request: Request<Incoming>| match &self.relay {
            None => Either::Left(stack.handle(request.map(Body::new))),
            // Boxed, to keep the future of every other request small.
            Some(relay) => Either::Right(Box::pin(stack.handle_as_replica(relay, request.map(Body::new)))),
        });
        let connection = http1::Builder::new()
            .keep_alive(!peer.is_past_limit)
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            // The buffer's limit alone lets a larger head through if one read completes it.
            .max_header_size(MAX_HEAD_BYTES)
            .max_buf_size(MAX_HEAD_BYTES)
            // Copying a small reply next to its headers is cheaper than a vectored write.
            .writev(false)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection);
        // A token of its own, since polling one takes its lock.
        let stop = self.stop.child_token();
        match stop.run_until_cancelled(connection.as_mut()).await {
            Some(Ok(())) => {}
            Some(Err(error)) => request_log::log_unparsed(peer.address, &error),
            None => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
    }
}

/// The stream is detached from this runtime, so that a worker's can take it over.
async fn accept(listener: &TcpListener) -> (std::net::TcpStream, SocketAddr) {
    loop {
        match listener.accept().await.and_then(|(stream, peer)| Ok((stream.into_std()?, peer))) {
            Ok((stream, peer)) => {
                let _ = stream.set_nodelay(true);
                // The kernel ends a connection whose client has stopped reading its reply.
                #[cfg(target_os = "linux")]
                let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(IDLE_TIMEOUT));
                return (stream, peer);
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
