//! A PostgreSQL database, which any number of replicas share.
//!
//! One that is not ours or is too new is refused before anything is written to it.

mod fence;
mod lease;

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use arc_swap::{ArcSwap, ArcSwapOption};
use sqlx::migrate::Migrator;
use sqlx::{Connection, PgConnection};
use tokio::time::Instant;

pub use self::fence::Commit;
use self::fence::{Fence, NOT_ACTIVE};
pub use self::lease::{Lease, Replica, Roster};
use super::postgres_pool::{Pool, PooledConnection, Server, within};
use super::{READERS, StoreError, WAIT_TIMEOUT};
use crate::config::{PostgresUrl, ReplicaSettings};
use crate::flow::Term;

static MIGRATOR: Migrator = sqlx::migrate!("migrations/postgres");

/// A command reads and writes files between its statements.
const IDLE_LIMIT_OF_COMMANDS: Duration = Duration::from_secs(60);

pub struct Postgres {
    server: Arc<Server>,
    readers: Arc<Pool>,
    writer: Arc<Pool>,
    /// Apart, so that no load on the others can cost the lease.
    heartbeats: Arc<Pool>,
    /// Of a replica's latest term. A command has none.
    fence: ArcSwapOption<Fence>,
    /// As the latest heartbeat found. While it is not, nothing else waits for the database.
    is_reachable: AtomicBool,
    /// The one that it was opened on.
    schema: Option<String>,
}

/// What the schema that the URL leads to holds.
struct Contents {
    /// None if nothing in the user's `search_path` exists.
    schema: Option<String>,
    is_ours: bool,
    may_create: bool,
}

impl Postgres {
    /// With `replica`, it writes only in a term. Without, only while no replica is running.
    pub async fn open(url: &PostgresUrl, replica: Option<ReplicaSettings>) -> anyhow::Result<Self> {
        let mut this = Self::new(url, replica.map_or(IDLE_LIMIT_OF_COMMANDS, |replica| replica.lease));
        let contents = this.inspect().await?;
        contents.require_usable(url)?;
        this.schema = contents.schema;
        let migrate = async {
            let mut connection = this.server.connect().await?;
            // Another replica may be migrating.
            sqlx::raw_sql("SET lock_timeout = 0").execute(&mut connection).await?;
            MIGRATOR.run_direct(None, &mut connection, false).await?;
            connection.close().await
        };
        migrate.await.map_err(|error| anyhow!("cannot bring the database {url} up to date: {error}"))?;
        if replica.is_some() {
            let never_begun = Fence::new(Term::new(0, Instant::now()), 0);
            never_begun.term.end();
            this.fence.store(Some(never_begun));
        }
        Ok(this)
    }

    pub async fn view(url: &PostgresUrl) -> anyhow::Result<Option<Self>> {
        let this = Self::new(url, IDLE_LIMIT_OF_COMMANDS);
        Ok(this.inspect().await?.is_ours.then_some(this))
    }

    pub async fn check(url: &PostgresUrl) -> anyhow::Result<()> {
        Self::new(url, IDLE_LIMIT_OF_COMMANDS).inspect().await?.require_usable(url)
    }

    fn new(url: &PostgresUrl, idle_limit: Duration) -> Self {
        let server = Arc::new(Server { url: ArcSwap::from_pointee(url.clone()), idle_limit });
        Self {
            readers: Pool::new(&server, READERS),
            writer: Pool::new(&server, 1),
            heartbeats: Pool::new(&server, 1),
            server,
            fence: ArcSwapOption::empty(),
            is_reachable: true.into(),
            schema: None,
        }
    }

    async fn inspect(&self) -> anyhow::Result<Contents> {
        let url = self.server.url.load_full();
        for file in url.files() {
            File::open(&file).with_context(|| format!("cannot read {file}, which the database's URL names"))?;
        }
        let cannot_open = |error| anyhow!("cannot open the database {url}: {error}; check `database` and the server");
        let mut connection = self.server.connect().await.map_err(cannot_open)?;
        let facts = within(WAIT_TIMEOUT, Facts::read(&mut connection)).await.map_err(cannot_open)?;
        let _ = connection.close().await;

        let is_ours =
            ["leases", "fences", "idempotency_keys"].iter().all(|ours| facts.tables.contains(&(*ours).into()));
        ensure!(
            is_ours || facts.tables.iter().all(|table| table == "_sqlx_migrations"),
            "{url} is not a fleetgate database, and is not empty; give the gateway a database or a schema of its own"
        );
        super::refuse_newer(&url, facts.version, &MIGRATOR)?;
        ensure!(facts.encoding == "UTF8", "the database {url} has the encoding {}; create it as UTF8", facts.encoding);
        Ok(Contents { schema: facts.schema, is_ours, may_create: facts.may_create })
    }

    /// By default each user looks first in the schema of its own name, so a new one may not find this state.
    pub async fn sign_in_with(&self, url: &PostgresUrl) -> anyhow::Result<()> {
        let contents = Self::new(url, IDLE_LIMIT_OF_COMMANDS).inspect().await?;
        contents.require_usable(url)?;
        ensure!(
            contents.schema == self.schema,
            "{url} leads to another schema; give the new user the same `search_path`"
        );
        self.server.url.store(Arc::new(url.clone()));
        Ok(())
    }

    pub fn term(&self) -> Option<Arc<Term>> {
        self.fence().map(|fence| fence.term.clone())
    }

    pub async fn reader(&self) -> Result<PooledConnection, StoreError> {
        self.require_reachable()?;
        // A key that such a commit used up would be replayed, though memory lacks its change.
        if self.fence().is_some_and(|fence| fence.is_in_doubt()) {
            return Err(StoreError::Unavailable("a commit is in doubt until the database answers"));
        }
        Ok(self.readers.acquire().await?)
    }

    pub async fn begin(&self) -> Result<(PooledConnection, Commit), StoreError> {
        self.require_reachable()?;
        // Taken before the wait, so that work of one term never commits in the next.
        let fence = self.fence();
        if fence.as_ref().is_some_and(|fence| !fence.term.is_valid()) {
            return Err(NOT_ACTIVE);
        }
        let mut connection = self.writer.acquire().await?;
        let commit = match fence {
            Some(fence) => fence.begin(&mut connection).await?,
            None => fence::begin_alone(&mut connection).await?,
        };
        Ok((connection, commit))
    }

    pub async fn close(&self) {
        tokio::join!(self.readers.close(), self.writer.close(), self.heartbeats.close());
    }

    fn fence(&self) -> Option<Arc<Fence>> {
        self.fence.load_full()
    }

    fn require_reachable(&self) -> Result<(), StoreError> {
        let is_reachable = self.is_reachable.load(Ordering::Relaxed);
        is_reachable.then_some(()).ok_or(StoreError::Unavailable("PostgreSQL cannot be reached"))
    }
}

impl Contents {
    fn require_usable(&self, url: &PostgresUrl) -> anyhow::Result<()> {
        ensure!(self.schema.is_some(), "no schema in the `search_path` of {url} exists and is open to its user");
        let advice = "make the user the owner of the database, or of a schema in its `search_path`";
        ensure!(self.may_create, "the user may not create tables in the database {url}; {advice}");
        Ok(())
    }
}

struct Facts {
    schema: Option<String>,
    tables: Vec<String>,
    encoding: String,
    may_create: bool,
    version: i64,
}

impl Facts {
    async fn read(connection: &mut PgConnection) -> Result<Self, sqlx::Error> {
        let facts = "SELECT current_schema()::text, \
             array(SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()), \
             current_setting('server_encoding'), coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)";
        let (schema, tables, encoding, may_create): (_, Vec<String>, _, _) =
            sqlx::query_as(facts).fetch_one(&mut *connection).await?;
        let mut version = 0;
        if tables.iter().any(|table| table == "_sqlx_migrations") {
            let latest = "SELECT coalesce(max(version), 0) FROM _sqlx_migrations";
            version = sqlx::query_scalar(latest).fetch_one(connection).await?;
        }
        Ok(Self { schema, tables, encoding, may_create, version })
    }
}
