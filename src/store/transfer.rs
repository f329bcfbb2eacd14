//! Backups, and loading one. A backup is a SQLite database, whichever engine it came from.
//!
//! It holds no sessions, since restoring them would sign in whoever has signed out since.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use futures::TryStreamExt;

use super::sql::{Connection, Value, query};
use super::{Engine, Store, StoreError};
use crate::config::Database;

/// The counts of keys follow from the keys, by triggers.
const NOT_COPIED: [&str; 3] = ["_sqlx_migrations", "idempotency_key_counts", "sessions"];
/// The tables whose order matters, and the column that gives it. The target numbers their rows anew.
const ORDERED: [(&str, &str); 4] =
    [("operations", "sequence"), ("proxied_writes", "sequence"), ("state_changes", "sequence"), ("freezes", "rowid")];
const BYTES_PER_INSERT: usize = 1 << 20;

struct Table {
    name: String,
    columns: Vec<String>,
    /// A null of each column's type.
    types: Vec<Value>,
}

impl Store {
    /// Copies `source`, which a gateway may be using, to the new file `target`.
    pub async fn backup(source: &Database, target: &Path) -> anyhow::Result<()> {
        let Some(store) = Self::view(source).await? else {
            bail!("there is no database at {source}; name it with --database or --config");
        };
        let cannot_write = || format!("cannot write {}", target.display());
        let exists = || anyhow!("{} already exists; choose a new name", target.display());
        ensure!(!target.exists(), exists());
        // Renamed when complete, so that an interrupted backup never looks like a good one.
        let absolute = std::path::absolute(target).with_context(cannot_write)?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let partial = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
        let copied = store.copy_to_file(partial.path()).await;
        store.close().await;
        copied.with_context(|| format!("cannot copy {source} to {}", target.display()))?;
        partial.as_file().sync_all().with_context(cannot_write)?;
        match partial.persist_noclobber(target).map_err(|failure| failure.error) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(exists()),
            renamed => renamed.with_context(cannot_write)?,
        };
        File::open(folder).and_then(|folder| folder.sync_all()).with_context(cannot_write)
    }

    /// Loads the backup of any release into a database that holds nothing: all of it, or none.
    /// Returns the number of rows.
    pub async fn restore(backup: &Path, target: &Database) -> anyhow::Result<u64> {
        let name = backup.display();
        let viewed = Self::view(&Database::Sqlite(backup.to_owned())).await;
        let viewed = viewed.with_context(|| format!("{name} cannot be restored"))?;
        let original = viewed.with_context(|| format!("there is no backup at {name}"))?;
        // A copy is migrated, so that the backup still suits the release that made it.
        let folder = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR to one with room")?;
        let copy = folder.path().join("backup.db");
        let copied = original.copy_to_file(&copy).await;
        original.close().await;
        copied.with_context(|| format!("cannot copy {name} to {}", folder.path().display()))?;
        let source = Self::open_alone(&Database::Sqlite(copy)).await;
        let source = source.with_context(|| format!("{name} cannot be restored"))?;

        let store = Self::open_alone(target).await?;
        let loaded = async { store.load(&source, &tables(&source).await?).await }.await;
        source.close().await;
        store.close().await;
        loaded.with_context(|| format!("cannot restore into {target}"))
    }

    async fn copy_to_file(&self, file: &Path) -> anyhow::Result<()> {
        if let Engine::Sqlite(sqlite) = &self.engine {
            return sqlite.copy_to(file).await.map_err(|error| StoreError::from(error).into());
        }
        // Made apart, since a database in use has a lock and a log beside it.
        let folder = tempfile::tempdir_in(file.parent().unwrap_or(file))?;
        let copy = Self::open_alone(&Database::Sqlite(folder.path().join("backup.db"))).await?;
        let copied = async {
            copy.load(self, &tables(&copy).await?).await?;
            Box::pin(copy.copy_to_file(file)).await
        };
        let copied = copied.await;
        copy.close().await;
        copied
    }

    async fn load(&self, source: &Self, tables: &[Table]) -> anyhow::Result<u64> {
        let mut target = self.begin().await?;
        for Table { name, .. } in tables {
            let any = query(format!("SELECT count(*) FROM (SELECT 1 FROM {name} LIMIT 1) AS first"));
            let is_empty = any.value::<i64>(&mut target).await? == Some(0);
            ensure!(is_empty, "it is not empty: the table {name} has rows; restore into a new database");
        }
        let mut source = source.reader().await?;
        if let Connection::Postgres(source) = &mut source {
            source.begin_snapshot().await.map_err(StoreError::from)?;
        }
        let mut rows = 0;
        for table in tables {
            rows += table.copy(&mut source, &mut target).await?;
        }
        target.commit().await?;
        Ok(rows)
    }
}

/// As a SQLite database that is up to date has them. So a new table is copied without being named here.
async fn tables(sqlite: &Store) -> Result<Vec<Table>, StoreError> {
    let all = "SELECT tables.name, columns.name, columns.type \
         FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns \
         WHERE tables.type = 'table' AND columns.name <> 'sequence' ORDER BY tables.name";
    let columns: Vec<(String, String, String)> = query(all).rows(&mut sqlite.reader().await?).await?;
    let null_of = |declared: &str| match declared {
        "INTEGER" => Value::Integer(None),
        "BLOB" => Value::Bytes(Vec::new()),
        _ => Value::Text(None),
    };
    let tables = columns.chunk_by(|one, next| one.0 == next.0).map(|columns| Table {
        name: columns[0].0.clone(),
        columns: columns.iter().map(|(_, name, _)| quoted_name(name)).collect(),
        types: columns.iter().map(|(.., declared)| null_of(declared)).collect(),
    });
    let copied =
        tables.filter(|table| !NOT_COPIED.contains(&table.name.as_str()) && !table.name.starts_with("sqlite_"));
    Ok(copied.map(|table| Table { name: quoted_name(&table.name), ..table }).collect())
}

/// A backup is outside data, and so are the names in it.
fn quoted_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Table {
    async fn copy(&self, source: &mut Connection, target: &mut Connection) -> Result<u64, StoreError> {
        let order = ORDERED.iter().find(|(table, _)| quoted_name(table) == self.name);
        let order = order.map(|(_, column)| format!("ORDER BY {column}")).unwrap_or_default();
        let select = format!("SELECT {} FROM {} {order}", self.columns.join(", "), self.name);
        let mut rows = source.stream(select, &self.types);
        let mut copied = 0;
        loop {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while bytes < BYTES_PER_INSERT
                && let Some(row) = rows.try_next().await?
            {
                bytes += row.iter().map(weight).sum::<usize>();
                batch.push(row);
            }
            copied += query(self.insert()).bind_rows(batch)?.execute(target).await?;
            if bytes < BYTES_PER_INSERT {
                return Ok(copied);
            }
        }
    }

    fn insert(&self) -> String {
        let column = |(index, like): (usize, &Value)| match like {
            Value::Text(_) => format!("given.value ->> {index}"),
            Value::Integer(_) => format!("CAST(given.value ->> {index} AS BIGINT)"),
            Value::Bytes(_) => format!("unhex(given.value ->> {index})"),
        };
        let values: Vec<_> = self.types.iter().enumerate().map(column).collect();
        let Self { name, columns, .. } = self;
        format!("INSERT INTO {name} ({}) SELECT {} FROM json_each($1) AS given", columns.join(", "), values.join(", "))
    }
}

fn weight(value: &Value) -> usize {
    8 + match value {
        Value::Text(text) => text.as_ref().map_or(0, String::len),
        Value::Integer(_) => 0,
        Value::Bytes(bytes) => bytes.len(),
    }
}
