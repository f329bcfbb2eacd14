//! Freezes, resource limits and read-only clouds stop writes, and the audit trail shows it.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use futures::future::{join_all, select_all};
use serde_json::{Value, json};

use super::fixture::{Group, draining, one, prepare, refused, start, with_cloud};

on_every_provider!(
    a_freeze_holds_until_the_last_that_covers_the_group_is_lifted,
    limits_count_every_group_in_both_directions,
    limits_count_a_write_to_another_group_that_is_in_flight_or_in_doubt,
);

async fn a_freeze_holds_until_the_last_that_covers_the_group_is_lifted(provider: Provider) {
    let (app, [group, other]) = start(provider, [GroupSpec::sized(2), GroupSpec::sized(2)], "").await;
    let narrow = json!({"cloud": provider.name(), "node_group": group.id, "reason": "failover"});
    let narrow = app.post("/v1/freezes", narrow).await.expect(201);
    other.increase(1).await.ok();
    let wide = app.post("/v1/freezes", json!({"reason": "incident"})).await.expect(201);
    let app = app.restart().await;
    let group = group.at(&app);
    let other = other.at(&app);
    assert_eq!(app.get("/v1/freezes").await.ok()["items"], json!([narrow, wide]));
    assert!(other.remove(&other.members()[..1]).await.problem(409, "frozen").contains("incident"));

    let lift = |freeze: &Value| app.delete(format!("/v1/freezes/{}", freeze["id"].as_str().unwrap()));
    lift(&wide).await.expect(204);
    assert!(group.increase(1).await.problem(409, "frozen").contains("failover"));
    assert_eq!(group.writes(), 1);
    lift(&narrow).await.expect(204);
    lift(&narrow).await.problem(404, "not-found");
    group.increase(1).await.ok();
}

async fn limits_count_every_group_in_both_directions(provider: Provider) {
    let (app, [group, other]) = start(provider, [draining(3), GroupSpec::sized(4)], "").await;
    // Each node has 2 CPUs and 8 GiB.
    for (name, min, max) in [("cpu", 14, 16), ("memory_gib", 56, 64), ("nodes", 7, 8)] {
        group.api.put("resource-limits", json!({ name: {"min": min, "max": max} })).await.ok();
        assert!(group.increase(2).await.problem(409, "limit-exceeded").contains(name));
        refused(&group.remove(&group.members()[..1]).await, 409, "limit-exceeded");
    }
    assert_eq!(group.writes(), 0);
    let limits = json!({"nodes": {"min": 20, "max": 20}, "gpu": {"max": 0}});
    group.api.put("resource-limits", limits.clone()).await.ok();
    group.api.put("resource-limits", json!({"cpu": {"min": 2, "max": 1}})).await.problem(400, "invalid-request");

    let app = app.restart().await;
    let group = group.at(&app);
    let other = other.at(&app);
    assert_eq!(group.api.get("resource-limits").await.ok(), limits);
    group.increase(13).await.ok();
    refused(&other.increase(1).await, 409, "limit-exceeded");
}

async fn limits_count_a_write_to_another_group_that_is_in_flight_or_in_doubt(provider: Provider) {
    let (app, [first, second]) = start(provider, [GroupSpec::sized(2), GroupSpec::sized(2)], "").await;
    first.api.put("resource-limits", json!({"cpu": {"max": 20}})).await.ok();
    let gate = app.sim.hold_next_request(provider.resize_action());
    let write = first.increase(4).spawn();
    gate.arrived().await;
    refused(&second.increase(3).await, 409, "limit-exceeded");
    gate.release();
    write.await.unwrap().ok();

    app.sim.fail_next(provider.resize_action(), 1, Fault::DropRequest);
    refused(&first.increase(1).await, 504, "outcome-unknown");
    refused(&second.increase(2).await, 409, "limit-exceeded");
    second.increase(1).await.ok();
    assert_eq!(first.writes(), 3);
}

#[tokio::test]
async fn a_limit_that_cannot_be_checked_stops_the_write() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    app.put("resource-limits", json!({"cpu": {"max": 100}})).await.ok();
    app.sim.fail("DescribeInstanceTypes", Fault::Denied);
    assert!(group.increase(1).await.problem(502, "cloud-denied").contains("resource limits"));
    app.put("resource-limits", json!({"nodes": {"max": 100}})).await.ok();
    group.increase(1).await.ok();
    assert_eq!(group.writes(), 1);
}

#[tokio::test]
async fn a_lagging_read_does_not_hide_a_growth_from_the_limits() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(10)).await;
    app.sim.groups().freeze_reads(&group.id);
    group.force(6).await.ok();
    app.put("resource-limits", json!({"nodes": {"max": 8}})).await.ok();
    refused(&group.set(10).await, 409, "limit-exceeded");
    assert_eq!((group.desired(), group.writes()), (6, 1));
}

#[tokio::test]
async fn writes_past_the_length_of_a_groups_queue_are_refused_at_once() {
    let (app, [group]) = start(Provider::Aws, [GroupSpec::sized(0).bounds(0, 1)], "timeout = \"60s\"").await;
    let gate = app.sim.hold_next("SetDesiredCapacity");
    let first = group.increase(1).spawn();
    gate.arrived().await;
    let (refusal, _, queued) = select_all((0..128).map(|_| group.increase(1).spawn())).await;
    refusal.unwrap().problem(503, "overloaded");
    gate.release();
    first.await.unwrap().ok();
    for reply in join_all(queued).await {
        refused(&reply.unwrap(), 409, "above-max-size");
    }
    assert_eq!(group.writes(), 1);
}

#[tokio::test]
async fn many_groups_scale_at_once_on_a_small_budget_without_wasting_it() {
    let lines = "budget = { rate = 20, burst = 2 }\ntimeout = \"60s\"";
    let (_app, groups) = start(
        Provider::Aws,
        [1; 60].map(|size| GroupSpec { launch_name: Some("shared".into()), ..GroupSpec::sized(size) }),
        lines,
    )
    .await;
    for reply in join_all(groups.iter().map(|group| group.increase(1).spawn())).await {
        assert_eq!(reply.unwrap().ok()["target_size"], 2);
    }
    assert_eq!(groups[0].writes(), 60);
    assert!(groups[0].reads() <= 80, "{} reads", groups[0].reads());
}

#[tokio::test]
async fn a_freeze_stops_a_removal_between_its_calls() {
    let (app, group) = one(Provider::Aws, draining(5)).await;
    let gate = app.sim.hold_next("TerminateInstanceInAutoScalingGroup");
    let write = group.remove(&group.members()[..3]).spawn();
    gate.arrived().await;
    app.post("/v1/freezes", json!({"reason": "stop"})).await.expect(201);
    gate.release();
    refused(&write.await.unwrap(), 502, "partly-applied");
    assert_eq!((group.desired(), group.writes()), (4, 1));
}

#[tokio::test]
async fn a_freeze_that_would_cover_nothing_is_refused() {
    let (app, _) = one(Provider::Aws, GroupSpec::sized(1)).await;
    app.post("/v1/freezes", json!({"cloud": "asw", "reason": "typo"})).await.problem(404, "unknown-cloud");
    app.post("/v1/freezes", json!({"node_group": "wrokers", "reason": "typo"})).await.problem(404, "not-found");
    app.post("/v1/freezes", json!({"reason": " "})).await.problem(400, "invalid-request");
    assert_eq!(app.get("/v1/freezes").await.ok()["items"], json!([]));
}

#[tokio::test]
async fn a_read_only_cloud_refuses_writes_without_a_call() {
    let (app, [group]) = start(Provider::Aws, [GroupSpec::sized(2)], "allow_writes = false").await;
    assert!(group.increase(1).await.problem(403, "writes-disabled").contains("allow_writes"));
    refused(&group.remove(&group.members()).await, 403, "writes-disabled");
    assert_eq!(app.sim.total_calls(), 0);
}

#[tokio::test]
async fn the_audit_trail_is_filtered_paged_and_kept_within_a_clients_scope() {
    let (setup, [on_aws]) = prepare(Provider::Aws, [GroupSpec::sized(1).bounds(0, 3)], "").await;
    let on_oci = [setup.sim.groups().create(Provider::Oci, GroupSpec::sized(1))];
    let setup = with_cloud(setup, Provider::Oci, &on_oci, "").client("root", "role = \"admin\"");
    let app = setup.client("local", "role = \"admin\"\nclouds = [\"aws\"]").start().await;
    let root = app.as_client("root");
    let local = app.as_client("local");
    let group = Group::new(&local, &app.sim, Provider::Aws, &on_aws);
    group.increase(1).await.ok();
    let rejected = refused(&group.increase(9).await, 409, "above-max-size");
    let hidden = Group::new(&root, &app.sim, Provider::Oci, &on_oci[0]).increase(3).await.ok();

    let listed_deltas = async |api: &crate::harness::Api, query: &str| {
        let page = api.get(format!("/v1/operations?{query}")).await.ok();
        let summaries = page["items"].as_array().unwrap().iter().map(|it| it["summary"].as_str().unwrap());
        summaries.map(|summary| summary.strip_prefix("increase by ").unwrap()).collect::<String>()
    };
    let cursor = root.get("/v1/operations?limit=1").await.ok()["next_cursor"].as_str().unwrap().to_owned();
    for (query, deltas) in [
        (String::new(), "391"),
        ("cloud=oci".to_owned(), "3"),
        ("client=local".to_owned(), "91"),
        (format!("node_group={on_aws}&state=applied"), "1"),
        (format!("before={}", rejected["id"].as_str().unwrap()), "1"),
        (format!("cursor={cursor}"), "91"),
        ("client=%27%20OR%201=1--".to_owned(), ""),
    ] {
        assert_eq!(listed_deltas(&root, &query).await, deltas, "{query}");
    }
    assert_eq!(listed_deltas(&local, "").await, "91");
    local.get(format!("/v1/operations/{}", hidden["id"].as_str().unwrap())).await.problem(404, "not-found");
    local.post("/v1/freezes", json!({"reason": "all"})).await.problem(403, "forbidden");
    local.post("/v1/freezes", json!({"cloud": "oci", "reason": "theirs"})).await.problem(404, "unknown-cloud");
    let everywhere = root.post("/v1/freezes", json!({"reason": "all"})).await.expect(201);
    root.post("/v1/freezes", json!({"cloud": "oci", "reason": "theirs"})).await.expect(201);
    assert_eq!(local.get("/v1/freezes").await.ok()["items"], json!([everywhere]));
    local.delete(format!("/v1/freezes/{}", everywhere["id"].as_str().unwrap())).await.problem(403, "forbidden");
}
