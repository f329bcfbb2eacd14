//! Answers reads of groups from the catalog, and counts them.

mod group_view;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use self::group_view::read_error;
pub use self::group_view::{GroupDetail, GroupView};
pub use self::watch::WatchedGroup;
use super::catalog::{AllGroups, Catalog, Entry, Snapshot};
use super::context::CloudContext;
use super::errors;
use super::selection::{SelectedGroups, Selection};
use super::templates::Templates;
use crate::cloud::{CloudError, Kind};
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{CacheCounters, CacheStats, Freshness, Provenance, Served, Source};
use crate::model::node_group::{GroupSelector, Node};

/// How long [`Views::load_details`] waits.
const DETAILS_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Views {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    templates: Arc<Templates>,
    selection: Arc<Selection>,
    group_reads: CacheCounters,
    size_reads: CacheCounters,
}

impl Views {
    pub fn new(
        context: &Arc<CloudContext>,
        catalog: &Arc<Catalog>,
        templates: &Arc<Templates>,
        selection: &Arc<Selection>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            templates: templates.clone(),
            selection: selection.clone(),
            group_reads: CacheCounters::default(),
            size_reads: CacheCounters::default(),
        })
    }

    pub async fn group(&self, id: &str, reader: Reader) -> Result<Served<GroupView>, Error> {
        let served = self.read(id, reader, &self.group_reads).await?;
        Ok(served.map(|(entry, snapshot)| self.view(&entry, &snapshot)))
    }

    /// The same answer as [`Self::group`], counted apart because autoscalers ask for it most.
    pub async fn target_size(&self, id: &str, reader: Reader) -> Result<Served<GroupView>, Error> {
        let served = self.read(id, reader, &self.size_reads).await?;
        Ok(served.map(|(entry, snapshot)| self.view(&entry, &snapshot)))
    }

    pub async fn nodes(&self, id: &str, reader: Reader) -> Result<Served<Vec<Node>>, Error> {
        let served = self.read(id, reader, &self.group_reads).await?;
        Ok(served.map(|(_, snapshot)| nodes_of(&snapshot)))
    }

    async fn read(
        &self,
        id: &str,
        reader: Reader,
        counters: &CacheCounters,
    ) -> Result<Served<(Arc<Entry>, Snapshot)>, Error> {
        let entry = self.catalog.serving.find(id, reader).await?;
        let read = self.catalog.serving.read_group(&entry, reader).await;
        counters.record(read.as_ref().map_or(Source::Miss, |provenance| provenance.source));
        let provenance = read.map_err(|error| errors::read_failed(entry.id(), error))?;
        let snapshot = entry.snapshot();
        // It may have been unregistered, or found deleted, since the read.
        if snapshot.known.is_none() {
            return Err(errors::unregistered(entry.id()));
        }
        Ok(Served { value: (entry, snapshot), provenance })
    }

    /// A group that cannot be read is listed with its error. The listing fails only if none can be.
    pub async fn list(&self, selector: &GroupSelector, reader: Reader) -> Result<Served<Vec<GroupView>>, Error> {
        let listing = self.selection.read_all(selector, reader).await.and_then(|selected| self.listing(selected));
        self.group_reads.record(listing.as_ref().map_or(Source::Miss, |served| served.provenance.source));
        Ok(listing?)
    }

    fn listing(&self, selected: SelectedGroups) -> Result<Served<Vec<GroupView>>, CloudError> {
        let AllGroups { discovery, groups } = selected.own;
        let reads = groups.iter().filter_map(|(_, result)| result.as_ref().ok());
        let read = reads.copied().reduce(Provenance::and);
        let mut failures = groups.iter().filter_map(|(_, result)| result.as_ref().err()).chain(&selected.undecided);
        if read.is_none()
            && let Some(failure) = failures.find(|error| error.kind != Kind::NotFound)
        {
            return Err(failure.clone());
        }
        let provenance = read.into_iter().chain(discovery).fold(self.context.nothing_read(), Provenance::and);
        let views = groups.iter().map(|(entry, result)| match result {
            Ok(_) => self.last_seen(entry),
            Err(error) => self.without_figures(entry, error),
        });
        Ok(Served { value: views.collect(), provenance })
    }

    /// For a group whose last read is too old for this reader, and whose new read failed.
    fn without_figures(&self, entry: &Entry, error: &CloudError) -> GroupView {
        let view = self.view(entry, &Snapshot { known: None, ..entry.snapshot() });
        GroupView { error: Some(read_error(entry.id(), error)), ..view }
    }

    /// Neither asks the cloud nor counts as a read.
    pub fn last_seen(&self, entry: &Entry) -> GroupView {
        self.view(entry, &entry.snapshot())
    }

    /// Neither asks the cloud nor counts as a read.
    pub fn detail(&self, entry: &Entry) -> GroupDetail {
        let snapshot = entry.snapshot();
        GroupDetail { group: self.view(entry, &snapshot), nodes: nodes_of(&snapshot), history: entry.history() }
    }

    pub async fn refresh(&self, id: &str, priority: Priority) -> Result<GroupView, Error> {
        let reader = Reader { freshness: Freshness::NO_CACHE, priority };
        let entry = self.catalog.serving.find(id, reader).await?;
        let read = self.catalog.serving.read_group(&entry, reader).await;
        read.map_err(|error| errors::read_failed(entry.id(), error))?;
        self.load_details(&entry, priority).await;
        self.catalog.saver.save_changed().await;
        Ok(self.last_seen(&entry))
    }

    /// Waits briefly for what is otherwise looked up in the background: the instance type, and the
    /// reason why launches fail.
    pub async fn load_details(&self, entry: &Entry, priority: Priority) {
        let Some(group) = entry.group() else { return };
        let instance_type = self.templates.look_up_instance_type(&group, priority);
        let launch_failure = self.catalog.launch_failures.look_up(entry, priority);
        let _ = timeout(DETAILS_TIMEOUT, async { tokio::join!(instance_type, launch_failure) }).await;
    }

    pub fn stats(&self) -> [CacheStats; 2] {
        let known = self.catalog.registry.members().iter().filter(|entry| entry.known().is_some()).count();
        [self.group_reads.stats("node-groups", known), self.size_reads.stats("target-sizes", known)]
    }

    fn view(&self, entry: &Entry, snapshot: &Snapshot) -> GroupView {
        GroupView::new(entry.id(), snapshot, &self.templates)
    }
}

fn nodes_of(snapshot: &Snapshot) -> Vec<Node> {
    snapshot.known.as_ref().map(|known| known.census.nodes(&known.group)).unwrap_or_default()
}
