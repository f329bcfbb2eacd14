//! Node groups of one cloud, whatever its provider.
//!
//! Each group has a [`Slot`]. Reads are answered from it under a lock that is never held across an await. A write
//! holds the slot's turn from its fresh read until its outcome is on disk, and nothing else waits for that turn.

mod changed_nodes;
mod composition;
mod fetch;
mod follow;
mod launches;
mod limits;
mod owners;
mod read;
mod refresh;
mod refusal;
mod registration;
mod registry;
mod restore;
mod settle;
mod slot;
mod stored_templates;
mod templates;
mod view;
mod write;
mod write_request;

use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

pub use self::changed_nodes::OnNodesChanged;
use self::fetch::Fetcher;
use self::owners::Owners;
pub use self::refusal::WriteError;
pub use self::registration::Registration;
use self::registry::Registry;
use self::slot::Slot;
pub use self::templates::Template;
use self::templates::Templates;
pub use self::view::{GroupDetail, GroupView, SizeSample};
pub use self::write_request::WriteRequest;
use super::operations::Operations;
use super::{CacheKind, Shared};
use crate::cloud::Connection;
use crate::cloud::groups::GroupProvider;
use crate::config::CloudSettings;
use crate::error::Error;
use crate::flow::cache::{CacheCounters, CacheStats};
use crate::flow::client_limit::ClientLimit;
use crate::model::node_group::ResourceLimits;

pub struct NodeGroups {
    shared: Shared,
    settings: Arc<CloudSettings>,
    provider: Arc<dyn GroupProvider>,
    operations: Arc<Operations>,
    on_nodes_changed: OnNodesChanged,
    registry: Registry,
    fetcher: Fetcher,
    owners: Owners,
    templates: Templates,
    /// Also held while a write counts all groups and reserves its own size, which makes the two one step.
    limits: Mutex<ResourceLimits>,
    /// Keeps changes of registrations and limits in the same order in memory as on disk.
    administering: tokio::sync::Mutex<()>,
    /// Writes queue for this before their read, so that they do not queue for the budget between read and call.
    write_room: Semaphore,
    /// Lets one write of each client wait for `write_room`, so that clients alternate.
    waiting_for_room: ClientLimit,
    discovery: Mutex<Discovery>,
    revision: AtomicI64,
    wake: Wake,
    group_reads: CacheCounters,
    size_reads: CacheCounters,
}

#[derive(Default)]
struct Discovery {
    /// When the last listing that succeeded began.
    at: Option<Instant>,
    invalidated: Option<Instant>,
    /// The database held the groups that an earlier run discovered.
    restored: bool,
}

/// For the loops that work on what reads have found.
#[derive(Default)]
struct Wake {
    saving: Notify,
    instance_types: Notify,
    launch_failures: Notify,
}

impl NodeGroups {
    /// Loads what is stored and starts the background work. Waits for no cloud.
    pub async fn start(
        shared: &Shared,
        connection: &Connection,
        operations: &Arc<Operations>,
        on_nodes_changed: OnNodesChanged,
    ) -> anyhow::Result<Arc<Self>> {
        let (provider, settings) =
            (crate::cloud::group_provider(connection).map_err(anyhow::Error::msg)?, connection.settings.clone());
        let groups = Arc::new(Self {
            registry: Registry::default(),
            fetcher: Fetcher::new(&provider, &settings, &shared.clock),
            owners: Owners::new(&provider, connection),
            templates: Templates::new(&settings, &shared.clock),
            limits: Mutex::default(),
            administering: Default::default(),
            waiting_for_room: ClientLimit::new(1),
            write_room: Semaphore::new((settings.budget.rate as usize / 2).clamp(2, 64)),
            discovery: Mutex::default(),
            revision: AtomicI64::new(0),
            wake: Wake::default(),
            group_reads: CacheCounters::default(),
            size_reads: CacheCounters::default(),
            shared: shared.clone(),
            operations: operations.clone(),
            on_nodes_changed,
            settings,
            provider,
        });
        groups.restore().await?;
        groups.restore_templates().await.context("cannot read the stored node templates")?;
        groups.supervise("node group refresh", Self::keep_refreshing);
        groups.supervise("node group upkeep", Self::keep_up);
        groups.supervise("node group saving", Self::keep_saving);
        groups.supervise("instance types", Self::keep_resolving_instance_types);
        groups.supervise("node template saving", Self::keep_saving_templates);
        groups.supervise("launch failures", Self::keep_explaining_launches);
        groups.supervise("settling writes", Self::keep_settling);
        groups.supervise("following writes", Self::keep_following);
        let last = groups.clone();
        shared.tasks.spawn(async move {
            last.shared.tasks.stopping().await;
            last.save_with_read_times(last.shared.clock.now()).await;
            last.save_templates().await;
        });
        Ok(groups)
    }

    /// Makes the next read ask the cloud. What is known stays, to stand in if the cloud then fails.
    pub fn invalidate(&self, kind: Option<CacheKind>, id: Option<&str>) -> Result<(), Error> {
        let slots = match id {
            Some(id) => self.registry.member(self.group_id(id)?).into_iter().collect(),
            None => self.registry.members(),
        };
        if kind != Some(CacheKind::Templates) {
            let now = self.shared.clock.instant();
            for slot in &slots {
                slot.state.lock().invalidated = Some(now);
                self.fetcher.fence(Some(&slot.id));
            }
            if kind != Some(CacheKind::TargetSizes) {
                self.owners.invalidate();
                if id.is_none() {
                    self.discovery.lock().invalidated = Some(now);
                    self.fetcher.fence(None);
                }
            }
        }
        if matches!(kind, None | Some(CacheKind::Templates)) {
            slots.iter().for_each(|slot| self.invalidate_template(slot));
            if id.is_none() {
                self.templates.invalidate_all();
            }
            self.wake.instance_types.notify_one();
        }
        Ok(())
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        let known = self.registry.members().iter().filter(|slot| slot.state.lock().known.is_some()).count();
        let own = [self.group_reads.stats("node-groups", known), self.size_reads.stats("target-sizes", known)];
        own.into_iter().chain([self.owners.stats(self.registry.indexed())]).chain(self.templates.stats()).collect()
    }

    /// An id as someone typed it, made safe to send.
    fn group_id<'a>(&self, typed: &'a str) -> Result<&'a str, Error> {
        self.provider.check_group_id(typed.trim()).map(|()| typed.trim()).map_err(Error::invalid)
    }

    fn supervise<Run>(self: &Arc<Self>, name: &str, run: fn(Arc<Self>) -> Run)
    where
        Run: Future<Output = ()> + Send + 'static,
    {
        let this = self.clone();
        self.shared.tasks.supervise(format!("{}/{name}", self.settings.name), move || run(this.clone()));
    }
}
