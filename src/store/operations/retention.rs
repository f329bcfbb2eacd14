//! Bounds the audit trail and the idempotency records.

use chrono::{DateTime, TimeDelta, Utc};
use strum::VariantArray;

use super::is_in_doubt;
use crate::model::audit::Topic;
use crate::model::operation::KEY_LIFETIME;
use crate::store::sql::{RawText, query};
use crate::store::{Store, StoreError};

const RETENTION: TimeDelta = TimeDelta::days(30);
/// Each client keeps this many rejected operations, this many others, and this many entries of each other topic.
const MAX_OPERATIONS: i64 = 100_000;

impl Store {
    /// Deletes what is past its retention. An operation stays while its key is good, and while it
    /// is in doubt.
    pub async fn prune(&self, now: DateTime<Utc>) -> Result<(), StoreError> {
        let keys_expired = now - KEY_LIFETIME;
        let keys = "DELETE FROM idempotency_keys WHERE (client, key) IN \
             (SELECT client, key FROM idempotency_keys WHERE created_at <= $1 LIMIT $2)";
        self.delete_in_batches(query(keys).bind(keys_expired)).await?;

        let old = "DELETE FROM operations WHERE sequence IN \
             (SELECT sequence FROM operations WHERE created_at <= $1 AND tracking IS NULL LIMIT $2)";
        self.delete_in_batches(query(old).bind(now - RETENTION)).await?;
        let tracked = query("SELECT id, tracking FROM operations WHERE tracking IS NOT NULL AND created_at <= $1");
        let tracked: Vec<(String, RawText)> = tracked.bind(now - RETENTION).rows(&mut self.reader().await?).await?;
        for (id, _) in tracked.iter().filter(|(_, tracking)| !is_in_doubt(tracking)) {
            self.write(query("DELETE FROM operations WHERE id = $1").bind(id)).await?;
        }

        let over_the_limit = query("SELECT client FROM operations GROUP BY client HAVING count(*) > $1");
        let clients: Vec<String> = over_the_limit.bind(MAX_OPERATIONS).column(&mut self.reader().await?).await?;
        for client in &clients {
            for rejected in [true, false] {
                self.prune_surplus(client, rejected, keys_expired).await?;
            }
        }
        for table in ["proxied_writes", "state_changes"] {
            let old = format!("SELECT sequence FROM {table} WHERE created_at <= $1 LIMIT $2");
            let delete = query(format!("DELETE FROM {table} WHERE sequence IN ({old})"));
            self.delete_in_batches(delete.bind(now - RETENTION)).await?;
        }
        self.prune_shares("proxied_writes", "true").await?;
        for topic in Topic::VARIANTS {
            self.prune_shares("state_changes", &format!("topic = '{}'", topic.as_str())).await?;
        }
        Ok(())
    }

    /// Keeps each client's latest among the rows that meet `condition`.
    async fn prune_shares(&self, table: &str, condition: &str) -> Result<(), StoreError> {
        let rows = format!("FROM {table} WHERE {condition}");
        let over_the_limit = query(format!("SELECT client {rows} GROUP BY client HAVING count(*) > $1"));
        let clients: Vec<String> = over_the_limit.bind(MAX_OPERATIONS).column(&mut self.reader().await?).await?;
        let surplus = format!(
            "DELETE FROM {table} WHERE sequence IN \
             (SELECT sequence {rows} AND client = $1 ORDER BY sequence DESC LIMIT $3 OFFSET $2)"
        );
        for client in &clients {
            self.delete_in_batches(query(&surplus).bind(client).bind(MAX_OPERATIONS)).await?;
        }
        Ok(())
    }

    /// Keeps the latest of one client's rejected operations, or of its others.
    async fn prune_surplus(&self, client: &str, rejected: bool, keys_expired: DateTime<Utc>) -> Result<(), StoreError> {
        let own =
            format!("FROM operations WHERE client = $1 AND state {} 'rejected'", if rejected { "=" } else { "<>" });
        let find = query(format!("SELECT sequence {own} ORDER BY sequence DESC LIMIT 1 OFFSET $2"));
        let found = find.bind(client).bind(MAX_OPERATIONS).value::<i64>(&mut self.reader().await?).await?;
        let Some(newest_surplus) = found else { return Ok(()) };
        let delete = query(format!(
            "DELETE FROM operations WHERE sequence IN (SELECT sequence {own} AND sequence <= $2 AND tracking IS NULL \
             AND (key IS NULL OR state = 'rejected' OR created_at <= $3) LIMIT $4)"
        ));
        self.delete_in_batches(delete.bind(client).bind(newest_surplus).bind(keys_expired)).await
    }
}
