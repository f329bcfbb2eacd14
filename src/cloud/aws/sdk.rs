//! SDK clients for one account and region, with the SDK's own retries off: they multiply calls and repeat writes.

use std::time::Duration;

use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_async::rt::sleep::TokioSleep;
use aws_smithy_async::time::SystemTimeSource;

use super::error::CREDENTIALS_HINT;
use super::whole_reply::WholeReply;
use crate::cloud::with_causes;
use crate::config::{CloudSettings, Environment};

const CREDENTIALS_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Sdk {
    pub region: String,
    pub ec2: aws_sdk_ec2::Client,
    pub autoscaling: aws_sdk_autoscaling::Client,
    pub ssm: aws_sdk_ssm::Client,
    pub sts: aws_sdk_sts::Client,
}

impl Sdk {
    pub async fn load(settings: &CloudSettings, environment: &Environment) -> Result<Self, String> {
        let base = if environment.is_isolated() { isolated(environment)? } else { standard(settings).await };
        let region = settings.region.clone().or_else(|| base.region().map(ToString::to_string));
        let region = region.ok_or("no region is set; set `region` in the settings, or AWS_REGION")?;
        require_credentials(&base, settings.profile.as_deref()).await?;

        let mut builder = base
            .into_builder()
            .region(Region::new(region.clone()))
            .retry_config(RetryConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        if let Some(endpoint) = &settings.endpoint {
            builder = builder.endpoint_url(endpoint);
        }
        let mut config = builder.build();
        if let Some(role) = &settings.role_arn {
            let mut assumed = AssumeRoleProvider::builder(role).session_name("fleetgate").configure(&config);
            if let Some(external_id) = &settings.external_id {
                assumed = assumed.external_id(external_id);
            }
            let provider = SharedCredentialsProvider::new(assumed.build().await);
            config = config.into_builder().credentials_provider(provider).build();
        }
        Ok(Self {
            region,
            ec2: aws_sdk_ec2::Client::from_conf(
                aws_sdk_ec2::config::Builder::from(&config).interceptor(WholeReply).build(),
            ),
            autoscaling: aws_sdk_autoscaling::Client::from_conf(
                aws_sdk_autoscaling::config::Builder::from(&config).interceptor(WholeReply).build(),
            ),
            ssm: aws_sdk_ssm::Client::from_conf(
                aws_sdk_ssm::config::Builder::from(&config).interceptor(WholeReply).build(),
            ),
            sts: aws_sdk_sts::Client::from_conf(
                aws_sdk_sts::config::Builder::from(&config).interceptor(WholeReply).build(),
            ),
        })
    }
}

/// The SDK's usual chain: environment, profile files, then the roles of the pod or the instance.
async fn standard(settings: &CloudSettings) -> SdkConfig {
    let mut loader = aws_config::defaults(BehaviorVersion::latest());
    let region = settings.region.clone().map(Region::new);
    if let Some(region) = &region {
        loader = loader.region(region.clone());
    }
    // Set here, it also outranks AWS_ENDPOINT_URL_EC2, which may well point at this very gateway.
    if let Some(endpoint) = &settings.endpoint {
        loader = loader.endpoint_url(endpoint);
    }
    if let Some(profile) = &settings.profile {
        // The usual chain prefers keys in the environment, which would send every cloud to one account.
        let credentials = aws_config::profile::ProfileFileCredentialsProvider::builder()
            .configure(&ProviderConfig::default().with_region(region))
            .profile_name(profile);
        loader = loader.profile_name(profile).credentials_provider(credentials.build());
    }
    loader.load().await
}

/// Consults no file and no metadata service.
fn isolated(environment: &Environment) -> Result<SdkConfig, String> {
    let keys = environment.get("AWS_ACCESS_KEY_ID").zip(environment.get("AWS_SECRET_ACCESS_KEY"));
    let (id, secret) = keys.ok_or_else(|| format!("no AWS credentials were found; {CREDENTIALS_HINT}"))?;
    Ok(SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new(id, secret, None, None, "fleetgate")))
        .time_source(SystemTimeSource::new())
        .sleep_impl(TokioSleep::new())
        .build())
}

/// Only credentials that are not set up at all stop the start. A source that is down may come back, and stored data
/// must be served meanwhile.
async fn require_credentials(config: &SdkConfig, profile: Option<&str>) -> Result<(), String> {
    let provider = config.credentials_provider().ok_or_else(|| format!("no AWS credentials; {CREDENTIALS_HINT}"))?;
    match tokio::time::timeout(CREDENTIALS_PATIENCE, provider.provide_credentials()).await {
        Ok(Err(CredentialsError::CredentialsNotLoaded(_))) => Err(match profile {
            Some(profile) => {
                format!("the AWS profile `{profile}` has no credentials; `aws configure --profile {profile}` sets them")
            }
            None => format!("no AWS credentials were found; {CREDENTIALS_HINT}"),
        }),
        Ok(Err(error @ CredentialsError::InvalidConfiguration(_))) => {
            Err(format!("the AWS credentials cannot be used ({}); {CREDENTIALS_HINT}", with_causes(&error)))
        }
        _ => Ok(()),
    }
}
