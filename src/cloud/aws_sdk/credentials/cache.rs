//! One set of credentials for all of a cloud's calls.
//!
//! They are renewed in the background before they expire, and at once when their chain changes.
//! One renewal runs at a time and all callers share its result, even a failure, so they cannot
//! multiply the calls to STS.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use chrono::{DateTime, TimeDelta, Utc};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::task::JoinError;

use super::chain::CredentialChain;
use super::issuer::Issuer;
use crate::clock::{Clock, Moment};
use crate::cloud::credential_files::Reloading;
use crate::cloud::{CloudError, Kind};
use crate::flow::retry::backoff;
use crate::text::quoted;

const RENEW_BEFORE_EXPIRY: TimeDelta = TimeDelta::minutes(5);
/// For credentials that state no expiry, as a `credential_process` may give.
const RENEW_WITHOUT_EXPIRY_AFTER: TimeDelta = TimeDelta::minutes(15);
/// With a wrong clock, new credentials may look expired. That must not cause a renewal per call.
const MIN_LIFETIME: TimeDelta = TimeDelta::seconds(20);
const MAX_LIFETIME: TimeDelta = TimeDelta::days(7);
const PAUSE_AFTER_DENIAL: Duration = Duration::from_secs(10);

type Renewal = Shared<BoxFuture<'static, Result<Credentials, CloudError>>>;

#[derive(Clone)]
pub struct CredentialCache(Arc<Inner>);

struct Inner {
    chain: Reloading<CredentialChain>,
    issuer: Issuer,
    clock: Clock,
    /// Shorter than the waiting call's deadline, which could not tell that nothing was sent.
    max_wait: Duration,
    account: OnceLock<String>,
    state: Mutex<CacheState>,
}

#[derive(Default)]
struct CacheState {
    lease: Option<Lease>,
    running: Option<Renewal>,
    /// Of the latest renewal.
    failure: Option<Failure>,
}

struct Lease {
    chain: Arc<CredentialChain>,
    credentials: Credentials,
    renew_at: DateTime<Utc>,
    expires_at: DateTime<Utc>,
}

struct Failure {
    chain: Arc<CredentialChain>,
    error: CloudError,
    consecutive: u32,
    retry_at: Moment,
}

impl CredentialCache {
    pub fn new(chain: Reloading<CredentialChain>, issuer: Issuer, clock: Clock, timeout: Duration) -> Self {
        let max_wait = timeout / 3;
        Self(Arc::new(Inner { chain, issuer, clock, max_wait, account: OnceLock::new(), state: Mutex::default() }))
    }

    /// From now on, a rewritten profile is refused if it leads to another account. Groups there may
    /// have the same names, so a write could reach the wrong one.
    pub fn pin_account(&self, account: &str) {
        self.0.account.get_or_init(|| account.to_owned());
    }

    pub fn pinned_account(&self) -> Option<&str> {
        self.0.account.get().map(String::as_str)
    }

    async fn get(&self) -> Result<Credentials, CloudError> {
        let chain = self.0.chain.latest().await;
        let renewal = {
            let mut state = self.0.state.lock();
            let now = self.0.clock.now();
            if let Some(lease) = &state.lease
                && lease.chain == chain
                && now < lease.expires_at
            {
                let credentials = lease.credentials.clone();
                if now >= lease.renew_at {
                    // The renewal is a task, so it runs on with nobody waiting.
                    drop(self.0.start_renewal(&mut state, chain));
                }
                return Ok(credentials);
            }
            self.0.start_renewal(&mut state, chain)?
        };
        if let Ok(result) = tokio::time::timeout(self.0.max_wait, renewal).await {
            return result;
        }
        // If the renewal is waiting out a transient failure, report that failure.
        Err(match &self.0.state.lock().failure {
            Some(failure) if failure.error.is_transient() => failure.error.clone(),
            _ => CloudError::new(Kind::Unreachable, "the AWS credentials were not renewed in time"),
        })
    }
}

impl Inner {
    /// Joins the running renewal, if any. During the pause after a denial, it returns that denial.
    fn start_renewal(
        self: &Arc<Self>,
        state: &mut CacheState,
        chain: Arc<CredentialChain>,
    ) -> Result<Renewal, CloudError> {
        if let Some(running) = &state.running {
            return Ok(running.clone());
        }
        let now = self.clock.moment();
        let start_at = match state.failure.as_ref().filter(|failure| failure.chain == chain) {
            Some(failure) if now < failure.retry_at && !failure.error.is_transient() => {
                return Err(failure.error.clone());
            }
            Some(failure) => failure.retry_at,
            None => now,
        };
        let task = tokio::spawn(self.clone().renew(chain, start_at));
        let renewal = task.map(|ended| ended.unwrap_or_else(interrupted)).boxed().shared();
        Ok(state.running.insert(renewal).clone())
    }

    async fn renew(self: Arc<Self>, chain: Arc<CredentialChain>, start_at: Moment) -> Result<Credentials, CloudError> {
        self.clock.sleep_until(start_at).await;
        // A task of its own, because the SDK panics on some replies of the sign-in service.
        let result = tokio::spawn(self.clone().issue(chain.clone())).await.unwrap_or_else(interrupted);
        let mut state = self.state.lock();
        state.running = None;
        let consecutive = state.failure.take().map_or(1, |failure| failure.consecutive.saturating_add(1));
        match &result {
            Ok(credentials) => state.lease = Some(Lease::new(chain, credentials.clone(), self.clock.now())),
            Err(error) => {
                let pause = if error.is_transient() { backoff(consecutive) } else { PAUSE_AFTER_DENIAL };
                let retry_at = self.clock.moment() + pause;
                state.failure = Some(Failure { chain, error: error.clone(), consecutive, retry_at });
                if consecutive == 1 {
                    tracing::warn!(error = ?error.to_string(), "the AWS credentials could not be renewed");
                }
            }
        }
        result
    }

    async fn issue(self: Arc<Self>, chain: Arc<CredentialChain>) -> Result<Credentials, CloudError> {
        let credentials = self.issuer.issue(&chain).await?;
        let has_changed = self.state.lock().lease.as_ref().is_some_and(|lease| lease.chain != chain);
        if has_changed && let Some(expected) = self.account.get() {
            let found = self.issuer.account_of(&credentials).await?;
            if found != *expected {
                let change =
                    format!("the AWS profile now leads to account {}, not {}", quoted(&found), quoted(expected));
                return Err(CloudError::new(Kind::Denied, format!("{change}; change it back, or restart the gateway")));
            }
        }
        Ok(credentials)
    }
}

impl Lease {
    fn new(chain: Arc<CredentialChain>, credentials: Credentials, now: DateTime<Utc>) -> Self {
        let Some(expiry) = credentials.expiry() else {
            return Self {
                chain,
                credentials,
                renew_at: now + RENEW_WITHOUT_EXPIRY_AFTER,
                expires_at: DateTime::<Utc>::MAX_UTC,
            };
        };
        let remaining = expiry.duration_since(now.into()).unwrap_or_default();
        let lifetime = TimeDelta::from_std(remaining).unwrap_or(TimeDelta::MAX).clamp(MIN_LIFETIME, MAX_LIFETIME);
        let expires_at = now + lifetime;
        let renew_at = expires_at - RENEW_BEFORE_EXPIRY.min(lifetime / 2);
        Self { chain, credentials, renew_at, expires_at }
    }
}

fn interrupted(error: JoinError) -> Result<Credentials, CloudError> {
    Err(CloudError::new(Kind::Unreachable, format!("the renewal of the AWS credentials broke off: {error}")))
}

impl ProvideCredentials for CredentialCache {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async { self.get().await.map_err(CredentialsError::provider_error) })
    }
}

impl fmt::Debug for CredentialCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CredentialCache").finish_non_exhaustive()
    }
}
