//! One attempt at a write: a fresh read, every check against it, and then the calls of its plan.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::WriteScope;
use super::call::{AttemptError, Call, RefusedCall};
use super::group_writes::ReservedSize;
use super::guards::{Guards, require_permission};
use super::journal::OpenRecord;
use super::outcome::plan_refused;
use crate::cloud::CallOptions;
use crate::error::{Code, Error};
use crate::flow::budget::Priority;
use crate::model::node_group::{Change, Group, Plan, PlanError, PlanInput};
use crate::model::operation::{NodeOutcome, Operation};
use crate::service::node_groups::catalog::GroupRead;
use crate::service::node_groups::errors;

/// A call that cannot be sent this soon after its read is not sent, since someone else may have
/// resized the group.
pub const READ_LIFETIME: Duration = Duration::from_secs(2);
/// One refusal may concern only the node that it names. A second is taken to concern them all.
const MAX_REFUSED_CALLS: usize = 2;

/// Makes a write's attempts, and holds what one attempt leaves for the next.
pub struct Attempter<'a> {
    scope: WriteScope<'a>,
    reserved: Option<ReservedSize>,
    read_lifetime: Duration,
    /// Refused removals that no read has explained yet. Their nodes are not asked for again.
    refused: Vec<RefusedCall>,
}

/// A plan, with what it was checked against.
struct CheckedPlan {
    plan: Plan,
    read: GroupRead,
    guards: Guards,
}

impl<'a> Attempter<'a> {
    pub fn new(scope: WriteScope<'a>) -> Self {
        Self { scope, reserved: None, read_lifetime: READ_LIFETIME, refused: Vec::new() }
    }

    /// The next attempt's read decides whether the refusal stands.
    pub fn set_aside(&mut self, call: RefusedCall) {
        self.refused.push(call);
    }

    /// Without this, a budget that is always slower would never let the write through.
    pub fn extend_read_lifetime(&mut self) {
        self.read_lifetime *= 2;
    }

    /// The caller holds the group's turn.
    pub async fn attempt(&mut self, record: &mut OpenRecord) -> Result<(), AttemptError> {
        let checked = self.read_and_plan(record).await;
        if let Some(call) = self.refused.first() {
            let has_more_to_do = checked.as_ref().is_ok_and(|checked| !checked.plan.steps.is_empty());
            if !has_more_to_do || call.concerns_all || self.refused.len() >= MAX_REFUSED_CALLS {
                return Err(AttemptError::Final(call.error.clone()));
            }
        }
        let checked = checked?;
        let send_by = self.scope.deadline.min(Instant::now() + self.read_lifetime);
        if !checked.plan.steps.is_empty() {
            self.require_support(&checked.read.group)?;
            self.reserve(&checked).await?;
        }
        if self.scope.request.dry_run {
            for step in &checked.plan.steps {
                record.write.mark(&step.node_ids(), NodeOutcome::Planned);
            }
            return Ok(());
        }
        self.send_calls(record, &checked, send_by).await?;
        if self.refused.is_empty() { Ok(()) } else { Err(AttemptError::ReadAgain) }
    }

    async fn read_and_plan(&mut self, record: &mut OpenRecord) -> Result<CheckedPlan, AttemptError> {
        let WriteScope { resizer, group, deadline, .. } = self.scope;
        require_permission(self.scope)?;
        let options = CallOptions { deadline: Some(deadline), ..Priority::Write.into() };
        let read = resizer.catalog.fetcher.read_now(group.entry(), options).await;
        let read = read.map_err(|error| errors::read_failed(group.id(), error))?;
        // The group may have lost the tags that made it the author's.
        if !self.scope.author.groups.matches(group.id(), Some(&read.group)) {
            return Err(errors::unregistered(group.id()).into());
        }
        // Once this write has an intent, the unconfirmed call on record is its own.
        if !record.has_intent() {
            resizer.settler.settle(group, Some(&read.group), read.observed_at).await?;
        }
        // A refusal is explained once one of its nodes turns out to have left.
        let stops = read.group.stops_nodes();
        let has_left = |id: &String| read.group.node(id).is_none_or(|node| node.is_removed(stops));
        self.refused.retain(|call| !call.nodes.iter().any(has_left));

        // Taken before the plan reads the bounds, so that a change in between stops the call.
        let guards = Guards::current(self.scope);
        let plan = self.plan(record, &read)?;
        // Once a call is on record, the plan is for what is left of the change.
        if !record.has_intent() {
            self.require_as_previewed(&plan)?;
        }
        record.write.operation.target_size = Some(plan.to);
        record.write.mark(&plan.already_leaving, NodeOutcome::AlreadyLeaving);
        Ok(CheckedPlan { plan, read, guards })
    }

    fn plan(&self, record: &mut OpenRecord, read: &GroupRead) -> Result<Plan, AttemptError> {
        let entry = self.scope.group.entry();
        let recent = entry.recent_writes();
        // The caller's conditions are about the size before this write changed anything.
        let mut expected_size = None;
        if !record.write.has_applied_any() {
            let size = recent.size(&read.group, read.observed_at);
            record.write.operation.previous_target_size = Some(size);
            let precondition = &self.scope.author.precondition;
            precondition.check(Some(&size)).map_err(Error::from)?;
            let required_by_precondition = precondition.one_of.is_some().then_some(size);
            expected_size = self.scope.request.expected_target_size.or(required_by_precondition);
        }
        let input = PlanInput {
            group: &read.group,
            at: read.observed_at,
            recent: &recent,
            bounds: entry.membership().bounds(Some(&read.group)),
            removals_per_call: self.scope.resizer.context.provider.batch_sizes().removals,
            members_verified: record.has_intent(),
            has_removed_nodes: record.write.has_applied_any(),
        };
        let change = self.remaining_change(&record.write.operation);
        input.plan(&change, expected_size).map_err(|error| match error {
            PlanError::Lagging => AttemptError::Lagging,
            error => AttemptError::Final(plan_refused(error)),
        })
    }

    fn require_as_previewed(&self, plan: &Plan) -> Result<(), Error> {
        let Some(difference) = self.scope.request.preview.as_ref().and_then(|preview| preview.difference(plan)) else {
            return Ok(());
        };
        Err(Error::new(Code::PreconditionFailed, format!("the group has changed since the preview: {difference}")))
    }

    /// The request, without the nodes that are done or were refused.
    fn remaining_change(&self, operation: &Operation) -> Change {
        let mut change = self.scope.request.change.clone();
        if let Change::Remove { ids, .. } = &mut change {
            let untouched = operation.nodes.iter().filter(|node| node.outcome == NodeOutcome::NotRemoved);
            *ids = untouched.map(|node| node.id.clone()).collect();
            ids.retain(|id| !self.refused.iter().any(|call| call.nodes.contains(id)));
        }
        change
    }

    fn require_support(&self, group: &Group) -> Result<(), Error> {
        let provider = &self.scope.resizer.context.provider;
        match self.scope.request.change {
            Change::Remove { decrement, .. } => Ok(provider.check_removal(group, decrement)?),
            _ => Ok(provider.check_resize(group)?),
        }
    }

    async fn reserve(&mut self, checked: &CheckedPlan) -> Result<(), Error> {
        let WriteScope { resizer, group, request, deadline, .. } = self.scope;
        // Dropped first, or dropping it would clear the new reservation.
        self.reserved = None;
        let reserving = resizer.limits.check_and_reserve(group, &checked.read.group, &checked.plan, request.dry_run);
        let late = |_| Error::new(Code::Timeout, "the resource limits could not be checked in time; try again");
        self.reserved = timeout_at(deadline, reserving).await.map_err(late)??;
        Ok(())
    }

    async fn send_calls(
        &self,
        record: &mut OpenRecord,
        checked: &CheckedPlan,
        send_by: Instant,
    ) -> Result<(), AttemptError> {
        let Some((first, rest)) = checked.plan.steps.split_first() else { return Ok(()) };
        let mut group = Group::clone(&checked.read.group);
        // If the read does not show this write's own last call, its version is known to be old.
        if record.write.has_applied_any() && first.read_size != first.from {
            group.version = None;
        }
        Call::new(self.scope, record, first).send(&group, checked.guards, send_by).await?;

        // A cloud with versions has no bounds of its own to stop a later call, so read before each.
        if !rest.is_empty() && checked.read.group.version.is_some() {
            return Err(AttemptError::ReadAgain);
        }
        for step in rest {
            Call::new(self.scope, record, step).send(&group, checked.guards, self.scope.deadline).await?;
        }
        Ok(())
    }
}
