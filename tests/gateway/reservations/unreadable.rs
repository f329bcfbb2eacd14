//! A stored row that cannot be read stops no start, and never raises a count.

use fleetgate::sim::Fault;

use super::*;
use crate::harness::eventually;

/// A stopped gateway that had 10 slots, of which one was launched into and three are claimed for 600 s.
/// Then `statement` damages its database.
async fn damaged(statement: &'static str) -> Setup {
    let app = synced(10, 10).await;
    app.get("reservations").await.ok();
    launch(&app, json!({ "instance_id": "i-1" })).await;
    assert_eq!(claim(&app, 3, 600).await.expect(201)["available"], 6);
    cloud_says(&app, 9);
    let setup = app.stop().await;
    run_sql(&setup, statement).await;
    setup
}

#[tokio::test]
async fn without_its_sync_a_reservation_is_asked_for_and_keeps_its_claims() {
    let setup = damaged("UPDATE reservations SET synced = CAST(x'ff' AS TEXT)").await;
    setup.sim.fail(DESCRIBE, Fault::Unavailable);
    let app = setup.start().await;
    app.get(PATH).await.problem(503, "cloud-unavailable");
    app.get("reservations").await.problem(503, "cloud-unavailable");

    app.sim.heal();
    assert_eq!(sync(&app).await, 6);
    let app = app.restart().await;
    assert_eq!(available(&app).await, 6);
}

#[tokio::test]
async fn an_unreadable_report_marks_its_reservation_unavailable_until_a_sync_must_show_it() {
    let app = damaged("UPDATE reservation_reports SET report = '{}'").await.start().await;
    let restored = app.get(PATH).await.ok();
    assert_eq!((&restored["available"], &restored["marked_unavailable"]), (&json!(0), &json!(true)));
    assert_eq!(sync(&app).await, 0, "EC2 may lag behind a launch that was just reported");
    app.advance(400);
    assert_eq!(sync(&app).await, 6);
}

#[tokio::test]
async fn an_unreadable_claim_holds_every_slot_until_it_expires() {
    let app = damaged("UPDATE reservation_claims SET claim = '[1,'").await.start().await;
    app.advance(500);
    assert_eq!(sync(&app).await, 0);
    claim(&app, 1, 60).await.problem(409, "insufficient-capacity");
    assert_eq!(page_rows(&app, "/reservations").await[1][1], "Unknown", "its client");
    app.advance(101);
    assert_eq!(sync(&app).await, 9);
}

#[tokio::test]
async fn an_unreadable_listing_or_time_of_a_read_costs_only_a_call() {
    let statement = "UPDATE reservation_listings SET listing = 'null'; UPDATE read_times SET times = '['";
    let app = damaged(statement).await.start().await;
    let calls = app.sim.calls(DESCRIBE);
    assert_eq!(available(&app).await, 6);
    assert_eq!(ids(&app.get("reservations").await.ok()["items"]), [ID]);
    assert_eq!(app.sim.calls(DESCRIBE), calls + 1);
}

#[tokio::test]
async fn the_log_names_each_unreadable_row() {
    let setup = damaged("UPDATE reservation_reports SET report = ''; UPDATE reservation_claims SET claim = ''").await;
    let gateway = setup.spawn().await;
    for key in [format!("{ID}/0"), format!("{ID}/claim-")] {
        eventually(async || gateway.log(), |log| log.contains(&key)).await;
    }
}
