//! Stands in for stored writes that cannot be read at the start.
//!
//! Such a row may describe a call that the cloud does not show yet. The call was sent before this
//! start, so reads show its effect one lag window later at most. Until then its group takes no
//! write, and no resource limit can count that group.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use super::Job;
use super::due_queue::DueQueue;
use crate::error::{Code, Error};
use crate::model::unreadable_row::UnreadableRow;
use crate::service::node_groups::catalog::Catalog;
use crate::service::node_groups::context::CloudContext;
use crate::text::quoted;

pub struct Holds {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    queue: Arc<DueQueue<Job>>,
    until: DateTime<Utc>,
    /// Filled only at the start, with one for each unreadable row.
    holds: Mutex<Vec<Hold>>,
}

#[derive(Clone)]
struct Hold {
    group: String,
    row: UnreadableRow,
    /// The id of the unfinished operation, if the row is one.
    operation: Option<String>,
}

impl Holds {
    pub fn new(context: &Arc<CloudContext>, catalog: &Arc<Catalog>, queue: &Arc<DueQueue<Job>>) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            queue: queue.clone(),
            until: context.clock.now() + context.settings.lag_window,
            holds: Mutex::default(),
        })
    }

    /// `row` is keyed by its group's id.
    pub fn hold_for_recent_writes(&self, row: UnreadableRow) {
        self.add(Hold { group: row.key.clone(), operation: None, row });
    }

    /// `row` is keyed by its operation's id.
    pub fn hold_for_write(&self, group: String, row: UnreadableRow) {
        self.add(Hold { group, operation: Some(row.key.clone()), row });
    }

    fn add(&self, hold: Hold) {
        let cloud = &self.context.settings.name;
        tracing::warn!(cloud, node_group = hold.group, "{}; the group takes no write for one `lag_window`", hold.row);
        self.holds.lock().push(hold);
    }

    pub fn require_none_on(&self, group: &str) -> Result<(), Error> {
        let holds = self.holds.lock();
        holds.iter().find(|hold| hold.group == group).map_or(Ok(()), |hold| Err(self.refusal(hold)))
    }

    pub fn require_none(&self) -> Result<(), Error> {
        self.holds.lock().first().map_or(Ok(()), |hold| Err(self.refusal(hold)))
    }

    fn refusal(&self, hold: &Hold) -> Error {
        let detail = format!(
            "{}, and may describe a write to node group {} that the cloud does not show yet; \
             try again when the gateway has run for one `lag_window`",
            hold.row,
            quoted(&hold.group)
        );
        let retry_after = (self.until - self.context.clock.now()).to_std().ok();
        Error { retry_after, ..Error::new(Code::InProgress, detail) }
    }

    pub async fn release_if_due(&self) {
        let holds = self.holds.lock().clone();
        if holds.is_empty() {
            return;
        }
        let now = self.context.clock.now();
        if now <= self.until {
            self.queue.schedule_at(Job::ReleaseHolds, self.until);
            return;
        }
        for hold in holds {
            // The limits must not count a size that was read while the cloud could lag.
            if let Some(entry) = self.catalog.registry.member(&hold.group) {
                self.catalog.fetcher.invalidate(&entry);
            }
            if let Some(id) = &hold.operation {
                // If this fails, the next start holds the group again.
                let _ = self.context.store.give_up_on_write(id, now).await;
            }
        }
        self.holds.lock().clear();
    }
}
