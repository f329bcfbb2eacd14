//! Which operations and freezes a caller may see, and which freezes it may lift.

use std::collections::{BTreeMap, BTreeSet};

use super::{Freeze, Operation};

/// The default shows everything.
#[derive(Clone, Debug, Default)]
pub struct Visibility {
    /// All when absent.
    pub clouds: Option<Vec<String>>,
    /// All when absent.
    pub groups: Option<OwnGroups>,
}

/// The groups of a client that is limited to some, as they are at one moment.
#[derive(Clone, Debug)]
pub struct OwnGroups {
    pub client: String,
    pub by_cloud: BTreeMap<String, BTreeSet<String>>,
}

impl Visibility {
    pub fn shows_operation(&self, operation: &Operation) -> bool {
        self.shows(operation.cloud.as_ref(), operation.node_group.as_deref(), &operation.client)
    }

    pub fn shows_freeze(&self, freeze: &Freeze) -> bool {
        self.shows(freeze.cloud.as_ref(), freeze.node_group.as_deref(), &freeze.client)
    }

    /// Whether all that `freeze` covers is the caller's.
    pub fn contains(&self, freeze: &Freeze) -> bool {
        let Some(cloud) = &freeze.cloud else { return self.clouds.is_none() && self.groups.is_none() };
        let is_own = |own: &OwnGroups| freeze.node_group.as_ref().is_some_and(|group| own.has(Some(cloud), group));
        self.has_cloud(cloud) && self.groups.as_ref().is_none_or(is_own)
    }

    /// A record without a cloud or a group concerns them all, and so the caller's too. The store's
    /// listing of operations has the same rule in SQL.
    fn shows(&self, cloud: Option<&String>, group: Option<&str>, client: &str) -> bool {
        let is_own = |own: &OwnGroups| own.client == client || group.is_none_or(|group| own.has(cloud, group));
        cloud.is_none_or(|cloud| self.has_cloud(cloud)) && self.groups.as_ref().is_none_or(is_own)
    }

    pub fn has_cloud(&self, cloud: &String) -> bool {
        self.clouds.as_ref().is_none_or(|clouds| clouds.contains(cloud))
    }
}

impl OwnGroups {
    /// Without `cloud`, in any.
    fn has(&self, cloud: Option<&String>, group: &str) -> bool {
        self.by_cloud.iter().any(|(name, ids)| cloud.is_none_or(|cloud| cloud == name) && ids.contains(group))
    }
}
