//! Finds out what became of an unconfirmed call: by reading the group, never by sending it again.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::Job;
use super::due_queue::DueQueue;
use super::group_writes::GroupWrites;
use super::journal::Journal;
use super::outcome::conclude;
use crate::cloud::{CallOptions, Kind};
use crate::error::{Code, Error};
use crate::flow::budget::Priority;
use crate::model::node_group::{Group, Verdict};
use crate::model::operation::{OperationState, UnconfirmedCall};
use crate::service::node_groups::catalog::{Catalog, Snapshot};
use crate::service::node_groups::context::CloudContext;

/// Between reads for a call that is overdue because the cloud or the disk is failing.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const CONCURRENT_READS: usize = 4;

pub struct Settler {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    journal: Arc<Journal>,
    queue: Arc<DueQueue<Job>>,
    background_reads: Semaphore,
}

impl Settler {
    pub fn new(
        context: &Arc<CloudContext>,
        catalog: &Arc<Catalog>,
        journal: &Arc<Journal>,
        queue: &Arc<DueQueue<Job>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            journal: journal.clone(),
            queue: queue.clone(),
            background_reads: Semaphore::new(CONCURRENT_READS),
        })
    }

    /// Judges the group's write in doubt, if any, by a read that began `at` and found `found`.
    /// Fails while the write stays in doubt. The caller holds the turn.
    pub async fn settle(&self, group: &GroupWrites, found: Option<&Group>, at: DateTime<Utc>) -> Result<(), Error> {
        let Some(mut write) = group.write_in_doubt() else { return Ok(()) };
        let Some(call) = write.tracking.unconfirmed.clone() else { return Ok(()) };
        let cut_short = Error::new(Code::CloudUnavailable, "the write was cut short, and the cloud did not apply it");
        match call.judge(found, at, &group.entry().recent_writes()) {
            Verdict::Undecided => {
                let id = &write.operation.id;
                let detail =
                    format!("the outcome of {id}, an earlier write to this group, is not known yet; try again");
                let retry_after = (call.visible_by - self.context.clock.now()).to_std().ok();
                return Err(Error { retry_after, ..Error::new(Code::InProgress, detail) });
            }
            Verdict::Applied(step) => {
                self.journal.confirm(group, &mut write, &step, call.visible_by);
                // The write's later calls, if it had any, were never sent.
                conclude(&mut write, cut_short);
            }
            Verdict::NotApplied => {
                write.clear_unconfirmed();
                conclude(&mut write, cut_short);
            }
            Verdict::Unknowable => {
                let detail = "someone else, or an earlier removal, may have changed the group before a read could show \
                     whether this write took effect, so that will never be known; read the group and decide again";
                // Its nodes stay `unknown`, but the group takes writes again.
                write.tracking.unconfirmed = None;
                write.operation.state = OperationState::Unknown;
                write.operation.error = Some((&Error::new(Code::OutcomeUnknown, detail)).into());
            }
        }
        self.journal.save_update(group, &mut write).await?;
        tracing::info!(id = write.operation.id, state = write.operation.state.as_str(), "write settled");
        Ok(())
    }

    /// Does nothing while the group's turn is taken: that write settles what came before it.
    pub async fn read_and_settle(&self, group: &GroupWrites, priority: Priority, deadline: Instant) {
        if group.is_turn_taken() {
            return;
        }
        let id_in_doubt = || group.write_in_doubt().map(|write| write.operation.id);
        let in_doubt_before = id_in_doubt();
        let at = self.context.clock.now();
        // The turn is not held through the read, so that a slow cloud keeps no write waiting.
        let options = CallOptions { deadline: Some(deadline), attempts: Some(2), ..priority.into() };
        let found = match self.catalog.fetcher.read_now(group.entry(), options).await {
            Ok(read) => Some(read.group),
            Err(error) if error.kind == Kind::NotFound => None,
            Err(_) => return,
        };
        // The read says nothing of a write that began after it.
        if let Some(_turn) = group.try_take_turn()
            && id_in_doubt() == in_doubt_before
        {
            let _ = self.settle(group, found.as_deref(), at).await;
        }
    }

    /// The background job. It reads at once after a start, then when the cloud must show the call,
    /// and before that whenever another read seems to show it.
    pub async fn settle_if_due(&self, group: &GroupWrites) {
        let _permit = self.background_reads.acquire().await;
        let Some(call) = group.unconfirmed_call() else { return };
        let job = Job::Settle(group.id().to_owned());
        if group.is_turn_taken() {
            self.queue.schedule_now(job);
            return;
        }
        let clock = &self.context.clock;
        if group.settle_at() <= Some(clock.moment()) || self.is_shown_early(group, &call) {
            group.set_settle_at(Some(clock.moment() + self.pause_before_next_read(&call)));
            let deadline = Instant::now() + self.context.settings.timeout;
            self.read_and_settle(group, Priority::Background, deadline).await;
        }
        if group.unconfirmed_call().is_some() {
            let wait = group.settle_at().map(|at| at - clock.moment());
            self.queue.schedule_in(job, wait.unwrap_or_default());
        }
    }

    /// Whether the group's latest read decides the call before the lag window has passed.
    fn is_shown_early(&self, group: &GroupWrites, call: &UnconfirmedCall) -> bool {
        let Snapshot { known: Some(known), failure: None, .. } = group.entry().snapshot() else { return false };
        let verdict = call.judge(Some(&known.read.group), known.read.observed_at, &group.entry().recent_writes());
        self.context.clock.now() <= call.visible_by && verdict != Verdict::Undecided
    }

    fn pause_before_next_read(&self, call: &UnconfirmedCall) -> Duration {
        let now = self.context.clock.now();
        if let Ok(until_visible) = (call.visible_by - now).to_std() {
            return until_visible;
        }
        let overdue = (now - call.visible_by).to_std().unwrap_or_default();
        overdue.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}
