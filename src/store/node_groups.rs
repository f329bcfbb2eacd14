//! Registrations, resource limits and the last known state of each group.

use std::num::TryFromIntError;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::operations::{self, audit};
use super::sql::{Connection, query};
use super::{RecordKind, Store, StoreError, to_json};
use crate::model::node_group::{Bounds, Group, Placeholders, RecentWrites, ResourceLimits};
use crate::model::operation::{IdempotencyKey, Operation, WriteRecord};
use crate::model::unreadable_row::UnreadableRow;

#[derive(Debug)]
pub struct GroupRecord {
    pub cloud: String,
    pub id: String,
    /// Of two records of a group the greater revision is kept, whichever is saved last.
    pub revision: i64,
    pub discovered: bool,
    /// The last read, and when it began.
    pub read: Option<(Arc<Group>, DateTime<Utc>)>,
    pub recent_writes: RecentWrites,
    pub placeholders: Arc<Placeholders>,
}

impl Store {
    /// Every group, without whatever cannot be read of it. Also returns the rows whose recent
    /// writes cannot be read, since those guard against repeating a write.
    pub async fn groups(&self, cloud: &str) -> Result<(Vec<GroupRecord>, Vec<UnreadableRow>), StoreError> {
        type Row = (String, i64, i64, Option<String>, Option<i64>, String, Option<String>);
        let all = "SELECT node_group, revision, discovered, state, observed_at, recent, placeholders \
             FROM node_groups WHERE cloud = $1";
        let rows: Vec<Row> = query(all).bind(cloud).rows(&mut self.reader().await?).await?;
        let read_times = self.read_times(cloud, RecordKind::NodeGroup).await?;
        let mut records = Vec::new();
        let mut unreadable = Vec::new();
        for (id, revision, discovered, state, observed_at, recent, placeholders) in rows {
            let group = state.and_then(|json| {
                let parsed = UnreadableRow::parse("node_groups", &id, &json);
                parsed.inspect_err(|row| tracing::warn!(cloud, "{row}; the group will be read again")).ok()
            });
            let changed_at = observed_at.and_then(DateTime::from_timestamp_millis);
            let read = group.zip(changed_at.max(read_times.get(&id).copied()));
            let recent_writes = UnreadableRow::parse("node_groups", &id, &recent).unwrap_or_else(|row| {
                unreadable.push(row);
                RecentWrites::default()
            });
            let placeholders = placeholders.and_then(|json| {
                let parsed = UnreadableRow::parse("node_groups", &id, &json);
                parsed.inspect_err(|row| tracing::warn!(cloud, "{row}; its placeholders get new ids")).ok()
            });
            let placeholders = placeholders.unwrap_or_default();
            let cloud = cloud.to_owned();
            let discovered = discovered != 0;
            records.push(GroupRecord { cloud, id, revision, discovered, read, recent_writes, placeholders });
        }
        Ok((records, unreadable))
    }

    /// Saves how a write stands, together with its group. `key` is used up with it, and freed again
    /// by a rejection.
    pub async fn save_write(
        &self,
        write: &WriteRecord,
        key: Option<&IdempotencyKey>,
        group: Option<&GroupRecord>,
    ) -> Result<(), StoreError> {
        let mut transaction = self.begin_for(&write.operation.client).await?;
        operations::save_write(&mut transaction, write, key).await?;
        if let Some(group) = group {
            save_group(&mut transaction, group).await?;
        }
        self.commit_operation(transaction, &write.operation.id).await
    }

    pub async fn save_groups(&self, records: &[GroupRecord]) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        for record in records {
            save_group(&mut transaction, record).await?;
        }
        transaction.commit().await
    }

    /// Leaves a record with a later revision, which belongs to a new registration of the group.
    pub async fn forget_group(&self, cloud: &str, id: &str, revision: i64) -> Result<(), StoreError> {
        let delete = query("DELETE FROM node_groups WHERE cloud = $1 AND node_group = $2 AND revision < $3");
        self.write(delete.bind(cloud).bind(id).bind(revision)).await.map(drop)
    }

    /// The bounds of each registered group, by its id.
    pub async fn registrations(&self, cloud: &str) -> Result<Vec<(String, Result<Bounds, UnreadableRow>)>, StoreError> {
        let all = query("SELECT node_group, min_size, max_size FROM registrations WHERE cloud = $1");
        let rows: Vec<(String, Option<i64>, Option<i64>)> = all.bind(cloud).rows(&mut self.reader().await?).await?;
        let registrations = rows.into_iter().map(|(id, min, max)| {
            let bounds = parse_bounds(min, max).map_err(|cause| UnreadableRow::new("registrations", &id, cause));
            (id, bounds)
        });
        Ok(registrations.collect())
    }

    /// Registers the operation's group, or without `bounds` unregisters it.
    pub async fn set_registration(&self, bounds: Option<Bounds>, operation: &Operation) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        let change = match bounds {
            Some(Bounds { min, max }) => {
                let put = "INSERT INTO registrations (min_size, max_size, cloud, node_group) VALUES ($1, $2, $3, $4) \
                     ON CONFLICT (cloud, node_group) DO UPDATE SET min_size = $1, max_size = $2";
                query(put).bind(min).bind(max)
            }
            None => query("DELETE FROM registrations WHERE cloud = $1 AND node_group = $2"),
        };
        change.bind(operation.cloud.as_ref()).bind(operation.node_group.as_ref()).execute(&mut transaction).await?;
        audit(&mut transaction, operation).await?;
        transaction.commit().await
    }

    pub async fn resource_limits(&self, cloud: &str) -> Result<Result<ResourceLimits, UnreadableRow>, StoreError> {
        let find = query("SELECT limits FROM resource_limits WHERE cloud = $1").bind(cloud);
        let found: Option<String> = find.value(&mut self.reader().await?).await?;
        let Some(json) = found else { return Ok(Ok(ResourceLimits::default())) };
        Ok(UnreadableRow::parse("resource_limits", cloud, &json))
    }

    /// Sets the limits of the operation's cloud.
    pub async fn set_resource_limits(&self, limits: &ResourceLimits, operation: &Operation) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        let put = "INSERT INTO resource_limits (cloud, limits) VALUES ($1, $2) \
             ON CONFLICT (cloud) DO UPDATE SET limits = $2";
        query(put).bind(operation.cloud.as_ref()).bind(to_json(limits)?).execute(&mut transaction).await?;
        audit(&mut transaction, operation).await?;
        transaction.commit().await
    }
}

fn parse_bounds(min: Option<i64>, max: Option<i64>) -> Result<Bounds, TryFromIntError> {
    Ok(Bounds { min: min.map(u32::try_from).transpose()?, max: max.map(u32::try_from).transpose()? })
}

async fn save_group(connection: &mut Connection, record: &GroupRecord) -> Result<(), StoreError> {
    let read = record.read.as_ref();
    let placeholders = Some(&record.placeholders).filter(|all| all.iter().next().is_some());
    query(
        "INSERT INTO node_groups \
         (cloud, node_group, revision, observed_at, target_size, discovered, recent, state, placeholders) \
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (cloud, node_group) DO UPDATE \
         SET revision = $3, observed_at = $4, target_size = $5, discovered = $6, recent = $7, state = $8, \
         placeholders = $9 WHERE node_groups.revision < $3",
    )
    .bind(&record.cloud)
    .bind(&record.id)
    .bind(record.revision)
    .bind(read.map(|(_, at)| *at))
    .bind(read.map(|(group, at)| record.recent_writes.size(group, *at)))
    .bind(record.discovered)
    .bind(to_json(&record.recent_writes)?)
    .bind(read.map(|(group, _)| to_json(group)).transpose()?)
    .bind(placeholders.map(to_json).transpose()?)
    .execute(connection)
    .await?;
    Ok(())
}
