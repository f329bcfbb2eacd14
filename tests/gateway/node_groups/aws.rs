//! What is particular to Auto Scaling.

use fleetgate::sim::{Fault, GroupSpec, LaunchSource, Launches, Provider};
use serde_json::{Value, json};

use super::fixture::{Group, REFRESH, draining, one, prepare, refused, start, with_cloud};
use crate::harness::{Setup, eventually};

const AWS: Provider = Provider::Aws;

#[tokio::test]
async fn a_thousand_groups_with_fifty_thousand_nodes_refresh_in_twenty_five_calls() {
    let setup = Setup::new().await;
    let spec = |number: usize| {
        let spec = GroupSpec { launch_source: LaunchSource::Configuration, ..GroupSpec::sized(50) };
        if number.is_multiple_of(2) { spec.tag("scale", "yes") } else { spec }
    };
    let ids: Vec<_> = (0..1000).map(|number| setup.sim.groups().create(AWS, spec(number))).collect();
    let configured: Vec<_> = ids.iter().skip(1).step_by(2).cloned().collect();
    let app =
        with_cloud(setup, AWS, &configured, "discover_tags = { scale = \"*\" }\ntimeout = \"120s\"").start().await;
    let listed = async || app.get("node-groups").await.ok()["items"].as_array().unwrap().clone();
    let typed = async || listed().await.iter().filter(|group| group["instance_type"].is_string()).count();
    eventually(typed, |typed| *typed == 1000).await;
    assert!(app.sim.total_calls() <= 50, "a cold start took {} calls", app.sim.total_calls());

    app.sim.reset_calls();
    app.post("refresh", json!({})).await.expect(204);
    let running = |group: &Value| group["node_counts"]["running"].as_u64().unwrap();
    assert_eq!(listed().await.iter().map(running).sum::<u64>(), 50_000);
    for id in ids.iter().step_by(97) {
        let group = Group::new(&app, &app.sim, AWS, id);
        assert_eq!(group.owner_of(&group.members()[49]).await.ok()["id"], *id);
    }
    assert_eq!(app.sim.total_calls(), 10);
}

#[tokio::test]
async fn an_outage_costs_a_batch_a_few_calls_and_not_one_for_each_group() {
    let (app, groups) = start(AWS, [1; 40].map(GroupSpec::sized), "").await;
    app.sim.fail("*", Fault::Unavailable);
    for round in 1..=2 {
        app.post("refresh", json!({})).await.problem(503, "cloud-unavailable");
        assert_eq!(groups[0].reads(), 3 * round);
    }
}

#[tokio::test]
async fn weights_count_towards_the_target() {
    let (_app, group) = one(AWS, GroupSpec { weight: 4, ..draining(8) }).await;
    let shown = group.get("").await.ok();
    assert_eq!([&shown["target_size"], &shown["undelivered"], &shown["node_counts"]["running"]], [8, 0, 2]);
    assert_eq!(group.get("/nodes").await.ok()["items"].as_array().unwrap().len(), 2);
    refused(&group.decrease(1).await, 409, "would-remove-nodes");
    assert_eq!(group.remove(&group.members()[..1]).await.ok()["target_size"], 4);
    assert_eq!((group.desired(), group.writes()), (4, 1));
}

#[tokio::test]
async fn every_way_of_naming_an_instance_type_gives_a_template() {
    use LaunchSource::{Configuration, MixedOverride, MixedRequirements, MixedTemplate, Template};
    let setup = Setup::new().await;
    let sources = [Template, Configuration, MixedOverride, MixedTemplate, MixedRequirements];
    let spec =
        |launch_source| GroupSpec { launch_source, instance_type: Some("g4dn.xlarge".into()), ..GroupSpec::sized(0) };
    let ids = sources
        .map(|source| setup.sim.groups().create(AWS, GroupSpec { template_version: "$Latest".into(), ..spec(source) }));
    let app = with_cloud(setup, AWS, &ids, "").start().await;
    for (id, source) in ids.iter().zip(sources) {
        let template = Group::new(&app, &app.sim, AWS, id).get("/template").await.ok();
        assert_eq!([&template["cpu"], &template["memory_mib"]], [4, 16384], "{source:?}");
        let named =
            if source == MixedRequirements { (json!(null), json!(0)) } else { (json!("g4dn.xlarge"), json!(1)) };
        assert_eq!((template["instance_type"].clone(), template["gpu"].clone()), named, "{source:?}");
    }
    assert_eq!(app.sim.calls("DescribeInstanceTypes"), 1);
}

#[tokio::test]
async fn a_changed_launch_template_reaches_the_listing_by_itself() {
    let (app, group) = one(AWS, GroupSpec::sized(1)).await;
    app.sim.groups().update(&group.id, |spec| spec.instance_type = Some("c5.large".into()));
    app.advance(REFRESH);
    eventually(async || group.get("").await.ok(), |group| group["instance_type"] == "c5.large").await;
    assert_eq!(app.sim.calls("DescribeLaunchTemplateVersions"), 1);
}

#[tokio::test]
async fn reasons_and_templates_never_hold_up_a_listing_or_a_write() {
    let spec = GroupSpec { launches: Launches::Fail("no capacity".into()), ..GroupSpec::sized(1) };
    let (setup, [id]) = prepare(AWS, [spec], "timeout = \"10m\"").await;
    setup.sim.groups().set_desired(&id, 2);
    let gates = ["DescribeScalingActivities", "DescribeLaunchTemplateVersions"].map(|it| setup.sim.hold_next(it));
    let app = setup.start().await;
    for gate in &gates {
        gate.arrived().await;
    }
    let shown = app.get("node-groups").no_cache().await.ok()["items"][0].clone();
    assert_eq!(
        (&shown["undelivered"], &shown["launch_error"], &shown["instance_type"]),
        (&json!(1), &json!(null), &json!(null))
    );
    let group = Group::new(&app, &app.sim, AWS, &id);
    group.increase(1).await.ok();
    gates.iter().for_each(|gate| gate.release());
    eventually(
        async || group.get("").await.ok(),
        |it| it["launch_error"].is_object() && it["instance_type"].is_string(),
    )
    .await;
}

#[tokio::test]
async fn an_old_launch_failure_does_not_explain_a_new_shortfall() {
    let (app, group) = one(AWS, GroupSpec { launches: Launches::Fail("long ago".into()), ..GroupSpec::sized(1) }).await;
    app.sim.groups().set_desired(&group.id, 2);
    assert_eq!(group.refresh().await.ok()["launch_error"]["message"], "long ago");
    app.sim.groups().update(&group.id, |spec| (spec.desired, spec.launches) = (1, Launches::Stall));
    app.advance(1000);
    group.refresh().await.ok();
    app.sim.groups().set_desired(&group.id, 2);
    let shown = group.refresh().await.ok();
    assert_eq!((&shown["undelivered"], &shown["launch_error"]), (&json!(1), &json!(null)));
}

#[tokio::test]
async fn each_lifecycle_state_has_its_class_and_a_new_one_is_kept_safe() {
    let (app, group) = one(AWS, GroupSpec::sized(5)).await;
    let states = ["Pending:Wait", "Terminating:Retained", "Standby", "SomethingNew", "Terminated"];
    for (node, state) in group.members().iter().zip(states) {
        app.sim.groups().update_node(&group.id, node, |node| node.wire_state = Some(state.into()));
    }
    let nodes = group.get("/nodes").no_cache().await.ok()["items"].as_array().unwrap().clone();
    let class = |id: &String| nodes.iter().find(|node| node["id"] == *id).map(|node| node["state"].as_str().unwrap());
    let classes: Vec<_> = group.members().iter().map(class).collect();
    assert_eq!(classes, [Some("creating"), Some("stopped"), Some("stopped"), Some("running"), None]);
    refused(&group.set(1).await, 409, "would-remove-nodes");
}

#[tokio::test]
async fn a_name_may_hold_spaces_slashes_and_any_script() {
    let name = "équipe/网络 a&b=<c>+100%";
    let (app, group) = one(AWS, draining(2).named(name)).await;
    assert_eq!(group.increase(1).await.ok()["node_group"], name);
    group.remove(&group.members()[..1]).await.ok();
    let app = app.restart().await;
    let group = group.at(&app);
    assert_eq!(
        (&group.get("").await.ok()["id"], group.operations().await.len(), group.desired()),
        (&json!(name), 2, 2)
    );
}

#[tokio::test]
async fn a_reply_that_is_cut_short_is_not_a_smaller_group_or_a_missing_one() {
    let (app, [group]) = start(AWS, [GroupSpec::sized(20)], "max_attempts = 1").await;
    for fault in [Fault::Truncated, Fault::Garbled] {
        app.sim.fail_next("DescribeAutoScalingGroups", 2, fault);
        group.get("").no_cache().await.problem(503, "cloud-unavailable");
        refused(&group.decrease(5).await, 503, "cloud-unavailable");
        assert_eq!((&group.get("").await.ok()["node_counts"]["running"], group.writes()), (&json!(20), 0));
    }
}

#[tokio::test]
async fn a_missing_group_that_is_read_in_a_loop_costs_few_calls() {
    let (app, group) = one(AWS, GroupSpec::sized(1)).await;
    app.sim.groups().delete(&group.id);
    app.delete("cache").await.expect(204);
    let started = tokio::time::Instant::now();
    for _ in 0..100 {
        group.get("").await.problem(404, "not-found");
    }
    assert!(group.reads() as u64 <= 2 + started.elapsed().as_secs(), "{} reads", group.reads());
}
