//! Slots that are each held until some time. Summing them visits only those that have expired.

use std::collections::BTreeMap;

use super::Time;

#[derive(Clone, Debug)]
pub struct Expiring<Key> {
    slots: BTreeMap<(Time, Key), u32>,
    sum: u64,
}

impl<Key> Default for Expiring<Key> {
    fn default() -> Self {
        Self { slots: BTreeMap::new(), sum: 0 }
    }
}

impl<Key: Ord> Expiring<Key> {
    pub fn insert(&mut self, until: Time, key: Key, slots: u32) {
        self.sum += u64::from(slots);
        self.sum -= u64::from(self.slots.insert((until, key), slots).unwrap_or(0));
    }

    pub fn remove(&mut self, until: Time, key: Key) {
        self.sum -= u64::from(self.slots.remove(&(until, key)).unwrap_or(0));
    }

    pub fn held(&self, now: Time) -> u32 {
        let expired = self.slots.iter().take_while(|((until, _), _)| *until <= now);
        let held = self.sum - expired.map(|(_, slots)| u64::from(*slots)).sum::<u64>();
        u32::try_from(held).unwrap_or(u32::MAX)
    }

    pub fn last_expiry(&self) -> Option<Time> {
        self.slots.last_key_value().map(|((until, _), _)| *until)
    }

    pub fn pop_expired(&mut self, now: Time) -> Option<Key> {
        let ((_, key), slots) = self.slots.first_entry().filter(|first| first.key().0 <= now)?.remove_entry();
        self.sum -= u64::from(slots);
        Some(key)
    }
}
