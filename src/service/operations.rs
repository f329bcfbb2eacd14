//! The audit trail: reading operations, and deleting old ones. Each write saves its own.

use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use super::author::is_in_scope;
use crate::error::{Code, Error};
use crate::flow::client_limit::ClientLimit;
use crate::model::operation::{Operation, OperationFilter};
use crate::text::quoted;

const PRUNE_INTERVAL: Duration = Duration::from_secs(60);

pub struct Operations {
    shared: Shared,
    /// Keeps one client from taking all the database's read connections, which writes with a key need too.
    listings: ClientLimit,
}

impl Operations {
    pub fn start(shared: &Shared) -> Arc<Self> {
        let pruning = shared.clone();
        shared.tasks.supervise("retention", move || prune(pruning.clone()));
        Arc::new(Self { shared: shared.clone(), listings: ClientLimit::new(1) })
    }

    /// Newest first, beginning after the operation `before`.
    pub async fn list(
        &self,
        client: &str,
        filter: &OperationFilter,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Operation>, Error> {
        if let Some(before) = before {
            self.get(before, filter.visible_clouds.as_deref()).await?;
        }
        Ok(self.listings.run(client, self.shared.store.operations(filter, before, limit)).await?)
    }

    /// One outside `scope` looks like one that does not exist.
    pub async fn get(&self, id: &str, scope: Option<&[String]>) -> Result<Operation, Error> {
        let found = self.shared.store.operation(id.trim()).await?;
        found.filter(|operation| is_in_scope(operation.cloud.as_ref(), scope)).ok_or_else(|| {
            let advice = "dry runs are not recorded, and other operations are kept for 30 days at most";
            Error::new(Code::NotFound, format!("there is no operation {}; {advice}", quoted(id)))
        })
    }
}

async fn prune(shared: Shared) {
    loop {
        let next = shared.clock.sleep(PRUNE_INTERVAL);
        if let Err(error) = shared.store.prune(shared.clock.now()).await {
            tracing::warn!(error = ?error.to_string(), "old operations could not be deleted");
        }
        next.await;
    }
}
