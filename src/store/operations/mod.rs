//! Operations, and what is left to find out about each.

mod listing;
mod retention;
mod saved;

use chrono::{DateTime, Utc};

pub use self::listing::OperationSelection;
pub(super) use self::saved::SavedOperations;
use super::sql::{Connection, RawText, query};
use super::{Store, StoreError, from_json, idempotency, to_json};
use crate::model::operation::{IdempotencyKey, Operation, OperationError, OperationState, Tracking, WriteRecord};
use crate::model::unreadable_row::UnreadableRow;

/// A write's group, and the write if its row can be read.
type UnfinishedWrite = (String, Result<WriteRecord, UnreadableRow>);

impl Store {
    pub async fn operation(&self, id: &str) -> Result<Option<Operation>, StoreError> {
        let find = query("SELECT operation FROM operations WHERE id = $1").bind(id);
        let found: Option<String> = find.value(&mut self.reader().await?).await?;
        found.as_deref().map(from_json).transpose()
    }

    /// The writes of a cloud about which something is left to find out, oldest first.
    pub async fn unfinished_writes(&self, cloud: &str) -> Result<Vec<UnfinishedWrite>, StoreError> {
        unfinished_writes(&mut self.reader().await?, cloud).await
    }

    /// Stops tracking a write whose row cannot be read.
    pub async fn give_up_on_write(&self, id: &str, now: DateTime<Utc>) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        give_up_on_write(&mut transaction, id, now).await?;
        self.commit_operation(transaction, id).await
    }
}

/// Saves how a write stands. `key` is used up with it, and freed again by a rejection.
pub(super) async fn save_write(
    connection: &mut Connection,
    write: &WriteRecord,
    key: Option<&IdempotencyKey>,
) -> Result<(), StoreError> {
    let operation = &write.operation;
    let tracking = (!write.tracking.is_finished()).then_some(&write.tracking);
    save(connection, operation, tracking, key).await?;
    if operation.state == OperationState::Rejected {
        let release = "DELETE FROM idempotency_keys \
             WHERE (client, key) = (SELECT client, key FROM operations WHERE id = $1) AND reply = $2";
        query(release).bind(&operation.id).bind(to_json(&operation.id)?).execute(connection).await?;
        return Ok(());
    }
    idempotency::require_room(connection, key).await?;
    idempotency::remember(connection, key, &operation.id).await
}

async fn unfinished_writes(connection: &mut Connection, cloud: &str) -> Result<Vec<UnfinishedWrite>, StoreError> {
    let find = "SELECT id, node_group, operation, tracking FROM operations \
         WHERE cloud = $1 AND tracking IS NOT NULL ORDER BY sequence";
    type Row = (String, Option<String>, String, String);
    let rows: Vec<Row> = query(find).bind(cloud).rows(connection).await?;
    let writes = rows
        .into_iter()
        .map(|(id, group, operation, tracking)| (group.unwrap_or_default(), parse_write(&id, &operation, &tracking)));
    Ok(writes.collect())
}

fn parse_write(id: &str, operation: &str, tracking: &str) -> Result<WriteRecord, UnreadableRow> {
    let write = WriteRecord {
        operation: UnreadableRow::parse("operations", id, operation)?,
        tracking: UnreadableRow::parse("operations", id, tracking)?,
    };
    // Every field of a tracking has a default, so one in an unknown form can parse as empty.
    if write.tracking.is_finished() {
        return Err(UnreadableRow::new("operations", id, "it does not say what is left to find out"));
    }
    Ok(write)
}

/// For a cloud that will not be read again. Its writes in doubt stay `unknown` for good.
pub(super) async fn stop_tracking(
    connection: &mut Connection,
    cloud: &str,
    now: DateTime<Utc>,
) -> Result<(), StoreError> {
    for (_, write) in unfinished_writes(connection, cloud).await? {
        let mut write = match write {
            Ok(write) => write,
            Err(row) => {
                give_up_on_write(connection, &row.key, now).await?;
                continue;
            }
        };
        if write.operation.state == OperationState::Pending {
            write.operation.state = write.state_so_far();
        }
        if write.tracking.unconfirmed.is_some() {
            set_unknown_for_good(&mut write.operation, "its cloud was given up before a read settled it", now);
        }
        save(connection, &write.operation, None, None).await?;
    }
    Ok(())
}

/// Its key stays used, so a repeat still has no second effect.
async fn give_up_on_write(connection: &mut Connection, id: &str, now: DateTime<Utc>) -> Result<(), StoreError> {
    let untrack = query("UPDATE operations SET tracking = NULL WHERE id = $1 RETURNING operation");
    let json: Option<String> = untrack.bind(id).value(connection).await?;
    if let Some(mut operation) = json.and_then(|json| from_json::<Operation>(&json).ok())
        && matches!(operation.state, OperationState::Pending | OperationState::Unknown)
    {
        operation.state = OperationState::Unknown;
        set_unknown_for_good(&mut operation, "its stored record cannot be read, so no read can settle it", now);
        save(connection, &operation, None, None).await?;
    }
    Ok(())
}

/// By its stored tracking. One that is not JSON counts as in doubt.
pub(super) fn is_in_doubt(tracking: &RawText) -> bool {
    serde_json::from_slice::<serde_json::Value>(&tracking.0).ok().is_none_or(|tracking| !tracking["doubt"].is_null())
}

fn set_unknown_for_good(operation: &mut Operation, reason: &str, now: DateTime<Utc>) {
    operation.updated_at = now;
    operation.error = Some(OperationError {
        code: "outcome-unknown".to_owned(),
        detail: format!("the write may have taken effect; {reason}"),
        cloud_code: None,
        cloud_request_id: None,
    });
}

/// Records a change of the gateway's own state, in the transaction that makes it.
pub(super) async fn audit(connection: &mut Connection, operation: &Operation) -> Result<(), StoreError> {
    save(connection, operation, None, None).await
}

async fn save(
    connection: &mut Connection,
    operation: &Operation,
    tracking: Option<&Tracking>,
    key: Option<&IdempotencyKey>,
) -> Result<(), StoreError> {
    let state = operation.state.as_str();
    let tracking = tracking.map(to_json).transpose()?;
    let json = to_json(operation)?;
    let update = query("UPDATE operations SET state = $1, tracking = $2, operation = $3 WHERE id = $4");
    let update = update.bind(state).bind(tracking.as_ref()).bind(&json).bind(&operation.id);
    if update.execute(connection).await? > 0 {
        return Ok(());
    }
    query(
        "INSERT INTO operations (id, cloud, node_group, client, state, created_at, key, tracking, operation) \
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
    )
    .bind(&operation.id)
    .bind(operation.cloud.as_ref())
    .bind(operation.node_group.as_ref())
    .bind(&operation.client)
    .bind(state)
    .bind(operation.created_at)
    .bind(key.map(|key| key.key.as_str()))
    .bind(tracking)
    .bind(json)
    .execute(connection)
    .await?;
    Ok(())
}
