//! Idempotency records. Written in the transaction of the change that they stand for, both exist or neither does.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::SqliteConnection;

use super::{Store, StoreError, from_json, to_json};
use crate::model::operation::{IdempotencyKey, KEY_LIFETIME};

/// Past it new keys are refused, since dropping an old one early could let its write happen twice.
const MAX_KEYS_PER_CLIENT: i64 = 1_000_000;

impl Store {
    /// What [`remember`] kept under this key. Fails if the key was used for another request.
    pub async fn recall<T: DeserializeOwned>(&self, key: Option<&IdempotencyKey>) -> Result<Option<T>, StoreError> {
        match key {
            Some(_) => recall(&mut *self.readers.acquire().await?, key).await,
            None => Ok(None),
        }
    }

    /// Fails if this client may not use a new key.
    pub async fn require_key_room(&self, key: &IdempotencyKey) -> Result<(), StoreError> {
        require_room(&mut *self.readers.acquire().await?, Some(key)).await
    }

    /// For a write that has no transaction of its own. It has happened by now, so the key is never refused.
    pub async fn remember(&self, key: &IdempotencyKey, reply: &(impl Serialize + Sync)) -> Result<(), StoreError> {
        let mut transaction = self.begin_for(&key.client).await?;
        remember(&mut transaction, Some(key), reply).await?;
        Ok(transaction.commit().await?)
    }
}

/// As [`Store::recall`], inside a transaction.
pub(super) async fn recall<T: DeserializeOwned>(
    connection: &mut SqliteConnection,
    key: Option<&IdempotencyKey>,
) -> Result<Option<T>, StoreError> {
    let Some(key) = key else { return Ok(None) };
    let found: Option<(Vec<u8>, String)> =
        sqlx::query_as("SELECT request, reply FROM idempotency_keys WHERE client = ? AND key = ? AND created_at > ?")
            .bind(&key.client)
            .bind(&key.key)
            .bind((key.at - KEY_LIFETIME).timestamp_millis())
            .fetch_optional(connection)
            .await?;
    match found {
        Some((request, _)) if request != key.request.0 => Err(StoreError::KeyReused),
        Some((_, reply)) => from_json(&reply).map(Some),
        None => Ok(None),
    }
}

/// As [`Store::require_key_room`], inside a transaction.
pub(super) async fn require_room(
    connection: &mut SqliteConnection,
    key: Option<&IdempotencyKey>,
) -> Result<(), StoreError> {
    let Some(key) = key else { return Ok(()) };
    let count = sqlx::query_scalar("SELECT keys FROM idempotency_key_counts WHERE client = ?").bind(&key.client);
    let keys: i64 = count.fetch_optional(connection).await?.unwrap_or(0);
    if keys >= MAX_KEYS_PER_CLIENT { Err(StoreError::TooManyKeys) } else { Ok(()) }
}

/// Uses the key up, if there is one.
pub(super) async fn remember(
    connection: &mut SqliteConnection,
    key: Option<&IdempotencyKey>,
    reply: &(impl Serialize + Sync),
) -> Result<(), StoreError> {
    let Some(key) = key else { return Ok(()) };
    let upsert = "INSERT INTO idempotency_keys (client, key, request, created_at, reply) VALUES (?1, ?2, ?3, ?4, ?5) \
         ON CONFLICT DO UPDATE SET request = ?3, created_at = ?4, reply = ?5";
    sqlx::query(upsert)
        .bind(&key.client)
        .bind(&key.key)
        .bind(key.request.as_ref())
        .bind(key.at.timestamp_millis())
        .bind(to_json(reply)?)
        .execute(connection)
        .await?;
    Ok(())
}
