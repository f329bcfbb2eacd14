//! The way into a write: it is validated, matched with its idempotency key, and run apart from its caller.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::refusal::answer_of;
use super::write::Write;
use super::{NodeGroups, WriteError};
use crate::error::{Code, Error, Remedy};
use crate::flow::budget::Priority;
use crate::flow::cache::Freshness;
use crate::model::node_group::{Change, instance_id_of};
use crate::model::operation::{
    IdempotencyKey, NodeOutcome, NodeResult, Operation, OperationKind, OperationState, Tracked, Tracking,
};
use crate::service::operations::Author;

const MAX_REMOVED_NODES: usize = 500;
/// Clouds count in signed 32 bits, and no group comes near this.
const MAX_SIZE: u32 = 1_000_000;

#[derive(Clone, Debug)]
pub struct WriteRequest {
    pub group: String,
    /// Nodes are named by instance id or by Kubernetes provider id.
    pub change: Change,
    pub expected_target_size: Option<u32>,
    /// Makes every check against a fresh read, but changes and records nothing.
    pub dry_run: bool,
}

impl NodeGroups {
    /// Changes a group's size. It runs to its end, and is recorded, even if the caller stops waiting.
    pub async fn write(self: &Arc<Self>, author: Author, request: WriteRequest) -> Result<Operation, WriteError> {
        let deadline = Instant::now() + self.settings.timeout;
        let request = WriteRequest { change: self.validated(request.change)?, ..request };
        let this = self.clone();
        let running = self.shared.tasks.spawn(async move { this.write_once(author, request, deadline).await });
        running.await.map_err(|panic| {
            Error::internal(panic);
            Error::new(Code::OutcomeUnknown, "the gateway failed during this write").with_remedy(Remedy::ListOperations)
        })?
    }

    async fn write_once(
        self: &Arc<Self>,
        author: Author,
        request: WriteRequest,
        deadline: Instant,
    ) -> Result<Operation, WriteError> {
        let key = author.key.clone().filter(|_| !request.dry_run);
        if let Some(earlier) = self.earlier(key.as_ref(), deadline).await? {
            return answer_of(earlier);
        }
        let _held = self.shared.idempotency.hold(key.as_ref()).await?;
        if let Some(earlier) = self.earlier(key.as_ref(), Instant::now()).await? {
            return answer_of(earlier);
        }
        let slot = self.find(&request.group, Freshness::ANY, Priority::Write).await?;
        let (kind, summary) = describe(&request.change);
        let mut operation = self.entry(kind, &author, Some(&slot.id), summary);
        operation.state = OperationState::Pending;
        if let Change::Remove { ids, .. } = &request.change {
            let untouched = |id: &String| NodeResult { id: id.clone(), outcome: NodeOutcome::NotRemoved };
            operation.nodes = ids.iter().map(untouched).collect();
        }
        let record = Tracked { operation, tracking: Tracking::default() };
        Write::new(self, &slot, request, Author { key, ..author }, record, deadline).run().await
    }

    /// The operation that holds this key. One in doubt is settled first if a read by `deadline` can do it, and if it
    /// proves not to have happened, the key is free again.
    async fn earlier(&self, key: Option<&IdempotencyKey>, deadline: Instant) -> Result<Option<Operation>, Error> {
        let store = &self.shared.store;
        let Some(id) = store.recall::<String>(key).await? else { return Ok(None) };
        let in_doubt = |slot: &Arc<super::Slot>| slot.state.lock().doubt().is_some_and(|(it, _)| it.operation.id == id);
        let mut operation = self.operations.get(&id, None).await?;
        let slot = operation.node_group.as_deref().and_then(|group| self.registry.member(group));
        if let Some(slot) = slot.filter(in_doubt).filter(|_| Instant::now() < deadline) {
            self.settle_if_idle(&slot, Priority::Write, deadline).await;
            operation = self.operations.get(&id, None).await?;
        }
        Ok(Some(operation).filter(|operation| operation.state != OperationState::Rejected))
    }

    fn validated(&self, change: Change) -> Result<Change, Error> {
        match change {
            Change::SetTarget { target, .. } if target > MAX_SIZE => {
                Err(Error::invalid(format!("`target_size` must be from 0 to {MAX_SIZE}")))
            }
            Change::Increase(delta) | Change::DecreaseTarget(delta) if !(1..=MAX_SIZE).contains(&delta) => {
                Err(Error::invalid(format!("`delta` must be from 1 to {MAX_SIZE}")))
            }
            Change::Remove { ids, .. } if ids.is_empty() => {
                Err(Error::invalid("`ids` is empty; name the nodes to remove"))
            }
            Change::Remove { ids, .. } if ids.len() > MAX_REMOVED_NODES => {
                Err(Error::new(Code::TooLarge, format!("at most {MAX_REMOVED_NODES} nodes are removed at once")))
            }
            Change::Remove { ids, decrement } => {
                let (mut seen, mut distinct) = (HashSet::new(), Vec::new());
                for id in ids.iter().map(|id| instance_id_of(id)).filter(|id| seen.insert(*id)) {
                    let malformed =
                        |cause| Error::invalid(format!("in `ids`: {cause}")).with_remedy(Remedy::DecreaseTarget);
                    self.provider.check_instance_id(id).map_err(malformed)?;
                    distinct.push(id.to_owned());
                }
                Ok(Change::Remove { ids: distinct, decrement })
            }
            change => Ok(change),
        }
    }
}

fn describe(change: &Change) -> (OperationKind, String) {
    match change {
        Change::SetTarget { target, force } => {
            let forced = if *force { ", forced" } else { "" };
            (OperationKind::SetTargetSize, format!("set the target size to {target}{forced}"))
        }
        Change::Increase(delta) => (OperationKind::Increase, format!("increase by {delta}")),
        Change::DecreaseTarget(delta) => (OperationKind::DecreaseTarget, format!("decrease the target by {delta}")),
        Change::Remove { ids, decrement } => {
            let (verb, plural) = (if *decrement { "remove" } else { "replace" }, if ids.len() == 1 { "" } else { "s" });
            (OperationKind::RemoveNodes, format!("{verb} {} node{plural}", ids.len()))
        }
    }
}
