//! Idempotency records. Written in the transaction of the change that they stand for, both exist or neither does.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::SqliteConnection;

use super::{Store, StoreError, from_json, to_json};
use crate::model::operation::{IdempotencyKey, KEY_LIFETIME};

/// Past it new keys are refused, since dropping an old one early could let its write happen twice.
const MAX_KEYS: i64 = 1_000_000;

impl Store {
    /// What [`remember`] kept under this key. Fails if the key was used for another request.
    pub async fn recall<T: DeserializeOwned>(&self, key: Option<&IdempotencyKey>) -> Result<Option<T>, StoreError> {
        match key {
            Some(_) => recall(&mut *self.readers.acquire().await?, key).await,
            None => Ok(None),
        }
    }

    /// For a write that has no transaction of its own.
    pub async fn remember(&self, key: &IdempotencyKey, reply: &(impl Serialize + Sync)) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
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

/// Uses the key up, if there is one.
pub(super) async fn remember(
    connection: &mut SqliteConnection,
    key: Option<&IdempotencyKey>,
    reply: &(impl Serialize + Sync),
) -> Result<(), StoreError> {
    let Some(key) = key else { return Ok(()) };
    // Row ids rise and the oldest go first, so their span bounds the count without a scan.
    let span =
        "SELECT coalesce((SELECT max(rowid) FROM idempotency_keys) - (SELECT min(rowid) FROM idempotency_keys), 0)";
    if sqlx::query_scalar::<_, i64>(span).fetch_one(&mut *connection).await? >= MAX_KEYS {
        return Err(StoreError::TooManyKeys);
    }
    sqlx::query("REPLACE INTO idempotency_keys (client, key, request, created_at, reply) VALUES (?, ?, ?, ?, ?)")
        .bind(&key.client)
        .bind(&key.key)
        .bind(key.request.as_ref())
        .bind(key.at.timestamp_millis())
        .bind(to_json(reply)?)
        .execute(connection)
        .await?;
    Ok(())
}
