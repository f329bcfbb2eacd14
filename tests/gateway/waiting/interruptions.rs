//! Reloads, shutdowns and takeovers while reads wait.

use fleetgate::sim::{GroupSpec, Provider};
use serde_json::json;

use super::{until_waiting, wait_on, waiting_read};
use crate::harness::{Setup, token_of};
use crate::node_groups::fixture::prepare;

const SIZE: &str = "node-groups/workers/target-size";

async fn with_workers() -> Setup {
    prepare(Provider::Aws, [GroupSpec::sized(2).named("workers")], "").await.0
}

#[tokio::test]
async fn a_cloud_is_restarted_under_a_waiter_which_then_follows_its_successor() {
    let mut app = with_workers().await.start_from_file().await;
    let waiter = wait_on(&app, &app, SIZE).await;
    app.reload_with("max_attempts = 3", "max_attempts = 4").await;
    assert_eq!(app.waiting_reads(), 1);
    app.post("node-groups/workers/increase", json!({"delta": 1})).await.ok();
    assert_eq!(waiter.await.unwrap().ok()["target_size"], 3);
}

#[tokio::test]
async fn a_waiter_learns_nothing_once_its_token_or_its_group_is_taken_away() {
    let mut setup = with_workers().await.client("admin", "role = \"admin\"");
    setup = setup.client("revoked", "").client("narrowed", "");
    setup.variables.push(("ROTATED".into(), token_of("rotated")));
    let mut app = setup.start_from_file().await;
    let revoked = wait_on(&app, &app.as_client("revoked"), SIZE).await;
    let narrowed = wait_on(&app, &app.as_client("narrowed"), SIZE).await;
    app.edit("TOKEN_revoked", "ROTATED");
    app.reload_with("[clients.narrowed]", "[clients.narrowed]\nnode_groups = [\"other\"]").await;

    app.as_client("admin").post("node-groups/workers/increase", json!({"delta": 1})).await.ok();
    revoked.await.unwrap().problem(401, "unauthenticated");
    narrowed.await.unwrap().problem(404, "not-found");
}

#[tokio::test]
async fn the_answer_to_a_wait_keeps_to_the_clients_max_age() {
    let setup = with_workers().await.client("strict", "max_age = \"0s\"").client("admin", "role = \"admin\"");
    let app = setup.start().await;
    let waiter = wait_on(&app, &app.as_client("strict"), SIZE).await;
    let reads = app.sim.calls("DescribeAutoScalingGroups");
    app.as_client("admin").post("node-groups/workers/increase", json!({"delta": 1})).await.ok();
    assert_eq!(waiter.await.unwrap().ok()["target_size"], 3);
    assert_eq!(app.sim.calls("DescribeAutoScalingGroups") - reads, 2, "the write's, and the waiter's");
}

#[tokio::test]
async fn a_wait_whose_first_read_missed_is_no_hit_among_the_queries() {
    let app = with_workers().await.start().await;
    let read = waiting_read(&app, SIZE).await;
    let waiter = read().no_cache().header("user-agent", "watcher").spawn();
    until_waiting(&app, 1).await;
    app.post("node-groups/workers/increase", json!({"delta": 1})).await.ok();
    waiter.await.unwrap().ok();
    let queries = app.get("/v1/queries").await.ok();
    let own = queries["items"].as_array().unwrap().iter().find(|query| query["user_agent"] == "watcher").unwrap();
    assert_eq!([&own["hit_rate"], &own["cloud_calls"]], [0.0, 1.0]);
}

#[tokio::test]
async fn a_shutdown_answers_its_waiters() {
    let app = with_workers().await.start().await;
    let waiter = wait_on(&app, &app, SIZE).await;
    app.stop().await;
    waiter.await.unwrap().expect(304);
}

#[tokio::test]
async fn a_wait_passes_through_a_standby_and_a_handover_answers_it() {
    let mut app = with_workers().await.start_behind_standby().await;
    let waiter = wait_on(&app, &app, SIZE).await;
    let operation = app.post("node-groups/workers/increase", json!({"delta": 1})).await.ok();
    let changed = waiter.await.unwrap();
    assert_eq!((&changed.ok()["target_size"], changed.header("preference-applied")), (&json!(3), "wait=60"));

    let on_size = wait_on(&app, &app, SIZE).await;
    let on_operation = wait_on(&app, &app, &format!("/v1/operations/{}", operation["id"].as_str().unwrap())).await;
    app.stop_active_replica().await;
    assert_eq!([on_size.await.unwrap().status, on_operation.await.unwrap().status], [304, 304]);
}

#[tokio::test]
async fn a_standby_that_stops_answers_the_waiters_that_it_passed_on() {
    let app = with_workers().await.start_behind_standby().await;
    let waiter = wait_on(&app, &app, SIZE).await;
    let (reply, _) = tokio::join!(waiter, app.stop());
    let reply = reply.unwrap();
    // The active replica stops later, and its answer would confirm the wait.
    assert_eq!((reply.status, reply.header("preference-applied")), (304, ""));
}
