//! Opens, checks and copies the database file.
//!
//! A file that is not ours, is too new or is in use is refused before anything is written to it.

use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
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
    /// Creates the file if need be, and brings its schema up to date.
    /// The error names the file and the fix.
    pub async fn open(path: &Path) -> anyhow::Result<Self> {
        let name = path.display();
        // Inspected before the lock too, so that no lock file is left beside a foreign file.
        inspect(path)?;
        let lock = lock(path).map_err(|error| match error {
            TryLockError::WouldBlock => {
                anyhow!("another gateway is using the database {name}; stop it, or give this one its own `database`")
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
            bail!("cannot bring the database {name} up to date: {error}");
        }
        Ok(store)
    }

    /// Finds what [`Self::open`] would refuse, except that a gateway may be using the file.
    /// Creates no database.
    pub async fn check(path: &Path) -> anyhow::Result<()> {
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

    /// As [`Self::clouds`], for a database that a gateway may be using.
    /// It is neither created nor migrated.
    pub async fn peek_at_clouds(path: &Path, now: DateTime<Utc>) -> anyhow::Result<Vec<StoredCloud>> {
        if inspect(path)? == Contents::Nothing {
            return Ok(Vec::new());
        }
        let read = async {
            let mut connection = options(path).read_only(true).connect().await?;
            let clouds = clouds::read(&mut connection, None, now).await?;
            connection.close().await?;
            Ok::<_, StoreError>(clouds)
        };
        read.await.map_err(|error| cannot_read(path, &error))
    }

    /// Copies the database at `source`, which a gateway may be using, to the new file `target`.
    pub async fn backup(source: &Path, target: &Path) -> anyhow::Result<()> {
        if inspect(source)? == Contents::Nothing {
            bail!("there is no database at {}; name it with --database or --config", source.display());
        }
        let cannot_write = || format!("cannot write {}", target.display());
        let exists = || anyhow!("{} already exists; choose a new name", target.display());
        ensure!(!target.exists(), exists());
        // Renamed when complete, so that an interrupted backup never looks like a good one.
        let absolute = std::path::absolute(target).with_context(cannot_write)?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let partial = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
        let partial_name = partial.path().to_str().context("the path is not UTF-8").with_context(cannot_write)?;
        let copy = async {
            let mut connection = options(source).read_only(true).connect().await?;
            sqlx::query("VACUUM INTO ?").bind(partial_name).execute(&mut connection).await?;
            connection.close().await
        };
        copy.await.map_err(|error| anyhow!("cannot copy {} to {}: {error}", source.display(), target.display()))?;
        partial.as_file().sync_all().with_context(cannot_write)?;
        match partial.persist_noclobber(target).map_err(|failure| failure.error) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(exists()),
            renamed => renamed.with_context(cannot_write)?,
        };
        File::open(folder).and_then(|folder| folder.sync_all()).with_context(cannot_write)
    }
}

fn cannot_open(path: &Path, cause: &dyn std::fmt::Display) -> anyhow::Error {
    let name = path.display();
    anyhow!("cannot open the database {name}: {cause}; `database` must be in a folder that can be written to")
}

fn cannot_read(path: &Path, cause: &dyn std::fmt::Display) -> anyhow::Error {
    anyhow!("cannot read the database {}: {cause}", path.display())
}

async fn refuse_newer(path: &Path) -> anyhow::Result<()> {
    let found = schema_version(path).await.map_err(|error| cannot_open(path, &error))?;
    let known = MIGRATOR.iter().map(|migration| migration.version).max().unwrap_or_default();
    ensure!(
        found <= known,
        "the database {} was written by a newer version of fleetgate (schema {found}; this one knows {known}); \
             run that version, or restore a backup made before the upgrade",
        path.display()
    );
    Ok(())
}

fn options(path: &Path) -> SqliteConnectOptions {
    // Absolute, so that SQLite takes no name for a URI or for `:memory:`.
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    SqliteConnectOptions::new().filename(path).busy_timeout(WAIT_TIMEOUT).disable_statement_logging()
}

/// Reads the header without SQLite, which writes beside, and sometimes into, whatever it opens.
fn inspect(path: &Path) -> anyhow::Result<Contents> {
    let mut header = Vec::new();
    match File::open(path).and_then(|file| file.take(100).read_to_end(&mut header)) {
        Ok(0) => Ok(Contents::Nothing),
        Ok(_) if header.starts_with(b"SQLite format 3\0") && header.get(68..72) == Some(&APPLICATION_ID) => {
            Ok(Contents::Ours)
        }
        Ok(_) => bail!("{} is not a fleetgate database; set `database` to another file", path.display()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Contents::Nothing),
        Err(error) => Err(cannot_read(path, &error)),
    }
}

/// Locks a file beside the database, after following links. The system frees the lock when the
/// process ends, even in a crash.
fn lock(path: &Path) -> Result<File, TryLockError> {
    let open = |path: &Path| File::options().append(true).create(true).mode(0o600).open(path);
    let mut beside = open(path).and_then(|_| path.canonicalize()).map_err(TryLockError::Error)?.into_os_string();
    beside.push(".lock");
    let file = open(beside.as_ref()).map_err(TryLockError::Error)?;
    file.try_lock()?;
    Ok(file)
}

/// Done before the write-ahead log is turned on, so that the mark is in the file's own header.
async fn mark_as_ours(path: &Path) -> Result<(), sqlx::Error> {
    let id = i32::from_be_bytes(APPLICATION_ID).to_string();
    options(path).pragma("application_id", id).connect().await?.close().await
}

async fn schema_version(path: &Path) -> Result<i64, sqlx::Error> {
    // A crash during the first start can leave a rollback journal, which only a writer may clear.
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
