//! Sends a request that someone else has signed, over the SDK's connections and to its endpoint.
//! Nothing here has the gateway's credentials.

use std::sync::{Arc, OnceLock};

use anyhow::Context;
use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{Request, Response};

use super::error::{classified_cause, without_reply};
use super::http::{self, LimitedConnector};
use crate::cloud::{CloudError, Kind};

#[derive(Clone)]
pub struct Verbatim {
    connector: LimitedConnector,
    /// Without a final slash.
    endpoint: String,
}

impl Verbatim {
    /// The endpoint depends on the settings, the environment and the profile, and only the SDK knows
    /// how. So it is asked to make a call, which a connector notes and never sends.
    pub(super) async fn to_ec2(config: &SdkConfig, connector: LimitedConnector) -> anyhow::Result<Self> {
        let noted = NoteUri::default();
        let config = aws_sdk_ec2::config::Builder::from(config)
            .credentials_provider(Credentials::new("unused", "unused", None, None, "unused"))
            .http_client(http::client(noted.clone()));
        let _ = aws_sdk_ec2::Client::from_conf(config.build()).describe_regions().send().await;
        let endpoint = noted.0.get().context("the SDK finds no endpoint for EC2; check the region")?;
        Ok(Self { connector, endpoint: endpoint.trim_end_matches('/').to_owned() })
    }

    /// Of the request's URI only the query is used. Its `Host` header stays, and decides nothing.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, CloudError> {
        let unsendable =
            |cause: String| CloudError::new(Kind::Rejected, format!("the request cannot be sent: {cause}"));
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        let mut request = HttpRequest::try_from(request.map(SdkBody::from)).map_err(|it| unsendable(it.to_string()))?;
        request.set_uri(format!("{}/{query}", self.endpoint)).map_err(|it| unsendable(it.to_string()))?;

        let lost =
            |error: &(dyn std::error::Error + 'static)| classified_cause(error).unwrap_or_else(|| without_reply(error));
        let response = self.connector.call(request).await.map_err(|error| lost(&error))?;
        let (head, body) = response.try_into_http1x().map_err(CloudError::unreadable)?.into_parts();
        let body = body.collect().await.map_err(|error| lost(&*error))?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}

#[derive(Clone, Debug, Default)]
struct NoteUri(Arc<OnceLock<String>>);

impl HttpConnector for NoteUri {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        self.0.get_or_init(|| request.uri().to_owned());
        HttpConnectorFuture::ready(Err(ConnectorError::user("not sent".into())))
    }
}
