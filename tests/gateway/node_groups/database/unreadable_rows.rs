//! A row that cannot be read never stops the start. A cache is read again; a guard refuses the
//! writes that it might have stopped.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection};

use super::count;
use crate::harness::{Setup, TestApp, eventually};
use crate::node_groups::fixture::{Group, LAG_WINDOW, database, one, refused, start};

/// JSON that was cut short.
const UNREADABLE: &str = r#"{"id": "cut sho"#;

/// Stops the gateway and runs `statements`, in which `BAD` stands for the unreadable text.
async fn damage(app: TestApp, statements: &str) -> Setup {
    let setup = app.stop().await;
    let statements = statements.replace("BAD", &format!("'{UNREADABLE}'"));
    let mut connection = database(&setup).await;
    let changed = sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut connection).await.unwrap();
    assert!(changed.rows_affected() > 0);
    connection.close().await.unwrap();
    setup
}

async fn two_groups() -> (TestApp, [Group; 2]) {
    start(Provider::Aws, [2; 2].map(GroupSpec::sized), "").await
}

#[tokio::test]
async fn a_cached_group_or_template_is_skipped_with_a_warning() {
    let (app, [damaged, intact]) = two_groups().await;
    let statements = format!(
        "UPDATE node_groups SET state = BAD WHERE node_group = '{}'; \
         UPDATE template_parts SET value = BAD; \
         UPDATE read_times SET times = BAD WHERE kind = 'node_group'",
        damaged.id
    );
    let setup = damage(app, &statements).await;
    setup.sim.fail(Provider::Aws.read_action(), Fault::Unavailable);
    let gateway = setup.spawn().await;
    let damaged = damaged.at(&gateway);
    for warning in ["`node_groups`", "`template_parts`", "`read_times`"] {
        eventually(async || gateway.log(), |log| log.contains(warning)).await;
    }
    assert!(intact.at(&gateway).get("").await.is_stale());
    damaged.get("").await.problem(503, "cloud-unavailable");

    setup.sim.heal();
    assert_eq!(damaged.increase(1).await.ok()["target_size"], 3);
    assert!(damaged.get("/template").await.ok()["instance_type"].is_string());
}

#[tokio::test]
async fn a_freeze_covers_every_group_until_it_is_lifted() {
    let (app, [frozen, other]) = two_groups().await;
    let freeze = json!({"cloud": "aws", "node_group": frozen.id, "reason": "failover"});
    let freeze = app.post("/v1/freezes", freeze).await.expect(201);
    let id = freeze["id"].as_str().unwrap();
    let app = damage(app, "UPDATE freezes SET freeze = BAD").await.start().await;

    for group in [&frozen, &other] {
        let reply = group.at(&app).increase(1).await;
        let detail = reply.problem(409, "frozen");
        assert!(detail.contains("cannot be read") && detail.contains(&format!("DELETE /v1/freezes/{id}")), "{detail}");
    }
    assert_eq!(frozen.writes(), 0);
    app.request("DELETE", format!("/v1/freezes/{id}")).await.expect(204);
    frozen.at(&app).increase(1).await.ok();
    assert_eq!(count(&app.setup, "SELECT count(*) FROM freezes").await, 0);
}

#[tokio::test]
async fn resource_limits_stop_every_change_of_size_until_they_are_set_again() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    app.put("resource-limits", json!({"nodes": {"max": 30}})).await.ok();
    let app = damage(app, "UPDATE resource_limits SET limits = BAD").await.start().await;
    let group = group.at(&app);

    for write in [group.increase(1), group.remove(&group.members()[..1])] {
        let reply = write.await;
        let detail = reply.problem(503, "storage-unavailable");
        assert!(detail.contains("`resource_limits`") && detail.contains("set the resource limits"), "{detail}");
    }
    assert_eq!(group.writes(), 0);
    app.get("resource-limits").await.problem(503, "storage-unavailable");
    app.put("resource-limits", json!({"nodes": {"max": 3}})).await.ok();
    group.increase(1).await.ok();
    refused(&group.increase(1).await, 409, "limit-exceeded");
}

#[tokio::test]
async fn a_registration_stops_writes_to_its_group_until_it_is_made_again() {
    let (app, [damaged, other]) = two_groups().await;
    damaged.put("/registration", json!({"max_size": 3})).await.expect(201);
    let app = damage(app, "UPDATE registrations SET max_size = -3").await.start().await;
    let damaged = damaged.at(&app);

    assert_eq!(damaged.size().await, 2);
    for request in [damaged.increase(1), damaged.get("/registration")] {
        let reply = request.await;
        let detail = reply.problem(503, "storage-unavailable");
        assert!(detail.contains("`registrations`") && detail.contains(&damaged.id), "{detail}");
    }
    assert_eq!(damaged.writes(), 0);
    other.at(&app).increase(1).await.ok();
    assert_eq!(damaged.put("/registration", json!({})).await.ok()["changed"], true);
    damaged.increase(1).await.ok();
}

#[tokio::test]
async fn a_write_in_doubt_holds_its_group_for_a_lag_window_and_is_never_repeated() {
    for tracking in ["BAD", r#"'{"renamed": {}}'"#] {
        let (app, [damaged, other]) = two_groups().await;
        let keyed = |group: &Group| group.increase(1).header("Idempotency-Key", "k");
        app.sim.groups().freeze_reads(&damaged.id);
        app.sim.fail_next("SetDesiredCapacity", 1, Fault::DropReply);
        let lost = refused(&keyed(&damaged).await, 504, "outcome-unknown");
        let app = damage(app, &format!("UPDATE operations SET tracking = {tracking}")).await.start().await;
        let [damaged, other] = [damaged.at(&app), other.at(&app)];

        let held = damaged.increase(2).await;
        assert!(held.problem(409, "in-progress").contains(lost["id"].as_str().unwrap()));
        assert!(held.header("retry-after").parse::<u64>().unwrap() <= LAG_WINDOW);
        other.increase(1).await.ok();
        // A limit would have to count the size that the lost write asked for.
        app.put("resource-limits", json!({"nodes": {"max": 30}})).await.ok();
        refused(&other.increase(1).await, 409, "in-progress");

        app.sim.groups().thaw_reads(&damaged.id);
        app.advance(LAG_WINDOW + 1);
        let size = eventually(async || damaged.increase(2).await.json["target_size"].clone(), |size| size.is_u64());
        assert_eq!(size.await, 5);
        assert!(keyed(&damaged).await.problem(504, "outcome-unknown").contains("cannot be read"));
        assert_eq!(damaged.writes(), 3);
        assert_eq!(count(&app.setup, "SELECT count(*) FROM operations WHERE tracking IS NOT NULL").await, 0);
    }
}

#[tokio::test]
async fn recent_writes_hold_their_group_for_a_lag_window() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    app.sim.groups().freeze_reads(&group.id);
    group.increase(3).await.ok();
    let app = damage(app, "UPDATE node_groups SET recent = BAD").await.start().await;
    let group = group.at(&app);

    // Built on the lagging size of 2, this would shrink the group.
    assert!(group.increase(1).await.problem(409, "in-progress").contains("`node_groups`"));
    app.sim.groups().thaw_reads(&group.id);
    app.advance(LAG_WINDOW + 1);
    eventually(async || group.increase(1).await.status, |status| *status == 200).await;
    assert_eq!((group.desired(), group.victims(), group.writes()), (6, 0, 2));
}
