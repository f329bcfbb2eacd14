//! One call of a write: saved as unconfirmed, sent once, and then found to be applied, not applied
//! or neither.

use chrono::{DateTime, Utc};
use tokio::time::Instant;

use super::WriteScope;
use super::guards::Guards;
use super::journal::OpenRecord;
use crate::cloud::groups::Receipt;
use crate::cloud::{CallOptions, CloudError, Kind, WriteConditions};
use crate::config::Provider;
use crate::error::Error;
use crate::flow::budget::Priority;
use crate::model::node_group::{Change, Group, Step, Verdict};
use crate::model::operation::{FollowUp, NodeOutcome, UnconfirmedCall};

/// Why an attempt stopped short. Only after `Final` can a call still be unconfirmed.
pub enum AttemptError {
    Final(Error),
    /// The call may succeed later.
    Retryable(RefusedCall),
    /// The refusal may only mean that the nodes are already leaving.
    Ambiguous(RefusedCall),
    /// The cloud does not show an earlier write yet.
    Lagging,
    /// What is left to do needs a newer read.
    ReadAgain,
    /// The budget did not admit the call while its read was new enough.
    ReadExpired,
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// A call that is known not to have happened.
pub struct RefusedCall {
    /// Empty for a resize.
    pub nodes: Vec<String>,
    pub error: Error,
    /// Whether a call for any other node would be refused too.
    pub concerns_all: bool,
}

pub struct Call<'a> {
    scope: WriteScope<'a>,
    record: &'a mut OpenRecord,
    step: &'a Step,
}

impl<'a> Call<'a> {
    pub fn new(scope: WriteScope<'a>, record: &'a mut OpenRecord, step: &'a Step) -> Self {
        Self { scope, record, step }
    }

    /// The call is dropped, unsent, unless the budget admits it by `send_by` and `guards` still
    /// allow it then.
    pub async fn send(mut self, group: &Group, guards: Guards, send_by: Instant) -> Result<(), AttemptError> {
        self.save_intent().await?;
        let reply = self.call_cloud(group, guards, send_by).await;
        let context = &self.scope.resizer.context;
        let visible_by = context.clock.now() + context.settings.lag_window;
        let error = match reply {
            Ok(receipt) => {
                self.accept(receipt, visible_by);
                return Ok(());
            }
            Err(error) => error,
        };
        self.record.write.operation.cloud_request_ids.extend(error.request_id.clone());

        // A cloud that misses one node of a call may have removed the others.
        let may_be_partial = error.kind == Kind::NotFound && self.step.nodes.len() > 1;
        if error.may_have_applied() || may_be_partial {
            return self.confirm_by_read(error, visible_by).await;
        }
        self.record.write.clear_unconfirmed();
        if !guards.still_allow(self.scope) {
            // The next attempt finds out what has changed, and says so.
            return Err(AttemptError::ReadAgain);
        }
        let was_not_admitted = matches!(error.kind, Kind::Timeout | Kind::Throttled) && error.status.is_none();
        if was_not_admitted && send_by < self.scope.deadline {
            return Err(AttemptError::ReadExpired);
        }
        Err(self.classify_refusal(error))
    }

    async fn save_intent(&mut self) -> Result<(), Error> {
        let WriteScope { resizer, group, .. } = self.scope;
        let settings = &resizer.context.settings;
        // A call waits up to one timeout for the budget, and up to another for its reply.
        let visible_by = resizer.context.clock.now() + settings.timeout * 2 + settings.lag_window;
        self.record.write.tracking.unconfirmed = Some(UnconfirmedCall { step: self.step.clone(), visible_by });
        self.record.write.mark(&self.step.node_ids(), NodeOutcome::Unknown);
        let saved = resizer.journal.save_intent(group, self.record).await;
        if saved.is_err() {
            self.record.write.clear_unconfirmed();
        }
        saved
    }

    async fn call_cloud(&self, group: &Group, guards: Guards, send_by: Instant) -> Result<Receipt, CloudError> {
        let WriteScope { resizer, request, .. } = self.scope;
        let provider = &resizer.context.provider;
        let term = resizer.context.store.term();
        let is_allowed = || guards.still_allow(self.scope);
        let conditions = WriteConditions { send_by, is_allowed: &is_allowed, term: term.as_ref() };
        let reply = match request.change {
            Change::Remove { decrement, .. } => {
                provider.remove_nodes(group, &self.step.node_ids(), decrement, conditions).await
            }
            _ => provider.set_target_size(group, self.step.to, conditions).await,
        };
        let nodes_may_have_changed = match &reply {
            Ok(_) => true,
            Err(error) => error.may_have_applied() || error.kind == Kind::NotFound,
        };
        if nodes_may_have_changed {
            resizer.changed_nodes.report_call(group, &request.change, self.step);
        }
        reply
    }

    fn accept(&mut self, receipt: Receipt, visible_by: DateTime<Utc>) {
        let write = &mut self.record.write;
        write.operation.cloud_request_ids.extend(receipt.request_id);
        self.scope.resizer.journal.confirm(self.scope.group, write, self.step, visible_by);
        if let Some(id) = receipt.follow_up {
            write.tracking.follow_ups.push(FollowUp { id, nodes: self.step.node_ids() });
        }
    }

    /// Reads the group to settle a call that ended in `error`. It may stay unconfirmed.
    async fn confirm_by_read(&mut self, error: CloudError, visible_by: DateTime<Utc>) -> Result<(), AttemptError> {
        let call = UnconfirmedCall { step: self.step.clone(), visible_by };
        self.record.write.tracking.unconfirmed = Some(call.clone());
        let was_refused = !error.may_have_applied();
        let mut verdict = self.read_and_judge(&call).await;
        // The other nodes of a refused batch are still to be removed, which is worth a wait.
        if verdict == Verdict::Undecided && was_refused && self.wait_until(visible_by).await {
            verdict = self.read_and_judge(&call).await;
        }
        match verdict {
            Verdict::Applied(applied) => {
                self.scope.resizer.journal.confirm(self.scope.group, &mut self.record.write, &applied, visible_by);
                if applied == *self.step { Ok(()) } else { Err(AttemptError::ReadAgain) }
            }
            Verdict::NotApplied if was_refused => {
                self.record.write.clear_unconfirmed();
                Err(self.classify_refusal(error))
            }
            _ => Err(AttemptError::Final(error.into())),
        }
    }

    async fn read_and_judge(&self, call: &UnconfirmedCall) -> Verdict {
        let resizer = self.scope.resizer;
        let entry = self.scope.group.entry();
        let deadline = Instant::now() + resizer.context.settings.timeout / 3;
        let options = CallOptions { deadline: Some(deadline), ..Priority::Write.into() };
        match resizer.catalog.fetcher.read_now(entry, options).await {
            Ok(read) => call.judge(Some(&read.group), read.observed_at, &entry.recent_writes()),
            Err(_) => Verdict::Undecided,
        }
    }

    /// False at once if `time` is past the write's deadline, and false if the gateway stops.
    async fn wait_until(&self, time: DateTime<Utc>) -> bool {
        let context = &self.scope.resizer.context;
        let wait = (time - context.clock.now()).to_std().unwrap_or_default();
        if Instant::now() + wait >= self.scope.deadline {
            return false;
        }
        tokio::select! {
            () = context.clock.sleep(wait) => true,
            () = context.tasks.stopping() => false,
        }
    }

    fn classify_refusal(&self, mut error: CloudError) -> AttemptError {
        let kind = error.kind;
        // OCI answers "not found" also for what is forbidden. The read has just found the group, so
        // it is forbidden, unless the same call has worked for another node.
        let is_oci = self.scope.resizer.context.settings.provider == Provider::Oci;
        if kind == Kind::NotFound && is_oci && !self.record.write.has_applied_any() {
            error.kind = Kind::Denied;
        }
        let call = RefusedCall { nodes: self.step.node_ids(), error: error.into(), concerns_all: kind == Kind::Busy };
        match kind {
            Kind::Throttled | Kind::Busy | Kind::Unreachable => AttemptError::Retryable(call),
            Kind::NotFound | Kind::Rejected if !self.step.is_resize() => AttemptError::Ambiguous(call),
            _ => AttemptError::Final(call.error),
        }
    }
}
