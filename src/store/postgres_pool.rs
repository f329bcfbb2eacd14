//! Connections to PostgreSQL, of which none can hang.
//!
//! A connection whose statement fails, times out or is abandoned is closed at once, and the server
//! undoes its transaction. The driver's own pool would wait for it, however long the network is cut.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::PostgresUrl;
use crate::store::WAIT_TIMEOUT;

/// For an idle connection to show that it still works.
const PING_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Server {
    pub url: ArcSwap<PostgresUrl>,
    /// The server then ends a transaction, so that a paused gateway holds no lock for long.
    pub idle_limit: Duration,
}

pub struct Pool {
    server: Arc<Server>,
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<PgConnection>>,
}

pub struct PooledConnection {
    pool: Arc<Pool>,
    /// Absent only if it is broken.
    raw: Option<PgConnection>,
    is_broken: bool,
    pub is_in_transaction: bool,
    _permit: OwnedSemaphorePermit,
}

impl Server {
    /// Read again each time, so that certificates that were replaced on disk are used.
    pub fn options(&self) -> Result<PgConnectOptions, sqlx::Error> {
        let options = PgConnectOptions::from_url(self.url.load().with_secrets())?.disable_statement_logging();
        Ok(if options.get_application_name().is_some() { options } else { options.application_name("fleetgate") })
    }

    pub async fn connect(&self) -> Result<PgConnection, sqlx::Error> {
        // A plan that was made while a table was empty would scan all of it once it has grown. And
        // the server does not notice that a connection has been closed while it waits for a lock.
        let settings = format!(
            "SET idle_in_transaction_session_timeout = {}; SET lock_timeout = {}; \
             SET plan_cache_mode = force_custom_plan; SET jit = off; \
             SET default_transaction_isolation = 'read committed'; \
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
            self.idle_limit.as_millis(),
            WAIT_TIMEOUT.as_millis()
        );
        let connect = async {
            let mut connection = self.options()?.connect().await?;
            sqlx::raw_sql(AssertSqlSafe(settings)).execute(&mut connection).await?;
            Ok(connection)
        };
        within(WAIT_TIMEOUT, Box::pin(connect)).await
    }
}

impl Pool {
    pub fn new(server: &Arc<Server>, size: u32) -> Arc<Self> {
        Arc::new(Self { server: server.clone(), permits: Semaphore::new(size as usize).into(), idle: Mutex::default() })
    }

    pub async fn acquire(self: &Arc<Self>) -> Result<PooledConnection, sqlx::Error> {
        let permit = tokio::time::timeout(WAIT_TIMEOUT, self.permits.clone().acquire_owned()).await;
        let permit = permit.map_err(|_| sqlx::Error::PoolTimedOut)?.map_err(|_| sqlx::Error::PoolClosed)?;
        let mut idle = self.idle.lock().pop();
        if let Some(connection) = &mut idle
            && within(PING_TIMEOUT, connection.ping()).await.is_err()
        {
            idle = None;
            self.idle.lock().clear();
        }
        let raw = Some(match idle {
            Some(connection) => connection,
            None => self.server.connect().await?,
        });
        Ok(PooledConnection { pool: self.clone(), raw, is_broken: false, is_in_transaction: false, _permit: permit })
    }

    pub async fn close(&self) {
        self.permits.close();
        let idle = std::mem::take(&mut *self.idle.lock());
        for connection in idle {
            let _ = within(PING_TIMEOUT, connection.close()).await;
        }
    }
}

impl PooledConnection {
    pub async fn run<T>(
        &mut self,
        statement: impl FnOnce(&mut PgConnection) -> BoxFuture<'_, Result<T, sqlx::Error>>,
    ) -> Result<T, sqlx::Error> {
        // After an error the server answers `COMMIT` by rolling back, and reports no error.
        if std::mem::replace(&mut self.is_broken, true) {
            return Err(std::io::Error::other("an earlier statement on this connection failed").into());
        }
        let result = within(WAIT_TIMEOUT, statement(self.without_timeout())).await;
        self.is_broken = result.is_err();
        result
    }

    /// Sends statements without parameters, all at once. Returns the first column of their first row.
    pub async fn send(&mut self, sql: impl Into<String>) -> Result<Option<i64>, sqlx::Error> {
        let statements = sqlx::raw_sql(AssertSqlSafe(sql.into()));
        let rows = self.run(|raw| Box::pin(statements.fetch_all(raw))).await?;
        rows.first().map(|row| sqlx::Row::try_get(row, 0)).transpose()
    }

    /// Every later read sees the database as it is now.
    pub async fn begin_snapshot(&mut self) -> Result<(), sqlx::Error> {
        self.is_in_transaction = true;
        self.send("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await.map(drop)
    }

    /// Closes it, which ends whatever it had begun, and opens another in its place in the pool.
    pub async fn reconnect(&mut self) -> Result<(), sqlx::Error> {
        self.is_broken = true;
        self.raw = None;
        self.raw = Some(self.pool.server.connect().await?);
        self.is_broken = false;
        self.is_in_transaction = false;
        Ok(())
    }

    pub fn without_timeout(&mut self) -> &mut PgConnection {
        self.raw.as_mut().expect("a connection that is not broken is open")
    }
}

impl Drop for PooledConnection {
    fn drop(&mut self) {
        if !self.is_broken && !self.is_in_transaction {
            self.pool.idle.lock().extend(self.raw.take());
        }
    }
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, sqlx::Error>>) -> Result<T, sqlx::Error> {
    let late = || std::io::Error::new(std::io::ErrorKind::TimedOut, format!("no reply in {limit:?}")).into();
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(late()))
}
