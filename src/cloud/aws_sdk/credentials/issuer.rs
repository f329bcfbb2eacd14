//! Turns a chain into credentials, with one attempt at each call.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::bail;
use aws_config::SdkConfig;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials};

use super::NOT_FOUND;
use super::chain::{CredentialChain, Origin, Role};
use super::sign_in::SignInConnector;
use crate::cloud::aws_sdk::error::{classified_cause, classify, is_connection_failure};
use crate::cloud::aws_sdk::http::{self, LimitedConnector};
use crate::cloud::aws_sdk::identity::caller_identity;
use crate::cloud::aws_sdk::profiles::{DEFAULT_PROFILE, Excerpt};
use crate::cloud::aws_sdk::whole_response::WholeResponse;
use crate::cloud::error::with_causes;
use crate::cloud::{Action, CallOptions, CloudError, Kind, Upstream, run_blocking};
use crate::config::{CloudSettings, read_text};
use crate::flow::budget::Priority;

const ASSUME_ROLE: Action = Action::new("AssumeRole");
const ASSUME_ROLE_WITH_WEB_IDENTITY: Action = Action::new("AssumeRoleWithWebIdentity");
/// Writes wait for these calls too. The cache retries them, for all callers at once.
const ONCE: CallOptions = CallOptions { priority: Priority::Write, deadline: None, attempts: Some(1) };
/// For a program, a metadata service or a sign-in service.
const ORIGIN_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Issuer {
    /// Without credentials.
    sts: aws_sdk_sts::config::Builder,
    sign_in: ProviderConfig,
    /// Built once, because it remembers its last credentials while the metadata service is down.
    machine: CredentialsProviderChain,
    upstream: Arc<Upstream>,
}

impl Issuer {
    pub fn new(
        settings: &CloudSettings,
        unsigned: &SdkConfig,
        connector: LimitedConnector,
        upstream: &Arc<Upstream>,
    ) -> Self {
        let connector = SignInConnector { inner: connector, endpoint: settings.endpoint.clone() };
        let sign_in = ProviderConfig::default()
            .with_region(unsigned.region().cloned())
            .with_use_fips(unsigned.use_fips())
            .with_use_dual_stack(unsigned.use_dual_stack())
            .with_http_client(http::client(connector))
            .with_retry_config(RetryConfig::disabled());
        let container = EcsCredentialsProvider::builder().configure(&http::metadata_config()).build();
        let instance = ImdsCredentialsProvider::builder().configure(&http::metadata_config()).build();
        let machine = CredentialsProviderChain::first_try("container", container).or_else("instance", instance);
        let sts = aws_sdk_sts::config::Builder::from(unsigned).interceptor(WholeResponse);
        Self { sts, sign_in, machine, upstream: upstream.clone() }
    }

    /// Only credentials that are not set up at all stop the start. A service that is down may come
    /// back, and stored data must be served meanwhile.
    pub async fn check_set_up(&self, chain: &CredentialChain) -> anyhow::Result<()> {
        let result = match &chain.origin {
            Origin::Keys(_) | Origin::WebIdentity { .. } => return Ok(()),
            Origin::SignIn { profile, .. } => self.signed_in(profile).await,
            Origin::External(profile) => external(profile).await,
            Origin::Machine => with_timeout(&self.machine).await,
        };
        match result {
            Err(CredentialsError::CredentialsNotLoaded(_)) if chain.origin == Origin::Machine => bail!(NOT_FOUND),
            Err(error @ (CredentialsError::CredentialsNotLoaded(_) | CredentialsError::InvalidConfiguration(_))) => {
                bail!("the AWS credentials cannot be used: {}", explain(&error))
            }
            _ => Ok(()),
        }
    }

    pub async fn issue(&self, chain: &CredentialChain) -> Result<Credentials, CloudError> {
        let mut credentials = self.first_credentials(&chain.origin).await?;
        for role in &chain.roles {
            credentials = self.assume(role, credentials).await.map_err(|error| cannot_assume(role, &error))?;
        }
        Ok(credentials)
    }

    pub async fn account_of(&self, credentials: &Credentials) -> Result<String, CloudError> {
        let identity = caller_identity(&self.upstream, &self.sts_as(credentials.clone()), ONCE).await;
        Ok(identity.map_err(|error| never_sent("cannot learn whose the new AWS credentials are", &error))?.account)
    }

    async fn first_credentials(&self, origin: &Origin) -> Result<Credentials, CloudError> {
        match origin {
            Origin::Keys(keys) => Ok(keys.clone()),
            Origin::WebIdentity { role, token_file } => {
                self.assume_with_token(role, token_file).await.map_err(|error| cannot_assume(role, &error))
            }
            Origin::SignIn { profile, command } => {
                self.signed_in(profile).await.map_err(|error| sign_in_failure(&error, command))
            }
            Origin::External(profile) => external(profile).await.map_err(|error| local_failure(&error)),
            Origin::Machine => with_timeout(&self.machine).await.map_err(|error| local_failure(&error)),
        }
    }

    async fn signed_in(&self, profile: &Excerpt) -> provider::Result {
        with_timeout(&profile_provider(profile, &self.sign_in)).await
    }

    async fn assume(&self, role: &Role, credentials: Credentials) -> Result<Credentials, CloudError> {
        let request = self
            .sts_as(credentials)
            .assume_role()
            .role_arn(&role.arn)
            .role_session_name(&role.session_name)
            .set_external_id(role.external_id.clone());
        let call = || async { granted_credentials(request.clone().send().await.map_err(classify)?.credentials) };
        self.upstream.read(&ASSUME_ROLE, ONCE, call).await
    }

    async fn assume_with_token(&self, role: &Role, token_file: &Path) -> Result<Credentials, CloudError> {
        let file = token_file.to_owned();
        let token = run_blocking(move || read_text(&file)).await?;
        let token = token.map_err(|cause| CloudError::new(Kind::Denied, format!("{cause:#}")))?;
        let unsigned = aws_sdk_sts::Client::from_conf(self.sts.clone().build());
        let request = unsigned
            .assume_role_with_web_identity()
            .role_arn(&role.arn)
            .role_session_name(&role.session_name)
            .web_identity_token(token.trim());
        let call = || async { granted_credentials(request.clone().send().await.map_err(classify)?.credentials) };
        self.upstream.read(&ASSUME_ROLE_WITH_WEB_IDENTITY, ONCE, call).await
    }

    fn sts_as(&self, credentials: Credentials) -> aws_sdk_sts::Client {
        aws_sdk_sts::Client::from_conf(self.sts.clone().credentials_provider(credentials).build())
    }
}

async fn external(profile: &Excerpt) -> provider::Result {
    with_timeout(&profile_provider(profile, &http::metadata_config())).await
}

fn profile_provider(profile: &Excerpt, config: &ProviderConfig) -> ProfileFileCredentialsProvider {
    let builder = ProfileFileCredentialsProvider::builder().configure(config);
    builder.profile_files(profile.files()).profile_name(DEFAULT_PROFILE).build()
}

async fn with_timeout(provider: &impl ProvideCredentials) -> provider::Result {
    let result = tokio::time::timeout(ORIGIN_TIMEOUT, provider.provide_credentials()).await;
    result.unwrap_or_else(|_| Err(CredentialsError::provider_timed_out(ORIGIN_TIMEOUT)))
}

fn granted_credentials(granted: Option<aws_sdk_sts::types::Credentials>) -> Result<Credentials, CloudError> {
    let granted = granted.filter(|keys| !keys.access_key_id.is_empty() && !keys.secret_access_key.is_empty());
    let keys = granted.ok_or_else(|| CloudError::unreadable("it holds no credentials"))?;
    let expiry = SystemTime::try_from(keys.expiration).map_err(CloudError::unreadable)?;
    Ok(Credentials::new(keys.access_key_id, keys.secret_access_key, Some(keys.session_token), Some(expiry), "STS"))
}

/// The error of a call that could not be signed, and so was never sent. It drops the cause's code
/// and status, which belong to the call for credentials.
fn never_sent(context: &str, cause: &CloudError) -> CloudError {
    let kind = match cause.kind {
        Kind::Throttled => Kind::Throttled,
        Kind::Denied | Kind::Rejected | Kind::NotFound | Kind::Unsupported => Kind::Denied,
        Kind::Busy | Kind::Unreachable | Kind::Unavailable | Kind::TooLarge | Kind::Timeout | Kind::Overloaded => {
            Kind::Unreachable
        }
    };
    CloudError::new(kind, format!("{context}: {cause}"))
}

fn cannot_assume(role: &Role, cause: &CloudError) -> CloudError {
    never_sent(&format!("cannot assume the role {}", role.arn), cause)
}

fn sign_in_failure(error: &CredentialsError, command: &str) -> CloudError {
    let is_transient = is_connection_failure(error) || matches!(error, CredentialsError::ProviderTimedOut(_));
    let kind = if is_transient { Kind::Unreachable } else { Kind::Denied };
    let cause = classified_cause(error).unwrap_or_else(|| CloudError::new(kind, explain(error)));
    let mut failure = never_sent("cannot renew the AWS session", &cause);
    if failure.kind == Kind::Denied {
        failure.message += &format!("; sign in with `{command}`");
    }
    failure
}

/// A program or a metadata service does not say whether its failure is transient, so it is retried.
fn local_failure(error: &CredentialsError) -> CloudError {
    let is_misconfigured = matches!(error, CredentialsError::InvalidConfiguration(_));
    let kind = if is_misconfigured { Kind::Denied } else { Kind::Unreachable };
    CloudError::new(kind, format!("cannot get AWS credentials: {}", explain(error)))
}

/// Leaves out the SDK's outer errors, which only say that credentials were being loaded.
fn explain(error: &CredentialsError) -> String {
    let mut cause: &(dyn std::error::Error + 'static) = error;
    while let Some(inner) = cause.source().filter(|_| cause.is::<CredentialsError>()) {
        cause = inner;
    }
    with_causes(cause)
}
