//! Tencent's listings are read whole, within its limits on ids and filters, and one group never spoils another.

use fleetgate::sim::{Fault, GroupSpec, Launches, Provider, Rule};
use serde_json::json;

use super::fixture::{Cloud, each, items, sorted};
use crate::harness::Setup;

const GROUPS: &str = "DescribeAutoScalingGroups";
const INSTANCES: &str = "DescribeAutoScalingInstances";
const CONFIGURATIONS: &str = "DescribeLaunchConfigurations";

async fn groups_of(count: usize, size: u32, lines: &str) -> Cloud {
    Cloud::start(Setup::new().await, Provider::Tencent, vec![GroupSpec::sized(size); count], lines).await
}

#[tokio::test]
async fn a_hundred_and_one_groups_stay_within_the_limits_on_ids_and_filters() {
    let cloud = groups_of(101, 2, "").await;
    let groups = items(cloud.get("node-groups").no_cache().await.ok());
    assert_eq!(each(&groups, "id"), sorted(cloud.ids.clone()));
    assert!(groups.iter().all(|group| group["target_size"] == 2 && group["error"].is_null()));
    assert_eq!(cloud.calls([GROUPS, INSTANCES]), [2, 21]);
    assert!(cloud.sim.log("*").iter().all(|call| call.error_code.is_none()));
}

#[tokio::test]
async fn with_no_groups_the_account_is_not_listed() {
    let cloud = groups_of(0, 0, "").await;
    cloud.groups().create(Provider::Tencent, GroupSpec::sized(1));
    cloud.post("refresh", json!({})).await;
    assert_eq!(items(cloud.get("node-groups").no_cache().await.ok()).len(), 0);
    assert_eq!(cloud.sim.total_calls(), 0);
}

#[tokio::test]
async fn an_instance_that_arrives_between_pages_loses_and_repeats_none() {
    let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(150).bounds(0, 200)).await;
    let first_page = cloud.sim.hold_next(INSTANCES);
    let reading = cloud.get(cloud.path("/nodes")).no_cache().spawn();
    first_page.arrived().await;
    cloud.groups().set_desired(&cloud.id, 151);
    first_page.release();
    assert_eq!(each(&items(reading.await.unwrap().ok()), "id"), sorted(cloud.members()));
    assert_eq!(cloud.sim.calls(INSTANCES), 2);
}

#[tokio::test]
async fn instances_replaced_between_pages_start_the_listing_again() {
    let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(150)).await;
    let first_page = cloud.sim.hold_next(INSTANCES);
    let reading = cloud.get(cloud.path("/nodes")).no_cache().spawn();
    first_page.arrived().await;
    // The total stays at 150, while every offset moves by two.
    cloud.members()[..2].iter().for_each(|node| cloud.groups().terminate(&cloud.id, node));
    first_page.release();
    assert_eq!(each(&items(reading.await.unwrap().ok()), "id"), sorted(cloud.members()));
    assert_eq!((cloud.members().len(), cloud.sim.calls(INSTANCES)), (150, 4));
}

#[tokio::test]
async fn a_failed_later_page_publishes_nothing() {
    let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(150)).await;
    cloud.sim.inject(Rule::new(INSTANCES, Fault::Denied).after(1));
    cloud.get(cloud.path("/nodes")).no_cache().await.problem(502, "cloud-denied");
    assert_eq!(cloud.sim.calls(INSTANCES), 2);
    assert_eq!(items(cloud.get(cloud.path("/nodes")).await.ok()).len(), 150);
}

#[tokio::test]
async fn nodes_that_leave_between_the_two_listings_are_no_undelivered_capacity() {
    let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(5)).await;
    let described = cloud.sim.hold_next(GROUPS);
    let reading = cloud.get(cloud.path("/target-size")).no_cache().spawn();
    described.arrived().await;
    cloud.groups().set_desired(&cloud.id, 3);
    described.release();
    assert_eq!(reading.await.unwrap().ok()["target_size"], 3);
    assert_eq!(cloud.calls([GROUPS, INSTANCES]), [2, 2]);
}

#[tokio::test]
async fn a_group_whose_instances_cannot_be_listed_does_not_spoil_those_that_share_its_call() {
    let cloud = groups_of(5, 2, "").await;
    cloud.sim.inject(Rule::new(INSTANCES, Fault::Unavailable).containing(&cloud.id));
    cloud.ids.iter().for_each(|id| cloud.groups().set_desired(id, 3));
    cloud.post("refresh", json!({})).await;
    assert_eq!(cloud.calls([GROUPS, INSTANCES]), [1, 3 + 5]);
    for group in items(cloud.get("node-groups").await.ok()) {
        let is_bad = group["id"] == cloud.id;
        assert_eq!((&group["target_size"], group["error"].is_null()), (&json!(if is_bad { 2 } else { 3 }), !is_bad));
    }
}

#[tokio::test]
async fn an_outage_of_the_instance_listing_is_not_tried_for_every_group() {
    for (fault, calls) in [(Fault::Unavailable, 4 * (3 + 5)), (Fault::Denied, 4)] {
        let cloud = groups_of(100, 1, "").await;
        cloud.sim.fail(INSTANCES, fault);
        cloud.post("refresh", json!({})).await;
        assert_eq!(cloud.calls([GROUPS, INSTANCES]), [1, calls]);
    }
}

#[tokio::test]
async fn a_throttled_part_of_a_refresh_leaves_every_node_with_its_group() {
    let cloud = groups_of(15, 1, "max_attempts = 1").await;
    cloud.sim.inject(Rule::new(INSTANCES, Fault::Throttle).containing(&cloud.ids[7]));
    cloud.post("refresh", json!({})).await;
    for id in &cloud.ids {
        let node = &cloud.groups().members(id)[0];
        assert_eq!(cloud.get(format!("instances/{node}/node-group")).await.ok()["id"], *id);
    }
    assert_eq!(cloud.calls([GROUPS, INSTANCES]), [1, 3]);
}

#[tokio::test]
async fn discovery_needs_every_tag_even_past_ten_filters() {
    let setup = Setup::new().await;
    let tagged = |count| (0..count).fold(GroupSpec::sized(1), |spec, n| spec.tag(&format!("k{n:02}"), "v"));
    let wanted: Vec<_> = (0..120).map(|_| setup.sim.groups().create(Provider::Tencent, tagged(11))).collect();
    for other in [tagged(10), tagged(11).tag("k03", "w"), tagged(0)] {
        setup.sim.groups().create(Provider::Tencent, other);
    }
    let tags: Vec<_> = (1..11).map(|n| format!("k{n:02} = \"v\"")).collect();
    let lines = format!("discover_tags = {{ k00 = \"*\", {} }}", tags.join(", "));
    let cloud = Cloud::start(setup, Provider::Tencent, [], &lines).await;
    cloud.post("refresh", json!({})).await;
    assert_eq!(cloud.sim.calls(GROUPS), 2 + 2);
    assert_eq!(each(&items(cloud.get("node-groups").await.ok()), "id"), sorted(wanted));
}

#[tokio::test]
async fn every_life_cycle_state_has_its_class() {
    let classes = [
        ("running", "IN_SERVICE MODIFYING_LB SOMETHING_NEW"),
        ("creating", "CREATING ATTACHING ATTACHING_LB STARTING IN_LAUNCHING_HOOK"),
        ("deleting", "TERMINATING DETACHING DETACHING_LB STOPPING IN_TERMINATING_HOOK"),
        ("stopped", "STOPPED"),
        ("failed", "CREATION_FAILED TERMINATION_FAILED ATTACH_FAILED DETACH_FAILED START_FAILED STOP_FAILED"),
    ];
    let states: Vec<_> =
        classes.iter().flat_map(|(class, words)| words.split(' ').map(move |it| (*class, it))).collect();
    let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(states.len() as u32)).await;
    let members = cloud.members();
    for (id, (_, word)) in members.iter().zip(&states) {
        cloud.groups().update_node(&cloud.id, id, |node| node.wire_state = Some((*word).into()));
    }
    let nodes = cloud.fresh_nodes().await;
    for (id, (class, word)) in members.iter().zip(states) {
        let node = nodes.iter().find(|node| node["id"] == *id).unwrap();
        let misleads = ["SOMETHING_NEW", "DETACHING", "DETACHING_LB", "STOPPING"].contains(&word);
        let code = (class == "failed" || misleads).then_some(word);
        assert_eq!((node["state"].as_str(), node["error"]["code"].as_str()), (Some(class), code));
    }
    assert_eq!(cloud.calls([GROUPS, INSTANCES]), [1, 1]);
}

#[tokio::test]
async fn provider_ids_wait_for_the_zone_numbers_and_nothing_else_does() {
    let setup = Setup::new().await;
    setup.sim.fail("DescribeZones", Fault::Denied);
    let cloud = Cloud::start(setup, Provider::Tencent, [GroupSpec::sized(1)], "").await;
    assert_eq!(each(&cloud.fresh_nodes().await, "provider_id"), ["null"]);
    assert_eq!(cloud.sim.calls("DescribeZones"), 0);

    cloud.sim.heal();
    let node = &cloud.members()[0];
    for _ in 0..2 {
        cloud.app.advance(61);
        assert_eq!(each(&cloud.fresh_nodes().await, "provider_id"), [format!("qcloud:///100003/{node}")]);
    }
    assert_eq!(cloud.sim.calls("DescribeZones"), 1);
    for zone in ["100003", ""] {
        let path = format!("instances/qcloud:%2F%2F%2F{zone}%2F{node}/node-group");
        assert_eq!(cloud.get(path).await.ok()["id"], cloud.id);
    }
}

#[tokio::test]
async fn a_malformed_id_never_reaches_a_shared_call() {
    let cloud = groups_of(1, 1, "").await;
    for id in ["ins-1122", "ins-ABCDEFGH", "*"] {
        cloud.get(format!("instances/{id}/node-group")).await.problem(400, "invalid-request");
    }
    cloud.get("instances/i-0123456789abcdef0/node-group").await.problem(404, "no-node-group");
    cloud.put("node-groups/workers/registration", json!({})).await.problem(400, "invalid-request");
    assert_eq!(cloud.sim.total_calls(), 0);
}

#[tokio::test]
async fn a_template_joins_the_configuration_the_type_the_subnet_and_the_tags() {
    for (name, cpu, gib, gpu, architecture) in [("GN7.2XLARGE32", 8, 32, 1, "amd64"), ("SR1.MEDIUM4", 2, 4, 0, "arm64")]
    {
        let spec = GroupSpec {
            instance_type: Some(name.into()),
            labels: [("team".into(), "游戏".into())].into(),
            taints: [("dedicated".into(), "games:NoSchedule".into())].into(),
            ..GroupSpec::default()
        };
        let cloud = Cloud::one(Provider::Tencent, spec).await;
        let template = cloud.get(cloud.path("/template")).await.ok();
        let fields = ["instance_type", "cpu", "memory_mib", "gpu", "architecture", "zone"].map(|it| &template[it]);
        assert_eq!(json!(fields), json!([name, cpu, gib * 1024, gpu, architecture, "ap-guangzhou-3"]));
        assert_eq!(template["labels"]["team"], "游戏");
        assert_eq!(template["taints"], json!([{ "key": "dedicated", "value": "games", "effect": "NoSchedule" }]));
        assert_eq!(cloud.get(cloud.path("/template")).await.ok(), template);
        assert_eq!(cloud.calls(["DescribeInstanceTypeConfigs", "DescribeSubnets"]), [1, 1]);
    }
}

#[tokio::test]
async fn a_type_changed_within_the_same_configuration_reaches_the_template() {
    let cloud =
        Cloud::one(Provider::Tencent, GroupSpec { launch_name: Some("one".into()), ..Default::default() }).await;
    assert_eq!(cloud.get(cloud.path("/template")).await.ok()["cpu"], 2);
    cloud.groups().update(&cloud.id, |spec| spec.instance_type = Some("S5.LARGE16".into()));
    cloud.sim.reset_calls();
    cloud.app.advance(3600);
    assert_eq!(cloud.get(cloud.path("/template")).await.ok()["cpu"], 4);
    assert_eq!(cloud.calls([CONFIGURATIONS, "DescribeInstanceTypeConfigs"]), [1, 1]);
}

#[tokio::test]
async fn a_failed_launch_shows_its_reason_with_or_without_details() {
    for (hidden, code) in [(false, json!("ResourceInsufficient.SpecifiedInstanceType")), (true, json!(null))] {
        let spec = GroupSpec { launches: Launches::Fail("The type is sold out.".into()), ..GroupSpec::sized(2) };
        let cloud = Cloud::one(Provider::Tencent, spec).await;
        cloud.groups().configure(|switches| switches.tencent_hides_failure_details = hidden);
        cloud.increase(1).await.ok();
        cloud.post("refresh", json!({})).await;
        let look =
            async || items(cloud.get(cloud.path("/nodes")).await.ok()).into_iter().find(|it| it["state"] == "failed");
        let failed = crate::harness::eventually(look, Option::is_some).await.unwrap();
        assert_eq!(
            failed["error"],
            json!({ "code": code, "message": "The type is sold out.", "out_of_capacity": true })
        );
        assert!(cloud.sim.calls("DescribeAutoScalingActivities") <= 2);
        assert_eq!(cloud.decrease(1).await.ok()["target_size"], 2);
        assert_eq!(cloud.removal_causes(), []);
    }
}
