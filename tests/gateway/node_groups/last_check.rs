//! A guard that changes while a call waits for the budget still stops that call.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use serde_json::json;

use super::fixture::{Group, one, outcomes, refused, start};
use crate::harness::{Reply, Request, TestApp, eventually};

/// Removes eight nodes, and sends `change` once a call other than the first is waiting for the
/// budget. Returns the removal's reply, and asserts that no call followed the change.
async fn interrupted(change: impl Fn(&Group) -> Request) -> Reply {
    let lines = "timeout = \"60s\"\nbudget = { rate = 0.2, burst = 4 }";
    let (app, [group]) = start(Provider::Aws, [GroupSpec::sized(8)], lines).await;
    let removal = group.remove(&group.members()).spawn();
    eventually(async || group.writes() > 0 && is_waiting_for_budget(&app).await, |waiting| *waiting).await;
    let changed = change(&group).await;
    assert!(changed.status < 300, "{}", changed.text);
    let calls = group.writes();
    let reply = removal.await.unwrap();
    assert_eq!(group.writes(), calls, "{}", reply.text);
    reply
}

async fn is_waiting_for_budget(app: &TestApp) -> bool {
    let stats = app.get("/v1/stats").await.ok();
    stats["clouds"][0]["budgets"].as_array().unwrap().iter().any(|budget| budget["queued"] != 0)
}

#[track_caller]
fn assert_stopped_by(reply: &Reply, cause: &str) {
    let operation = refused(reply, 502, "partly-applied");
    assert!(operation["error"]["detail"].as_str().unwrap().contains(cause), "{operation}");
    assert_eq!(outcomes(&operation).last(), Some(&"not-removed"));
}

fn freeze(group: &Group) -> Request {
    group.api.post("/v1/freezes", json!({"reason": "incident"}))
}

#[tokio::test]
async fn a_freeze_stops_a_termination_that_waits_for_the_budget() {
    assert_stopped_by(&interrupted(freeze).await, "incident");
}

#[tokio::test]
async fn a_freeze_stops_the_second_way_of_stopping_a_node() {
    let spec = GroupSpec { scaling_mode: Some("WAKE_UP_STOPPED_SCALING".into()), ..GroupSpec::sized(3) };
    let (app, group) = one(Provider::Tencent, spec).await;
    let refusal = Fault::code(200, "ResourceUnavailable.InstanceNotSupportStopCharging", "It is charged for.");
    app.sim.fail_next("StopAutoScalingInstances", 1, refusal);
    let gate = app.sim.hold_next("StopAutoScalingInstances");
    let removal = group.remove(&group.members()[..1]).spawn();
    gate.arrived().await;
    freeze(&group).await.expect(201);
    gate.release();
    refused(&removal.await.unwrap(), 409, "frozen");
    assert_eq!((group.desired(), app.sim.calls("StopAutoScalingInstances")), (3, 1));
}

#[tokio::test]
async fn a_new_minimum_stops_a_termination_that_waits_for_the_budget() {
    let register = |group: &Group| group.put("/registration", json!({"min_size": 5}));
    assert_stopped_by(&interrupted(register).await, "minimum of 5");
}

#[tokio::test]
async fn a_new_resource_limit_stops_a_termination_that_waits_for_the_budget() {
    let limit = |group: &Group| group.api.put("resource-limits", json!({"nodes": {"min": 5}}));
    assert_stopped_by(&interrupted(limit).await, "resource limits");
}
