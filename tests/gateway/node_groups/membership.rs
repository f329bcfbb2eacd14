//! Which groups the gateway serves, and which group holds an instance.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use futures::future::join_all;
use serde_json::json;

use super::fixture::{Group, REFRESH, database, one, refused, start, stranger, with_cloud};
use crate::harness::{Api, Setup, eventually};

on_every_provider!(
    a_registration_persists_and_only_narrows,
    registering_again_leaves_nothing_over_and_loses_nothing,
    discovery_adds_and_drops_groups_but_not_when_it_fails,
    an_instance_without_a_group_is_found_once_it_joins,
    lookups_of_unknown_instances_are_batched_and_remembered,
);

async fn ids(api: &Api) -> Vec<String> {
    let listed = api.get("node-groups").await.ok();
    listed["items"].as_array().unwrap().iter().map(|group| group["id"].as_str().unwrap().to_owned()).collect()
}

async fn a_registration_persists_and_only_narrows(provider: Provider) {
    let (app, configured) = one(provider, GroupSpec::sized(1)).await;
    let id = app.sim.groups().create(provider, GroupSpec::sized(3).bounds(2, 10));
    let group = Group::new(&app, &app.sim, provider, &id);
    assert!(group.get("").await.problem(404, "not-found").contains("not registered"));
    group.increase(1).await.problem(404, "not-found");
    group.put("/registration", json!({"min_size": 5, "max_size": 4})).await.problem(400, "invalid-request");
    assert_eq!(app.sim.total_calls(), 0);

    group.put("/registration", json!({"min_size": 0, "max_size": 4})).await.expect(201);
    let app = app.restart().await;
    let group = group.at(&app);
    let shown = group.get("").await.ok();
    assert_eq!(
        ([&shown["min_size"], &shown["max_size"]], &shown["sources"]),
        ([&json!(2), &json!(4)], &json!(["api"]))
    );
    refused(&group.increase(2).await, 409, "above-max-size");
    assert_eq!(group.put("/registration", json!({"max_size": 50})).await.ok()["changed"], true);
    assert_eq!(group.get("").await.ok()["max_size"], 10);

    assert!(group.api.delete(configured.path("/registration")).await.problem(404, "not-found").contains("settings"));
    let missing = Group::new(&app, &app.sim, provider, &app.sim.groups().create(provider, GroupSpec::default()));
    app.sim.groups().delete(&missing.id);
    missing.put("/registration", json!({})).await.problem(404, "not-found");
    assert_eq!((ids(&group.api).await.len(), group.writes()), (2, 0));
}

async fn registering_again_leaves_nothing_over_and_loses_nothing(provider: Provider) {
    let (app, _) = one(provider, GroupSpec::sized(1)).await;
    let group = Group::new(&app, &app.sim, provider, &app.sim.groups().create(provider, GroupSpec::sized(3)));
    let node = group.members().remove(0);
    group.put("/registration", json!({"max_size": 5})).await.expect(201);
    let before = group.get("").await.ok();
    let reads = group.reads();
    assert_eq!(group.put("/registration", json!({"max_size": 5})).await.ok()["changed"], false);
    assert_eq!(group.get("").await.ok()["observed_at"], before["observed_at"]);
    group.api.delete(group.path("/registration")).await.expect(204);
    group.api.delete(group.path("/registration")).await.problem(404, "not-found");
    assert_eq!((reads, group.reads(), group.writes()), (1, 1, 0));
    group.get("/target-size").await.problem(404, "not-found");
    group.owner_of(&node).await.problem(404, "no-node-group");
    let rows = async || {
        let count = sqlx::query_scalar("SELECT count(*) FROM node_groups WHERE node_group = ?").bind(&group.id);
        count.fetch_one(&mut database(&app.setup).await).await.unwrap()
    };
    eventually(rows, |rows: &i64| *rows == 0).await;

    let larger = ["m5.xlarge", "S5.LARGE16", "VM.Standard.A1.Flex"][provider as usize];
    app.sim.groups().update(&group.id, |spec| (spec.desired, spec.instance_type) = (7, Some(larger.into())));
    group.put("/registration", json!({})).await.expect(201);
    let shown = group.get("").await.ok();
    assert_eq!([&shown["target_size"], &shown["max_size"]], [7, 100]);
    assert_eq!(group.get("/template").await.ok()["instance_type"], larger);
    assert_eq!(group.owner_of(&node).await.ok()["id"], group.id);
}

async fn discovery_adds_and_drops_groups_but_not_when_it_fails(provider: Provider) {
    let setup = Setup::new().await;
    let tagged = |team: &str| GroupSpec::sized(1).tag("scale", "yes").tag("team", team);
    let first = setup.sim.groups().create(provider, tagged("web"));
    setup.sim.groups().create(provider, tagged("other"));
    setup.sim.groups().create(provider, GroupSpec::sized(1).tag("team", "web"));
    let lines = "discover_tags = { scale = \"*\", team = \"web\" }\nmax_attempts = 1";
    let app = with_cloud(setup, provider, &[], lines).start().await;
    let api = app.on_cloud(provider.name());
    assert_eq!(ids(&api).await, [first.as_str()]);
    Group::new(&app, &app.sim, provider, &first).increase(1).await.ok();

    let second = app.sim.groups().create(provider, tagged("web"));
    app.sim.groups().update(&first, |spec| spec.tags.clear());
    app.advance(REFRESH);
    eventually(async || ids(&api).await, |ids| *ids == [second.as_str()]).await;

    app.sim.fail("*", Fault::Unavailable);
    api.post("refresh", json!({})).await.problem(503, "cloud-unavailable");
    assert_eq!(ids(&api).await, [second.as_str()]);
    let app = app.restart().await;
    assert_eq!(ids(&app.on_cloud(provider.name())).await, [second.as_str()]);
    // It cannot know that this one is not tagged again.
    Group::new(&app, &app.sim, provider, &first).get("").await.problem(503, "cloud-unavailable");
}

async fn an_instance_without_a_group_is_found_once_it_joins(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(1)).await;
    let member = group.get("/nodes").await.ok()["items"][0]["provider_id"].as_str().unwrap().to_owned();
    assert_eq!((&group.owner_of(&member).await.ok()["id"], app.sim.total_calls()), (&json!(group.id), 0));

    let newcomer = stranger(provider, 1);
    group.owner_of(&newcomer).await.problem(404, "no-node-group");
    app.sim.groups().attach(&group.id, &newcomer);
    if provider == Provider::Oci {
        app.advance(REFRESH);
        eventually(async || group.owner_of(&newcomer).await.status, |status| *status == 200).await;
    } else {
        app.advance(2);
        assert_eq!(group.owner_of(&newcomer).await.ok()["id"], group.id);
    }
    assert_eq!(app.sim.total_calls(), if provider == Provider::Oci { 1 } else { 2 });

    app.sim.groups().terminate(&group.id, &newcomer);
    group.owner_of(&newcomer).no_cache().await.problem(404, "no-node-group");
    app.sim.fail("*", Fault::Unavailable);
    group.owner_of(&stranger(provider, 2)).no_cache().await.problem(503, "cloud-unavailable");
}

async fn lookups_of_unknown_instances_are_batched_and_remembered(provider: Provider) {
    let lines = "cache = { not_found_ttl = \"10m\" }\nbatch = { idle = \"1s\", max_wait = \"5s\" }";
    let (app, [group]) = start(provider, [GroupSpec::sized(1)], lines).await;
    let mut calls = Vec::new();
    for _ in 0..2 {
        for reply in join_all((0..100).map(|number| group.owner_of(&stranger(provider, number)).spawn())).await {
            reply.unwrap().problem(404, "no-node-group");
        }
        calls.push(app.sim.total_calls());
    }
    assert!(calls[0] <= 10 && calls[1] == calls[0], "{calls:?}");
}
