use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{TestDatabase, at_hour, count, finished, freeze, inventories, key, operation};
use crate::fingerprint::Fingerprint;
use crate::model::ec2::ProxiedWrite;
use crate::model::image::{ClassName, ClassSpec, NodeClass};
use crate::model::instance;
use crate::model::node_group::Bounds;
use crate::model::operation::{Operation, WriteRecord};
use crate::model::reservation::{Change, LedgerRow, Receipt, ReservationId, ReservationListing};
use crate::model::stored_cloud::CloudIdentity;
use crate::store::node_classes::StoredClass;
use crate::store::{GroupRecord, PartId, ReadTimes, RecordKind, SessionRecord, Store, StoreError, TemplatePart};

on_both_engines!(
    every_kind_of_record_comes_back_as_it_was_last_saved,
    a_slow_save_of_a_group_does_not_replace_a_later_one,
    the_ledger_commits_its_changes_and_keys_together_or_not_at_all,
    a_cloud_is_renamed_carried_over_and_forgotten_as_a_whole,
    sessions_are_added_updated_and_ended,
);

/// What PostgreSQL's JSON types, or a careless statement, would refuse or change.
const AWKWARD: &str = "nul \0 quote \" ' \\u0000 \"cloud\":\"prod\" $1 ⚠️";

fn record<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

fn group(revision: i64) -> GroupRecord {
    let (cloud, id) = ("prod".to_owned(), "workers".to_owned());
    let (recent_writes, placeholders) = Default::default();
    GroupRecord { cloud, id, revision, discovered: revision > 1, read: None, recent_writes, placeholders }
}

fn claim(id: &str, remaining: u32) -> Change {
    let claim = json!({
        "id": id, "client": "blue", "count": 3, "remaining": remaining, "created_at": at_hour(0), "expires_at": at_hour(1)
    });
    Change::Claim(ReservationId::stored("cr-1".into()), record(claim))
}

/// Too long for a unique index of PostgreSQL, even compressed.
fn long_text() -> String {
    (0..400_u32).map(|number| hex::encode(Fingerprint::of(&number.to_le_bytes()))).collect()
}

fn listing(hour: i64) -> ReservationListing {
    let matching = json!({ "tags": {}, "owner_id": long_text(), "instance_match_criteria": null });
    record(json!({ "query": { "matching": matching }, "ids": ["cr-1"], "at": at_hour(hour) }))
}

/// Puts a row in every table that is kept by cloud. `version` changes what can be replaced.
pub async fn fill(store: &Store, version: u32) {
    let hour = i64::from(version);
    let of_group = || Operation { node_group: Some("workers".into()), ..operation("blue", "prod") };
    let identity =
        CloudIdentity { provider: "aws".into(), region: "us-east-1".into(), account: Some(hour.to_string()) };
    store.set_cloud_identity("prod", &identity).await.unwrap();
    store.add_freeze(&freeze("prod", AWKWARD), &of_group(), Some(&key(&hour.to_string(), "", 0))).await.unwrap();
    store.set_registration(Some(Bounds { min: None, max: Some(version) }), &of_group()).await.unwrap();
    store.set_resource_limits(&record(json!({ "nodes": { "max": version } })), &of_group()).await.unwrap();
    let step = json!({ "seen": 1, "from": 1, "to": 2, "owed": 0, "nodes": [], "stops": false });
    let tracking = record(json!({ "doubt": { "step": step, "shows_by": at_hour(1) } }));
    store.save_write(&WriteRecord { operation: of_group(), tracking }, None, Some(&group(hour))).await.unwrap();
    let mut proxied = ProxiedWrite::new("prod", "blue", "RunInstances", at_hour(hour));
    proxied.set_instances(&[instance::tests::id(1)], version > 1);
    store.save_proxied_write(&proxied).await.unwrap();
    inventories::fill(store, version).await;

    let class = NodeClass::new(ClassName::stored("web".into()), ClassSpec::default(), AWKWARD, at_hour(hour));
    store.put_node_classes("prod", &[Arc::new(class)], &[]).await.unwrap();
    let mut times = ReadTimes::default();
    times.add("web", at_hour(hour + 1));
    store.save_read_times("prod", RecordKind::NodeClass, &times).await.unwrap();
    let id = PartId { kind: "launch".into(), key: long_text() };
    let part = TemplatePart { id, value: hour.to_string(), observed_at: at_hour(hour) };
    store.save_template_parts("prod", &[part], &[]).await.unwrap();

    let reservation = json!({
        "id": "cr-1", "total": 10, "cloud_available": version, "state": "active", "instance_type": "m5.large",
        "zone": "us-east-1a", "owner_id": "1", "instance_match_criteria": "open", "reservation_type": "default",
        "interruptible": false, "launch_status": "launchable", "end_date": null, "tags": { "team": AWKWARD }
    });
    let report = json!({ "number": 1, "client": "blue", "received_at": at_hour(hour), "event": "unavailable" });
    let changes = [
        Change::Sync(record(json!({ "reservation": reservation, "at": at_hour(hour) }))),
        Change::Report(ReservationId::stored("cr-1".into()), record(report)),
        claim("claim-1", version),
    ];
    let mut ledger = store.write_ledger("prod", &[]).await.unwrap();
    ledger.record(&changes).await.unwrap();
    ledger.keep_listing(&listing(hour)).await.unwrap();
    ledger.commit().await.unwrap();
}

/// After [`fill`] with the versions 1 and 2.
pub async fn assert_filled(store: &Store, cloud: &str) {
    let stored = store.cloud(cloud, at_hour(0)).await.unwrap().unwrap();
    let held = "2 freezes, resource limits, 2 writes in doubt, 1 registration, 1 node class, 1 claim";
    assert_eq!((stored.contents().as_str(), stored.identity.unwrap().account.unwrap().as_str()), (held, "2"));
    let freezes = store.freezes().await.unwrap();
    assert!(freezes.iter().all(|it| it.reason == AWKWARD && it.cloud.as_deref() == Some(cloud)), "{freezes:?}");
    assert_eq!(
        store.recall(Some(&key("2", "", 0))).await.unwrap().map(|it: Value| it["id"].clone()),
        Some(json!(freezes[1].id))
    );
    assert_eq!(store.registrations(cloud).await.unwrap()[0].1.as_ref().unwrap().max, Some(2));
    assert_eq!(store.resource_limits(cloud).await.unwrap().unwrap().nodes.unwrap().max, Some(2));
    let writes = store.unfinished_writes(cloud).await.unwrap();
    assert_eq!(writes[1].1.as_ref().unwrap().operation.cloud.as_deref(), Some(cloud));
    assert!(store.groups(cloud).await.unwrap().0[0].discovered);
    for (hour, written) in [(1, None), (2, Some(vec![instance::tests::id(1)])), (3, Some(Vec::new()))] {
        assert_eq!(store.instances_written_since(cloud, at_hour(hour)).await.unwrap(), written);
    }
    inventories::assert_filled(store, cloud).await;

    let [StoredClass::Readable(class)] = &store.node_classes(cloud, at_hour(9)).await.unwrap()[..] else { panic!() };
    assert_eq!((class.created_by.as_str(), class.status.images_read_at), (AWKWARD, Some(at_hour(3))));
    let [part] = &store.template_parts(cloud).await.unwrap()[..] else { panic!() };
    assert_eq!((&part.id.key, part.value.as_str()), (&long_text(), "2"));
    let ledger = store.ledger(cloud).await.unwrap();
    let [
        LedgerRow::Readable(Change::Sync(synced)),
        LedgerRow::Readable(Change::Report(_, report)),
        LedgerRow::Readable(Change::Claim(_, claim)),
    ] = &ledger[..]
    else {
        panic!()
    };
    assert_eq!((synced.at, report.received_at, claim.remaining), (at_hour(2), at_hour(2), 2));
    assert_eq!(Vec::from_iter(store.reservation_listings(cloud).await.unwrap().iter().map(|it| it.at)), [at_hour(2)]);
}

async fn every_kind_of_record_comes_back_as_it_was_last_saved(database: &TestDatabase) {
    let store = database.open().await;
    fill(&store, 1).await;
    fill(&store, 2).await;
    store.close().await;
    assert_filled(&database.open().await, "prod").await;
}

async fn a_slow_save_of_a_group_does_not_replace_a_later_one(database: &TestDatabase) {
    let store = database.open().await;
    store.save_groups(&[group(5), group(1)]).await.unwrap();
    store.save_write(&finished(operation("blue", "prod")), None, Some(&group(4))).await.unwrap();
    store.forget_group("prod", "workers", 5).await.unwrap();
    assert_eq!(store.groups("prod").await.unwrap().0[0].revision, 5);
    store.forget_group("prod", "workers", 6).await.unwrap();
    assert_eq!(count(&store, "node_groups").await, 0);
}

async fn the_ledger_commits_its_changes_and_keys_together_or_not_at_all(database: &TestDatabase) {
    let store = database.open().await;
    let [first, other_request] = [key("k", "claim", 0), key("k", "release", 0)];
    let forget = Change::Forget(ReservationId::stored("cr-1".into()));
    for commits in [false, true] {
        let mut ledger = store.write_ledger("prod", &[&first, &other_request]).await.unwrap();
        assert!(ledger.recall(Some(&first)).unwrap().is_none());
        ledger.remember(Some(&first), &Receipt::Done).unwrap();
        assert!(ledger.recall(Some(&first)).unwrap().is_some());
        assert!(matches!(ledger.recall(Some(&other_request)), Err(StoreError::KeyReused)));
        ledger.record(&[claim("claim-1", 3), forget.clone(), claim("claim-2", 3), claim("claim-2", 1)]).await.unwrap();
        ledger.keep_listing(&listing(2)).await.unwrap();
        ledger.keep_listing(&listing(1)).await.unwrap();
        if commits {
            ledger.commit().await.unwrap();
        }
    }
    let [LedgerRow::Readable(Change::Claim(_, claim))] = &store.ledger("prod").await.unwrap()[..] else { panic!() };
    assert_eq!((claim.id.as_str(), claim.remaining), ("claim-2", 1));
    assert_eq!(store.reservation_listings("prod").await.unwrap()[0].at, at_hour(2));

    let mut ledger = store.write_ledger("prod", &[&first]).await.unwrap();
    assert!(ledger.recall(Some(&first)).unwrap().is_some());
    ledger.prune(at_hour(2), at_hour(3)).await.unwrap();
    ledger.commit().await.unwrap();
    assert_eq!([count(&store, "reservation_claims").await, count(&store, "reservation_listings").await], [0, 0]);
}

async fn a_cloud_is_renamed_carried_over_and_forgotten_as_a_whole(database: &TestDatabase) {
    let store = database.open().await;
    let held = async || {
        let clouds = store.clouds(at_hour(0)).await.unwrap();
        Vec::from_iter(clouds.iter().map(|cloud| format!("{}: {}", cloud.name, cloud.contents())))
    };
    fill(&store, 1).await;
    fill(&store, 2).await;
    store.rename_cloud("prod", "main").await.unwrap();
    assert_filled(&store, "main").await;
    store.carry_cloud_over("main", at_hour(0)).await.unwrap();
    assert_eq!(held().await, ["main: 2 freezes, resource limits, 1 registration, 1 node class"]);
    store.forget_cloud("main", at_hour(0)).await.unwrap();
    assert_eq!((held().await, count(&store, "operations").await), (Vec::new(), 8));
}

pub fn session(name: &str, hour: i64) -> SessionRecord {
    let (id, token) = (Fingerprint::of(name.as_bytes()), Fingerprint::of(b"token"));
    SessionRecord { id, client: "blue".into(), token, opened_at: at_hour(0), used_at: at_hour(hour) }
}

async fn sessions_are_added_updated_and_ended(database: &TestDatabase) {
    let store = database.open().await;
    store.save_sessions(&[session("kept", 0), session("ended", 0)], &[]).await.unwrap();
    store.save_sessions(&[session("kept", 5)], &[session("ended", 0).id]).await.unwrap();
    assert_eq!(store.sessions().await.unwrap(), [session("kept", 5)]);
}
