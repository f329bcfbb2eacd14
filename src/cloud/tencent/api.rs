//! Signed calls to Tencent Cloud's API, each through the budget. A read may be repeated; a write never is.

use std::sync::Arc;

use reqwest::{Method, Url};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::credentials::Credentials;
use super::error::{self, Answer};
use super::signer;
use crate::clock::Clock;
use crate::cloud::wire::{Renewable, Transport, host_of, secret_header};
use crate::cloud::{Action, CallOptions, Clearance, CloudError, Connection, Kind, Upstream};

#[derive(Clone, Copy)]
pub struct Operation {
    service: &'static str,
    version: &'static str,
    action: &'static str,
}

impl Operation {
    pub const fn auto_scaling(action: &'static str) -> Self {
        Self { service: "as", version: "2018-04-19", action }
    }

    pub const fn cvm(action: &'static str) -> Self {
        Self { service: "cvm", version: "2017-03-12", action }
    }

    pub const fn sts(action: &'static str) -> Self {
        Self { service: "sts", version: "2018-08-13", action }
    }

    pub const fn vpc(action: &'static str) -> Self {
        Self { service: "vpc", version: "2017-03-12", action }
    }
}

pub struct Api {
    transport: Transport,
    credentials: Renewable<Credentials>,
    region: String,
    endpoint: Option<String>,
    upstream: Arc<Upstream>,
    clock: Clock,
}

impl Api {
    pub fn new(connection: &Connection) -> Result<Self, String> {
        let Connection { settings, environment, clock, upstream, region, .. } = connection.clone();
        Ok(Self {
            region,
            endpoint: settings.endpoint.clone(),
            credentials: Renewable::new(clock.clone(), move || Credentials::load(&settings, &environment))?,
            transport: Transport::new(connection)?,
            upstream,
            clock,
        })
    }

    pub async fn read<T: DeserializeOwned>(
        &self,
        operation: Operation,
        request: &Value,
        options: CallOptions,
    ) -> Result<T, CloudError> {
        let action = Action::new(operation.action);
        Ok(self.upstream.read(&action, options, || self.call(operation, request)).await?.body)
    }

    pub async fn write<T: DeserializeOwned>(
        &self,
        operation: Operation,
        request: &Value,
        clearance: Clearance<'_>,
    ) -> Result<Answer<T>, CloudError> {
        self.upstream.write(&Action::new(operation.action), clearance, self.call(operation, request)).await
    }

    /// One attempt; the caller holds the budget.
    pub async fn call<T: DeserializeOwned>(
        &self,
        operation: Operation,
        request: &Value,
    ) -> Result<Answer<T>, CloudError> {
        let Operation { service, version, action } = operation;
        let url = self.endpoint.clone().unwrap_or_else(|| public_endpoint(service, &self.region));
        let url = Url::parse(&url).map_err(|error| CloudError::new(Kind::Rejected, format!("{url}: {error}")))?;
        let credentials = self.credentials.renewed().await;
        let now = self.clock.now();
        let (host, body) = (host_of(&url), request.to_string());
        let authorization = signer::authorization(&credentials, service, &host, now, body.as_bytes());
        let mut request = (self.transport.request(Method::POST, url))
            .header("host", host)
            .header("content-type", signer::CONTENT_TYPE)
            .header("authorization", secret_header(&authorization)?)
            .header("x-tc-action", action)
            .header("x-tc-version", version)
            .header("x-tc-region", &self.region)
            .header("x-tc-timestamp", now.timestamp())
            .header("x-tc-language", "en-US");
        if let Some(token) = &credentials.token {
            request = request.header("x-tc-token", secret_header(token.expose_secret())?);
        }
        error::open(&self.transport.send(request.body(body)).await?)
    }
}

/// The finance regions are cut off from the shared host.
fn public_endpoint(service: &str, region: &str) -> String {
    if region.ends_with("-fsi") {
        format!("https://{service}.{region}.tencentcloudapi.com")
    } else {
        format!("https://{service}.tencentcloudapi.com")
    }
}

#[cfg(test)]
mod tests {
    use super::public_endpoint;

    #[test]
    fn finance_regions_have_hosts_of_their_own() {
        assert_eq!(public_endpoint("cvm", "ap-guangzhou"), "https://cvm.tencentcloudapi.com");
        assert_eq!(public_endpoint("as", "ap-shanghai-fsi"), "https://as.ap-shanghai-fsi.tencentcloudapi.com");
    }
}
