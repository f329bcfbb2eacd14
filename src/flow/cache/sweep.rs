//! Frees the entries that can no longer be served, which would otherwise stay until others need their room.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::{Cache, Cacheable, LoadError, Observed};

const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

impl<K, V, E> Cache<K, V, E>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Cacheable,
    E: LoadError,
{
    /// The task ends when the cache is gone.
    pub(super) fn start_sweeping(self: &Arc<Self>) {
        let cache = Arc::downgrade(self);
        let clock = self.clock.clone();
        let mut due = clock.instant() + SWEEP_INTERVAL;
        tokio::spawn(async move {
            loop {
                clock.sleep_until(due).await;
                due = clock.instant() + SWEEP_INTERVAL;
                let Some(cache) = cache.upgrade() else { return };
                let _ = tokio::task::spawn_blocking(move || cache.sweep()).await;
            }
        });
    }

    /// One entry at a time, so that no reader waits for a whole pass.
    fn sweep(&self) {
        for (key, _) in self.entries.iter().filter(|(_, entry)| self.is_dead(entry)) {
            let _loads = self.loads.lock();
            self.entries.remove_if(&key, |entry| self.is_dead(entry));
        }
        let mut loads = self.loads.lock();
        loads.forget_spent_failures(self.clock.instant());
        loads.flights.shrink_to_fit();
    }

    fn is_dead(&self, entry: &Observed<V>) -> bool {
        let policy = &self.policy;
        let usable_for = if entry.value.is_absent() { policy.absent_ttl } else { policy.ttl + policy.stale_if_error };
        self.clock.since(entry.at) >= usable_for
    }
}
