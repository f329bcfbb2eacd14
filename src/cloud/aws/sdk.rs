//! SDK clients for one account and region, with the SDK's own retries off: they multiply calls and repeat writes.

use std::sync::Arc;

use aws_config::identity::IdentityCache;
use aws_config::imds::region::ImdsRegionProvider;
use aws_config::retry::RetryConfig;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;

use super::credentials::{CredentialCache, Issuer, Selection};
use super::http::{self, LimitedConnector};
use super::profiles::DEFAULT_PROFILE;
use super::whole_reply::WholeReply;
use crate::clock::Clock;
use crate::cloud::Upstream;
use crate::config::{CloudSettings, Environment};
use crate::text::quoted;

#[derive(Clone)]
pub struct Sdk {
    pub region: String,
    pub ec2: aws_sdk_ec2::Client,
    pub autoscaling: aws_sdk_autoscaling::Client,
    pub ssm: aws_sdk_ssm::Client,
    pub(super) sts: aws_sdk_sts::Client,
    pub(super) credentials: CredentialCache,
}

impl Sdk {
    pub async fn load(
        settings: &Arc<CloudSettings>,
        environment: &Environment,
        clock: &Clock,
        upstream: &Arc<Upstream>,
    ) -> Result<Self, String> {
        let selection = Selection::read(settings, environment)?;
        let source = selection.source(clock)?;
        let region = region(settings, environment, &selection).await?;
        let connector = LimitedConnector::new(settings, environment, &selection.profile)?;
        let unsigned = unsigned_config(settings, environment, &selection, &region, &connector).await;

        let issuer = Issuer::new(settings, &unsigned, connector.for_small_replies(), upstream);
        issuer.check_set_up(&source.current()).await?;
        let credentials = CredentialCache::new(source, issuer, clock.clone(), settings.timeout);

        let provider = SharedCredentialsProvider::new(credentials.clone());
        let small = unsigned.into_builder().credentials_provider(provider).build();
        let large = small.to_builder().http_client(http::client(connector)).build();
        let ec2 = aws_sdk_ec2::config::Builder::from(&large).interceptor(WholeReply);
        let autoscaling = aws_sdk_autoscaling::config::Builder::from(&large).interceptor(WholeReply);
        let ssm = aws_sdk_ssm::config::Builder::from(&small).interceptor(WholeReply);
        let sts = aws_sdk_sts::config::Builder::from(&small).interceptor(WholeReply);
        Ok(Self {
            region,
            ec2: aws_sdk_ec2::Client::from_conf(ec2.build()),
            autoscaling: aws_sdk_autoscaling::Client::from_conf(autoscaling.build()),
            ssm: aws_sdk_ssm::Client::from_conf(ssm.build()),
            sts: aws_sdk_sts::Client::from_conf(sts.build()),
            credentials,
        })
    }
}

/// The settings, the environment, the profile, then the instance that the gateway runs on.
async fn region(settings: &CloudSettings, environment: &Environment, selection: &Selection) -> Result<String, String> {
    let mut region = (settings.region.clone())
        .or_else(|| environment.get("AWS_REGION"))
        .or_else(|| environment.get("AWS_DEFAULT_REGION"))
        .or_else(|| selection.region());
    if region.is_none() && !environment.is_isolated() {
        let instance = ImdsRegionProvider::builder().configure(&http::metadata_config()).build();
        region = instance.region().await.map(|region| region.to_string());
    }
    let region = region.ok_or("no region is set; set `region` in the settings, or AWS_REGION")?;
    if region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        Ok(region)
    } else {
        Err(format!("{} is not an AWS region; write it like \"us-east-1\"", quoted(&region)))
    }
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
