//! Mirrors the template caches on disk. A resource limit needs every group's template, and after a restart looking
//! them all up would take far longer than a write may.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::NodeGroups;
use super::templates::{Fact, Facts, STALE_LIMIT};
use crate::clock::Clock;
use crate::flow::cache::Observed;
use crate::store::{PartId, StoreError, TemplatePart};

const LAUNCH: &str = "launch";
const MACHINE: &str = "machine";
const SUBNET: &str = "subnet";
/// Between saves, so that a run of lookups is not a run of syncs.
const SAVE_PAUSE: Duration = Duration::from_secs(2);

/// When each part that is on disk was read from the cloud.
pub type SavedParts = HashMap<PartId, Instant>;

impl NodeGroups {
    /// Each part keeps its true age. One that is too old or unreadable is left out, and dropped at the next save.
    pub(super) async fn restore_templates(&self) -> Result<(), StoreError> {
        let clock = &self.shared.clock;
        let mut saved = self.templates.saved.lock().await;
        for part in self.shared.store.template_parts(&self.settings.name).await? {
            let age = (clock.now() - part.observed_at).to_std().unwrap_or_default();
            let restored_at = match part.id.kind.as_str() {
                LAUNCH => restore(&self.templates.launches, &part, age, clock),
                MACHINE => restore(&self.templates.machines, &part, age, clock),
                SUBNET => restore(&self.templates.subnet_zones, &part, age, clock),
                _ => None,
            };
            saved.insert(part.id, restored_at.unwrap_or_else(|| clock.instant()));
        }
        Ok(())
    }

    pub(super) async fn keep_saving_templates(self: Arc<Self>) {
        loop {
            self.templates.changed.notified().await;
            let pause = self.shared.clock.sleep(SAVE_PAUSE);
            self.save_templates().await;
            pause.await;
        }
    }

    /// Writes only what differs. A failure loses nothing that the cloud does not have, and the next save tries again.
    pub(super) async fn save_templates(&self) {
        let cloud = &self.settings.name;
        let mut saved = self.templates.saved.lock().await;
        let mut snapshot =
            Snapshot { clock: &self.shared.clock, saved: &saved, cached: HashMap::new(), changed: Vec::new() };
        snapshot.add(LAUNCH, &self.templates.launches);
        snapshot.add(MACHINE, &self.templates.machines);
        snapshot.add(SUBNET, &self.templates.subnet_zones);
        let Snapshot { cached, changed, .. } = snapshot;
        let dropped: Vec<PartId> = saved.keys().filter(|id| !cached.contains_key(id)).cloned().collect();
        if changed.is_empty() && dropped.is_empty() {
            return;
        }
        match self.shared.store.save_template_parts(cloud, &changed, &dropped).await {
            Ok(()) => *saved = cached,
            Err(error) => tracing::warn!(cloud, error = ?error.to_string(), "the node templates could not be saved"),
        }
    }
}

fn restore<K, V>(cache: &Facts<K, V>, part: &TemplatePart, age: Duration, clock: &Clock) -> Option<Instant>
where
    K: Clone + Eq + Hash + Send + Sync + DeserializeOwned + 'static,
    V: Clone + Send + Sync + DeserializeOwned + 'static,
{
    let at = clock.instant().checked_sub(age).filter(|_| age < cache.ttl() + STALE_LIMIT)?;
    let value = Fact(serde_json::from_str(&part.value).ok()?);
    cache.offer(serde_json::from_str(&part.id.key).ok()?, Observed { value, at });
    Some(at)
}

/// The caches as they are, and the parts of them that the disk lacks.
struct Snapshot<'a> {
    clock: &'a Clock,
    saved: &'a SavedParts,
    cached: SavedParts,
    changed: Vec<TemplatePart>,
}

impl Snapshot<'_> {
    fn add<K, V>(&mut self, kind: &str, cache: &Facts<K, V>)
    where
        K: Clone + Eq + Hash + Send + Sync + Serialize + 'static,
        V: Clone + Send + Sync + Serialize + 'static,
    {
        for (key, entry) in cache.entries() {
            let id = PartId { kind: kind.to_owned(), key: serde_json::json!(key).to_string() };
            if self.saved.get(&id) != Some(&entry.at) {
                self.changed.push(TemplatePart {
                    id: id.clone(),
                    value: serde_json::json!(entry.value.0).to_string(),
                    observed_at: self.clock.now() - self.clock.since(entry.at),
                });
            }
            self.cached.insert(id, entry.at);
        }
    }
}
