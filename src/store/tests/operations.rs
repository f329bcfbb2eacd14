use futures::future::join_all;

use super::{TestDatabase, at_hour, count, finished, freeze, key, operation};
use crate::model::operation::{
    NodeOutcome, NodeResult, Operation, OperationFilter, OperationKind, OperationState, OwnGroups, Visibility,
};
use crate::store::sql::query;
use crate::store::{OperationSelection, StoreError};

on_both_engines!(
    a_flood_of_writes_holds_back_neither_another_client_nor_a_freeze,
    pages_hold_exactly_the_operations_that_may_be_read_one_by_one,
    operations_are_selected_by_time_and_by_instance,
    a_key_is_used_up_once_until_it_expires_or_its_write_is_rejected,
    what_is_old_is_deleted_unless_it_is_in_doubt,
    a_client_past_its_limits_loses_its_oldest_operations_and_gets_no_new_key,
);

async fn a_flood_of_writes_holds_back_neither_another_client_nor_a_freeze(database: &TestDatabase) {
    let store = database.open().await;
    let write = async |client| store.save_write(&finished(operation(client, "prod")), None, None).await.unwrap();
    let freezing = Operation { kind: OperationKind::Freeze, ..operation("greedy", "prod") };
    let freeze = async { store.add_freeze(&freeze("prod", "x"), &freezing, None).await.unwrap() };
    let busy = store.begin().await.unwrap();
    let flood = join_all((0..20).map(|_| write("greedy")));
    futures::join!(flood, write("modest"), freeze, async { drop(busy) });

    let saved = store.operations(&Visibility::default(), &OperationFilter::default(), None, 100).await.unwrap();
    let first: Vec<_> = saved.iter().rev().take(3).map(|it| (it.client.as_str(), it.kind)).collect();
    assert!(first.contains(&("modest", OperationKind::Increase)), "{first:?}");
    assert!(first.contains(&("greedy", OperationKind::Freeze)), "{first:?}");
}

async fn pages_hold_exactly_the_operations_that_may_be_read_one_by_one(database: &TestDatabase) {
    let store = database.open().await;
    let mut newest_first = Vec::new();
    for client in ["blue", "green"] {
        for cloud in [Some("prod"), None, Some("test"), Some("hidden")] {
            for group in [Some("a"), None, Some("b"), Some("c")] {
                let (cloud, node_group) = (cloud.map(str::to_owned), group.map(str::to_owned));
                let operation = Operation { cloud, node_group, ..operation(client, "") };
                newest_first.insert(0, operation.clone());
                store.save_write(&finished(operation), None, None).await.unwrap();
            }
        }
    }
    let by_cloud = [("prod", "a"), ("test", "b")].map(|(cloud, id)| (cloud.to_owned(), [id.to_owned()].into()));
    let visibility = Visibility {
        clouds: Some(vec!["prod".to_owned(), "test".to_owned()]),
        groups: Some(OwnGroups { client: "blue".to_owned(), by_cloud: by_cloud.into() }),
    };
    let filter = OperationFilter::default();
    let mut listed: Vec<Operation> = Vec::new();
    loop {
        let before = listed.last().map(|last| last.id.as_str());
        let page = store.operations(&visibility, &filter, before, 3).await.unwrap();
        let is_last = page.len() < 3;
        listed.extend(page);
        if is_last {
            break;
        }
    }
    newest_first.retain(|operation| visibility.shows_operation(operation));
    assert_eq!(listed, newest_first);
    // Twelve are its own, three concern no one group, and four concern its groups.
    assert_eq!(listed.len(), 19);

    for (group, found) in [("a", 1), ("a\0", 0)] {
        let (client, cloud) = (Some("green".into()), Some("prod".into()));
        let filter = OperationFilter { node_group: Some(group.into()), client, cloud, ..Default::default() };
        assert_eq!(store.operations(&visibility, &filter, None, 9).await.unwrap().len(), found);
    }
}

async fn operations_are_selected_by_time_and_by_instance(database: &TestDatabase) {
    let store = database.open().await;
    for (hour, cloud, ids) in [(1, "prod", ["i-1", "i-2"]), (2, "prod", ["i-12", "i-2"]), (3, "hidden", ["i-1", "i-2"])]
    {
        let nodes = ids.map(|id| NodeResult { id: id.to_owned(), outcome: NodeOutcome::Removed }).into();
        let summary = r#"{"id":"i-3","outcome":"removed"}"#.to_owned();
        let removal = Operation { created_at: at_hour(hour), nodes, summary, ..operation("blue", cloud) };
        store.save_write(&finished(removal), None, None).await.unwrap();
    }
    let own_groups = OwnGroups { client: "blue".to_owned(), by_cloud: Default::default() };
    let filter = OperationFilter::default();
    for groups in [None, Some(own_groups)] {
        let visibility = Visibility { clouds: Some(vec!["prod".to_owned()]), groups };
        for (since, until, instance, hours) in [
            (Some(2), None, None, &[2][..]),
            (None, Some(1), None, &[1]),
            (Some(1), Some(3), Some("i-2"), &[2, 1]),
            (None, None, Some("i-1"), &[1]),
            (None, None, Some("i-3"), &[]),
            (None, None, Some("i-%"), &[]),
        ] {
            let [since, until] = [since, until].map(|hour| hour.map(at_hour));
            let selection = OperationSelection { filter: &filter, groups: &[], since, until, instance };
            let found = store.operations(&visibility, selection, None, 9).await.unwrap();
            let times = Vec::from_iter(found.iter().map(|operation| operation.created_at));
            assert_eq!(times, Vec::from_iter(hours.iter().copied().map(at_hour)), "{since:?} {until:?} {instance:?}");
        }
    }
}

async fn a_key_is_used_up_once_until_it_expires_or_its_write_is_rejected(database: &TestDatabase) {
    let store = database.open().await;
    let [first, second, mut third] = [(); 3].map(|()| finished(operation("blue", "prod")));
    store.save_write(&first, Some(&key("k", "grow", 0)), None).await.unwrap();
    assert_eq!(store.recall(Some(&key("k", "grow", 23))).await.unwrap(), Some(first.operation.id));
    assert!(matches!(store.recall::<String>(Some(&key("k", "shrink", 23))).await, Err(StoreError::KeyReused)));
    let raced = store.save_write(&second, Some(&key("k", "grow", 23)), None).await;
    assert!(matches!(raced, Err(StoreError::KeyReused)));
    assert_eq!(store.operation(&second.operation.id).await.unwrap(), None);

    let later = key("k", "shrink", 24);
    assert_eq!(store.recall::<String>(Some(&later)).await.unwrap(), None);
    store.save_write(&third, Some(&later), None).await.unwrap();
    assert_eq!(count(&store, "idempotency_key_counts WHERE keys = 1").await, 1);
    third.operation.state = OperationState::Rejected;
    store.save_write(&third, None, None).await.unwrap();
    assert_eq!(store.recall::<String>(Some(&later)).await.unwrap(), None);
    assert_eq!(count(&store, "idempotency_key_counts WHERE keys = 0").await, 1);
}

async fn what_is_old_is_deleted_unless_it_is_in_doubt(database: &TestDatabase) {
    let store = database.open().await;
    let mut ids = Vec::new();
    for tracking in [None, Some(r#"{"doubt":null}"#), Some(r#"{"doubt":{}}"#), Some("damaged")] {
        let write = finished(operation("blue", "prod"));
        store.save_write(&write, Some(&key(&write.operation.id, "", 0)), None).await.unwrap();
        let track = query("UPDATE operations SET tracking = $1 WHERE id = $2");
        store.write(track.bind(tracking).bind(&write.operation.id)).await.unwrap();
        ids.push(write.operation.id);
    }
    store.prune(at_hour(23)).await.unwrap();
    assert_eq!([count(&store, "operations").await, count(&store, "idempotency_keys").await], [4, 4]);
    store.prune(at_hour(30 * 24)).await.unwrap();
    let kept = join_all(ids.iter().map(async |id| store.operation(id).await.unwrap().is_some())).await;
    assert_eq!((kept, count(&store, "idempotency_keys").await), (vec![false, false, true, true], 0));
}

async fn a_client_past_its_limits_loses_its_oldest_operations_and_gets_no_new_key(database: &TestDatabase) {
    let store = database.open().await;
    let numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100002)";
    for rows in [
        "operations (id, client, state, created_at, operation) SELECT 'op-' || i, 'blue', 'applied', $1, '' FROM n",
        "proxied_writes (id, cloud, client, action, created_at, state, instances) \
         SELECT 'op-' || i, 'prod', 'blue', '', $1, '', '' FROM n",
    ] {
        store.write(query(format!("{numbers} INSERT INTO {rows}")).bind(at_hour(0))).await.unwrap();
    }
    store.prune(at_hour(1)).await.unwrap();
    for table in ["operations", "proxied_writes"] {
        let oldest = count(&store, &format!("{table} WHERE id IN ('op-1', 'op-2')")).await;
        assert_eq!((count(&store, table).await, oldest), (100_000, 0));
    }

    store.write(query("INSERT INTO idempotency_key_counts VALUES ('blue', 999999)")).await.unwrap();
    let write =
        async |name| store.save_write(&finished(operation("blue", "prod")), Some(&key(name, "", 0)), None).await;
    write("last").await.unwrap();
    assert!(matches!(write("one more").await, Err(StoreError::TooManyKeys)));
}
