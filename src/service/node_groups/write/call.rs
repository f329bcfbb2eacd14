//! One call of a write: recorded as in doubt, sent once, and then known to be applied, not applied or neither.

use chrono::{DateTime, Utc};
use tokio::time::Instant;

use super::{Setback, Write};
use crate::cloud::groups::Receipt;
use crate::cloud::{CloudError, Kind};
use crate::config::Provider;
use crate::model::node_group::{Change, Group, Step, Verdict};
use crate::model::operation::{Doubt, FollowUp, NodeOutcome};
use crate::service::Error;

impl Write<'_> {
    /// The call is dropped, unsent, unless the budget admits it by `send_by`.
    pub(super) async fn send(&mut self, group: &Group, step: &Step, send_by: Instant) -> Result<(), Setback> {
        let (groups, nodes) = (self.groups, step.node_ids());
        let (settings, clock) = (&groups.settings, &groups.shared.clock);
        // A call waits for the budget until the deadline at most, and then for its reply one timeout at most.
        let shows_by = clock.now() + settings.timeout * 2 + settings.lag_window;
        self.record.tracking.doubt = Some(Doubt { step: step.clone(), shows_by });
        self.record.mark(&nodes, NodeOutcome::Unknown);
        let recorded = groups.commit(self.slot, &mut self.record, self.key.as_ref()).await;
        if recorded.is_ok() {
            (self.begun, self.key) = (true, None);
        }
        if let Err(error) = recorded.and_then(|()| self.require_permission()) {
            self.record.end_doubt();
            return Err(error.into());
        }
        let reply = match self.request.change {
            Change::Remove { decrement, .. } => groups.provider.remove_nodes(group, &nodes, decrement, send_by),
            _ => groups.provider.set_target_size(group, step.to, send_by),
        };
        let reply = reply.await;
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
                match self.look_for(step, shows_by).await {
                    Some(applied) if applied == *step => Ok(()),
                    Some(_) => Err(Setback::ReadAgain),
                    None => Err(Error::from(error).into()),
                }
            }
            Err(CloudError { kind: Kind::Timeout | Kind::Throttled, status: None, .. }) if send_by < self.deadline => {
                self.record.end_doubt();
                // Or a budget that is always slower than this would never let the write through.
                self.read_lifetime *= 2;
                Err(Setback::ReadAgain)
            }
            Err(error) => {
                self.record.end_doubt();
                Err(self.refused(error, !nodes.is_empty()))
            }
        }
    }

    /// What a call whose reply was lost did, if a read shows all of it done. If not, the call stays in doubt.
    async fn look_for(&mut self, step: &Step, shows_by: DateTime<Utc>) -> Option<Step> {
        let effort = self.effort(Instant::now() + self.groups.settings.timeout / 3);
        let read = self.groups.read_now(self.slot, effort).await.ok()?;
        let verdict = step.judge(Some(&read.group), &self.slot.state.lock().recent, read.observed_at, shows_by);
        match verdict {
            Verdict::Applied(applied) if applied.nodes.len() == step.nodes.len() => {
                self.groups.note_applied(self.slot, &mut self.record, &applied, shows_by);
                Some(applied)
            }
            _ => None,
        }
    }

    fn refused(&self, mut error: CloudError, is_removal: bool) -> Setback {
        match error.kind {
            Kind::Throttled | Kind::Busy | Kind::Unreachable => Setback::Passing(error.into()),
            Kind::NotFound | Kind::Rejected => {
                // OCI says the same of what is missing and what is forbidden, and the read has just found it.
                if error.kind == Kind::NotFound && self.groups.settings.provider == Provider::Oci {
                    error.kind = Kind::Denied;
                }
                if is_removal { Setback::Ambiguous(error.into()) } else { Setback::Final(error.into()) }
            }
            _ => Setback::Final(error.into()),
        }
    }
}
