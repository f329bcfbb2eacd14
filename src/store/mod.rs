//! All SQL, on SQLite or PostgreSQL. A method that returns `Ok` has its change on disk.

mod audit;
mod changes;
mod clouds;
mod freezes;
mod idempotency;
mod inventory;
pub mod node_classes;
mod node_groups;
mod open;
mod operations;
mod postgres;
mod postgres_pool;
mod proxied_writes;
mod read_times;
pub mod reservations;
mod sessions;
mod sql;
mod sqlite;
mod templates;
#[cfg(test)]
mod tests;
mod transfer;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::migrate::Migrator;
use tokio::time::Instant;

pub use self::changes::ChangePage;
pub use self::inventory::{InventoryHeader, InventoryWrite};
pub use self::node_groups::GroupRecord;
pub use self::operations::OperationSelection;
use self::operations::SavedOperations;
use self::postgres::{Commit, Postgres};
pub use self::postgres::{Lease, Replica, Roster};
pub use self::read_times::{ReadTimes, RecordKind};
pub use self::sessions::SessionRecord;
use self::sql::{Connection, Query};
use self::sqlite::Sqlite;
pub use self::templates::{PartId, TemplatePart};
use crate::flow::Term;
use crate::flow::client_limit::ClientLimit;

/// How long anything waits for a connection, a lock or a reply.
const WAIT_TIMEOUT: Duration = Duration::from_secs(10);
const READERS: u32 = 4;
/// Rows deleted in one transaction, so that writes never wait long for a clean-up.
const DELETE_BATCH: u32 = 1000;
/// No client has this name.
const BACKGROUND: &str = "";

/// Each engine has one connection for writing, so that writers queue here in order and never meet in the database.
#[derive(Clone)]
pub struct Store {
    engine: Engine,
    waiting_for_writer: Arc<ClientLimit>,
    saved_operations: SavedOperations,
}

#[derive(Clone)]
enum Engine {
    Sqlite(Arc<Sqlite>),
    Postgres(Arc<Postgres>),
}

/// No variant has a `source`: its message holds the cause, which a chain would print again.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Database(sqlx::Error),
    /// Nothing was sent to the database.
    #[error("{0}")]
    Unavailable(&'static str),
    /// Alone among these, it may have taken effect.
    #[error("the database did not confirm a commit: {0}")]
    CommitInDoubt(sqlx::Error),
    #[error("a stored record cannot be read: {0}")]
    Record(serde_json::Error),
    #[error("this idempotency key was used for a different request")]
    KeyReused,
    #[error("this client has used too many idempotency keys in the last 24 hours; try again later")]
    TooManyKeys,
}

impl StoreError {
    /// Whether PostgreSQL is up, and refuses this user or password.
    pub fn is_sign_in_refused(&self) -> bool {
        let Self::Database(sqlx::Error::Database(refusal)) = self else { return false };
        // A pooler has no code of its own for it.
        refusal.code().is_some_and(|code| code.starts_with("28")) || refusal.message().contains("authentication failed")
    }

    /// For a write that changes nothing that its caller can see, whether or not it was committed.
    pub fn without_doubt(self) -> Self {
        match self {
            Self::CommitInDoubt(cause) => Self::Database(cause),
            other => other,
        }
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Record(error)
    }
}

/// Dropping it undoes everything.
struct Transaction {
    connection: Connection,
    /// Present on PostgreSQL.
    commit: Option<Commit>,
}

impl Store {
    fn new(engine: Engine) -> Self {
        Self { engine, waiting_for_writer: Arc::new(ClientLimit::new(1)), saved_operations: SavedOperations::default() }
    }

    pub async fn close(&self) {
        match &self.engine {
            Engine::Sqlite(sqlite) => sqlite.close().await,
            Engine::Postgres(postgres) => postgres.close().await,
        }
    }

    /// The latest term of a replica, which may have ended. `None` where no other gateway can share the database.
    pub fn term(&self) -> Option<Arc<Term>> {
        match &self.engine {
            Engine::Sqlite(_) => None,
            Engine::Postgres(postgres) => postgres.term(),
        }
    }

    /// Whether this gateway may change the state now. A standby may not.
    pub fn is_writer(&self) -> bool {
        self.term().is_none_or(|term| term.is_valid())
    }

    /// The drivers' futures are boxed, here and below, since they are large and every caller's would hold them.
    async fn reader(&self) -> Result<Connection, StoreError> {
        Ok(match &self.engine {
            Engine::Sqlite(sqlite) => Connection::Sqlite(Box::pin(sqlite.readers.acquire()).await?),
            Engine::Postgres(postgres) => Connection::Postgres(Box::pin(postgres.reader()).await?),
        })
    }

    /// Every other writer waits for this transaction, so await nothing but SQL while holding it.
    async fn begin(&self) -> Result<Transaction, StoreError> {
        Ok(match &self.engine {
            Engine::Sqlite(sqlite) => {
                let begun = Box::pin(sqlite.writer.begin_with("BEGIN IMMEDIATE")).await?;
                Transaction { connection: Connection::SqliteTransaction(begun), commit: None }
            }
            Engine::Postgres(postgres) => {
                let (begun, commit) = Box::pin(postgres.begin()).await?;
                Transaction { connection: Connection::Postgres(begun), commit: Some(commit) }
            }
        })
    }

    /// As [`Self::begin`], for writes that a client can send in floods. Each client queues only one
    /// write at a time for the connection, so other clients and freezes never wait behind a flood.
    async fn begin_for(&self, client: &str) -> Result<Transaction, StoreError> {
        let begun = tokio::time::timeout(WAIT_TIMEOUT, self.waiting_for_writer.run(client, self.begin()));
        begun.await.map_err(|_| sqlx::Error::PoolTimedOut)?
    }

    /// In a transaction of its own. Returns how many rows it changed.
    async fn write(&self, statement: Query) -> Result<u64, StoreError> {
        let mut transaction = self.begin().await?;
        let changed = statement.execute(&mut transaction).await?;
        transaction.commit().await?;
        Ok(changed)
    }

    /// For work that can wait. It takes its turn as one client would, and then rests for as long as it
    /// held the connection. Returns how many rows its transaction changed.
    async fn write_in_background(&self, statements: Vec<Query>) -> Result<u64, StoreError> {
        let write = async {
            let mut transaction = self.begin().await?;
            let began = Instant::now();
            let mut changed = 0;
            for statement in statements {
                changed += statement.execute(&mut transaction).await?;
            }
            transaction.commit().await?;
            tokio::time::sleep(began.elapsed()).await;
            Ok(changed)
        };
        self.waiting_for_writer.run(BACKGROUND, write).await
    }

    /// The statement's last parameter, left unbound, is its `LIMIT`.
    async fn delete_in_batches(&self, delete: Query) -> Result<(), StoreError> {
        while self.write_in_background(vec![delete.clone().bind(DELETE_BATCH)]).await? >= u64::from(DELETE_BATCH) {}
        Ok(())
    }
}

impl Transaction {
    async fn commit(self) -> Result<(), StoreError> {
        match (self.connection, self.commit) {
            (Connection::SqliteTransaction(begun), _) => Ok(begun.commit().await?),
            (Connection::Postgres(begun), Some(commit)) => commit.run(begun).await,
            _ => Err(StoreError::Unavailable("no transaction was begun")),
        }
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

fn to_json(record: &impl Serialize) -> Result<String, StoreError> {
    Ok(serde_json::to_string(record)?)
}

fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, StoreError> {
    Ok(serde_json::from_str(json)?)
}

fn refuse_newer(database: impl std::fmt::Display, found: i64, migrator: &Migrator) -> anyhow::Result<()> {
    let known = migrator.iter().map(|migration| migration.version).max().unwrap_or_default();
    ensure!(
        found <= known,
        "the database {database} was written by a newer version of fleetgate (schema {found}; this one knows {known}); \
             run that version, or restore a backup made before the upgrade"
    );
    Ok(())
}
