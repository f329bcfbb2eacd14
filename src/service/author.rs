//! Who asks for a write, as far as the services care.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::model::node_group::GroupSelector;
use crate::model::operation::{IdempotencyKey, Operation, OperationKind, OperationState, Precondition};

#[derive(Clone, Debug)]
pub struct Author {
    pub client: String,
    /// The clouds that the client may see; all when absent.
    pub scope: Option<Vec<String>>,
    /// The node groups that it may change.
    pub groups: Arc<GroupSelector>,
    pub key: Option<IdempotencyKey>,
    pub precondition: Precondition,
    /// Without one, a write goes on after its caller has left.
    pub deadline: Option<CallerDeadline>,
}

/// For a caller that takes a write without a reply as not made. No call is sent once it has given up.
#[derive(Clone, Debug)]
pub struct CallerDeadline {
    /// On Tokio's clock. Absent if it has not said when.
    pub at: Option<Instant>,
    /// Cancelled if it leaves earlier.
    pub left: CancellationToken,
}

impl CallerDeadline {
    pub fn has_passed(&self) -> bool {
        self.left.is_cancelled() || self.at.is_some_and(|at| Instant::now() >= at)
    }
}

impl Author {
    /// The record of a change to the gateway's own state, which is applied by being saved.
    pub fn applied(&self, kind: OperationKind, summary: String, now: DateTime<Utc>) -> Operation {
        let operation = Operation::new(kind, &self.client, summary, now);
        Operation { state: OperationState::Applied, ..operation }
    }
}
