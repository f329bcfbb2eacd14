//! What a new node of a group would be.

mod capacity;
mod composition;
mod gather;
mod keep_ready;
mod lookups;
mod node_template;
mod parts;
mod prefetch;
mod save_and_restore;

use std::sync::Arc;

use anyhow::Context;

pub use self::composition::{TemplateNeed, without_sizes};
pub use self::gather::NoTemplate;
use self::keep_ready::Keeper;
pub use self::node_template::Template;
use self::parts::Parts;
use self::prefetch::Prefetcher;
use self::save_and_restore::PartSaver;
use super::catalog::{Catalog, Entry};
use super::context::CloudContext;
use super::errors;
use crate::cloud::CloudError;
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{CacheCounters, CacheStats, Freshness, Served, Source};
use crate::model::node_group::{Composition, Estimate, Group, GroupSelector, Launch};

pub struct Templates {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    parts: Arc<Parts>,
    keeper: Arc<Keeper>,
    prefetcher: Arc<Prefetcher>,
    saver: Arc<PartSaver>,
    reads: CacheCounters,
}

impl Templates {
    pub async fn restore(context: &Arc<CloudContext>, catalog: &Arc<Catalog>) -> anyhow::Result<Arc<Self>> {
        let parts = Parts::new(context);
        let saver = PartSaver::restore(context, &parts).await.context("cannot read the stored node templates")?;
        let keeper = Keeper::new(context, catalog, &parts);
        Ok(Arc::new(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            prefetcher: Prefetcher::new(context, catalog, &parts, &keeper),
            keeper,
            parts,
            saver,
            reads: CacheCounters::default(),
        }))
    }

    pub fn start_background_work(&self) {
        self.keeper.start();
        self.prefetcher.start();
        self.saver.start();
    }

    pub async fn template(&self, id: &str, reader: Reader) -> Result<Served<Template>, Error> {
        let template = self.read_template(id, reader).await;
        self.reads.record(template.as_ref().map_or(Source::Miss, |served| served.provenance.source));
        template
    }

    async fn read_template(&self, id: &str, reader: Reader) -> Result<Served<Template>, Error> {
        let entry = self.catalog.serving.find(id, reader).await?;
        let read = self.catalog.serving.read_group(&entry, reader).await;
        let read = read.map_err(|error| errors::read_failed(entry.id(), error))?;
        let group = entry.group().ok_or_else(|| errors::unregistered(entry.id()))?;
        let Served { value: (node, placement), provenance } = gather::read(&self.parts, &group, reader).await?;
        let value = node_template::compose(&*self.context.provider, &group, node, placement);
        Ok(Served { value, provenance: read.and(provenance) })
    }

    /// From the parts in memory, expired or not. Only [`Self::keep_ready`] sees to it that they are there.
    pub fn last_known(&self, group: &Group) -> Result<Template, NoTemplate> {
        let (node, placement) = gather::recall(&self.parts, &self.keeper, group)?;
        Ok(node_template::compose(&*self.context.provider, group, node, placement))
    }

    /// From now on, looks up and renews every part of these groups' templates in the background.
    pub fn keep_ready(&self, selectors: Vec<Arc<GroupSelector>>) {
        self.keeper.select(selectors);
    }

    /// The sizes of a group's members, and of the nodes that it may launch.
    pub async fn composition(
        &self,
        group: &Group,
        need: TemplateNeed,
        estimate: Estimate,
    ) -> Result<Composition, CloudError> {
        composition::with_sizes(&self.parts, group, need, estimate).await
    }

    /// As last looked up, however long ago.
    pub fn last_instance_type(&self, launch: &Launch) -> Option<String> {
        self.parts.last_instance_type(launch)
    }

    /// Fills in [`Self::last_instance_type`]. A failure leaves it as it was.
    pub async fn look_up_instance_type(&self, group: &Group, priority: Priority) {
        let reader = Reader { freshness: Freshness::ANY, priority };
        let _ = self.parts.launch_details(&group.first_choice(), reader).await;
    }

    /// Returns how many parts it dropped, as [`Self::invalidate_all_parts`] does.
    pub fn invalidate(&self, entry: &Entry) -> usize {
        // Labels, taints and the choice of launch template are part of the group itself.
        self.catalog.fetcher.invalidate(entry);
        let dropped = entry.group().map_or(0, |group| {
            let (keys, dropped) = self.parts.invalidate(&group);
            self.keeper.look_up_again(&keys);
            dropped
        });
        self.prefetcher.check_again(entry.id());
        dropped
    }

    pub fn invalidate_all_parts(&self) -> usize {
        let dropped = self.parts.invalidate_all();
        self.keeper.look_up_all_again();
        dropped
    }

    pub fn stats(&self) -> [CacheStats; 2] {
        [self.parts.launches.stats(), self.reads.stats("templates", self.parts.machines.stats().entries)]
    }
}
