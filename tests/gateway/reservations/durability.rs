use std::sync::atomic::{AtomicU64, Ordering};

use fleetgate::sim::Fault;
use futures::future::join_all;

use super::*;
use crate::harness::eventually;

/// Each caller claims a slot and launches into it, round after round, until its connection breaks.
async fn launch_until_killed(api: &Api, caller: u64, acknowledged: &AtomicU64) -> Vec<(String, Value)> {
    let mut done = Vec::new();
    for round in 0.. {
        let name = format!("i-{caller}x{round}");
        let claim = api.post(format!("{PATH}/claims"), json!({ "count": 2, "ttl_seconds": 3600 }));
        let Ok(claim) = claim.header("idempotency-key", &name).try_send().await else { break };
        let report = json!({ "instance_id": name, "claim_id": claim.expect(201)["id"] });
        let Ok(launch) = api.post(format!("{PATH}/launches"), report.clone()).try_send().await else { break };
        launch.ok();
        done.push((name, report));
        acknowledged.fetch_add(1, Ordering::SeqCst);
    }
    done
}

#[tokio::test]
async fn every_acknowledged_change_survives_a_kill() {
    const CALLERS: u64 = 16;
    let setup = setup(100_000, 100_000, QUIET).await;
    let gateway = setup.spawn().await;
    assert_eq!(available(&gateway).await, 100_000);
    setup.sim.fail(DESCRIBE, Fault::Unavailable);
    let api = Api::clone(&gateway);
    let acknowledged = AtomicU64::new(0);
    let kill = async {
        eventually(async || acknowledged.load(Ordering::SeqCst), |count| *count >= 100).await;
        gateway.kill().await;
    };
    let callers = join_all((0..CALLERS).map(|caller| launch_until_killed(&api, caller, &acknowledged)));
    let (done, ()) = tokio::join!(callers, kill);

    let gateway = setup.spawn().await;
    for (caller, done) in done.iter().enumerate() {
        for (_, report) in done {
            assert_eq!(launch(&gateway, report.clone()).await["outcome"], "repeated");
        }
        // The round that the kill cut short is sent again, as a launcher would.
        let name = format!("i-{caller}x{}", done.len());
        let claim = gateway.post(format!("{PATH}/claims"), json!({ "count": 2, "ttl_seconds": 3600 }));
        let claim = claim.header("idempotency-key", &name).await.expect(201);
        launch(&gateway, json!({ "instance_id": name, "claim_id": claim["id"] })).await;
    }
    let rounds = acknowledged.into_inner() + CALLERS;
    let after = gateway.get(PATH).await.ok();
    assert_eq!((&after["launches_since_sync"], &after["claimed"]), (&json!(rounds), &json!(rounds)));
    assert_eq!(after["available"], 100_000 - 2 * rounds);
}

#[tokio::test]
async fn a_restart_during_an_outage_serves_counts_and_searches_with_their_true_age() {
    let terms = json!([{ "tags": { "team": "web" } }]);
    let app = setup(5, 5, QUIET).await.start().await;
    search(&app, terms.clone()).await.ok();
    launch(&app, json!({ "instance_id": "i-1" })).await;
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    app.advance(7200);
    let app = app.restart().await;
    let one = app.get(PATH).await;
    let found = search(&app, terms).await;
    for reply in [&one, &found] {
        assert!(reply.is_stale() && (7200..7300).contains(&reply.header("age").parse::<u64>().unwrap()));
    }
    assert_eq!((&one.ok()["available"], &found.ok()["items"][0]["available"]), (&json!(4), &json!(4)));
    search(&app, json!([{ "tags": { "team": "api" } }])).await.problem(503, "cloud-unavailable");
    assert_eq!(app.sim.calls(DESCRIBE), 4);
}

#[tokio::test]
async fn a_failed_commit_changes_nothing_and_reads_go_on() {
    const TABLES: [&str; 3] = ["reservations", "reservation_reports", "reservation_claims"];
    let app = synced(5, 5).await;
    let keyed_claim = || app.post(format!("{PATH}/claims"), json!({ "count": 1 })).header("idempotency-key", "k");
    for table in TABLES {
        set_broken(&app.setup, table, true).await;
    }
    let refused = app.post(format!("{PATH}/launches"), json!({ "instance_id": "i-1" })).await;
    refused.problem(503, "storage-unavailable");
    keyed_claim().await.problem(503, "storage-unavailable");
    assert_eq!(available(&app).await, 5);
    cloud_says(&app, 3);
    assert_eq!(sync(&app).await, 3);

    for table in TABLES {
        set_broken(&app.setup, table, false).await;
    }
    assert_eq!(launch(&app, json!({ "instance_id": "i-1" })).await["available"], 2);
    assert_eq!(keyed_claim().await.expect(201)["available"], 1);
    let app = app.restart().await;
    assert_eq!(available(&app).await, 1, "the sync that could not be stored went with the next commit");
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn what_is_past_its_retention_leaves_the_database() {
    let app = synced(5, 5).await;
    let rows = async || {
        let count = "SELECT (SELECT count(*) FROM reservation_reports), (SELECT count(*) FROM reservation_claims), \
                     (SELECT count(*) FROM reservation_listings), (SELECT count(*) FROM reservations)";
        sqlx::query_as::<_, (u32, u32, u32, u32)>(count).fetch_one(&mut database(&app.setup).await).await.unwrap()
    };
    launch(&app, json!({ "instance_id": "i-1" })).await;
    claim(&app, 1, 60).await.expect(201);
    app.get("reservations").await.ok();
    assert_eq!(rows().await, (1, 1, 1, 1));
    app.advance(25 * 3600);
    eventually(rows, |rows| *rows == (0, 0, 0, 1)).await;
    app.advance(7 * 24 * 3600);
    eventually(rows, |rows| *rows == (0, 0, 0, 0)).await;
}

#[tokio::test]
async fn a_sync_saves_only_the_reservations_that_changed_and_all_keep_their_time() {
    let app = setup(5, 5, QUIET).await.start().await;
    let steady = app.sim.ec2().add_reservation(ReservationSpec::default());
    let steady = format!("reservations/{steady}");
    app.get("reservations").await.ok();
    app.post(format!("{steady}/launches"), json!({ "instance_id": "i-1" })).await.ok();
    let writes = RowWrites::watch(&app.setup, "reservations").await;
    app.advance(3600);
    cloud_says(&app, 3);
    app.request("POST", "refresh").await.expect(204);
    assert_eq!(writes.count().await, 1);

    let before = app.get(&steady).await.ok();
    let app = app.restart().await;
    assert_eq!((app.get(&steady).await.ok(), available(&app).await), (before, json!(3)));
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}
