//! One write, from taking its group's turn, through its attempts, to recording its outcome.

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::WriteScope;
use super::attempt::{Attempter, READ_LIFETIME};
use super::call::AttemptError;
use super::guards::require_permission;
use super::journal::OpenRecord;
use super::outcome::{WriteError, conclude, plan_refused};
use crate::config::CloudSettings;
use crate::error::{Code, Error};
use crate::flow::client_limit::ClientLimit;
use crate::flow::retry::backoff;
use crate::model::node_group::PlanError;
use crate::model::operation::{Operation, OperationState, Tracking, WriteRecord};

/// Limits the attempts of a cloud that run at once. Writes queue here before their read, so that
/// they do not queue for the budget between their read and their call.
pub struct AttemptPermits {
    permits: Semaphore,
    /// Lets one write of each client wait for a permit, so that clients alternate.
    waiting: ClientLimit,
}

impl AttemptPermits {
    pub fn new(settings: &CloudSettings) -> Self {
        // An attempt is a read and a call, so this many take about a second of the budget.
        let permits = (settings.budget.rate as usize / 2).clamp(2, 64);
        Self { permits: Semaphore::new(permits), waiting: ClientLimit::new(1) }
    }

    async fn acquire(&self, client: &str) -> Option<SemaphorePermit<'_>> {
        self.waiting.run(client, self.permits.acquire()).await.ok()
    }
}

pub async fn run(scope: WriteScope<'_>, operation: Operation) -> Result<Operation, WriteError> {
    let author = scope.author;
    let _place = scope.group.join_queue(&author.client)?;
    let mut record = OpenRecord::new(WriteRecord { operation, tracking: Tracking::default() }, author.key.clone());
    if let Err(error) = require_permission(scope) {
        return finish(scope, record, Err(error)).await;
    }
    let Ok(_turn) = timeout_at(scope.deadline, scope.group.take_turn_for(&author.client)).await else {
        let detail = "earlier writes to this group took until the timeout, so this one was not sent; try again";
        return finish(scope, record, Err(Error::new(Code::Timeout, detail))).await;
    };
    // It holds the write's reserved size, which must last until the outcome is saved and must end
    // before the turn does.
    let mut attempter = Attempter::new(scope);
    let result = run_with_retries(scope, &mut attempter, &mut record).await;
    finish(scope, record, result).await
}

async fn run_with_retries(
    scope: WriteScope<'_>,
    attempter: &mut Attempter<'_>,
    record: &mut OpenRecord,
) -> Result<(), Error> {
    let context = &scope.resizer.context;
    // Other writes queue behind this one, and most of them need not wait for the cloud to catch up.
    let lag_deadline = scope.deadline.min(Instant::now() + context.settings.timeout / 3);
    let mut refused_calls = 0;
    let mut lagging_reads = 0;
    loop {
        let Err(error) = attempt_with_permit(scope, attempter, record).await else { return Ok(()) };
        match error {
            AttemptError::Final(error) => return Err(error),
            AttemptError::ReadAgain => {}
            AttemptError::ReadExpired => attempter.extend_read_lifetime(),
            AttemptError::Ambiguous(call) => attempter.set_aside(call),
            AttemptError::Lagging => {
                lagging_reads += 1;
                let deadline = if record.has_intent() { scope.deadline } else { lag_deadline };
                if !back_off(scope, lagging_reads, deadline).await {
                    return Err(still_lagging(scope));
                }
            }
            AttemptError::Retryable(call) => {
                refused_calls += 1;
                if refused_calls < context.settings.max_attempts {
                    if !back_off(scope, refused_calls, scope.deadline).await {
                        return Err(call.error);
                    }
                } else if call.error.code == Code::CloudBusy && !call.nodes.is_empty() {
                    // A busy cloud may be busy with this very removal.
                    attempter.set_aside(call);
                } else {
                    return Err(call.error);
                }
            }
        }
    }
}

async fn attempt_with_permit(
    scope: WriteScope<'_>,
    attempter: &mut Attempter<'_>,
    record: &mut OpenRecord,
) -> Result<(), AttemptError> {
    let late = |_| Error::new(Code::Timeout, "writes to other groups used the budget until the timeout; try again");
    let acquiring = scope.resizer.attempt_permits.acquire(&record.write.operation.client);
    let permit = timeout_at(scope.deadline, acquiring).await.map_err(late)?;
    let mut attempt = std::pin::pin!(attempter.attempt(record));
    if let Ok(result) = timeout(READ_LIFETIME, &mut attempt).await {
        return result;
    }
    // A group that hangs must not keep the others out.
    drop(permit);
    attempt.await
}

/// False, and at once, if the pause would reach `deadline`. Also false if the gateway stops first.
async fn back_off(scope: WriteScope<'_>, failures: u32, deadline: Instant) -> bool {
    let pause = backoff(failures);
    if Instant::now() + pause >= deadline {
        return false;
    }
    tokio::select! {
        () = sleep(pause) => true,
        () = scope.resizer.context.tasks.stopping() => false,
    }
}

fn still_lagging(scope: WriteScope) -> Error {
    let now = scope.resizer.context.clock.now();
    let visible_by = scope.group.entry().writes_visible_by();
    let retry_after = visible_by.and_then(|time| (time - now).to_std().ok());
    Error { retry_after, ..plan_refused(PlanError::Lagging) }
}

async fn finish(
    scope: WriteScope<'_>,
    mut record: OpenRecord,
    result: Result<(), Error>,
) -> Result<Operation, WriteError> {
    let dry_run = scope.request.dry_run;
    let mut result = result.map_err(|cause| conclude(&mut record.write, cause));
    if result.is_ok() {
        record.write.operation.state = if dry_run { OperationState::Planned } else { OperationState::Applied };
    }
    if !dry_run {
        result = save_outcome(scope, &mut record, result).await;
        log_outcome(&record.write.operation);
    }
    let operation = record.write.operation;
    match result {
        Ok(()) => Ok(operation),
        Err(error) => Err(WriteError { error, operation: Some(Box::new(operation)) }),
    }
}

/// Returns what the caller is told, which is `result` unless the save fails.
async fn save_outcome(scope: WriteScope<'_>, record: &mut OpenRecord, result: Result<(), Error>) -> Result<(), Error> {
    let WriteScope { resizer, group, .. } = scope;
    if result.is_err() && !record.has_intent() {
        // It may not hold the turn, and it changed nothing. Its own error matters more to the
        // caller than a failure to add it to the audit trail.
        let _ = resizer.context.store.save_write(&record.write, None, None).await.map_err(Error::from);
        return result;
    }
    match resizer.journal.save_outcome(group, record).await {
        Ok(()) => result,
        Err(cause) if record.has_intent() => Err(resizer.journal.revert_to_intent(group, &mut record.write, cause)),
        Err(cause) => Err(conclude(&mut record.write, cause)),
    }
}

/// A write may end after its caller has left, so its request's line cannot be relied on for this.
fn log_outcome(operation: &Operation) {
    tracing::info!(
        id = operation.id,
        cloud = operation.cloud,
        node_group = operation.node_group,
        client = operation.client,
        summary = operation.summary,
        state = operation.state.as_str(),
        cloud_request_id = operation.cloud_request_ids.last(),
        "write"
    );
}
