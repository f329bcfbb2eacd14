//! A removal on Tencent does what the group's scaling mode says at that moment, and no refusal passes for success.

use std::time::Duration;

use fleetgate::sim::{Fault, GroupSpec, Provider, RemovalCause};
use serde_json::json;

use super::fixture::{Cloud, each, items, slow_to_leave};
use crate::harness::Setup;

const WAKE_UP: &str = "WAKE_UP_STOPPED_SCALING";
const REMOVE: &str = "RemoveInstances";
const STOP: &str = "StopAutoScalingInstances";
const RESIZE: &str = "ModifyDesiredCapacity";

fn in_mode(mode: Option<&str>) -> GroupSpec {
    GroupSpec { scaling_mode: mode.map(Into::into), ..GroupSpec::sized(3) }
}

#[tokio::test]
async fn a_wake_up_group_stops_its_nodes_and_starts_them_again() {
    let cloud = Cloud::one(Provider::Tencent, in_mode(Some(WAKE_UP))).await;
    let members = cloud.members();
    assert_eq!(cloud.remove(&members[..2]).await.ok()["target_size"], 1);
    assert_eq!(cloud.sim.log(STOP)[0].params.get("StoppedMode"), Some("STOP_CHARGING"));
    assert_eq!(each(&cloud.fresh_nodes().await, "state"), ["running", "stopped", "stopped"]);

    assert_eq!(cloud.remove(&members[..2]).await.ok()["target_size"], 1);
    assert_eq!(cloud.increase(2).await.ok()["target_size"], 3);
    assert_eq!((cloud.members(), cloud.calls([STOP, REMOVE, RESIZE])), (members, [1, 0, 1]));
}

#[tokio::test]
async fn a_node_that_was_woken_can_be_stopped_again() {
    let cloud = Cloud::one(Provider::Tencent, in_mode(Some(WAKE_UP))).await;
    let node = &cloud.members()[..1];
    cloud.remove(node).await.ok();
    cloud.increase(1).await.ok();
    cloud.app.advance(11);
    assert_eq!(each(&cloud.fresh_nodes().await, "state"), ["running"; 3]);
    assert_eq!(cloud.remove(node).await.ok()["target_size"], 2);
    assert_eq!((cloud.desired(), cloud.sim.calls(STOP)), (2, 2));
}

#[tokio::test]
async fn the_mode_is_read_afresh_for_every_removal() {
    let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(3)).await;
    assert_eq!(cloud.get(cloud.path("")).await.ok()["scaling_mode"], "classic");
    cloud.remove(&cloud.members()[..1]).await.ok();
    cloud.groups().update(&cloud.id, |spec| spec.scaling_mode = Some(WAKE_UP.into()));
    cloud.remove(&cloud.members()[..1]).await.ok();
    assert_eq!(cloud.removal_causes(), [RemovalCause::Named, RemovalCause::Stopped]);
    assert_eq!(cloud.calls([REMOVE, STOP]), [1, 1]);
}

#[tokio::test]
async fn registering_again_keeps_the_mode() {
    let cloud = Cloud::start(Setup::new().await, Provider::Tencent, [], "").await;
    let id = cloud.groups().create(Provider::Tencent, in_mode(Some(WAKE_UP)));
    let register = || cloud.put(format!("node-groups/{id}/registration"), json!({ "max_size": 9 }));
    register().await.expect(201);
    cloud.post("refresh", json!({})).await;
    assert_eq!(register().await.ok()["changed"], false);
    assert_eq!(cloud.get(format!("node-groups/{id}")).await.ok()["scaling_mode"], "wake-up-stopped");
    cloud.post(format!("node-groups/{id}/remove-nodes"), json!({ "ids": [cloud.groups().members(&id)[0]] })).await.ok();
    assert_eq!(cloud.calls([STOP, REMOVE]), [1, 0]);
}

#[tokio::test]
async fn an_unknown_mode_refuses_removals_and_nothing_else() {
    for mode in [None, Some("SOMETHING_NEW")] {
        let cloud = Cloud::start(Setup::new().await, Provider::Tencent, [in_mode(mode), GroupSpec::sized(1)], "").await;
        let groups = items(cloud.get("node-groups").no_cache().await.ok());
        assert_eq!(each(&groups, "scaling_mode"), ["classic", "unknown"]);
        for dry_run in [true, false] {
            let body = json!({ "ids": [cloud.members()[0]], "dry_run": dry_run });
            let detail = cloud.post(cloud.path("/remove-nodes"), body).await.problem(422, "unsupported");
            assert!(detail.contains("scaling mode"), "{detail}");
        }
        cloud.increase(1).await.ok();
        assert_eq!(cloud.calls([REMOVE, STOP, RESIZE]), [0, 0, 1]);
    }
}

#[tokio::test]
async fn replacing_a_node_is_unsupported() {
    let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(3)).await;
    let body = json!({ "ids": [cloud.members()[0]], "decrement": false });
    cloud.post(cloud.path("/remove-nodes"), body).await.problem(422, "unsupported");
    assert_eq!(cloud.calls([REMOVE, STOP, RESIZE]), [0, 0, 0]);
}

#[tokio::test]
async fn nodes_that_cannot_stop_being_charged_for_are_stopped_all_the_same() {
    let cloud = Cloud::one(Provider::Tencent, in_mode(Some(WAKE_UP))).await;
    cloud.sim.fail_next(
        STOP,
        1,
        Fault::code(200, "ResourceUnavailable.InstanceNotSupportStopCharging", "Local disks."),
    );
    cloud.remove(&cloud.members()[..1]).await.ok();
    let modes: Vec<_> = cloud.sim.log(STOP).iter().map(|it| it.params.get("StoppedMode").unwrap().to_owned()).collect();
    assert_eq!(modes, ["STOP_CHARGING", "KEEP_CHARGING"]);
    assert_eq!((cloud.desired(), cloud.removal_causes()), (2, vec![RemovalCause::Stopped]));
}

#[tokio::test]
async fn a_removal_refused_under_status_200_is_no_success() {
    for (code, problem) in [
        ("ResourceInsufficient.InServiceInstanceBelowMinSize", "cloud-error"),
        ("ResourceNotFound.InstancesNotInAutoScalingGroup", "cloud-error"),
        ("AuthFailure.UnauthorizedOperation", "cloud-denied"),
    ] {
        let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(3)).await;
        cloud.sim.fail(REMOVE, Fault::code(200, code, "No."));
        let reply = cloud.remove(&cloud.members()[..1]).await;
        reply.problem(502, problem);
        assert!(
            reply.text.contains(code) && reply.text.contains(&cloud.sim.log(REMOVE)[0].request_id),
            "{}",
            reply.text
        );
        assert_eq!((cloud.target().await, cloud.sim.calls(REMOVE)), (json!(3), 1));
    }
}

#[tokio::test]
async fn a_disabled_group_refuses_a_resize_in_the_clouds_words() {
    let cloud = Cloud::one(Provider::Tencent, GroupSpec { disabled: true, ..GroupSpec::sized(3) }).await;
    assert!(cloud.increase(1).await.problem(502, "cloud-error").contains("disabled"));
    assert_eq!((cloud.target().await, cloud.sim.calls(RESIZE)), (json!(3), 1));
}

#[tokio::test]
async fn a_large_removal_goes_in_calls_of_a_hundred() {
    let cloud = Cloud::one(Provider::Tencent, slow_to_leave(150)).await;
    assert_eq!(cloud.remove(&cloud.members()[..130]).await.ok()["target_size"], 20);
    let sizes: Vec<_> = cloud.sim.log(REMOVE).iter().map(|call| call.params.list("InstanceIds").len()).collect();
    assert_eq!((sizes, cloud.desired()), (vec![100, 30], 20));
}

#[tokio::test]
async fn an_activity_that_fails_later_shows_on_the_operation() {
    let late_failure = Some("The hook timed out.".into());
    let spec = GroupSpec { late_failure, terminate_delay: Duration::from_secs(20), ..GroupSpec::sized(3) };
    let cloud = Cloud::one(Provider::Tencent, spec).await;
    let operation = cloud.remove(&cloud.members()[..1]).await.ok();
    let failed = cloud.operation_becomes(&operation, "failed").await;
    assert!(failed.to_string().contains("The hook timed out."), "{failed}");
    assert_eq!(each(&cloud.fresh_nodes().await, "state"), ["running"; 3]);
    assert_eq!((cloud.target().await, cloud.sim.calls(REMOVE)), (json!(3), 1));
    assert!(cloud.sim.calls("DescribeAutoScalingActivities") <= 10);
}

#[tokio::test]
async fn a_change_while_the_instances_are_listed_is_seen_before_the_write() {
    let spec = GroupSpec { boot_delay: Duration::from_secs(3600), ..GroupSpec::sized(3) };
    let cloud = Cloud::one(Provider::Tencent, spec).await;
    for (route, outside, status, size) in [("/increase", 10, 200, 11), ("/decrease-target", 12, 409, 12)] {
        cloud.sim.reset_calls();
        let listed = cloud.sim.hold_next("DescribeAutoScalingInstances");
        let writing = cloud.post(cloud.path(route), json!({ "delta": 1 })).spawn();
        listed.arrived().await;
        cloud.groups().set_desired(&cloud.id, outside);
        listed.release();
        assert_eq!((writing.await.unwrap().status, cloud.desired(), cloud.removal_causes()), (status, size, vec![]));
        assert_eq!(cloud.calls(["DescribeAutoScalingInstances", RESIZE]), [2, usize::from(status == 200)]);
    }
}

#[tokio::test]
async fn listings_that_disagree_twice_permit_no_write() {
    let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(3)).await;
    let listings = [5, 7].map(|size| (size, cloud.sim.hold_next("DescribeAutoScalingInstances")));
    let decreasing = cloud.post(cloud.path("/decrease-target"), json!({ "delta": 1 })).spawn();
    for (size, listed) in listings {
        listed.arrived().await;
        cloud.groups().set_desired(&cloud.id, size);
        listed.release();
    }
    let detail = decreasing.await.unwrap().problem(503, "cloud-unavailable");
    assert!(detail.contains("7 instances are in service, but 5 are listed"), "{detail}");
    assert_eq!(cloud.calls(["DescribeAutoScalingInstances", RESIZE]), [2, 0]);
}
