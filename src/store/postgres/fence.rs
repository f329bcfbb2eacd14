//! Keeps the database to one writer, and that writer's memory equal to the database.
//!
//! Every transaction begins by counting itself in the row of `fences`, under its term's epoch. So:
//!
//! - Once the lease has been taken again, an earlier term can commit nothing.
//! - After a commit whose reply was lost, the count tells whether it happened.
//! - If the count is not what the writer expects, the database holds a change that its memory does
//!   not, or has lost one in a failover. The term then ends, and the next one loads everything again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use crate::flow::Term;
use crate::store::StoreError;
use crate::store::postgres_pool::PooledConnection;

pub const NOT_ACTIVE: StoreError = StoreError::Unavailable("this replica does not hold the lease now");

pub struct Fence {
    pub term: Arc<Term>,
    /// Those that the gateway knows of. Only the holder of the writing connection changes it.
    commits: AtomicI64,
    /// Whether there may be one more.
    is_in_doubt: AtomicBool,
}

/// What ends a transaction. A command that runs alone has no fence.
pub struct Commit(Option<Arc<Fence>>);

impl Fence {
    pub fn new(term: Term, commits: i64) -> Arc<Self> {
        Arc::new(Self { term: term.into(), commits: commits.into(), is_in_doubt: false.into() })
    }

    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt.load(Ordering::SeqCst) && !self.term.has_ended()
    }

    pub async fn begin(self: Arc<Self>, connection: &mut PooledConnection) -> Result<Commit, StoreError> {
        if !self.term.is_valid() {
            return Err(NOT_ACTIVE);
        }
        connection.is_in_transaction = true;
        let epoch = self.term.epoch;
        let count = format!(
            "BEGIN; UPDATE fences SET commits = commits + 1 WHERE scope = 'gateway' AND epoch = {epoch} \
             RETURNING commits - 1"
        );
        let stored = connection.send(count).await?;
        let known = self.commits.load(Ordering::SeqCst);
        if stored != Some(known) {
            if let Some(stored) = stored {
                tracing::warn!(stored, known, "the database's count of commits differs, so its state is loaded again");
            }
            self.term.end();
            return Err(NOT_ACTIVE);
        }
        self.is_in_doubt.store(false, Ordering::SeqCst);
        Ok(Commit(Some(self)))
    }

    async fn commit(&self, connection: &mut PooledConnection) -> Result<(), StoreError> {
        let known = self.commits.load(Ordering::SeqCst);
        if let Err(cause) = connection.send("COMMIT").await {
            self.is_in_doubt.store(true, Ordering::SeqCst);
            let Ok(Some(stored)) = self.stored_commits(connection).await else {
                return Err(StoreError::CommitInDoubt(cause));
            };
            self.is_in_doubt.store(false, Ordering::SeqCst);
            if stored != known + 1 {
                return Err(cause.into());
            }
        }
        connection.is_in_transaction = false;
        self.commits.store(known + 1, Ordering::SeqCst);
        Ok(())
    }

    /// The row's lock makes it wait until the lost transaction has ended, one way or the other.
    async fn stored_commits(&self, connection: &mut PooledConnection) -> Result<Option<i64>, sqlx::Error> {
        connection.reconnect().await?;
        let epoch = self.term.epoch;
        connection
            .send(format!("SELECT commits FROM fences WHERE scope = 'gateway' AND epoch = {epoch} FOR SHARE"))
            .await
    }
}

/// For a command. No replica can take the lease until it ends, and one that was paused can no longer write.
pub async fn begin_alone(connection: &mut PooledConnection) -> Result<Commit, StoreError> {
    connection.is_in_transaction = true;
    let take = "BEGIN; WITH taken AS (UPDATE leases SET epoch = epoch + 1, holder = NULL \
         WHERE expires_at <= now() AND NOT EXISTS (SELECT FROM replicas WHERE expires_at > now()) RETURNING *) \
         UPDATE fences SET epoch = taken.epoch FROM taken WHERE fences.scope = taken.scope RETURNING fences.epoch";
    let in_use = "a gateway is using it; stop every replica, and after a crash wait for its lease to pass";
    connection.send(take).await?.map(|_| Commit(None)).ok_or(StoreError::Unavailable(in_use))
}

impl Commit {
    pub async fn run(self, mut connection: PooledConnection) -> Result<(), StoreError> {
        let Some(fence) = self.0 else {
            connection.send("COMMIT").await.map_err(StoreError::CommitInDoubt)?;
            connection.is_in_transaction = false;
            return Ok(());
        };
        // In a task, so that it is counted even if its caller is dropped.
        let committing = tokio::spawn(async move { fence.commit(&mut connection).await });
        committing.await.unwrap_or(Err(StoreError::CommitInDoubt(sqlx::Error::WorkerCrashed)))
    }
}
