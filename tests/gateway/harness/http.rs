//! A small HTTP client whose requests can be awaited or spawned.

use std::fmt::Debug;
use std::time::Duration;

use futures::future::BoxFuture;
use reqwest::header::HeaderMap;
use serde_json::Value;

/// Sends requests to one gateway. A path without a leading slash is under `/v1/clouds/{cloud}/`.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    cloud: String,
    token: Option<String>,
    client: reqwest::Client,
}

impl Api {
    pub fn new(url: String) -> Self {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            .timeout(Duration::from_secs(60));
        Self { url, cloud: "aws".into(), token: None, client: client.build().unwrap() }
    }

    pub fn on_cloud(&self, cloud: &str) -> Self {
        Self { cloud: cloud.into(), ..self.clone() }
    }

    /// Calls as a client that was declared with [`super::Setup::client`].
    pub fn as_client(&self, name: &str) -> Self {
        Self { token: Some(super::token_of(name)), ..self.clone() }
    }

    pub fn request(&self, method: &str, path: impl AsRef<str>) -> Request {
        let url = match path.as_ref() {
            path if path.starts_with('/') => format!("{}{path}", self.url),
            path => format!("{}/v1/clouds/{}/{path}", self.url, self.cloud),
        };
        let request = self.client.request(method.parse().unwrap(), url);
        Request(match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        })
    }

    pub fn get(&self, path: impl AsRef<str>) -> Request {
        self.request("GET", path)
    }

    pub fn delete(&self, path: impl AsRef<str>) -> Request {
        self.request("DELETE", path)
    }

    pub fn post(&self, path: impl AsRef<str>, body: Value) -> Request {
        self.request("POST", path).body(body.to_string())
    }

    pub fn put(&self, path: impl AsRef<str>, body: Value) -> Request {
        self.request("PUT", path).body(body.to_string())
    }
}

pub struct Request(reqwest::RequestBuilder);

impl Request {
    pub fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.header(name, value))
    }

    pub fn no_cache(self) -> Self {
        self.header("cache-control", "no-cache")
    }

    pub fn body(self, body: impl Into<reqwest::Body>) -> Self {
        Self(self.0.body(body))
    }

    /// Sends it now. Aborting the task drops the connection.
    pub fn spawn(self) -> tokio::task::JoinHandle<Reply> {
        tokio::spawn(self.into_future())
    }

    /// For requests whose connection may break.
    pub async fn try_send(self) -> reqwest::Result<Reply> {
        let response = self.0.send().await?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let sent = response.bytes().await?;
        let text = decoded(&headers, &sent);
        let json = serde_json::from_str(&text).unwrap_or_default();
        Ok(Reply { status, headers, sent_bytes: sent.len(), text, json })
    }
}

fn decoded(headers: &HeaderMap, body: &[u8]) -> String {
    if body.is_empty() || !headers.contains_key("content-encoding") {
        return String::from_utf8_lossy(body).into_owned();
    }
    std::io::read_to_string(flate2::read::GzDecoder::new(body)).unwrap()
}

impl IntoFuture for Request {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.try_send().await.unwrap() })
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// The size of the body before it was decompressed.
    pub sent_bytes: usize,
    pub text: String,
    /// Null when the body is not JSON.
    pub json: Value,
}

impl Reply {
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json.clone()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        self.expect(200)
    }

    /// Asserts that this is that problem, and returns its `detail`.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> String {
        assert_eq!((self.status, self.json["code"].as_str()), (status, Some(code)), "{}", self.text);
        assert_eq!(self.header("content-type"), "application/problem+json");
        self.json["detail"].as_str().unwrap().to_owned()
    }

    /// Empty when absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn is_stale(&self) -> bool {
        self.header("cache-status").contains("ttl=-")
    }
}

/// Waits for something that background work will bring about. Never use it to arrange a race: use a gate.
pub async fn eventually<T: Debug>(mut look: impl AsyncFnMut() -> T, holds: impl Fn(&T) -> bool) -> T {
    let deadline = tokio::time::Instant::now() + Duration::from_secs(60);
    loop {
        let seen = look().await;
        if holds(&seen) {
            return seen;
        }
        assert!(tokio::time::Instant::now() < deadline, "never came true; last saw {seen:?}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
