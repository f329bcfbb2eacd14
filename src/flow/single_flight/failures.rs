//! The latest failure of each key. It answers further reads for a moment, so that a caller's retry
//! loop stays off the cloud.

use std::hash::Hash;
use std::time::Duration;

use quick_cache::Weighter;
use quick_cache::unsync::Cache;

use crate::clock::Moment;
use crate::flow::freshness::{Freshness, Observed};
use crate::flow::key_weight::key_weight;

const FAILURE_TTL: Duration = Duration::from_secs(1);
const MAX_FAILURES: u64 = 20_000;

pub struct RecentFailures<K, E> {
    by_key: Cache<K, Observed<E>, ByKey>,
    swept_at: Option<Moment>,
}

impl<K: Eq + Hash, E> RecentFailures<K, E> {
    pub fn new() -> Self {
        Self { by_key: Cache::with_weighter(4096, MAX_FAILURES, ByKey), swept_at: None }
    }

    pub fn get(&self, key: &K, freshness: Freshness, now: Moment) -> Option<&E> {
        let failure = self.by_key.get(key)?;
        let age = now - failure.at;
        (age < FAILURE_TTL && freshness.accepts(age)).then_some(&failure.value)
    }

    pub fn insert(&mut self, key: K, error: E, now: Moment) {
        // Keys can be large, so expired failures must not pile up through a long outage.
        if self.swept_at.is_none_or(|swept_at| now - swept_at >= FAILURE_TTL) {
            self.remove_expired(now);
        }
        self.by_key.insert(key, Observed { value: error, at: now });
    }

    pub fn remove(&mut self, key: &K) {
        self.by_key.remove(key);
    }

    pub fn clear(&mut self) {
        self.by_key.clear();
    }

    pub fn remove_expired(&mut self, now: Moment) {
        self.by_key.retain(|_, failure| now - failure.at < FAILURE_TTL);
        self.swept_at = Some(now);
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.by_key.len()
    }
}

#[derive(Clone)]
struct ByKey;

impl<K: Hash, V> Weighter<K, V> for ByKey {
    fn weight(&self, key: &K, _: &V) -> u64 {
        1 + key_weight(key)
    }
}
