//! What a reader asks of a cache, and what it is told about the answer.

use std::time::Duration;

use crate::clock::Moment;

/// The oldest data that a reader accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Freshness {
    /// Zero asks for a load that begins after the read does.
    pub max_age: Option<Duration>,
    pub allow_stale: bool,
}

impl Freshness {
    pub const ANY: Self = Self { max_age: None, allow_stale: true };
    pub const NO_CACHE: Self = Self { max_age: Some(Duration::ZERO), allow_stale: false };

    pub fn accepts(self, age: Duration) -> bool {
        self.max_age.is_none_or(|limit| !limit.is_zero() && age <= limit)
    }

    /// Narrows the bound; never widens it.
    pub fn at_most(self, limit: Option<Duration>) -> Self {
        Self { max_age: self.max_age.into_iter().chain(limit).min(), ..self }
    }

    pub fn never_stale(self) -> Self {
        Self { allow_stale: false, ..self }
    }

    /// Also refuses whatever was read before a known change.
    pub fn not_before(self, change: Option<Moment>) -> Bound {
        Bound { freshness: self, not_before: change }
    }
}

/// A reader's freshness, and what the service knows of the key's last change.
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub freshness: Freshness,
    pub not_before: Option<Moment>,
}

impl Bound {
    pub fn accepts(self, read_at: Moment, age: Duration) -> bool {
        Some(read_at) >= self.not_before && self.freshness.accepts(age)
    }
}

impl From<Freshness> for Bound {
    fn from(freshness: Freshness) -> Self {
        freshness.not_before(None)
    }
}

/// Where an answer came from. Ordered so that the greatest of several parts describes a whole
/// answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Hit,
    /// Shared a load that another reader started.
    Joined,
    Miss,
    /// Past its lifetime, served because the load failed or hung.
    Stale,
}

/// A value stamped with when the call that read it began: the reply may omit anything later.
#[derive(Clone, Debug)]
pub struct Observed<T> {
    pub value: T,
    pub at: Moment,
}

/// Where an answer came from, and how old it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Provenance {
    pub source: Source,
    pub age: Duration,
    /// The age up to which this value counts as fresh.
    pub lifetime: Duration,
}

impl Provenance {
    /// Describes an answer put together from two parts: as old as the older, as short-lived as the
    /// sooner to expire.
    pub fn and(self, other: Self) -> Self {
        let age = self.age.max(other.age);
        let expiry = |part: Self| part.lifetime + (age - part.age);
        Self { source: self.source.max(other.source), age, lifetime: expiry(self).min(expiry(other)) }
    }
}

#[derive(Clone, Debug)]
pub struct Served<T> {
    pub value: T,
    pub provenance: Provenance,
}

impl<T> Served<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Served<U> {
        Served { value: convert(self.value), provenance: self.provenance }
    }

    /// For a value that is within its lifetime, but known to be outdated.
    pub fn into_stale(self) -> Self {
        Self { provenance: Provenance { source: Source::Stale, ..self.provenance }, ..self }
    }
}
