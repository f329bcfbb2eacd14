//! Names for the budgets and counters of actions that clients choose.
//!
//! A name lasts for good, so an action gets its own only once EC2 has recognised it. Until then it
//! shares one, and made-up actions use up nothing.

use std::collections::HashSet;

use parking_lot::RwLock;

use crate::cloud::{Action, CloudError};

/// EC2 has fewer, even with a dry run of each.
const MAX_NAMES: usize = 2000;

pub struct ActionNames {
    prefix: &'static str,
    known: RwLock<HashSet<String>>,
}

impl ActionNames {
    pub fn new<'a>(prefix: &'static str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self { prefix, known: RwLock::new(known.into_iter().map(str::to_owned).collect()) }
    }

    pub fn action(&self, name: &str, is_write: bool) -> Action {
        let shared = if is_write { "OtherWrites" } else { "OtherReads" };
        let name = format!("{}{}", self.prefix, if self.known.read().contains(name) { name } else { shared });
        Action { name: name.clone().into(), bucket: name.into(), is_optional: true }
    }

    /// Only a success is proof: EC2 may refuse a caller before it looks at the action.
    pub fn learn(&self, name: &str, error: Option<&CloudError>) {
        if error.is_none_or(|error| error.has_code("DryRunOperation")) && !self.known.read().contains(name) {
            let mut known = self.known.write();
            if known.len() < MAX_NAMES {
                known.insert(name.to_owned());
            }
        }
    }
}
