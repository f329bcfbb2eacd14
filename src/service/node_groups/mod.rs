//! Node groups of one cloud, whatever its provider. [`NodeGroups`] hands each request to a part.
//!
//! | Part | Owns |
//! |---|---|
//! | [`catalog`] | Which groups there are, and what was last seen of each |
//! | [`templates`] | What a new node of a group would be |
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
mod templates;
mod views;

use std::sync::Arc;
use std::time::Duration;

use self::autoscaler::Autoscaler;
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
pub use self::templates::Template;
use self::templates::Templates;
use self::views::Views;
pub use self::views::{GroupDetail, GroupView};
use super::author::Author;
use super::freezes::Freezes;
use super::operations::Operations;
use super::{CacheKind, Shared};
use crate::cloud::Connection;
use crate::config::AutoscalerSettings;
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{CacheStats, Freshness, Served};
use crate::flow::fair_queue::Lane;
use crate::model::node_group::{Bounds, Node, ResourceLimits};
use crate::model::operation::Operation;

pub struct NodeGroups {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    templates: Arc<Templates>,
    owners: Arc<Owners>,
    views: Arc<Views>,
    registrations: Arc<Registrations>,
    resizer: Arc<Resizer>,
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
        let owners = Owners::new(&context, &catalog, connection);
        let views = Views::new(&context, &catalog, &templates);
        let registrations = Registrations::new(&context, &catalog, &templates, &views);
        let changed_nodes = catalog.registry.subscribe(ChangedNodes::new(on_nodes_changed));
        let resizer = Resizer::restore(&context, &catalog, &templates, changed_nodes, unreadable).await?;

        catalog.start_background_work();
        templates.start_background_work();
        resizer.start_background_work();
        Ok(Arc::new(Self { context, catalog, templates, owners, views, registrations, resizer }))
    }

    pub async fn group(&self, id: &str, reader: Reader) -> Result<Served<GroupView>, Error> {
        self.views.group(id, reader).await
    }

    pub async fn target_size(&self, id: &str, reader: Reader) -> Result<Served<GroupView>, Error> {
        self.views.target_size(id, reader).await
    }

    pub async fn nodes(&self, id: &str, reader: Reader) -> Result<Served<Vec<Node>>, Error> {
        self.views.nodes(id, reader).await
    }

    pub async fn list(&self, reader: Reader) -> Result<Served<Vec<GroupView>>, Error> {
        self.views.list(reader).await
    }

    pub async fn template(&self, id: &str, reader: Reader) -> Result<Served<Template>, Error> {
        self.templates.template(id, reader).await
    }

    /// The group that holds an instance, named by its id or its Kubernetes provider id.
    pub async fn group_of(&self, instance: &str, reader: Reader) -> Result<Served<GroupView>, Error> {
        let owner = self.owners.owner_of(instance, reader).await?;
        Ok(owner.map(|entry| self.views.last_seen(&entry)))
    }

    /// Every group as last seen, however long ago, in the order of their ids.
    pub fn overview(&self) -> Vec<GroupView> {
        self.catalog.registry.members().iter().map(|entry| self.views.last_seen(entry)).collect()
    }

    pub fn last_seen(&self, id: &str) -> Option<GroupView> {
        self.catalog.registry.member(id).map(|entry| self.views.last_seen(&entry))
    }

    pub fn detail(&self, id: &str) -> Option<GroupDetail> {
        self.catalog.registry.member(id).map(|entry| self.views.detail(&entry))
    }

    /// False only if this is known not to be one of the groups.
    pub fn may_have(&self, id: &str) -> bool {
        let may_be_discovered = self.catalog.discovery.is_pending() && self.context.group_id(id).is_ok();
        may_be_discovered || self.catalog.registry.member(id).is_some()
    }

    pub fn serves(&self, id: &str) -> bool {
        self.catalog.registry.member(id).is_some()
    }

    /// Reads those of these groups that are served, in batches. It outdates nothing, so no reader
    /// waits for it or fails with it.
    pub async fn read_again(&self, ids: &[String]) {
        let members: Vec<_> = ids.iter().filter_map(|id| self.catalog.registry.member(id)).collect();
        self.catalog.fetcher.load_all(&members, Reader::background(Freshness::NO_CACHE)).await;
    }

    /// Reads every group again. Fails if discovery does, or if no group that exists can be read.
    pub async fn refresh_all(&self) -> Result<(), Error> {
        let reader = Reader::client(Lane::SHARED, Freshness::NO_CACHE);
        Ok(self.catalog.refresher.refresh_all(reader).await?)
    }

    pub async fn refresh_group(&self, id: &str, priority: Priority) -> Result<GroupView, Error> {
        self.views.refresh(id, priority).await
    }

    /// Makes the next read ask the cloud. What is known stays, to stand in if the cloud then fails.
    pub fn invalidate(&self, kind: Option<CacheKind>, id: Option<&str>) -> Result<(), Error> {
        let entries = match id {
            Some(id) => Vec::from_iter(self.catalog.registry.member(self.context.group_id(id)?)),
            None => self.catalog.registry.members(),
        };
        for entry in &entries {
            self.catalog.fetcher.invalidate(entry);
        }
        if !matches!(kind, Some(CacheKind::Templates | CacheKind::TargetSizes)) {
            self.owners.invalidate();
            if id.is_none() {
                self.catalog.discovery.invalidate();
            }
        }
        if matches!(kind, None | Some(CacheKind::Templates)) {
            if id.is_none() {
                self.templates.invalidate_all_parts();
            }
            for entry in &entries {
                self.templates.invalidate(entry);
            }
        }
        Ok(())
    }

    pub fn registration(&self, id: &str) -> Result<Registration, Error> {
        self.registrations.get(id)
    }

    /// Also says whether the registration is new.
    pub async fn register(
        &self,
        author: Author,
        id: &str,
        bounds: Bounds,
        priority: Priority,
    ) -> Result<(Registration, bool), Error> {
        self.registrations.register(author, id, bounds, priority).await
    }

    pub async fn unregister(&self, author: Author, id: &str) -> Result<(), Error> {
        self.registrations.unregister(author, id).await
    }

    /// Changes a group's size. It ends, and is recorded, even if the caller stops waiting.
    pub async fn write(&self, author: Author, request: WriteRequest) -> Result<Operation, WriteError> {
        self.resizer.write(author, request).await
    }

    pub fn serve_autoscaler(&self, settings: AutoscalerSettings) -> Arc<Autoscaler> {
        Autoscaler::new(settings, &self.context, &self.catalog, &self.templates, &self.resizer)
    }

    pub fn resource_limits(&self) -> Result<ResourceLimits, Error> {
        self.resizer.limits().get()
    }

    pub async fn set_resource_limits(&self, author: Author, limits: ResourceLimits) -> Result<(), Error> {
        self.resizer.limits().set(author, limits).await
    }

    /// How many writes lost their reply and are not settled yet. Each blocks its group.
    pub fn unsettled(&self) -> usize {
        self.resizer.unsettled()
    }

    /// The age of the group that was read longest ago.
    pub fn data_age(&self) -> Option<Duration> {
        let members = self.catalog.registry.members();
        let oldest = members.iter().filter_map(|entry| Some(entry.known()?.read.at)).min()?;
        Some(self.context.clock.since(oldest))
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        let mut stats = Vec::from(self.views.stats());
        stats.push(self.owners.stats());
        stats.extend(self.templates.stats());
        stats
    }
}
