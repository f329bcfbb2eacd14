use serde_json::json;

use super::{TestDatabase, at_hour, count};
use crate::model::instance::Records;
use crate::model::instance::change::{Change, ChangeFilter, ChangeKind, ChangePosition};
use crate::model::instance::tests::{id, record};
use crate::model::instance::xml::PackedXml;
use crate::store::sql::query;
use crate::store::{ChangePage, InventoryHeader, InventoryWrite, Store};

on_both_engines!(
    a_page_goes_on_from_the_last_change_also_among_those_of_one_time,
    pruning_deletes_the_oldest_changes_with_their_addresses,
    more_rows_than_one_statement_takes_are_all_moved
);

/// With every field. This is the stored form, so it must stay readable.
fn fields() -> serde_json::Value {
    let (text, list) = (json!({ "old": null, "new": "nul \0 ⚠️" }), json!({ "old": ["a"], "new": ["a", "b"] }));
    json!({
        "state": text, "instance_type": text, "image_id": text, "instance_profile": text, "tags": { "team": text },
        "addresses": { "old": [], "new": ["10.0.0.1"] }, "network_interfaces": list, "security_groups": list, "volumes": list,
    })
}

fn change(instance: usize, hour: i64) -> Change {
    let (after, before, fields) = (at_hour(hour - 1), at_hour(hour), serde_json::from_value(fields()).unwrap());
    Change {
        cloud: "prod".into(),
        instance: id(instance).to_string(),
        kind: ChangeKind::Changed,
        after,
        before,
        fields,
    }
}

async fn changes(store: &Store, cloud: &str) -> Vec<Change> {
    let page = ChangePage { cloud, filter: &ChangeFilter::default(), instances: None, after: None, limit: 10 };
    store.changes(page).await.unwrap()
}

/// Each version replaces one record, adds one, and deletes the one that the last version added.
pub async fn fill(store: &Store, version: u32) {
    let (hour, added) = (i64::from(version), 10 + version as usize);
    let present = |number| (id(number), Some(record(&Records::new(1), number, &[("version", &hour.to_string())])));
    let records = [present(1), present(added), (id(added - 1), None)].into();
    let write = InventoryWrite { records, dictionaries: Vec::new(), changes: vec![change(1, hour)] };
    // The second time is a repeat after a reply that was lost.
    for _ in 0..2 {
        store.save_instances("prod", &write).await.unwrap();
    }
    let header =
        InventoryHeader { crawled_at: at_hour(hour), outdated: Some(vec![id(1)]), saved_at: at_hour(hour + 1) };
    store.save_inventory_header("prod", &header).await.unwrap();
    store.set_history_complete_since("prod", Some(at_hour(0))).await.unwrap();
}

pub async fn assert_filled(store: &Store, cloud: &str) {
    let header = store.inventory_header(cloud).await.unwrap().unwrap();
    assert_eq!((header.crawled_at, header.outdated, header.saved_at), (at_hour(2), Some(vec![id(1)]), at_hour(3)));
    let stored = store.inventory_page(cloud, "", 10).await.unwrap().into_iter().map(|(_, frame)| {
        let record =
            Records::new(1).restore(PackedXml::from_frame(frame.into(), &[]), &mut Default::default()).unwrap();
        (record.id, record.details().tags["version"].clone())
    });
    assert_eq!(Vec::from_iter(stored), [(id(1), "2".into()), (id(12), "2".into())]);
    let changes = changes(store, cloud).await;
    assert_eq!(
        Vec::from_iter(changes.iter().map(|it| (it.before, json!(it.fields)))),
        [2, 1].map(|hour| (at_hour(hour), fields()))
    );
    assert_eq!(store.address_moves(cloud, "10.0.0.1".parse().unwrap(), 10).await.unwrap().len(), 2);
    assert_eq!(store.history_complete_since(cloud).await.unwrap(), Some(at_hour(0)));
}

async fn pruning_deletes_the_oldest_changes_with_their_addresses(database: &TestDatabase) {
    let store = database.open().await;
    let many = (0..2500).map(|instance| change(instance, 1)).chain([change(1, 2), change(2, 2), change(1, 3)]);
    for (cloud, changes) in [("prod", many.collect()), ("other", vec![change(1, 1)])] {
        store.save_instances(cloud, &InventoryWrite { changes, ..Default::default() }).await.unwrap();
        store.set_history_complete_since(cloud, Some(at_hour(0))).await.unwrap();
    }
    for (expired, most, kept, since) in [(0, 2503, 2503, 0), (0, 4, 4, 1), (2, 4, 1, 2), (0, 0, 0, 3)] {
        store.prune_changes("prod", at_hour(expired), most).await.unwrap();
        assert_eq!([count(&store, "instance_changes").await, count(&store, "address_moves").await], [kept + 1; 2]);
        assert_eq!(store.history_complete_since("prod").await.unwrap(), Some(at_hour(since)));
    }
    assert_eq!(changes(&store, "other").await.len(), 1);
}

async fn a_page_goes_on_from_the_last_change_also_among_those_of_one_time(database: &TestDatabase) {
    let store = database.open().await;
    let changes = vec![change(1, 1), change(1, 2), change(2, 2), change(3, 2), change(1, 3)];
    store.save_instances("b", &InventoryWrite { changes, ..Default::default() }).await.unwrap();
    for (last_cloud, following) in [("a", 4), ("b", 2), ("c", 1)] {
        let last = ChangePosition { before: at_hour(2), cloud: last_cloud.into(), instance: id(2) };
        let page =
            ChangePage { cloud: "b", filter: &ChangeFilter::default(), instances: None, after: Some(&last), limit: 10 };
        assert_eq!(store.changes(page).await.unwrap().len(), following, "{last_cloud}");
    }
}

async fn more_rows_than_one_statement_takes_are_all_moved(database: &TestDatabase) {
    let store = database.open().await;
    let many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50001) \
         INSERT INTO inventory_instances SELECT 'prod', 'i-' || i, $1 FROM n";
    store.write(query(many).bind(&b"x"[..])).await.unwrap();
    store.rename_cloud("prod", "main").await.unwrap();
    assert_eq!(count(&store, "inventory_instances WHERE cloud = 'main'").await, 50_001);
    store.forget_cloud("main", at_hour(0)).await.unwrap();
    assert_eq!(count(&store, "inventory_instances").await, 0);
}
