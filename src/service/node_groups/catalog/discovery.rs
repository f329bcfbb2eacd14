//! Finds the groups that have `discover_tags`. Only a listing that was read to its end adds or
//! drops a group.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::batch::with_sorted_nodes;
use super::registry::{MAX_GROUPS, Registry};
use crate::clock::Moment;
use crate::cloud::groups::Discovered;
use crate::cloud::{CloudError, Kind};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::Source;
use crate::flow::single_flight::SingleFlight;
use crate::service::node_groups::context::CloudContext;

pub struct Discovery {
    context: Arc<CloudContext>,
    registry: Arc<Registry>,
    listings: Arc<SingleFlight<(), (), CloudError>>,
    /// Held while a listing is applied, so that two listings never interleave.
    status: Mutex<DiscoveryStatus>,
}

#[derive(Clone, Copy, Default)]
pub struct DiscoveryStatus {
    /// When the last listing that succeeded began.
    pub listed_at: Option<Moment>,
    pub invalidated: Option<Moment>,
    /// The database held groups that an earlier run discovered.
    pub is_restored: bool,
}

impl Discovery {
    pub(super) fn new(context: &Arc<CloudContext>, registry: &Arc<Registry>) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            registry: registry.clone(),
            listings: SingleFlight::new(context.settings.timeout, context.clock.clone()),
            status: Mutex::default(),
        })
    }

    pub(super) fn is_enabled(&self) -> bool {
        !self.context.settings.discover_tags.is_empty()
    }

    /// Whether there may be groups that no listing has found yet.
    pub fn is_pending(&self) -> bool {
        self.is_enabled() && self.status().listed_at.is_none()
    }

    pub(super) fn status(&self) -> DiscoveryStatus {
        *self.status.lock()
    }

    pub(super) fn mark_restored(&self) {
        self.status.lock().is_restored = true;
    }

    pub fn invalidate(&self) {
        self.status.lock().invalidated = Some(self.context.clock.moment());
        self.listings.fence(&());
    }

    /// Starts or joins a listing.
    pub(super) async fn load(self: &Arc<Self>, reader: Reader) -> Result<Source, CloudError> {
        let this = self.clone();
        let list = move |at| async move { this.list(at, reader.priority).await };
        let ((), source) = self.listings.run(&(), reader.freshness, list).await?;
        Ok(source)
    }

    async fn list(&self, at: Moment, priority: Priority) -> Result<(), CloudError> {
        let tags = &self.context.settings.discover_tags;
        let found = self.context.provider.discover(tags, priority.into()).await?;
        if found.len() > MAX_GROUPS {
            let message = format!("more than {MAX_GROUPS} groups match `discover_tags`; narrow them");
            return Err(CloudError::new(Kind::Rejected, message));
        }
        let mut status = self.status.lock();
        let is_latest = status.listed_at <= Some(at);
        if is_latest {
            self.apply(found, at);
            status.listed_at = Some(at);
        }
        Ok(())
    }

    fn apply(&self, found: Vec<Discovered>, at: Moment) {
        let ids: HashSet<&str> = found.iter().map(|found| found.id.as_str()).collect();
        for entry in self.registry.members() {
            if entry.membership().discovered && !ids.contains(entry.id()) {
                self.registry.edit_membership(entry.id(), |membership| membership.discovered = false);
            }
        }
        for Discovered { id, group } in found {
            let entry = match self.registry.entry(&id) {
                Some(entry) if entry.membership().discovered => entry,
                _ => self.registry.edit_membership(&id, |membership| membership.discovered = true),
            };
            if let Some(group) = group {
                // A group's own failure is kept in its entry, and does not fail the listing.
                let _ = self.registry.store_result(&entry, group.map(with_sorted_nodes), at);
            }
        }
    }
}
