//! Tells those who wait on an operation that it has been saved again. Only the active gateway writes, and only it
//! answers, so this needs nothing of the database.

use std::sync::Arc;

use tokio::sync::broadcast;

use crate::store::{Store, StoreError, Transaction};

/// A waiter that falls further behind reads its operation again.
const BACKLOG: usize = 1024;

/// Their ids.
#[derive(Clone)]
pub struct SavedOperations(broadcast::Sender<Arc<str>>);

impl Default for SavedOperations {
    fn default() -> Self {
        Self(broadcast::Sender::new(BACKLOG))
    }
}

impl Store {
    /// Completes once this operation may differ from a read of it that begins after this call.
    pub fn next_save_of(&self, id: &str) -> impl Future<Output = ()> + Send + use<> {
        let mut saved = self.saved_operations.0.subscribe();
        let id = id.to_owned();
        async move { while saved.recv().await.is_ok_and(|other| *other != *id) {} }
    }

    /// Also tells of a commit that failed, since it may have taken effect.
    pub(in crate::store) async fn commit_operation(
        &self,
        transaction: Transaction,
        id: &str,
    ) -> Result<(), StoreError> {
        let committed = transaction.commit().await;
        let _ = self.saved_operations.0.send(id.into());
        committed
    }
}
