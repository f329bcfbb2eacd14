//! Restores the classes, and saves what reconciles find. A failed save loses nothing that the cloud
//! does not have.

use std::sync::Arc;
use std::time::Duration;

use super::NodeClasses;
use super::registry::{Entry, Registry};
use super::selector::Selector;
use crate::model::image::{ClassSpec, NodeClass};
use crate::service::Shared;
use crate::store::node_classes::StoredClass;
use crate::store::{RecordKind, StoreError};

const READ_TIMES_INTERVAL: Duration = Duration::from_secs(60);

/// A class whose terms cannot be read stays listed, with no image and with conditions that say why,
/// until a client replaces or deletes it. Its row is left as it is.
pub async fn restore(shared: &Shared, cloud: &str) -> Result<Registry, StoreError> {
    let now = shared.clock.now();
    let unusable = |mut class: NodeClass, cause: &dyn std::error::Error| {
        let cause = cause.to_string();
        tracing::warn!(cloud, node_class = ?class.name.as_str(), ?cause, "a stored node class cannot be read");
        class.mark_unusable(&format!("the stored node class cannot be read ({cause}); replace or delete it"), now);
        Entry::new(class, Vec::new())
    };
    let mut registry = Registry::new(shared.clock.clone());
    for stored in shared.store.node_classes(cloud, now).await? {
        registry.insert(match stored {
            StoredClass::Readable(class) => match Selector::all_of(&class.spec) {
                Ok(selectors) => Entry::new(*class, selectors),
                Err(cause) => unusable(*class, &cause),
            },
            StoredClass::Unreadable { name, cause } => {
                unusable(NodeClass::new(name, ClassSpec::default(), "", now), &cause)
            }
        });
    }
    Ok(registry)
}

impl NodeClasses {
    /// The caller holds the turn. A class that is not saved stays marked, and its next reconcile
    /// tries again.
    pub(super) async fn save_statuses(&self, classes: &[Arc<NodeClass>]) {
        if classes.is_empty() {
            return;
        }
        let cloud = &self.settings.name;
        if let Err(cause) = self.shared.store.put_node_classes(cloud, classes, &[]).await {
            tracing::warn!(cloud, cause = ?cause.to_string(), "node class status was not stored");
            return;
        }
        let mut registry = self.registry.lock();
        for class in classes {
            registry.mark_saved(&class.name);
        }
    }

    pub(super) async fn keep_saving_read_times(self: Arc<Self>) {
        loop {
            self.shared.clock.sleep(READ_TIMES_INTERVAL).await;
            self.save_read_times().await;
        }
    }

    pub(super) async fn save_read_times_at_shutdown(self: Arc<Self>) {
        self.shared.tasks.stopping().await;
        self.save_read_times().await;
    }

    async fn save_read_times(&self) {
        let times = self.registry.lock().read_times();
        let cloud = &self.settings.name;
        if let Err(cause) = self.shared.store.save_read_times(cloud, RecordKind::NodeClass, &times).await {
            tracing::warn!(cloud, cause = ?cause.to_string(), "the ages of the node classes were not stored");
        }
    }
}
