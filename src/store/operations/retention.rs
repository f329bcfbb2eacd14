//! Bounds the audit trail and the idempotency records.

use chrono::{DateTime, TimeDelta, Utc};
use sqlx::Sqlite;
use sqlx::query::Query;
use sqlx::sqlite::SqliteArguments;

use crate::model::operation::KEY_LIFETIME;
use crate::store::{Store, StoreError};

const RETENTION: TimeDelta = TimeDelta::days(30);
/// Each client keeps this many rejected operations, this many others, and this many proxied writes.
const MAX_OPERATIONS: i64 = 100_000;
/// Rows deleted in one transaction, so that writes never wait long for the clean-up.
const PRUNE_BATCH: u32 = 2000;

impl Store {
    /// Deletes what is past its retention. An operation stays while its key is good, and while it
    /// is in doubt.
    pub async fn prune(&self, now: DateTime<Utc>) -> Result<(), StoreError> {
        let keys_expired = (now - KEY_LIFETIME).timestamp_millis();
        let keys = "DELETE FROM idempotency_keys WHERE rowid IN \
             (SELECT rowid FROM idempotency_keys WHERE created_at <= ? LIMIT ?)";
        self.delete_in_batches(|| sqlx::query(keys).bind(keys_expired)).await?;

        // `->>` fails on text that is not JSON. Such a row counts as in doubt.
        let old = "DELETE FROM operations WHERE sequence IN \
             (SELECT sequence FROM operations WHERE created_at <= ? \
             AND iif(json_valid(tracking), tracking ->> 'doubt', tracking) IS NULL LIMIT ?)";
        self.delete_in_batches(|| sqlx::query(old).bind((now - RETENTION).timestamp_millis())).await?;

        let over_the_limit = sqlx::query_scalar("SELECT client FROM operations GROUP BY client HAVING count(*) > ?");
        let clients: Vec<String> = over_the_limit.bind(MAX_OPERATIONS).fetch_all(&self.readers).await?;
        for client in &clients {
            for rejected in [true, false] {
                self.prune_surplus(client, rejected, keys_expired).await?;
            }
        }
        self.prune_proxied_writes(now).await
    }

    async fn prune_proxied_writes(&self, now: DateTime<Utc>) -> Result<(), StoreError> {
        let old = "DELETE FROM proxied_writes WHERE sequence IN \
             (SELECT sequence FROM proxied_writes WHERE created_at <= ? LIMIT ?)";
        self.delete_in_batches(|| sqlx::query(old).bind((now - RETENTION).timestamp_millis())).await?;
        let over_the_limit =
            sqlx::query_scalar("SELECT client FROM proxied_writes GROUP BY client HAVING count(*) > ?");
        let clients: Vec<String> = over_the_limit.bind(MAX_OPERATIONS).fetch_all(&self.readers).await?;
        let surplus = "DELETE FROM proxied_writes WHERE sequence IN \
             (SELECT sequence FROM proxied_writes WHERE client = ?1 ORDER BY sequence DESC LIMIT ?3 OFFSET ?2)";
        for client in &clients {
            self.delete_in_batches(|| sqlx::query(surplus).bind(client).bind(MAX_OPERATIONS)).await?;
        }
        Ok(())
    }

    /// Keeps the latest of one client's rejected operations, or of its others.
    async fn prune_surplus(&self, client: &str, rejected: bool, keys_expired: i64) -> Result<(), StoreError> {
        let find = "SELECT sequence FROM operations WHERE client = ? AND (state = 'rejected') = ? \
             ORDER BY sequence DESC LIMIT 1 OFFSET ?";
        let find = sqlx::query_scalar::<_, i64>(find).bind(client).bind(rejected).bind(MAX_OPERATIONS);
        let Some(newest_surplus) = find.fetch_optional(&self.readers).await? else { return Ok(()) };
        let delete = "DELETE FROM operations WHERE sequence IN (SELECT sequence FROM operations \
             WHERE client = ? AND (state = 'rejected') = ? AND sequence <= ? AND tracking IS NULL \
             AND (key IS NULL OR state = 'rejected' OR created_at <= ?) LIMIT ?)";
        let delete = || sqlx::query(delete).bind(client).bind(rejected).bind(newest_surplus).bind(keys_expired);
        self.delete_in_batches(delete).await
    }

    /// The statement's last parameter, left unbound, is its `LIMIT`.
    async fn delete_in_batches<'q>(
        &self,
        delete: impl Fn() -> Query<'q, Sqlite, SqliteArguments>,
    ) -> Result<(), StoreError> {
        while delete().bind(PRUNE_BATCH).execute(&self.writer).await?.rows_affected() == u64::from(PRUNE_BATCH) {}
        Ok(())
    }
}
