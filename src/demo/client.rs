//! A sample client. It uses the public REST API, like any other.

use std::time::Duration;

use anyhow::Context;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tokio::time::{Interval, MissedTickBehavior};

pub struct Client {
    http: reqwest::Client,
    clouds: String,
    token: String,
    user_agent: String,
}

pub fn http() -> anyhow::Result<reqwest::Client> {
    // Plain HTTP needs no certificate authorities, and a bare container has none to load.
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(20));
    builder.build().context("cannot make the demo's HTTP client")
}

impl Client {
    pub fn new(http: &reqwest::Client, gateway: &str, name: &str, token: String) -> Self {
        let user_agent = format!("sample-{name}/1.0");
        Self { http: http.clone(), clouds: format!("{gateway}/v1/clouds"), token, user_agent }
    }

    pub async fn get(&self, path: &str) -> Option<Value> {
        send(self.request(Method::GET, path), path).await
    }

    pub async fn get_uncached(&self, path: &str) -> Option<Value> {
        send(self.request(Method::GET, path).header("cache-control", "no-cache"), path).await
    }

    /// The items of a list; none if the request fails.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let Some(mut list) = self.get(path).await else { return Vec::new() };
        list["items"].as_array_mut().map(std::mem::take).unwrap_or_default()
    }

    pub async fn post(&self, path: &str, body: Value) -> Option<Value> {
        send(self.request(Method::POST, path).json(&body), path).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Option<Value> {
        send(self.request(Method::PUT, path).json(&body), path).await
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}/{path}", self.clouds));
        request.bearer_auth(&self.token).header("user-agent", &self.user_agent)
    }
}

/// Visitors may freeze or resize what the samples use, so an error is normal and ends only that
/// step.
async fn send(request: RequestBuilder, path: &str) -> Option<Value> {
    let reply = async { request.send().await?.error_for_status()?.json().await };
    reply.await.inspect_err(|error| tracing::debug!(?path, ?error, "a sample request failed")).ok()
}

/// Rounds never overlap and missed ones are not made up, which bounds the traffic.
pub fn rounds(period: Duration) -> Interval {
    let mut interval = tokio::time::interval(period);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}
