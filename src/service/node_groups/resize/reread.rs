//! Reads a written group again once the cloud must show the write, unless another read does first.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use super::Job;
use super::due_queue::DueQueue;
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::Freshness;
use crate::service::node_groups::catalog::Catalog;
use crate::service::node_groups::context::CloudContext;

pub struct Rereads {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    queue: Arc<DueQueue<Job>>,
    /// By group id.
    due_at: Mutex<HashMap<String, DateTime<Utc>>>,
}

impl Rereads {
    /// Begins with the groups whose stored writes the cloud may not show yet.
    pub fn restore(context: &Arc<CloudContext>, catalog: &Arc<Catalog>, queue: &Arc<DueQueue<Job>>) -> Arc<Self> {
        let rereads =
            Self { context: context.clone(), catalog: catalog.clone(), queue: queue.clone(), due_at: Mutex::default() };
        for entry in catalog.registry.members() {
            if let Some(visible_by) = entry.writes_visible_by()
                && visible_by > context.clock.now()
            {
                rereads.request(entry.id(), visible_by);
            }
        }
        Arc::new(rereads)
    }

    /// Replaces any earlier request for this group.
    pub fn request(&self, id: &str, at: DateTime<Utc>) {
        self.due_at.lock().insert(id.to_owned(), at);
        self.queue.schedule_at(Job::Reread, at);
    }

    /// Now, unless a request is already waiting for the cloud to catch up.
    pub fn request_soon(&self, id: &str) {
        let at = *self.due_at.lock().entry(id.to_owned()).or_insert(self.context.clock.now());
        self.queue.schedule_at(Job::Reread, at);
    }

    pub fn cancel_if_due_before(&self, id: &str, read_began: DateTime<Utc>) {
        let mut due_at = self.due_at.lock();
        if due_at.get(id).is_some_and(|at| *at < read_began) {
            due_at.remove(id);
        }
    }

    pub async fn read_due(&self) {
        let members: Vec<_> = self.take_due().iter().filter_map(|id| self.catalog.registry.member(id)).collect();
        let reader = Reader { freshness: Freshness::NO_CACHE, priority: Priority::Background };
        self.catalog.fetcher.load_all(&members, reader).await;
    }

    /// Also schedules the job for those that are left.
    fn take_due(&self) -> Vec<String> {
        let now = self.context.clock.now();
        let mut due_at = self.due_at.lock();
        let due = due_at.extract_if(|_, at| *at < now).map(|(id, _)| id).collect();
        if let Some(next) = due_at.values().min() {
            self.queue.schedule_at(Job::Reread, *next);
        }
        due
    }
}
