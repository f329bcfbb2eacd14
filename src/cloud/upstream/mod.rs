//! The only way to a cloud: every attempt passes the budget, has a deadline and is counted.
//!
//! Each attempt is a `cloud_call` span that ends with one debug line. Neither holds any part of the
//! request, so no secret can reach the log from here.

mod call;
mod call_log;
mod gate;
mod request_id;
mod send_by;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

pub use self::call::{Action, CallOptions, WriteConditions};
use self::call_log::CallLog;
pub use self::call_log::{LastError, Outcome};
use self::gate::CallGate;
pub(super) use self::request_id::note_request_id;
use self::request_id::with_request_id;
use self::send_by::with_send_by;
pub(super) use self::send_by::{BodyInTerm, require_in_time};
use super::{CloudError, Kind};
use crate::clock::Clock;
use crate::config::CloudSettings;
use crate::flow::budget::{Budget, BudgetStats, Permit, Priority};
use crate::flow::retry::{Attempts, Pause};
use crate::meter::{Distribution, Histogram, SECONDS};
use crate::{request_calls, request_span};

/// The budget's leave to make one attempt.
pub struct Ticket {
    action: Action,
    priority: Priority,
    permit: Permit,
    /// Counted from 1, for the log.
    attempt: u32,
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
    /// Keyed by names from the code and the settings, or that the cloud has recognised.
    budgets: Mutex<BTreeMap<Cow<'static, str>, Arc<Budget>>>,
    log: Mutex<CallLog>,
    latency: Histogram,
}

impl Upstream {
    pub fn new(settings: Arc<CloudSettings>, clock: Clock) -> Arc<Self> {
        Arc::new(Self {
            gate: CallGate::default(),
            settings,
            clock,
            budgets: Mutex::default(),
            log: Mutex::default(),
            latency: Histogram::new(SECONDS),
        })
    }

    /// Behind the same gate, with its own limits, budgets and counters. Its calls count in neither
    /// the cloud's figures nor its health.
    pub fn beside(&self, settings: CloudSettings) -> Arc<Self> {
        Arc::new(Self {
            gate: self.gate.clone(),
            settings: Arc::new(settings),
            clock: self.clock.clone(),
            budgets: Mutex::default(),
            log: Mutex::default(),
            latency: Histogram::new(SECONDS),
        })
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The cloud's `timeout` from now.
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.settings.timeout
    }

    /// Makes a call that is safe to repeat, and retries it after a transient error.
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
        let max_attempts = options.attempts_up_to(self.settings.max_attempts);
        let mut attempts = Attempts::new(max_attempts).until(deadline);
        let mut ticket = self.admit(action, options.priority, deadline).await?;
        loop {
            let error = match self.send_read(ticket, deadline, call()).await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            // An attempt takes half the timeout at most. So if the first one reaches the deadline,
            // the caller spent the other half in its own queue, and the cloud is not to blame.
            if attempts.failed() == 0 && options.deadline.is_none() && Instant::now() >= deadline {
                return Err(CloudError::new(Kind::Timeout, "the call budget left too little time for a reply"));
            }
            if !error.is_transient() {
                return Err(error);
            }
            // After a throttle the budget makes everyone wait together.
            let pause = if error.kind == Kind::Throttled { Pause::None } else { Pause::Backoff };
            let Some(pause) = attempts.retry(pause) else { return Err(error) };
            pause.await;
            ticket = self.admit(action, options.priority, deadline).await.map_err(|_| error)?;
            ticket.attempt += attempts.failed();
        }
    }

    /// Makes a write once at most. See [`CloudError::may_have_applied`].
    pub async fn write<T>(
        &self,
        action: &Action,
        conditions: WriteConditions<'_>,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        self.call_once(action, Priority::Write, conditions, call).await
    }

    /// As [`Self::write`], at any priority.
    pub async fn call_once<T>(
        &self,
        action: &Action,
        priority: Priority,
        conditions: WriteConditions<'_>,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        let ticket = self.admit(action, priority, conditions.send_by).await?;
        if !(conditions.is_allowed)() {
            return Err(CloudError::new(Kind::Busy, "the write was no longer allowed when the budget admitted it"));
        }
        self.send(ticket, self.deadline(), with_send_by(conditions, call)).await
    }

    /// Waits for the gate and then for the budget.
    pub async fn admit(&self, action: &Action, priority: Priority, deadline: Instant) -> Result<Ticket, CloudError> {
        if Instant::now() >= deadline {
            return Err(CloudError::new(Kind::Timeout, "the timeout passed before the call could be sent"));
        }
        self.gate.pass(action, deadline).await?;
        let permit = self.budget(action).acquire(priority, deadline).await?;
        if let Priority::Read(lane) = priority {
            *self.log.lock().by_lane.entry((lane, action.name.clone())).or_default() += 1;
        }
        Ok(Ticket { action: action.clone(), priority, permit, attempt: 1 })
    }

    /// One attempt at a read. It gets half the timeout at most, which leaves time to retry after a
    /// connection that hangs.
    pub async fn send_read<T>(
        &self,
        ticket: Ticket,
        deadline: Instant,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        let deadline = deadline.min(Instant::now() + self.settings.timeout / 2);
        self.send(ticket, deadline, call).await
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

    /// One attempt at any call, given up at `deadline`.
    async fn send<T>(
        &self,
        Ticket { action, priority, permit, attempt }: Ticket,
        deadline: Instant,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        let parent = request_span::current();
        let span = tracing::info_span!(parent: &parent, "cloud_call", cloud = self.settings.name, action = &*action.name, attempt);
        let started = Instant::now();
        let mut in_flight = InFlight { log: &self.log, action: &action, has_ended: false };
        // Pinned here, so that the wrappers below do not each hold a copy of a large future.
        let call = pin!(call);
        let (result, noted_id) = with_request_id(timeout_at(deadline, call)).instrument(span.clone()).await;
        in_flight.has_ended = true;

        let seconds = started.elapsed().as_secs_f64();
        let no_reply = || CloudError::new(Kind::Unavailable, format!("{} got no reply in {seconds:.1} s", action.name));
        let result = result.unwrap_or_else(|_| Err(no_reply()));
        let error = result.as_ref().err();
        let outcome = Outcome::of(error);
        match outcome {
            Outcome::Throttled => permit.throttled(),
            Outcome::Ok | Outcome::Refused | Outcome::Denied => permit.answered(),
            Outcome::Failed | Outcome::Unreachable => drop(permit),
        }
        self.latency.observe(seconds);
        self.record(&action, priority, error);
        let request_id = error.and_then(|error| error.request_id.clone()).or(noted_id);
        if outcome != Outcome::Unreachable {
            let error_code = error.filter(|_| !outcome.is_healthy()).and_then(|error| error.code.clone());
            request_calls::count_call(&request_calls::Reply { error_code, request_id: request_id.clone() });
        }
        span.in_scope(|| {
            tracing::debug!(
                outcome = outcome.as_str(),
                code = error.and_then(|error| error.code.as_deref()),
                elapsed_ms = (seconds * 1000.0).round() as u64,
                cloud_request_id = request_id.as_deref(),
                "cloud call ended"
            );
        });
        result
    }

    fn record(&self, action: &Action, priority: Priority, error: Option<&CloudError>) {
        let outcome = Outcome::of(error);
        let at = self.clock.now();
        let mut log = self.log.lock();
        log.count(action, outcome);
        let is_chosen_by_a_client = action.is_optional && matches!(priority, Priority::Read(_));
        if is_chosen_by_a_client && matches!(outcome, Outcome::Denied | Outcome::Failed) {
            return;
        }
        let previous = log.update_health(action, error, at);
        drop(log);
        // Only a change is logged, so that an outage is one line and not one per call.
        if let Some(error) = error
            && !outcome.is_healthy()
            && previous != Some(outcome)
        {
            tracing::warn!(
                cloud = self.settings.name,
                action = &*action.name,
                outcome = outcome.as_str(),
                error = ?error.to_string(),
                "cloud call failed"
            );
        }
    }
}

/// Counts a call as failed if its caller stops waiting, since the cloud received it all the same.
struct InFlight<'a> {
    log: &'a Mutex<CallLog>,
    action: &'a Action,
    has_ended: bool,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.log.lock().count(self.action, Outcome::Failed);
            request_calls::count_call(&request_calls::Reply::default());
        }
    }
}
