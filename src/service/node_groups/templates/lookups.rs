//! Which parts are being looked up in the background, and why others could not be.

use std::collections::{HashMap, HashSet};

use super::parts::PartKey;
use crate::clock::Moment;
use crate::cloud::CloudError;
use crate::flow::cache::Observed;
use crate::service::node_groups::catalog::MAX_GROUPS;

/// A template has at most four parts, so beyond this some failures are of parts that no group has.
const MAX_FAILURES: usize = 4 * MAX_GROUPS;

/// Stands for one lookup of a part.
pub struct Claim {
    pub key: PartKey,
    serial: u64,
}

struct Running {
    serial: u64,
    waiting_groups: HashSet<String>,
}

#[derive(Default)]
pub struct Lookups {
    running: HashMap<PartKey, Running>,
    /// Kept through a retry, so that a group does not look new each time.
    failures: HashMap<PartKey, Observed<CloudError>>,
    last_serial: u64,
}

impl Lookups {
    /// Has `group` wait for the part. None if a lookup of it is already running.
    pub fn claim(&mut self, key: PartKey, group: &str) -> Option<Claim> {
        if let Some(running) = self.running.get_mut(&key) {
            running.waiting_groups.insert(group.to_owned());
            return None;
        }
        self.last_serial += 1;
        let serial = self.last_serial;
        self.running.insert(key.clone(), Running { serial, waiting_groups: [group.to_owned()].into() });
        Some(Claim { key, serial })
    }

    /// Records a lookup that began `at`, and returns the groups that waited for it.
    pub fn finish(&mut self, claim: Claim, result: Result<(), CloudError>, at: Moment) -> HashSet<String> {
        // A lookup from before an invalidation must not pause the one that follows it.
        if self.running.get(&claim.key).is_none_or(|running| running.serial != claim.serial) {
            return HashSet::new();
        }
        let running = self.running.remove(&claim.key);
        self.failures.remove(&claim.key);
        if let Err(error) = result {
            if self.failures.len() >= MAX_FAILURES {
                self.failures.clear();
            }
            self.failures.insert(claim.key, Observed { value: error, at });
        }
        running.map(|running| running.waiting_groups).unwrap_or_default()
    }

    /// The error of the part's latest finished lookup.
    pub fn failure(&self, key: &PartKey) -> Option<&Observed<CloudError>> {
        self.failures.get(key)
    }

    pub fn forget(&mut self, key: &PartKey) {
        self.running.remove(key);
        self.failures.remove(key);
    }

    pub fn forget_all(&mut self) {
        self.running.clear();
        self.failures.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::Clock;
    use crate::cloud::Kind;

    fn key() -> PartKey {
        PartKey::Subnet("subnet-1".into())
    }

    fn denied() -> Result<(), CloudError> {
        Err(CloudError::new(Kind::Denied, "no"))
    }

    #[test]
    fn groups_share_a_lookup_and_its_failure_stands_until_one_succeeds() {
        let at = Clock::default().moment();
        let mut lookups = Lookups::default();
        let first = lookups.claim(key(), "a").unwrap();
        assert!(lookups.claim(key(), "b").is_none());
        assert_eq!(lookups.finish(first, denied(), at).len(), 2);

        let retry = lookups.claim(key(), "a").unwrap();
        assert!(lookups.failure(&key()).is_some());
        lookups.finish(retry, Ok(()), at);
        assert!(lookups.failure(&key()).is_none());
    }

    #[test]
    fn a_lookup_from_before_an_invalidation_leaves_no_trace() {
        let at = Clock::default().moment();
        let mut lookups = Lookups::default();
        let old = lookups.claim(key(), "a").unwrap();
        lookups.forget(&key());
        let new = lookups.claim(key(), "a").unwrap();
        assert!(lookups.finish(old, denied(), at).is_empty());
        assert!(lookups.failure(&key()).is_none());
        assert_eq!(lookups.finish(new, Ok(()), at).len(), 1);
    }
}
