//! Who asks for a write, as far as the services care.

use chrono::{DateTime, Utc};

use crate::model::operation::{IdempotencyKey, Operation, OperationKind, OperationState, Precondition};

#[derive(Clone, Debug)]
pub struct Author {
    pub client: String,
    /// The clouds that the client may see; all when absent.
    pub scope: Option<Vec<String>>,
    pub key: Option<IdempotencyKey>,
    pub precondition: Precondition,
}

impl Author {
    /// The record of a change to the gateway's own state, which is applied by being saved.
    pub fn applied(&self, kind: OperationKind, summary: String, now: DateTime<Utc>) -> Operation {
        let operation = Operation::new(kind, &self.client, summary, now);
        Operation { state: OperationState::Applied, ..operation }
    }
}

/// What concerns no one cloud is in every scope.
pub fn is_in_scope(cloud: Option<&String>, scope: Option<&[String]>) -> bool {
    cloud.zip(scope).is_none_or(|(cloud, scope)| scope.contains(cloud))
}
