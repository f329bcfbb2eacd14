//! Registrations, resource limits and the last known state of each group.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use sqlx::SqliteConnection;

use super::operations::audit;
use super::{RecordKind, Store, StoreError, from_json, to_json};
use crate::model::node_group::{Bounds, Group, Recent, ResourceLimits};
use crate::model::operation::Operation;

#[derive(Debug)]
pub struct GroupRecord {
    pub cloud: String,
    pub id: String,
    /// Of two records of a group, the one with the greater revision is kept, whichever is saved last.
    pub revision: i64,
    pub discovered: bool,
    /// The last read, and when it began.
    pub read: Option<(Arc<Group>, DateTime<Utc>)>,
    pub recent: Recent,
}

impl Store {
    pub async fn groups(&self, cloud: &str) -> Result<Vec<GroupRecord>, StoreError> {
        type Row = (String, i64, bool, Option<String>, Option<i64>, String);
        let all =
            "SELECT node_group, revision, discovered, state, observed_at, recent FROM node_groups WHERE cloud = ?";
        let rows: Vec<Row> = sqlx::query_as(all).bind(cloud).fetch_all(&self.readers).await?;
        let read_times = self.read_times(cloud, RecordKind::NodeGroup).await?;
        let read = |(id, revision, discovered, state, observed_at, recent): Row| {
            let read = state.as_deref().map(from_json).transpose()?;
            let read =
                read.zip(observed_at.and_then(DateTime::from_timestamp_millis).max(read_times.get(&id).copied()));
            Ok(GroupRecord { cloud: cloud.to_owned(), id, revision, discovered, read, recent: from_json(&recent)? })
        };
        rows.into_iter().map(read).collect()
    }

    pub async fn save_groups(&self, records: &[GroupRecord]) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        for record in records {
            save_group(&mut transaction, record).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Leaves a record with a later revision, which is of the group registered anew.
    pub async fn forget_group(&self, cloud: &str, id: &str, revision: i64) -> Result<(), StoreError> {
        let delete = sqlx::query("DELETE FROM node_groups WHERE cloud = ? AND node_group = ? AND revision < ?");
        delete.bind(cloud).bind(id).bind(revision).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn registrations(&self, cloud: &str) -> Result<Vec<(String, Bounds)>, StoreError> {
        let all = sqlx::query_as("SELECT node_group, min_size, max_size FROM registrations WHERE cloud = ?");
        let rows: Vec<(String, Option<u32>, Option<u32>)> = all.bind(cloud).fetch_all(&self.readers).await?;
        Ok(rows.into_iter().map(|(id, min, max)| (id, Bounds { min, max })).collect())
    }

    /// Registers the operation's group, or without `bounds` unregisters it.
    pub async fn set_registration(&self, bounds: Option<Bounds>, operation: &Operation) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        let change = match bounds {
            Some(Bounds { min, max }) => {
                let put = "REPLACE INTO registrations (min_size, max_size, cloud, node_group) VALUES (?, ?, ?, ?)";
                sqlx::query(put).bind(min).bind(max)
            }
            None => sqlx::query("DELETE FROM registrations WHERE cloud = ? AND node_group = ?"),
        };
        change.bind(&operation.cloud).bind(&operation.node_group).execute(&mut *transaction).await?;
        audit(&mut transaction, operation).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn resource_limits(&self, cloud: &str) -> Result<ResourceLimits, StoreError> {
        let query = sqlx::query_scalar("SELECT limits FROM resource_limits WHERE cloud = ?").bind(cloud);
        let found: Option<String> = query.fetch_optional(&self.readers).await?;
        found.as_deref().map_or_else(|| Ok(ResourceLimits::default()), from_json)
    }

    /// Sets those of the operation's cloud.
    pub async fn set_resource_limits(&self, limits: &ResourceLimits, operation: &Operation) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        let put = sqlx::query("REPLACE INTO resource_limits (cloud, limits) VALUES (?, ?)");
        put.bind(&operation.cloud).bind(to_json(limits)?).execute(&mut *transaction).await?;
        audit(&mut transaction, operation).await?;
        Ok(transaction.commit().await?)
    }
}

pub(super) async fn save_group(connection: &mut SqliteConnection, record: &GroupRecord) -> Result<(), StoreError> {
    let read = record.read.as_ref();
    sqlx::query(
        "INSERT INTO node_groups (cloud, node_group, revision, observed_at, target_size, discovered, recent, state) \
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE \
         SET revision = ?3, observed_at = ?4, target_size = ?5, discovered = ?6, recent = ?7, state = ?8 \
         WHERE revision < ?3",
    )
    .bind(&record.cloud)
    .bind(&record.id)
    .bind(record.revision)
    .bind(read.map(|(_, at)| at.timestamp_millis()))
    .bind(read.map(|(group, at)| record.recent.size(group, *at)))
    .bind(record.discovered)
    .bind(to_json(&record.recent)?)
    .bind(read.map(|(group, _)| to_json(group)).transpose()?)
    .execute(connection)
    .await?;
    Ok(())
}
