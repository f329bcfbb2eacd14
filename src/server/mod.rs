//! The listener. Connections are limited in number, and a client that stalls loses its own.

mod capacity;
mod guard;
pub mod tls;

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::capacity::connection_limit;
use self::capacity::{MAX_BEING_REFUSED, REFUSAL_TIMEOUT, refusal};
pub use self::guard::Guard;

const BACKLOG: u32 = 4096;
/// For a TLS handshake, for a request's headers, between requests, and for a reply that is not being read.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_HEAD_BYTES: usize = 128 * 1024;

pub fn bind(address: SocketAddr) -> Result<TcpListener, String> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().map_err(|error| cannot_listen(address, &error))
}

pub fn cannot_listen(address: SocketAddr, error: &std::io::Error) -> String {
    match error.kind() {
        ErrorKind::AddrInUse => {
            format!("{address} is already in use; stop the program that has it, or choose another port with --listen")
        }
        _ => format!("cannot listen on {address}: {error}; choose another address with --listen"),
    }
}

pub struct Server {
    pub guard: Guard,
    pub tls: Option<TlsAcceptor>,
    pub stop: CancellationToken,
    /// Holds the accepting task too.
    pub connections: TaskTracker,
    pub max_connections: usize,
}

impl Server {
    /// Accepts until `stop`; each connection then finishes the request that it is serving.
    pub async fn run(self: Arc<Self>, listener: TcpListener) {
        while let Some(accepted) = self.stop.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, _)) => match self.connections.len().saturating_sub(self.max_connections) {
                    0 => drop(self.connections.spawn(self.clone().open(stream, true))),
                    1..=MAX_BEING_REFUSED => {
                        self.connections.spawn(tokio::time::timeout(REFUSAL_TIMEOUT, self.clone().open(stream, false)));
                    }
                    _ => drop(stream),
                },
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn open(self: Arc<Self>, stream: TcpStream, has_room: bool) {
        let _ = stream.set_nodelay(true);
        // The kernel ends a connection whose client has stopped reading its reply.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(IDLE_TIMEOUT));

        match &self.tls {
            None => self.serve(stream, has_room).await,
            Some(tls) => {
                let handshake = tokio::time::timeout(IDLE_TIMEOUT, tls.accept(stream));
                if let Some(Ok(Ok(stream))) = self.stop.run_until_cancelled(handshake).await {
                    self.serve(stream, has_room).await;
                }
            }
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, has_room: bool) {
        let answer = |request| async move { if has_room { self.guard.handle(request).await } else { Ok(refusal()) } };
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service_fn(answer));
        let mut connection = pin!(connection);
        if self.stop.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
