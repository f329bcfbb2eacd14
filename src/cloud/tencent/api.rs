//! Signed calls to Tencent Cloud, through the budget. A read may be retried; a write never is.

use std::sync::Arc;

use reqwest::{Method, Url};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::credentials::Credentials;
use super::envelope::{self, Success};
use super::signer;
use crate::clock::Clock;
use crate::cloud::credential_files::Reloading;
use crate::cloud::http::{Transport, host_of, secret_header};
use crate::cloud::upstream::note_request_id;
use crate::cloud::{Action, CallOptions, CloudError, Connection, Kind, Upstream, WriteConditions};

/// An action, with the service and the version of the API that it belongs to.
#[derive(Clone, Copy)]
pub struct ApiAction {
    service: &'static str,
    version: &'static str,
    name: &'static str,
}

impl ApiAction {
    pub const fn auto_scaling(name: &'static str) -> Self {
        Self { service: "as", version: "2018-04-19", name }
    }

    pub const fn cvm(name: &'static str) -> Self {
        Self { service: "cvm", version: "2017-03-12", name }
    }

    pub const fn sts(name: &'static str) -> Self {
        Self { service: "sts", version: "2018-08-13", name }
    }

    pub const fn vpc(name: &'static str) -> Self {
        Self { service: "vpc", version: "2017-03-12", name }
    }
}

pub struct Api {
    transport: Transport,
    credentials: Reloading<Credentials>,
    region: String,
    endpoint: Option<String>,
    upstream: Arc<Upstream>,
    clock: Clock,
}

impl Api {
    pub fn new(connection: &Connection) -> anyhow::Result<Self> {
        let Connection { settings, environment, clock, upstream, region, .. } = connection.clone();
        Ok(Self {
            region,
            endpoint: settings.endpoint.clone(),
            credentials: Reloading::new(clock.clone(), move || Credentials::load(&settings, &environment))?,
            transport: Transport::new(connection)?,
            upstream,
            clock,
        })
    }

    pub async fn read<T: DeserializeOwned>(
        &self,
        action: ApiAction,
        request: &Value,
        options: CallOptions,
    ) -> Result<T, CloudError> {
        let success = self.upstream.read(&Action::new(action.name), options, || self.call(action, request)).await?;
        Ok(success.body)
    }

    pub async fn write<T: DeserializeOwned>(
        &self,
        action: ApiAction,
        request: &Value,
        conditions: WriteConditions<'_>,
    ) -> Result<Success<T>, CloudError> {
        self.upstream.write(&Action::new(action.name), conditions, self.call(action, request)).await
    }

    /// One attempt, which the caller makes through `Upstream`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        action: ApiAction,
        request: &Value,
    ) -> Result<Success<T>, CloudError> {
        let ApiAction { service, version, name } = action;
        let url = self.endpoint.clone().unwrap_or_else(|| public_endpoint(service, &self.region));
        let url = Url::parse(&url).map_err(|error| CloudError::new(Kind::Rejected, format!("{url}: {error}")))?;
        let credentials = self.credentials.latest().await;
        let now = self.clock.now();
        let host = host_of(&url);
        let body = request.to_string();
        let authorization = signer::authorization(&credentials, service, &host, now, body.as_bytes());
        let mut request = self
            .transport
            .request(Method::POST, url)
            .header("host", host)
            .header("content-type", signer::CONTENT_TYPE)
            .header("authorization", secret_header(&authorization)?)
            .header("x-tc-action", name)
            .header("x-tc-version", version)
            .header("x-tc-region", &self.region)
            .header("x-tc-timestamp", now.timestamp())
            .header("x-tc-language", "en-US");
        if let Some(token) = &credentials.token {
            request = request.header("x-tc-token", secret_header(token.expose_secret())?);
        }
        let success = envelope::open(&self.transport.send(request.body(body)).await?)?;
        note_request_id(&success.request_id);
        Ok(success)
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
