//! What a cloud does by itself, or for somebody else, around a write never costs a node or falsifies a record.

use std::time::Duration;

use fleetgate::sim::{Fault, GroupSpec, Provider, RemovalCause, Rule};
use serde_json::json;

use super::fixture::{BOTH, Cloud, items, slow_to_leave};
use crate::harness::{Setup, eventually};

#[tokio::test]
async fn a_replacement_that_reads_do_not_show_yet_is_not_cancelled() {
    for provider in [Provider::Aws, Provider::Oci] {
        let spec = GroupSpec { read_lag: Duration::from_secs(8), ..slow_to_leave(5) };
        let cloud = Cloud::start(Setup::new().await, provider, [spec], "timeout = \"3s\"").await;
        cloud.post(cloud.path("/remove-nodes"), json!({ "ids": [cloud.members()[0]], "decrement": false })).await.ok();
        let status = cloud.decrease(1).await.status;
        assert_eq!((status, cloud.removal_causes()), (409, vec![RemovalCause::Named]));
        assert_eq!(cloud.sim.calls(provider.resize_action()), 0);
    }
}

#[tokio::test]
async fn a_size_that_was_put_back_is_no_proof_that_reads_have_caught_up() {
    let cloud = Cloud::start(Setup::new().await, Provider::Tencent, [slow_to_leave(5)], "timeout = \"3s\"").await;
    cloud.groups().freeze_reads(&cloud.id);
    cloud.remove(&cloud.members()[..1]).await.ok();
    cloud.put(cloud.path("/target-size"), json!({ "target_size": 5 })).await.ok();
    let status = cloud.decrease(1).await.status;
    assert_eq!((status, cloud.removal_causes()), (409, vec![RemovalCause::Named]));
    assert_eq!(cloud.sim.calls("ModifyDesiredCapacity"), 1);
}

#[tokio::test]
async fn a_write_that_waited_long_for_the_budget_does_not_act_on_its_old_read() {
    let lines = "timeout = \"60s\"\nbudget = { rate = 0.3, burst = 2 }";
    let cloud = Cloud::start(Setup::new().await, Provider::Aws, [GroupSpec::sized(3)], lines).await;
    // The start and this write's read take the burst.
    let increasing = cloud.post(cloud.path("/increase"), json!({ "delta": 1 })).spawn();
    eventually(async || items(cloud.get("/v1/operations").await.ok()), |recorded| !recorded.is_empty()).await;
    cloud.groups().set_desired(&cloud.id, 10);
    increasing.await.unwrap();
    assert_eq!(cloud.removal_causes(), []);
    assert!(cloud.sim.calls("SetDesiredCapacity") <= 1);
}

#[tokio::test]
async fn a_pool_that_shrinks_between_two_deletes_stays_at_its_minimum() {
    let cloud = Cloud::one(Provider::Oci, slow_to_leave(5).bounds(3, 9)).await;
    let first = cloud.sim.hold_next("DeleteNode");
    let removing = cloud.post(cloud.path("/remove-nodes"), json!({ "ids": cloud.members()[2..4] })).spawn();
    first.arrived().await;
    cloud.groups().set_desired(&cloud.id, 3);
    first.release();
    let status = removing.await.unwrap().status;
    assert_eq!((cloud.desired(), cloud.members().len(), status), (3, 3, 502));
    assert_eq!(cloud.sim.calls("DeleteNode"), 1);
}

#[tokio::test]
async fn a_size_that_the_cloud_gave_up_on_is_no_longer_served() {
    let spec = GroupSpec { late_failure: Some("No.".into()), ..GroupSpec::sized(3) };
    let cloud = Cloud::start(Setup::new().await, Provider::Oci, [spec], "lag_window = \"1h\"").await;
    let operation = cloud.increase(2).await.ok();
    cloud.operation_becomes(&operation, "failed").await;
    assert_eq!((cloud.fresh_target().await, cloud.sim.calls("UpdateNodePool")), (json!(3), 1));
}

#[tokio::test]
async fn a_node_that_died_by_itself_does_not_make_a_lost_removal_lower_the_size() {
    for provider in BOTH {
        let cloud = Cloud::one(provider, GroupSpec::sized(5)).await;
        let node = cloud.members().remove(0);
        cloud.sim.fail(provider.remove_action(), Fault::Unavailable);
        let refused = cloud.sim.hold_next(provider.remove_action());
        let removing = cloud.post(cloud.path("/remove-nodes"), json!({ "ids": [node] })).spawn();
        refused.arrived().await;
        cloud.groups().terminate(&cloud.id, &node);
        refused.release();
        let reply = removing.await.unwrap();
        assert!(reply.status != 200 || reply.json["target_size"] == 5, "{}", reply.text);
        assert_eq!((cloud.fresh_target().await, cloud.desired()), (json!(5), 5));
        assert_eq!(cloud.sim.calls(provider.remove_action()), 1);
    }
}

#[tokio::test]
async fn a_late_decrement_does_not_make_an_applied_increase_look_rejected() {
    for provider in BOTH {
        let cloud = Cloud::one(provider, slow_to_leave(5)).await;
        cloud.groups().configure(|switches| switches.late_decrement = true);
        cloud.remove(&cloud.members()[..1]).await.ok();
        cloud.app.advance(60);

        let increase = || cloud.post(cloud.path("/increase"), json!({ "delta": 1 })).header("idempotency-key", "k");
        cloud.sim.fail_next(provider.resize_action(), 1, Fault::DropReply);
        let applied = cloud.sim.hold_next(provider.resize_action());
        let increasing = increase().spawn();
        applied.arrived().await;
        cloud.sim.inject(Rule::new(provider.read_action(), Fault::code(401, "AuthFailure", "Not now.")));
        applied.release();
        increasing.await.unwrap().problem(504, "outcome-unknown");
        cloud.app.advance(3600);
        cloud.sim.heal();
        eventually(async || increase().await, |reply| reply.json["code"] != "in-progress").await;
        assert_eq!((cloud.desired(), cloud.sim.calls(provider.resize_action())), (5, 1));
    }
}

#[tokio::test]
async fn a_new_write_does_not_hurry_the_polling_of_older_ones() {
    let cloud = Cloud::one(Provider::Oci, slow_to_leave(30)).await;
    cloud.remove(&cloud.members()[..20]).await.ok();
    cloud.app.advance(1800);
    eventually(async || cloud.sim.calls("GetWorkRequest"), |calls| *calls >= 20).await;
    cloud.sim.reset_calls();
    cloud.groups().update(&cloud.id, |spec| {
        (spec.late_failure, spec.terminate_delay) = (Some("No.".into()), Duration::ZERO);
    });
    for _ in 0..3 {
        let operation = cloud.increase(1).await.ok();
        cloud.app.advance(6);
        let path = format!("/v1/operations/{}", operation["id"].as_str().unwrap());
        eventually(async || cloud.get(&path).await.ok(), |operation| operation["state"] == "failed").await;
    }
    assert_eq!(cloud.sim.calls("GetWorkRequest"), 3);
}

#[tokio::test]
async fn a_refused_batch_is_reported_as_what_it_did() {
    for partial in [false, true] {
        let cloud =
            Cloud::start(Setup::new().await, Provider::Tencent, [GroupSpec::sized(5)], "timeout = \"60s\"").await;
        cloud.groups().configure(|switches| switches.partial_batches = partial);
        let members = cloud.members();
        let in_flight = cloud.sim.hold_next_request("RemoveInstances");
        let removing = cloud.post(cloud.path("/remove-nodes"), json!({ "ids": members[..2] })).spawn();
        in_flight.arrived().await;
        cloud.groups().terminate(&cloud.id, &members[0]);
        in_flight.release();
        if !partial {
            eventually(async || cloud.sim.calls("DescribeAutoScalingGroups"), |reads| *reads >= 2).await;
            assert_eq!((cloud.desired(), cloud.sim.calls("RemoveInstances")), (5, 1));
            cloud.app.advance(11);
        }
        let operation = removing.await.unwrap().ok();
        // The node that died by itself was replaced, so only the other has lowered the size.
        assert_eq!((cloud.desired(), cloud.members().contains(&members[1])), (4, false));
        assert_eq!((cloud.target().await, &operation["target_size"]), (json!(4), &json!(4)), "{operation}");
        assert_eq!(cloud.sim.calls("RemoveInstances"), if partial { 1 } else { 2 });
    }
}
