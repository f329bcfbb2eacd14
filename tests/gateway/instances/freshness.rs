//! How old an answer may be, and how it says so.

use std::time::Duration;

use fleetgate::sim::Fault;

use super::*;

#[tokio::test]
async fn headers_tell_where_an_answer_came_from() {
    let app = TestApp::start("cache = { ttl = \"1000s\" }").await;
    let id = launch(&app, "web");
    let path = format!("instances/{id}");
    let miss = app.get(&path).await;
    assert_eq!(miss.header("cache-status"), "fleetgate; fwd=miss");

    app.advance(100);
    let hit = app.get(&path).await;
    let age: u32 = hit.header("age").parse().unwrap();
    assert!((100..200).contains(&age));
    assert_eq!(hit.header("cache-status"), format!("fleetgate; hit; ttl={}", 999 - age));

    let unchanged = app.get(&path).header("if-none-match", miss.header("etag")).await;
    assert_eq!((unchanged.status, unchanged.text.as_str(), app.sim.calls(DESCRIBE)), (304, "", 1));
    stop(&app, &id);
    assert_eq!(app.get(&path).no_cache().header("if-none-match", miss.header("etag")).await.ok()["state"], "stopped");
}

#[tokio::test]
async fn max_age_is_never_answered_with_older_data_even_when_the_cloud_fails() {
    let app = TestApp::start("max_attempts = 1\ncache = { ttl = \"1000s\" }").await;
    let path = format!("instances/{}", launch(&app, "web"));
    app.get(&path).await.ok();
    app.advance(100);
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    app.get(&path).header("cache-control", "Max-Age=500, private").await.ok();
    assert_eq!(app.sim.calls(DESCRIBE), 1);
    app.get(&path).header("cache-control", "max-age=99").await.problem(503, "cloud-unavailable");
    app.get(&path).no_cache().await.problem(503, "cloud-unavailable");
    app.get(&path).header("cache-control", "max-age=5s").await.problem(400, "invalid-request");
}

#[tokio::test]
async fn no_cache_waits_for_a_newer_call_and_the_older_one_cannot_undo_it() {
    let app = TestApp::start("").await;
    let id = launch(&app, "web");
    let path = format!("instances/{id}");
    let gate = app.sim.hold_next(DESCRIBE);
    let older = app.get(&path).spawn();
    gate.arrived().await;
    stop(&app, &id);
    assert_eq!(app.get(&path).no_cache().await.ok()["state"], "stopped");
    gate.release();
    older.await.unwrap().ok();
    assert_eq!(app.get(&path).await.ok()["state"], "stopped");
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn an_instance_that_appears_late_is_found_after_the_negative_entry() {
    let app = TestApp::start("").await;
    let id = app.sim.ec2().launch(InstanceSpec { visible_after: Duration::from_secs(3), ..Default::default() });
    app.get(format!("instances/{id}")).await.problem(404, "not-found");
    app.advance(4);
    app.get(format!("instances/{id}")).await.ok();
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn a_missing_instance_read_a_hundred_times_costs_one_call() {
    let app = TestApp::start("cache = { not_found_ttl = \"60s\" }").await;
    for _ in 0..100 {
        app.get(format!("instances/{}", unknown_id(1))).await.problem(404, "not-found");
    }
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn invalidation_makes_the_next_read_ask_and_fences_a_load_in_flight() {
    let app = TestApp::start("").await;
    let id = launch(&app, "web");
    let other = launch(&app, "web");
    app.get(format!("instances/{other}")).await.ok();
    let gate = app.sim.hold_next(DESCRIBE);
    let older = app.get(format!("instances/{id}")).spawn();
    gate.arrived().await;
    stop(&app, &id);
    app.delete(format!("cache?kind=instances&id={id}")).await.expect(204);
    gate.release();
    older.await.unwrap().ok();
    assert_eq!(app.get(format!("instances/{id}")).await.ok()["state"], "stopped");
    app.get(format!("instances/{other}")).await.ok();
    assert_eq!(app.sim.calls(DESCRIBE), 3);

    app.delete("cache").await.expect(204);
    app.get(format!("instances/{other}")).await.ok();
    assert_eq!(app.sim.calls(DESCRIBE), 4);
    assert!(
        app.delete("cache?kind=instance").await.problem(400, "invalid-request").contains("did you mean `instances`")
    );
    assert!(app.delete(format!("cache?id={id}")).await.problem(400, "invalid-request").contains("`kind`"));
}

#[tokio::test]
async fn the_record_that_ec2s_own_filter_brings_back_must_pass_the_other_filters_too() {
    let app = TestApp::start("").await;
    let ids = [launch(&app, "web"), launch(&app, "web")];
    search(&app, &ids).await.ok();
    ids.iter().for_each(|id| stop(&app, id));
    let path = format!("instances/{}?filter=instance-state-name=running&filter=tenancy=default", ids[0]);
    app.get(path).await.problem(404, "no-match");
    let filters = "Filter.1.Name=instance-state-name&Filter.1.Value.1=running&Filter.2.Name=tenancy&Filter.2.Value.1=*";
    assert_eq!(ids_over_ec2(&app, &format!("InstanceId.1={}&{filters}", ids[1])).await, [""; 0]);
    assert_eq!(app.get(format!("instances/{}", ids[0])).await.ok()["state"], "stopped");
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}
