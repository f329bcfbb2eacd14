//! A group as a read that waits for its next change sees it. Nothing here asks the cloud or counts as a read.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::{GroupView, Views, nodes_of};
use crate::error::Error;
use crate::flow::cache::{Provenance, Served};
use crate::model::node_group::Node;
use crate::service::node_groups::catalog::{Entry, Snapshot};
use crate::service::node_groups::errors;

pub struct WatchedGroup<'a> {
    views: &'a Views,
    entry: Arc<Entry>,
    snapshot: Snapshot,
    provenance: Provenance,
    /// Completes when the group may have changed since, or its cloud stops.
    pub changed: BoxFuture<'static, ()>,
}

impl Views {
    pub fn watch(&self, entry: Arc<Entry>) -> Result<WatchedGroup<'_>, Error> {
        let next_change = entry.next_change();
        let tasks = self.context.tasks.clone();
        let changed = Box::pin(async move {
            tokio::select! {
                () = next_change => {}
                () = tasks.stopping() => {}
            }
        });
        // The age is taken first, so that it is never less than the snapshot's.
        let provenance = self.catalog.serving.last_read(&entry);
        let snapshot = entry.snapshot();
        let Some(provenance) = provenance.filter(|_| snapshot.known.is_some()) else {
            let cause = snapshot.failure.map_or_else(errors::not_read_yet, |failure| failure.value);
            return Err(errors::read_failed(entry.id(), cause));
        };
        Ok(WatchedGroup { views: self, entry, snapshot, provenance, changed })
    }
}

impl WatchedGroup<'_> {
    pub fn view(&self) -> Served<GroupView> {
        Served { value: self.views.view(&self.entry, &self.snapshot), provenance: self.provenance }
    }

    pub fn nodes(&self) -> Served<Vec<Node>> {
        Served { value: nodes_of(&self.snapshot), provenance: self.provenance }
    }
}
