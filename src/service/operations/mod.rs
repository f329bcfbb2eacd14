//! The audit trail of writes, and the freezes that stop them.

mod keys;

use std::sync::Arc;

use self::keys::KeysInUse;
use super::{Code, Error, Shared};
use crate::store::StoreError;

pub struct Operations {
    shared: Shared,
    keys: KeysInUse,
}

impl Operations {
    pub async fn start(shared: &Shared) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self { shared: shared.clone(), keys: KeysInUse::default() }))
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
