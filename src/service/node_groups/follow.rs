//! Follows work that the cloud accepted, so that a failure that comes later shows on its operation.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};

use super::NodeGroups;
use super::refresh::TICK;
use super::slot::Slot;
use crate::cloud::CallOptions;
use crate::cloud::groups::Progress;
use crate::error::{Code, Error};
use crate::flow::budget::Priority;
use crate::model::node_group::Fault;
use crate::model::operation::{FollowUp, NodeOutcome, Operation, OperationError, OperationState, Tracked};

/// The pause grows with the age of the work, between these.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// Draining a node can take an hour.
const GIVE_UP_AFTER: Duration = Duration::from_secs(2 * 3600);
const CONCURRENT_GROUPS: usize = 4;

impl NodeGroups {
    pub(super) async fn keep_following(self: Arc<Self>) {
        loop {
            let (next, this) = (self.shared.clock.sleep(TICK), &self);
            let mut due = self.registry.all();
            due.retain(|slot| slot.state.lock().tracked.iter().any(|write| self.is_due_for_following(write)));
            let follow = |slot: Arc<Slot>| async move { this.follow(&slot).await };
            stream::iter(due).for_each_concurrent(CONCURRENT_GROUPS, follow).await;
            next.await;
        }
    }

    fn is_due_for_following(&self, write: &Tracked) -> bool {
        let due = write.tracking.follow_at.unwrap_or(write.operation.updated_at + FIRST_PAUSE);
        write.tracking.doubt.is_none() && due <= self.shared.clock.now()
    }

    async fn follow(&self, slot: &Slot) {
        let now = self.shared.clock.now();
        let age = |write: &Tracked| (now - write.operation.created_at).to_std().unwrap_or_default();
        let mut writes = Vec::new();
        for write in slot.state.lock().tracked.iter_mut().filter(|write| self.is_due_for_following(write)) {
            write.tracking.follow_at = Some(now + (age(write) / 2).clamp(FIRST_PAUSE, LONGEST_PAUSE));
            writes.push(write.clone());
        }
        for mut write in writes {
            let (mut running, mut failed) = (Vec::new(), Vec::new());
            for follow_up in &write.tracking.follow_ups {
                match self.progress(slot, follow_up).await {
                    Progress::Running if age(&write) < GIVE_UP_AFTER => running.push(follow_up.clone()),
                    Progress::Running | Progress::Succeeded => {}
                    Progress::Failed { fault, nodes } if nodes.is_empty() => {
                        failed.push((fault, follow_up.nodes.clone()))
                    }
                    Progress::Failed { fault, nodes } => failed.push((fault, nodes)),
                }
            }
            if running.len() == write.tracking.follow_ups.len() {
                continue;
            }
            write.tracking.follow_ups = running;
            let _turn = slot.turn.lock().await;
            for (fault, nodes) in failed {
                self.note_failure(slot, &mut write, &fault, &nodes);
            }
            // If this fails, the slot still has the follow-ups, and they are asked about again.
            let _ = self.commit(slot, &mut write, None).await;
        }
    }

    /// What cannot be found out counts as still running.
    async fn progress(&self, slot: &Slot, follow_up: &FollowUp) -> Progress {
        let group = slot.state.lock().known.as_ref().map(|known| known.read.group.clone());
        if !follow_up.nodes.is_empty()
            && group.is_some_and(|group| follow_up.nodes.iter().all(|id| group.node(id).is_none()))
        {
            return Progress::Succeeded;
        }
        let options = CallOptions { attempts: Some(1), ..Priority::Background.into() };
        self.provider.progress(&follow_up.id, options).await.unwrap_or(Progress::Running)
    }

    fn note_failure(&self, slot: &Slot, write: &mut Tracked, fault: &Fault, nodes: &[String]) {
        write.mark(nodes, NodeOutcome::Failed);
        let in_part = write.has(NodeOutcome::Removed) || write.has(NodeOutcome::Stopped);
        let (state, code) = match in_part {
            true => (OperationState::Partial, Code::PartlyApplied),
            false => (OperationState::Failed, Code::CloudError),
        };
        let mut detail = format!("the cloud accepted the write and gave up later: {}", fault.message);
        if let Some(consequence) = self.provider.after_failed_removal().filter(|_| !nodes.is_empty()) {
            detail = format!("{}; {consequence}", detail.trim_end_matches('.'));
        }
        let error = Error::new(code, detail);
        write.operation.state = state;
        write.operation.error = Some(OperationError { cloud_code: fault.code.clone(), ..(&error).into() });
        tracing::warn!(id = write.operation.id, reason = ?fault.message, "the cloud gave up on a write");

        let (mut state, now) = (slot.state.lock(), self.shared.clock.now());
        let Operation { previous_target_size, target_size, updated_at, .. } = write.operation;
        let kept = state.recent.forget_removals(nodes);
        if let Some((previous, target)) = previous_target_size.zip(target_size) {
            let back_to = if nodes.is_empty() { previous } else { target.saturating_add(kept) };
            state.recent.take_back(target, updated_at + self.settings.lag_window, back_to);
            if in_part {
                write.operation.target_size = Some(back_to);
            }
        }
        state.read_again_at.get_or_insert(now);
        state.show_again(now);
    }
}
