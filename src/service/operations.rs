//! The audit trail of writes, and the freezes that stop them.

mod freezes;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::RwLock;

use super::Shared;
use crate::error::{Code, Error};
use crate::flow::client_limit::ClientLimit;
use crate::model::operation::{
    Freeze, IdempotencyKey, Operation, OperationFilter, OperationKind, OperationState, Precondition,
};
use crate::text::quoted;

const PRUNE_EVERY: Duration = Duration::from_secs(60);

pub struct Operations {
    shared: Shared,
    /// Keeps one reader from taking all the connections that keyed writes also read by.
    listings: ClientLimit,
    /// As on disk, oldest first.
    freezes: RwLock<Vec<Freeze>>,
    changing_freezes: tokio::sync::Mutex<()>,
}

/// Who asks for a write.
#[derive(Clone, Debug)]
pub struct Author {
    pub client: String,
    /// The clouds that the client may see; all when absent.
    pub scope: Option<Vec<String>>,
    pub key: Option<IdempotencyKey>,
    pub precondition: Precondition,
}

impl Operations {
    pub async fn start(shared: &Shared) -> anyhow::Result<Arc<Self>> {
        let freezes = shared.store.freezes().await.context("cannot read the freezes")?;
        let pruning = shared.clone();
        shared.tasks.supervise("retention", move || prune(pruning.clone()));
        Ok(Arc::new(Self {
            shared: shared.clone(),
            listings: ClientLimit::new(1),
            freezes: RwLock::new(freezes),
            changing_freezes: Default::default(),
        }))
    }

    /// Newest first, beginning after the operation `before`.
    pub async fn list(
        &self,
        reader: &str,
        filter: &OperationFilter,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Operation>, Error> {
        if let Some(before) = before {
            self.get(before, filter.visible_clouds.as_deref()).await?;
        }
        Ok(self.listings.run(reader, self.shared.store.operations(filter, before, limit)).await?)
    }

    /// One outside `scope` looks like one that does not exist.
    pub async fn get(&self, id: &str, scope: Option<&[String]>) -> Result<Operation, Error> {
        let found = self.shared.store.operation(id.trim()).await?;
        found.filter(|operation| is_visible(operation.cloud.as_ref(), scope)).ok_or_else(|| {
            let advice = "dry runs are not recorded, and other operations are kept for 30 days at most";
            Error::new(Code::NotFound, format!("there is no operation {}; {advice}", quoted(id)))
        })
    }

    /// The record of a change to the gateway's own state, which is applied by being saved.
    pub(super) fn entry(&self, kind: OperationKind, author: &Author, summary: String) -> Operation {
        let operation = Operation::new(kind, &author.client, summary, self.shared.clock.now());
        Operation { state: OperationState::Applied, ..operation }
    }
}

fn is_visible(cloud: Option<&String>, scope: Option<&[String]>) -> bool {
    cloud.zip(scope).is_none_or(|(cloud, scope)| scope.contains(cloud))
}

async fn prune(shared: Shared) {
    loop {
        let next = shared.clock.sleep(PRUNE_EVERY);
        if let Err(error) = shared.store.prune(shared.clock.now()).await {
            tracing::warn!(error = ?error.to_string(), "old operations could not be deleted");
        }
        next.await;
    }
}
