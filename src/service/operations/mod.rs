//! The audit trail of writes, and the freezes that stop them.

mod freezes;
mod keys;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use self::keys::KeysInUse;
use super::{Code, Error, Shared};
use crate::client_limit::ClientLimit;
use crate::cloud::{CloudError, Kind};
use crate::model::operation::{
    Freeze, IdempotencyKey, Operation, OperationError, OperationFilter, OperationKind, OperationState, Precondition,
};
use crate::store::StoreError;
use crate::text::quoted;

const PRUNE_EVERY: Duration = Duration::from_secs(60);

pub struct Operations {
    shared: Shared,
    keys: KeysInUse,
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
    pub async fn start(shared: &Shared) -> Result<Arc<Self>, String> {
        let freezes = shared.store.freezes().await.map_err(|error| format!("cannot read the freezes: {error}"))?;
        let pruning = shared.clone();
        shared.tasks.supervise("retention", move || prune(pruning.clone()));
        Ok(Arc::new(Self {
            shared: shared.clone(),
            keys: KeysInUse::new(),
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

impl From<&Error> for OperationError {
    fn from(error: &Error) -> Self {
        let code = serde_json::to_value(error.code).ok();
        Self {
            code: code.as_ref().and_then(|code| code.as_str()).unwrap_or_default().to_owned(),
            detail: error.detail.clone(),
            cloud_code: error.cloud.as_ref().and_then(|cloud| cloud.code.clone()),
            cloud_request_id: error.cloud.as_ref().and_then(|cloud| cloud.request_id.clone()),
        }
    }
}

impl From<&OperationError> for Error {
    fn from(error: &OperationError) -> Self {
        let code = serde_json::from_value(error.code.as_str().into()).unwrap_or(Code::CloudError);
        let cloud = CloudError {
            code: error.cloud_code.clone(),
            request_id: error.cloud_request_id.clone(),
            ..CloudError::new(Kind::Rejected, &error.detail)
        };
        Self { cloud: Some(Box::new(cloud)), ..Self::new(code, &error.detail) }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::KeyReused => Self::new(Code::IdempotencyKeyReused, error.to_string()),
            StoreError::TooManyKeys => Self::new(Code::Overloaded, error.to_string()),
            StoreError::Record(_) => Self::internal(error),
            StoreError::Database(cause) => {
                tracing::error!(cause = ?cause.to_string(), "the database failed");
                let advice = "check that its disk has room and can be written to";
                Self::new(Code::StorageUnavailable, format!("the gateway's database failed ({cause}); {advice}"))
            }
        }
    }
}
