use chrono::TimeDelta;
use fleetgate::sim::Fault;

use super::*;
use crate::harness::eventually;

#[tokio::test]
async fn a_launch_that_a_sync_saw_is_not_counted_again() {
    let app = synced(5, 5).await;
    let launched_at = app.setup.clock.now();
    cloud_says(&app, 4);
    assert_eq!(sync(&app).await, 4);
    let reply = launch(&app, json!({ "instance_id": "i-1", "launched_at": launched_at })).await;
    assert_eq!((&reply["available"], &reply["outcome"]), (&json!(4), &json!("included")));
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn a_sync_that_began_earlier_does_not_undo_a_report() {
    for (method, path, body) in [
        ("POST", format!("{PATH}/launches"), json!({ "instance_id": "i-1" })),
        ("POST", "reservations/unavailable".to_owned(), json!({ "ids": [ID] })),
        ("PUT", format!("{PATH}/availability"), json!({ "available": 0 })),
    ] {
        let app = synced(5, 1).await;
        let gate = app.sim.hold_next(DESCRIBE);
        let syncing = app.get(PATH).no_cache().spawn();
        gate.arrived().await;
        app.request(method, &path).body(body.to_string()).await.ok();
        gate.release();
        let landed = syncing.await.unwrap().ok();
        assert_eq!((&landed["available"], &landed["cloud_available"]), (&json!(0), &json!(1)), "{path}");
        assert_eq!(sync(&app).await, 1, "a later sync supersedes {path}");
        assert_eq!(app.sim.calls(DESCRIBE), 3);
    }
}

#[tokio::test]
async fn a_repeated_report_counts_once_even_across_a_sync() {
    let app = synced(5, 3).await;
    assert_eq!(terminate(&app, "i-1").await["available"], 4);
    let repeat = terminate(&app, "i-1").await;
    assert_eq!((&repeat["available"], &repeat["outcome"]), (&json!(4), &json!("repeated")));
    assert_eq!(launch(&app, json!({ "instance_id": "i-2" })).await["available"], 3);
    assert_eq!(sync(&app).await, 3);
    assert_eq!(launch(&app, json!({ "instance_id": "i-2" })).await["available"], 3);
    assert_eq!(terminate(&app, "i-1").await["available"], 3);
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn the_count_stays_between_zero_and_the_total() {
    let app = synced(2, 2).await;
    for instance in ["i-1", "i-2"] {
        assert_eq!(terminate(&app, instance).await["available"], 2);
    }
    for (instance, left) in [("i-3", 1), ("i-4", 0), ("i-5", 0)] {
        assert_eq!(launch(&app, json!({ "instance_id": instance })).await["available"], left);
    }
    let above = app.put(format!("{PATH}/availability"), json!({ "available": 3 })).await;
    assert!(above.problem(400, "invalid-request").contains("total, which is 2"));
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn an_instance_that_is_stopped_and_started_counts_each_time() {
    let app = synced(5, 5).await;
    let first = json!({ "instance_id": "i-1", "launched_at": app.setup.clock.now() });
    assert_eq!(launch(&app, first.clone()).await["available"], 4);
    assert_eq!(terminate(&app, "i-1").await["available"], 5);
    assert_eq!(launch(&app, first).await["available"], 5, "a late copy of the first report");

    let tomorrow = app.setup.clock.now() + TimeDelta::days(1);
    assert_eq!(launch(&app, json!({ "instance_id": "i-1", "launched_at": tomorrow })).await["available"], 4);
    cloud_says(&app, 4);
    assert_eq!(sync(&app).await, 4, "it counted as now, so the next sync supersedes it");
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn a_mark_holds_zero_until_a_count_by_hand_lifts_it() {
    let app = synced(5, 3).await;
    app.post("reservations/unavailable", json!({ "ids": [ID] })).await.ok();
    assert_eq!(terminate(&app, "i-1").await["available"], 0);
    assert!(claim(&app, 1, 60).await.problem(409, "insufficient-capacity").contains("marked unavailable"));
    assert_eq!(app.put(format!("{PATH}/availability"), json!({ "available": 2 })).await.ok()["available"], 2);
    assert_eq!(launch(&app, json!({ "instance_id": "i-2" })).await["available"], 1);
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn an_unknown_id_is_not_found_and_an_unseen_one_is_synced_first() {
    let app = setup(5, 5, &format!("{QUIET}\ncache = {{ not_found_ttl = \"30s\" }}")).await.start().await;
    for _ in 0..20 {
        app.get("reservations/cr-0ff").await.problem(404, "not-found");
    }
    app.post("reservations/cr-0ff/launches", json!({ "instance_id": "i-1" })).await.problem(404, "not-found");
    app.post("reservations/cr-0ff/claims", json!({ "count": 1 })).await.problem(404, "not-found");
    assert_eq!(app.sim.calls(DESCRIBE), 1);

    assert_eq!(launch(&app, json!({ "instance_id": "i-1" })).await["available"], 4);
    app.post("reservations/unavailable", json!({ "ids": [ID, "cr-0ff"] })).await.problem(404, "not-found");
    assert_eq!(available(&app).await, 4, "none is marked");
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn many_unseen_ids_are_synced_by_one_listing() {
    let app = TestApp::start(QUIET).await;
    let all: Vec<_> = (0..40).map(|_| app.sim.ec2().add_reservation(ReservationSpec::default())).collect();
    let marked = app.post("reservations/unavailable", json!({ "ids": all })).await.ok();
    assert_eq!(marked["items"].as_array().unwrap().iter().filter(|item| item["available"] == 0).count(), 40);
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn a_cancelled_reservation_has_nothing_available_and_leaves_searches() {
    let terms = json!([{ "tags": { "team": "web" } }, { "id": ID }]);
    let app = synced(5, 3).await;
    assert_eq!(ids(&search(&app, terms.clone()).await.ok()["items"]), [ID]);
    app.sim.ec2().update_reservation(ID, |spec| spec.state = "cancelled".into());
    let cancelled = app.get(PATH).no_cache().await.ok();
    assert_eq!((&cancelled["available"], &cancelled["state"]), (&json!(0), &json!("cancelled")));
    assert_eq!(search(&app, terms).await.ok()["items"], json!([]));
    assert!(claim(&app, 1, 60).await.problem(409, "insufficient-capacity").contains("not active"));
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn a_search_that_lacks_a_reservation_makes_its_next_read_ask() {
    let app = synced(5, 3).await;
    app.sim.ec2().update_reservation(ID, |spec| spec.state = "cancelled".into());
    assert_eq!(search(&app, json!([{ "tags": { "team": "*" } }])).await.ok()["items"], json!([]));
    assert_eq!(available(&app).await, 0);
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn a_reservation_ends_on_time_without_a_call() {
    let app = setup(5, 3, QUIET).await.start().await;
    let end = app.setup.clock.now() + TimeDelta::seconds(30);
    app.sim.ec2().update_reservation(ID, |spec| spec.end_date = Some(end));
    assert_eq!(ids(&search(&app, json!([{ "tags": { "team": "web" } }])).await.ok()["items"]), [ID]);
    app.advance(30);
    assert_eq!(search(&app, json!([{ "tags": { "team": "web" } }])).await.ok()["items"], json!([]));
    assert_eq!(available(&app).await, 0);
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn the_last_count_stands_for_a_day_while_syncs_fail() {
    let app = synced(5, 3).await;
    app.sim.fail(DESCRIBE, Fault::Throttle);
    app.advance(23 * 3600);
    let stale = app.get(PATH).await;
    assert!(stale.is_stale() && stale.header("age").parse::<u64>().unwrap() >= 23 * 3600);
    assert_eq!(stale.ok()["available"], 3);
    assert_eq!(launch(&app, json!({ "instance_id": "i-1" })).await["available"], 2);
    assert_eq!(claim(&app, 1, 60).await.expect(201)["available"], 1);
    app.get(PATH).no_cache().await.problem(503, "cloud-throttled");

    app.advance(3600);
    app.get(PATH).await.problem(503, "cloud-throttled");
    claim(&app, 1, 60).await.problem(503, "cloud-throttled");
    assert!(app.sim.calls(DESCRIBE) <= 6, "{} calls", app.sim.calls(DESCRIBE));
}

#[tokio::test]
async fn invalidation_makes_reads_ask_and_keeps_the_ledger() {
    let app = synced(5, 5).await;
    claim(&app, 2, 600).await.expect(201);
    cloud_says(&app, 4);
    app.delete(format!("cache?kind=reservations&id={ID}")).await.expect(204);
    assert_eq!(available(&app).await, 2);

    app.sim.fail(DESCRIBE, Fault::Unavailable);
    app.delete("cache").await.expect(204);
    let standing_in = app.get(PATH).await;
    assert!(standing_in.is_stale());
    assert_eq!(standing_in.ok()["available"], 2);
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn the_background_syncs_all_with_one_listing_and_forgets_what_is_gone() {
    let app = setup(5, 5, "refresh = \"40s\"").await.start().await;
    let others: Vec<_> = (0..30).map(|_| app.sim.ec2().add_reservation(ReservationSpec::default())).collect();
    assert_eq!(ids(&app.get("reservations").await.ok()["items"]).len(), 31);
    cloud_says(&app, 1);
    app.sim.ec2().remove_reservation(&others[0]);
    let confirmation = app.sim.hold_next_containing(DESCRIBE, &others[0]);
    app.advance(40);
    confirmation.arrived().await;
    confirmation.release();
    eventually(async || app.get(format!("reservations/{}", others[0])).await.status, |status| *status == 404).await;
    assert_eq!(available(&app).await, 1);
    assert_eq!(ids(&app.get("reservations").await.ok()["items"]).len(), 30);
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn bad_reports_name_their_cause_and_reach_nothing() {
    let app = setup(5, 5, QUIET).await.start().await;
    for (path, body, cause) in [
        ("launches", json!({ "instance_id": "*" }), "not an instance id"),
        ("launches", json!({ "instance_id": "i-1", "launched_at": "2025-06-01 12:00" }), "with a zone"),
        ("launches", json!({ "instance_id": "i-1", "claim_id": "" }), "not a claim id"),
        ("terminations", json!({ "instanceId": "i-1" }), "did you mean `instance_id`"),
        ("claims", json!({ "count": 0 }), "at least 1"),
        ("claims", json!({ "count": -1 }), "count"),
        ("claims", json!({ "count": 1, "ttl_seconds": 3601 }), "from 1 to 3600"),
    ] {
        let detail = app.post(format!("{PATH}/{path}"), body).await.problem(400, "invalid-request");
        assert!(detail.contains(cause), "{detail}");
    }
    app.get("reservations/*").await.problem(400, "invalid-request");
    let too_many: Vec<_> = (0..101).map(|number| format!("cr-{number}")).collect();
    app.post("reservations/unavailable", json!({ "ids": too_many })).await.problem(413, "too-large");
    assert_eq!(app.sim.calls(DESCRIBE), 0);
}
