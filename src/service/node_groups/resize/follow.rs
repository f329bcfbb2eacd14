//! Follows work that the cloud accepted, so that a failure that comes later shows on its operation.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::sync::Semaphore;

use super::Job;
use super::due_queue::DueQueue;
use super::group_writes::GroupWrites;
use super::journal::Journal;
use super::reread::Rereads;
use crate::cloud::CallOptions;
use crate::cloud::groups::Progress;
use crate::error::{Code, Error};
use crate::flow::budget::Priority;
use crate::model::node_group::Fault;
use crate::model::operation::{FollowUp, NodeOutcome, Operation, OperationError, OperationState, WriteRecord};
use crate::service::node_groups::context::CloudContext;

/// The pause grows with the age of the work, between these.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// Draining a node can take an hour.
const GIVE_UP_AFTER: Duration = Duration::from_secs(2 * 3600);
const CONCURRENT_GROUPS: usize = 4;

pub struct Follower {
    context: Arc<CloudContext>,
    journal: Arc<Journal>,
    rereads: Arc<Rereads>,
    queue: Arc<DueQueue<Job>>,
    groups_at_once: Semaphore,
}

impl Follower {
    pub fn new(
        context: &Arc<CloudContext>,
        journal: &Arc<Journal>,
        rereads: &Arc<Rereads>,
        queue: &Arc<DueQueue<Job>>,
    ) -> Self {
        Self {
            context: context.clone(),
            journal: journal.clone(),
            rereads: rereads.clone(),
            queue: queue.clone(),
            groups_at_once: Semaphore::new(CONCURRENT_GROUPS),
        }
    }

    /// The background job.
    pub async fn follow_due(&self, group: &GroupWrites) {
        let _permit = self.groups_at_once.acquire().await;
        let now = self.context.clock.now();
        let due = group.take_for_following(|write| {
            let pause = (age(write, now) / 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            (due_at(write)? <= now).then(|| now + pause)
        });
        for write in due {
            self.follow(group, write, now).await;
        }
        if let Some(next) = group.earliest(due_at) {
            self.queue.schedule_at(Job::Follow(group.id().to_owned()), next);
        }
    }

    async fn follow(&self, group: &GroupWrites, mut write: WriteRecord, now: DateTime<Utc>) {
        let mut running = Vec::new();
        let mut failed = Vec::new();
        for follow_up in &write.tracking.follow_ups {
            match self.progress(group, follow_up).await {
                Progress::Running if age(&write, now) < GIVE_UP_AFTER => running.push(follow_up.clone()),
                Progress::Running | Progress::Succeeded => {}
                Progress::Failed { fault, nodes } => {
                    let nodes = if nodes.is_empty() { follow_up.nodes.clone() } else { nodes };
                    failed.push((fault, nodes));
                }
            }
        }
        if running.len() == write.tracking.follow_ups.len() {
            return;
        }
        write.tracking.follow_ups = running;
        let _turn = group.take_turn().await;
        for (fault, nodes) in failed {
            self.mark_failed(&mut write, &fault, &nodes);
            self.revert(group, &mut write, &nodes);
        }
        // If this fails, the group still has the follow-ups, and they are asked about again.
        let _ = self.journal.save_update(group, &mut write).await;
    }

    /// What cannot be found out counts as still running.
    async fn progress(&self, group: &GroupWrites, follow_up: &FollowUp) -> Progress {
        let is_removal = !follow_up.nodes.is_empty();
        if is_removal
            && let Some(known) = group.entry().known()
            && follow_up.nodes.iter().all(|id| known.read.group.node(id).is_none())
        {
            return Progress::Succeeded;
        }
        let options = CallOptions { attempts: Some(1), ..Priority::Background.into() };
        self.context.provider.progress(&follow_up.id, options).await.unwrap_or(Progress::Running)
    }

    /// `nodes` is empty for a resize.
    fn mark_failed(&self, write: &mut WriteRecord, fault: &Fault, nodes: &[String]) {
        write.mark(nodes, NodeOutcome::Failed);
        let (state, code) = if write.has_removed_any() {
            (OperationState::Partial, Code::PartlyApplied)
        } else {
            (OperationState::Failed, Code::CloudError)
        };
        let mut detail = format!("the cloud accepted the write and gave up later: {}", fault.message);
        if !nodes.is_empty()
            && let Some(consequence) = self.context.provider.after_failed_removal()
        {
            detail = format!("{}; {consequence}", detail.trim_end_matches('.'));
        }
        let error = OperationError::from(&Error::new(code, detail));
        write.operation.state = state;
        write.operation.error = Some(OperationError { cloud_code: fault.code.clone(), ..error });
        tracing::warn!(id = write.operation.id, reason = ?fault.message, "the cloud gave up on a write");
    }

    /// Stops correcting reads for the part of the write that failed.
    fn revert(&self, group: &GroupWrites, write: &mut WriteRecord, nodes: &[String]) {
        let Operation { previous_target_size, target_size, updated_at, .. } = write.operation;
        let visible_by = updated_at + self.context.settings.lag_window;
        let reverted_to = group.entry().edit_recent_writes(self.context.clock.now(), |recent| {
            let not_decremented = recent.forget_removals(nodes);
            let (previous, target) = previous_target_size.zip(target_size)?;
            let size = if nodes.is_empty() { previous } else { target.saturating_add(not_decremented) };
            recent.revert_size(target, visible_by, size);
            Some(size)
        });
        if write.has_removed_any() && reverted_to.is_some() {
            write.operation.target_size = reverted_to;
        }
        self.rereads.request_soon(group.id());
    }
}

/// `None` while the write is running or in doubt, when its record is not the follower's to change.
fn due_at(write: &WriteRecord) -> Option<DateTime<Utc>> {
    let first = write.operation.updated_at + FIRST_PAUSE;
    write.tracking.unconfirmed.is_none().then(|| write.tracking.follow_at.unwrap_or(first))
}

fn age(write: &WriteRecord, now: DateTime<Utc>) -> Duration {
    (now - write.operation.created_at).to_std().unwrap_or_default()
}
