//! Opens, checks and copies a SQLite file.
//!
//! A file that is not ours, is too new or is in use is refused before anything is written to it.

use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{anyhow, bail};
use parking_lot::Mutex;
use sqlx::migrate::Migrator;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection, SqlitePool};

use super::{READERS, WAIT_TIMEOUT};

static MIGRATOR: Migrator = sqlx::migrate!("migrations/sqlite");

/// In SQLite's header, at byte 68.
const APPLICATION_ID: [u8; 4] = *b"FLGT";

pub struct Sqlite {
    pub writer: SqlitePool,
    pub readers: SqlitePool,
    /// Keeps other gateways off the file until it is closed.
    lock: Mutex<Option<File>>,
}

#[derive(PartialEq)]
enum Contents {
    Nothing,
    Ours,
}

impl Sqlite {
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

        let durable = options(path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("journal_size_limit", "16777216");
        // Never closed while serving: a full disk might not let it open again.
        let writer = pool(1).idle_timeout(None).max_lifetime(None).connect_with(durable).await;
        let writer = writer.map_err(|error| cannot_open(path, &error))?;
        let sqlite = Self { writer, readers: readers(path), lock: Mutex::new(Some(lock)) };
        if let Err(error) = MIGRATOR.run(&sqlite.writer).await {
            sqlite.close().await;
            bail!("cannot bring the database {name} up to date: {error}");
        }
        Ok(sqlite)
    }

    pub fn view(path: &Path) -> anyhow::Result<Option<Self>> {
        let read_only = || Self { writer: readers(path), readers: readers(path), lock: Mutex::default() };
        Ok((inspect(path)? == Contents::Ours).then(read_only))
    }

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

    /// `target` must be missing or empty. The copy holds no sessions.
    pub async fn copy_to(&self, target: &Path) -> Result<(), sqlx::Error> {
        let name = target.to_str().ok_or_else(|| std::io::Error::other("the path is not UTF-8"))?;
        sqlx::query("VACUUM INTO $1").bind(name).execute(&self.readers).await?;
        let mut copy = options(target).connect().await?;
        if has_table(&mut copy, "sessions").await? {
            sqlx::raw_sql("PRAGMA secure_delete = on; DELETE FROM sessions").execute(&mut copy).await?;
        }
        copy.close().await
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
        // Closing is not enough: a child process that is starting holds a copy of the descriptor.
        if let Some(lock) = self.lock.lock().take() {
            let _ = lock.unlock();
        }
    }
}

fn pool(size: u32) -> SqlitePoolOptions {
    SqlitePoolOptions::new().max_connections(size).acquire_timeout(WAIT_TIMEOUT)
}

fn readers(path: &Path) -> SqlitePool {
    // With sqlx's own buffer of 50 rows, its thread and the reader take turns all through a long result.
    pool(READERS).connect_lazy_with(options(path).read_only(true).row_buffer_size(1024))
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
    super::refuse_newer(path.display(), found, &MIGRATOR)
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
    let mut version = 0;
    if has_table(&mut connection, "_sqlx_migrations").await? {
        let latest = "SELECT coalesce(max(version), 0) FROM _sqlx_migrations";
        version = sqlx::query_scalar(latest).fetch_one(&mut connection).await?;
    }
    connection.close().await?;
    Ok(version)
}

async fn has_table(connection: &mut SqliteConnection, name: &str) -> Result<bool, sqlx::Error> {
    let exists = "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = $1)";
    sqlx::query_scalar(exists).bind(name).fetch_one(connection).await
}
