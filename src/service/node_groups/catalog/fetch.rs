//! Reads groups from the cloud into their entries. All who want one group share one load.

use std::sync::Arc;

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::batch::{BatchKey, GroupResult, ReadGroups, take_group};
use super::entry::{Entry, GroupRead};
use super::registry::{Event, Listener, Registry};
use crate::cloud::{CallOptions, CloudError};
use crate::flow::Reader;
use crate::flow::batch::Batcher;
use crate::flow::budget::Priority;
use crate::flow::cache::{LoadError, Source};
use crate::flow::single_flight::SingleFlight;
use crate::model::node_group::Group;
use crate::service::node_groups::context::CloudContext;
use crate::service::node_groups::errors;

/// Of one [`Fetcher::load_all`], so that it slows down with the budget and never piles up in it.
const CONCURRENT_BATCHES: usize = 4;

pub struct Fetcher {
    context: Arc<CloudContext>,
    registry: Arc<Registry>,
    /// By group id. A load has no value, since it stores what it finds in the group's entry.
    loads: Arc<SingleFlight<String, (), CloudError>>,
    batcher: Arc<Batcher<ReadGroups>>,
}

/// Ends an entry's load when dropped, so also when the load is abandoned.
struct Loading(Arc<Entry>);

impl Drop for Loading {
    fn drop(&mut self) {
        self.0.end_load();
    }
}

impl Fetcher {
    pub(super) fn new(context: &Arc<CloudContext>, registry: &Arc<Registry>) -> Arc<Self> {
        let limits = context.batch_limits(context.provider.batch_sizes().groups);
        registry.subscribe(Self {
            context: context.clone(),
            registry: registry.clone(),
            loads: SingleFlight::new(context.settings.timeout, context.clock.clone()),
            batcher: Batcher::new(ReadGroups::new(context), limits),
        })
    }

    /// Makes the next reader start a load. What is known stays, to be served stale if that fails.
    ///
    /// Returns whether a read was cached.
    pub fn invalidate(&self, entry: &Entry) -> bool {
        let before = entry.read_status();
        entry.invalidate(self.context.clock.moment());
        self.loads.fence(&entry.id().to_owned());
        before.read_at.is_some() && !before.is_invalidated
    }

    /// Starts or joins a load before it returns. The entry gets the result, awaited or not.
    pub(super) fn load(
        &self,
        entry: &Arc<Entry>,
        reader: Reader,
    ) -> impl Future<Output = Result<Source, CloudError>> + Send + use<> {
        let id = entry.id().to_owned();
        let entry = entry.clone();
        let registry = self.registry.clone();
        let batcher = self.batcher.clone();
        let shared_load = self.loads.run(&id, reader.freshness, move |_| {
            let is_isolated = entry.begin_load();
            let loading = Loading(entry.clone());
            let key = BatchKey::new(reader.priority, is_isolated.then(|| entry.id().to_owned()));
            let submitted = batcher.submit(&key, entry.id().to_owned(), reader.lane());
            async move {
                let queued = submitted.map_err(|_| errors::queue_full())?;
                let GroupResult { read, should_isolate } = queued.await.map_err(|_| CloudError::no_answer())?;
                drop(loading);
                if should_isolate {
                    entry.isolate();
                }
                registry.store_result(&entry, read.value, read.at).map(drop)
            }
        });
        async move { shared_load.await.map(|((), source)| source) }
    }

    /// Holds the batch back until every load that `start_all` starts has joined it.
    pub(super) fn together<T>(&self, priority: Priority, start_all: impl FnOnce() -> T) -> T {
        self.batcher.together(&BatchKey::new(priority, None), start_all)
    }

    /// The results are in no particular order.
    pub async fn load_all(&self, entries: &[Arc<Entry>], reader: Reader) -> Vec<Result<Source, CloudError>> {
        let batch_size = self.context.provider.batch_sizes().groups;
        let batches: Vec<Vec<_>> = entries.chunks(batch_size).map(<[_]>::to_vec).collect();
        let load_batch = |batch: Vec<Arc<Entry>>| {
            let start_all = || batch.iter().map(|entry| self.load(entry, reader)).collect::<Vec<_>>();
            join_all(self.together(reader.priority, start_all))
        };
        stream::iter(batches).map(load_batch).buffer_unordered(CONCURRENT_BATCHES).concat().await
    }

    /// A call that begins now and is shared with nobody, for a write to rely on.
    pub async fn read_now(&self, entry: &Arc<Entry>, options: CallOptions) -> Result<GroupRead, CloudError> {
        let at = self.context.clock.moment();
        let result = self.read_without_storing(entry.id(), options).await;
        self.registry.store_result(entry, result, at)
    }

    pub async fn read_without_storing(&self, id: &str, options: CallOptions) -> Result<Arc<Group>, CloudError> {
        let mut found = self.context.provider.read_groups(&[id.to_owned()], options).await?;
        take_group(&mut found, id)
    }
}

impl Listener for Fetcher {
    fn notify(&self, event: Event) {
        // A running load may be for an entry that has been emptied or replaced since.
        if let Event::JoinedOrLeft(entry) = event {
            self.loads.fence(&entry.id().to_owned());
        }
    }
}
