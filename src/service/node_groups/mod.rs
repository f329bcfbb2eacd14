//! Node groups of one cloud, whatever its provider. [`ScopedGroups`] keeps a caller
//! to its own groups, and hands each request to a part.
//!
//! | Part | Owns |
//! |---|---|
//! | [`catalog`] | Which groups there are, and what was last seen of each |
//! | [`templates`] | What a new node of a group would be |
//! | [`selection`] | Which groups are a caller's own |
//! | [`owners`] | Which group holds an instance |
//! | [`views`] | Groups as callers see them |
//! | [`registration`] | Groups that are added through the API |
//! | [`resize`] | Writes to the cloud, and the resource limits on them |
//! | [`autoscaler`] | The groups as one Cluster Autoscaler is shown them, and its writes |
//!
//! Each part uses only those above it.

pub mod autoscaler;
mod catalog;
mod changed_nodes;
mod context;
mod errors;
mod owners;
mod registration;
mod resize;
mod scoped;
mod selection;
mod templates;
mod views;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use self::autoscaler::{Autoscaler, Selectors};
use self::catalog::Catalog;
pub use self::catalog::SizeSample;
use self::changed_nodes::ChangedNodes;
pub use self::changed_nodes::OnNodesChanged;
use self::context::CloudContext;
use self::owners::Owners;
pub use self::registration::Registration;
use self::registration::Registrations;
use self::resize::Resizer;
pub use self::resize::{WriteError, WriteRequest};
pub use self::scoped::ScopedGroups;
use self::selection::Selection;
pub use self::templates::Template;
use self::templates::Templates;
use self::views::Views;
pub use self::views::{GroupDetail, GroupView};
use super::Shared;
use super::author::Author;
use super::freezes::Freezes;
use super::operations::Operations;
use crate::cloud::Connection;
use crate::config::AutoscalerSettings;
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::cache::{CacheStats, Freshness};
use crate::model::node_group::{Group, ResourceLimits};
use crate::model::operation::Operation;

pub struct NodeGroups {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    templates: Arc<Templates>,
    selection: Arc<Selection>,
    owners: Arc<Owners>,
    views: Arc<Views>,
    registrations: Arc<Registrations>,
    resizer: Arc<Resizer>,
    autoscalers: RwLock<BTreeMap<String, Arc<Autoscaler>>>,
    autoscaler_selectors: Selectors,
}

impl NodeGroups {
    /// Loads what is stored and starts the background work. Waits for no cloud.
    pub async fn start(
        shared: &Shared,
        connection: &Connection,
        operations: &Arc<Operations>,
        freezes: &Arc<Freezes>,
        on_nodes_changed: OnNodesChanged,
    ) -> anyhow::Result<Arc<Self>> {
        let provider = crate::cloud::group_provider(connection)?;
        let context =
            CloudContext::new(shared, connection.settings.clone(), provider, operations.clone(), freezes.clone());
        let catalog = Catalog::new(&context);
        let unreadable = catalog.saver.restore().await?;
        let templates = Templates::restore(&context, &catalog).await?;
        let selection = Selection::new(&context, &catalog);
        let owners = Owners::new(&context, &catalog, &selection, connection);
        let views = Views::new(&context, &catalog, &templates, &selection);
        let registrations = Registrations::new(&context, &catalog, &templates, &selection, &views);
        let changed_nodes = catalog.registry.subscribe(ChangedNodes::new(on_nodes_changed));
        let resizer = Resizer::restore(&context, &catalog, &templates, changed_nodes, unreadable).await?;

        catalog.start_background_work();
        templates.start_background_work();
        resizer.start_background_work();
        Ok(Arc::new(Self {
            context,
            catalog,
            templates,
            selection,
            owners,
            views,
            registrations,
            resizer,
            autoscalers: RwLock::default(),
            autoscaler_selectors: Selectors::default(),
        }))
    }

    pub fn serves(&self, id: &str) -> bool {
        self.catalog.registry.member(id).is_some()
    }

    /// Whether a node of this cloud could have that id.
    pub fn is_instance_id(&self, id: &str) -> bool {
        self.context.provider.check_instance_id(id).is_ok()
    }

    /// Reads those of these groups that are served, in batches. It outdates nothing, so no reader
    /// waits for it or fails with it.
    pub async fn read_again(&self, ids: &[String]) {
        let members: Vec<_> = ids.iter().filter_map(|id| self.catalog.registry.member(id)).collect();
        self.catalog.fetcher.load_all(&members, Reader::background(Freshness::NO_CACHE)).await;
    }

    /// Changes a group's size. It ends, and is recorded, even if the caller stops waiting.
    pub async fn write(&self, author: Author, request: WriteRequest) -> Result<Operation, WriteError> {
        self.resizer.write(author, request).await
    }

    /// The group whose last read listed this instance, whoever's it is.
    pub fn last_group_of(&self, instance: &str) -> Option<Arc<Group>> {
        self.catalog.registry.holder_of(instance)?.group()
    }

    /// Serves exactly these. One whose settings are as before goes on as it is. `predecessors` are
    /// those of the cloud's previous run.
    pub fn serve_autoscalers<'a>(
        &self,
        wanted: impl Iterator<Item = &'a AutoscalerSettings>,
        predecessors: &[Arc<Autoscaler>],
    ) {
        let Self { context, catalog, templates, resizer, autoscaler_selectors, .. } = self;
        let mut served = self.autoscalers.write();
        let keep_or_create = |settings: &AutoscalerSettings| {
            let kept = served.get(&settings.name).filter(|earlier| earlier.settings() == settings).cloned();
            let create =
                || Autoscaler::new(settings.clone(), context, catalog, templates, resizer, autoscaler_selectors);
            (settings.name.clone(), kept.unwrap_or_else(create))
        };
        let autoscalers: BTreeMap<_, _> = wanted.map(keep_or_create).collect();
        let selectors: Vec<_> = autoscalers.values().map(|it| Arc::new(it.settings().groups())).collect();
        templates.keep_ready(selectors.clone());
        *autoscaler_selectors.write() = selectors;
        for earlier in served.values().chain(predecessors) {
            if let Some(successor) = autoscalers.get(&earlier.settings().name).filter(|it| !Arc::ptr_eq(it, earlier)) {
                successor.take_over_from(earlier);
            }
        }
        *served = autoscalers;
    }

    pub fn autoscaler(&self, name: &str) -> Option<Arc<Autoscaler>> {
        self.autoscalers.read().get(name).cloned()
    }

    /// In the order of their names.
    pub fn autoscalers(&self) -> Vec<Arc<Autoscaler>> {
        self.autoscalers.read().values().cloned().collect()
    }

    pub fn resource_limits(&self) -> Result<ResourceLimits, Error> {
        self.resizer.limits().get()
    }

    /// How many writes lost their reply and are not settled yet. Each blocks its group.
    pub fn unsettled(&self) -> usize {
        self.resizer.unsettled()
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        let mut stats = Vec::from(self.views.stats());
        stats.push(self.owners.stats());
        stats.extend(self.templates.stats());
        stats
    }
}
