//! One set of credentials for all of a cloud's calls.
//!
//! They are renewed in the background before they end, and at once when their source changes. One renewal runs at a
//! time, and its failure is everyone's, so callers cannot multiply the calls to STS.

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
use tokio::time::Instant;

use super::Issuer;
use super::source::Source;
use crate::clock::Clock;
use crate::cloud::wire::Renewable;
use crate::cloud::{CloudError, Kind};
use crate::flow::budget::backoff;
use crate::text::quoted;

const RENEW_BEFORE_END: TimeDelta = TimeDelta::minutes(5);
/// For credentials that state no end, as a `credential_process` may give.
const RENEW_ENDLESS_AFTER: TimeDelta = TimeDelta::minutes(15);
/// Credentials that seem to have ended already, as they do to a wrong clock, must not cause a renewal for each call.
const MIN_LIFETIME: TimeDelta = TimeDelta::seconds(20);
const MAX_LIFETIME: TimeDelta = TimeDelta::days(7);
const PAUSE_AFTER_DENIAL: Duration = Duration::from_secs(10);

type Renewal = Shared<BoxFuture<'static, Result<Credentials, CloudError>>>;

#[derive(Clone)]
pub struct CredentialCache(Arc<Inner>);

struct Inner {
    source: Renewable<Source>,
    issuer: Issuer,
    clock: Clock,
    /// Ends before the deadline of the call that waits, which could not tell that nothing was sent.
    max_wait: Duration,
    account: OnceLock<String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lease: Option<Lease>,
    running: Option<Renewal>,
    /// Of the latest renewal.
    failure: Option<Failure>,
}

struct Lease {
    source: Arc<Source>,
    credentials: Credentials,
    renew_at: DateTime<Utc>,
    ends_at: DateTime<Utc>,
}

struct Failure {
    source: Arc<Source>,
    error: CloudError,
    in_a_row: u32,
    retry_at: Instant,
}

impl CredentialCache {
    pub fn new(source: Renewable<Source>, issuer: Issuer, clock: Clock, timeout: Duration) -> Self {
        let max_wait = timeout / 3;
        Self(Arc::new(Inner { source, issuer, clock, max_wait, account: OnceLock::new(), state: Mutex::default() }))
    }

    /// From now on, a rewritten profile is refused if it leads to another account, where groups may have the same names.
    pub fn keep_to_account(&self, account: &str) {
        self.0.account.get_or_init(|| account.to_owned());
    }

    async fn get(&self) -> Result<Credentials, CloudError> {
        let source = self.0.source.renewed().await;
        let renewal = {
            let mut state = self.0.state.lock();
            let now = self.0.clock.now();
            if let Some(lease) = state.lease.as_ref().filter(|lease| lease.source == source && now < lease.ends_at) {
                let credentials = lease.credentials.clone();
                if now >= lease.renew_at {
                    drop(self.0.start_renewal(&mut state, source));
                }
                return Ok(credentials);
            }
            self.0.start_renewal(&mut state, source)?
        };
        tokio::time::timeout(self.0.max_wait, renewal).await.unwrap_or_else(|_| {
            let latest = self.0.state.lock().failure.as_ref().map(|failure| failure.error.clone());
            let late = || CloudError::new(Kind::Unreachable, "the AWS credentials were not renewed in time");
            Err(latest.filter(CloudError::is_transient).unwrap_or_else(late))
        })
    }
}

impl Inner {
    /// Joins the renewal that is running, if any. During the pause after a denial, it gives that denial.
    fn start_renewal(self: &Arc<Self>, state: &mut State, source: Arc<Source>) -> Result<Renewal, CloudError> {
        if let Some(running) = &state.running {
            return Ok(running.clone());
        }
        let now = self.clock.instant();
        let start_at = match state.failure.as_ref().filter(|failure| failure.source == source) {
            Some(failure) if now < failure.retry_at && !failure.error.is_transient() => {
                return Err(failure.error.clone());
            }
            Some(failure) => failure.retry_at,
            None => now,
        };
        let task = tokio::spawn(self.clone().renew(source, start_at));
        let renewal = task.map(|ended| ended.unwrap_or_else(interrupted)).boxed().shared();
        Ok(state.running.insert(renewal).clone())
    }

    async fn renew(self: Arc<Self>, source: Arc<Source>, start_at: Instant) -> Result<Credentials, CloudError> {
        self.clock.sleep_until(start_at).await;
        // A task of its own, because the SDK panics on some replies of the sign-in service.
        let result = tokio::spawn(self.clone().issue(source.clone())).await.unwrap_or_else(interrupted);
        let mut state = self.state.lock();
        state.running = None;
        let in_a_row = state.failure.take().map_or(1, |failure| failure.in_a_row.saturating_add(1));
        match &result {
            Ok(credentials) => state.lease = Some(Lease::new(source, credentials.clone(), self.clock.now())),
            Err(error) => {
                let pause = if error.is_transient() { backoff(in_a_row) } else { PAUSE_AFTER_DENIAL };
                let retry_at = self.clock.instant() + pause;
                state.failure = Some(Failure { source, error: error.clone(), in_a_row, retry_at });
                if in_a_row == 1 {
                    tracing::warn!(error = ?error.to_string(), "the AWS credentials could not be renewed");
                }
            }
        }
        result
    }

    async fn issue(self: Arc<Self>, source: Arc<Source>) -> Result<Credentials, CloudError> {
        let credentials = self.issuer.issue(&source).await?;
        let has_changed = self.state.lock().lease.as_ref().is_some_and(|lease| lease.source != source);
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
    fn new(source: Arc<Source>, credentials: Credentials, now: DateTime<Utc>) -> Self {
        let Some(expiry) = credentials.expiry() else {
            return Self {
                source,
                credentials,
                renew_at: now + RENEW_ENDLESS_AFTER,
                ends_at: DateTime::<Utc>::MAX_UTC,
            };
        };
        let remaining = expiry.duration_since(now.into()).unwrap_or_default();
        let lifetime = TimeDelta::from_std(remaining).unwrap_or(TimeDelta::MAX).clamp(MIN_LIFETIME, MAX_LIFETIME);
        let ends_at = now + lifetime;
        Self { source, credentials, renew_at: ends_at - RENEW_BEFORE_END.min(lifetime / 2), ends_at }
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
