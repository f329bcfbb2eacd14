//! One write, from taking its group's turn to recording its outcome.
//!
//! No call is sent before it is on disk as being in doubt. A call is repeated only when the cloud is known not to
//! have applied it, and then only after a new read has passed every check again.

mod call;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::limits::Reservation;
use super::refusal::{self, WriteError};
use super::settle::conclude;
use super::slot::{MAX_QUEUED_WRITES, Read, Slot};
use super::{NodeGroups, WriteRequest};
use crate::cloud::CallOptions;
use crate::error::{Code, Error};
use crate::flow::budget::{Priority, backoff};
use crate::model::node_group::{Bounds, Change, Group, Objection, Plan, ResourceLimits, Situation};
use crate::model::operation::{IdempotencyKey, NodeOutcome, Operation, OperationState, Precondition, Tracked};
use crate::service::operations::Author;

/// A call that cannot be sent this soon after its read is not sent: someone else may have resized the group since.
const READ_LIFETIME: Duration = Duration::from_secs(2);
/// One refusal may concern only the node that it names. A second is taken to concern them all.
const MAX_REFUSED_CALLS: usize = 2;

pub struct Write<'a> {
    groups: &'a Arc<NodeGroups>,
    slot: &'a Arc<Slot>,
    request: WriteRequest,
    /// Until the first intent has used it up.
    key: Option<IdempotencyKey>,
    precondition: Precondition,
    record: Tracked,
    deadline: Instant,
    /// Whether an intent is on disk, so that the cloud may have been called.
    begun: bool,
    reservation: Option<Reservation>,
    read_lifetime: Duration,
    /// Refused removals that no read has explained yet. Their nodes are not asked for again.
    refused: Vec<RefusedCall>,
}

/// A call that is known not to have happened.
struct RefusedCall {
    /// Empty for a resize.
    nodes: Vec<String>,
    error: Error,
    /// Whether a call for any other node would be refused too.
    concerns_all: bool,
}

/// A plan, with what it was checked against.
struct Checked {
    read: Read,
    plan: Plan,
    guards: Guards,
}

/// What an admin can tighten while a write is under way, apart from freezing or unregistering its group.
#[derive(Clone, Copy, PartialEq)]
struct Guards {
    bounds: Bounds,
    limits: ResourceLimits,
}

/// Why an attempt ended short.
enum Setback {
    Final(Error),
    /// Known not to have happened, and may succeed later.
    Passing(RefusedCall),
    /// The cloud does not show an earlier write yet.
    Lagging,
    /// A refusal that may only mean that the nodes are already leaving.
    Ambiguous(RefusedCall),
    /// What is left to do needs a newer read.
    ReadAgain,
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl<'a> Write<'a> {
    pub fn new(
        groups: &'a Arc<NodeGroups>,
        slot: &'a Arc<Slot>,
        request: WriteRequest,
        author: Author,
        record: Tracked,
        deadline: Instant,
    ) -> Self {
        Self {
            groups,
            slot,
            request,
            key: author.key,
            precondition: author.precondition,
            record,
            deadline,
            begun: false,
            reservation: None,
            read_lifetime: READ_LIFETIME,
            refused: Vec::new(),
        }
    }

    pub async fn run(mut self) -> Result<Operation, WriteError> {
        let slot = self.slot;
        let client = self.record.operation.client.clone();
        let Some(_queued) = slot.queue.try_acquire(&client) else {
            let detail = format!("this client has {MAX_QUEUED_WRITES} writes waiting for this group; slow down");
            return Err(Error::new(Code::Overloaded, detail).into());
        };
        if let Err(refused) = self.require_permission() {
            return self.finish(Err(refused)).await;
        }
        let Ok(_turn) = timeout_at(self.deadline, slot.waiting_for_turn.run(&client, slot.turn.lock())).await else {
            let detail = "earlier writes to this group took until the timeout, so this one was not sent; try again";
            return self.finish(Err(Error::new(Code::Timeout, detail))).await;
        };
        let result = self.persevere().await;
        self.finish(result).await
    }

    async fn persevere(&mut self) -> Result<(), Error> {
        let settings = &self.groups.settings;
        // Other writes queue behind this one, and most of them need not wait for the cloud to catch up.
        let patience = self.deadline.min(Instant::now() + settings.timeout / 3);
        let (mut calls, mut waits) = (0, 0);
        loop {
            let (error, pause, until) = match self.attempt_with_room().await {
                Ok(()) => return Ok(()),
                Err(Setback::ReadAgain) => continue,
                Err(Setback::Final(error)) => return Err(error),
                Err(Setback::Ambiguous(call)) => {
                    self.refused.push(call);
                    continue;
                }
                Err(Setback::Lagging) => {
                    waits += 1;
                    let error = Error { retry_after: self.until_shown(), ..refusal::objected(Objection::Lagging) };
                    (error, backoff(waits), if self.begun { self.deadline } else { patience })
                }
                Err(Setback::Passing(call)) => {
                    calls += 1;
                    if calls >= settings.max_attempts {
                        if call.error.code != Code::CloudBusy || call.nodes.is_empty() {
                            return Err(call.error);
                        }
                        // A busy cloud may be busy with this very removal.
                        self.refused.push(call);
                        continue;
                    }
                    (call.error, backoff(calls), self.deadline)
                }
            };
            if Instant::now() + pause >= until {
                return Err(error);
            }
            tokio::select! {
                () = sleep(pause) => {}
                () = self.groups.shared.tasks.stopping() => return Err(error),
            }
        }
    }

    async fn attempt_with_room(&mut self) -> Result<(), Setback> {
        let late = |_| Error::new(Code::Timeout, "writes to other groups used the budget until the timeout; try again");
        let room = self.groups.waiting_for_room.run(&self.record.operation.client, self.groups.write_room.acquire());
        let room = timeout_at(self.deadline, room).await.map_err(late)?;
        let mut attempt = std::pin::pin!(self.attempt());
        if let Ok(result) = timeout(READ_LIFETIME, &mut attempt).await {
            return result;
        }
        // A group that hangs must not keep the others out.
        drop(room);
        attempt.await
    }

    /// Reads, checks and makes the calls.
    async fn attempt(&mut self) -> Result<(), Setback> {
        let checked = self.read_and_plan().await;
        if let Some(call) = self.refused.first() {
            let has_more_to_do = checked.as_ref().is_ok_and(|checked| !checked.plan.steps.is_empty());
            if !has_more_to_do || call.concerns_all || self.refused.len() >= MAX_REFUSED_CALLS {
                return Err(call.error.clone().into());
            }
        }
        let Checked { read, plan, guards } = checked?;
        let send_by = self.deadline.min(Instant::now() + self.read_lifetime);
        if !plan.steps.is_empty() {
            let provider = &self.groups.provider;
            let supported = match self.request.change {
                Change::Remove { decrement, .. } => provider.check_removal(&read.group, decrement),
                _ => provider.check_resize(&read.group),
            };
            supported.map_err(Error::from)?;
            self.reservation = None;
            let reserving = self.groups.reserve(self.slot, &read.group, &plan, self.request.dry_run);
            let late = |_| Error::new(Code::Timeout, "the resource limits could not be checked in time; try again");
            self.reservation = Some(timeout_at(self.deadline, reserving).await.map_err(late)??);
        }
        if self.request.dry_run {
            plan.steps.iter().for_each(|step| self.record.mark(&step.node_ids(), NodeOutcome::Planned));
            return Ok(());
        }
        let mut group = Group::clone(&read.group);
        for (index, step) in plan.steps.iter().enumerate() {
            match (index, &read.group.version) {
                // A cloud with versions has no bounds of its own to stop a later call, so each gets its own read.
                (1.., Some(_)) => return Err(Setback::ReadAgain),
                (1.., None) => self.send(&group, step, guards, self.deadline).await?,
                (0, _) => {
                    // A read that does not show this write's own last call has a version that is known to be old.
                    group.version.take_if(|_| self.record.tracking.reached.is_some() && step.seen != step.from);
                    self.send(&group, step, guards, send_by).await?;
                }
            }
        }
        if self.refused.is_empty() { Ok(()) } else { Err(Setback::ReadAgain) }
    }

    async fn read_and_plan(&mut self) -> Result<Checked, Setback> {
        self.require_permission()?;
        let read = self.groups.read_now(self.slot, self.call_options(self.deadline)).await;
        let read = read.map_err(|error| refusal::unread(&self.slot.id, error))?;
        if !self.begun {
            self.groups.settle(self.slot, Some(&read.group), read.observed_at).await?;
        }
        let has_applied = self.record.tracking.reached.is_some();
        let stops = read.group.stops_nodes();
        // A refusal is explained once one of its nodes turns out to have left.
        self.refused
            .retain(|call| !call.nodes.iter().any(|id| read.group.node(id).is_none_or(|node| node.is_removed(stops))));
        let change = self.remaining_change();
        let guards = self.guards();
        let (recent, bounds) = {
            let state = self.slot.state.lock();
            (state.recent.clone(), state.membership.bounds(Some(&read.group)))
        };
        let situation = Situation {
            group: &read.group,
            at: read.observed_at,
            recent: &recent,
            bounds,
            removals_per_call: self.groups.provider.batch_sizes().removals,
            members_verified: self.begun,
            under_way: has_applied,
        };
        let mut expected = None;
        if !has_applied {
            let size = recent.size(&read.group, read.observed_at);
            self.record.operation.previous_target_size = Some(size);
            self.precondition.check(Some(&size)).map_err(Error::from)?;
            expected = self.request.expected_target_size.or(self.precondition.one_of.as_ref().map(|_| size));
        }
        let plan = situation.plan(&change, expected);
        let plan = plan.map_err(|objection| match objection {
            Objection::Lagging => Setback::Lagging,
            objection => refusal::objected(objection).into(),
        })?;
        self.record.operation.target_size = Some(plan.to);
        self.record.mark(&plan.already_leaving, NodeOutcome::AlreadyLeaving);
        Ok(Checked { read, plan, guards })
    }

    /// The request, without the nodes that are done or were refused.
    fn remaining_change(&self) -> Change {
        let mut change = self.request.change.clone();
        if let Change::Remove { ids, .. } = &mut change {
            let untouched = self.record.operation.nodes.iter().filter(|node| node.outcome == NodeOutcome::NotRemoved);
            *ids = untouched.map(|node| node.id.clone()).collect();
            ids.retain(|id| !self.refused.iter().any(|call| call.nodes.contains(id)));
        }
        change
    }

    async fn finish(mut self, result: Result<(), Error>) -> Result<Operation, WriteError> {
        let mut error = result.err().map(|cause| conclude(&mut self.record, cause));
        if error.is_none() {
            let dry_run = self.request.dry_run;
            self.record.operation.state = if dry_run { OperationState::Planned } else { OperationState::Applied };
        }
        if !self.request.dry_run {
            let saved = match error {
                // It may not hold the turn, and has left nothing in the slot.
                Some(_) if !self.begun => {
                    self.groups.shared.store.save_write(&self.record, None, None).await.map_err(Error::from)
                }
                _ => self.groups.commit(self.slot, &mut self.record, self.key.as_ref()).await,
            };
            match saved {
                Err(cause) if self.begun => error = Some(self.groups.unrecorded(self.slot, &mut self.record, cause)),
                Err(cause) if error.is_none() => error = Some(conclude(&mut self.record, cause)),
                _ => {}
            }
            let Operation { id, cloud, node_group, client, summary, state, .. } = &self.record.operation;
            tracing::info!(
                id,
                cloud,
                node_group = node_group.as_deref(),
                client,
                summary,
                state = state.as_str(),
                "write"
            );
        }
        match error {
            Some(error) => Err(WriteError { error, operation: Some(Box::new(self.record.operation)) }),
            None => Ok(self.record.operation),
        }
    }

    fn require_permission(&self) -> Result<(), Error> {
        let cloud = &self.groups.settings.name;
        if !self.groups.settings.allow_writes {
            let detail = format!("this cloud is read-only; set `allow_writes = true` under [clouds.{cloud}]");
            return Err(Error::new(Code::WritesDisabled, detail));
        }
        self.groups.require_member(self.slot)?;
        self.groups.operations.require_unfrozen(cloud, &self.slot.id)
    }

    fn guards(&self) -> Guards {
        let bounds = self.slot.state.lock().membership.bounds(None);
        Guards { bounds, limits: self.groups.resource_limits() }
    }

    /// Whether a call that was checked against `guards` may still be sent.
    fn is_still_allowed(&self, guards: Guards) -> bool {
        self.require_permission().is_ok() && self.guards() == guards
    }

    fn until_shown(&self) -> Option<Duration> {
        (self.slot.state.lock().recent.shows_by()? - self.groups.shared.clock.now()).to_std().ok()
    }

    fn call_options(&self, deadline: Instant) -> CallOptions {
        CallOptions { priority: Priority::Write, deadline: Some(deadline), attempts: None }
    }
}
