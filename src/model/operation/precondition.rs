//! Lets a write depend on what it replaces being as its caller last saw it.

use serde::Serialize;

use crate::fingerprint::Fingerprint;

/// Names one state of what a write replaces, such as a target size or a group's bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(pub [u8; 8]);

#[derive(Clone, Debug)]
pub enum Versions {
    Any,
    Listed(Vec<Version>),
}

/// The default always holds.
#[derive(Clone, Debug, Default)]
pub struct Precondition {
    pub one_of: Option<Versions>,
    pub none_of: Option<Versions>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this is not in the state that the request depends on, so nothing was changed; read it and decide again")]
pub struct PreconditionFailed;

impl Version {
    pub fn of(state: &impl Serialize) -> Self {
        Self(Fingerprint::of(serde_json::json!(state).to_string().as_bytes()).half())
    }
}

impl Precondition {
    /// `current` is absent for something that does not exist yet.
    pub fn check(&self, current: Option<&impl Serialize>) -> Result<(), PreconditionFailed> {
        let includes_current = |versions: &Versions| match versions {
            Versions::Any => current.is_some(),
            Versions::Listed(listed) => current.is_some_and(|state| listed.contains(&Version::of(state))),
        };
        let is_required = self.one_of.as_ref().is_none_or(includes_current);
        let is_excluded = self.none_of.as_ref().is_some_and(includes_current);
        if is_required && !is_excluded { Ok(()) } else { Err(PreconditionFailed) }
    }
}
