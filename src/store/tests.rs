use futures::future::join_all;

use super::Store;
use crate::clock::Clock;
use crate::model::operation::{Freeze, Operation, OperationFilter, OperationKind, Tracking, Visibility, WriteRecord};

#[tokio::test]
async fn a_flood_of_writes_holds_back_neither_another_client_nor_a_freeze() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("test.db")).await.unwrap();
    let now = Clock::default().now();
    let operation = |kind, client| Operation::new(kind, client, String::new(), now);
    let write = async |client| {
        let write =
            WriteRecord { operation: operation(OperationKind::Increase, client), tracking: Tracking::default() };
        store.save_write(&write, None, None).await.unwrap();
    };
    let freeze = async {
        let client = "greedy".to_owned();
        let freeze =
            Freeze { id: Freeze::new_id(), cloud: None, node_group: None, reason: "x".into(), client, created_at: now };
        store.add_freeze(&freeze, &operation(OperationKind::Freeze, "greedy"), None).await.unwrap();
    };
    let busy = store.begin().await.unwrap();
    let flood = join_all((0..20).map(|_| write("greedy")));
    futures::join!(flood, write("modest"), freeze, async { drop(busy) });

    let saved = store.operations(&Visibility::default(), &OperationFilter::default(), None, 100).await.unwrap();
    let first: Vec<_> = saved.iter().rev().take(3).map(|it| (it.client.as_str(), it.kind)).collect();
    assert!(first.contains(&("modest", OperationKind::Increase)), "{first:?}");
    assert!(first.contains(&("greedy", OperationKind::Freeze)), "{first:?}");
}
