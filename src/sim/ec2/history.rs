//! What instances were before the changes that lagging reads do not show yet. Unchanged instances cost nothing here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::instance::Instance;
use crate::sim::world::{Time, later};

/// An instance's serial number, and the number of a change.
type Key = (u64, u64);

#[derive(Default)]
pub struct History {
    now: Time,
    lag: Duration,
    changes: u64,
    /// `None` precedes a launch.
    before: BTreeMap<Key, Option<Instance>>,
    by_time: BTreeSet<(Time, Key)>,
    /// The ids and serial numbers in `before`, as the fleet no longer knows those of removed instances.
    ids: BTreeSet<(Arc<str>, u64)>,
}

impl History {
    pub fn advance_to(&mut self, now: Time, lag: Duration) {
        self.now = now;
        self.lag = lag;
        while self.by_time.first().is_some_and(|(at, _)| self.shows(*at))
            && let Some((_, key)) = self.by_time.pop_first()
        {
            if let Some(Some(instance)) = self.before.remove(&key)
                && self.version(instance.serial).is_none()
            {
                self.ids.remove(&(instance.id, instance.serial));
            }
        }
    }

    pub fn record(&mut self, serial: u64, before: Option<&Instance>, at: Time) {
        if self.shows(at) {
            return;
        }
        self.changes += 1;
        let key = (serial, self.changes);
        self.before.insert(key, before.cloned());
        self.by_time.insert((at, key));
        self.ids.extend(before.map(|instance| (instance.id.clone(), serial)));
    }

    /// What reads show in place of the present instance, if it has changed lately.
    pub fn version(&self, serial: u64) -> Option<Option<&Instance>> {
        self.before.range((serial, 0)..=(serial, u64::MAX)).next().map(|(_, before)| before.as_ref())
    }

    /// The earlier version that reads show under this id.
    pub fn version_of(&self, id: &str) -> Option<&Instance> {
        let id = Arc::<str>::from(id);
        self.ids.range((id.clone(), 0)..=(id, u64::MAX)).find_map(|(_, serial)| self.version(*serial)?)
    }

    /// Replaces, adds and hides instances in `present`, which rises from the serial number `start`.
    pub fn overlay<'a>(
        &'a self,
        start: u64,
        present: impl Iterator<Item = &'a Instance>,
    ) -> impl Iterator<Item = &'a Instance> {
        let mut present = present.peekable();
        let mut past = self.before.range((start, 0)..).peekable();
        let versions = std::iter::from_fn(move || {
            let Some(&(&(changed, _), before)) = past.peek() else { return present.next().map(Some) };
            if let Some(unchanged) = present.next_if(|instance| instance.serial < changed) {
                return Some(Some(unchanged));
            }
            present.next_if(|instance| instance.serial == changed);
            while past.next_if(|((serial, _), _)| *serial == changed).is_some() {}
            Some(before.as_ref())
        });
        versions.flatten()
    }

    fn shows(&self, changed_at: Time) -> bool {
        later(changed_at, self.lag) <= self.now
    }
}
