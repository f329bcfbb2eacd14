//! The one loop that runs the [`Job`]s of a cloud as they fall due.
//!
//! A job looks at the state to see whether it has work, and schedules itself again while any is
//! left. So it is harmless to schedule one too early or without need.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::Job;
use super::blocked_groups::BlockedGroups;
use super::due_queue::{DueQueue, Running};
use super::follow::Follower;
use super::group_writes::WritesByGroup;
use super::reread::Rereads;
use super::settle::Settler;
use crate::service::node_groups::catalog::{Catalog, Event, Listener};

/// Between looks at a retired group whose writes are not over.
const FORGET_PAUSE: Duration = Duration::from_secs(5);

pub struct Background {
    catalog: Arc<Catalog>,
    queue: Arc<DueQueue<Job>>,
    groups: Arc<WritesByGroup>,
    blocked: Arc<BlockedGroups>,
    settler: Arc<Settler>,
    follower: Follower,
    rereads: Arc<Rereads>,
}

impl Background {
    pub fn new(
        catalog: &Arc<Catalog>,
        queue: Arc<DueQueue<Job>>,
        groups: &Arc<WritesByGroup>,
        blocked: &Arc<BlockedGroups>,
        settler: &Arc<Settler>,
        follower: Follower,
        rereads: Arc<Rereads>,
    ) -> Arc<Self> {
        catalog.registry.subscribe(Self {
            catalog: catalog.clone(),
            queue,
            groups: groups.clone(),
            blocked: blocked.clone(),
            settler: settler.clone(),
            follower,
            rereads,
        })
    }

    pub async fn run(self: Arc<Self>) {
        // If this loop died and was restarted, the jobs that it was running were lost.
        self.schedule_everything();
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                due = self.queue.take_due() => running.extend(due.into_iter().map(|job| self.run_job(job))),
                Some(()) = running.next() => {}
            }
        }
    }

    fn schedule_everything(&self) {
        self.queue.schedule_now(Job::Reread);
        self.queue.schedule_now(Job::Unblock);
        for group in self.groups.all() {
            self.queue.schedule_now(Job::Settle(group.id().to_owned()));
            self.queue.schedule_now(Job::Follow(group.id().to_owned()));
        }
        for entry in self.catalog.registry.entries() {
            if !entry.is_member() {
                self.queue.schedule_now(Job::Forget(entry.id().to_owned()));
            }
        }
    }

    async fn run_job(&self, running: Running<Job>) {
        match &running.job {
            Job::Settle(id) => {
                if let Some(group) = self.groups.get(id) {
                    self.settler.settle_if_due(&group).await;
                }
            }
            Job::Follow(id) => {
                if let Some(group) = self.groups.get(id) {
                    self.follower.follow_due(&group).await;
                }
            }
            Job::Forget(id) => self.forget_if_retired(id).await,
            Job::Reread => self.rereads.read_due().await,
            Job::Unblock => self.blocked.unblock_if_due().await,
        }
    }

    async fn forget_if_retired(&self, id: &str) {
        let is_retired = self.catalog.registry.entry(id).is_some_and(|entry| !entry.is_member());
        if is_retired && !self.catalog.saver.forget(id, || self.groups.remove_retired(id)).await {
            self.queue.schedule_in(Job::Forget(id.to_owned()), FORGET_PAUSE);
        }
    }
}

impl Listener for Background {
    fn notify(&self, event: Event) {
        match event {
            Event::Read(entry, change) => {
                if let Some(read) = &change.after {
                    self.rereads.cancel_if_due_before(entry.id(), read.observed_at);
                }
                // The read may show a call that is in doubt.
                if self.groups.get(entry.id()).is_some_and(|group| group.unconfirmed_call().is_some()) {
                    self.queue.schedule_now(Job::Settle(entry.id().to_owned()));
                }
            }
            Event::JoinedOrLeft(entry) if !entry.is_member() => {
                self.queue.schedule_now(Job::Forget(entry.id().to_owned()));
            }
            Event::JoinedOrLeft(_) | Event::MembershipEdited => {}
        }
    }
}
