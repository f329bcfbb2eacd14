//! The write protocol: every change that the gateway makes to a group in the cloud.
//!
//! - No call is sent before it is on disk as unconfirmed.
//! - A call is repeated only if it is known not to have happened, and only after a new read has
//!   passed every check again. Any other call is settled by reading the group.
//! - A write holds its group's turn from before its read until its outcome is on disk. Reads of the
//!   group and writes to other groups never wait for the turn.
//!
//! Capitals are the operation's state as it is stored.
//!
//! ```text
//!  request ── its key is known ──▶ the earlier operation, as it now stands
//!     │
//!     ▼
//!  wait for the group's turn ── not permitted, or timeout ──▶ REJECTED
//!     │
//!     ▼
//!  attempt: read, settle an ─┬─ dry run ──▶ planned (not stored)
//!  earlier write, plan,      ├─ nothing left to do ──▶ APPLIED
//!  reserve within limits     ├─ the cloud lags ──▶ (again)
//!     │                      └─ a check fails ──▶ (stop)
//!     ▼
//!  PENDING: the call is saved as unconfirmed, waits for the budget, and is sent once
//!     │
//!     ├─ accepted ──▶ the plan's next call, or (again) if that needs a new read, or APPLIED
//!     ├─ not sent: its read expired or a guard changed ──▶ (again)
//!     ├─ throttled, busy, unreachable, or one node refused ──▶ (again)
//!     ├─ refused otherwise ──▶ (stop)
//!     ├─ reply lost ──▶ read ─┬─ shows the call ──▶ as if accepted
//!     │                       └─ does not ──▶ UNKNOWN
//!     └─ crash, or the outcome cannot be saved ──▶ UNKNOWN
//!
//!  (again)  a new attempt while attempts and time are left, and else (stop)
//!  (stop)   PARTIAL if some of the nodes were removed, and else REJECTED
//!
//!  UNKNOWN ── settle: a read ─┬─ shows the call ──▶ APPLIED or PARTIAL
//!  (the group takes           ├─ after the lag window, does not ──▶ (stop)
//!  no other write)            └─ shows someone else's write ──▶ UNKNOWN for good; writes go on
//!
//!  APPLIED or PARTIAL ── follow: the cloud gives up later ──▶ FAILED or PARTIAL
//! ```
//!
//! Locks are taken in this order: the limits, the map of [`GroupWrites`], one group's writes, and
//! then any of the catalog's.

mod attempt;
mod background;
mod blocked_groups;
mod call;
mod due_queue;
mod follow;
mod group_writes;
mod guards;
mod journal;
mod limits;
mod outcome;
mod request;
mod reread;
mod settle;
mod support;
mod write;

use std::sync::Arc;

use anyhow::Context;
use tokio::time::Instant;
use tracing::Instrument;

use self::background::Background;
use self::blocked_groups::BlockedGroups;
use self::due_queue::DueQueue;
use self::follow::Follower;
use self::group_writes::{GroupWrites, WritesByGroup};
use self::journal::Journal;
use self::limits::Limits;
pub use self::outcome::WriteError;
pub use self::request::{MAX_REMOVED_NODES, WriteRequest};
use self::reread::Rereads;
use self::settle::Settler;
use self::write::AttemptPermits;
use super::catalog::Catalog;
use super::changed_nodes::ChangedNodes;
use super::context::CloudContext;
use super::errors;
use super::templates::Templates;
use crate::error::{Code, Error, Remedy};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::model::operation::{IdempotencyKey, Operation, OperationState};
use crate::model::unreadable_row::UnreadableRow;
use crate::service::author::Author;

/// Work that a write leaves for later. The text is a group's id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    Settle(String),
    Follow(String),
    /// Drops a retired group once its writes are over.
    Forget(String),
    /// One job for all groups, so that they share calls.
    Reread,
    Unblock,
}

pub struct Resizer {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    changed_nodes: Arc<ChangedNodes>,
    groups: Arc<WritesByGroup>,
    blocked: Arc<BlockedGroups>,
    limits: Arc<Limits>,
    journal: Arc<Journal>,
    settler: Arc<Settler>,
    background: Arc<Background>,
    attempt_permits: AttemptPermits,
}

impl Resizer {
    /// Picks up the writes that an earlier run left unfinished. `unreadable_groups` are the rows
    /// whose recent writes the catalog could not restore.
    pub async fn restore(
        context: &Arc<CloudContext>,
        catalog: &Arc<Catalog>,
        templates: &Arc<Templates>,
        changed_nodes: Arc<ChangedNodes>,
        unreadable_groups: Vec<UnreadableRow>,
    ) -> anyhow::Result<Arc<Self>> {
        let queue = Arc::new(DueQueue::new(context.clock.clone()));
        let groups = WritesByGroup::new(catalog);
        let blocked = BlockedGroups::new(context, catalog, &queue);
        let rereads = Rereads::restore(context, catalog, &queue);
        let journal = Journal::new(context, catalog, &rereads, &queue);
        let settler = Settler::new(context, catalog, &journal, &queue);
        let follower = Follower::new(context, &journal, &rereads, &queue);
        let limits = Limits::restore(context, catalog, templates, &groups, &blocked).await;
        let limits = limits.context("cannot read the stored resource limits")?;

        for row in unreadable_groups {
            blocked.block_for_recent_writes(row);
        }
        let unfinished = context.store.unfinished_writes(&context.settings.name).await;
        for (id, write) in unfinished.context("cannot read the unfinished writes")? {
            match write {
                Ok(write) => journal.resume(&groups.restore(&id), write).await,
                Err(row) => blocked.block_for_write(id, row),
            }
        }

        let background = Background::new(catalog, queue, &groups, &blocked, &settler, follower, rereads);
        Ok(Arc::new(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            attempt_permits: AttemptPermits::new(&context.settings),
            changed_nodes,
            groups,
            blocked,
            limits,
            journal,
            settler,
            background,
        }))
    }

    pub fn start_background_work(&self) {
        self.context.supervise("node group upkeep", &self.background, Background::run);
    }

    pub fn limits(&self) -> &Arc<Limits> {
        &self.limits
    }

    pub fn unsettled(&self) -> usize {
        let groups = self.groups.all();
        let in_doubt = groups.iter().filter_map(|group| group.write_in_doubt());
        in_doubt.filter(|write| write.operation.state == OperationState::Unknown).count()
    }

    /// Runs in a task of its own, so that it ends and is recorded even if the caller stops waiting.
    pub async fn write(self: &Arc<Self>, author: Author, request: WriteRequest) -> Result<Operation, WriteError> {
        let timeout = Instant::now() + self.context.settings.timeout;
        let deadline = author.deadline.as_ref().and_then(|caller| caller.at).map_or(timeout, |at| at.min(timeout));
        let request = request.validated(&*self.context.provider)?;
        let this = self.clone();
        let task =
            self.context.tasks.spawn_cloud_write(async move { this.run_or_replay(author, request, deadline).await });
        task.await.unwrap_or_else(|panic| {
            tracing::error!(cause = ?panic.to_string(), "internal error");
            let error = Error::new(Code::OutcomeUnknown, "the gateway failed during this write");
            Err(error.with_remedy(Remedy::ListOperations).into())
        })
    }

    async fn run_or_replay(
        &self,
        mut author: Author,
        request: WriteRequest,
        deadline: Instant,
    ) -> Result<Operation, WriteError> {
        if request.dry_run {
            author.key = None;
        }
        if let Some(earlier) = self.operation_of_key(author.key.as_ref(), Some(deadline)).await? {
            return outcome::replay(earlier);
        }
        let _held_key = self.context.idempotency.hold(author.key.as_ref()).await?;
        // Another request may have used the key between the first look and the hold.
        if let Some(earlier) = self.operation_of_key(author.key.as_ref(), None).await? {
            return outcome::replay(earlier);
        }
        let entry = self.catalog.serving.find(&request.group, Reader::WRITER).await?;
        if !author.groups.matches(entry.id(), entry.group().as_deref()) {
            return Err(errors::unregistered(entry.id()).into());
        }
        let group = self.groups.get_or_add(entry.id()).ok_or_else(|| errors::unregistered(entry.id()))?;
        let operation = request.to_operation(&self.context, &author, group.id());
        let cloud = &self.context.settings.name;
        let span = tracing::info_span!("write", operation = operation.id, cloud, group = group.id());
        let scope = WriteScope { resizer: self, group: &group, author: &author, request: &request, deadline };
        write::run(scope, operation).instrument(span).await
    }

    /// The operation that holds this key. One that is in doubt is settled first, if a read by
    /// `settle_by` can do it. If it proves not to have happened, the key is free again.
    async fn operation_of_key(
        &self,
        key: Option<&IdempotencyKey>,
        settle_by: Option<Instant>,
    ) -> Result<Option<Operation>, Error> {
        let Some(id) = self.context.store.recall::<String>(key).await? else { return Ok(None) };
        let mut operation = self.context.operations.get(&id, None).await?;
        if let Some(deadline) = settle_by
            && Instant::now() < deadline
            && let Some(group) = operation.node_group.as_deref().and_then(|group| self.groups.get(group))
            && group.entry().is_member()
            && group.write_in_doubt().is_some_and(|write| write.operation.id == id)
        {
            self.settler.read_and_settle(&group, Priority::Write, deadline).await;
            operation = self.context.operations.get(&id, None).await?;
        }
        Ok((operation.state != OperationState::Rejected).then_some(operation))
    }
}

/// What stays the same through one write.
#[derive(Clone, Copy)]
pub struct WriteScope<'a> {
    resizer: &'a Resizer,
    group: &'a Arc<GroupWrites>,
    author: &'a Author,
    request: &'a WriteRequest,
    /// On Tokio's clock.
    deadline: Instant,
}
