//! What could not be read is shown as unknown, never as none.

use fleetgate::sim::ReservationSpec;

use super::*;
use crate::reservations::{self, run_sql};

const CLASS: &str = "node-classes/web";
const NO_RESERVATION: &str = "It selects no active reservation.";

async fn declare(app: &TestApp) {
    let terms = json!([{ "tags": { "team": "web" } }]);
    let spec = json!({ "ami_selector_terms": [{ "name": "node" }], "capacity_reservation_selector_terms": terms });
    stored_status(app, "web", spec).await;
}

/// Whether the API knows the images and the reservations, and the list's cells for them.
async fn known(app: &TestApp) -> Value {
    let status = app.get(CLASS).await.ok()["status"].clone();
    let row = page_rows(app, "/node-classes").await.remove(0);
    json!([status["amis_known"], status["capacity_reservations_known"], row[2], row[3]])
}

#[tokio::test]
async fn denied_reservations_are_unknown_until_a_read_succeeds() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node", 1));
    app.sim.fail(reservations::DESCRIBE, Fault::Denied);
    declare(&app).await;
    assert_eq!(known(&app).await, json!([true, false, "node", "Unknown"]));
    let denied = class_page(&app, "web").await;
    assert!(!denied.contains(NO_RESERVATION) && denied.contains("Reservations Unknown: "), "{denied}");
    let ledger = text_of(&app.get("/reservations").await.text);
    assert!(ledger.contains("Unknown, since") && ledger.contains("UnauthorizedOperation"), "{ledger}");
    assert_eq!(app.sim.calls(reservations::DESCRIBE), 1);

    app.sim.heal();
    app.get(CLASS).no_cache().await.ok();
    assert_eq!(known(&app).await, json!([true, true, "node", "0"]));
    assert!(class_page(&app, "web").await.contains(NO_RESERVATION));
    assert!(!app.get("/reservations").await.text.contains("read failed"));
    assert_eq!(app.sim.calls(reservations::DESCRIBE), 2);
}

#[tokio::test]
async fn none_is_dated_while_reads_fail_and_is_unknown_after_a_day_of_that() {
    let app = TestApp::start(QUIET).await;
    declare(&app).await;
    assert_eq!(known(&app).await, json!([true, true, "None", "0"]));

    app.sim.fail("*", Fault::Denied);
    app.advance(60);
    eventually(
        async || class_page(&app, "web").await,
        |page| page.matches("That was at the last good read").count() >= 2,
    )
    .await;
    let both = |class: &Value| class["status"]["conditions"][2]["message"].to_string().matches("not be read").count();
    eventually(async || both(&app.get(CLASS).await.ok()), |failures| *failures == 2).await;

    app.advance(24 * 3600);
    eventually(async || known(&app).await, |known| *known == json!([false, false, "Unknown", "Unknown"])).await;
    let outdated = class_page(&app, "web").await;
    assert!([NO_RESERVATION, "match no usable image", "no image lost"].iter().all(|none| !outdated.contains(none)));
}

#[tokio::test]
async fn a_selected_reservation_whose_stored_count_is_lost_is_unknown() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_reservation(ReservationSpec::sized(2, 2).tag("team", "web"));
    declare(&app).await;
    assert_eq!(known(&app).await, json!([true, true, "None", "1"]));
    let setup = app.stop().await;
    run_sql(&setup, "UPDATE reservations SET synced = '{'").await;
    setup.sim.fail(reservations::DESCRIBE, Fault::Unavailable);
    let app = setup.start().await;
    assert_eq!(known(&app).await, json!([true, false, "None", "Unknown"]));
    assert!(!class_page(&app, "web").await.contains(NO_RESERVATION));
}

#[tokio::test]
async fn a_class_whose_reservation_awaits_a_sync_is_unknown_and_says_why() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node", 1));
    app.sim.ec2().add_reservation(ReservationSpec::sized(2, 2).tag("team", "web"));
    declare(&app).await;
    assert_eq!(known(&app).await, json!([true, true, "node", "1"]));
    let setup = app.stop().await;
    run_sql(&setup, "UPDATE reservations SET synced = '{'").await;
    let _unanswered = [(); 2].map(|()| setup.sim.hold_next(reservations::DESCRIBE));
    let app = setup.start().await;
    assert_eq!(known(&app).await, json!([true, false, "node", "Unknown"]));
    assert_eq!(app.get(CLASS).await.ok()["status"]["readiness"], "unknown");
    assert_eq!(page_rows(&app, "/node-classes").await[0][1], "Unknown not all that it selects has been read yet");
    let page = class_page(&app, "web").await;
    assert!(!page.contains(NO_RESERVATION) && page.contains("Not all that it selects has been read yet."), "{page}");
}
