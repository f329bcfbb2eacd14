//! The ways to open a database. Each error names the database and the fix.

use std::sync::Arc;

use anyhow::anyhow;
use chrono::{DateTime, Utc};

use super::{Engine, Lease, Postgres, Sqlite, Store};
use crate::config::{Database, ReplicaSettings};
use crate::model::stored_cloud::StoredCloud;

impl Store {
    /// For a gateway. Creates the tables if need be, and brings them up to date.
    ///
    /// On PostgreSQL it refuses writes until the lease has been taken.
    pub async fn open(database: &Database, replica: ReplicaSettings) -> anyhow::Result<(Self, Option<Lease>)> {
        let Database::Postgres(url) = database else { return Ok((Self::open_alone(database).await?, None)) };
        let postgres = Arc::new(Postgres::open(url, Some(replica)).await?);
        Ok((Self::new(Engine::Postgres(postgres.clone())), Some(Lease::new(postgres, replica))))
    }

    /// As [`Self::open`], for a command that changes the database. It cannot write while a gateway is running.
    pub async fn open_alone(database: &Database) -> anyhow::Result<Self> {
        Ok(Self::new(match database {
            Database::Sqlite(path) => Engine::Sqlite(Sqlite::open(path).await?.into()),
            Database::Postgres(url) => Engine::Postgres(Postgres::open(url, None).await?.into()),
        }))
    }

    /// For reading a database that a gateway may be using. It is neither created nor migrated.
    /// `None` if it has no tables yet.
    pub(super) async fn view(database: &Database) -> anyhow::Result<Option<Self>> {
        let engine = match database {
            Database::Sqlite(path) => Sqlite::view(path)?.map(|sqlite| Engine::Sqlite(sqlite.into())),
            Database::Postgres(url) => Postgres::view(url).await?.map(|postgres| Engine::Postgres(postgres.into())),
        };
        Ok(engine.map(Self::new))
    }

    /// Finds what [`Self::open`] would refuse, except that a gateway may be using the database.
    /// Creates nothing.
    pub async fn check(database: &Database) -> anyhow::Result<()> {
        match database {
            Database::Sqlite(path) => Sqlite::check(path).await,
            Database::Postgres(url) => Postgres::check(url).await,
        }
    }

    /// As [`Self::clouds`], for a database that a gateway may be using.
    pub async fn peek_at_clouds(database: &Database, now: DateTime<Utc>) -> anyhow::Result<Vec<StoredCloud>> {
        let Some(store) = Self::view(database).await? else { return Ok(Vec::new()) };
        let clouds = store.clouds(now).await;
        store.close().await;
        clouds.map_err(|error| anyhow!("cannot read the database {database}: {error}"))
    }

    /// Later connections sign in as `database` says, if that works. It must be the same place.
    pub async fn sign_in_with(&self, database: &Database) -> anyhow::Result<()> {
        match (&self.engine, database) {
            (Engine::Postgres(postgres), Database::Postgres(url)) => postgres.sign_in_with(url).await,
            _ => Ok(()),
        }
    }
}
