//! A node class: a name for terms that select images and reservations.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{ClassStatus, Finding, ImageSelector, ImageTerm};
use crate::model::reservation::{ReservationSelector, ReservationTerm};
use crate::model::selection::SelectorError;
use crate::text::quoted;

const MAX_NAME_BYTES: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClassName(String);

#[derive(Debug, thiserror::Error)]
#[error(
    "{} cannot name a node class; use up to {MAX_NAME_BYTES} letters, digits and `._-`, starting with a letter or digit",
    quoted(.0)
)]
pub struct InvalidClassName(String);

impl ClassName {
    pub fn parse(text: &str) -> Result<Self, InvalidClassName> {
        let name = text.trim();
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if name.len() <= MAX_NAME_BYTES && name.starts_with(char::is_alphanumeric) && name.bytes().all(allowed) {
            return Ok(Self(name.to_owned()));
        }
        Err(InvalidClassName(text.to_owned()))
    }

    /// A name from the database, which was checked before it was stored.
    pub fn stored(name: String) -> Self {
        Self(name)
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassSpec {
    pub ami_selector_terms: Vec<ImageTerm>,
    pub capacity_reservation_selector_terms: Vec<ReservationTerm>,
    pub kubernetes_version: Option<String>,
}

impl ClassSpec {
    /// The names of the fields in which they differ.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let reservations_differ = self.capacity_reservation_selector_terms != other.capacity_reservation_selector_terms;
        let fields = [
            ("ami_selector_terms", self.ami_selector_terms != other.ami_selector_terms),
            ("capacity_reservation_selector_terms", reservations_differ),
            ("kubernetes_version", self.kubernetes_version != other.kubernetes_version),
        ];
        fields.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect()
    }

    pub fn selectors(&self) -> Result<(ImageSelector, Option<ReservationSelector>), SelectorError> {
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

impl NodeClass {
    pub fn new(name: ClassName, spec: ClassSpec, client: &str, now: DateTime<Utc>) -> Self {
        let status = ClassStatus::default();
        Self { name, spec, generation: 1, created_by: client.to_owned(), created_at: now, updated_at: now, status }
    }

    /// The next generation. Its status is still that of the earlier terms.
    pub fn revised(&self, spec: ClassSpec, now: DateTime<Utc>) -> Self {
        Self { spec, generation: self.generation + 1, updated_at: now, ..self.clone() }
    }

    /// For terms that cannot be resolved: nothing is found, and every condition gives the cause.
    pub fn mark_unusable(&mut self, cause: &str, now: DateTime<Utc>) {
        let history = std::mem::take(&mut self.status.history);
        self.status = ClassStatus { history, ..ClassStatus::default() };
        self.status.images.fail(cause, now);
        self.status.reservations.fail(cause, now);
        self.status.update(now);
    }

    /// Goes back to terms that have not been resolved. The history stays.
    pub fn forget_findings(&mut self, now: DateTime<Utc>) {
        let history = std::mem::take(&mut self.status.history);
        self.status = ClassStatus { history, ..ClassStatus::default() };
        if self.spec.capacity_reservation_selector_terms.is_empty() {
            self.status.reservations = Finding::of(Vec::new());
        }
        self.status.update(now);
    }
}
