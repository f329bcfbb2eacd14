//! Requests that share an idempotency key run one after another, so that each finds what the one before recorded.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex as Turn, OwnedMutexGuard};

use super::Operations;
use crate::model::operation::IdempotencyKey;
use crate::service::{Code, Error};

const MAX_KEYS_IN_USE: usize = 4096;
const PATIENCE: Duration = Duration::from_secs(10);

type ClientAndKey = (String, String);

#[derive(Default)]
pub struct KeysInUse(Mutex<HashMap<ClientAndKey, Weak<Turn<()>>>>);

impl Operations {
    /// Keeps other requests with this key waiting until the guard is dropped.
    pub async fn hold_key(&self, key: Option<&IdempotencyKey>) -> Result<Option<OwnedMutexGuard<()>>, Error> {
        let Some(key) = key else { return Ok(None) };
        let turn = {
            let mut keys = self.keys.0.lock();
            keys.retain(|_, turn| turn.strong_count() > 0);
            if keys.len() >= MAX_KEYS_IN_USE {
                return Err(Error::new(Code::Overloaded, "too many writes are running; slow down and try again"));
            }
            let slot = keys.entry((key.client.clone(), key.key.clone())).or_default();
            let turn = slot.upgrade().unwrap_or_default();
            *slot = Arc::downgrade(&turn);
            turn
        };
        let running = "a request with this Idempotency-Key is still running; ask again with the same key";
        let guard = tokio::time::timeout(PATIENCE, turn.lock_owned()).await;
        guard.map(Some).map_err(|_| Error::new(Code::InProgress, running))
    }

    /// Runs `write` to its end even if the caller leaves, or answers with what it returned under this key before.
    ///
    /// The key is recorded after the write, so a crash in between lets it run again: it must be harmless to repeat.
    pub async fn once<T>(
        self: &Arc<Self>,
        key: Option<IdempotencyKey>,
        write: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error>
    where
        T: Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        let this = self.clone();
        let running = self.shared.tasks.spawn(async move {
            let _held = this.hold_key(key.as_ref()).await?;
            if let Some(reply) = this.shared.store.recall(key.as_ref()).await? {
                return Ok(reply);
            }
            let reply = write.await?;
            if let Some(key) = &key {
                this.shared.store.remember(key, &reply).await?;
            }
            Ok(reply)
        });
        running.await.map_err(Error::internal)?
    }
}
