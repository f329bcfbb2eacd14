//! Saves what reconciles find. A failure loses nothing that the cloud does not have.

use std::sync::Arc;
use std::time::Duration;

use super::NodeClasses;
use crate::model::image::NodeClass;
use crate::store::{ReadTimes, RecordKind};

const SAVE_READ_TIMES_EVERY: Duration = Duration::from_secs(60);

impl NodeClasses {
    /// The caller holds the turn. A class that is not saved stays marked, and its next reconcile tries again.
    pub(super) async fn save_statuses(&self, changed: &[Arc<NodeClass>]) {
        if changed.is_empty() {
            return;
        }
        let cloud = &self.settings.name;
        if let Err(cause) = self.shared.store.put_node_classes(cloud, changed).await {
            tracing::warn!(cloud, cause = ?cause.to_string(), "node class status was not stored");
            return;
        }
        let mut state = self.state.lock();
        for class in changed {
            state.classes.entry(class.name.clone()).and_modify(|entry| entry.unsaved = false);
        }
    }

    pub(super) async fn keep_saving_read_times(self: Arc<Self>) {
        loop {
            self.shared.clock.sleep(SAVE_READ_TIMES_EVERY).await;
            self.save_read_times().await;
        }
    }

    pub(super) async fn save_read_times(&self) {
        let mut times = ReadTimes::default();
        for entry in self.state.lock().classes.values().filter(|entry| !entry.unsaved) {
            if let Some(read_at) = entry.class.status.images_read_at {
                times.add(entry.class.name.as_str(), read_at);
            }
        }
        let cloud = &self.settings.name;
        if let Err(cause) = self.shared.store.save_read_times(cloud, RecordKind::NodeClass, &times).await {
            tracing::warn!(cloud, cause = ?cause.to_string(), "the ages of the node classes were not stored");
        }
    }
}
