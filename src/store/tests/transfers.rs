use super::records::{assert_filled, fill, session};
use super::{TestDatabase, at_hour, count};
use crate::store::Store;
use crate::store::sql::query;

on_both_engines!(a_backup_restores_whole_on_either_engine, a_database_that_holds_anything_is_not_restored_into);

async fn a_backup_restores_whole_on_either_engine(database: &TestDatabase) {
    let store = database.open().await;
    fill(&store, 1).await;
    fill(&store, 2).await;
    store.save_sessions(&[session("s", 0)], &[]).await.unwrap();
    // More than one insert takes, and with ids that sort in another order than they came in.
    let many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000) \
         INSERT INTO operations (id, client, state, created_at, operation) SELECT 'op-' || i, 'blue', '', $1, $2 FROM n";
    store.write(query(many).bind(at_hour(0)).bind("x".repeat(1000))).await.unwrap();
    let order = async |store: &Store| -> Vec<String> {
        query("SELECT id FROM operations ORDER BY sequence").column(&mut store.reader().await.unwrap()).await.unwrap()
    };

    let file = database.folder.path().join("backup.db");
    Store::backup(&database.database, &file).await.unwrap();
    let before = std::fs::read(&file).unwrap();
    assert!(!before.windows(16).any(|bytes| bytes == session("s", 0).token.0));
    for target in [TestDatabase::sqlite(), TestDatabase::postgres().await] {
        assert_eq!(Store::restore(&file, &target.database).await.unwrap(), 3033);
        let restored = target.open().await;
        assert_filled(&restored, "prod").await;
        assert_eq!(order(&restored).await, order(&store).await);
        assert_eq!(count(&restored, "idempotency_key_counts WHERE keys = 2").await, 1);
        fill(&restored, 3).await;
    }
    assert!(std::fs::read(&file).unwrap() == before, "the backup was changed");
}

async fn a_database_that_holds_anything_is_not_restored_into(database: &TestDatabase) {
    let source = TestDatabase::sqlite();
    fill(&source.open().await, 1).await;
    let file = source.folder.path().join("backup.db");
    Store::backup(&source.database, &file).await.unwrap();
    let store = database.open().await;
    store.write(query("INSERT INTO resource_limits VALUES ('other', '{}')")).await.unwrap();
    store.close().await;

    let refusal = format!("{:#}", Store::restore(&file, &database.database).await.unwrap_err());
    assert!(refusal.contains("it is not empty"), "{refusal}");
    assert_eq!(count(&database.open().await, "operations").await, 0);
}
