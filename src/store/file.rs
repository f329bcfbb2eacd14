//! The database file. One that is not ours, is too new or is in use is refused before anything is written to it.

use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use sqlx::migrate::Migrator;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection};

use super::{Store, StoreError, WAIT_TIMEOUT, clouds};
use crate::flow::client_limit::ClientLimit;
use crate::model::stored_cloud::StoredCloud;

static MIGRATOR: Migrator = sqlx::migrate!();

/// In SQLite's header, at byte 68.
const APPLICATION_ID: [u8; 4] = *b"FLGT";
const READERS: u32 = 4;

#[derive(PartialEq)]
enum Contents {
    Nothing,
    Ours,
}

impl Store {
    /// Creates the file if need be, and brings its schema up to date. The error names the file and the fix.
    pub async fn open(path: &Path) -> Result<Self, String> {
        let name = path.display();
        // Looked at before the lock too, so that no lock file is left beside a stranger's file.
        inspect(path)?;
        let lock = lock(path).map_err(|error| match error {
            TryLockError::WouldBlock => {
                format!("another gateway is using the database {name}; stop it, or give this one its own `database`")
            }
            TryLockError::Error(error) => cannot_open(path, &error),
        })?;
        match inspect(path)? {
            Contents::Nothing => mark_as_ours(path).await.map_err(|error| cannot_open(path, &error))?,
            Contents::Ours => refuse_newer(path).await?,
        }

        let pool = |size| SqlitePoolOptions::new().max_connections(size).acquire_timeout(WAIT_TIMEOUT);
        let durable = options(path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("journal_size_limit", "16777216");
        // Never closed while serving: a full disk might not let it open again.
        let writer = pool(1).idle_timeout(None).max_lifetime(None).connect_with(durable).await;
        let writer = writer.map_err(|error| cannot_open(path, &error))?;
        let readers = pool(READERS).connect_lazy_with(options(path).read_only(true));
        let waiting_for_writer = Arc::new(ClientLimit::new(1));
        let store = Self { writer, waiting_for_writer, readers, lock: Arc::new(Mutex::new(Some(lock))) };
        if let Err(error) = MIGRATOR.run(&store.writer).await {
            store.close().await;
            return Err(format!("cannot bring the database {name} up to date: {error}"));
        }
        Ok(store)
    }

    /// Finds what [`Self::open`] would refuse, except that a gateway may be using the file. Creates no database.
    pub async fn check(path: &Path) -> Result<(), String> {
        let contents = inspect(path)?;
        let real =
            path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(|error| cannot_open(path, &error))?;
        // The lock and the write-ahead log go beside the database.
        tempfile::tempfile_in(real.parent().unwrap_or(&real)).map_err(|error| cannot_open(path, &error))?;
        if real.exists() {
            File::options().append(true).open(&real).map_err(|error| cannot_open(path, &error))?;
        }
        if contents == Contents::Ours { refuse_newer(path).await } else { Ok(()) }
    }

    /// As [`Self::clouds`], for a database that a gateway may be using. It is neither created nor migrated.
    pub async fn peek_at_clouds(path: &Path, now: DateTime<Utc>) -> Result<Vec<StoredCloud>, String> {
        if inspect(path)? == Contents::Nothing {
            return Ok(Vec::new());
        }
        let read = async {
            let mut connection = options(path).read_only(true).connect().await?;
            let clouds = clouds::read_all(&mut connection, now).await?;
            connection.close().await?;
            Ok::<_, StoreError>(clouds)
        };
        read.await.map_err(|error| format!("cannot read the database {}: {error}", path.display()))
    }

    /// Copies the database at `source`, which a gateway may be using, to the new file `target`.
    pub async fn backup(source: &Path, target: &Path) -> Result<(), String> {
        if inspect(source)? == Contents::Nothing {
            return Err(format!("there is no database at {}; name it with --database or --config", source.display()));
        }
        let cannot_write = |error: &dyn std::fmt::Display| format!("cannot write {}: {error}", target.display());
        let exists = || format!("{} already exists; choose a new name", target.display());
        if target.exists() {
            return Err(exists());
        }
        // Renamed when whole, so that an interrupted backup never looks like a good one.
        let absolute = std::path::absolute(target).map_err(|error| cannot_write(&error))?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let partial = tempfile::NamedTempFile::new_in(folder).map_err(|error| cannot_write(&error))?;
        let partial_name = partial.path().to_str().ok_or_else(|| cannot_write(&"the path is not UTF-8"))?;
        let copy = async {
            let mut connection = options(source).read_only(true).connect().await?;
            sqlx::query("VACUUM INTO ?").bind(partial_name).execute(&mut connection).await?;
            connection.close().await
        };
        copy.await.map_err(|error| format!("cannot copy {} to {}: {error}", source.display(), target.display()))?;
        partial.as_file().sync_all().map_err(|error| cannot_write(&error))?;
        partial.persist_noclobber(target).map_err(|failure| match failure.error.kind() {
            ErrorKind::AlreadyExists => exists(),
            _ => cannot_write(&failure.error),
        })?;
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(|error| cannot_write(&error))
    }
}

fn cannot_open(path: &Path, cause: &dyn std::fmt::Display) -> String {
    let name = path.display();
    format!("cannot open the database {name}: {cause}; `database` must be in a folder that can be written to")
}

async fn refuse_newer(path: &Path) -> Result<(), String> {
    let found = schema_version(path).await.map_err(|error| cannot_open(path, &error))?;
    let known = MIGRATOR.iter().map(|migration| migration.version).max().unwrap_or_default();
    if found > known {
        return Err(format!(
            "the database {} was written by a newer version of fleetgate (schema {found}; this one knows {known}); \
             run that version, or restore a backup made before the upgrade",
            path.display()
        ));
    }
    Ok(())
}

fn options(path: &Path) -> SqliteConnectOptions {
    // Absolute, so that SQLite takes no name for a URI or for `:memory:`.
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    SqliteConnectOptions::new().filename(path).busy_timeout(WAIT_TIMEOUT).disable_statement_logging()
}

/// Reads the header without SQLite, which writes beside, and sometimes into, whatever it opens.
fn inspect(path: &Path) -> Result<Contents, String> {
    let mut header = Vec::new();
    match File::open(path).and_then(|file| file.take(100).read_to_end(&mut header)) {
        Ok(0) => Ok(Contents::Nothing),
        Ok(_) if header.starts_with(b"SQLite format 3\0") && header.get(68..72) == Some(&APPLICATION_ID) => {
            Ok(Contents::Ours)
        }
        Ok(_) => Err(format!("{} is not a fleetgate database; set `database` to another file", path.display())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Contents::Nothing),
        Err(error) => Err(format!("cannot read the database {}: {error}", path.display())),
    }
}

/// Locks a file beside the database, where links lead. The system frees it when the process ends, however it ends.
fn lock(path: &Path) -> Result<File, TryLockError> {
    let open = |path: &Path| File::options().append(true).create(true).mode(0o600).open(path);
    let mut beside = open(path).and_then(|_| path.canonicalize()).map_err(TryLockError::Error)?.into_os_string();
    beside.push(".lock");
    let file = open(beside.as_ref()).map_err(TryLockError::Error)?;
    file.try_lock()?;
    Ok(file)
}

/// Done before the write-ahead log is turned on, so that the mark is in the file itself from its first byte.
async fn mark_as_ours(path: &Path) -> Result<(), sqlx::Error> {
    let id = i32::from_be_bytes(APPLICATION_ID).to_string();
    options(path).pragma("application_id", id).connect().await?.close().await
}

async fn schema_version(path: &Path) -> Result<i64, sqlx::Error> {
    // A crash during the very first start can leave a rollback journal, which only a writer may clear.
    let mut journal = path.as_os_str().to_owned();
    journal.push("-journal");
    let mut connection = options(path).read_only(!Path::new(&journal).exists()).connect().await?;
    let tables = "SELECT count(*) FROM sqlite_schema WHERE name = '_sqlx_migrations'";
    let version = match sqlx::query_scalar(tables).fetch_one(&mut connection).await? {
        0i64 => 0,
        _ => {
            let latest = "SELECT coalesce(max(version), 0) FROM _sqlx_migrations";
            sqlx::query_scalar(latest).fetch_one(&mut connection).await?
        }
    };
    connection.close().await?;
    Ok(version)
}
