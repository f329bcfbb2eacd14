//! The audit trail, and the retention that bounds it and the idempotency records.

use chrono::{DateTime, TimeDelta, Utc};
use sqlx::query::Query;
use sqlx::sqlite::SqliteArguments;
use sqlx::{QueryBuilder, Sqlite, SqliteConnection};

use super::node_groups::save_group;
use super::{GroupRecord, Store, StoreError, from_json, idempotency, to_json};
use crate::model::operation::{
    IdempotencyKey, KEY_LIFETIME, Operation, OperationError, OperationFilter, OperationState, Tracked, Tracking,
};

const RETENTION: TimeDelta = TimeDelta::days(30);
/// Each client keeps this many rejected operations, and this many others.
const MAX_OPERATIONS: i64 = 100_000;
/// Rows deleted in one transaction, so that writes never wait long for the clean-up.
const PRUNE_BATCH: u32 = 2000;

impl Store {
    /// Saves how a write stands together with its group. `key` is used up with it, and freed again by a rejection.
    pub async fn save_write(
        &self,
        write: &Tracked,
        key: Option<&IdempotencyKey>,
        group: Option<&GroupRecord>,
    ) -> Result<(), StoreError> {
        let (operation, tracking) = (&write.operation, Some(&write.tracking).filter(|it| !it.is_finished()));
        let mut transaction = self.begin_for(&operation.client).await?;
        save(&mut transaction, operation, tracking, key).await?;
        if operation.state == OperationState::Rejected {
            let release = "DELETE FROM idempotency_keys \
                 WHERE (client, key) = (SELECT client, key FROM operations WHERE id = ?) AND reply = ?";
            sqlx::query(release).bind(&operation.id).bind(to_json(&operation.id)?).execute(&mut *transaction).await?;
        } else {
            idempotency::require_room(&mut transaction, key).await?;
            idempotency::remember(&mut transaction, key, &operation.id).await?;
        }
        if let Some(group) = group {
            save_group(&mut transaction, group).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn operation(&self, id: &str) -> Result<Option<Operation>, StoreError> {
        let query = sqlx::query_scalar("SELECT operation FROM operations WHERE id = ?").bind(id);
        let found: Option<String> = query.fetch_optional(&self.readers).await?;
        found.as_deref().map(from_json).transpose()
    }

    /// Newest first, beginning after the operation `before`.
    pub async fn operations(
        &self,
        filter: &OperationFilter,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Operation>, StoreError> {
        let mut query = QueryBuilder::new("SELECT operation FROM operations WHERE true");
        let conditions = [
            ("node_group", filter.node_group.as_deref()),
            ("client", filter.client.as_deref()),
            ("state", filter.state.map(OperationState::as_str)),
            ("cloud", filter.cloud.as_deref()),
        ];
        let given = conditions.into_iter().filter_map(|(column, wanted)| Some((column, wanted?)));
        for (position, (column, wanted)) in given.enumerate() {
            // The first is the narrowest. A `+` keeps SQLite from choosing the index of another.
            query.push(if position == 0 { " AND " } else { " AND +" }).push(column).push(" = ").push_bind(wanted);
        }
        if let Some(clouds) = &filter.visible_clouds {
            query.push(" AND (cloud IS NULL OR cloud IN (SELECT value FROM json_each(");
            query.push_bind(to_json(clouds)?).push(")))");
        }
        if let Some(before) = before {
            query.push(" AND sequence < (SELECT sequence FROM operations WHERE id = ").push_bind(before).push(")");
        }
        query.push(" ORDER BY sequence DESC LIMIT ").push_bind(limit);
        let rows: Vec<String> = query.build_query_scalar().fetch_all(&self.readers).await?;
        rows.iter().map(|row| from_json(row)).collect()
    }

    /// The writes of a cloud about which something is left to find out, oldest first.
    pub async fn tracked_writes(&self, cloud: &str) -> Result<Vec<Tracked>, StoreError> {
        tracked_writes(&mut *self.readers.acquire().await?, cloud).await
    }

    /// Deletes what is past its retention. An operation stays while its key is good, and while it is in doubt.
    pub async fn prune(&self, now: DateTime<Utc>) -> Result<(), StoreError> {
        let keys_expired = (now - KEY_LIFETIME).timestamp_millis();
        let keys = "DELETE FROM idempotency_keys WHERE rowid IN \
             (SELECT rowid FROM idempotency_keys WHERE created_at <= ? LIMIT ?)";
        self.delete_in_batches(|| sqlx::query(keys).bind(keys_expired)).await?;

        let old = "DELETE FROM operations WHERE sequence IN \
             (SELECT sequence FROM operations WHERE created_at <= ? AND tracking ->> 'doubt' IS NULL LIMIT ?)";
        self.delete_in_batches(|| sqlx::query(old).bind((now - RETENTION).timestamp_millis())).await?;

        let over_the_limit = sqlx::query_scalar("SELECT client FROM operations GROUP BY client HAVING count(*) > ?");
        let clients: Vec<String> = over_the_limit.bind(MAX_OPERATIONS).fetch_all(&self.readers).await?;
        for client in &clients {
            for rejected in [true, false] {
                self.prune_surplus(client, rejected, keys_expired).await?;
            }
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

async fn tracked_writes(connection: &mut SqliteConnection, cloud: &str) -> Result<Vec<Tracked>, StoreError> {
    let tracked =
        "SELECT operation, tracking FROM operations WHERE cloud = ? AND tracking IS NOT NULL ORDER BY sequence";
    let rows: Vec<(String, String)> = sqlx::query_as(tracked).bind(cloud).fetch_all(connection).await?;
    let read = |(operation, tracking): &(String, String)| {
        Ok(Tracked { operation: from_json(operation)?, tracking: from_json(tracking)? })
    };
    rows.iter().map(read).collect()
}

/// For a cloud that will not be read again. Its writes in doubt stay `unknown` for good.
pub(super) async fn stop_tracking(
    connection: &mut SqliteConnection,
    cloud: &str,
    now: DateTime<Utc>,
) -> Result<(), StoreError> {
    for mut write in tracked_writes(connection, cloud).await? {
        if write.operation.state == OperationState::Pending {
            write.operation.state = write.state_so_far();
        }
        if write.tracking.doubt.is_some() {
            write.operation.updated_at = now;
            write.operation.error = Some(OperationError {
                code: "outcome-unknown".to_owned(),
                detail: "the write may have taken effect; its cloud was given up before a read settled it".to_owned(),
                cloud_code: None,
                cloud_request_id: None,
            });
        }
        save(connection, &write.operation, None, None).await?;
    }
    Ok(())
}

/// Records a change of the gateway's own state, in the transaction that makes it.
pub(super) async fn audit(connection: &mut SqliteConnection, operation: &Operation) -> Result<(), StoreError> {
    save(connection, operation, None, None).await
}

async fn save(
    connection: &mut SqliteConnection,
    operation: &Operation,
    tracking: Option<&Tracking>,
    key: Option<&IdempotencyKey>,
) -> Result<(), StoreError> {
    let (state, tracking, json) = (operation.state.as_str(), tracking.map(to_json).transpose()?, to_json(operation)?);
    let update = sqlx::query("UPDATE operations SET state = ?, tracking = ?, operation = ? WHERE id = ?");
    let update = update.bind(state).bind(&tracking).bind(&json).bind(&operation.id);
    if update.execute(&mut *connection).await?.rows_affected() > 0 {
        return Ok(());
    }
    sqlx::query(
        "INSERT INTO operations (id, cloud, node_group, client, state, created_at, key, tracking, operation) \
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )
    .bind(&operation.id)
    .bind(&operation.cloud)
    .bind(&operation.node_group)
    .bind(&operation.client)
    .bind(state)
    .bind(operation.created_at.timestamp_millis())
    .bind(key.map(|key| key.key.as_str()))
    .bind(tracking)
    .bind(json)
    .execute(connection)
    .await?;
    Ok(())
}
