//! All SQL. A method that returns `Ok` has its change on disk.

mod clouds;
mod file;
mod freezes;
mod idempotency;
pub mod node_classes;
mod node_groups;
mod operations;
mod proxied_writes;
mod read_times;
pub mod reservations;
mod templates;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{Sqlite, SqlitePool, Transaction};

pub use self::node_groups::GroupRecord;
pub use self::read_times::{ReadTimes, RecordKind};
pub use self::templates::{PartId, TemplatePart};
use crate::flow::client_limit::ClientLimit;

/// How long anything waits for a connection or a lock.
const WAIT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Store {
    /// One connection, so that writers queue here in order and never meet inside SQLite.
    writer: SqlitePool,
    waiting_for_writer: Arc<ClientLimit>,
    readers: SqlitePool,
    /// Keeps other gateways off the file until it is closed.
    lock: Arc<Mutex<Option<File>>>,
}

/// No variant has a `source`: its message holds the cause, which a chain would print again.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Database(sqlx::Error),
    #[error("a stored record cannot be read: {0}")]
    Record(serde_json::Error),
    #[error("this idempotency key was used for a different request")]
    KeyReused,
    #[error("this client has used too many idempotency keys in the last 24 hours; try again later")]
    TooManyKeys,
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

impl Store {
    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
        // Closing is not enough: a child process that is starting holds a copy of the descriptor.
        if let Some(lock) = self.lock.lock().take() {
            let _ = lock.unlock();
        }
    }

    /// Every other writer waits for this transaction, so await nothing but SQL while holding it.
    async fn begin(&self) -> Result<Transaction<'static, Sqlite>, StoreError> {
        Ok(self.writer.begin_with("BEGIN IMMEDIATE").await?)
    }

    /// As [`Self::begin`], for writes that a client can send in floods. Each client queues only one
    /// write at a time for the connection, so other clients and freezes never wait behind a flood.
    async fn begin_for(&self, client: &str) -> Result<Transaction<'static, Sqlite>, StoreError> {
        let begun = tokio::time::timeout(WAIT_TIMEOUT, self.waiting_for_writer.run(client, self.begin()));
        begun.await.map_err(|_| sqlx::Error::PoolTimedOut)?
    }
}

fn to_json(record: &impl Serialize) -> Result<String, StoreError> {
    Ok(serde_json::to_string(record)?)
}

fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, StoreError> {
    Ok(serde_json::from_str(json)?)
}
