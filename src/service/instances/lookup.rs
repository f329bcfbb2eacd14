//! Answers one batch of ids, whatever some of them do to the call.
//!
//! A batch is split only for a fault that belongs to an id, and never for a throttle or an outage.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Presence;
use super::isolate::{FEWEST_PROBES, PROBES};
use super::source::Source;
use crate::cloud::aws::ec2::{DESCRIBE_INSTANCES, IdFault, blamed_ids};
use crate::cloud::{CallOptions, CloudError, Kind, Ticket};
use crate::flow::batch::{Executor, Job, lane_for};
use crate::flow::budget::Priority;
use crate::flow::cache::Observed;
use crate::flow::fair_queue::Lane;
use crate::flow::retry::{Attempts, Pause};
use crate::model::instance::{FilterSet, Instance, InstanceId};

/// For this long after probes suggested an outage, a failed batch is not repeated.
const OUTAGE_MEMORY: Duration = Duration::from_secs(5);
/// Meanwhile one batch this often is still probed a little, since those probes may all have hit one zone.
const OUTAGE_PROBE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Outage {
    seen: Option<Instant>,
    probed: Option<Instant>,
}

pub type Answer = Result<Observed<Presence>, CloudError>;
pub type Jobs = Vec<Job<InstanceId, Answer>>;

/// The jobs that a failed call left unanswered.
pub struct Failed {
    pub jobs: Jobs,
    pub error: CloudError,
}

pub struct Lookups {
    pub source: Source,
    pub max_attempts: u32,
    pub outage: Mutex<Outage>,
}

impl Executor for Lookups {
    type Group = FilterSet;
    type Key = InstanceId;
    type Output = Answer;
    type Ticket = Ticket;

    async fn admit(&self, filters: &FilterSet, lane: Lane) -> Result<Self::Ticket, Answer> {
        let upstream = &self.source.upstream;
        upstream.admit(&DESCRIBE_INSTANCES, priority(filters, lane), upstream.deadline()).await.map_err(Err)
    }

    fn budget_is_low(&self) -> bool {
        self.source.upstream.budget(&DESCRIBE_INSTANCES).is_low()
    }

    async fn execute(&self, ticket: Ticket, filters: &FilterSet, jobs: Jobs) -> Jobs {
        let deadline = self.source.upstream.deadline();
        let batch = Batch { lookups: self, filters, priority: priority(filters, lane_for(&jobs)), deadline };
        let mut again = Vec::new();
        for Failed { jobs, error } in batch.run(ticket, jobs).await {
            for job in jobs {
                if error.kind == Kind::Throttled && job.attempts < self.max_attempts {
                    again.push(job);
                } else {
                    job.answer(&Err(error.clone()));
                }
            }
        }
        again
    }
}

/// Everyone's plain lookups share one batch, which must not wait behind any one client's other calls.
fn priority(filters: &FilterSet, lane: Lane) -> Priority {
    Priority::Read(if filters.is_empty() { Lane::SHARED } else { lane })
}

pub struct Batch<'a> {
    pub lookups: &'a Lookups,
    filters: &'a FilterSet,
    priority: Priority,
    deadline: Instant,
}

impl Batch<'_> {
    async fn run(&self, ticket: Ticket, jobs: Jobs) -> Vec<Failed> {
        let Err(mut failed) = self.ask(jobs, Some(ticket)).await else { return Vec::new() };
        if self.in_outage() {
            let may_probe = failed.may_be_one_zone() && self.take_probing_turn();
            return if may_probe { self.isolate(failed, FEWEST_PROBES).await } else { vec![failed] };
        }
        let mut attempts = Attempts::new(self.lookups.max_attempts).until(self.deadline);
        while matches!(failed.error.kind, Kind::Unavailable | Kind::Unreachable) && !self.in_outage() {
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

    /// Answers the jobs in at most five calls for 500 ids, or stops at the first call that fails for no id's sake.
    pub async fn ask(&self, mut jobs: Jobs, mut ticket: Option<Ticket>) -> Result<(), Failed> {
        // With filters, an id that is left out simply does not match.
        let (mut omission_is_final, mut refusals) = (!self.filters.is_empty(), 0);
        while !jobs.is_empty() {
            let ids: Vec<InstanceId> = jobs.iter().map(|job| job.key).collect();
            let at = self.lookups.source.clock.instant();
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
            jobs.extract_if(.., |job| blamed.contains(&job.key)).for_each(|job| job.answer(&answer));
            refusals += 1;
            // An error may name only one id of many. A filter fails for none, but holds fewer ids than a list.
            let stuck = jobs.len() == ids.len();
            if (stuck || refusals >= 2) && self.filters.room_for_ids() > 0 {
                return self.ask_by_filter(jobs).await;
            } else if stuck {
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
        let found = self.lookups.source.read(ids, filters, once, ticket).await?;
        *self.lookups.outage.lock() = Outage::default();
        Ok(found)
    }

    fn in_outage(&self) -> bool {
        self.lookups.outage.lock().seen.is_some_and(|seen| self.lookups.source.clock.since(seen) < OUTAGE_MEMORY)
    }

    fn take_probing_turn(&self) -> bool {
        let (mut outage, now) = (self.lookups.outage.lock(), self.lookups.source.clock.instant());
        let is_due = outage.probed.is_none_or(|probed| now - probed >= OUTAGE_PROBE_INTERVAL);
        if is_due {
            outage.probed = Some(now);
        }
        is_due
    }

    pub fn note_outage(&self) {
        // A filter that EC2 chokes on says nothing about other lookups.
        if self.filters.is_empty() {
            self.lookups.outage.lock().seen = Some(self.lookups.source.clock.instant());
        }
    }
}

impl Failed {
    /// An endpoint that answers at all may be failing for the sake of some of these ids.
    fn may_be_one_zone(&self) -> bool {
        self.jobs.len() > 1 && self.error.kind == Kind::Unavailable
    }

    /// Running out of time or budget while retrying says less than the failure that caused the retry.
    pub fn or_earlier(self, earlier: &CloudError) -> Self {
        let unsent = matches!(self.error.kind, Kind::Timeout | Kind::Overloaded);
        if unsent { Self { error: earlier.clone(), ..self } } else { self }
    }
}

/// Returns the jobs that the reply left out, unless that is their answer.
fn answer_found(jobs: Jobs, found: Observed<Vec<Arc<Instance>>>, omission_is_final: bool) -> Jobs {
    let mut by_id: HashMap<_, _> = found.value.into_iter().map(|instance| (instance.id, instance)).collect();
    let mut omitted = Vec::new();
    for job in jobs {
        match by_id.remove(&job.key) {
            Some(instance) => job.answer(&Ok(Observed { value: Presence::Found(instance), at: found.at })),
            None if omission_is_final => job.answer(&Ok(Observed { value: Presence::Absent, at: found.at })),
            None => omitted.push(job),
        }
    }
    omitted
}
