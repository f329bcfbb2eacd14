//! A node class's status. The conditions follow from what was last found and from what has failed
//! since.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Candidate, ImageId, PassedOver};
use crate::model::reservation::ReservationId;

const MAX_HISTORY: usize = 20;
/// After reads have failed for this long, the last good result is still shown but no longer called ready.
const TRUSTED_FOR: TimeDelta = TimeDelta::hours(24);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassStatus {
    pub images: Finding<Candidate>,
    /// From the same read as `images`.
    #[serde(default)]
    pub passed_over: Arc<PassedOver>,
    /// When the cloud calls behind `images` began.
    pub images_read_at: Option<DateTime<Utc>>,
    pub reservations: Finding<ReservationId>,
    pub conditions: Vec<Condition>,
    /// Newest first.
    pub history: Vec<ImageChange>,
}

/// The last good result of a selector, and the failure since, if any.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding<T> {
    /// `None` until a read of the present terms has succeeded.
    pub found: Option<Vec<T>>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub since: DateTime<Utc>,
    pub cause: String,
}

/// One aspect of a node class's health, as in Kubernetes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = NodeClassCondition)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: ConditionKind,
    pub status: Truth,
    /// `Ready`, `AMINotFound`, `Reconciling`, `ReadFailed`, `Outdated` or `UpToDate`.
    #[schema(example = "AMINotFound")]
    pub reason: String,
    pub message: String,
    /// When `status` last changed.
    pub last_transition_time: DateTime<Utc>,
}

/// `Degraded` is true while the latest read has failed, and the last good result, if any, stands in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = NodeClassConditionType)]
pub enum ConditionKind {
    AMIsReady,
    CapacityReservationsReady,
    Degraded,
}

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = NodeClassConditionStatus)]
pub enum Truth {
    True,
    False,
    Unknown,
}

/// A node class's conditions in one word. `degraded`: ready by the last good read, while the latest has failed.
/// `not-ready`: its terms match no usable image. `unknown`: its images or its reservations are not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[schema(as = NodeClassReadiness)]
pub enum Readiness {
    Ready,
    Degraded,
    NotReady,
    Unknown,
}

impl Readiness {
    pub const ALL: [Self; 4] = [Self::Ready, Self::Degraded, Self::NotReady, Self::Unknown];
}

/// A change in the set of a node class's images.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = NodeClassChange)]
pub struct ImageChange {
    pub at: DateTime<Utc>,
    /// The whole set after the change.
    #[schema(value_type = Vec<String>)]
    pub amis: BTreeSet<ImageId>,
    #[schema(value_type = Vec<String>)]
    pub added: BTreeSet<ImageId>,
    #[schema(value_type = Vec<String>)]
    pub removed: BTreeSet<ImageId>,
}

/// A condition without its kind and time.
struct Assessment {
    status: Truth,
    reason: &'static str,
    message: String,
}

impl Assessment {
    fn new(status: Truth, reason: &'static str, message: impl Into<String>) -> Self {
        Self { status, reason, message: message.into() }
    }
}

impl<T> Default for Finding<T> {
    fn default() -> Self {
        Self { found: None, failure: None }
    }
}

impl<T> Finding<T> {
    pub fn of(found: Vec<T>) -> Self {
        Self { found: Some(found), failure: None }
    }

    /// Empty also while nothing is known; the conditions tell the two apart.
    pub fn items(&self) -> &[T] {
        self.found.as_deref().unwrap_or_default()
    }

    pub fn is_pending(&self) -> bool {
        self.found.is_none() && self.failure.is_none()
    }

    pub fn fail(&mut self, cause: &str, now: DateTime<Utc>) {
        let since = self.failure.as_ref().map_or(now, |failure| failure.since);
        self.failure = Some(Failure { since, cause: cause.to_owned() });
    }

    /// `None` if readiness can be told.
    fn unknown_readiness(&self, now: DateTime<Utc>) -> Option<Assessment> {
        let (reason, message) = match (&self.found, &self.failure) {
            (None, None) => ("Reconciling", "the terms have not been resolved yet".to_owned()),
            (None, Some(failure)) => ("ReadFailed", failure.cause.clone()),
            (Some(_), Some(failure)) if now - failure.since >= TRUSTED_FOR => {
                ("Outdated", format!("no read has succeeded for a day: {}", failure.cause))
            }
            (Some(_), _) => return None,
        };
        Some(Assessment::new(Truth::Unknown, reason, message))
    }

    fn failure_message(&self, what: &str) -> Option<String> {
        let standing_in = if self.found.is_some() { ", so the last good list stands" } else { "" };
        self.failure.as_ref().map(|failure| format!("{what} could not be read{standing_in}: {}", failure.cause))
    }
}

impl ClassStatus {
    /// Brings the conditions and the history into line with the findings. Returns the history's new entry, if any.
    pub fn update(&mut self, now: DateTime<Utc>) -> Option<&ImageChange> {
        let assessments = [
            (ConditionKind::AMIsReady, self.assess_images(now)),
            (ConditionKind::CapacityReservationsReady, self.assess_reservations(now)),
            (ConditionKind::Degraded, self.assess_degradation()),
        ];
        let conditions = assessments.map(|(kind, Assessment { status, reason, message })| {
            let unchanged = self.condition(kind).filter(|earlier| earlier.status == status);
            let last_transition_time = unchanged.map_or(now, |earlier| earlier.last_transition_time);
            Condition { kind, status, reason: reason.to_owned(), message, last_transition_time }
        });
        self.conditions = conditions.into();
        self.record_change(now)
    }

    pub fn condition(&self, kind: ConditionKind) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Whether a readiness condition is true or false, so that an empty list behind it means none.
    pub fn is_known(&self, kind: ConditionKind) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status != Truth::Unknown)
    }

    /// With the condition that keeps it from being ready, if there is one.
    pub fn readiness(&self) -> (Readiness, Option<&Condition>) {
        let rules = [
            (ConditionKind::AMIsReady, Truth::False, Readiness::NotReady),
            (ConditionKind::AMIsReady, Truth::Unknown, Readiness::Unknown),
            (ConditionKind::CapacityReservationsReady, Truth::Unknown, Readiness::Unknown),
            (ConditionKind::Degraded, Truth::True, Readiness::Degraded),
        ];
        for (kind, truth, readiness) in rules {
            match self.condition(kind) {
                None => return (Readiness::Unknown, None),
                Some(condition) if condition.status == truth => return (readiness, Some(condition)),
                Some(_) => {}
            }
        }
        (Readiness::Ready, None)
    }

    fn assess_images(&self, now: DateTime<Utc>) -> Assessment {
        if let Some(unknown) = self.images.unknown_readiness(now) {
            return unknown;
        }
        let causes = self.passed_over.causes().join("; ");
        if !self.images.items().is_empty() {
            return Assessment::new(Truth::True, "Ready", causes);
        }
        let separator = if causes.is_empty() { "" } else { ": " };
        Assessment::new(Truth::False, "AMINotFound", format!("the terms match no usable image{separator}{causes}"))
    }

    fn assess_reservations(&self, now: DateTime<Utc>) -> Assessment {
        self.reservations.unknown_readiness(now).unwrap_or_else(|| Assessment::new(Truth::True, "Ready", ""))
    }

    fn assess_degradation(&self) -> Assessment {
        let failures = [self.images.failure_message("images"), self.reservations.failure_message("reservations")];
        let failures: Vec<_> = failures.into_iter().flatten().collect();
        if failures.is_empty() {
            return Assessment::new(Truth::False, "UpToDate", "");
        }
        Assessment::new(Truth::True, "ReadFailed", failures.join("; "))
    }

    fn record_change(&mut self, at: DateTime<Utc>) -> Option<&ImageChange> {
        let amis: BTreeSet<_> = self.images.found.as_ref()?.iter().map(|winner| winner.image.id.clone()).collect();
        let before = self.history.first().map(|change| change.amis.clone()).unwrap_or_default();
        if amis == before {
            return None;
        }
        self.history.insert(0, ImageChange { at, added: &amis - &before, removed: &before - &amis, amis });
        self.history.truncate(MAX_HISTORY);
        self.history.first()
    }
}
