//! A node class and its status. The conditions follow from what was last found and from what has failed since.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Candidate, ImageId, ImageSelector, ImageTerm, Loser};
use crate::model::reservation::{ReservationId, ReservationSelector, ReservationTerm};
use crate::text::quoted;

const MAX_NAME_BYTES: usize = 253;
const MAX_HISTORY: usize = 20;
const MAX_LOSERS: usize = 100;
/// After reads have failed for this long, the last good result is still shown but no longer called ready.
const TRUSTED_FOR: TimeDelta = TimeDelta::hours(24);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClassName(String);

impl ClassName {
    pub fn parse(text: &str) -> Result<Self, String> {
        let name = text.trim();
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if name.len() <= MAX_NAME_BYTES && name.starts_with(char::is_alphanumeric) && name.bytes().all(allowed) {
            return Ok(Self(name.to_owned()));
        }
        let rule = format!("up to {MAX_NAME_BYTES} letters, digits and `._-`, starting with a letter or digit");
        Err(format!("{} cannot name a node class; use {rule}", quoted(text)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ClassName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The terms as their author wrote them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassSpec {
    pub ami_selector_terms: Vec<ImageTerm>,
    pub capacity_reservation_selector_terms: Vec<ReservationTerm>,
    pub kubernetes_version: Option<String>,
}

impl ClassSpec {
    pub fn selectors(&self) -> Result<(ImageSelector, Option<ReservationSelector>), String> {
        let version = self.kubernetes_version.as_deref();
        let images = ImageSelector::parse("ami_selector_terms", &self.ami_selector_terms, version)?;
        let reservations = match &self.capacity_reservation_selector_terms[..] {
            [] => None,
            terms => Some(ReservationSelector::parse("capacity_reservation_selector_terms", terms)?),
        };
        Ok((images, reservations))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeClass {
    pub name: ClassName,
    pub spec: ClassSpec,
    /// Rises by one with each change of the spec.
    pub generation: u64,
    /// The client whose limit it counts against. Empty in classes that the first release stored.
    #[serde(default)]
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    pub status: ClassStatus,
}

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

/// What the image terms name or match, but the class does not use.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassedOver {
    /// Ids and parameters that led to no image.
    pub skipped: Vec<String>,
    /// Pinned ones first, then newest first.
    pub losers: Vec<Loser>,
    pub losers_omitted: usize,
}

impl PassedOver {
    pub fn new(skipped: Vec<String>, mut losers: Vec<Loser>) -> Self {
        let losers_omitted = losers.len().saturating_sub(MAX_LOSERS);
        losers.sort_by_key(|loser| !loser.candidate.pinned);
        losers.truncate(MAX_LOSERS);
        losers.shrink_to_fit();
        Self { skipped, losers, losers_omitted }
    }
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

impl NodeClass {
    /// Goes back to terms that have not been resolved. The history stays.
    pub fn forget_findings(&mut self, now: DateTime<Utc>) {
        let history = std::mem::take(&mut self.status.history);
        self.status = ClassStatus { history, ..ClassStatus::default() };
        if self.spec.capacity_reservation_selector_terms.is_empty() {
            self.status.reservations = Finding::of(Vec::new());
        }
        self.status.conclude(now);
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

    /// Why readiness cannot be told, if it cannot.
    fn doubt(&self, now: DateTime<Utc>) -> Option<(Truth, &'static str, String)> {
        let (reason, message) = match (&self.found, &self.failure) {
            (None, None) => ("Reconciling", "the terms have not been resolved yet".to_owned()),
            (None, Some(failure)) => ("ReadFailed", failure.cause.clone()),
            (Some(_), Some(failure)) if now - failure.since >= TRUSTED_FOR => {
                ("Outdated", format!("no read has succeeded for a day: {}", failure.cause))
            }
            (Some(_), _) => return None,
        };
        Some((Truth::Unknown, reason, message))
    }

    fn trouble(&self, what: &str) -> Option<String> {
        let standing_in = if self.found.is_some() { ", so the last good list stands" } else { "" };
        self.failure.as_ref().map(|failure| format!("{what} could not be read{standing_in}: {}", failure.cause))
    }
}

impl ClassStatus {
    /// Brings the conditions and the history into line with the findings. Returns the history's new entry, if any.
    pub fn conclude(&mut self, now: DateTime<Utc>) -> Option<&ImageChange> {
        let skipped = self.passed_over.skipped.join("; ");
        let images = self.images.doubt(now).unwrap_or_else(|| match self.images.items() {
            [] if skipped.is_empty() => (Truth::False, "AMINotFound", "the terms match no usable image".to_owned()),
            [] => (Truth::False, "AMINotFound", format!("the terms match no usable image: {skipped}")),
            _ => (Truth::True, "Ready", skipped),
        });
        let reservations = self.reservations.doubt(now).unwrap_or((Truth::True, "Ready", String::new()));
        let degraded = match self.images.trouble("images").or_else(|| self.reservations.trouble("reservations")) {
            Some(trouble) => (Truth::True, "ReadFailed", trouble),
            None => (Truth::False, "UpToDate", String::new()),
        };
        let verdicts = [
            (ConditionKind::AMIsReady, images),
            (ConditionKind::CapacityReservationsReady, reservations),
            (ConditionKind::Degraded, degraded),
        ];
        let conditions = verdicts.map(|(kind, (status, reason, message))| {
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
