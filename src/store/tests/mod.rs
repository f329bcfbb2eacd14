//! The store's promises. Those outside `leases` hold on both engines.

#[path = "../../../tests/common/postgres.rs"]
mod postgres;

/// Runs each test once on each engine.
macro_rules! on_both_engines {
    ($($test:ident),* $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                super::$test(&super::super::TestDatabase::sqlite()).await;
            }
        )*}
        mod postgres {$(
            #[tokio::test]
            async fn $test() {
                super::$test(&super::super::TestDatabase::postgres().await).await;
            }
        )*}
    };
}

mod inventories;
mod leases;
mod operations;
mod records;
mod transfers;

use chrono::{DateTime, TimeDelta, Utc};

use self::postgres::Postgres;
use super::Store;
use super::sql::query;
use crate::config::Database;
use crate::fingerprint::Fingerprint;
use crate::model::operation::{Freeze, IdempotencyKey, Operation, OperationKind, Tracking, WriteRecord};

struct TestDatabase {
    database: Database,
    folder: tempfile::TempDir,
    _server: Option<Postgres>,
}

impl TestDatabase {
    fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { database: Database::Sqlite(folder.path().join("test.db")), folder, _server: None }
    }

    async fn postgres() -> Self {
        let server = Postgres::start().await;
        Self { database: server.url().parse().unwrap(), _server: Some(server), ..Self::sqlite() }
    }

    async fn open(&self) -> Store {
        Store::open_alone(&self.database).await.unwrap()
    }
}

fn at_hour(hour: i64) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::hours(500_000 + hour)
}

fn key(name: &str, request: &str, hour: i64) -> IdempotencyKey {
    IdempotencyKey::new("blue", name.as_bytes(), Fingerprint::of(request.as_bytes()), at_hour(hour)).unwrap()
}

fn operation(client: &str, cloud: &str) -> Operation {
    let operation = Operation::new(OperationKind::Increase, client, String::new(), at_hour(0));
    Operation { cloud: Some(cloud.to_owned()), ..operation }
}

fn finished(operation: Operation) -> WriteRecord {
    WriteRecord { operation, tracking: Tracking::default() }
}

fn freeze(cloud: &str, reason: &str) -> Freeze {
    let (cloud, client) = (Some(cloud.to_owned()), "blue".to_owned());
    Freeze { id: Freeze::new_id(), cloud, node_group: None, reason: reason.into(), client, created_at: at_hour(0) }
}

async fn count(store: &Store, rows: &str) -> i64 {
    query(format!("SELECT count(*) FROM {rows}")).value(&mut store.reader().await.unwrap()).await.unwrap().unwrap()
}
