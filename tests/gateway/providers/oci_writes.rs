//! A write to a pool is conditional, decrements once, and counts as done only on OKE's own evidence.

use std::time::Duration;

use fleetgate::sim::{Fault, GroupSpec, Provider, RemovalCause};
use serde_json::json;

use super::fixture::{Cloud, each, slow_to_leave};
use crate::harness::Setup;

const DELETE: &str = "DeleteNode";
const UPDATE: &str = "UpdateNodePool";

#[tokio::test]
async fn a_delete_is_conditional_and_leaves_draining_on() {
    let cloud = Cloud::one(Provider::Oci, slow_to_leave(4)).await;
    for (decrement, size) in [(true, 3), (false, 3)] {
        let body = json!({ "ids": [cloud.members()[0]], "decrement": decrement });
        assert_eq!(cloud.post(cloud.path("/remove-nodes"), body).await.ok()["target_size"], size);
        let call = cloud.sim.log(DELETE).pop().unwrap();
        let names: Vec<_> = call.params.iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["if-match", "isDecrementSize", "nodeId", "nodePoolId"]);
        assert_eq!(cloud.desired(), size);
    }
    assert_eq!(cloud.calls([DELETE, UPDATE]), [2, 0]);
}

#[tokio::test]
async fn a_key_that_may_only_read_is_denied_and_no_node_leaves_the_cache() {
    let cloud = Cloud::one(Provider::Oci, GroupSpec::sized(3)).await;
    cloud.sim.fail(DELETE, Fault::Denied);
    cloud.sim.fail(UPDATE, Fault::Denied);
    cloud.remove(&cloud.members()[..1]).await.problem(502, "cloud-denied");
    cloud.increase(1).await.problem(502, "cloud-denied");
    assert_eq!(each(&cloud.fresh_nodes().await, "state"), ["running"; 3]);
    assert_eq!((cloud.target().await, cloud.calls([DELETE, UPDATE])), (json!(3), [1, 1]));
}

#[tokio::test]
async fn a_busy_pool_is_no_success_whatever_its_code() {
    for code in ["IncorrectState", "Conflict"] {
        let spec = GroupSpec { busy: true, ..GroupSpec::sized(3) };
        let cloud = Cloud::start(Setup::new().await, Provider::Oci, [spec], "max_attempts = 2").await;
        cloud.groups().configure(|switches| switches.oci_conflict_code = code.into());
        cloud.remove(&cloud.members()[..1]).await.problem(409, "cloud-busy");
        assert_eq!(each(&cloud.fresh_nodes().await, "state"), ["running"; 3]);
        assert_eq!(cloud.target().await, 3);
        assert!(cloud.sim.calls(DELETE) <= 2);
    }
}

#[tokio::test]
async fn a_change_between_the_read_and_the_write_is_caught_by_the_etag() {
    for code in ["NoEtagMatch", "PreconditionFailed"] {
        let cloud = Cloud::one(Provider::Oci, GroupSpec::sized(3)).await;
        cloud.groups().configure(|switches| switches.oci_etag_mismatch_code = code.into());
        let in_flight = cloud.sim.hold_next_request(UPDATE);
        let increasing = cloud.post(cloud.path("/increase"), json!({ "delta": 1 })).spawn();
        in_flight.arrived().await;
        cloud.groups().set_desired(&cloud.id, 10);
        in_flight.release();
        assert_eq!(increasing.await.unwrap().ok()["target_size"], 11);
        assert_eq!((cloud.desired(), cloud.removal_causes(), cloud.sim.calls(UPDATE)), (11, vec![], 2));
    }
}

#[tokio::test]
async fn a_delete_whose_etag_went_stale_is_checked_against_the_minimum_again() {
    let cloud = Cloud::one(Provider::Oci, GroupSpec::sized(3).bounds(2, 9)).await;
    let in_flight = cloud.sim.hold_next_request(DELETE);
    let removing = cloud.post(cloud.path("/remove-nodes"), json!({ "ids": [cloud.members()[1]] })).spawn();
    in_flight.arrived().await;
    cloud.groups().set_desired(&cloud.id, 2);
    let survivors = cloud.members();
    in_flight.release();
    removing.await.unwrap().problem(409, "below-min-size");
    assert_eq!((cloud.members(), cloud.sim.calls(DELETE)), (survivors, 1));
}

#[tokio::test]
async fn a_read_that_lands_after_a_delete_brings_nothing_back() {
    let cloud = Cloud::one(Provider::Oci, slow_to_leave(3)).await;
    let old_read = cloud.sim.hold_next("GetNodePool");
    let refreshing = cloud.post(cloud.path("/refresh"), json!({})).spawn();
    old_read.arrived().await;
    cloud.remove(&cloud.members()[..1]).await.ok();
    old_read.release();
    refreshing.await.unwrap();
    cloud.app.advance(11);
    let nodes = super::fixture::items(cloud.get(cloud.path("/nodes")).await.ok());
    assert_eq!(each(&nodes, "state"), ["deleting", "running", "running"]);
    assert_eq!((cloud.target().await, cloud.sim.calls(DELETE)), (json!(2), 1));
}

#[tokio::test]
async fn a_delete_in_a_pool_that_was_never_read_reads_it_first() {
    let setup = Setup::new().await;
    setup.sim.fail("GetNodePool", Fault::Denied);
    let id = setup.sim.groups().create(Provider::Oci, GroupSpec::sized(3));
    let lines = format!("allow_writes = true\nnode_groups = [{{ id = {id:?} }}]");
    let app = super::with_cloud(setup, Provider::Oci, &lines).start().await;
    let body = json!({ "ids": [app.sim.groups().members(&id)[0]] });
    let remove = || app.on_cloud("oci").post(format!("node-groups/{id}/remove-nodes"), body.clone());
    remove().await.problem(404, "not-found");
    assert_eq!(app.sim.calls(DELETE), 0);
    app.sim.heal();
    assert_eq!(remove().await.ok()["target_size"], 2);
    assert_eq!((app.sim.groups().desired(&id), app.sim.calls(DELETE)), (2, 1));
}

#[tokio::test]
async fn concurrent_resizes_go_one_at_a_time_and_the_last_is_what_reads_say() {
    let cloud = Cloud::one(Provider::Oci, GroupSpec::sized(3)).await;
    let resize = |size: u32| cloud.put(cloud.path("/target-size"), json!({ "target_size": size })).spawn();
    let slow_reply = cloud.sim.hold_next(UPDATE);
    let first = resize(4);
    slow_reply.arrived().await;
    let second = resize(5);
    cloud.get(cloud.path("")).await.ok();
    assert_eq!(cloud.sim.calls(UPDATE), 1);
    slow_reply.release();
    first.await.unwrap().ok();
    assert_eq!(second.await.unwrap().ok()["previous_target_size"], 4);
    assert_eq!((cloud.target().await, cloud.desired(), cloud.sim.calls(UPDATE)), (json!(5), 5, 2));
}

#[tokio::test]
async fn a_work_request_that_fails_later_shows_on_the_operation() {
    for (removes, may_read_errors) in [(false, true), (true, true), (true, false)] {
        let late_failure = Some("A pod could not be evicted.".into());
        let spec = GroupSpec { late_failure, terminate_delay: Duration::from_secs(20), ..GroupSpec::sized(3) };
        let cloud = Cloud::one(Provider::Oci, spec).await;
        if !may_read_errors {
            cloud.sim.fail("ListWorkRequestErrors", Fault::Denied);
        }
        let reply = if removes { cloud.remove(&cloud.members()[..1]).await } else { cloud.increase(2).await };
        let failed = cloud.operation_becomes(&reply.ok(), "failed").await;
        let reason = if may_read_errors { "A pod could not be evicted" } else { "ended as FAILED" };
        assert!(failed.to_string().contains(reason), "{failed}");
        assert_eq!(cloud.target().await, 3);
        assert_eq!(each(&cloud.fresh_nodes().await, "state"), ["running"; 3]);
        assert_eq!(
            [cloud.sim.calls(DELETE) + cloud.sim.calls(UPDATE), cloud.sim.calls("ListWorkRequestErrors")],
            [1, 1]
        );
        assert!(cloud.sim.calls("GetWorkRequest") <= 10);
    }
}

#[tokio::test]
async fn a_legacy_pool_refuses_a_resize_in_the_clouds_words() {
    let cloud = Cloud::one(Provider::Oci, GroupSpec { legacy: true, ..GroupSpec::sized(3) }).await;
    assert!(cloud.increase(1).await.problem(502, "cloud-error").contains("quantityPerSubnet"));
    assert_eq!((cloud.target().await, cloud.sim.calls(UPDATE)), (json!(3), 1));
}

#[tokio::test]
async fn bounds_in_tags_refuse_a_removal_whole() {
    let cloud = Cloud::one(Provider::Oci, GroupSpec::sized(3).bounds(2, 4)).await;
    cloud.remove(&cloud.members()[..2]).await.problem(409, "below-min-size");
    cloud.increase(2).await.problem(409, "above-max-size");
    assert_eq!(cloud.calls([DELETE, UPDATE]), [0, 0]);
    cloud.remove(&cloud.members()[..1]).await.ok();
    assert_eq!(cloud.removal_causes(), [RemovalCause::Named]);
}
