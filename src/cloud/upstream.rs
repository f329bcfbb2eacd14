//! The only way to a cloud: every call and every retry passes its budget, has a deadline and is counted.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::call_gate::CallGate;
use super::{CloudError, Kind};
use crate::clock::Clock;
use crate::config::CloudSettings;
use crate::flow::budget::{Budget, BudgetStats, Permit, Priority, backoff};
use crate::flow::fair_queue::Lane;
use crate::meter::{Distribution, Histogram, SECONDS};

/// An API action, and the cloud's own throttling bucket that it falls in.
#[derive(Clone, Debug)]
pub struct Action {
    pub name: Cow<'static, str>,
    pub bucket: Cow<'static, str>,
    /// Readers word its requests, and a policy may rightly deny them. So when a reader's call is denied or fails, that
    /// says nothing about the cloud.
    pub is_optional: bool,
}

impl Action {
    /// An action with a bucket of its own, as on EC2 and Tencent Cloud.
    pub const fn new(name: &'static str) -> Self {
        Self::in_bucket(name, name)
    }

    pub const fn in_bucket(name: &'static str, bucket: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), bucket: Cow::Borrowed(bucket), is_optional: false }
    }

    /// See [`Self::is_optional`].
    pub const fn optional(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), bucket: Cow::Borrowed(name), is_optional: true }
    }
}

/// How urgent a read is and how hard to try it.
#[derive(Clone, Copy, Debug)]
pub struct CallOptions {
    pub priority: Priority,
    /// On Tokio's clock. When absent, each call has the cloud's `timeout` to itself, as the pages of a listing need.
    pub deadline: Option<Instant>,
    /// Lowers the cloud's `max_attempts`.
    pub attempts: Option<u32>,
}

impl From<Priority> for CallOptions {
    fn from(priority: Priority) -> Self {
        Self { priority, deadline: None, attempts: None }
    }
}

/// On what terms a write may be sent.
#[derive(Clone, Copy)]
pub struct Clearance<'a> {
    /// On Tokio's clock. The write is not sent unless the budget admits it by then.
    pub send_by: Instant,
    /// Asked last, after the wait for the budget.
    pub is_allowed: &'a (dyn Fn() -> bool + Sync),
}

/// A place in the budget for one call.
pub struct Ticket {
    action: Action,
    priority: Priority,
    permit: Permit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Ok,
    /// Answered with a refusal that concerns the request.
    Refused,
    Denied,
    Throttled,
    Failed,
    /// Never reached the cloud.
    Unreachable,
}

impl Outcome {
    fn of(error: &CloudError) -> Self {
        match error.kind {
            Kind::Throttled => Self::Throttled,
            Kind::Denied => Self::Denied,
            Kind::Unavailable | Kind::TooLarge => Self::Failed,
            Kind::Unreachable | Kind::Timeout | Kind::Overloaded => Self::Unreachable,
            Kind::NotFound | Kind::Rejected | Kind::Busy | Kind::Unsupported => Self::Refused,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Refused => "refused",
            Self::Denied => "denied",
            Self::Throttled => "throttled",
            Self::Failed => "failed",
            Self::Unreachable => "unreachable",
        }
    }

    pub fn is_healthy(self) -> bool {
        matches!(self, Self::Ok | Self::Refused)
    }
}

#[derive(Clone, Debug)]
pub struct LastError {
    pub at: DateTime<Utc>,
    pub action: String,
    pub error: CloudError,
}

#[derive(Clone, Debug, Default)]
pub struct CallLog {
    /// By action and outcome.
    pub calls: BTreeMap<(Cow<'static, str>, Outcome), u64>,
    /// How each action's latest call ended, and when.
    pub latest: BTreeMap<Cow<'static, str>, (Outcome, DateTime<Utc>)>,
    pub last_error: Option<LastError>,
    /// When the cloud last gave a proper answer.
    pub last_answer: Option<DateTime<Utc>>,
    /// Reads admitted for each client.
    pub by_lane: BTreeMap<Lane, u64>,
}

#[derive(Clone, Debug)]
pub struct UpstreamStats {
    pub log: CallLog,
    pub latency: Distribution,
    pub budgets: Vec<(String, BudgetStats)>,
}

pub struct Upstream {
    pub gate: CallGate,
    settings: Arc<CloudSettings>,
    clock: Clock,
    /// Keyed by names from the code and the settings, never from a request.
    budgets: Mutex<BTreeMap<Cow<'static, str>, Arc<Budget>>>,
    log: Mutex<CallLog>,
    latency: Histogram,
}

impl Upstream {
    pub fn new(settings: Arc<CloudSettings>, clock: Clock) -> Arc<Self> {
        let latency = Histogram::new(SECONDS);
        Arc::new(Self {
            gate: CallGate::default(),
            settings,
            clock,
            budgets: Mutex::default(),
            log: Mutex::default(),
            latency,
        })
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The cloud's `timeout` from now.
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.settings.timeout
    }

    /// Makes a call that is safe to repeat, and repeats it while it fails in a way that may pass.
    pub async fn read<T, Call>(
        &self,
        action: &Action,
        options: impl Into<CallOptions>,
        call: impl Fn() -> Call,
    ) -> Result<T, CloudError>
    where
        Call: Future<Output = Result<T, CloudError>>,
    {
        let options = options.into();
        let deadline = options.deadline.unwrap_or_else(|| self.deadline());
        let attempts = options.attempts.unwrap_or(u32::MAX).min(self.settings.max_attempts);
        let mut ticket = self.admit(action, options.priority, deadline).await?;
        let mut attempt = 1;
        loop {
            let error = match self.send_read(ticket, deadline, call()).await {
                // A first attempt can reach this deadline only after a long wait in the caller's own lane.
                Err(_) if attempt == 1 && options.deadline.is_none() && Instant::now() >= deadline => {
                    return Err(CloudError::new(Kind::Timeout, "the call budget left too little time for a reply"));
                }
                Err(error) if error.is_transient() && attempt < attempts => error,
                result => return result,
            };
            // After a throttle the budget makes everyone wait together.
            let pause = if error.kind == Kind::Throttled { Duration::ZERO } else { backoff(attempt) };
            if Instant::now() + pause >= deadline {
                return Err(error);
            }
            tokio::time::sleep(pause).await;
            ticket = self.admit(action, options.priority, deadline).await.map_err(|_| error)?;
            attempt += 1;
        }
    }

    /// Makes a write once at most. See [`CloudError::may_have_applied`].
    pub async fn write<T>(
        &self,
        action: &Action,
        clearance: Clearance<'_>,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        let ticket = self.admit(action, Priority::Write, clearance.send_by).await?;
        if !(clearance.is_allowed)() {
            return Err(CloudError::new(Kind::Busy, "the write was no longer allowed when the budget admitted it"));
        }
        self.send(ticket, self.deadline(), call).await
    }

    pub async fn admit(&self, action: &Action, priority: Priority, deadline: Instant) -> Result<Ticket, CloudError> {
        if Instant::now() >= deadline {
            return Err(CloudError::new(Kind::Timeout, "the timeout passed before the call could be sent"));
        }
        self.gate.pass(action, deadline).await?;
        let permit = self.budget(action).acquire(priority, deadline).await?;
        if let Priority::Read(lane) = priority {
            *self.log.lock().by_lane.entry(lane).or_default() += 1;
        }
        Ok(Ticket { action: action.clone(), priority, permit })
    }

    /// One attempt at a read. It gets half the timeout at most, which leaves room to replace a hung connection.
    pub async fn send_read<T>(
        &self,
        ticket: Ticket,
        deadline: Instant,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        self.send(ticket, deadline.min(Instant::now() + self.settings.timeout / 2), call).await
    }

    /// One attempt at any call, given up at `deadline`.
    pub async fn send<T>(
        &self,
        Ticket { action, priority, permit }: Ticket,
        deadline: Instant,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        let started = Instant::now();
        let mut abandoned = Abandoned { log: &self.log, action: Some(action.name.clone()) };
        let result = tokio::time::timeout_at(deadline, call).await.unwrap_or_else(|_| {
            let waited = started.elapsed().as_secs_f64();
            Err(CloudError::new(Kind::Unavailable, format!("{} got no reply in {waited:.1} s", action.name)))
        });
        abandoned.action = None;
        self.latency.observe(started.elapsed().as_secs_f64());
        let outcome = result.as_ref().err().map_or(Outcome::Ok, Outcome::of);
        match outcome {
            Outcome::Throttled => permit.throttled(),
            Outcome::Ok | Outcome::Refused | Outcome::Denied => permit.answered(),
            Outcome::Failed | Outcome::Unreachable => drop(permit),
        }
        self.record(action, priority, outcome, result.as_ref().err());
        result
    }

    pub fn budget(&self, action: &Action) -> Arc<Budget> {
        let CloudSettings { budget, timeout, .. } = &*self.settings;
        let create = || Budget::new(budget.rate, budget.burst, *timeout / 2);
        self.budgets.lock().entry(action.bucket.clone()).or_insert_with(create).clone()
    }

    pub fn stats(&self) -> UpstreamStats {
        let budgets = self.budgets.lock().iter().map(|(name, budget)| (name.to_string(), budget.stats())).collect();
        UpstreamStats { log: self.log.lock().clone(), latency: self.latency.snapshot(), budgets }
    }

    fn record(&self, action: Action, priority: Priority, outcome: Outcome, error: Option<&CloudError>) {
        let at = self.clock.now();
        let mut log = self.log.lock();
        *log.calls.entry((action.name.clone(), outcome)).or_default() += 1;
        let is_a_readers_own = action.is_optional && matches!(priority, Priority::Read(_));
        if is_a_readers_own && matches!(outcome, Outcome::Denied | Outcome::Failed) {
            return;
        }
        let before = log.latest.insert(action.name.clone(), (outcome, at)).map(|(outcome, _)| outcome);
        let Some(error) = error.filter(|_| !outcome.is_healthy()) else {
            log.last_answer = Some(at);
            return;
        };
        log.last_error = Some(LastError { at, action: action.name.to_string(), error: error.clone() });
        drop(log);
        // Only a change is logged, so that an outage is one line and not one per call.
        if before != Some(outcome) {
            let (cloud, action) = (&self.settings.name, &*action.name);
            tracing::warn!(cloud, action, outcome = outcome.as_str(), error = ?error.to_string(), "cloud call failed");
        }
    }
}

/// Counts a call whose caller stopped waiting, since the cloud received it all the same.
struct Abandoned<'a> {
    log: &'a Mutex<CallLog>,
    action: Option<Cow<'static, str>>,
}

impl Drop for Abandoned<'_> {
    fn drop(&mut self) {
        if let Some(action) = self.action.take() {
            *self.log.lock().calls.entry((action, Outcome::Failed)).or_default() += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::config::Settings;

    #[tokio::test(start_paused = true)]
    async fn a_call_counts_once_whether_it_ends_or_is_abandoned() {
        let settings = Settings::load(None).unwrap().clouds.remove("aws").unwrap();
        let (upstream, action) = (Upstream::new(Arc::new(settings), Clock::default()), Action::new("Read"));
        upstream.read(&action, Priority::Background, || async { Ok(()) }).await.unwrap();
        let hung = upstream.read(&action, Priority::Background, std::future::pending::<Result<(), CloudError>>);
        assert!(hung.now_or_never().is_none());
        let counts =
            Vec::from_iter(upstream.stats().log.calls.into_iter().map(|((_, outcome), count)| (outcome, count)));
        assert_eq!(counts, [(Outcome::Ok, 1), (Outcome::Failed, 1)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_that_its_own_lane_made_late_is_not_blamed_on_the_cloud() {
        let settings = Settings::load(None).unwrap().clouds.remove("aws").unwrap();
        let upstream = Upstream::new(Arc::new(settings), Clock::default());
        let action = Action::new("Read");
        let slow_call = || async {
            tokio::time::sleep(Duration::from_secs(7)).await;
            Ok(())
        };
        let reads = (0..120).map(|n| upstream.read(&action, Priority::Read(Lane(1 + n % 2)), slow_call));
        let mut kinds = Vec::from_iter(
            futures::future::join_all(reads).await.into_iter().filter_map(Result::err).map(|error| error.kind),
        );
        kinds.dedup();
        assert_eq!(kinds, [Kind::Timeout]);
    }
}
