//! Reads many groups in one call, and splits the batch when one group makes that call fail.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::cloud::{CallOptions, CloudError, Kind};
use crate::flow::batch::{Executor, Jobs, lane_for};
use crate::flow::budget::Priority;
use crate::flow::cache::{LoadError, Observed};
use crate::flow::fair_queue::Lane;
use crate::flow::retry::Attempts;
use crate::model::node_group::Group;
use crate::service::node_groups::context::CloudContext;
use crate::service::node_groups::errors;

/// Beyond this, groups wait in the batcher, where they merge, and not in the budget.
const CONCURRENT_BATCHES: usize = 16;
/// Enough to find two bad groups among a hundred.
const MAX_SPLIT_CALLS: u32 = 28;

/// Groups with equal keys may share a call.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BatchKey {
    is_background: bool,
    isolated_group: Option<String>,
}

#[derive(Clone)]
pub struct GroupResult {
    pub read: Observed<Result<Arc<Group>, CloudError>>,
    /// Its call failed or hung while calls for other groups did not.
    pub should_isolate: bool,
}

pub struct ReadGroups {
    context: Arc<CloudContext>,
    batches: Arc<Semaphore>,
}

/// Jobs whose call failed as a whole.
struct FailedBatch {
    jobs: Jobs<ReadGroups>,
    error: Observed<CloudError>,
}

impl BatchKey {
    pub fn new(priority: Priority, isolated_group: Option<String>) -> Self {
        Self { is_background: priority == Priority::Background, isolated_group }
    }
}

impl Executor for ReadGroups {
    type Group = BatchKey;
    type Key = String;
    type Output = GroupResult;
    type Ticket = Option<OwnedSemaphorePermit>;

    async fn admit(&self, key: &BatchKey, _: Lane) -> Result<Self::Ticket, GroupResult> {
        // Background work limits itself, and a group that hangs must not use up the others' room.
        if key.is_background || key.isolated_group.is_some() {
            return Ok(None);
        }
        Ok(self.batches.clone().acquire_owned().await.ok())
    }

    fn budget_is_low(&self) -> bool {
        self.batches.available_permits() == 0
    }

    async fn execute(&self, _permit: Self::Ticket, key: &BatchKey, jobs: Jobs<Self>) -> Jobs<Self> {
        let priority = if key.is_background { Priority::Background } else { Priority::Read(lane_for(&jobs)) };
        if let Some(failed) = self.read_with_retries(jobs, priority).await {
            failed.answer(false);
        }
        Vec::new()
    }
}

impl ReadGroups {
    pub fn new(context: &Arc<CloudContext>) -> Self {
        Self { context: context.clone(), batches: Arc::new(Semaphore::new(CONCURRENT_BATCHES)) }
    }

    /// Answers the jobs, or gives them back if they all failed alike.
    async fn read_with_retries(&self, jobs: Jobs<Self>, priority: Priority) -> Option<FailedBatch> {
        let mut attempts = Attempts::new(self.context.settings.max_attempts);
        // A batch is split before it is retried, since one of its groups may be the cause.
        let first_attempts = if jobs.len() == 1 { attempts.remaining() } else { 1 };
        let mut failed = self.read(jobs, priority, first_attempts).await?;
        attempts.count_failed(first_attempts);
        if failed.may_be_due_to_one_group() {
            failed = self.split(failed, priority).await?;
            // One for each half.
            attempts.count_failed(2);
        }
        if failed.error.value.is_transient() && attempts.remaining() > 0 {
            return self.read(failed.jobs, priority, attempts.remaining()).await;
        }
        Some(failed)
    }

    /// Answers the jobs, unless the call fails as a whole.
    async fn read(&self, jobs: Jobs<Self>, priority: Priority, attempts: u32) -> Option<FailedBatch> {
        let ids: Vec<_> = jobs.iter().map(|job| job.key.clone()).collect();
        let options = CallOptions { attempts: Some(attempts), ..priority.into() };
        let at = self.context.clock.moment();
        let mut found = match self.context.provider.read_groups(&ids, options).await {
            Ok(found) => found,
            Err(error) => return Some(FailedBatch { jobs, error: Observed { value: error, at } }),
        };
        let any_read = found.values().any(Result::is_ok);
        let could_fail_a_batch = |error: &CloudError| matches!(error.kind, Kind::Unavailable | Kind::TooLarge);
        for job in jobs {
            let result = take_group(&mut found, &job.key);
            let should_isolate = any_read && result.as_ref().is_err_and(could_fail_a_batch);
            job.answer(&GroupResult { read: Observed { value: result, at }, should_isolate });
        }
        None
    }

    /// Halves the batch until each group at fault is by itself. If both first halves fail as in an
    /// outage, it gives the batch back whole, so an outage never costs a call per group.
    async fn split(&self, batch: FailedBatch, priority: Priority) -> Option<FailedBatch> {
        let mut running = FuturesUnordered::new();
        let mut calls_made = 0;
        let mut any_answered = false;
        let mut splittable = vec![batch];
        let mut failed = Vec::new();
        loop {
            while let Some(FailedBatch { mut jobs, .. }) = splittable.pop_if(|next| {
                let looks_like_outage = calls_made > 0 && !any_answered && next.error.value.kind == Kind::Unavailable;
                calls_made < MAX_SPLIT_CALLS && !looks_like_outage
            }) {
                // Shuffled, so that two bad groups do not fall into different halves every time.
                fastrand::shuffle(&mut jobs);
                let halves = [jobs.split_off(jobs.len() / 2), jobs];
                running.extend(halves.map(|half| self.read(half, priority, 1)));
                calls_made += 2;
            }
            let Some(outcome) = running.next().await else { break };
            match outcome {
                None => any_answered = true,
                Some(half) if half.may_be_due_to_one_group() => splittable.push(half),
                Some(half) => failed.push(half),
            }
        }
        failed.append(&mut splittable);
        if !any_answered && failed.iter().all(|part| part.error.value.is_transient()) {
            return failed.into_iter().reduce(FailedBatch::merge);
        }
        for part in failed {
            part.answer(any_answered);
        }
        None
    }
}

impl FailedBatch {
    fn may_be_due_to_one_group(&self) -> bool {
        let kinds = [Kind::Unavailable, Kind::TooLarge, Kind::Rejected, Kind::NotFound];
        self.jobs.len() > 1 && kinds.contains(&self.error.value.kind)
    }

    fn merge(mut self, other: Self) -> Self {
        self.jobs.extend(other.jobs);
        self
    }

    fn answer(self, others_answered: bool) {
        let Observed { value: mut error, at } = self.error;
        // "Not found" for a whole batch does not say which group is missing.
        if error.kind == Kind::NotFound && self.jobs.len() > 1 {
            error.kind = Kind::Rejected;
        }
        let should_isolate = others_answered && error.is_shared() && error.kind != Kind::Throttled;
        let result = GroupResult { read: Observed { value: Err(error), at }, should_isolate };
        for job in self.jobs {
            job.answer(&result);
        }
    }
}

/// One group of a reply. A group that the reply leaves out does not exist.
pub fn take_group(found: &mut HashMap<String, Result<Group, CloudError>>, id: &str) -> Result<Arc<Group>, CloudError> {
    found.remove(id).ok_or_else(errors::not_listed)?.map(with_sorted_nodes)
}

/// Clouds list nodes in any order, and an entity tag should not change with it.
pub fn with_sorted_nodes(mut group: Group) -> Arc<Group> {
    group.nodes.sort_by(|a, b| a.id.cmp(&b.id));
    Arc::new(group)
}
