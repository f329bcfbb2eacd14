//! Removes instances, several requests to one write.
//!
//! An autoscaler sends one request for each drained node, many at once. A shrink waits until the
//! cloud shows the one before it, so one by one most of them would miss their deadline.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Autoscaler;
use super::writes::Outcome;
use crate::model::node_group::Change;
use crate::model::operation::{NodeOutcome, Operation};
use crate::service::author::{Author, CallerDeadline};
use crate::service::node_groups::catalog::Entry;
use crate::service::node_groups::resize::MAX_REMOVED_NODES;

/// By group id, the requests that wait for its turn and are in no write yet.
#[derive(Default)]
pub struct RemovalQueues(Mutex<HashMap<String, Vec<Arc<Removal>>>>);

struct Removal {
    ids: Vec<String>,
    deadline: Option<CallerDeadline>,
    /// Set if a shared write removed all of `ids`.
    done_by: OnceLock<Operation>,
}

impl RemovalQueues {
    fn push(&self, group: &str, removal: Arc<Removal>) {
        self.0.lock().entry(group.to_owned()).or_default().push(removal);
    }

    /// Those that can share a write and are still wanted.
    fn take(&self, group: &str) -> Vec<Arc<Removal>> {
        let mut queued = self.0.lock().remove(group).unwrap_or_default();
        let mut nodes = 0;
        queued.retain(|removal| {
            nodes += removal.ids.len();
            nodes <= MAX_REMOVED_NODES && !removal.deadline.as_ref().is_some_and(CallerDeadline::has_passed)
        });
        queued
    }
}

impl Autoscaler {
    /// Whatever the shared write leaves undone, each request then tries by itself.
    pub(super) async fn remove(&self, author: &Author, entry: &Entry, ids: &[String]) -> Outcome {
        let own = Arc::new(Removal { ids: ids.to_vec(), deadline: author.deadline.clone(), done_by: OnceLock::new() });
        self.removals.push(entry.id(), own.clone());
        let _turn = entry.take_deletion_turn().await;
        if own.done_by.get().is_none() {
            let queued = self.removals.take(entry.id());
            if queued.len() > 1 {
                self.remove_together(author, entry.id(), &queued).await;
            }
        }
        match own.done_by.get() {
            Some(operation) => Ok(Some(operation.clone())),
            None => self.write(author.clone(), entry.id(), removal_of(ids.to_vec())).await,
        }
    }

    /// The write ends as soon as any of its callers gives up.
    async fn remove_together(&self, author: &Author, group: &str, removals: &[Arc<Removal>]) {
        let deadlines = || removals.iter().filter_map(|removal| removal.deadline.as_ref());
        let shared = CallerDeadline { at: deadlines().filter_map(|it| it.at).min(), left: CancellationToken::new() };
        let mut leaving: FuturesUnordered<_> = deadlines().map(|deadline| deadline.left.cancelled()).collect();
        let ids = removals.iter().flat_map(|removal| removal.ids.clone()).collect();
        let author = Author { deadline: Some(shared.clone()), ..author.clone() };
        let mut writing = std::pin::pin!(self.write(author, group, removal_of(ids)));
        let outcome = tokio::select! {
            outcome = &mut writing => outcome,
            Some(()) = leaving.next() => {
                shared.left.cancel();
                writing.await
            }
        };
        let Some(operation) = outcome.unwrap_or_else(|failed| failed.operation.map(|boxed| *boxed)) else { return };
        for removal in removals.iter().filter(|removal| removal.ids.iter().all(|id| has_removed(&operation, id))) {
            removal.done_by.get_or_init(|| operation.clone());
        }
    }
}

fn removal_of(ids: Vec<String>) -> Change {
    Change::Remove { ids, decrement: true, seen_in_service: true }
}

fn has_removed(operation: &Operation, id: &str) -> bool {
    let is_done = |outcome| matches!(outcome, NodeOutcome::Removed | NodeOutcome::AlreadyLeaving);
    operation.nodes.iter().any(|node| node.id == id && is_done(node.outcome))
}
