//! A node is `already-leaving` only if it really goes away by itself.

use fleetgate::sim::{GroupSpec, Launches, NodeState, Provider};
use serde_json::json;

use super::fixture::{LAG_WINDOW, draining, one, outcomes, refused, start};

/// What removing a node in some state does.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Call,
    AlreadyLeaving,
    Busy,
    NotAMember,
}

/// Every state in the three SDKs' models, and one that none has.
fn states(provider: Provider) -> Vec<(Effect, &'static str)> {
    match provider {
        Provider::Aws => vec![
            (
                Effect::Call,
                "Pending Pending:Wait Pending:Proceed InService Quarantined EnteringStandby Standby \
                 ReplacingRootVolume ReplacingRootVolume:Wait ReplacingRootVolume:Proceed RootVolumeReplaced \
                 Terminating:Retained Something:New",
            ),
            (Effect::AlreadyLeaving, "Terminating Terminating:Wait Terminating:Proceed"),
            (Effect::Busy, "Detaching Terminating:New"),
            (
                Effect::NotAMember,
                "Terminated Detached Warmed:Pending Warmed:Pending:Wait Warmed:Pending:Proceed Warmed:Pending:Retained \
                 Warmed:Running Warmed:Stopped Warmed:Hibernated Warmed:Terminating Warmed:Terminating:Wait \
                 Warmed:Terminating:Proceed Warmed:Terminating:Retained Warmed:Terminated",
            ),
        ],
        Provider::Tencent => vec![
            (
                Effect::Call,
                "IN_SERVICE CREATING CREATION_FAILED TERMINATION_FAILED ATTACHING ATTACH_FAILED DETACH_FAILED \
                 ATTACHING_LB MODIFYING_LB STARTING START_FAILED STOP_FAILED STOPPED IN_LAUNCHING_HOOK SOMETHING_NEW",
            ),
            (Effect::AlreadyLeaving, "TERMINATING IN_TERMINATING_HOOK"),
            (Effect::Busy, "DETACHING DETACHING_LB STOPPING"),
        ],
        Provider::Oci => vec![
            (Effect::Call, "CREATING ACTIVE UPDATING FAILING INACTIVE SOMETHING_NEW"),
            (Effect::AlreadyLeaving, "DELETING"),
            (Effect::NotAMember, "DELETED"),
        ],
    }
}

on_every_provider!(only_a_state_that_ends_in_termination_needs_no_call);

async fn only_a_state_that_ends_in_termination_needs_no_call(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(3)).await;
    let node = group.members().remove(0);
    for (expected, words) in states(provider) {
        for word in words.split_whitespace() {
            app.sim.groups().update_node(&group.id, &node, |node| node.wire_state = Some(word.into()));
            let reply = group.post("/remove-nodes", json!({"ids": [node], "dry_run": true})).await;
            let effect = match reply.json["code"].as_str() {
                None if outcomes(&reply.json) == ["planned"] => Effect::Call,
                None if outcomes(&reply.json) == ["already-leaving"] => Effect::AlreadyLeaving,
                Some("cloud-busy") if reply.text.contains(word) => Effect::Busy,
                Some("not-a-member") => Effect::NotAMember,
                _ => panic!("{word}: {}", reply.text),
            };
            assert_eq!(effect, expected, "{word}");
        }
    }
    assert_eq!(group.writes(), 0);
}

#[tokio::test]
async fn a_retained_node_is_terminated_without_a_decrement() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(3).bounds(3, 9)).await;
    let node = group.members().remove(0);
    app.sim.groups().update_node(&group.id, &node, |node| node.state = NodeState::Retained);
    let listed = group.get("/nodes").no_cache().await.ok();
    let shown = listed["items"].as_array().unwrap().iter().find(|it| it["id"] == node).unwrap();
    assert_eq!((&shown["state"], &shown["error"]["code"]), (&json!("stopped"), &json!("Terminating:Retained")));

    let operation = group.remove(&[node]).await.ok();
    assert_eq!((outcomes(&operation), &operation["target_size"]), (vec!["removed"], &json!(3)));
    assert_eq!((group.desired(), app.sim.groups().nodes(&group.id).len(), group.writes()), (3, 3, 1));
}

#[tokio::test]
async fn a_node_that_is_retained_after_our_removal_can_be_removed_again() {
    let (app, group) = one(Provider::Aws, draining(3)).await;
    let node = &group.members()[..1];
    group.remove(node).await.ok();
    app.sim.groups().update_node(&group.id, &node[0], |node| node.state = NodeState::Retained);
    app.advance(LAG_WINDOW + 1);
    assert_eq!(outcomes(&group.remove(node).await.ok()), ["removed"]);
    assert_eq!((group.desired(), group.victims(), group.writes()), (2, 0, 2));
}

#[tokio::test]
async fn a_node_that_may_return_to_service_is_not_cancelled_as_undelivered() {
    let (app, group) = one(Provider::Tencent, GroupSpec { launches: Launches::Stall, ..GroupSpec::sized(3) }).await;
    let node = group.members().remove(0);
    app.sim.groups().update_node(&group.id, &node, |node| node.state = NodeState::Creating);
    app.sim.groups().update_node(&group.id, &node, |node| node.wire_state = Some("DETACHING_LB".into()));
    refused(&group.decrease(1).await, 409, "cloud-busy");
    assert_eq!((group.victims(), group.writes()), (0, 0));
}

#[tokio::test]
async fn a_node_that_we_removed_is_leaving_whichever_way_it_goes() {
    let waking = GroupSpec { scaling_mode: Some("WAKE_UP_STOPPED_SCALING".into()), ..GroupSpec::sized(3) };
    let (app, [classic, waking]) = start(Provider::Tencent, [draining(3), waking], "").await;
    let node = &classic.members()[..1];
    classic.remove(node).await.ok();
    app.sim.groups().update_node(&classic.id, &node[0], |node| node.wire_state = Some("DETACHING".into()));
    app.advance(LAG_WINDOW + 1);
    assert_eq!(outcomes(&classic.remove(node).await.ok()), ["already-leaving"]);

    // Here a removal only stops a node, so it does not matter who began to.
    let node = &waking.members()[..1];
    app.sim.groups().update_node(&waking.id, &node[0], |node| node.state = NodeState::Stopping);
    assert_eq!(outcomes(&waking.remove(node).await.ok()), ["already-leaving"]);
    assert_eq!((classic.writes(), app.sim.calls("StopAutoScalingInstances")), (1, 0));
}

#[tokio::test]
async fn a_failed_deletion_on_oke_warns_that_the_next_update_terminates_the_node() {
    let (app, group) =
        one(Provider::Oci, GroupSpec { late_failure: Some("drain failed".into()), ..GroupSpec::sized(3) }).await;
    let node = &group.members()[..1];
    let accepted = group.remove(node).await.ok();
    app.advance(LAG_WINDOW + 1);
    let failed = group.becomes(&accepted, "failed").await;
    let detail = failed["error"]["detail"].as_str().unwrap();
    assert!(["drain failed", "stays marked", "even a scale-up"].iter().all(|part| detail.contains(part)), "{detail}");

    assert!(group.members().contains(&node[0]));
    app.sim.groups().update(&group.id, |spec| spec.late_failure = None);
    group.increase(1).await.ok();
    assert_eq!((group.members().contains(&node[0]), group.writes()), (false, 2));
}
