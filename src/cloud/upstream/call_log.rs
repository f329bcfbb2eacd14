//! Counts the calls to one cloud, and keeps the latest outcomes that its health is judged by.

use std::borrow::Cow;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::call::Action;
use crate::cloud::{CloudError, Kind};
use crate::flow::fair_queue::Lane;

/// How one attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Ok,
    /// The cloud works, and found fault with this request.
    Refused,
    Denied,
    Throttled,
    Failed,
    /// Never reached the cloud.
    Unreachable,
}

impl Outcome {
    pub(super) fn of(error: Option<&CloudError>) -> Self {
        let Some(error) = error else { return Self::Ok };
        match error.kind {
            Kind::Throttled => Self::Throttled,
            Kind::Denied => Self::Denied,
            Kind::Unavailable | Kind::TooLarge => Self::Failed,
            Kind::Unreachable | Kind::Timeout | Kind::Overloaded => Self::Unreachable,
            Kind::NotFound | Kind::Rejected | Kind::Busy | Kind::Unsupported => Self::Refused,
        }
    }

    pub fn as_str(self) -> &'static str {
        self.into()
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
    /// When a call last had a healthy outcome.
    pub last_answer: Option<DateTime<Utc>>,
    /// Reads admitted for each client, by action.
    pub by_lane: BTreeMap<(Lane, Cow<'static, str>), u64>,
}

impl CallLog {
    pub(super) fn count(&mut self, action: &Action, outcome: Outcome) {
        *self.calls.entry((action.name.clone(), outcome)).or_default() += 1;
    }

    /// Returns the outcome of the action's previous call.
    pub(super) fn update_health(
        &mut self,
        action: &Action,
        error: Option<&CloudError>,
        at: DateTime<Utc>,
    ) -> Option<Outcome> {
        let outcome = Outcome::of(error);
        match error {
            Some(error) if !outcome.is_healthy() => {
                self.last_error = Some(LastError { at, action: action.name.to_string(), error: error.clone() });
            }
            _ => self.last_answer = Some(at),
        }
        let previous = self.latest.insert(action.name.clone(), (outcome, at));
        previous.map(|(outcome, _)| outcome)
    }
}
