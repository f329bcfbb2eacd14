//! Idempotency records. Written in the transaction of the change that they stand for, both exist or neither does.

use std::collections::HashMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sql::{Connection, query};
use super::{Store, StoreError, from_json, to_json};
use crate::model::operation::{IdempotencyKey, KEY_LIFETIME};

/// Past it new keys are refused, since dropping an old one early could let its write happen twice.
const MAX_KEYS_PER_CLIENT: i64 = 1_000_000;

impl Store {
    /// What [`remember`] kept under this key. Fails if the key was used for another request.
    pub async fn recall<T: DeserializeOwned>(&self, key: Option<&IdempotencyKey>) -> Result<Option<T>, StoreError> {
        let Some(key) = key else { return Ok(None) };
        records(&mut self.reader().await?, &[key]).await?.get(&name_of(key)).map_or(Ok(None), |it| it.reply_to(key))
    }

    /// Fails if this client may not use a new key.
    pub async fn require_key_room(&self, key: &IdempotencyKey) -> Result<(), StoreError> {
        require_room(&mut self.reader().await?, Some(key)).await
    }

    /// For a write that has no transaction of its own. It has happened by now, so the key is never refused.
    pub async fn remember(&self, key: &IdempotencyKey, reply: &(impl Serialize + Sync)) -> Result<(), StoreError> {
        let mut transaction = self.begin_for(&key.client).await?;
        insert(&mut transaction, &[(name_of(key), Record::new(key, reply)?)]).await?;
        transaction.commit().await
    }
}

/// A client, and its key.
type KeyName = (String, String);

#[derive(Clone)]
struct Record {
    request: Vec<u8>,
    created_at: i64,
    reply: String,
}

impl Record {
    fn new(key: &IdempotencyKey, reply: &impl Serialize) -> Result<Self, StoreError> {
        Ok(Self { request: key.request.0.into(), created_at: key.at.timestamp_millis(), reply: to_json(reply)? })
    }

    fn reply_to<T: DeserializeOwned>(&self, key: &IdempotencyKey) -> Result<Option<T>, StoreError> {
        if self.created_at <= (key.at - KEY_LIFETIME).timestamp_millis() {
            return Ok(None);
        }
        if self.request == key.request.0 { from_json(&self.reply).map(Some) } else { Err(StoreError::KeyReused) }
    }
}

/// The keys of many requests that share a transaction. They are read together and written together.
#[derive(Default)]
pub(super) struct KeyBatch {
    records: HashMap<KeyName, Record>,
    /// By client.
    counts: HashMap<String, i64>,
    unsaved: Vec<(KeyName, Record)>,
}

impl KeyBatch {
    pub async fn load(connection: &mut Connection, keys: &[&IdempotencyKey]) -> Result<Self, StoreError> {
        if keys.is_empty() {
            return Ok(Self::default());
        }
        Ok(Self {
            records: records(connection, keys).await?,
            counts: counts(connection, keys).await?,
            unsaved: Vec::new(),
        })
    }

    /// `key` must be one of those that were loaded, here and below.
    pub fn recall<T: DeserializeOwned>(&self, key: &IdempotencyKey) -> Result<Option<T>, StoreError> {
        self.records.get(&name_of(key)).map_or(Ok(None), |record| record.reply_to(key))
    }

    pub fn remember(&mut self, key: &IdempotencyKey, reply: &impl Serialize) -> Result<(), StoreError> {
        let count = self.counts.entry(key.client.clone()).or_default();
        if *count >= MAX_KEYS_PER_CLIENT {
            return Err(StoreError::TooManyKeys);
        }
        let record = Record::new(key, reply)?;
        *count += i64::from(self.records.insert(name_of(key), record.clone()).is_none());
        self.unsaved.push((name_of(key), record));
        Ok(())
    }

    pub async fn save(self, connection: &mut Connection) -> Result<(), StoreError> {
        if self.unsaved.is_empty() { Ok(()) } else { insert_all(connection, &self.unsaved).await }
    }
}

/// As [`Store::require_key_room`], inside a transaction.
pub(super) async fn require_room(connection: &mut Connection, key: Option<&IdempotencyKey>) -> Result<(), StoreError> {
    let Some(key) = key else { return Ok(()) };
    let is_full = counts(connection, &[key]).await?.into_values().any(|keys| keys >= MAX_KEYS_PER_CLIENT);
    if is_full { Err(StoreError::TooManyKeys) } else { Ok(()) }
}

/// Uses the key up, if there is one. Fails if it has been used up since it was recalled.
pub(super) async fn remember(
    connection: &mut Connection,
    key: Option<&IdempotencyKey>,
    reply: &(impl Serialize + Sync),
) -> Result<(), StoreError> {
    let Some(key) = key else { return Ok(()) };
    insert_all(connection, &[(name_of(key), Record::new(key, reply)?)]).await
}

fn name_of(key: &IdempotencyKey) -> KeyName {
    (key.client.clone(), key.key.clone())
}

/// Those that have expired too.
async fn records(
    connection: &mut Connection,
    keys: &[&IdempotencyKey],
) -> Result<HashMap<KeyName, Record>, StoreError> {
    let find = "SELECT client, stored.key, request, created_at, reply \
         FROM json_each($1) CROSS JOIN idempotency_keys AS stored WHERE client = value ->> 0 AND stored.key = value ->> 1";
    let find = query(find).bind_rows(keys.iter().map(|key| [(&key.client).into(), (&key.key).into()]))?;
    let rows = find.rows(connection).await?.into_iter();
    Ok(rows
        .map(|(client, key, request, created_at, reply)| ((client, key), Record { request, created_at, reply }))
        .collect())
}

async fn counts(connection: &mut Connection, keys: &[&IdempotencyKey]) -> Result<HashMap<String, i64>, StoreError> {
    let find =
        "SELECT client, keys FROM idempotency_key_counts WHERE client IN (SELECT value ->> 0 FROM json_each($1))";
    let find = query(find).bind_rows(keys.iter().map(|key| [(&key.client).into()]))?;
    Ok(find.rows(connection).await?.into_iter().collect())
}

async fn insert_all(connection: &mut Connection, records: &[(KeyName, Record)]) -> Result<(), StoreError> {
    if insert(connection, records).await? == records.len() as u64 { Ok(()) } else { Err(StoreError::KeyReused) }
}

/// Replaces only what has expired. Returns how many it stored.
async fn insert(connection: &mut Connection, records: &[(KeyName, Record)]) -> Result<u64, StoreError> {
    let insert = "INSERT INTO idempotency_keys (client, key, request, created_at, reply) \
         SELECT value ->> 0, value ->> 1, unhex(value ->> 2), CAST(value ->> 3 AS BIGINT), value ->> 4 \
         FROM json_each($1) WHERE true ON CONFLICT (client, key) DO UPDATE \
         SET request = excluded.request, created_at = excluded.created_at, reply = excluded.reply \
         WHERE idempotency_keys.created_at <= excluded.created_at - $2";
    let rows = records.iter().map(|((client, key), Record { request, created_at, reply })| {
        [client.into(), key.into(), request[..].into(), (*created_at).into(), reply.into()]
    });
    query(insert).bind_rows(rows)?.bind(KEY_LIFETIME.num_milliseconds()).execute(connection).await
}
