//! Answers one batch of ids, whatever some of them do to the call.
//!
//! A batch is split only for a fault that belongs to an id, and never for a throttle or an outage.

mod isolate;
mod outage;

use std::collections::HashMap;
use std::sync::Arc;

use tokio::time::Instant;

use self::isolate::{FEWEST_PROBES, PROBES};
use self::outage::Outage;
use super::presence::Presence;
use super::source::InstanceSource;
use crate::clock::Clock;
use crate::cloud::aws::ec2::{DESCRIBE_INSTANCES, IdFault, blamed_ids};
use crate::cloud::{CallOptions, CloudError, Kind, Ticket};
use crate::flow::batch::{Executor, Job, lane_for};
use crate::flow::budget::Priority;
use crate::flow::cache::Observed;
use crate::flow::fair_queue::Lane;
use crate::flow::retry::{Attempts, Pause};
use crate::model::instance::{FilterSet, Instance, InstanceId};

/// After this many calls that EC2 refused for some id, the rest are asked for by a filter.
const MAX_REFUSED_CALLS: u32 = 2;

pub type LookupResult = Result<Observed<Presence>, CloudError>;
type Jobs = Vec<Job<InstanceId, LookupResult>>;

pub struct LookupExecutor {
    source: Arc<InstanceSource>,
    clock: Clock,
    max_attempts: u32,
    outage: Outage,
}

impl LookupExecutor {
    pub fn new(source: Arc<InstanceSource>, max_attempts: u32, clock: Clock) -> Self {
        Self { source, outage: Outage::new(clock.clone()), clock, max_attempts }
    }
}

impl Executor for LookupExecutor {
    type Group = FilterSet;
    type Key = InstanceId;
    type Output = LookupResult;
    type Ticket = Ticket;

    async fn admit(&self, filters: &FilterSet, lane: Lane) -> Result<Ticket, LookupResult> {
        let upstream = self.source.upstream();
        upstream.admit(&DESCRIBE_INSTANCES, priority(filters, lane), upstream.deadline()).await.map_err(Err)
    }

    fn budget_is_low(&self) -> bool {
        self.source.upstream().budget(&DESCRIBE_INSTANCES).is_low()
    }

    async fn execute(&self, ticket: Ticket, filters: &FilterSet, jobs: Jobs) -> Jobs {
        let batch = Batch {
            executor: self,
            filters,
            priority: priority(filters, lane_for(&jobs)),
            deadline: self.source.upstream().deadline(),
        };
        let mut requeued = Vec::new();
        for Failed { jobs, error } in batch.run(ticket, jobs).await {
            for job in jobs {
                if error.kind == Kind::Throttled && job.attempts < self.max_attempts {
                    requeued.push(job);
                } else {
                    job.answer(&Err(error.clone()));
                }
            }
        }
        requeued
    }
}

/// Everyone's plain lookups share one batch, which must not wait behind any one client's other
/// calls.
fn priority(filters: &FilterSet, lane: Lane) -> Priority {
    Priority::Read(if filters.is_empty() { Lane::SHARED } else { lane })
}

struct Batch<'a> {
    executor: &'a LookupExecutor,
    filters: &'a FilterSet,
    priority: Priority,
    deadline: Instant,
}

impl Batch<'_> {
    async fn run(&self, ticket: Ticket, jobs: Jobs) -> Vec<Failed> {
        let Err(mut failed) = self.ask(jobs, Some(ticket)).await else { return Vec::new() };
        let outage = &self.executor.outage;
        if outage.is_ongoing() {
            if failed.may_be_one_zone() && outage.try_begin_probe() {
                return self.isolate(failed, FEWEST_PROBES).await;
            }
            return vec![failed];
        }
        let mut attempts = Attempts::new(self.executor.max_attempts).until(self.deadline);
        while failed.is_retryable() && !outage.is_ongoing() {
            let Some(pause) = attempts.retry(Pause::Backoff) else { break };
            // Two failures in a row: suspect one zone, and split the batch.
            if attempts.failed() >= 2 && failed.may_be_one_zone() {
                return self.isolate(failed, PROBES).await;
            }
            pause.await;
            match self.ask(failed.jobs, None).await {
                Ok(()) => return Vec::new(),
                Err(again) => failed = again.or_earlier(&failed.error),
            }
        }
        vec![failed]
    }

    /// Answers the jobs in at most five calls for 500 ids. Stops at the first failure that blames
    /// no id.
    async fn ask(&self, mut jobs: Jobs, mut ticket: Option<Ticket>) -> Result<(), Failed> {
        // With filters, an id that is left out simply does not match. Without, it is asked for once
        // more.
        let mut omission_is_final = !self.filters.is_empty();
        let mut refused_calls = 0;
        while !jobs.is_empty() {
            let ids: Vec<InstanceId> = jobs.iter().map(|job| job.key).collect();
            let at = self.executor.clock.moment();
            let error = match self.call(&ids, self.filters, ticket.take()).await {
                Ok(found) => {
                    jobs = answer_found(jobs, found, omission_is_final);
                    omission_is_final = true;
                    continue;
                }
                Err(error) => error,
            };
            let Some((fault, blamed)) = blamed_ids(&error) else { return Err(Failed { jobs, error }) };
            let value = if fault == IdFault::Malformed { Presence::Malformed } else { Presence::Absent };
            let answer = Ok(Observed { value, at });
            for job in jobs.extract_if(.., |job| blamed.contains(&job.key)) {
                job.answer(&answer);
            }
            refused_calls += 1;
            // An error may name only one bad id of many. A filter fails for none, but holds fewer
            // ids.
            let is_stuck = jobs.len() == ids.len();
            if (is_stuck || refused_calls >= MAX_REFUSED_CALLS) && self.filters.room_for_ids() > 0 {
                return self.ask_by_filter(jobs).await;
            }
            if is_stuck {
                return Err(Failed { jobs, error });
            }
        }
        Ok(())
    }

    async fn ask_by_filter(&self, mut jobs: Jobs) -> Result<(), Failed> {
        while !jobs.is_empty() {
            let start = jobs.len().saturating_sub(self.filters.room_for_ids());
            let filters = self.filters.with_ids(jobs[start..].iter().map(|job| job.key));
            match self.call(&[], &filters, None).await {
                Ok(found) => drop(answer_found(jobs.split_off(start), found, true)),
                Err(error) => return Err(Failed { jobs, error }),
            }
        }
        Ok(())
    }

    async fn call(
        &self,
        ids: &[InstanceId],
        filters: &FilterSet,
        ticket: Option<Ticket>,
    ) -> Result<Observed<Vec<Arc<Instance>>>, CloudError> {
        let once = CallOptions { priority: self.priority, deadline: Some(self.deadline), attempts: Some(1) };
        let found = self.executor.source.read(ids, filters, once, ticket).await?;
        self.executor.outage.end();
        Ok(found)
    }
}

/// The jobs that a failed call left unanswered.
struct Failed {
    jobs: Jobs,
    error: CloudError,
}

impl Failed {
    /// A throttled batch is not retried here: it goes back to the queue, and merges with later ids.
    fn is_retryable(&self) -> bool {
        matches!(self.error.kind, Kind::Unavailable | Kind::Unreachable)
    }

    /// An endpoint that answers at all may be failing because of some of these ids.
    fn may_be_one_zone(&self) -> bool {
        self.jobs.len() > 1 && self.error.kind == Kind::Unavailable
    }

    /// Running out of time or budget while retrying says less than the failure that caused the
    /// retry.
    fn or_earlier(self, earlier: &CloudError) -> Self {
        let was_unsent = matches!(self.error.kind, Kind::Timeout | Kind::Overloaded);
        if was_unsent { Self { error: earlier.clone(), ..self } } else { self }
    }
}

/// Returns the jobs that the reply left out, unless that is their answer.
fn answer_found(jobs: Jobs, found: Observed<Vec<Arc<Instance>>>, omission_is_final: bool) -> Jobs {
    let Observed { value: instances, at } = found;
    let mut by_id: HashMap<_, _> = instances.into_iter().map(|instance| (instance.id, instance)).collect();
    let mut omitted = Vec::new();
    for job in jobs {
        match by_id.remove(&job.key) {
            Some(instance) => job.answer(&Ok(Observed { value: Presence::Found(instance), at })),
            None if omission_is_final => job.answer(&Ok(Observed { value: Presence::Absent, at })),
            None => omitted.push(job),
        }
    }
    omitted
}
