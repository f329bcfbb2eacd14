//! Everything that is stored under one cloud name, taken as a whole.
//!
//! The tables are found by their `cloud` column. So a new table is covered without being named
//! here, and the database of an older release can be read without migrating it.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, SqliteConnection};

use super::{Store, StoreError, node_classes, operations};
use crate::model::image::NodeClass;
use crate::model::stored_cloud::{CloudIdentity, Irreplaceable, StoredCloud};

const IDENTITIES: &str = "cloud_identities";
/// These hold what clients asked for.
/// The other tables hold what is true of one region and account only.
const PORTABLE_TABLES: [&str; 3] = ["resource_limits", "registrations", "node_classes"];

/// Each takes the cloud as `?1`, and may take the time as `?2`. SQLite's JSON operators fail on text
/// that is not JSON, so here and below `json_valid` keeps one damaged row from failing a statement.
const COUNTS: [(Irreplaceable, &str); 6] = [
    (
        Irreplaceable::Freeze,
        "SELECT count(*) FROM freezes WHERE iif(json_valid(freeze), freeze ->> 'cloud', NULL) = ?1",
    ),
    (
        Irreplaceable::ResourceLimits,
        "SELECT count(DISTINCT cloud) FROM resource_limits, json_tree(iif(json_valid(limits), limits, '0')) \
         WHERE cloud = ?1 AND atom IS NOT NULL",
    ),
    (
        Irreplaceable::WriteInDoubt,
        "SELECT count(*) FROM operations WHERE cloud = ?1 AND tracking IS NOT NULL \
         AND iif(json_valid(tracking), tracking ->> 'doubt', tracking) IS NOT NULL",
    ),
    (Irreplaceable::Registration, "SELECT count(*) FROM registrations WHERE cloud = ?1"),
    (Irreplaceable::NodeClass, "SELECT count(*) FROM node_classes WHERE cloud = ?1"),
    (Irreplaceable::Claim, "SELECT count(*) FROM reservation_claims WHERE cloud = ?1 AND expires_at > ?2"),
];

impl Store {
    /// By name.
    pub async fn clouds(&self, now: DateTime<Utc>) -> Result<Vec<StoredCloud>, StoreError> {
        read(&mut *self.readers.acquire().await?, None, now).await
    }

    pub async fn cloud(&self, name: &str, now: DateTime<Utc>) -> Result<Option<StoredCloud>, StoreError> {
        Ok(read(&mut *self.readers.acquire().await?, Some(name), now).await?.pop())
    }

    pub async fn set_cloud_identity(&self, cloud: &str, identity: &CloudIdentity) -> Result<(), StoreError> {
        sqlx::query("REPLACE INTO cloud_identities (cloud, provider, region, account) VALUES (?, ?, ?, ?)")
            .bind(cloud)
            .bind(&identity.provider)
            .bind(&identity.region)
            .bind(&identity.account)
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    /// Replaces whatever `new` holds, apart from its freezes and operations.
    pub async fn rename_cloud(&self, old: &str, new: &str) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        let mut renames = vec![
            "UPDATE freezes SET freeze = json_set(freeze, '$.cloud', ?2) \
             WHERE iif(json_valid(freeze), freeze ->> 'cloud', NULL) = ?1"
                .to_owned(),
            "UPDATE operations SET cloud = ?2, \
             operation = iif(json_valid(operation), json_set(operation, '$.cloud', ?2), operation) WHERE cloud = ?1"
                .to_owned(),
            "UPDATE proxied_writes SET cloud = ?2 WHERE cloud = ?1".to_owned(),
        ];
        for table in tables(&mut transaction).await? {
            delete_rows(&mut transaction, &table, new).await?;
            renames.push(format!("UPDATE {table} SET cloud = ?2 WHERE cloud = ?1"));
        }
        for rename in renames {
            sqlx::query(AssertSqlSafe(rename)).bind(old).bind(new).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Frees the name for another provider, region or account, and keeps what is portable.
    pub async fn carry_cloud_over(&self, cloud: &str, now: DateTime<Utc>) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        drop_unportable(&mut transaction, cloud, now).await?;
        let classes = sqlx::query_scalar::<_, Vec<u8>>("SELECT class FROM node_classes WHERE cloud = ?").bind(cloud);
        for json in classes.fetch_all(&mut *transaction).await? {
            // A class that cannot be read shows no findings, so it has none to forget.
            let Ok(mut class) = serde_json::from_slice::<NodeClass>(&json) else { continue };
            class.forget_findings(now);
            node_classes::put(&mut transaction, cloud, &[class.into()]).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Its operations and their idempotency keys stay, so that a repeat still has no second effect.
    pub async fn forget_cloud(&self, cloud: &str, now: DateTime<Utc>) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        drop_unportable(&mut transaction, cloud, now).await?;
        for table in PORTABLE_TABLES {
            delete_rows(&mut transaction, table, cloud).await?;
        }
        sqlx::query("DELETE FROM freezes WHERE iif(json_valid(freeze), freeze ->> 'cloud', NULL) = ?")
            .bind(cloud)
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }
}

pub(super) async fn read(
    connection: &mut SqliteConnection,
    only: Option<&str>,
    now: DateTime<Utc>,
) -> Result<Vec<StoredCloud>, StoreError> {
    let tables = tables(connection).await?;
    let in_freezes_or_writes = "SELECT iif(json_valid(freeze), freeze ->> 'cloud', NULL) AS cloud \
         FROM freezes WHERE cloud IS NOT NULL UNION SELECT cloud FROM operations WHERE tracking IS NOT NULL";
    let names: Vec<String> = sqlx::query_scalar(in_freezes_or_writes).fetch_all(&mut *connection).await?;
    let mut names = BTreeSet::from_iter(names);
    let mut with_cached_reads = BTreeSet::new();
    for table in &tables {
        let distinct = AssertSqlSafe(format!("SELECT DISTINCT cloud FROM {table}"));
        let found: Vec<String> = sqlx::query_scalar(distinct).fetch_all(&mut *connection).await?;
        if table != IDENTITIES && !PORTABLE_TABLES.contains(&table.as_str()) {
            with_cached_reads.extend(found.clone());
        }
        names.extend(found);
    }
    let has_identities = tables.iter().any(|table| table == IDENTITIES);
    let mut clouds = Vec::new();
    for name in names.into_iter().filter(|name| only.is_none_or(|only| only == name)) {
        clouds.push(StoredCloud {
            identity: if has_identities { identity_of(connection, &name).await? } else { None },
            irreplaceable: count_irreplaceable(connection, &name, now).await?,
            has_cached_reads: with_cached_reads.contains(&name),
            name,
        });
    }
    Ok(clouds)
}

async fn identity_of(connection: &mut SqliteConnection, cloud: &str) -> Result<Option<CloudIdentity>, StoreError> {
    let query = sqlx::query_as("SELECT provider, region, account FROM cloud_identities WHERE cloud = ?").bind(cloud);
    let row = query.fetch_optional(connection).await?;
    Ok(row.map(|(provider, region, account)| CloudIdentity { provider, region, account }))
}

async fn count_irreplaceable(
    connection: &mut SqliteConnection,
    cloud: &str,
    now: DateTime<Utc>,
) -> Result<Vec<(Irreplaceable, u32)>, StoreError> {
    let mut counts = Vec::new();
    for (kind, count) in COUNTS {
        let count = sqlx::query_scalar(count).bind(cloud).bind(now.timestamp_millis());
        counts.push((kind, count.fetch_one(&mut *connection).await?));
    }
    counts.retain(|(_, count)| *count > 0);
    Ok(counts)
}

/// The tables that have a `cloud` column, apart from the records of writes.
async fn tables(connection: &mut SqliteConnection) -> Result<Vec<String>, StoreError> {
    let query = "SELECT tables.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns \
         WHERE tables.type = 'table' AND columns.name = 'cloud' AND tables.name NOT IN ('operations', 'proxied_writes')";
    Ok(sqlx::query_scalar(query).fetch_all(connection).await?)
}

async fn drop_unportable(connection: &mut SqliteConnection, cloud: &str, now: DateTime<Utc>) -> Result<(), StoreError> {
    for table in tables(connection).await? {
        if !PORTABLE_TABLES.contains(&table.as_str()) {
            delete_rows(connection, &table, cloud).await?;
        }
    }
    operations::stop_tracking(connection, cloud, now).await
}

async fn delete_rows(connection: &mut SqliteConnection, table: &str, cloud: &str) -> Result<(), StoreError> {
    sqlx::query(AssertSqlSafe(format!("DELETE FROM {table} WHERE cloud = ?"))).bind(cloud).execute(connection).await?;
    Ok(())
}
