//! The AWS SDK's clients for one account and region, with their credentials and connections.
//!
//! The SDK's own retries are off, because they multiply calls and repeat writes.

mod credentials;
mod error;
mod http;
mod identity;
mod profiles;
mod verbatim;
mod whole_response;

use std::sync::Arc;

use anyhow::{Context, ensure};
use aws_config::identity::IdentityCache;
use aws_config::imds::region::ImdsRegionProvider;
use aws_config::retry::RetryConfig;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;

use self::credentials::{CredentialCache, Issuer, Selection};
pub use self::error::{classify, kind_of};
use self::http::LimitedConnector;
pub use self::http::MAX_REPLY_BYTES;
use self::profiles::DEFAULT_PROFILE;
pub use self::verbatim::Verbatim;
use self::whole_response::WholeResponse;
pub use self::whole_response::parse_response;
use crate::clock::Clock;
use crate::cloud::{CallOptions, CloudError, Identity, Upstream};
use crate::config::{CloudSettings, Environment};
use crate::text::quoted;

#[derive(Clone)]
pub struct Sdk {
    pub region: String,
    pub ec2: aws_sdk_ec2::Client,
    pub autoscaling: aws_sdk_autoscaling::Client,
    pub ssm: aws_sdk_ssm::Client,
    pub sqs: aws_sdk_sqs::Client,
    /// Present where the proxy is on.
    pub verbatim_ec2: Option<Verbatim>,
    sts: aws_sdk_sts::Client,
    credentials: CredentialCache,
}

impl Sdk {
    pub async fn load(
        settings: &Arc<CloudSettings>,
        environment: &Environment,
        clock: &Clock,
        upstream: &Arc<Upstream>,
    ) -> anyhow::Result<Self> {
        let selection = Selection::read(settings, environment)?;
        let chain = selection.chain(clock)?;
        let region = region(settings, environment, &selection).await?;
        let connector = LimitedConnector::new(settings, environment, &selection.profile)?;
        let unsigned = unsigned_config(settings, environment, &selection, &region, &connector).await;

        let mut verbatim_ec2 = None;
        if settings.proxy.is_some() {
            verbatim_ec2 = Some(Verbatim::to_ec2(&unsigned, connector.clone()).await?);
        }
        let issuer = Issuer::new(settings, &unsigned, connector.for_small_replies(), upstream);
        issuer.check_set_up(&chain.current()).await?;
        let credentials = CredentialCache::new(chain, issuer, clock.clone(), settings.timeout);

        let provider = SharedCredentialsProvider::new(credentials.clone());
        // The two differ only in how large a reply may be.
        let small = unsigned.into_builder().credentials_provider(provider).build();
        let large = small.to_builder().http_client(http::client(connector)).build();
        let ec2 = aws_sdk_ec2::config::Builder::from(&large).interceptor(WholeResponse);
        let autoscaling = aws_sdk_autoscaling::config::Builder::from(&large).interceptor(WholeResponse);
        let sqs = aws_sdk_sqs::config::Builder::from(&large).interceptor(WholeResponse);
        let ssm = aws_sdk_ssm::config::Builder::from(&small).interceptor(WholeResponse);
        let sts = aws_sdk_sts::config::Builder::from(&small).interceptor(WholeResponse);
        Ok(Self {
            region,
            ec2: aws_sdk_ec2::Client::from_conf(ec2.build()),
            autoscaling: aws_sdk_autoscaling::Client::from_conf(autoscaling.build()),
            ssm: aws_sdk_ssm::Client::from_conf(ssm.build()),
            sqs: aws_sdk_sqs::Client::from_conf(sqs.build()),
            verbatim_ec2,
            sts: aws_sdk_sts::Client::from_conf(sts.build()),
            credentials,
        })
    }

    /// The account that an access key belongs to.
    pub async fn account_of_key(
        &self,
        upstream: &Upstream,
        key: &str,
        options: CallOptions,
    ) -> Result<String, CloudError> {
        identity::account_of_key(upstream, &self.sts, key, options).await
    }

    /// `None` until STS has named it. Makes no call.
    pub fn confirmed_account(&self) -> Option<&str> {
        self.credentials.pinned_account()
    }

    /// Also ties the credentials to this account. See [`CredentialCache::pin_account`].
    pub(super) async fn identity(&self, upstream: &Upstream, options: CallOptions) -> Result<Identity, CloudError> {
        let identity = identity::caller_identity(upstream, &self.sts, options).await?;
        self.credentials.pin_account(&identity.account);
        Ok(identity)
    }
}

/// The settings, the environment, the profile, then the instance that the gateway runs on.
async fn region(settings: &CloudSettings, environment: &Environment, selection: &Selection) -> anyhow::Result<String> {
    let mut region = settings
        .region
        .clone()
        .or_else(|| environment.get("AWS_REGION"))
        .or_else(|| environment.get("AWS_DEFAULT_REGION"))
        .or_else(|| selection.region());
    if region.is_none() && !environment.is_isolated() {
        let instance = ImdsRegionProvider::builder().configure(&http::metadata_config()).build();
        region = instance.region().await.map(|region| region.to_string());
    }
    let region = region.context("no region is set; set `region` in the settings, or AWS_REGION")?;
    let is_plain = region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    ensure!(is_plain, "{} is not an AWS region; write it like \"us-east-1\"", quoted(&region));
    Ok(region)
}

/// The SDK still reads the environment and the profile for all else, such as endpoints and FIPS.
async fn unsigned_config(
    settings: &CloudSettings,
    environment: &Environment,
    selection: &Selection,
    region: &str,
    connector: &LimitedConnector,
) -> SdkConfig {
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .profile_files(selection.excerpt().files())
        .profile_name(DEFAULT_PROFILE)
        .region(Region::new(region.to_owned()))
        .no_credentials()
        .identity_cache(IdentityCache::no_cache())
        .http_client(http::client(connector.for_small_replies()))
        .retry_config(RetryConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
    // Set here, it also outranks AWS_ENDPOINT_URL_EC2, which may well point at this very gateway.
    if let Some(endpoint) = &settings.endpoint {
        loader = loader.endpoint_url(endpoint);
    }
    if environment.is_isolated() {
        loader = loader.empty_test_environment();
    }
    loader.load().await
}
