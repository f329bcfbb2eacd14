//! Which group holds an instance: from the index, or else from a batched lookup whose "none" is short-lived.

use std::sync::Arc;

use tokio::time::Instant;

use super::fetch::{batch_limits, lane_of, queue_full};
use super::{GroupView, NodeGroups, refusal};
use crate::clock::Clock;
use crate::cloud::groups::{GroupProvider, is_foreign_node};
use crate::cloud::{CloudError, Connection, Kind};
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::batch::{Batcher, Executor, Jobs, lane_for};
use crate::flow::budget::Priority;
use crate::flow::cache::{Cache, CacheCounters, CacheStats, Freshness, LoadError, Observed, Served, Source};
use crate::flow::fair_queue::Lane;
use crate::model::node_group::instance_id_of;
use crate::text::quoted;

const CONCURRENT_LOOKUPS: usize = 4;

pub struct Owners {
    /// What the cloud said of instances that the index lacks.
    looked_up: Arc<Cache<String, Option<String>, CloudError>>,
    /// Absent where the cloud has no such lookup.
    batcher: Option<Arc<Batcher<LookUp>>>,
    reads: CacheCounters,
}

impl Owners {
    pub fn new(provider: &Arc<dyn GroupProvider>, connection: &Connection) -> Self {
        let Connection { settings, clock, .. } = connection;
        let policy = connection.cache_policy(settings.cache.max_instances);
        let batcher = provider.batch_sizes().owners.map(|max_items| {
            let room = Arc::new(tokio::sync::Semaphore::new(CONCURRENT_LOOKUPS));
            Batcher::new(
                LookUp { provider: provider.clone(), clock: clock.clone(), room },
                batch_limits(settings, max_items),
            )
        });
        Self { looked_up: Cache::new("node-owners", policy, clock.clone()), batcher, reads: CacheCounters::default() }
    }

    pub fn invalidate(&self) {
        self.looked_up.invalidate_all();
    }

    /// A read that began `at` showed that these have left their group.
    pub fn disprove(&self, instances: &[String], at: Instant) {
        instances.iter().for_each(|instance| self.looked_up.evict_older(instance, at));
    }

    pub fn stats(&self, indexed: usize) -> CacheStats {
        self.reads.stats("node-owners", indexed + self.looked_up.stats().entries)
    }
}

impl NodeGroups {
    /// The registered group that holds an instance, named by its id or its Kubernetes provider id.
    pub async fn group_of(
        self: &Arc<Self>,
        instance: &str,
        Reader { freshness, priority }: Reader,
    ) -> Result<Served<GroupView>, Error> {
        if is_foreign_node(self.settings.provider, instance) {
            let detail = format!("{} is not an instance of this cloud, so it is in no node group", quoted(instance));
            return Err(Error::new(Code::NoNodeGroup, detail));
        }
        let instance = instance_id_of(instance);
        self.provider.check_instance_id(instance).map_err(Error::invalid)?;
        let found = self.find_holder(instance, freshness, priority).await;
        self.owners.reads.record(found.as_ref().map_or(Source::Miss, |found| found.provenance.source));
        let Served { value, provenance } = found?;
        let none = || Error::new(Code::NoNodeGroup, format!("{} is in no registered node group", quoted(instance)));
        Ok(Served { value: value.ok_or_else(none)?, provenance })
    }

    async fn find_holder(
        self: &Arc<Self>,
        instance: &str,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Served<Option<GroupView>>, CloudError> {
        if let Some(slot) = self.registry.holder_of(instance) {
            let read = self.bring_up_to_date(&slot, freshness, priority).await;
            // The read may have shown that the instance has left, or that its group is gone.
            if self.registry.holder_of(instance).is_some_and(|holder| Arc::ptr_eq(&holder, &slot)) {
                return Ok(Served { provenance: read?, value: Some(self.view(&slot, &slot.state.lock(), true)) });
            }
        }
        let Some(batcher) = self.owners.batcher.clone() else {
            return self.search_groups(instance, freshness, priority).await;
        };
        let (this, key) = (self.clone(), instance.to_owned());
        let look_up = move |_| {
            let submitted = batcher.submit(&(), key, lane_of(priority));
            async move {
                let found = submitted.map_err(|_| queue_full())?.await.map_err(|_| CloudError::no_answer())??;
                // A group that is not known yet may be one that discovery has still to find.
                if found.value.as_ref().is_some_and(|group| this.registry.member(group).is_none()) {
                    this.discovered(Freshness { allow_stale: false, ..freshness }, priority).await?;
                }
                Ok(Observed { value: found.value.filter(|group| this.registry.member(group).is_some()), ..found })
            }
        };
        let owner = self.owners.looked_up.get(&instance.to_owned(), freshness, look_up).await?;
        let Some(slot) = owner.value.as_ref().and_then(|group| self.registry.member(group)) else {
            return Ok(owner.map(|_| None));
        };
        let read = self.bring_up_to_date(&slot, freshness, priority).await?;
        Ok(Served { value: Some(self.view(&slot, &slot.state.lock(), true)), provenance: owner.provenance.and(read) })
    }

    /// Without a lookup, an instance is in no group only if every group has been read and lacks it.
    async fn search_groups(
        self: &Arc<Self>,
        instance: &str,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Served<Option<GroupView>>, CloudError> {
        let (discovery, groups) = self.survey(freshness, priority).await?;
        let holder = self.registry.holder_of(instance);
        if let Some((slot, read)) = groups.iter().find(|(slot, _)| holder.as_ref().is_some_and(|it| it.id == slot.id)) {
            return Ok(Served { provenance: read.clone()?, value: Some(self.view(slot, &slot.state.lock(), true)) });
        }
        let mut provenance = discovery.map_or(self.nothing_read(), |discovery| discovery.and(self.nothing_read()));
        for (slot, read) in groups {
            match read {
                Ok(read) if read.source == Source::Stale => return Err(refusal::last_failure(&slot)),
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

struct LookUp {
    provider: Arc<dyn GroupProvider>,
    clock: Clock,
    room: Arc<tokio::sync::Semaphore>,
}

impl Executor for LookUp {
    type Group = ();
    type Key = String;
    type Output = Result<Observed<Option<String>>, CloudError>;
    type Ticket = Option<tokio::sync::OwnedSemaphorePermit>;

    async fn admit(&self, (): &(), _: Lane) -> Result<Self::Ticket, Self::Output> {
        Ok(self.room.clone().acquire_owned().await.ok())
    }

    fn budget_is_low(&self) -> bool {
        self.room.available_permits() == 0
    }

    async fn execute(&self, _room: Self::Ticket, (): &(), jobs: Jobs<Self>) -> Jobs<Self> {
        let (ids, at): (Vec<_>, _) = (jobs.iter().map(|job| job.key.clone()).collect(), self.clock.instant());
        let owners = self.provider.owners(&ids, Priority::Read(lane_for(&jobs)).into()).await;
        for job in jobs {
            let owner = owners.as_ref().map(|owners| Observed { value: owners.get(&job.key).cloned(), at });
            job.answer(&owner.map_err(Clone::clone));
        }
        Vec::new()
    }
}
