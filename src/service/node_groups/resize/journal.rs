//! Records how each write stands: on disk first, and only then in memory.
//!
//! Whoever calls these methods holds the group's turn.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::Job;
use super::due_queue::DueQueue;
use super::group_writes::GroupWrites;
use super::outcome::conclude;
use super::reread::Rereads;
use crate::error::{Code, Error};
use crate::model::node_group::Step;
use crate::model::operation::{IdempotencyKey, OperationState, WriteRecord};
use crate::service::node_groups::catalog::Catalog;
use crate::service::node_groups::context::CloudContext;
use crate::store::StoreError;

/// Added to a time that another replica stored, whose clock may be behind.
const CLOCK_MARGIN: Duration = Duration::from_secs(5);

pub struct Journal {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    rereads: Arc<Rereads>,
    queue: Arc<DueQueue<Job>>,
}

/// The record of a write that is running.
pub struct OpenRecord {
    pub write: WriteRecord,
    /// Until the first save has used it up.
    key: Option<IdempotencyKey>,
    has_intent: bool,
}

impl OpenRecord {
    pub fn new(write: WriteRecord, key: Option<IdempotencyKey>) -> Self {
        Self { write, key, has_intent: false }
    }

    /// Whether a call has been saved as unconfirmed, so that the cloud may have been called.
    pub fn has_intent(&self) -> bool {
        self.has_intent
    }
}

impl Journal {
    pub fn new(
        context: &Arc<CloudContext>,
        catalog: &Arc<Catalog>,
        rereads: &Arc<Rereads>,
        queue: &Arc<DueQueue<Job>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            rereads: rereads.clone(),
            queue: queue.clone(),
        })
    }

    /// Saves a write whose next call is unconfirmed. The first time, this uses up its key.
    pub async fn save_intent(&self, group: &GroupWrites, record: &mut OpenRecord) -> Result<(), Error> {
        self.save_with_key(group, &mut record.write, record.key.as_ref()).await?;
        record.has_intent = true;
        record.key = None;
        Ok(())
    }

    pub async fn save_outcome(&self, group: &GroupWrites, record: &mut OpenRecord) -> Result<(), Error> {
        self.save_with_key(group, &mut record.write, record.key.as_ref()).await
    }

    /// Saves what was found out about a write that has ended.
    pub async fn save_update(&self, group: &GroupWrites, write: &mut WriteRecord) -> Result<(), Error> {
        self.save_with_key(group, write, None).await
    }

    /// The group is saved in the same transaction, so its recent writes agree with the operation.
    async fn save_with_key(
        &self,
        group: &GroupWrites,
        write: &mut WriteRecord,
        key: Option<&IdempotencyKey>,
    ) -> Result<(), Error> {
        write.operation.updated_at = self.context.clock.now();
        let group_record = self.catalog.saver.record_of(group.entry());
        // Whether the write happened is a matter of the cloud, and never of this commit.
        self.context.store.save_write(write, key, Some(&group_record)).await.map_err(StoreError::without_doubt)?;
        self.track(group, write);
        Ok(())
    }

    fn track(&self, group: &GroupWrites, write: &WriteRecord) {
        group.track(write);
        if let Some(call) = &write.tracking.unconfirmed {
            let clock = &self.context.clock;
            let wait = (call.visible_by - clock.now()).to_std().unwrap_or_default();
            group.set_settle_at(Some(clock.moment() + wait));
            self.queue.schedule_now(Job::Settle(group.id().to_owned()));
        } else if !write.tracking.is_finished() {
            self.queue.schedule_now(Job::Follow(group.id().to_owned()));
        }
    }

    /// Notes that `step` took effect. Readers see it at once, and the next save makes it durable.
    pub fn confirm(&self, group: &GroupWrites, write: &mut WriteRecord, step: &Step, visible_by: DateTime<Utc>) {
        write.confirm(step);
        group.entry().edit_recent_writes(self.context.clock.now(), |recent| recent.record(step, visible_by));
        self.rereads.request(group.id(), visible_by);
    }

    /// For an outcome that could not be saved. The disk still has the write's last intent, so
    /// memory goes back to that too, to be settled as after a crash. Returns the caller's error.
    pub fn revert_to_intent(&self, group: &GroupWrites, write: &mut WriteRecord, cause: Error) -> Error {
        if let Some(intent) = group.unfinished_write(&write.operation.id) {
            *write = intent;
        }
        let detail = format!("the outcome could not be recorded: {cause}");
        let error = self.interrupt(write, Error { detail, ..cause });
        self.track(group, write);
        error
    }

    /// Picks up a write that an earlier run left unfinished. If it is in doubt, it is due at once.
    pub async fn resume(&self, group: &GroupWrites, mut write: WriteRecord) {
        if write.operation.state == OperationState::Pending {
            let cause = Error::new(Code::CloudUnavailable, "the gateway stopped during this write");
            if self.context.store.term().is_some() {
                self.take_over(&mut write, cause);
            } else {
                self.interrupt(&mut write, cause);
            }
            // If this fails, the next start does the same.
            let _ = self.save_update(group, &mut write).await;
        }
        self.track(group, &write);
        group.set_settle_at(None);
    }

    /// The replica that began it may be alive, and its call in flight, so the doubt is not shortened.
    fn take_over(&self, write: &mut WriteRecord, cause: Error) {
        if let Some(call) = &mut write.tracking.unconfirmed {
            call.visible_by += CLOCK_MARGIN;
        }
        conclude(write, cause);
    }

    fn interrupt(&self, write: &mut WriteRecord, cause: Error) -> Error {
        // No call can still be in flight, so the outcome is known one lag window from now.
        if let Some(call) = &mut write.tracking.unconfirmed {
            call.visible_by = call.visible_by.min(self.context.clock.now() + self.context.settings.lag_window);
        }
        conclude(write, cause)
    }
}
