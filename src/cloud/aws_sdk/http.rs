//! The connections beneath every SDK client of one cloud: whom they trust, and how much they read.

use std::path::Path;

use anyhow::{Context, ensure};
use aws_config::BehaviorVersion;
use aws_config::provider_config::ProviderConfig;
use aws_smithy_async::rt::sleep::TokioSleep;
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use rustls::RootCertStore;

use crate::cloud::CloudError;
use crate::cloud::credential_files::Profile;
use crate::cloud::upstream::{BodyInTerm, note_request_id, require_in_time};
use crate::config::{CloudSettings, Environment, read_certificates};

/// For EC2 and Auto Scaling, whose pages list instances, and for a batch of SQS messages.
pub const MAX_REPLY_BYTES: usize = 64 << 20;
/// For a parameter, or a set of credentials.
const MAX_SMALL_REPLY_BYTES: usize = 1 << 20;

/// One pool of connections, with a limit on each reply.
#[derive(Clone, Debug)]
pub struct LimitedConnector {
    pool: SharedHttpConnector,
    max_reply_bytes: usize,
}

impl LimitedConnector {
    pub fn new(settings: &CloudSettings, environment: &Environment, profile: &Profile) -> anyhow::Result<Self> {
        let tls = TlsContext::builder().with_trust_store(trust_store(environment, profile)?).build();
        // Ends before the call's own deadline, which could not tell that nothing was sent.
        let timeouts = HttpConnectorSettings::builder().connect_timeout(settings.timeout / 3).build();
        let proxy = if environment.is_isolated() { ProxyConfig::disabled() } else { ProxyConfig::from_env() };
        let pool = Connector::builder()
            .connector_settings(timeouts)
            .sleep_impl(TokioSleep::new())
            .proxy_config(proxy)
            .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
            .tls_context(tls.context("cannot set up HTTPS")?)
            .build();
        Ok(Self { pool: SharedHttpConnector::new(pool), max_reply_bytes: MAX_REPLY_BYTES })
    }

    pub fn for_small_replies(&self) -> Self {
        Self { pool: self.pool.clone(), max_reply_bytes: MAX_SMALL_REPLY_BYTES }
    }
}

impl HttpConnector for LimitedConnector {
    fn call(&self, mut request: HttpRequest) -> HttpConnectorFuture {
        match require_in_time() {
            Ok(None) => {}
            Ok(Some(term)) => {
                *request.body_mut() = SdkBody::from_body_1_x(BodyInTerm { body: request.take_body(), term })
            }
            Err(late) => return HttpConnectorFuture::ready(Err(ConnectorError::other(late.into(), None))),
        }
        let limit = self.max_reply_bytes;
        let too_large = move || BoxError::from(CloudError::too_large(limit));
        let sent = self.pool.call(request);
        HttpConnectorFuture::new(async move {
            let mut response = sent.await?;
            if let Some(id) = response.headers().get("x-amzn-requestid") {
                note_request_id(id);
            }
            if response.body().content_length().is_some_and(|length| length > limit as u64) {
                return Err(ConnectorError::other(too_large(), None));
            }
            let body = Limited::new(response.take_body(), limit)
                .map_err(move |error| if error.is::<LengthLimitError>() { too_large() } else { error });
            *response.body_mut() = SdkBody::from_body_1_x(body);
            Ok(response)
        })
    }
}

pub fn client(connector: impl HttpConnector + 'static) -> SharedHttpClient {
    let connector = SharedHttpConnector::new(connector);
    http_client_fn(move |_, _| connector.clone())
}

/// Metadata services keep the SDK's own connections, with their short timeouts.
pub fn metadata_config() -> ProviderConfig {
    ProviderConfig::default().with_behavior_version(Some(BehaviorVersion::latest()))
}

/// As in AWS's own tools, a bundle takes the place of the system's authorities.
fn trust_store(environment: &Environment, profile: &Profile) -> anyhow::Result<TrustStore> {
    let read = |path: &str| read_bundle(&environment.expand_home(Path::new(path)));
    if let Some(path) = environment.get("AWS_CA_BUNDLE") {
        read(&path).context("AWS_CA_BUNDLE is unusable")
    } else if let Some(path) = profile.get("ca_bundle") {
        read(path).with_context(|| profile.error("ca_bundle", "is unusable"))
    } else {
        Ok(TrustStore::default())
    }
}

/// Leaves out the certificates that rustls cannot use. Large bundles often hold one, and the SDK
/// would panic on it.
fn read_bundle(path: &Path) -> anyhow::Result<TrustStore> {
    let mut certificates = read_certificates(path)?;
    certificates.retain(|certificate| RootCertStore::empty().add(certificate.clone()).is_ok());
    ensure!(!certificates.is_empty(), "{} holds no certificate that can be used", path.display());
    let mut store = TrustStore::empty();
    for certificate in certificates {
        let base64 = BASE64_STANDARD.encode(certificate);
        store.add_pem_certificate(format!("-----BEGIN CERTIFICATE-----\n{base64}\n-----END CERTIFICATE-----\n"));
    }
    Ok(store)
}
