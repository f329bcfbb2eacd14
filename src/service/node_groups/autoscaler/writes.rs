//! An autoscaler's three writes, in terms of the write protocol.
//!
//! It sends no idempotency key. A deletion is safe to repeat because it names what it deletes: an
//! instance leaves once, and a placeholder is gone once the target has fallen.

use std::sync::Arc;

use super::Autoscaler;
use super::deletion::Deletion;
use super::provider_ids::ClusterNode;
use crate::error::{Code, Error};
use crate::model::node_group::{Change, Headcount};
use crate::model::operation::Operation;
use crate::service::author::Author;
use crate::service::node_groups::catalog::Entry;
use crate::service::node_groups::resize::{MAX_REMOVED_NODES, WriteError, WriteRequest};

/// The last operation that a request took, or none if there was nothing to do.
type Outcome = Result<Option<Operation>, WriteError>;

impl Autoscaler {
    pub async fn increase(&self, author: Author, id: &str, nodes: u32) -> Outcome {
        let (entry, offer) = self.current_offer(id)?;
        let operation = self.write(author, id, Change::Increase(nodes.saturating_mul(offer.count.weight))).await?;
        self.arrivals.watch(entry);
        Ok(operation)
    }

    /// Cancels as many of `nodes` as have no instance yet, and as the minimum allows.
    pub async fn decrease_target(&self, author: Author, id: &str, nodes: u32) -> Outcome {
        let (_, offer) = self.current_offer(id)?;
        self.cancel(author, id, offer.count, nodes).await
    }

    /// Runs in a task of its own, so that its placeholders end up right even if the caller leaves.
    pub async fn delete_nodes(self: &Arc<Self>, author: Author, id: &str, nodes: &[ClusterNode]) -> Outcome {
        let (entry, offer) = self.current_offer(id)?;
        let deletion = Deletion::of(nodes, &offer, &entry.recent_writes(), &self.provider_ids)?;
        let this = self.clone();
        let task = self.context.tasks.spawn(async move { this.delete(author, &entry, deletion).await });
        task.await.unwrap_or_else(|panic| Err(Error::internal(panic).into()))
    }

    async fn delete(&self, author: Author, entry: &Entry, deletion: Deletion) -> Outcome {
        let mut last = None;
        if !deletion.placeholders.is_empty() {
            last = self.delete_placeholders(author.clone(), entry, &deletion.placeholders).await?;
        }
        for ids in deletion.instances.chunks(MAX_REMOVED_NODES) {
            let change = Change::Remove { ids: ids.to_vec(), decrement: true, seen_in_service: true };
            last = self.write(author.clone(), entry.id(), change).await?;
        }
        Ok(last)
    }

    async fn delete_placeholders(&self, author: Author, entry: &Entry, ids: &[u64]) -> Outcome {
        let clock = &self.context.clock;
        let _only_deletion = entry.take_placeholder_turn().await;
        // Taken first. If the target falls before the next line, the floor is then only higher.
        let count = entry.known().and_then(|known| known.headcount.ok());
        let count = count.ok_or_else(|| Error::new(Code::CloudBusy, "the group has just changed; try again"))?;
        let nodes = entry.edit_placeholders(clock.now(), |placeholders| placeholders.begin_deletion(ids));
        let operation = self.cancel(author, entry.id(), count, nodes).await?;
        entry.edit_placeholders(clock.now(), |placeholders| placeholders.end_deletion(clock.now()));
        Ok(operation)
    }

    /// The floor comes from the size that the autoscaler was shown. So if an earlier try was applied
    /// and its reply lost, this one finds nothing left to cancel.
    async fn cancel(&self, author: Author, id: &str, count: Headcount, nodes: u32) -> Outcome {
        let at_most = nodes.min(count.awaited).saturating_mul(count.weight);
        if at_most == 0 {
            return Ok(None);
        }
        self.write(author, id, Change::Cancel { at_most, floor: count.units.saturating_sub(at_most) }).await
    }

    async fn write(&self, author: Author, id: &str, change: Change) -> Outcome {
        let request = WriteRequest { group: id.to_owned(), change, expected_target_size: None, dry_run: false };
        self.resizer.write(author, request).await.map(Some)
    }
}
