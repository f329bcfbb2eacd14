//! What happens to a group's nodes shows in the instances, however fresh their cached records are.

use fleetgate::sim::{Fault, InstanceState, Provider};

use super::fixture::{Group, LAG_WINDOW, draining, start};
use crate::harness::{TestApp, eventually};
use crate::instances::{DESCRIBE, ids_of, ids_over_ec2, sorted};

const LASTING: &str = "cache = { ttl = \"1000s\" }\n";
const INVENTORY: &str = "inventory = \"1000s\"";
const RUNNING: &str = "instances?filter=instance-state-name=running";
/// Goes to EC2 as it is, for the sake of a parameter that the gateway does not know.
const FORWARDED: &str = "Novelty=1&Filter.1.Name=instance-state-name&Filter.1.Value.1=running";

/// A group of three whose instances are cached in every form.
async fn cached(lines: &str) -> (TestApp, Group, Vec<String>) {
    let (app, [group]) = start(Provider::Aws, [draining(3)], &format!("{LASTING}{lines}")).await;
    let members = sorted(group.members());
    assert_eq!(running(&app).await, members);
    assert_eq!(ids_over_ec2(&app, FORWARDED).await, members);
    assert_eq!(state(&app, &members[0]).await, "running");
    app.sim.reset_calls();
    (app, group, members)
}

async fn running(app: &TestApp) -> Vec<String> {
    let reply = eventually(async || app.get(RUNNING).await, |reply| !reply.is_stale()).await;
    ids_of(&reply.ok())
}

async fn state(app: &TestApp, id: &str) -> serde_json::Value {
    app.get(format!("instances/{id}")).await.ok()["state"].clone()
}

fn listings(app: &TestApp) -> usize {
    app.sim.log(DESCRIBE).iter().filter(|call| call.params.get("MaxResults").is_some()).count()
}

#[tokio::test]
async fn a_removed_node_is_read_again() {
    for lines in ["", INVENTORY] {
        let (app, group, members) = cached(lines).await;
        assert_eq!(app.get("/ec2/aws?Action=DescribeVpcs").await.status, 200);
        group.remove(&members[..1]).await.ok();
        assert_eq!(state(&app, &members[0]).await, "shutting-down");
        assert_eq!(running(&app).await, members[1..]);
        assert_eq!(ids_over_ec2(&app, FORWARDED).await, members[1..]);
        assert_eq!(app.get("/ec2/aws?Action=DescribeVpcs").await.status, 200);
        assert_eq!((listings(&app), app.sim.calls("DescribeVpcs")), (0, 1));
    }
}

#[tokio::test]
async fn a_removal_that_ec2_is_slow_to_show_is_read_once_more() {
    let (app, group, members) = cached(INVENTORY).await;
    app.sim.groups().freeze_reads(&group.id);
    let gate = app.sim.hold_next(Provider::Aws.remove_action());
    let removal = group.remove(&members[..1]).spawn();
    gate.arrived().await;
    app.sim.ec2().update(&members[0], |spec| spec.state = InstanceState::Running);
    gate.release();
    removal.await.unwrap().ok();
    assert_eq!(state(&app, &members[0]).await, "running");
    assert_eq!(ids_over_ec2(&app, FORWARDED).await, members);

    app.sim.ec2().update(&members[0], |spec| spec.state = InstanceState::ShuttingDown);
    app.advance(LAG_WINDOW);
    eventually(async || state(&app, &members[0]).await, |state| state == "shutting-down").await;
    assert_eq!(ids_over_ec2(&app, FORWARDED).await, members[1..]);
}

#[tokio::test]
async fn a_removal_whose_outcome_is_unknown_is_read_again() {
    let (app, group, members) = cached(INVENTORY).await;
    app.sim.groups().freeze_reads(&group.id);
    app.sim.fail_next(Provider::Aws.remove_action(), 1, Fault::DropReply);
    group.remove(&members[..1]).await.problem(504, "outcome-unknown");
    assert_eq!(state(&app, &members[0]).await, "shutting-down");
}

#[tokio::test]
async fn the_victims_of_a_forced_shrink_are_read_again() {
    let (app, group, _) = cached(INVENTORY).await;
    app.sim.groups().freeze_reads(&group.id);
    group.force(1).await.ok();
    assert_eq!((running(&app).await.len(), group.victims(), listings(&app)), (1, 2, 0));
}

#[tokio::test]
async fn nodes_that_come_and_go_by_other_hands_are_read_when_the_group_shows_them() {
    let (app, group, members) = cached(INVENTORY).await;
    app.sim.groups().set_desired(&group.id, 4);
    group.refresh().await.ok();
    assert_eq!(running(&app).await, sorted(group.members()));
    app.sim.groups().terminate(&group.id, &members[0]);
    group.refresh().await.ok();
    assert!(!running(&app).await.contains(&members[0]));
    assert_eq!(listings(&app), 0);
}

#[tokio::test]
async fn a_gateway_that_nobody_asks_for_instances_reads_none() {
    let (app, [group]) = start(Provider::Aws, [draining(3)], "").await;
    group.remove(&group.members()[..1]).await.ok();
    app.advance(LAG_WINDOW);
    group.refresh().await.ok();
    assert_eq!(app.sim.calls(DESCRIBE), 0);
}
