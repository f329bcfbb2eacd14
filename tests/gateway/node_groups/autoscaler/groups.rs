//! Which groups an autoscaler sees, and that seeing them is free.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use serde_json::json;

use super::super::fixture::{Group, REFRESH, prepare, stranger};
use super::{Autoscaler, assert_refused, by_id, one, start_with, unregistered, with_autoscaler};
use crate::harness::eventually;
use crate::harness::grpc::{FAILED_PRECONDITION, Message, NOT_FOUND};

on_every_provider!(
    a_loop_costs_no_cloud_call,
    another_clusters_group_does_not_exist,
    a_group_that_lost_its_tag_takes_no_write,
    a_foreign_node_is_not_managed,
    a_group_that_goes_bad_is_left_out_from_the_next_loop,
);

async fn a_loop_costs_no_cloud_call(provider: Provider) {
    let (app, blue, group) = one(provider, GroupSpec::sized(3).bounds(1, 9)).await;
    // Not even when what is cached has been declared out of date.
    group.api.delete("cache?kind=node-groups").await.expect(204);
    for method in ["Refresh", "GPULabel", "GetAvailableGPUTypes", "Cleanup"] {
        blue.0.call(method, Message::default()).await.unwrap();
    }
    assert_eq!(blue.groups().await.unwrap(), [(group.id.clone(), 1, 9)]);
    assert_eq!(blue.size(&group).await, 3);
    let ids = blue.ids(&group).await;
    assert_eq!(ids.len(), 3);
    for id in &ids {
        assert_eq!(blue.group_of(id).await.as_ref(), Some(&group.id));
    }
    assert_eq!(blue.group_of(&stranger(provider, 7)).await, None);
    assert_ne!(blue.template(&group).await, Message::default());
    assert_eq!(blue.0.call("NodeGroupGetOptions", by_id(&group)).await, Ok(Message::default()));
    assert_eq!(app.sim.total_calls(), 0);
}

async fn another_clusters_group_does_not_exist(provider: Provider) {
    let specs = [GroupSpec::sized(2).tag("cluster", "blue"), GroupSpec::sized(2).tag("cluster", "green")];
    let (setup, ids) = prepare(provider, specs, "").await;
    let setup = with_autoscaler(setup, "blue", provider, "tags = { cluster = \"blue\" }");
    let app = with_autoscaler(setup, "green", provider, &format!("node_groups = [{:?}]", ids[1])).start().await;
    let [ours, theirs] = ids.map(|id| Group::new(&app, &app.sim, provider, &id));
    let blue = Autoscaler::connect(&app, "blue").await;
    let green = Autoscaler::connect(&app, "green").await;
    eventually(async || blue.group_ids().await, |ids| *ids == [ours.id.clone()]).await;
    eventually(async || green.group_ids().await, |ids| *ids == [theirs.id.clone()]).await;
    let their_nodes = green.ids(&theirs).await;
    app.sim.reset_calls();

    assert_eq!(blue.group_of(&their_nodes[0]).await, None);
    for method in ["NodeGroupTargetSize", "NodeGroupNodes", "NodeGroupTemplateNodeInfo", "NodeGroupGetOptions"] {
        assert_refused(blue.0.call(method, by_id(&theirs)).await, NOT_FOUND, "has no node group");
    }
    assert_refused(blue.increase(&theirs, 1).await, NOT_FOUND, "has no node group");
    assert_refused(blue.decrease(&theirs, -1).await, NOT_FOUND, "has no node group");
    assert_refused(blue.delete(&theirs, &their_nodes).await, NOT_FOUND, "has no node group");
    assert_refused(blue.delete(&ours, &their_nodes).await, FAILED_PRECONDITION, "is not in node group");
    assert_eq!(ours.reads() + ours.writes(), 0);
}

async fn a_group_that_lost_its_tag_takes_no_write(provider: Provider) {
    let spec = GroupSpec::sized(2).tag("cluster", "blue");
    let (app, blue, [group]) = start_with(provider, [spec], "", "tags = { cluster = \"*\" }", 1).await;
    let nodes = blue.ids(&group).await;
    app.sim.groups().update(&group.id, |spec| spec.tags.clear());
    assert_eq!(blue.delete(&group, &nodes).await.unwrap_err().code, NOT_FOUND);
    assert_eq!(group.writes(), 0);
    assert_eq!(blue.groups().await.unwrap(), []);
}

async fn a_foreign_node_is_not_managed(provider: Provider) {
    let (app, blue, group) = one(provider, GroupSpec::sized(1)).await;
    let lookalike = format!("gce://project/zone/{}", group.members()[0]);
    let long = "x".repeat(10_000);
    for id in
        ["", " ", "aws:///us-east-1a/fargate-ip-10-0-0-1", "i-12", "fleetgate://", "fleetgate://x/1", &lookalike, &long]
    {
        assert_eq!(blue.group_of(id).await, None, "{id}");
    }
    assert_eq!(blue.0.call("NodeGroupForNode", Message::default()).await, Ok(Message::default()));
    assert_eq!(app.sim.total_calls(), 0);
}

async fn a_group_that_goes_bad_is_left_out_from_the_next_loop(provider: Provider) {
    let (app, blue, [bad, good]) = start_with(provider, [GroupSpec::sized(2), GroupSpec::sized(3)], "", "", 2).await;
    let nodes = blue.ids(&bad).await;
    app.sim.groups().delete(&bad.id);
    bad.refresh().await.expect(404);

    // The loop that listed it must not meet an error.
    assert_eq!((blue.size(&bad).await, blue.ids(&bad).await), (2, nodes.clone()));
    assert_refused(blue.increase(&bad, 1).await, FAILED_PRECONDITION, "is left out");
    assert_eq!(blue.group_ids().await, std::slice::from_ref(&good.id));
    assert_eq!(blue.group_of(&nodes[0]).await, None);
    assert_eq!(blue.size(&good).await, 3);
}

#[tokio::test]
async fn a_group_without_a_template_is_left_out() {
    let unknown = GroupSpec { instance_type: Some("zz9.plural".into()), ..GroupSpec::sized(0) };
    let (_app, blue, [bad, good]) = start_with(Provider::Aws, [unknown, GroupSpec::sized(0)], "", "", 1).await;
    assert_eq!(blue.group_ids().await, [good.id]);
    assert_refused(blue.increase(&bad, 1).await, FAILED_PRECONDITION, "its node template");
}

#[tokio::test]
async fn a_tencent_group_is_left_out_until_its_provider_ids_are_known() {
    let provider = Provider::Tencent;
    let (setup, [id]) = prepare(provider, [GroupSpec::sized(2)], "").await;
    setup.sim.fail("DescribeZones", Fault::Denied);
    let app = with_autoscaler(setup, "blue", provider, "").start().await;
    let group = Group::new(&app, &app.sim, provider, &id);
    let blue = Autoscaler::connect(&app, "blue").await;
    group.get("").await.ok();
    assert_eq!(blue.groups().await.unwrap(), []);
    assert_refused(blue.increase(&group, 1).await, FAILED_PRECONDITION, "provider id");

    app.sim.heal();
    app.advance(REFRESH);
    eventually(async || blue.group_ids().await, |ids| ids.len() == 1).await;
    assert!(blue.ids(&group).await.iter().all(|id| id.starts_with("qcloud:///1000")));
}

#[tokio::test]
async fn the_prefix_of_provider_ids_is_a_setting() {
    let lines = "provider_id_prefix = \"oci://\"";
    let (_app, blue, [group]) = start_with(Provider::Oci, [GroupSpec::sized(1)], "", lines, 1).await;
    let expected = format!("oci://{}", group.members()[0]);
    assert_eq!(blue.ids(&group).await, std::slice::from_ref(&expected));
    assert_eq!(blue.group_of(&expected).await, Some(group.id.clone()));
    blue.delete_nodes(&group, [unregistered(&expected)]).await.unwrap();
    assert_eq!(group.desired(), 0);
}

#[tokio::test]
async fn a_wrong_prefix_gets_no_working_node_deleted() {
    let (_app, blue, group) = one(Provider::Oci, GroupSpec::sized(2)).await;
    let listed = blue.ids(&group).await.remove(0);
    let in_cluster = format!("oci://{listed}");
    assert_eq!(blue.group_of(&in_cluster).await, Some(group.id.clone()));
    let deleted = blue.delete_nodes(&group, [unregistered(&listed)]).await;
    assert_refused(deleted, FAILED_PRECONDITION, "`provider_id_prefix`");
    assert_eq!(group.writes(), 0);
    // A node that the autoscaler has drained is another matter.
    blue.delete(&group, &[in_cluster]).await.unwrap();
    assert_eq!(group.desired(), 1);
}

#[tokio::test]
async fn a_mismatch_is_noticed_whatever_the_prefix_or_the_scheme() {
    for (lines, scheme) in [("provider_id_prefix = \"aws:///\"", "aws"), ("", "ec2")] {
        let (_app, blue, [group]) = start_with(Provider::Aws, [GroupSpec::sized(1)], "", lines, 1).await;
        blue.group_of(&format!("{scheme}:///us-east-1a/{}", group.members()[0])).await;
        let deleted = blue.delete_nodes(&group, [unregistered(&blue.ids(&group).await[0])]).await;
        assert_refused(deleted, FAILED_PRECONDITION, "may be a working node");
        assert_eq!(group.writes(), 0);
    }
}

#[tokio::test]
async fn in_a_group_of_two_autoscalers_neither_deletes_what_may_be_the_others_node() {
    let green = "[autoscalers.green]\ncloud = \"aws\"\nlisten = \"127.0.0.1:0\"";
    let (_app, blue, [group]) = start_with(Provider::Aws, [GroupSpec::sized(2)], "", green, 1).await;
    let ids = blue.ids(&group).await;
    assert_refused(blue.delete_nodes(&group, [unregistered(&ids[0])]).await, FAILED_PRECONDITION, "another autoscaler");
    blue.delete(&group, &ids[..1]).await.unwrap();
    assert_eq!((group.desired(), group.writes()), (1, 1));
}

#[tokio::test]
async fn what_is_reserved_is_not_allocatable() {
    let lines = "reserved = { cpu = \"100m\", memory = \"1Gi\", pods = \"500\" }";
    let (_app, blue, [group]) = start_with(Provider::Aws, [GroupSpec::sized(0)], "", lines, 1).await;
    let status = blue.template(&group).await.get(3);
    let amounts = |field| -> serde_json::Value {
        let entries = status.all(field).into_iter().map(|entry| (entry.text(1), entry.get(2).text(1)));
        entries.filter(|(name, _)| name != "ephemeral-storage").collect()
    };
    assert_eq!(amounts(1), json!({"cpu": "2", "memory": "8192Mi", "pods": "110"}));
    assert_eq!(amounts(2), json!({"cpu": "1900m", "memory": "7516192768", "pods": "0"}));
}

#[tokio::test]
async fn an_option_of_a_later_release_keeps_its_default() {
    let tag = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/scaledownunneededtime";
    let (_app, blue, group) = one(Provider::Aws, GroupSpec::sized(0).tag(tag, "0s")).await;
    let ten_minutes = Message::default().with_number(1, 600);
    let defaults = Message::default().with_bytes(8, &ten_minutes).with_bytes(11, &ten_minutes);
    let options = blue.0.call("NodeGroupGetOptions", by_id(&group).with_bytes(2, defaults)).await.unwrap().get(1);
    assert_eq!(options.get(8).all(1), [Message(vec![0])], "the zero must be on the wire to replace the default");
    assert_eq!(options.get(11), ten_minutes);
}
