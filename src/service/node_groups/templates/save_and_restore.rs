//! Mirrors the parts of templates on disk. A resource limit needs every group's template, and after
//! a restart looking them all up would take far longer than a write may.
//!
//! A save that fails loses nothing that the cloud does not have, and the next one tries again.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use super::parts::{Part, PartCache, Parts, STALE_LIMIT};
use crate::clock::{Clock, Moment};
use crate::flow::cache::Observed;
use crate::model::node_group::Machine;
use crate::model::unreadable_row::UnreadableRow;
use crate::service::node_groups::context::CloudContext;
use crate::store::{PartId, StoreError, TemplatePart};

const LAUNCH: &str = "launch";
const MACHINE: &str = "machine";
const SUBNET: &str = "subnet";
const ZONE_LABEL: &str = "zone-label";
/// Between saves, so that a run of lookups is not a run of syncs.
const SAVE_PAUSE: Duration = Duration::from_secs(2);

/// When each part was read from the cloud.
type PartTimes = HashMap<PartId, Moment>;

pub struct PartSaver {
    context: Arc<CloudContext>,
    parts: Arc<Parts>,
    /// What is on disk. Held through a save.
    saved: Mutex<PartTimes>,
}

impl PartSaver {
    /// Each part keeps its true age. One that is too old or unreadable is left out, and deleted at
    /// the next save.
    pub async fn restore(context: &Arc<CloudContext>, parts: &Arc<Parts>) -> Result<Arc<Self>, StoreError> {
        let clock = &context.clock;
        let cloud = &context.settings.name;
        let mut saved = PartTimes::new();
        for part in context.store.template_parts(cloud).await? {
            let restored = match part.id.kind.as_str() {
                LAUNCH => restore_part(&parts.launches, &part, clock, |_| false),
                MACHINE => restore_part(&parts.machines, &part, clock, lacks_gpu_maker),
                SUBNET => restore_part(&parts.subnet_zones, &part, clock, |_| false),
                ZONE_LABEL => restore_part(&parts.zone_labels, &part, clock, |_| false),
                _ => Ok(None),
            };
            let read_at = restored.unwrap_or_else(|row| {
                tracing::warn!(cloud, "{row}; it will be looked up again");
                None
            });
            saved.insert(part.id, read_at.unwrap_or_else(|| clock.moment()));
        }
        Ok(Arc::new(Self { context: context.clone(), parts: parts.clone(), saved: Mutex::new(saved) }))
    }

    pub fn start(self: &Arc<Self>) {
        self.context.supervise("node template saving", self, Self::keep_saving);
        let this = self.clone();
        self.context.on_shutdown(async move { this.save().await });
    }

    async fn keep_saving(self: Arc<Self>) {
        loop {
            self.parts.changed().await;
            let pause = self.context.clock.sleep(SAVE_PAUSE);
            self.save().await;
            pause.await;
        }
    }

    /// Writes only what differs.
    async fn save(&self) {
        let mut saved = self.saved.lock().await;
        let mut diff = Diff { clock: &self.context.clock, saved: &saved, cached: HashMap::new(), changed: Vec::new() };
        diff.add(LAUNCH, &self.parts.launches);
        diff.add(MACHINE, &self.parts.machines);
        diff.add(SUBNET, &self.parts.subnet_zones);
        diff.add(ZONE_LABEL, &self.parts.zone_labels);
        let Diff { cached, changed, .. } = diff;
        let dropped: Vec<PartId> = saved.keys().filter(|id| !cached.contains_key(id)).cloned().collect();
        if changed.is_empty() && dropped.is_empty() {
            return;
        }
        let cloud = &self.context.settings.name;
        match self.context.store.save_template_parts(cloud, &changed, &dropped).await {
            Ok(()) => *saved = cached,
            Err(error) => tracing::warn!(cloud, error = ?error.to_string(), "the node templates could not be saved"),
        }
    }
}

fn lacks_gpu_maker(machine: &Machine) -> bool {
    machine.gpu > 0 && machine.gpu_maker.is_none()
}

/// Returns when the part was read, or `None` if it is too old to use. One that an earlier release
/// left incomplete comes back expired, so that it only stands in for a failed lookup.
fn restore_part<K, V>(
    cache: &PartCache<K, V>,
    part: &TemplatePart,
    clock: &Clock,
    is_incomplete: fn(&V) -> bool,
) -> Result<Option<Moment>, UnreadableRow>
where
    K: Clone + Eq + Hash + Send + Sync + DeserializeOwned + 'static,
    V: Clone + Send + Sync + DeserializeOwned + 'static,
{
    let age = (clock.now() - part.observed_at).to_std().unwrap_or_default();
    if age >= cache.ttl() + STALE_LIMIT {
        return Ok(None);
    }
    let key = UnreadableRow::parse("template_parts", &part.id.key, &part.id.key)?;
    let value = UnreadableRow::parse("template_parts", &part.id.key, &part.value)?;
    let age = if is_incomplete(&value) { age.max(cache.ttl()) } else { age };
    let Some(at) = clock.moment().checked_sub(age) else { return Ok(None) };
    cache.offer(key, Observed { value: Part(value), at });
    Ok(Some(at))
}

/// The caches as they are, and the parts of them that the disk lacks.
struct Diff<'a> {
    clock: &'a Clock,
    saved: &'a PartTimes,
    cached: PartTimes,
    changed: Vec<TemplatePart>,
}

impl Diff<'_> {
    fn add<K, V>(&mut self, kind: &str, cache: &PartCache<K, V>)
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
