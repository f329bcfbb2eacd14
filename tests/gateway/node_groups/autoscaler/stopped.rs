//! Instances that are stopped or have failed. An autoscaler must delete none that may be wanted.

use fleetgate::sim::{GroupSpec, NodeState, Provider};

use super::super::fixture::Group;
use super::{CREATING, RUNNING, assert_refused, one};
use crate::harness::TestApp;
use crate::harness::grpc::FAILED_PRECONDITION;

on_every_provider!(a_stopped_instance_is_neither_counted_nor_deleted);

fn show_as(app: &TestApp, group: &Group, node: &str, state: &str) {
    app.sim.groups().update_node(&group.id, node, |node| node.wire_state = Some(state.into()));
}

async fn a_stopped_instance_is_neither_counted_nor_deleted(provider: Provider) {
    let (app, blue, group) = one(provider, GroupSpec::sized(3)).await;
    let member = group.members().remove(0);
    let id = blue.id_of(&group, &member).await;
    if provider == Provider::Oci {
        // It stays in the pool's size.
        show_as(&app, &group, &member, "INACTIVE");
    } else {
        app.sim.groups().update(&group.id, |spec| spec.launches = fleetgate::sim::Launches::Stall);
        app.sim.groups().update_node(&group.id, &member, |node| node.state = NodeState::Stopped);
        app.sim.groups().set_desired(&group.id, 2);
    }

    // The autoscaler chose it before it stopped.
    assert_refused(blue.delete(&group, std::slice::from_ref(&id)).await, FAILED_PRECONDITION, "is stopped");
    app.advance(60);
    assert_eq!((blue.size(&group).await, blue.ids(&group).await.len()), (2, 2));
    assert_eq!((blue.group_of(&id).await, group.writes()), (None, 0));
}

#[tokio::test]
async fn in_wake_up_mode_a_deletion_stops_a_node_and_an_increase_wakes_it() {
    let spec = GroupSpec { scaling_mode: Some("WAKE_UP_STOPPED_SCALING".into()), ..GroupSpec::sized(2) };
    let (app, blue, group) = one(Provider::Tencent, spec).await;
    let ids = blue.ids(&group).await;
    for _ in 0..2 {
        blue.delete(&group, &ids[..1]).await.unwrap();
        group.refresh().await.ok();
    }
    assert_eq!((blue.ids(&group).await, app.sim.calls("StopAutoScalingInstances")), (ids[1..].to_vec(), 1));
    blue.increase(&group, 1).await.unwrap();
    group.refresh().await.ok();
    assert_eq!(blue.ids(&group).await, ids);
}

#[tokio::test]
async fn only_an_instance_that_never_started_is_a_failed_launch() {
    let (app, blue, group) = one(Provider::Tencent, GroupSpec::sized(1)).await;
    let member = group.members().remove(0);
    for state in
        ["TERMINATION_FAILED", "ATTACH_FAILED", "DETACH_FAILED", "START_FAILED", "STOP_FAILED", "CREATION_FAILED"]
    {
        show_as(&app, &group, &member, state);
        group.refresh().await.ok();
        let listed = blue.instances(&group).await.remove(0);
        let expected = if state == "CREATION_FAILED" { (CREATING, true) } else { (RUNNING, false) };
        assert_eq!((listed.state, listed.error.is_some()), expected, "{state}");
    }
    blue.delete(&group, &blue.ids(&group).await).await.unwrap();
    assert_eq!(group.desired(), 0);
}
