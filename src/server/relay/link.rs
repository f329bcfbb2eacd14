//! One HTTP/2 connection from a replica to another, which all its requests share.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::body::Body;
use axum::http::{Request, Response};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::Keys;
use super::envelope::{self, Greeting};
use crate::config::ReplicaSettings;

/// Thousands of streams can each fill their own window before any holds up another.
pub const CONNECTION_WINDOW: u32 = i32::MAX as u32;
pub const REQUEST_WINDOW: u32 = 64 * 1024;
const RESPONSE_WINDOW: u32 = 128 * 1024;
/// Well above any head that a listener accepts, so that no request can break the link.
pub const MAX_HEADER_BYTES: u32 = 1 << 20;
/// HTTP/2 takes many abandoned streams for an attack. Here they are many clients', who share the link.
pub const MAX_ABANDONED_STREAMS: usize = 1 << 20;
const MAX_GREETING_BYTES: usize = 4096;

/// The connection closes when its clones are gone and its replies have been read.
#[derive(Clone)]
pub struct Link {
    sender: SendRequest<Body>,
    closed: CancellationToken,
}

pub enum Sent {
    Answered(Response<Body>),
    /// Nothing of it was done.
    Declined,
    /// It may have taken effect.
    Lost,
}

impl Link {
    pub async fn open(
        keys: &Keys,
        id: &str,
        address: SocketAddr,
        settings: &ReplicaSettings,
    ) -> anyhow::Result<(Self, Greeting)> {
        let timeout = settings.greeting_timeout();
        let open = async {
            let link = Self::connect(keys, id, address, settings).await?;
            // Only a reply shows that the other end has accepted this one's key.
            let reply = link.sender.clone().send_request(envelope::greeting_request()?).await;
            let reply = reply.context("it does not know this replica yet")?;
            let greeting = axum::body::to_bytes(Body::new(reply.into_body()), MAX_GREETING_BYTES).await?;
            Ok((link, serde_json::from_slice(&greeting)?))
        };
        tokio::time::timeout(timeout, open).await.unwrap_or_else(|_| Err(anyhow!("no reply in {timeout:?}")))
    }

    async fn connect(keys: &Keys, id: &str, address: SocketAddr, settings: &ReplicaSettings) -> anyhow::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let stream = keys.connector(id)?.connect(address.ip().into(), stream).await;
        let stream = stream.context("something else answers there")?;
        let (sender, connection) = Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(settings.heartbeat_interval())
            .keep_alive_timeout(settings.validity())
            .keep_alive_while_idle(true)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_stream_window_size(RESPONSE_WINDOW)
            .max_header_list_size(MAX_HEADER_BYTES)
            .max_concurrent_reset_streams(MAX_ABANDONED_STREAMS)
            .max_local_error_reset_streams(None)
            .reset_stream_duration(Duration::from_secs(10))
            .handshake(TokioIo::new(stream))
            .await?;
        let closed = CancellationToken::new();
        let on_close = closed.clone().drop_guard();
        tokio::spawn(async move {
            let _ = connection.await;
            drop(on_close);
        });
        Ok(Self { sender, closed })
    }

    pub fn is_open(&self) -> bool {
        !self.sender.is_closed()
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    pub async fn send(mut self, wrapped: Request<Body>) -> Sent {
        match self.sender.try_send_request(wrapped).await {
            Ok(reply) => envelope::unwrap_response(reply.map(Body::new)).map_or(Sent::Declined, Sent::Answered),
            Err(unsent) if unsent.message().is_some() => Sent::Declined,
            Err(_) => Sent::Lost,
        }
    }
}
