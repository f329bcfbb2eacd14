//! How one cloud is doing, judged from the calls that were made anyway.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;
use strum::IntoStaticStr;
use utoipa::ToSchema;

use super::clients::{self, Activity};
use super::{ClientLoad, CloudSummary, Window};
use crate::auth::{Auth, Caller};
use crate::cloud::{LastError, Outcome, UpstreamStats};
use crate::flow::budget::BudgetStats;
use crate::service::{Cloud, Fleet};

/// `unknown` until the first call ends. `denied` means that the cloud refuses the gateway's credentials or permissions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CloudState {
    Unknown,
    Healthy,
    Throttled,
    Failing,
    Unreachable,
    Denied,
}

impl CloudState {
    pub const ALL: [Self; 6] =
        [Self::Unknown, Self::Healthy, Self::Throttled, Self::Failing, Self::Unreachable, Self::Denied];

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    fn after(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Ok | Outcome::Refused => Self::Healthy,
            Outcome::Denied => Self::Denied,
            Outcome::Throttled => Self::Throttled,
            Outcome::Failed => Self::Failing,
            Outcome::Unreachable => Self::Unreachable,
        }
    }
}

pub struct CloudStatus {
    pub cloud: Arc<Cloud>,
    pub state: CloudState,
    /// The actions whose latest call put it in that state.
    pub troubled_actions: Vec<String>,
    pub window: Window,
    pub clients: Vec<ClientLoad>,
    pub(super) recent: Window,
    /// The client that most of the throttled actions' calls were for.
    pub(super) throttled_client: Option<String>,
    pub budgets: Vec<(String, BudgetStats)>,
    pub last_error: Option<LastError>,
    pub since_last_answer: Option<Duration>,
    pub summary: CloudSummary,
}

impl CloudStatus {
    pub(super) fn new(
        fleet: &Fleet,
        auth: &Auth,
        cloud: &Arc<Cloud>,
        reader: &Caller,
        activity: Activity,
        recent: Window,
    ) -> Self {
        let UpstreamStats { log, budgets, .. } = cloud.connection.upstream.stats();
        let now = fleet.shared.clock.now();
        let age = |at: DateTime<Utc>| (now - at).to_std().unwrap_or_default();

        // An action that failed and is not called again stops counting, but only if the cloud has
        // answered since.
        let counts_for = (cloud.settings().refresh * 2).max(Duration::from_secs(60));
        let mut by_action = Vec::new();
        for (action, (outcome, at)) in &log.latest {
            if age(*at) < counts_for || log.last_answer <= Some(*at) {
                by_action.push((action, CloudState::after(*outcome)));
            }
        }
        let mut state = by_action.iter().map(|(_, state)| *state).max().unwrap_or(CloudState::Unknown);
        // A cloud that throttles still lets some calls through, so the latest call alone would flicker.
        if recent.increase(|totals| totals.calls_that(|outcome| outcome == Outcome::Throttled)) > 0 {
            state = state.max(CloudState::Throttled);
        }
        let troubled = by_action.iter().filter(|(_, own)| *own == state && state > CloudState::Healthy);
        let mut last_error = log.last_error;
        if let Some(last) = last_error.as_mut().filter(|_| reader.groups.is_limited()) {
            last.error.message = "the message is withheld, since it may name another client's node group".to_owned();
        }
        Self {
            cloud: cloud.clone(),
            state,
            troubled_actions: troubled.map(|(action, _)| action.to_string()).collect(),
            window: activity.window,
            clients: activity.clients,
            throttled_client: (state == CloudState::Throttled)
                .then(|| clients::behind_throttling(auth, &recent))
                .flatten(),
            recent,
            budgets,
            since_last_answer: log.last_answer.map(age),
            last_error,
            summary: CloudSummary::of(fleet, cloud, reader),
        }
    }

    pub fn name(&self) -> &str {
        self.cloud.name()
    }

    pub fn region(&self) -> &str {
        &self.cloud.connection.region
    }

    pub fn queued_calls(&self) -> usize {
        self.budgets.iter().map(|(_, budget)| budget.queued).sum()
    }

    pub fn queued_ids(&self) -> u64 {
        self.window.now(|totals| totals.batches.as_ref().map_or(0, |batches| batches.queued as u64))
    }
}
