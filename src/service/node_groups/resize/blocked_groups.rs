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

pub struct BlockedGroups {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    queue: Arc<DueQueue<Job>>,
    until: DateTime<Utc>,
    /// Filled only at the start, with one for each unreadable row.
    blocked: Mutex<Vec<Block>>,
}

#[derive(Clone)]
struct Block {
    group: String,
    row: UnreadableRow,
    /// The id of the unfinished operation, if the row is one.
    operation: Option<String>,
}

impl BlockedGroups {
    pub fn new(context: &Arc<CloudContext>, catalog: &Arc<Catalog>, queue: &Arc<DueQueue<Job>>) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            queue: queue.clone(),
            until: context.clock.now() + context.settings.lag_window,
            blocked: Mutex::default(),
        })
    }

    /// `row` is keyed by its group's id.
    pub fn block_for_recent_writes(&self, row: UnreadableRow) {
        self.add(Block { group: row.key.clone(), operation: None, row });
    }

    /// `row` is keyed by its operation's id.
    pub fn block_for_write(&self, group: String, row: UnreadableRow) {
        self.add(Block { group, operation: Some(row.key.clone()), row });
    }

    fn add(&self, block: Block) {
        let cloud = &self.context.settings.name;
        tracing::warn!(cloud, node_group = block.group, "{}; the group takes no write for one `lag_window`", block.row);
        self.blocked.lock().push(block);
    }

    pub fn require_none_on(&self, group: &str) -> Result<(), Error> {
        let blocked = self.blocked.lock();
        blocked.iter().find(|block| block.group == group).map_or(Ok(()), |block| Err(self.refusal(block)))
    }

    pub fn require_none(&self) -> Result<(), Error> {
        self.blocked.lock().first().map_or(Ok(()), |block| Err(self.refusal(block)))
    }

    fn refusal(&self, block: &Block) -> Error {
        let detail = format!(
            "{}, and may describe a write to node group {} that the cloud does not show yet; \
             try again when the gateway has run for one `lag_window`",
            block.row,
            quoted(&block.group)
        );
        let retry_after = (self.until - self.context.clock.now()).to_std().ok();
        Error { retry_after, ..Error::new(Code::InProgress, detail) }
    }

    pub async fn unblock_if_due(&self) {
        let blocked = self.blocked.lock().clone();
        if blocked.is_empty() {
            return;
        }
        let now = self.context.clock.now();
        if now <= self.until {
            self.queue.schedule_at(Job::Unblock, self.until);
            return;
        }
        for block in blocked {
            // The limits must not count a size that was read while the cloud could lag.
            if let Some(entry) = self.catalog.registry.member(&block.group) {
                self.catalog.fetcher.invalidate(&entry);
            }
            if let Some(id) = &block.operation {
                // If this fails, the next start blocks the group again.
                let _ = self.context.store.give_up_on_write(id, now).await;
            }
        }
        self.blocked.lock().clear();
    }
}
