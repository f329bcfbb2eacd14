//! Looks up the launch templates that are missing or about to expire, so that no reader waits for
//! an instance type.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::keep_ready::Keeper;
use super::parts::{LAUNCHES_PER_ROUND, PartKey, Parts};
use crate::clock::Moment;
use crate::model::node_group::{Launch, LaunchChoice};
use crate::service::node_groups::catalog::{Catalog, Entry, Event, Listener};
use crate::service::node_groups::context::CloudContext;

pub struct Prefetcher {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    parts: Arc<Parts>,
    keeper: Arc<Keeper>,
    /// When each member's launches were last asked for, so that a lookup that fails is not repeated
    /// after every read.
    asked_at: Mutex<HashMap<String, Moment>>,
    wake: Notify,
}

impl Prefetcher {
    pub fn new(
        context: &Arc<CloudContext>,
        catalog: &Arc<Catalog>,
        parts: &Arc<Parts>,
        keeper: &Arc<Keeper>,
    ) -> Arc<Self> {
        catalog.registry.subscribe(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            parts: parts.clone(),
            keeper: keeper.clone(),
            asked_at: Mutex::default(),
            wake: Notify::new(),
        })
    }

    pub fn start(self: &Arc<Self>) {
        self.context.supervise("instance types", self, Self::keep_prefetching);
    }

    /// Looks at the group in the next round, even if it was just asked about.
    pub fn check_again(&self, id: &str) {
        self.asked_at.lock().remove(id);
        self.wake.notify_one();
    }

    async fn keep_prefetching(self: Arc<Self>) {
        loop {
            self.wake.notified().await;
            // Lets the rest of a batch be stored, so that its groups share calls here too.
            tokio::time::sleep(self.context.settings.batch.idle).await;
            let members = self.catalog.registry.members();
            let mut due: HashSet<Launch> = members.iter().flat_map(|entry| self.take_due(entry)).collect();
            if !due.is_empty() {
                due = &due - &self.keeper.launches();
            }
            for launches in Vec::from_iter(due).chunks(LAUNCHES_PER_ROUND) {
                self.parts.renew_launches(launches).await;
            }
        }
    }

    /// The group's launches that need a lookup. They count as asked for from now.
    fn take_due(&self, entry: &Entry) -> Vec<Launch> {
        let clock = &self.context.clock;
        // Locked before the group is read, so that a change of its launch always clears the time
        // set here.
        let mut asked_at = self.asked_at.lock();
        let pause = self.context.settings.refresh / 2;
        if asked_at.get(entry.id()).is_some_and(|at| clock.since(*at) < pause) {
            return Vec::new();
        }
        let Some(group) = entry.group() else { return Vec::new() };
        let is_due = |launch: &&Launch| self.parts.is_due(&PartKey::Launch((*launch).clone())).unwrap_or(true);
        let due: Vec<_> = group.choices().iter().filter_map(LaunchChoice::lookup).filter(is_due).cloned().collect();
        if !due.is_empty() {
            asked_at.insert(entry.id().to_owned(), clock.moment());
        }
        due
    }
}

impl Listener for Prefetcher {
    fn notify(&self, event: Event) {
        match event {
            Event::Read(entry, change) => {
                let before = change.before.as_ref().map(|group| &group.launch);
                let after = change.after.as_ref().map(|read| &read.group.launch);
                if before != after {
                    self.asked_at.lock().remove(entry.id());
                }
                self.wake.notify_one();
            }
            Event::JoinedOrLeft(entry) => {
                self.asked_at.lock().remove(entry.id());
            }
            Event::MembershipEdited => {}
        }
    }
}
