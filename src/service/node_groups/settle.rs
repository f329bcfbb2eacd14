//! Records of writes, and the settling of those whose outcome is unknown: by reading the group, never by asking again.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::NodeGroups;

use super::refresh::TICK;
use super::slot::Slot;
use crate::cloud::{CallOptions, Kind};
use crate::error::{Code, Error, Remedy};
use crate::flow::budget::Priority;
use crate::model::node_group::{Group, Step, Verdict};
use crate::model::operation::{IdempotencyKey, NodeOutcome, OperationState, Tracked};

/// Between reads for a write that is overdue because the cloud or the disk is failing.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const CONCURRENT_READS: usize = 4;
/// Past this many of one group, the oldest write is no longer followed.
const MAX_FOLLOWED: usize = 256;

impl NodeGroups {
    /// Saves a write with its group, and only then makes it so in the slot. The caller holds the turn.
    pub(super) async fn commit(
        &self,
        slot: &Slot,
        write: &mut Tracked,
        key: Option<&IdempotencyKey>,
    ) -> Result<(), Error> {
        write.operation.updated_at = self.shared.clock.now();
        let group = self.record(slot, &slot.state.lock());
        self.shared.store.save_write(write, key, Some(&group)).await?;
        self.track(slot, write);
        Ok(())
    }

    fn track(&self, slot: &Slot, write: &Tracked) {
        let (mut state, now) = (slot.state.lock(), self.shared.clock.instant());
        state.tracked.retain(|other| other.operation.id != write.operation.id);
        if write.tracking.is_finished() {
            return;
        }
        if state.tracked.len() >= MAX_FOLLOWED {
            state.tracked.remove(0);
        }
        state.tracked.push(write.clone());
        if let Some(doubt) = &write.tracking.doubt {
            state.next_settling = Some(now + (doubt.shows_by - self.shared.clock.now()).to_std().unwrap_or_default());
        }
    }

    pub(super) fn note_applied(&self, slot: &Slot, write: &mut Tracked, step: &Step, shows_by: DateTime<Utc>) {
        write.applied(step);
        let mut state = slot.state.lock();
        state.recent.note(step, shows_by);
        state.read_again_at = Some(shows_by);
        state.show_again(self.shared.clock.now());
    }

    /// The disk still has the write's last intent. The slot goes back to that too, to be settled as after a crash.
    pub(super) fn unrecorded(&self, slot: &Slot, write: &mut Tracked, cause: Error) -> Error {
        if let Some(intent) = slot.state.lock().tracked.iter().find(|it| it.operation.id == write.operation.id) {
            write.clone_from(intent);
        }
        let error =
            self.interrupt(write, Error { detail: format!("the outcome could not be recorded: {cause}"), ..cause });
        self.track(slot, write);
        error
    }

    /// Picks up a write that an earlier run left unfinished.
    pub(super) async fn resume(&self, mut write: Tracked) {
        let slot = self.registry.update(write.operation.node_group.as_deref().unwrap_or_default(), |_, _| {});
        if write.operation.state == OperationState::Pending {
            self.interrupt(&mut write, Error::new(Code::CloudUnavailable, "the gateway stopped during this write"));
            // If this fails, the next start does the same.
            let _ = self.commit(&slot, &mut write, None).await;
        }
        self.track(&slot, &write);
        slot.state.lock().next_settling = None;
    }

    /// Whatever the write sent, it has sent by now.
    fn interrupt(&self, write: &mut Tracked, cause: Error) -> Error {
        if let Some(doubt) = &mut write.tracking.doubt {
            doubt.shows_by = doubt.shows_by.min(self.shared.clock.now() + self.settings.lag_window);
        }
        conclude(write, cause)
    }

    /// Judges the group's write in doubt, if any, by a read that began `at`. Fails while it stays in doubt.
    /// The caller holds the turn.
    pub(super) async fn settle(&self, slot: &Slot, group: Option<&Group>, at: DateTime<Utc>) -> Result<(), Error> {
        let (mut write, shows_by, verdict) = {
            let state = slot.state.lock();
            let Some((write, doubt)) = state.doubt() else { return Ok(()) };
            (write.clone(), doubt.shows_by, doubt.step.judge(group, &state.recent, at, doubt.shows_by))
        };
        let not_sent = || Error::new(Code::CloudUnavailable, "the write was cut short, and the cloud did not apply it");
        match verdict {
            Verdict::Open => {
                let id = &write.operation.id;
                let detail =
                    format!("the outcome of {id}, an earlier write to this group, is not known yet; try again");
                let retry_after = (shows_by - self.shared.clock.now()).to_std().ok();
                return Err(Error { retry_after, ..Error::new(Code::InProgress, detail) });
            }
            Verdict::Applied(step) => {
                self.note_applied(slot, &mut write, &step, shows_by);
                conclude(&mut write, not_sent());
            }
            Verdict::NotApplied => {
                write.end_doubt();
                conclude(&mut write, not_sent());
            }
            Verdict::Unknowable => {
                let detail = "the group was changed by someone else before a read could show whether this write took \
                     effect, so that will never be known; read the group and decide again";
                write.tracking.doubt = None;
                write.operation.state = OperationState::Unknown;
                write.operation.error = Some((&Error::new(Code::OutcomeUnknown, detail)).into());
            }
        }
        self.commit(slot, &mut write, None).await?;
        tracing::info!(id = write.operation.id, state = write.operation.state.as_str(), "write settled");
        Ok(())
    }

    /// Leaves a group alone whose turn is taken: that write settles what came before it.
    pub(super) async fn settle_if_idle(&self, slot: &Arc<Slot>, priority: Priority, deadline: Instant) {
        if slot.turn.try_lock().is_err() {
            return;
        }
        let in_doubt = || slot.state.lock().doubt().map(|(write, _)| write.operation.id.clone());
        let (before, at) = (in_doubt(), self.shared.clock.now());
        let group =
            match self.read_now(slot, CallOptions { priority, deadline: Some(deadline), attempts: Some(2) }).await {
                Ok(read) => Some(read.group),
                Err(error) if error.kind == Kind::NotFound => None,
                Err(_) => return,
            };
        // The read says nothing of a write that began after it.
        if let Ok(_turn) = slot.turn.try_lock()
            && in_doubt() == before
        {
            let _ = self.settle(slot, group.as_deref(), at).await;
        }
    }

    pub(super) async fn keep_settling(self: Arc<Self>) {
        loop {
            let (next, this) = (self.shared.clock.sleep(TICK), &self);
            let mut due = self.registry.all();
            due.retain(|slot| self.is_due_for_settling(slot));
            let settle = |slot: Arc<Slot>| async move {
                this.settle_if_idle(&slot, Priority::Background, Instant::now() + this.settings.timeout).await;
            };
            stream::iter(due).for_each_concurrent(CONCURRENT_READS, settle).await;
            next.await;
        }
    }

    /// At once after a start, then when the cloud must show the write, and until then whenever another read does.
    fn is_due_for_settling(&self, slot: &Slot) -> bool {
        let (mut state, now) = (slot.state.lock(), self.shared.clock.instant());
        let Some((_, doubt)) = state.doubt().filter(|_| slot.turn.try_lock().is_ok()) else { return false };
        let remaining = (doubt.shows_by - self.shared.clock.now()).to_std().ok();
        let overdue = (self.shared.clock.now() - doubt.shows_by).to_std().unwrap_or_default();
        let is_shown = remaining.is_some()
            && state.failure.is_none()
            && state.known.as_ref().is_some_and(|known| {
                doubt.step.judge(Some(&known.read.group), &state.recent, known.read.observed_at, doubt.shows_by)
                    != Verdict::Open
            });
        let is_due = is_shown || state.next_settling <= Some(now);
        if is_due {
            state.next_settling = Some(now + remaining.unwrap_or(overdue.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)));
        }
        is_due
    }
}

/// Ends a write that `cause` stopped, in whatever state its calls have left it. Returns what its caller is told.
pub fn conclude(write: &mut Tracked, cause: Error) -> Error {
    write.operation.state = write.state_so_far();
    if matches!(write.operation.state, OperationState::Applied | OperationState::Partial) {
        write.operation.target_size = write.tracking.reached;
    }
    let error = match write.operation.state {
        OperationState::Unknown => {
            let what = cause.cloud.as_ref().map_or(cause.detail, |cloud| cloud.to_string());
            let detail =
                format!("the write may have taken effect ({what}); the gateway finds out by reading the group");
            Error { code: Code::OutcomeUnknown, detail, ..cause }.with_remedy(Remedy::RepeatWithKey)
        }
        OperationState::Partial => {
            let left = write.operation.nodes.iter().filter(|node| node.outcome == NodeOutcome::NotRemoved).count();
            let detail = format!("{left} of {} nodes were not removed: {cause}", write.operation.nodes.len());
            Error { code: Code::PartlyApplied, detail, ..cause }
        }
        _ => cause,
    };
    write.operation.error = (write.operation.state != OperationState::Applied).then(|| (&error).into());
    error
}
