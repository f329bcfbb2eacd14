//! Which groups a client or an autoscaler may see and change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Group;

/// A group's tags. OCI's defined tags are keyed `namespace.key`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tags {
    values: BTreeMap<String, String>,
    /// The cloud ignores case in keys, so they are held in lower case.
    ignores_case: bool,
}

impl Tags {
    pub fn new<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let values = pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        Self { values, ignores_case: false }
    }

    pub fn ignoring_case(pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        let values = pairs.into_iter().map(|(key, value)| (key.to_ascii_lowercase(), value)).collect();
        Self { values, ignores_case: true }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let value = if self.ignores_case { self.values.get(&key.to_ascii_lowercase()) } else { self.values.get(key) };
        value.map(String::as_str)
    }

    /// A wanted value of `*` matches any.
    pub fn has_all(&self, wanted: &BTreeMap<String, String>) -> bool {
        wanted.iter().all(|(key, wanted)| self.get(key).is_some_and(|value| wanted == "*" || value == wanted))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }
}

/// Picks among the groups that a cloud serves. It never makes the gateway serve another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum GroupSelector {
    #[default]
    All,
    Ids(BTreeSet<String>),
    Tags(BTreeMap<String, String>),
}

impl GroupSelector {
    pub fn is_limited(&self) -> bool {
        !matches!(self, Self::All)
    }

    pub fn needs_tags(&self) -> bool {
        matches!(self, Self::Tags(_))
    }

    /// False if the id alone rules the group out.
    pub fn may_match(&self, id: &str) -> bool {
        self.needs_tags() || self.matches(id, None)
    }

    /// `group` is absent while it has not been read. Its tags are unknown then, and match nothing.
    pub fn matches(&self, id: &str, group: Option<&Group>) -> bool {
        match self {
            Self::All => true,
            Self::Ids(ids) => ids.contains(id),
            Self::Tags(wanted) => group.is_some_and(|group| group.tags.has_all(wanted)),
        }
    }
}
