//! Targets that count something other than nodes, and what groups of mixed sizes add up to.

use fleetgate::sim::{Fault, GroupSpec, LaunchSource, Launches, Provider};
use serde_json::{Value, json};

use super::fixture::{Group, draining, one, prepare, refused};
use crate::harness::{TestApp, eventually};

const AWS: Provider = Provider::Aws;

fn listing(types: &[(&str, Option<u32>)], spec: GroupSpec) -> GroupSpec {
    let listed_types = types.iter().map(|(name, weight)| (name.to_string(), *weight)).collect();
    GroupSpec { listed_types, max_size: 1000, ..spec }
}

/// Nodes of 16 CPUs and 64 GiB, which state no weight.
fn counted_in(capacity_type: &str, desired: u32) -> GroupSpec {
    GroupSpec {
        capacity_type: Some(capacity_type.into()),
        launch_source: LaunchSource::MixedRequirements,
        instance_type: Some("m5.4xlarge".into()),
        hides_weights: true,
        ..draining(desired).bounds(0, 1_000_000)
    }
}

/// For a group that names no instance type, which [`one`] would wait for.
async fn without_a_type(spec: GroupSpec, failing: Option<&str>) -> (TestApp, Group) {
    let (setup, [id]) = prepare(AWS, [spec], "").await;
    failing.into_iter().for_each(|action| setup.sim.fail(action, Fault::Denied));
    let app = setup.start().await;
    let group = Group::new(&app, &app.sim, AWS, &id);
    (app, group)
}

async fn weights(group: &Group) -> Vec<Value> {
    let nodes = group.get("/nodes").no_cache().await.ok();
    nodes["items"].as_array().unwrap().iter().map(|node| node["weight"].clone()).collect()
}

async fn limit(group: &Group, limits: Value) {
    group.api.put("resource-limits", limits).await.ok();
}

#[tokio::test]
async fn limits_weigh_every_override_whatever_is_running() {
    for running in [8, 0] {
        let spec = GroupSpec { instance_type: Some("m5.4xlarge".into()), weight: 8, ..GroupSpec::sized(running) };
        let (_app, group) = one(AWS, listing(&[("m5.large", Some(1)), ("m5.4xlarge", Some(8))], spec)).await;
        limit(&group, json!({"cpu": {"max": 50}})).await;
        refused(&group.set(200).await, 409, "limit-exceeded");
        // 23 small nodes, and then a large one for the last unit, would be 62 CPUs.
        refused(&group.set(24).await, 409, "limit-exceeded");
        group.set(16).await.ok();
        assert_eq!((group.desired(), group.writes()), (16, 1));
    }
}

#[tokio::test]
async fn a_maximum_counts_the_largest_type_that_may_be_launched() {
    for (provider, small, large) in
        [(AWS, "m5.large", "g4dn.xlarge"), (Provider::Tencent, "S5.MEDIUM8", "GN7.2XLARGE32")]
    {
        let (_app, group) = one(provider, listing(&[(small, None), (large, None)], GroupSpec::sized(5))).await;
        limit(&group, json!({"gpu": {"max": 2}})).await;
        refused(&group.increase(3).await, 409, "limit-exceeded");
        // The five that run are known to have no GPU.
        group.increase(2).await.ok();
        assert_eq!(group.writes(), 1);
    }
}

#[tokio::test]
async fn limits_count_running_nodes_at_their_own_size() {
    for (provider, large) in [(AWS, "m5.xlarge"), (Provider::Tencent, "S5.LARGE16")] {
        let (app, group) = one(provider, GroupSpec { instance_type: Some(large.into()), ..draining(4) }).await;
        app.sim.groups().update(&group.id, |spec| spec.instance_type = None);
        group.api.delete("cache").await.expect(204);
        limit(&group, json!({"cpu": {"min": 15, "max": 18}})).await;
        refused(&group.increase(2).await, 409, "limit-exceeded");
        group.increase(1).await.ok();

        let members = group.members();
        refused(&group.remove(&members[..1]).await, 409, "limit-exceeded");
        group.remove(&members[4..]).await.ok();
        assert_eq!(group.writes(), 2);
    }
}

#[tokio::test]
async fn awaited_nodes_weigh_what_the_overrides_say() {
    let spec = GroupSpec { weight: 4, launches: Launches::Stall, ..GroupSpec::sized(0) };
    let (_app, group) = one(AWS, listing(&[("m5.large", Some(4))], spec)).await;
    limit(&group, json!({"nodes": {"max": 2}})).await;
    group.set(8).await.ok();
    refused(&group.set(9).await, 409, "limit-exceeded");
    let shown = group.refresh().await.ok();
    assert_eq!([&shown["undelivered"], &shown["node_counts"]["creating"]], [8, 2]);
    assert_eq!(weights(&group).await, [4, 4]);
}

#[tokio::test]
async fn a_member_that_states_no_weight_has_that_of_its_override() {
    let (_app, group) = one(AWS, GroupSpec { weight: 4, hides_weights: true, ..draining(8) }).await;
    assert_eq!(weights(&group).await, [4, 4]);
    refused(&group.decrease(4).await, 409, "would-remove-nodes");
    assert_eq!(group.writes(), 0);
}

#[tokio::test]
async fn a_target_in_memory_or_cpus_awaits_nodes_of_the_least_size() {
    for (capacity_type, target) in [("memory-mib", 32_768), ("vcpu", 8)] {
        let spec = GroupSpec { instance_type: None, launches: Launches::Stall, ..counted_in(capacity_type, 0) };
        let (_app, group) = without_a_type(spec, None).await;
        limit(&group, json!({"cpu": {"max": 8}, "nodes": {"max": 4}})).await;
        group.set(target).await.ok();
        refused(&group.increase(1).await, 409, "limit-exceeded");
        let shown = group.refresh().await.ok();
        assert_eq!([&shown["undelivered"], &shown["node_counts"]["creating"]], [target, 4]);
        assert_eq!(shown["target_unit"], capacity_type);
    }
}

#[tokio::test]
async fn members_of_a_group_that_counts_cpus_or_memory_weigh_what_their_type_has() {
    for (capacity_type, weight) in [("vcpu", 16), ("memory-mib", 65_536)] {
        let (app, group) = without_a_type(counted_in(capacity_type, 4 * weight), None).await;
        eventually(async || weights(&group).await, |weights| *weights == [weight; 4]).await;
        refused(&group.decrease(48).await, 409, "would-remove-nodes");
        assert_eq!(group.remove(&group.members()[..1]).await.ok()["target_size"], 3 * weight);
        assert_eq!((group.desired(), group.victims(), group.writes()), (3 * weight, 0, 1));
        assert_eq!(app.sim.calls("DescribeInstanceTypes"), 1);
    }
}

#[tokio::test]
async fn a_member_of_unknown_weight_stops_whatever_depends_on_it() {
    let dropped_type = GroupSpec { weight: 16, hides_weights: true, ..draining(64) };
    for spec in [counted_in("vcpu", 64), listing(&[("c5.large", Some(2))], dropped_type), counted_in("a-new-unit", 4)] {
        let target = spec.desired;
        let (app, group) = without_a_type(spec, Some("DescribeInstanceTypes")).await;
        let shown = group.get("").await.ok();
        assert_eq!((&shown["undelivered"], &shown["node_counts"]["creating"]), (&json!(null), &json!(0)));
        assert_eq!(group.get("/nodes").await.ok()["items"][0]["weight_unknown"], true);

        let first = &group.members()[..1];
        let detail = group.decrease(1).await.problem(409, "would-remove-nodes");
        assert!(group.members().iter().any(|id| detail.contains(id)), "{detail}");
        refused(&group.set(target - 1).await, 409, "would-remove-nodes");
        refused(&group.remove(first).await, 422, "unsupported");
        assert_eq!(group.writes(), 0);
        assert!(app.sim.calls("DescribeInstanceTypes") <= 1, "a failed lookup is remembered");

        group.post("/remove-nodes", json!({"ids": first, "decrement": false})).await.ok();
        group.increase(1).await.ok();
        assert_eq!((group.desired(), group.victims()), (target + 1, 0));
    }
}

#[tokio::test]
async fn a_unit_that_is_new_to_the_gateway_cannot_pass_a_limit() {
    let (_app, group) = without_a_type(counted_in("a-new-unit", 0), None).await;
    limit(&group, json!({"nodes": {"max": 100}})).await;
    assert!(group.increase(1).await.problem(422, "unsupported").contains("resource limits"));
    assert_eq!((&group.get("").await.ok()["target_unit"], group.writes()), (&json!("unknown"), 0));
}

#[tokio::test]
async fn a_resources_tag_can_only_make_a_limit_stricter() {
    const CPU_TAG: &str = "k8s.io/cluster-autoscaler/node-template/resources/cpu";
    for (instance_type, tagged) in [("m5.4xlarge", "2"), ("m5.large", "16")] {
        let spec = GroupSpec { instance_type: Some(instance_type.into()), ..GroupSpec::sized(2) };
        let (_app, group) = one(AWS, spec.tag(CPU_TAG, tagged)).await;
        limit(&group, json!({"cpu": {"min": 4, "max": 48}})).await;
        refused(&group.increase(2).await, 409, "limit-exceeded");
        refused(&group.remove(&group.members()[..1]).await, 409, "limit-exceeded");
        group.increase(1).await.ok();
        assert_eq!((group.desired(), group.writes()), (3, 1));
    }
}

#[tokio::test]
async fn a_listed_type_that_ec2_does_not_know_is_left_out_of_a_count() {
    let (_app, group) = one(AWS, listing(&[("m5.large", None), ("z9.retired", None)], GroupSpec::sized(2))).await;
    limit(&group, json!({"cpu": {"max": 6}})).await;
    refused(&group.increase(2).await, 409, "limit-exceeded");
    group.increase(1).await.ok();
    assert_eq!(group.writes(), 1);
}
