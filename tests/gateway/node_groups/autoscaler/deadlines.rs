//! Once an autoscaler has given up on a write, no call of it is sent.

use fleetgate::sim::{GroupSpec, Provider};

use super::{assert_refused, one, start_with};
use crate::harness::eventually;
use crate::harness::grpc::{DEADLINE_EXCEEDED, INVALID_ARGUMENT};

on_every_provider!(a_write_that_waits_for_its_turn_ends_at_the_deadline, a_write_ends_when_its_caller_leaves);

async fn a_write_that_waits_for_its_turn_ends_at_the_deadline(provider: Provider) {
    let (app, blue, group) = one(provider, GroupSpec::sized(2)).await;
    let nodes = blue.ids(&group).await;
    let gate = app.sim.hold_next(provider.resize_action());
    let earlier = group.increase(1).spawn();
    gate.arrived().await;

    let hurried = blue.with_timeout("100m");
    assert_eq!(hurried.increase(&group, 5).await.unwrap_err().code, DEADLINE_EXCEEDED);
    assert_eq!(hurried.delete(&group, &nodes).await.unwrap_err().code, DEADLINE_EXCEEDED);
    gate.release();
    earlier.await.unwrap().ok();
    // A write that comes later has its turn after any that is still queued.
    blue.increase(&group, 1).await.unwrap();
    assert_eq!((group.desired(), group.writes()), (4, 2));
}

async fn a_write_ends_when_its_caller_leaves(provider: Provider) {
    let (app, blue, group) = one(provider, GroupSpec::sized(2)).await;
    let read = app.sim.hold_next(provider.read_action());
    tokio::select! {
        _ = blue.increase(&group, 5) => panic!("its read is held"),
        _ = read.arrived() => {}
    }
    // Calls on one connection arrive in order, so the second answer follows the cancellation.
    blue.size(&group).await;
    blue.size(&group).await;
    read.release();
    let ended =
        eventually(async || group.operations().await, |all| all.iter().any(|it| it["state"] != "pending")).await;
    assert_eq!(ended[0]["state"], "rejected");
    assert_eq!((group.desired(), group.writes()), (2, 0));
}

#[tokio::test]
async fn a_deletion_that_waits_for_the_budget_ends_at_the_deadline() {
    let lines = "timeout = \"60s\"\nbudget = { rate = 0.05, burst = 8 }";
    let (_app, blue, [group]) = start_with(Provider::Aws, [GroupSpec::sized(12)], lines, "", 1).await;
    blue.with_timeout("3S").delete(&group, &blue.ids(&group).await).await.unwrap_err();
    let operation = group.operations().await.remove(0);
    let removed = operation["nodes"].as_array().unwrap().iter().filter(|node| node["outcome"] == "removed").count();
    assert_eq!(operation["state"], "partial", "{operation}");
    assert_eq!((group.writes(), blue.size(&group).await), (removed, 12 - removed as i64));
}

#[tokio::test]
async fn a_deadline_that_has_passed_or_cannot_be_read_costs_no_call() {
    let (app, blue, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    assert_refused(blue.with_timeout("1n").increase(&group, 1).await, DEADLINE_EXCEEDED, "gave up");
    assert_refused(blue.with_timeout("soon").increase(&group, 1).await, INVALID_ARGUMENT, "grpc-timeout");
    assert_eq!(app.sim.total_calls(), 0);
}

#[tokio::test]
async fn a_write_that_waits_for_credentials_is_not_sent_late() {
    let lines = "timeout = \"60s\"\nrefresh = \"30days\"\nrole_arn = \"arn:aws:iam::123456789012:role/gateway\"";
    let (app, blue, [group]) = start_with(Provider::Aws, [GroupSpec::sized(2)], lines, "", 1).await;
    let read = app.sim.hold_next(Provider::Aws.read_action());
    let renewal = app.sim.hold_next("AssumeRole");
    let expire_credentials = async {
        read.arrived().await;
        app.advance(2 * 3600);
        read.release();
        renewal.arrived().await;
        // This waits for the group's turn until its own deadline, which is the later one.
        blue.with_timeout("2S").increase(&group, 1).await.unwrap_err();
        renewal.release();
    };
    let hurried = blue.with_timeout("2S");
    let (written, ()) = tokio::join!(hurried.increase(&group, 1), expire_credentials);
    assert_eq!(written.unwrap_err().code, DEADLINE_EXCEEDED);
    assert_eq!((group.desired(), group.writes()), (2, 0));
}
