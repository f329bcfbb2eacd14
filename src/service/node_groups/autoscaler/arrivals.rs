//! Reads a group a few more times after an autoscaler has grown it, so that a failed launch is
//! known within seconds and not at the next refresh.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::flow::Reader;
use crate::flow::cache::Freshness;
use crate::service::node_groups::catalog::{Catalog, Entry};
use crate::service::node_groups::context::CloudContext;

/// Seconds before each read. They add up to about the default `refresh`.
const PAUSES: [u64; 6] = [2, 5, 5, 10, 15, 20];

pub struct Arrivals {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    /// By group id.
    watches: Mutex<HashMap<String, AbortHandle>>,
}

impl Arrivals {
    pub fn new(context: &Arc<CloudContext>, catalog: &Arc<Catalog>) -> Self {
        Self { context: context.clone(), catalog: catalog.clone(), watches: Mutex::default() }
    }

    /// Replaces any earlier watch on the group.
    pub fn watch(&self, entry: Arc<Entry>) {
        let id = entry.id().to_owned();
        let context = self.context.clone();
        let catalog = self.catalog.clone();
        let task = self.context.tasks.spawn(async move {
            tokio::select! {
                () = read_while_awaited(&context, &catalog, entry) => {}
                () = context.tasks.stopping() => {}
            }
        });
        let mut watches = self.watches.lock();
        watches.retain(|_, watch| !watch.is_finished());
        if let Some(earlier) = watches.insert(id, task.abort_handle()) {
            earlier.abort();
        }
    }
}

async fn read_while_awaited(context: &CloudContext, catalog: &Catalog, entry: Arc<Entry>) {
    for seconds in PAUSES {
        context.clock.sleep(Duration::from_secs(seconds)).await;
        let Some(known) = entry.known() else { return };
        let is_awaited = known.placeholders.iter().count() > known.failed_placeholders;
        // A cloud that is failing gets no more calls than the refresh makes.
        if !is_awaited || entry.failure().is_some() {
            return;
        }
        catalog.fetcher.load_all(std::slice::from_ref(&entry), Reader::background(Freshness::NO_CACHE)).await;
    }
}
