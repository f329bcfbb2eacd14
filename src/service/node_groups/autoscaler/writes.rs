//! An autoscaler's three writes, in terms of the write protocol.
//!
//! It sends no idempotency key. A deletion is safe to repeat because it names what it deletes: an
//! instance leaves once, and a placeholder is gone once the target has fallen.

use std::sync::Arc;

use super::Autoscaler;
use super::deletion::Deletion;
use super::provider_ids::ClusterNode;
use crate::error::{Code, Error};
use crate::model::node_group::{Change, Headcount, PlaceholderState};
use crate::model::operation::Operation;
use crate::service::author::Author;
use crate::service::node_groups::catalog::Entry;
use crate::service::node_groups::resize::{MAX_REMOVED_NODES, WriteError, WriteRequest};

/// The last operation that a request took, or none if there was nothing to do.
pub(super) type Outcome = Result<Option<Operation>, WriteError>;

impl Autoscaler {
    pub async fn increase(self: &Arc<Self>, author: Author, id: &str, nodes: u32) -> Outcome {
        let (entry, offer) = self.current_offer(id)?;
        let change = Change::Increase(nodes.saturating_mul(offer.count.weight));
        let this = self.clone();
        self.run_to_its_end(async move {
            let outcome = this.write(author, entry.id(), change).await;
            if outcome.as_ref().err().is_none_or(|failed| failed.error.code == Code::OutcomeUnknown) {
                this.arrivals.watch(entry);
            }
            outcome
        })
        .await
    }

    /// Cancels as many of `nodes` as have no instance yet, and as the minimum allows.
    pub async fn decrease_target(&self, author: Author, id: &str, nodes: u32) -> Outcome {
        let (_, offer) = self.current_offer(id)?;
        self.cancel(author, id, offer.count, nodes).await
    }

    pub async fn delete_nodes(self: &Arc<Self>, author: Author, id: &str, nodes: &[ClusterNode]) -> Outcome {
        let (entry, offer) = self.current_offer(id)?;
        let doubt = self.doubt_about_unregistered(&offer);
        let deletion = Deletion::of(nodes, &offer, &entry.recent_writes(), &self.provider_ids, doubt.as_deref())?;
        if let Some(error) = self.refusals.standing(id).filter(|_| !deletion.has_drained_nodes) {
            return Err(error.into());
        }
        let this = self.clone();
        self.run_to_its_end(async move {
            let outcome = this.delete(&author, &entry, &deletion).await;
            if !deletion.has_drained_nodes {
                this.refusals.record(entry.id(), outcome.as_ref().err().map(|failed| &failed.error));
            }
            outcome
        })
        .await
    }

    /// What follows a write must happen even if its caller leaves.
    async fn run_to_its_end(&self, work: impl Future<Output = Outcome> + Send + 'static) -> Outcome {
        self.context.tasks.spawn_cloud_write(work).await.unwrap_or_else(|panic| Err(Error::internal(panic).into()))
    }

    async fn delete(&self, author: &Author, entry: &Entry, deletion: &Deletion) -> Outcome {
        let mut last = None;
        if !deletion.placeholders.is_empty() {
            last = self.delete_placeholders(author.clone(), entry, &deletion.placeholders).await?;
        }
        for ids in deletion.instances.chunks(MAX_REMOVED_NODES) {
            last = self.remove(author, entry, ids).await?;
        }
        Ok(last)
    }

    async fn delete_placeholders(&self, author: Author, entry: &Entry, ids: &[u64]) -> Outcome {
        let clock = &self.context.clock;
        let _turn = entry.take_deletion_turn().await;
        // Taken first. If the target falls before the next line, the floor is then only higher.
        let (_, before) = self.current_offer(entry.id())?;
        let nodes = entry.edit_placeholders(clock.now(), |placeholders| placeholders.begin_deletion(ids));
        let outcome = self.cancel(author, entry.id(), before.count, nodes).await;
        let is_at_minimum = self.describe(entry).is_ok_and(|after| after.count.target <= after.min_size);
        let left_as = if is_at_minimum { PlaceholderState::Kept } else { PlaceholderState::Awaited };
        entry.edit_placeholders(clock.now(), |placeholders| match &outcome {
            Ok(_) => placeholders.end_deletion(left_as, clock.now()),
            // They stay marked, and go if the call proves to have been applied.
            Err(failed) if matches!(failed.error.code, Code::OutcomeUnknown | Code::InProgress) => {}
            Err(_) => placeholders.abandon_deletion(),
        });
        outcome
    }

    /// The floor comes from the size that is known now, without any call that is in doubt. So if an
    /// earlier try proves to have been applied, this one finds nothing left to cancel.
    async fn cancel(&self, author: Author, id: &str, count: Headcount, nodes: u32) -> Outcome {
        let at_most = nodes.min(count.awaited).saturating_mul(count.weight);
        if at_most == 0 {
            return Ok(None);
        }
        self.write(author, id, Change::Cancel { at_most, floor: count.units.saturating_sub(at_most) }).await
    }

    pub(super) async fn write(&self, author: Author, id: &str, change: Change) -> Outcome {
        let request =
            WriteRequest { group: id.to_owned(), change, expected_target_size: None, preview: None, dry_run: false };
        self.resizer.write(author, request).await.map(Some)
    }
}
