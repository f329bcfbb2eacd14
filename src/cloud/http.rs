//! HTTP for the clouds that have no SDK.
//!
//! A request is sent once at most, and an error tells whether it may have arrived.

use std::time::Duration;

use anyhow::Context;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Body, Client, Method, RequestBuilder, Url};
use serde::de::DeserializeOwned;

use crate::cloud::error::with_causes;
use crate::cloud::upstream::{BodyInTerm, require_in_time};
use crate::cloud::{CloudError, Connection, Kind};

const MAX_REPLY_BYTES: usize = 16 << 20;
/// Shorter than a load balancer's, so that a write is seldom sent on a connection that is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_IDLE_CONNECTIONS: usize = 32;

pub struct Transport(Client);

impl Transport {
    pub fn new(Connection { settings, environment, .. }: &Connection) -> anyhow::Result<Self> {
        let mut builder = Client::builder()
            .user_agent(concat!("fleetgate/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // Ends before the call's own deadline, which could not tell that nothing was sent.
            .connect_timeout(settings.timeout / 3)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS);
        let endpoint = settings.endpoint.as_deref().and_then(|endpoint| Url::parse(endpoint).ok());
        if environment.is_isolated() || endpoint.as_ref().is_some_and(is_loopback) {
            builder = builder.no_proxy();
        }
        if endpoint.is_some_and(|endpoint| endpoint.scheme() == "http") {
            // Plain HTTP must work on a machine that has no root certificates.
            builder = builder.tls_certs_only([]);
        }
        builder.build().map(Self).context("cannot set up HTTPS")
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.0.request(method, url)
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response, CloudError> {
        let mut request = request.build().map_err(classify)?;
        if let Some(term) = require_in_time()? {
            *request.body_mut() = request.body_mut().take().map(|body| Body::wrap(BodyInTerm { body, term }));
        }
        let mut response = self.0.execute(request).await.map_err(classify)?;
        let status = response.status().as_u16();
        let unreadable = |why: &str| CloudError { status: Some(status), ..CloudError::unreadable(why) };
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| unreadable(&with_causes(&error)))? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(CloudError { status: Some(status), ..CloudError::too_large(MAX_REPLY_BYTES) });
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Response { status, headers: std::mem::take(response.headers_mut()), body })
    }
}

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Response {
    /// An empty header counts as absent.
    pub fn header(&self, name: &str) -> Option<String> {
        let value = self.headers.get(name)?.to_str().ok()?.trim();
        (!value.is_empty()).then(|| value.to_owned())
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, CloudError> {
        serde_json::from_slice(&self.body)
            .map_err(|error| CloudError { status: Some(self.status), ..CloudError::unreadable(error) })
    }
}

fn classify(error: reqwest::Error) -> CloudError {
    let kind = if error.is_builder() {
        Kind::Rejected
    } else if error.is_connect() {
        Kind::Unreachable
    } else {
        Kind::Unavailable
    };
    CloudError::new(kind, with_causes(&error))
}

/// The `Host` header of a request to `url`, which both clouds sign.
pub fn host_of(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

/// A header that the HTTP libraries leave out of their logs.
pub fn secret_header(value: &str) -> Result<HeaderValue, CloudError> {
    let mut header = HeaderValue::from_str(value)
        .map_err(|_| CloudError::new(Kind::Denied, "the credentials hold a character that HTTP cannot carry"))?;
    header.set_sensitive(true);
    Ok(header)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpSocket;

    use super::*;
    use crate::clock::Clock;
    use crate::config::{Environment, Settings};

    #[tokio::test]
    async fn only_a_connection_that_was_never_made_proves_that_nothing_was_sent() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let text = format!("[clouds.c]\nprovider = \"tencent\"\nregion = \"r\"\nendpoint = {url:?}");
        let settings = Arc::new(Settings::parse(&text, "test").unwrap().clouds.remove("c").unwrap());
        let connection = Connection::open(settings, Environment::isolated([("", ""); 0]), Clock::default()).await;
        let transport = Transport::new(&connection.unwrap()).unwrap();
        let failure = async || transport.send(transport.request(Method::DELETE, url.parse().unwrap())).await.err();
        assert_eq!(failure().await.unwrap().kind, Kind::Unreachable);

        let listener = socket.listen(1).unwrap();
        for reply in ["", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n{}"] {
            let hang_up = async {
                let (mut stream, _) = listener.accept().await.unwrap();
                assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
                stream.write_all(reply.as_bytes()).await.unwrap();
            };
            assert_eq!(tokio::join!(failure(), hang_up).0.unwrap().kind, Kind::Unavailable);
        }
    }
}
