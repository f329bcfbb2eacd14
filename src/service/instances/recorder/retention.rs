//! Deletes what a cloud's settings no longer keep of its instances and their history.

use std::sync::Arc;
use std::time::Duration;

use super::retry::Retry;
use crate::config::CloudSettings;
use crate::service::Shared;
use crate::store::StoreError;

const PRUNE_INTERVAL: Duration = Duration::from_secs(60);

pub async fn run(shared: Shared, settings: Arc<CloudSettings>, retry: Arc<Retry>) {
    let (store, cloud) = (&shared.store, &settings.name);
    if !settings.records_history() && retry.run(|| store.history_complete_since(cloud)).await.is_some() {
        retry.run(|| store.set_history_complete_since(cloud, None)).await;
    }
    if !settings.stores_inventory() {
        retry.run(|| store.delete_inventory(cloud)).await;
    }
    loop {
        let next = shared.clock.sleep(PRUNE_INTERVAL);
        retry.run(|| prune(&shared, &settings)).await;
        next.await;
    }
}

pub async fn prune(shared: &Shared, settings: &CloudSettings) -> Result<(), StoreError> {
    let expired = shared.clock.now() - settings.history.keep;
    shared.store.prune_changes(&settings.name, expired, settings.history.max_changes).await
}
