//! Reads operations, and deletes what the audit trail no longer keeps. Each write saves its own.

use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use crate::error::{Code, Error};
use crate::model::operation::{Operation, Visibility};
pub use crate::store::OperationSelection;
use crate::text::quoted;

const PRUNE_INTERVAL: Duration = Duration::from_secs(60);

pub struct Operations {
    shared: Shared,
}

impl Operations {
    pub fn start(shared: &Shared) -> Arc<Self> {
        let pruning = shared.clone();
        shared.tasks.supervise("retention", move || prune(pruning.clone()));
        Arc::new(Self { shared: shared.clone() })
    }

    /// Newest first, beginning after the operation `before`.
    pub async fn list(
        &self,
        client: &str,
        visibility: &Visibility,
        selection: impl Into<OperationSelection<'_>>,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Operation>, Error> {
        if let Some(before) = before {
            self.get(before, Some(visibility)).await?;
        }
        Ok(self.shared.listings.run(client, self.shared.store.operations(visibility, selection, before, limit)).await?)
    }

    /// One that `visibility` hides looks like one that does not exist.
    pub async fn get(&self, id: &str, visibility: Option<&Visibility>) -> Result<Operation, Error> {
        let found = self.shared.store.operation(id.trim()).await?;
        found.filter(|operation| visibility.is_none_or(|visible| visible.shows_operation(operation))).ok_or_else(|| {
            let advice = "dry runs are not recorded, and other operations are kept for 30 days at most";
            Error::new(Code::NotFound, format!("there is no operation {}; {advice}", quoted(id)))
        })
    }

    /// Completes once it may differ from a [`Self::get`] that begins after this call.
    pub fn next_change(&self, id: &str) -> impl Future<Output = ()> + Send + use<> {
        self.shared.store.next_save_of(id.trim())
    }
}

async fn prune(shared: Shared) {
    loop {
        let next = shared.clock.sleep(PRUNE_INTERVAL);
        if shared.store.is_writer()
            && let Err(error) = shared.store.prune(shared.clock.now()).await
        {
            tracing::warn!(error = ?error.to_string(), "old operations could not be deleted");
        }
        next.await;
    }
}
