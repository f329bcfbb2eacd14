//! Reads come from the cache, say how old they are, and never pass a failure off as an answer.

use fleetgate::sim::{Fault, GroupSpec, Launches, Provider, Rule};
use futures::future::join_all;
use serde_json::{Value, json};

use super::fixture::{Group, REFRESH, one, prepare, start};
use crate::harness::{Api, eventually};

on_every_provider!(
    reads_hit_until_told_otherwise,
    many_readers_share_a_call,
    the_background_refresh_finds_changes,
    the_target_is_the_clouds_and_not_a_count_of_members,
    a_template_describes_a_group_without_nodes,
    groups_that_share_a_launch_configuration_both_get_its_type,
    a_group_that_is_gone_or_malformed_affects_no_other,
    a_group_that_hangs_affects_no_other,
    a_refresh_that_is_throttled_halfway_keeps_the_membership,
    an_outage_is_stale_data_or_an_error_and_never_emptiness,
);

async fn listed(api: &Api) -> Vec<Value> {
    api.get("node-groups").await.ok()["items"].as_array().unwrap().clone()
}

async fn reads_hit_until_told_otherwise(provider: Provider) {
    let (app, [group, other]) = start(provider, [GroupSpec::sized(2).bounds(1, 9), GroupSpec::sized(1)], "").await;
    let reply = group.get("").await;
    assert!(reply.header("cache-status").starts_with("fleetgate; hit"));
    let shown = reply.ok();
    assert_eq!([&shown["min_size"], &shown["target_size"], &shown["max_size"]], [1, 2, 9]);
    assert_eq!(shown["instance_type"], provider.default_instance_type());
    assert_eq!(shown["scaling_mode"].is_string(), provider == Provider::Tencent);
    group.get("").header("If-None-Match", reply.header("etag")).await.expect(304);
    assert_eq!(group.get("/nodes").await.ok()["items"].as_array().unwrap().len(), 2);
    assert_eq!((listed(&group.api).await.len(), app.sim.total_calls()), (2, 0));

    for (size, query) in [(3, "?kind=target-sizes&id=ID"), (4, "?kind=node-groups&id=ID")] {
        app.sim.groups().set_desired(&group.id, size);
        assert_eq!(group.size().await, size - 1);
        group.api.delete(format!("cache{}", query.replace("ID", &group.id))).await.expect(204);
        assert_eq!((group.size().await, other.size().await), (json!(size), json!(1)));
    }
    assert_eq!(group.reads(), 2, "the other group was left alone");
    app.sim.groups().set_desired(&other.id, 5);
    group.api.delete("cache").await.expect(204);
    assert_eq!(other.size().await, 5);
    app.sim.groups().set_desired(&other.id, 6);
    app.advance(10);
    assert_eq!(other.get("").header("Cache-Control", "max-age=600").await.ok()["target_size"], 5);
    assert_eq!(other.get("").header("Cache-Control", "max-age=5").await.ok()["target_size"], 6);
    assert_eq!(group.reads(), 4);
}

async fn many_readers_share_a_call(provider: Provider) {
    let (_app, group) = one(provider, GroupSpec::sized(2)).await;
    group.api.delete("cache?kind=node-groups").await.expect(204);
    for reply in join_all((0..50).map(|_| group.get("/target-size").spawn())).await {
        assert_eq!(reply.unwrap().ok()["target_size"], 2);
    }
    assert_eq!(group.reads(), 1);
}

async fn the_background_refresh_finds_changes(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(2)).await;
    app.sim.groups().set_desired(&group.id, 4);
    let gate = app.sim.hold_next(provider.read_action());
    app.advance(REFRESH);
    gate.arrived().await;
    assert_eq!(group.size().await, 2, "a read does not wait for the refresh");
    gate.release();
    eventually(async || group.size().await, |size| size == 4).await;
    assert_eq!(group.reads(), 1);
}

async fn the_target_is_the_clouds_and_not_a_count_of_members(provider: Provider) {
    let (app, group) = one(provider, GroupSpec { launches: Launches::Stall, ..GroupSpec::sized(0) }).await;
    app.sim.groups().set_desired(&group.id, 20);
    let shown = group.refresh().await.ok();
    assert_eq!([&shown["target_size"], &shown["undelivered"], &shown["node_counts"]["creating"]], [20; 3]);
    assert_eq!((&shown["launch_error"], group.reads()), (&json!(null), 1));
}

async fn a_template_describes_a_group_without_nodes(provider: Provider) {
    let mut spec = GroupSpec::sized(0);
    spec.labels.insert("team".into(), "batch".into());
    spec.taints.insert("dedicated".into(), "batch:NoSchedule".into());
    let (app, group) = one(provider, spec).await;
    let template = group.get("/template").await.ok();
    assert_eq!([&template["cpu"], &template["memory_mib"], &template["gpu"]], [2, 8192, 0]);
    assert_eq!([&template["architecture"], &template["labels"]["kubernetes.io/arch"]], ["amd64"; 2]);
    assert_eq!(template["labels"]["team"], "batch");
    assert_eq!(template["taints"], json!([{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]));
    assert!(provider.zones()[0].ends_with(template["zone"].as_str().unwrap()));
    app.sim.reset_calls();
    assert_eq!((group.get("/template").await.ok(), app.sim.total_calls()), (template, 0));

    let arm = ["m6g.large", "SR1.MEDIUM4", "VM.Standard.A1.Flex"][provider as usize];
    app.sim.groups().update(&group.id, |spec| spec.instance_type = Some(arm.into()));
    group.api.delete(format!("cache?kind=templates&id={}", group.id)).await.expect(204);
    let template = group.get("/template").await.ok();
    assert_eq!([&template["instance_type"], &template["architecture"]], [arm, "arm64"]);
}

async fn groups_that_share_a_launch_configuration_both_get_its_type(provider: Provider) {
    let spec = GroupSpec { launch_name: Some("shared".into()), ..GroupSpec::sized(1) };
    let (setup, _) = prepare(provider, [spec.clone(), spec], "").await;
    let app = setup.start().await;
    let typed = |groups: &Vec<Value>| groups.iter().all(|it| it["instance_type"] == provider.default_instance_type());
    assert_eq!(eventually(async || listed(&app.on_cloud(provider.name())).await, typed).await.len(), 2);
    let lookups = app.sim.calls("DescribeLaunchConfigurations") + app.sim.calls("DescribeLaunchTemplateVersions");
    assert_eq!(lookups, usize::from(provider != Provider::Oci));
}

async fn a_group_that_is_gone_or_malformed_affects_no_other(provider: Provider) {
    for unknown_group_fails in [false, true] {
        let (app, [gone, malformed, good]) = start(provider, [2, 2, 2].map(GroupSpec::sized), "").await;
        let orphan = gone.members().remove(0);
        app.sim.groups().configure(|cloud| cloud.unknown_group_fails = unknown_group_fails);
        app.sim.groups().delete(&gone.id);
        app.sim.groups().update(&malformed.id, |spec| spec.malformed = true);
        app.sim.groups().set_desired(&good.id, 3);
        good.api.post("refresh", json!({})).await.expect(204);
        assert!(good.reads() <= 6, "{} reads", good.reads());

        let groups = listed(&good.api).await;
        let of = |group: &Group| groups.iter().find(|it| it["id"] == group.id).unwrap();
        assert_eq!((&of(&gone)["error"]["code"], &of(&gone)["target_size"]), (&json!("not-found"), &json!(null)));
        assert_eq!((of(&malformed)["error"].is_object(), &of(&malformed)["target_size"]), (true, &json!(2)));
        assert_eq!((&of(&good)["error"], &of(&good)["target_size"]), (&json!(null), &json!(3)));
        gone.get("/nodes").await.problem(404, "not-found");
        gone.owner_of(&orphan).await.problem(404, "no-node-group");
        assert!(malformed.increase(1).await.status >= 500, "a missing size is not zero");
        good.increase(1).await.ok();
        assert_eq!(good.writes(), 1);

        app.sim.groups().update(&malformed.id, |spec| spec.malformed = false);
        assert_eq!(malformed.refresh().await.ok()["error"], json!(null));
    }
}

async fn a_group_that_hangs_affects_no_other(provider: Provider) {
    let (app, [slow, good, other]) = start(provider, [2, 2, 2].map(GroupSpec::sized), "timeout = \"3s\"").await;
    app.sim.inject(Rule::new(provider.read_action(), Fault::Hang).containing(&slow.id));
    app.sim.groups().set_desired(&good.id, 3);
    good.api.post("refresh", json!({})).await.expect(204);
    assert_eq!((good.size().await, &slow.get("").await.ok()["error"]["code"]), (json!(3), &json!("cloud-unavailable")));
    other.increase(1).await.ok();

    // From now on it is read by itself, so the others are not even late.
    app.sim.reset_calls();
    good.api.post("refresh", json!({})).await.expect(204);
    let calls = app.sim.log(provider.read_action());
    assert_eq!(calls.iter().filter(|call| call.params.contains(&good.id)).count(), 1);
    app.sim.heal();
    assert_eq!(slow.refresh().await.ok()["error"], json!(null));
}

async fn a_refresh_that_is_throttled_halfway_keeps_the_membership(provider: Provider) {
    let (app, groups) = start(provider, [2, 2, 2].map(GroupSpec::sized), "max_attempts = 2").await;
    app.sim.groups().configure(|cloud| cloud.short_pages = Some(1));
    app.sim.inject(Rule::new(provider.read_action(), Fault::Throttle).after(1));
    groups[0].api.post("refresh", json!({})).await;
    let calls = app.sim.total_calls();
    assert!((3..=5).contains(&calls), "{calls} calls");
    for group in &groups {
        for node in group.members() {
            assert_eq!(group.owner_of(&node).await.ok()["id"], group.id);
        }
    }
    assert_eq!(app.sim.total_calls(), calls);
}

async fn an_outage_is_stale_data_or_an_error_and_never_emptiness(provider: Provider) {
    let (setup, [id]) = prepare(provider, [GroupSpec::sized(4)], "max_attempts = 1").await;
    setup.sim.fail("*", Fault::Unavailable);
    let app = setup.start().await;
    let group = Group::new(&app, &app.sim, provider, &id);
    for reply in [group.api.get("node-groups").await, group.get("/target-size").await, group.get("/nodes").await] {
        reply.problem(503, "cloud-unavailable");
        assert!(!reply.header("retry-after").is_empty());
    }
    app.sim.heal();
    group.refresh().await.ok();
    group.increase(1).await.ok();

    let setup = app.stop().await;
    setup.sim.fail("*", Fault::Unavailable);
    setup.clock.advance(std::time::Duration::from_secs(23 * 3600));
    let app = setup.start().await;
    let group = group.at(&app);
    let reply = group.get("/target-size").await;
    assert_eq!((&reply.ok()["target_size"], reply.is_stale()), (&json!(5), true));
    assert!((23 * 3600..23 * 3600 + 120).contains(&reply.header("age").parse::<u64>().unwrap()));
    assert!(group.api.get("node-groups").await.is_stale());
    assert_eq!(group.owner_of(&group.members()[0]).await.ok()["id"], id);
    group.get("").no_cache().await.problem(503, "cloud-unavailable");
    group.increase(1).await.problem(503, "cloud-unavailable");
    app.advance(3600);
    group.get("/target-size").await.problem(503, "cloud-unavailable");
    assert_eq!(group.writes(), 1);
}
