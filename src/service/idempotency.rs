//! Idempotency keys: a request that is repeated with its key has no second effect.
//!
//! A key belongs to one client, is bound to one request, and lasts 24 hours. Requests that share a
//! key run one after another, so each finds what the one before it recorded. A request that had no
//! effect leaves its key unused.
//!
//! What is recorded, and when, depends on where the write takes effect:
//!
//! | The write | Its key is recorded | A repeat gets |
//! |---|---|---|
//! | Changes the database once: freezes, claims, reports | In the same transaction | The recorded reply |
//! | Is harmless to repeat: registrations, limits, node classes, refreshes | After it | The recorded reply |
//! | Calls the cloud: resizes, removals | With its intent, before the call | Its operation, as it now stands |
//!
//! The first kind uses [`Idempotency::run_or_replay`], or the ledger's own single writer. The
//! second uses [`Idempotency::run_then_record`], and the third [`Idempotency::hold`]. The SQL is in
//! `store/idempotency.rs`.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex as Turn, OwnedMutexGuard, OwnedSemaphorePermit};
use tokio::time::timeout;

use crate::error::{Code, Error, Remedy};
use crate::flow::client_limit::ClientLimit;
use crate::model::operation::IdempotencyKey;
use crate::store::Store;
use crate::tasks::Tasks;

const MAX_KEYED_REQUESTS_PER_CLIENT: usize = 4096;
/// How long a request waits for another with the same key.
const TURN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Idempotency {
    store: Store,
    tasks: Tasks,
    in_use: Arc<KeysInUse>,
}

/// Other requests with the same key wait until this is dropped.
pub struct HeldKey {
    _turn: OwnedMutexGuard<()>,
    _permit: OwnedSemaphorePermit,
}

/// Each purpose has its own limit, so that a client's flood of writes cannot keep it from freezing.
#[derive(Clone, Copy)]
pub enum KeyPurpose {
    Write,
    Freeze,
}

impl Idempotency {
    pub fn new(store: Store, tasks: Tasks) -> Self {
        Self { store, tasks, in_use: Arc::new(KeysInUse::new()) }
    }

    /// The same keys.
    pub fn running_in(&self, tasks: Tasks) -> Self {
        Self { tasks, ..self.clone() }
    }

    /// Runs `write` to its end even if the caller leaves, or answers with what it returned under
    /// this key before.
    ///
    /// `write` must record the key in its own transaction.
    pub async fn run_or_replay<T: DeserializeOwned + Send + 'static>(
        &self,
        key: Option<IdempotencyKey>,
        purpose: KeyPurpose,
        write: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let this = self.clone();
        let running = self.tasks.spawn(async move {
            let _held = this.in_use.hold(key.as_ref(), purpose).await?;
            if let Some(reply) = this.store.recall(key.as_ref()).await? {
                return Ok(reply);
            }
            write.await
        });
        running.await.map_err(Error::internal)?
    }

    /// As [`Self::run_or_replay`], but records the key itself, after the write.
    ///
    /// A crash in between lets the write run again, so it must be harmless to repeat.
    pub async fn run_then_record<T>(
        &self,
        key: Option<IdempotencyKey>,
        write: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error>
    where
        T: Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        let store = self.store.clone();
        self.run_or_replay(key.clone(), KeyPurpose::Write, async move {
            let Some(key) = key else { return write.await };
            store.require_key_room(&key).await?;
            let reply = write.await?;
            store.remember(&key, &reply).await?;
            Ok(reply)
        })
        .await
    }

    /// Whether a write that calls the cloud has been recorded under this key.
    pub async fn has_operation(&self, key: Option<&IdempotencyKey>) -> Result<bool, Error> {
        Ok(self.store.recall::<String>(key).await?.is_some())
    }

    /// Waits for the key's turn, for a write that looks its key up and records it by itself.
    pub async fn hold(&self, key: Option<&IdempotencyKey>) -> Result<Option<HeldKey>, Error> {
        self.in_use.hold(key, KeyPurpose::Write).await
    }
}

type ClientAndKey = (String, String);

struct KeysInUse {
    turns: Mutex<HashMap<ClientAndKey, Weak<Turn<()>>>>,
    writes: ClientLimit,
    freezes: ClientLimit,
}

impl KeysInUse {
    fn new() -> Self {
        let limit = || ClientLimit::new(MAX_KEYED_REQUESTS_PER_CLIENT);
        Self { turns: Mutex::default(), writes: limit(), freezes: limit() }
    }

    async fn hold(&self, key: Option<&IdempotencyKey>, purpose: KeyPurpose) -> Result<Option<HeldKey>, Error> {
        let Some(key) = key else { return Ok(None) };
        let limit = match purpose {
            KeyPurpose::Write => &self.writes,
            KeyPurpose::Freeze => &self.freezes,
        };
        let Some(permit) = limit.try_acquire(&key.client) else {
            let detail = "too many writes of this client are running; slow down and try again";
            return Err(Error::new(Code::Overloaded, detail));
        };
        let Ok(turn) = timeout(TURN_TIMEOUT, self.turn_of(key).lock_owned()).await else {
            let detail = "a request with this idempotency key is still running";
            return Err(Error::new(Code::InProgress, detail).with_remedy(Remedy::RepeatWithKey));
        };
        Ok(Some(HeldKey { _turn: turn, _permit: permit }))
    }

    fn turn_of(&self, key: &IdempotencyKey) -> Arc<Turn<()>> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let entry = turns.entry((key.client.clone(), key.key.clone())).or_default();
        let turn = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&turn);
        turn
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
