//! The lease and the fence, which only PostgreSQL has.

use std::time::Duration;

use super::postgres::{LostCommit, Postgres};
use super::{count, freeze, operation};
use crate::config::ReplicaSettings;
use crate::store::sql::query;
use crate::store::{Lease, Replica, Store, StoreError};

struct Contender {
    store: Store,
    lease: Lease,
    own: Replica,
}

impl Contender {
    /// Its lease passes only when a test says so.
    async fn new(id: &str, url: &str) -> Self {
        let settings = ReplicaSettings { lease: Duration::from_secs(3600), ..Default::default() };
        let (store, lease) = Store::open(&url.parse().unwrap(), settings).await.unwrap();
        let own = Replica {
            id: id.to_owned(),
            host: None,
            address: ([127, 0, 0, 1], 1).into(),
            version: String::new(),
            started_at: Default::default(),
            open_role: None,
            settings: Default::default(),
        };
        Self { store, lease: lease.unwrap(), own }
    }

    async fn try_to_take(&self) -> bool {
        self.lease.heartbeat(&self.own, true).await.unwrap();
        self.lease.term().is_some()
    }

    async fn write(&self) -> Result<(), StoreError> {
        self.store.add_freeze(&freeze("prod", "doomed"), &operation("blue", "prod"), None).await
    }
}

#[tokio::test]
async fn of_replicas_that_start_together_one_takes_the_lease_and_only_it_writes() {
    let server = Postgres::start().await;
    let url = server.url();
    let all = futures::future::join_all(["a", "b", "c", "d"].map(|id| Contender::new(id, &url))).await;
    let taken = futures::future::join_all(all.iter().map(Contender::try_to_take)).await;
    assert_eq!(taken.iter().filter(|taken| **taken).count(), 1);
    for (contender, taken) in all.iter().zip(taken) {
        assert_eq!(contender.write().await.is_ok(), taken);
    }
}

#[tokio::test]
async fn a_replica_that_has_not_heard_of_its_successor_can_commit_nothing() {
    let server = Postgres::start().await;
    let [old, new] = [Contender::new("old", &server.url()).await, Contender::new("new", &server.url()).await];
    assert!(old.try_to_take().await && !new.try_to_take().await);
    let mut open = old.store.begin().await.unwrap();
    query("INSERT INTO resource_limits VALUES ('prod', '{}')").execute(&mut open).await.unwrap();
    server.run("UPDATE leases SET expires_at = now()").await;

    let commit_once_it_waits = async {
        while count(&old.store, "pg_locks WHERE NOT granted").await == 0 {}
        open.commit().await.unwrap();
    };
    assert!(tokio::join!(new.try_to_take(), commit_once_it_waits).0);
    assert_eq!(count(&new.store, "resource_limits").await, 1, "the successor loads what was committed before it");

    assert!(old.store.is_writer());
    assert!(matches!(old.write().await, Err(StoreError::Unavailable(_))));
    assert!(!old.store.is_writer() && !old.try_to_take().await);
    new.write().await.unwrap();
    assert_eq!(count(&new.store, "freezes").await, 1);
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_is_answered_as_it_turned_out() {
    let server = Postgres::start().await;
    let wire = server.wire().await;
    let active = Contender::new("a", &wire.url).await;
    assert!(active.try_to_take().await);
    for (reaches_server, stored) in [(false, 0), (true, 1)] {
        wire.lose(LostCommit { after: "doomed", reaches_server, then_refuse: false });
        assert_eq!(active.write().await.is_ok(), reaches_server);
        assert_eq!(count(&active.store, "freezes").await, stored);
    }
    active.write().await.unwrap();
}

#[tokio::test]
async fn a_commit_that_stays_in_doubt_ends_the_term_only_if_it_happened() {
    let server = Postgres::start().await;
    let wire = server.wire().await;
    let active = Contender::new("a", &wire.url).await;
    assert!(active.try_to_take().await);
    for reaches_server in [false, true] {
        wire.lose(LostCommit { after: "doomed", reaches_server, then_refuse: true });
        assert!(matches!(active.write().await, Err(StoreError::CommitInDoubt(_))));
        wire.mend();
        assert!(matches!(active.store.freezes().await, Err(StoreError::Unavailable(_))));
        active.lease.settle_commit().await;
        assert_eq!(active.lease.term().is_none(), reaches_server);
        assert_eq!(active.store.freezes().await.unwrap().len(), usize::from(reaches_server));
    }
    assert!(active.try_to_take().await, "it may follow itself at once");
}

#[tokio::test]
async fn a_database_that_has_lost_a_commit_ends_the_term() {
    let server = Postgres::start().await;
    let active = Contender::new("a", &server.url()).await;
    assert!(active.try_to_take().await);
    active.write().await.unwrap();
    server.run("DELETE FROM freezes; UPDATE fences SET commits = commits - 1").await;
    assert!(active.write().await.is_err() && active.lease.term().is_none());
}

#[tokio::test]
async fn a_command_writes_only_while_no_replica_runs() {
    let server = Postgres::start().await;
    let active = Contender::new("a", &server.url()).await;
    let command = Store::open_alone(&server.url().parse().unwrap()).await.unwrap();
    assert!(active.try_to_take().await);
    let refusal = command.rename_cloud("old", "new").await.unwrap_err().to_string();
    assert!(refusal.contains("stop every replica"), "{refusal}");

    server.run("UPDATE leases SET expires_at = now(); UPDATE replicas SET expires_at = now()").await;
    command.rename_cloud("old", "new").await.unwrap();
    assert!(active.write().await.is_err(), "a replica that was only paused knows nothing of the change");
}

#[tokio::test]
async fn a_database_that_is_foreign_or_newer_is_refused_unchanged() {
    let server = Postgres::start().await;
    let open = async || Store::open_alone(&server.url().parse().unwrap()).await.err().map(|error| error.to_string());
    server.run("CREATE TABLE orders (id int)").await;
    assert!(open().await.unwrap().contains("is not a fleetgate database"));
    server.run("DROP TABLE orders; CREATE TABLE _sqlx_migrations (); DROP TABLE _sqlx_migrations").await;
    assert_eq!(open().await, None);
    server.run("UPDATE _sqlx_migrations SET version = version + 9000").await;
    assert!(open().await.unwrap().contains("written by a newer version"));
}
