//! One call of a write: recorded as in doubt, sent once, and then known to be applied, not applied or neither.

use chrono::{DateTime, Utc};
use tokio::time::Instant;

use super::{Guards, RefusedCall, Setback, Write};
use crate::cloud::groups::Receipt;
use crate::cloud::{Clearance, CloudError, Kind};
use crate::config::Provider;
use crate::error::Error;
use crate::model::node_group::{Change, Group, Step, Verdict};
use crate::model::operation::{Doubt, FollowUp, NodeOutcome};

impl Write<'_> {
    /// The call is dropped, unsent, unless the budget admits it by `send_by` and `guards` are still in force then.
    pub(super) async fn send(
        &mut self,
        group: &Group,
        step: &Step,
        guards: Guards,
        send_by: Instant,
    ) -> Result<(), Setback> {
        let (groups, nodes) = (self.groups, step.node_ids());
        let (settings, clock) = (&groups.settings, &groups.shared.clock);
        // A call waits for the budget until the deadline at most, and then for its reply one timeout at most.
        let shows_by = clock.now() + settings.timeout * 2 + settings.lag_window;
        self.record.tracking.doubt = Some(Doubt { step: step.clone(), shows_by });
        self.record.mark(&nodes, NodeOutcome::Unknown);
        if let Err(error) = groups.commit(self.slot, &mut self.record, self.key.as_ref()).await {
            self.record.end_doubt();
            return Err(error.into());
        }
        self.begun = true;
        self.key = None;
        let clearance = Clearance { send_by, is_allowed: &|| self.is_still_allowed(guards) };
        let reply = match self.request.change {
            Change::Remove { decrement, .. } => groups.provider.remove_nodes(group, &nodes, decrement, clearance),
            _ => groups.provider.set_target_size(group, step.to, clearance),
        };
        let reply = reply.await;
        if reply.as_ref().err().is_none_or(|error| error.may_have_applied() || error.kind == Kind::NotFound) {
            groups.report_written(group, &self.request.change, step);
        }
        let shows_by = clock.now() + settings.lag_window;
        let request_id = reply.as_ref().map_or_else(|error| &error.request_id, |receipt| &receipt.request_id);
        self.record.operation.cloud_request_ids.extend(request_id.clone());
        match reply {
            Ok(Receipt { follow_up, .. }) => {
                groups.note_applied(self.slot, &mut self.record, step, shows_by);
                self.record.tracking.follow_ups.extend(follow_up.map(|id| FollowUp { id, nodes }));
                Ok(())
            }
            // A cloud that misses one node of a call may have removed the others.
            Err(error) if error.may_have_applied() || (error.kind == Kind::NotFound && nodes.len() > 1) => {
                self.record.tracking.doubt = Some(Doubt { step: step.clone(), shows_by });
                self.find_out(step, shows_by, error).await
            }
            // The next attempt finds out what has changed, and says so.
            Err(_) if !self.is_still_allowed(guards) => {
                self.record.end_doubt();
                Err(Setback::ReadAgain)
            }
            Err(CloudError { kind: Kind::Timeout | Kind::Throttled, status: None, .. }) if send_by < self.deadline => {
                self.record.end_doubt();
                // Or a budget that is always slower than this would never let the write through.
                self.read_lifetime *= 2;
                Err(Setback::ReadAgain)
            }
            Err(error) => {
                self.record.end_doubt();
                Err(self.setback_of(error, nodes))
            }
        }
    }

    /// Settles the call that ended in `error` by reading the group. If no read can, the call stays in doubt.
    async fn find_out(&mut self, step: &Step, shows_by: DateTime<Utc>, error: CloudError) -> Result<(), Setback> {
        let mut verdict = self.judge(step, shows_by).await;
        // The other nodes of a refused batch are still to be removed, which is worth a wait if there is time.
        if verdict == Verdict::Open && !error.may_have_applied() && self.wait_until(shows_by).await {
            verdict = self.judge(step, shows_by).await;
        }
        match verdict {
            Verdict::Applied(applied) => {
                self.groups.note_applied(self.slot, &mut self.record, &applied, shows_by);
                if applied == *step { Ok(()) } else { Err(Setback::ReadAgain) }
            }
            Verdict::NotApplied if !error.may_have_applied() => {
                self.record.end_doubt();
                Err(self.setback_of(error, step.node_ids()))
            }
            _ => Err(Error::from(error).into()),
        }
    }

    async fn judge(&self, step: &Step, shows_by: DateTime<Utc>) -> Verdict {
        let options = self.call_options(Instant::now() + self.groups.settings.timeout / 3);
        let Ok(read) = self.groups.read_now(self.slot, options).await else { return Verdict::Open };
        step.judge(Some(&read.group), &self.slot.state.lock().recent, read.observed_at, shows_by)
    }

    /// False, and at once, if `time` is past the write's deadline. Also false if the gateway stops first.
    async fn wait_until(&self, time: DateTime<Utc>) -> bool {
        let shared = &self.groups.shared;
        let wait = (time - shared.clock.now()).to_std().unwrap_or_default();
        if Instant::now() + wait >= self.deadline {
            return false;
        }
        tokio::select! {
            () = shared.clock.sleep(wait) => true,
            () = shared.tasks.stopping() => false,
        }
    }

    fn setback_of(&self, mut error: CloudError, nodes: Vec<String>) -> Setback {
        let kind = error.kind;
        // OCI says the same of what is missing and what is forbidden. The read has just found it, so it is forbidden,
        // unless the same call has worked for another node.
        let has_applied = self.record.tracking.reached.is_some();
        if kind == Kind::NotFound && self.groups.settings.provider == Provider::Oci && !has_applied {
            error.kind = Kind::Denied;
        }
        let call = RefusedCall { nodes, error: error.into(), concerns_all: kind == Kind::Busy };
        match kind {
            Kind::Throttled | Kind::Busy | Kind::Unreachable => Setback::Passing(call),
            Kind::NotFound | Kind::Rejected if !call.nodes.is_empty() => Setback::Ambiguous(call),
            _ => Setback::Final(call.error),
        }
    }
}
