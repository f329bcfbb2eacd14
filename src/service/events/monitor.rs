//! The queue's state and counters. They are kept apart from the cloud's, which is well without it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use crate::clock::{Clock, Moment};
use crate::cloud::aws::queue::VISIBILITY_TIMEOUT;
use crate::cloud::{CloudError, Kind, LastError, Outcome, UpstreamStats};
use crate::meter::{Counter, Distribution, Histogram};

const DELAY_SECONDS: &[f64] = &[1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 300.0];

/// `unknown` until the first receive ends. `missing` means that the account and region have no such queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = EventQueueState)]
pub enum QueueState {
    Unknown,
    Healthy,
    Failing,
    Denied,
    Missing,
}

impl QueueState {
    pub const ALL: [Self; 5] = [Self::Unknown, Self::Healthy, Self::Failing, Self::Denied, Self::Missing];

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    fn after(error: Option<&CloudError>) -> Self {
        match error.map(|error| error.kind) {
            None => Self::Healthy,
            Some(Kind::Denied) => Self::Denied,
            Some(Kind::NotFound) => Self::Missing,
            Some(_) => Self::Failing,
        }
    }
}

/// Counts are since the start.
pub struct QueueStatus {
    pub state: QueueState,
    /// Since a receive last succeeded, with or without messages.
    pub since_last_receive: Option<Duration>,
    /// From the latest used event's own time until it was received.
    pub last_delay: Option<Duration>,
    pub delays: Distribution,
    pub used: u64,
    pub ignored: u64,
    pub unreadable: u64,
    pub calls: BTreeMap<(Cow<'static, str>, Outcome), u64>,
    pub last_error: Option<LastError>,
}

pub struct Monitor {
    pub ignored: Counter,
    pub unreadable: Counter,
    cloud: String,
    clock: Clock,
    used: Counter,
    delays: Histogram,
    latest: Mutex<Latest>,
}

#[derive(Default)]
struct Latest {
    receive: Option<QueueState>,
    received_at: Option<Moment>,
    /// Of the latest delete, if that failed.
    failed_delete: Option<(QueueState, Moment)>,
    delay: Option<Duration>,
    error: Option<LastError>,
}

impl Monitor {
    pub fn new(cloud: &str, clock: Clock) -> Self {
        Self {
            ignored: Counter::default(),
            unreadable: Counter::default(),
            cloud: cloud.to_owned(),
            clock,
            used: Counter::default(),
            delays: Histogram::new(DELAY_SECONDS),
            latest: Mutex::default(),
        }
    }

    pub fn record_receive(&self, error: Option<&CloudError>) {
        let state = QueueState::after(error);
        let mut latest = self.latest.lock();
        let previous = latest.receive.replace(state);
        match error {
            Some(error) => latest.error = Some(self.last_error("ReceiveMessage", error.clone())),
            None => latest.received_at = Some(self.clock.moment()),
        }
        // `Upstream` logs the other failures. To it, this one is an answer.
        if state == QueueState::Missing && previous != Some(state) {
            tracing::warn!(cloud = self.cloud, "the queue in `events_queue` does not exist");
        }
    }

    pub fn record_delete(&self, result: Result<(), CloudError>) {
        let mut latest = self.latest.lock();
        latest.failed_delete = result.as_ref().err().map(|error| (QueueState::after(Some(error)), self.clock.moment()));
        if let Err(error) = result {
            latest.error = Some(self.last_error("DeleteMessageBatch", error));
        }
    }

    pub fn record_used(&self, happened_at: Option<DateTime<Utc>>) {
        if let Some(happened_at) = happened_at {
            // The event chose this time, and a wild one must not overflow the histogram's sum.
            let delay = (self.clock.now() - happened_at).to_std().unwrap_or_default().min(Duration::from_hours(24));
            self.delays.observe(delay.as_secs_f64());
            self.latest.lock().delay = Some(delay);
        }
        self.used.add(1);
    }

    pub fn status(&self, upstream: UpstreamStats) -> QueueStatus {
        let latest = self.latest.lock();
        let mut state = latest.receive.unwrap_or(QueueState::Unknown);
        // A message that is still there has come back by then, and its delete has been tried again.
        if state == QueueState::Healthy
            && let Some((after_delete, failed_at)) = latest.failed_delete
            && self.clock.since(failed_at) < VISIBILITY_TIMEOUT * 2
        {
            state = after_delete;
        }
        QueueStatus {
            state,
            since_last_receive: latest.received_at.map(|at| self.clock.since(at)),
            last_delay: latest.delay,
            delays: self.delays.snapshot(),
            used: self.used.get(),
            ignored: self.ignored.get(),
            unreadable: self.unreadable.get(),
            calls: upstream.log.calls,
            last_error: latest.error.clone(),
        }
    }

    fn last_error(&self, action: &str, error: CloudError) -> LastError {
        LastError { at: self.clock.now(), action: action.to_owned(), error }
    }
}
