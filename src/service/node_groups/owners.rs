//! Which group holds an instance: from the catalog's index, or else from a batched lookup whose
//! "none" is short-lived.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::catalog::{AllGroups, Catalog, Entry, Event, Listener};
use super::context::CloudContext;
use super::errors;
use super::selection::{Ownership, SelectedGroups, Selection};
use crate::cloud::groups::is_foreign_node;
use crate::cloud::{CloudError, Connection, Kind};
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::batch::{Batcher, Executor, Jobs, lane_for};
use crate::flow::budget::Priority;
use crate::flow::cache::{Cache, CacheCounters, CacheStats, LoadError, Observed, Provenance, Served, Source};
use crate::flow::fair_queue::Lane;
use crate::model::node_group::{GroupSelector, instance_id_of};
use crate::text::quoted;

const CONCURRENT_LOOKUPS: usize = 4;

/// The value is absent for an instance that is in none of the caller's groups.
type Owner = Served<Option<Arc<Entry>>>;

pub struct Owners {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    selection: Arc<Selection>,
    /// What the cloud said of instances that the index lacks.
    looked_up: Arc<Cache<String, Option<String>, CloudError>>,
    /// Absent where the cloud has no such lookup.
    batcher: Option<Arc<Batcher<LookUpOwners>>>,
    reads: CacheCounters,
}

impl Owners {
    pub fn new(
        context: &Arc<CloudContext>,
        catalog: &Arc<Catalog>,
        selection: &Arc<Selection>,
        connection: &Connection,
    ) -> Arc<Self> {
        let policy = connection.cache_policy(context.settings.cache.max_instances);
        let batcher = context.provider.batch_sizes().owners.map(|max_items| {
            let lookups = Arc::new(Semaphore::new(CONCURRENT_LOOKUPS));
            Batcher::new(LookUpOwners { context: context.clone(), lookups }, context.batch_limits(max_items))
        });
        catalog.registry.subscribe(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            selection: selection.clone(),
            looked_up: Cache::new("node-owners", policy, context.clock.clone()),
            batcher,
            reads: CacheCounters::default(),
        })
    }

    /// `instance` is an instance id or a Kubernetes provider id.
    pub async fn owner_of(
        &self,
        selector: &GroupSelector,
        instance: &str,
        reader: Reader,
    ) -> Result<Served<Arc<Entry>>, Error> {
        if is_foreign_node(self.context.settings.provider, instance) {
            let detail = format!("{} is not an instance of this cloud, so it is in no node group", quoted(instance));
            return Err(Error::new(Code::NoNodeGroup, detail));
        }
        let instance = instance_id_of(instance);
        self.context.provider.check_instance_id(instance).map_err(Error::invalid)?;
        let found = self.find(selector, instance, reader).await;
        self.reads.record(found.as_ref().map_or(Source::Miss, |found| found.provenance.source));
        let Served { value: Some(entry), provenance } = found? else {
            let detail = format!("{} is in no registered node group", quoted(instance));
            return Err(Error::new(Code::NoNodeGroup, detail));
        };
        Ok(Served { value: entry, provenance })
    }

    pub fn invalidate(&self) {
        self.looked_up.invalidate_all();
    }

    pub fn stats(&self) -> CacheStats {
        let entries = self.catalog.registry.indexed_instances() + self.looked_up.stats().entries;
        self.reads.stats("node-owners", entries)
    }

    async fn find(&self, selector: &GroupSelector, instance: &str, reader: Reader) -> Result<Owner, CloudError> {
        let registry = &self.catalog.registry;
        if let Some(entry) = registry.holder_of(instance) {
            if self.selection.is_own(selector, &entry, reader).await? {
                let read = self.catalog.serving.read_group(&entry, reader).await;
                // The read may have shown that the instance has left, or that its group is gone.
                if registry.holder_of(instance).is_some_and(|holder| Arc::ptr_eq(&holder, &entry)) {
                    return Ok(Served { provenance: read?, value: self.if_still_own(selector, entry) });
                }
            } else if let Some(provenance) = self.fresh_enough(&entry, reader) {
                return Ok(Served { value: None, provenance });
            }
        }
        match &self.batcher {
            Some(batcher) => self.look_up(batcher.clone(), selector, instance, reader).await,
            None => self.search_all_groups(selector, instance, reader).await,
        }
    }

    /// The read that was just made may have shown that the group has lost its tags.
    fn if_still_own(&self, selector: &GroupSelector, entry: Arc<Entry>) -> Option<Arc<Entry>> {
        (self.selection.ownership(selector, &entry) == Ownership::Own).then_some(entry)
    }

    /// Another's group is not read again. If its last read is too old, the instance is sought like any stranger.
    fn fresh_enough(&self, entry: &Entry, reader: Reader) -> Option<Provenance> {
        let age = self.context.clock.since(entry.known()?.read.at);
        let hit = Provenance { age, ..self.context.nothing_read() };
        (age < hit.lifetime && reader.freshness.accepts(age)).then_some(hit)
    }

    async fn look_up(
        &self,
        batcher: Arc<Batcher<LookUpOwners>>,
        selector: &GroupSelector,
        instance: &str,
        reader: Reader,
    ) -> Result<Owner, CloudError> {
        let catalog = self.catalog.clone();
        let key = instance.to_owned();
        let load = move |_| {
            let submitted = batcher.submit(&(), key, reader.lane());
            async move {
                let queued = submitted.map_err(|_| errors::queue_full())?;
                let Observed { value: group, at } = queued.await.map_err(|_| CloudError::no_answer())??;
                let is_member = |group: &String| catalog.registry.member(group).is_some();
                // A group that is not known yet may be one that discovery has still to find.
                if group.as_ref().is_some_and(|group| !is_member(group)) {
                    catalog.serving.require_fresh_discovery(reader).await?;
                }
                Ok(Observed { value: group.filter(is_member), at })
            }
        };
        let owner = self.looked_up.get(&instance.to_owned(), reader.freshness, load).await?;
        let Some(entry) = owner.value.as_ref().and_then(|group| self.catalog.registry.member(group)) else {
            return Ok(owner.map(|_| None));
        };
        if !self.selection.is_own(selector, &entry, reader).await? {
            return Ok(owner.map(|_| None));
        }
        let read = self.catalog.serving.read_group(&entry, reader).await?;
        Ok(Served { value: self.if_still_own(selector, entry), provenance: owner.provenance.and(read) })
    }

    /// Without a lookup, an instance is in no group only if a fresh read of every group lacks it.
    async fn search_all_groups(
        &self,
        selector: &GroupSelector,
        instance: &str,
        reader: Reader,
    ) -> Result<Owner, CloudError> {
        let SelectedGroups { own, undecided } = self.selection.read_all(selector, reader).await?;
        let AllGroups { discovery, groups } = own;
        if let Some(holder) = self.catalog.registry.holder_of(instance)
            && let Some((entry, read)) = groups.iter().find(|(entry, _)| entry.id() == holder.id())
        {
            return Ok(Served { value: Some(entry.clone()), provenance: read.clone()? });
        }
        if let Some(error) = undecided {
            return Err(error);
        }
        let mut provenance = discovery.unwrap_or_else(|| self.context.nothing_read());
        for (entry, read) in groups {
            match read {
                Ok(read) if read.source == Source::Stale => {
                    return Err(entry.failure().map_or_else(CloudError::no_answer, |failure| failure.value));
                }
                Ok(read) => provenance = provenance.and(read),
                Err(error) if error.kind == Kind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        if provenance.source == Source::Stale {
            return Err(CloudError::new(Kind::Unavailable, "the cloud's groups could not be listed"));
        }
        Ok(Served { value: None, provenance })
    }
}

impl Listener for Owners {
    fn notify(&self, event: Event) {
        match event {
            Event::Read(_, change) => {
                for instance in &change.left {
                    self.looked_up.evict_older(instance, change.at);
                }
            }
            // A cached "none" may only have meant that the instance's group was not a member.
            Event::JoinedOrLeft(_) => self.invalidate(),
            Event::MembershipEdited => {}
        }
    }
}

struct LookUpOwners {
    context: Arc<CloudContext>,
    lookups: Arc<Semaphore>,
}

impl Executor for LookUpOwners {
    type Group = ();
    type Key = String;
    type Output = Result<Observed<Option<String>>, CloudError>;
    type Ticket = Option<OwnedSemaphorePermit>;

    async fn admit(&self, (): &(), _: Lane) -> Result<Self::Ticket, Self::Output> {
        Ok(self.lookups.clone().acquire_owned().await.ok())
    }

    fn budget_is_low(&self) -> bool {
        self.lookups.available_permits() == 0
    }

    async fn execute(&self, _permit: Self::Ticket, (): &(), jobs: Jobs<Self>) -> Jobs<Self> {
        let ids: Vec<_> = jobs.iter().map(|job| job.key.clone()).collect();
        let at = self.context.clock.moment();
        let owners = self.context.provider.owners(&ids, Priority::Read(lane_for(&jobs)).into()).await;
        for job in jobs {
            let owner = owners.as_ref().map(|owners| Observed { value: owners.get(&job.key).cloned(), at });
            job.answer(&owner.map_err(Clone::clone));
        }
        Vec::new()
    }
}
