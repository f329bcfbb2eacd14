//! Requests that share an idempotency key run one after another, so that each finds what the one before recorded.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex as Turn, OwnedMutexGuard, OwnedSemaphorePermit};

use super::Operations;
use crate::client_limit::ClientLimit;
use crate::model::operation::IdempotencyKey;
use crate::service::{Code, Error};

const MAX_KEYED_REQUESTS_PER_CLIENT: usize = 4096;
const PATIENCE: Duration = Duration::from_secs(10);

type ClientAndKey = (String, String);

pub struct KeysInUse {
    turns: Mutex<HashMap<ClientAndKey, Weak<Turn<()>>>>,
    writes: ClientLimit,
    /// Counted apart, so that a client's own flood of writes cannot keep it from freezing.
    freezes: ClientLimit,
}

/// Other requests with the same key wait until this is dropped.
pub struct HeldKey {
    _turn: OwnedMutexGuard<()>,
    _permit: OwnedSemaphorePermit,
}

#[derive(Clone, Copy)]
pub(super) enum KeyPurpose {
    Write,
    Freeze,
}

impl KeysInUse {
    pub fn new() -> Self {
        let limit = || ClientLimit::new(MAX_KEYED_REQUESTS_PER_CLIENT);
        Self { turns: Mutex::default(), writes: limit(), freezes: limit() }
    }

    async fn hold(&self, key: Option<&IdempotencyKey>, purpose: KeyPurpose) -> Result<Option<HeldKey>, Error> {
        let Some(key) = key else { return Ok(None) };
        let limit = match purpose {
            KeyPurpose::Write => &self.writes,
            KeyPurpose::Freeze => &self.freezes,
        };
        let too_many = "too many writes of this client are running; slow down and try again";
        let permit = limit.try_acquire(&key.client).ok_or_else(|| Error::new(Code::Overloaded, too_many))?;
        let turn = {
            let mut turns = self.turns.lock();
            turns.retain(|_, turn| turn.strong_count() > 0);
            let slot = turns.entry((key.client.clone(), key.key.clone())).or_default();
            let turn = slot.upgrade().unwrap_or_default();
            *slot = Arc::downgrade(&turn);
            turn
        };
        let running = "a request with this Idempotency-Key is still running; ask again with the same key";
        let turn = tokio::time::timeout(PATIENCE, turn.lock_owned()).await;
        Ok(Some(HeldKey { _turn: turn.map_err(|_| Error::new(Code::InProgress, running))?, _permit: permit }))
    }
}

impl Operations {
    pub async fn hold_key(&self, key: Option<&IdempotencyKey>) -> Result<Option<HeldKey>, Error> {
        self.keys.hold(key, KeyPurpose::Write).await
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
        let store = self.shared.store.clone();
        self.run_or_replay(key.clone(), KeyPurpose::Write, async move {
            let Some(key) = key else { return write.await };
            store.require_key_room(&key).await?;
            let reply = write.await?;
            store.remember(&key, &reply).await?;
            Ok(reply)
        })
        .await
    }

    /// As [`Self::once`], for a `write` that records the key itself.
    pub(super) async fn run_or_replay<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        key: Option<IdempotencyKey>,
        purpose: KeyPurpose,
        write: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let this = self.clone();
        let running = self.shared.tasks.spawn(async move {
            let _held = this.keys.hold(key.as_ref(), purpose).await?;
            if let Some(reply) = this.shared.store.recall(key.as_ref()).await? {
                return Ok(reply);
            }
            write.await
        });
        running.await.map_err(Error::internal)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fingerprint::Fingerprint;

    #[tokio::test]
    async fn a_client_at_its_limit_of_keyed_writes_can_still_freeze_and_others_can_write() {
        let keys = KeysInUse::new();
        let hold = async |client: &str, key: &str, purpose| {
            let key = IdempotencyKey::new(client, key.as_bytes(), Fingerprint::of(b""), Default::default()).unwrap();
            keys.hold(Some(&key), purpose).await.map_err(|error| error.code)
        };
        let mut held = Vec::new();
        for number in 0..MAX_KEYED_REQUESTS_PER_CLIENT {
            held.push(hold("greedy", &number.to_string(), KeyPurpose::Write).await.unwrap());
        }
        assert_eq!(hold("greedy", "more", KeyPurpose::Write).await.err(), Some(Code::Overloaded));
        assert!(hold("greedy", "more", KeyPurpose::Freeze).await.is_ok());
        assert!(hold("modest", "more", KeyPurpose::Write).await.is_ok());
        held.pop();
        assert!(hold("greedy", "more", KeyPurpose::Write).await.is_ok());
    }
}
