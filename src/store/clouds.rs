//! Everything that is stored under one cloud name, taken as a whole.
//!
//! The tables are found by their `cloud` column. So a new table is covered without being named
//! here, and the database of an older release can be read without migrating it.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::sql::{Connection, RawText, query};
use super::{Store, StoreError, node_classes, operations, to_json};
use crate::model::image::NodeClass;
use crate::model::stored_cloud::{CloudIdentity, Irreplaceable, StoredCloud};

const IDENTITIES: &str = "cloud_identities";
/// These hold what clients asked for.
/// The other tables hold what is true of one region and account only.
const PORTABLE_TABLES: [&str; 3] = ["resource_limits", "registrations", "node_classes"];
const PART_ROWS: u64 = 50_000;

impl Store {
    /// By name.
    pub async fn clouds(&self, now: DateTime<Utc>) -> Result<Vec<StoredCloud>, StoreError> {
        read(&mut self.reader().await?, None, now).await
    }

    pub async fn cloud(&self, name: &str, now: DateTime<Utc>) -> Result<Option<StoredCloud>, StoreError> {
        Ok(read(&mut self.reader().await?, Some(name), now).await?.pop())
    }

    pub async fn set_cloud_identity(&self, cloud: &str, identity: &CloudIdentity) -> Result<(), StoreError> {
        let put = "INSERT INTO cloud_identities (cloud, provider, region, account) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (cloud) DO UPDATE SET provider = $2, region = $3, account = $4";
        let put = query(put).bind(cloud).bind(&identity.provider).bind(&identity.region);
        self.write(put.bind(identity.account.as_ref())).await.map(drop)
    }

    /// Replaces whatever `new` holds, apart from its freezes and operations.
    pub async fn rename_cloud(&self, old: &str, new: &str) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        // The JSON is edited as text, which works on both engines and cannot fail on a damaged row.
        // Inside a string its quotes would be escaped, so only the field itself matches.
        let renames = [
            r#"UPDATE freezes SET "freeze" = replace("freeze", $3, $4)"#.to_owned(),
            "UPDATE operations SET cloud = $2, operation = replace(operation, $3, $4) WHERE cloud = $1".to_owned(),
            "UPDATE proxied_writes SET cloud = $2 WHERE cloud = $1".to_owned(),
            "UPDATE state_changes SET cloud = $2 WHERE cloud = $1".to_owned(),
        ];
        for table in tables(&mut transaction).await? {
            delete_rows(&mut transaction, &table, new).await?;
            change_rows(&mut transaction, &format!("UPDATE {table} SET cloud = $2"), &table, &[old, new]).await?;
        }
        let field = |name| to_json(&name).map(|name| format!(r#""cloud":{name}"#));
        for rename in renames {
            query(rename).bind(old).bind(new).bind(field(old)?).bind(field(new)?).execute(&mut transaction).await?;
        }
        transaction.commit().await
    }

    /// Frees the name for another provider, region or account, and keeps what is portable.
    pub async fn carry_cloud_over(&self, cloud: &str, now: DateTime<Utc>) -> Result<(), StoreError> {
        // Little by little, since other clouds may be writing.
        self.delete_inventory(cloud).await?;
        self.prune_changes(cloud, now, 0).await?;
        let mut transaction = self.begin().await?;
        drop_unportable(&mut transaction, cloud, now).await?;
        let classes = query("SELECT class FROM node_classes WHERE cloud = $1").bind(cloud);
        for json in classes.column::<RawText>(&mut transaction).await? {
            // A class that cannot be read shows no findings, so it has none to forget.
            let Ok(mut class) = serde_json::from_slice::<NodeClass>(&json.0) else { continue };
            class.forget_findings(now);
            node_classes::put(&mut transaction, cloud, &[class.into()]).await?;
        }
        transaction.commit().await
    }

    /// Its operations and their idempotency keys stay, so that a repeat still has no second effect.
    pub async fn forget_cloud(&self, cloud: &str, now: DateTime<Utc>) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        drop_unportable(&mut transaction, cloud, now).await?;
        for table in PORTABLE_TABLES {
            delete_rows(&mut transaction, table, cloud).await?;
        }
        for (id, _) in freezes(&mut transaction).await?.iter().filter(|(_, frozen)| frozen == cloud) {
            query("DELETE FROM freezes WHERE id = $1").bind(id).execute(&mut transaction).await?;
        }
        transaction.commit().await
    }
}

async fn read(
    connection: &mut Connection,
    only: Option<&str>,
    now: DateTime<Utc>,
) -> Result<Vec<StoredCloud>, StoreError> {
    let tables = tables(connection).await?;
    let freezes = freezes(connection).await?;
    let with_writes = "SELECT DISTINCT cloud FROM operations WHERE tracking IS NOT NULL AND cloud IS NOT NULL";
    let mut names = BTreeSet::from_iter(query(with_writes).column::<String>(connection).await?);
    names.extend(freezes.iter().map(|(_, cloud)| cloud.clone()));
    let mut with_cached_reads = BTreeSet::new();
    for table in &tables {
        let found: Vec<String> = query(distinct_clouds(table)).column(connection).await?;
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
            irreplaceable: count_irreplaceable(connection, &name, &freezes, now).await?,
            has_cached_reads: with_cached_reads.contains(&name),
            name,
        });
    }
    Ok(clouds)
}

/// Steps through the index from one name to the next. `DISTINCT` would read a million rows.
fn distinct_clouds(table: &str) -> String {
    format!(
        "WITH RECURSIVE names (found) AS (SELECT min(cloud) FROM {table} UNION ALL \
         SELECT (SELECT min(cloud) FROM {table} WHERE cloud > found) FROM names WHERE found IS NOT NULL) \
         SELECT found FROM names WHERE found IS NOT NULL"
    )
}

async fn identity_of(connection: &mut Connection, cloud: &str) -> Result<Option<CloudIdentity>, StoreError> {
    let find = query("SELECT provider, region, account FROM cloud_identities WHERE cloud = $1").bind(cloud);
    let row = find.row(connection).await?;
    Ok(row.map(|(provider, region, account)| CloudIdentity { provider, region, account }))
}

/// The id and the cloud of each freeze that names one.
async fn freezes(connection: &mut Connection) -> Result<Vec<(String, String)>, StoreError> {
    let rows: Vec<(String, RawText)> = query(r#"SELECT id, "freeze" FROM freezes"#).rows(connection).await?;
    Ok(rows.into_iter().filter_map(|(id, json)| Some((id, parse(&json)?["cloud"].as_str()?.to_owned()))).collect())
}

async fn count_irreplaceable(
    connection: &mut Connection,
    cloud: &str,
    freezes: &[(String, String)],
    now: DateTime<Utc>,
) -> Result<Vec<(Irreplaceable, u32)>, StoreError> {
    let limits = query("SELECT limits FROM resource_limits WHERE cloud = $1").bind(cloud).column(connection).await?;
    let tracked = query("SELECT tracking FROM operations WHERE cloud = $1 AND tracking IS NOT NULL").bind(cloud);
    let tracked = tracked.column(connection).await?;
    let mut counts = vec![
        (Irreplaceable::Freeze, freezes.iter().filter(|(_, frozen)| frozen == cloud).count()),
        (
            Irreplaceable::ResourceLimits,
            limits.iter().filter(|json| parse(json).as_ref().is_none_or(has_value)).count(),
        ),
        (Irreplaceable::WriteInDoubt, tracked.iter().filter(|tracking| operations::is_in_doubt(tracking)).count()),
    ];
    for (kind, rows) in [
        (Irreplaceable::Registration, "registrations WHERE cloud = $1"),
        (Irreplaceable::NodeClass, "node_classes WHERE cloud = $1"),
        (Irreplaceable::Claim, "reservation_claims WHERE cloud = $1 AND expires_at > $2"),
    ] {
        let count =
            query(format!("SELECT count(*) FROM {rows}")).bind(cloud).bind(now).value::<i64>(connection).await?;
        counts.push((kind, count.unwrap_or(0) as usize));
    }
    Ok(counts.into_iter().filter(|(_, count)| *count > 0).map(|(kind, count)| (kind, count as u32)).collect())
}

/// As any JSON, so that a record in an unknown form is still counted.
fn parse(json: &RawText) -> Option<Value> {
    serde_json::from_slice(&json.0).ok()
}

fn has_value(json: &Value) -> bool {
    match json {
        Value::Null => false,
        Value::Array(items) => items.iter().any(has_value),
        Value::Object(fields) => fields.values().any(has_value),
        _ => true,
    }
}

/// The tables that have a `cloud` column, apart from the audit trail.
async fn tables(connection: &mut Connection) -> Result<Vec<String>, StoreError> {
    let find = match connection {
        Connection::Postgres(_) => {
            "SELECT table_name::text FROM information_schema.columns \
             WHERE table_schema = current_schema() AND column_name = 'cloud' \
             AND table_name IN (SELECT tablename FROM pg_tables WHERE schemaname = current_schema())"
        }
        Connection::Sqlite(_) | Connection::SqliteTransaction(_) => {
            "SELECT tables.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns \
             WHERE tables.type = 'table' AND columns.name = 'cloud'"
        }
    };
    let mut tables: Vec<String> = query(find).column(connection).await?;
    tables.retain(|table| !["operations", "proxied_writes", "state_changes"].contains(&table.as_str()));
    Ok(tables)
}

async fn drop_unportable(connection: &mut Connection, cloud: &str, now: DateTime<Utc>) -> Result<(), StoreError> {
    for table in tables(connection).await? {
        if !PORTABLE_TABLES.contains(&table.as_str()) {
            delete_rows(connection, &table, cloud).await?;
        }
    }
    operations::stop_tracking(connection, cloud, now).await
}

async fn delete_rows(connection: &mut Connection, table: &str, cloud: &str) -> Result<(), StoreError> {
    change_rows(connection, &format!("DELETE FROM {table}"), table, &[cloud]).await
}

/// Deletes or renames the rows of the cloud that is the first of `values`. PostgreSQL gets a part at a
/// time, since a statement there has a timeout.
async fn change_rows(
    connection: &mut Connection,
    change: &str,
    table: &str,
    values: &[&str],
) -> Result<(), StoreError> {
    let rows = match connection {
        Connection::Postgres(_) => {
            format!("ctid = ANY (ARRAY(SELECT ctid FROM {table} WHERE cloud = $1 LIMIT {PART_ROWS}))")
        }
        Connection::Sqlite(_) | Connection::SqliteTransaction(_) => "cloud = $1".to_owned(),
    };
    let statement =
        values.iter().fold(query(format!("{change} WHERE {rows}")), |statement, value| statement.bind(*value));
    while statement.clone().execute(connection).await? == PART_ROWS {}
    Ok(())
}
