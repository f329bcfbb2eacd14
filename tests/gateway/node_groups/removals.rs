//! A removal takes the named nodes and no others, lowers the size once for each, and is checked
//! whole.

use fleetgate::sim::{Fault, GroupSpec, Provider, RepeatedRemoval, Rule};
use serde_json::json;

use super::fixture::{LAG_WINDOW, draining, one, outcomes, refused, start, stranger};
use crate::harness::eventually;

on_every_provider!(
    a_node_removed_five_times_lowers_the_size_once,
    a_node_that_is_gone_is_remembered_as_removed,
    the_minimum_is_checked_for_all_nodes_together,
    one_node_of_another_group_refuses_the_whole,
    a_replacement_keeps_the_size,
    a_leaving_node_is_listed_but_not_counted,
    a_refusal_is_success_only_if_the_node_is_leaving,
    a_removal_that_stops_halfway_says_what_became_of_each_node,
    a_removal_that_fails_later_shows_on_its_operation,
    bad_ids_never_reach_the_cloud,
    a_node_that_vanishes_does_not_stop_the_others_removal,
);

async fn a_node_removed_five_times_lowers_the_size_once(provider: Provider) {
    let (mut app, mut group) = one(provider, draining(10)).await;
    app.sim.groups().configure(|cloud| cloud.repeated_removal = RepeatedRemoval::DecrementsAgain);
    let node = &group.members()[..1];
    for time in 0..5 {
        if time == 3 {
            app = app.restart().await;
            group = group.at(&app);
        }
        let operation = group.remove(node).await.ok();
        assert_eq!(outcomes(&operation), [if time == 0 { "removed" } else { "already-leaving" }]);
        assert_eq!(operation["target_size"], 9);
    }
    assert_eq!((group.desired(), group.stored_size(&app.setup).await, group.writes()), (9, 9, 1));
}

async fn a_node_that_is_gone_is_remembered_as_removed(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(3)).await;
    let node = &group.members()[..1];
    group.remove(node).await.ok();
    app.advance(LAG_WINDOW + 1);
    assert_eq!(outcomes(&group.remove(node).await.ok()), ["already-leaving"]);
    assert_eq!((group.desired(), group.writes()), (2, 1));
}

async fn the_minimum_is_checked_for_all_nodes_together(provider: Provider) {
    let (_app, group) = one(provider, GroupSpec::sized(3).bounds(2, 10)).await;
    let operation = refused(&group.remove(&group.members()[..2]).await, 409, "below-min-size");
    assert_eq!(outcomes(&operation), ["not-removed"; 2]);
    assert_eq!((group.members().len(), group.reads(), group.writes()), (3, 1, 0));
}

async fn one_node_of_another_group_refuses_the_whole(provider: Provider) {
    let (_app, [group, other]) = start(provider, [GroupSpec::sized(3), GroupSpec::sized(3)], "").await;
    let foreign = other.members().remove(0);
    let reply = group.remove(&[group.members().remove(0), foreign.clone()]).await;
    assert!(reply.problem(409, "not-a-member").contains(&foreign));
    assert_eq!((group.desired(), other.desired(), group.reads(), group.writes()), (3, 3, 1, 0));
}

async fn a_replacement_keeps_the_size(provider: Provider) {
    let (_app, group) = one(provider, GroupSpec::sized(5).bounds(5, 10)).await;
    let node = group.members().remove(0);
    let reply = group.post("/remove-nodes", json!({"ids": [node], "decrement": false})).await;
    let can_replace = provider != Provider::Tencent;
    if can_replace {
        assert_eq!(reply.ok()["target_size"], 5);
    } else {
        refused(&reply, 422, "unsupported");
    }
    assert_eq!((group.size().await, group.desired()), (json!(5), 5));
    assert_eq!((group.members().contains(&node), group.writes()), (!can_replace, usize::from(can_replace)));
}

async fn a_leaving_node_is_listed_but_not_counted(provider: Provider) {
    let (_app, group) = one(provider, draining(5)).await;
    let node = group.get("/nodes").await.ok()["items"][0].clone();
    // Once by its provider id and once by its id, as pasted: it is still one node.
    let ids = json!([node["provider_id"], format!(" {}\r\n", node["id"].as_str().unwrap())]);
    assert_eq!(outcomes(&group.post("/remove-nodes", json!({ "ids": ids })).await.ok()), ["removed"]);
    for shown in [group.get("").await.ok(), group.get("").no_cache().await.ok()] {
        assert_eq!((&shown["target_size"], &shown["undelivered"]), (&json!(4), &json!(0)));
        assert_eq!(
            shown["node_counts"],
            json!({"creating": 0, "running": 4, "deleting": 1, "stopped": 0, "failed": 0})
        );
    }
    assert_eq!((group.reads(), group.writes()), (2, 1));
}

async fn a_refusal_is_success_only_if_the_node_is_leaving(provider: Provider) {
    let refusals = match provider {
        Provider::Aws => [(400, "ValidationError"), (400, "ScalingActivityInProgress")],
        Provider::Tencent => {
            [(200, "ResourceNotFound.InstancesNotInAutoScalingGroup"), (200, "ResourceUnavailable.InstanceInOperation")]
        }
        Provider::Oci => [(404, "NotAuthorizedOrNotFound"), (409, "IncorrectState")],
    };
    for ((status, code), calls) in refusals.into_iter().zip([1, 3]) {
        let (app, group) = one(provider, draining(3)).await;
        let node = &group.members()[..1];
        app.sim.fail(provider.remove_action(), Fault::code(status, code, "refused"));
        let reply = group.remove(node).await;
        assert_eq!((&reply.json["cloud_code"], &reply.json["operation"]["state"]), (&json!(code), &json!("rejected")));
        assert_eq!((&group.get("").await.ok()["node_counts"]["running"], group.writes()), (&json!(3), calls));

        let gate = app.sim.hold_next(provider.remove_action());
        let write = group.remove(node).spawn();
        gate.arrived().await;
        app.sim.groups().terminate(&group.id, &node[0]);
        gate.release();
        let operation = write.await.unwrap().ok();
        assert_eq!((outcomes(&operation), &operation["target_size"]), (vec!["already-leaving"], &json!(3)));
        assert_eq!(group.writes(), calls + 1);
    }
}

async fn a_removal_that_stops_halfway_says_what_became_of_each_node(provider: Provider) {
    let per_call = if provider == Provider::Tencent { 100 } else { 1 };
    let (app, group) = one(provider, draining(110)).await;
    let nodes = &group.members()[..per_call + 2];
    app.sim.inject(Rule::new(provider.remove_action(), Fault::Denied).after(1));
    let operation = refused(&group.remove(nodes).await, 502, "partly-applied");
    assert_eq!((&operation["state"], &operation["target_size"]), (&json!("partial"), &json!(110 - per_call)));
    assert_eq!(outcomes(&operation), [vec!["removed"; per_call], vec!["not-removed"; 2]].concat());
    // OCI's denial reads like a missing node, so the next node is tried too.
    let calls = if provider == Provider::Oci { 3 } else { 2 };
    assert_eq!((group.size().await, group.writes()), (json!(110 - per_call), calls));

    app.sim.heal();
    let operation = group.remove(nodes).await.ok();
    assert_eq!(outcomes(&operation), [vec!["already-leaving"; per_call], vec!["removed"; 2]].concat());
    assert_eq!((group.desired() as usize, group.victims()), (108 - per_call, 0));
}

async fn a_removal_that_fails_later_shows_on_its_operation(provider: Provider) {
    let (app, group) =
        one(provider, GroupSpec { late_failure: Some("drain failed".into()), ..GroupSpec::sized(3) }).await;
    let accepted = group.remove(&group.members()[..1]).await.ok();
    let app = app.restart().await;
    let group = group.at(&app);
    app.advance(LAG_WINDOW + 1);
    let failed = group.becomes(&accepted, "failed").await;
    assert!(failed["error"]["detail"].as_str().unwrap().contains("drain failed"), "{failed}");
    assert_eq!(outcomes(&failed), ["failed"]);
    let shown = group.get("").no_cache().await.ok();
    assert_eq!((&shown["target_size"], &shown["node_counts"]["running"], group.writes()), (&json!(3), &json!(3), 1));
}

async fn bad_ids_never_reach_the_cloud(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(3)).await;
    for ids in [vec![], vec![String::new()], vec!["*".to_owned()], vec![group.members().remove(0), "../x".to_owned()]] {
        group.remove(&ids).await.problem(400, "invalid-request");
    }
    let many: Vec<_> = (0..501).map(|number| stranger(provider, number)).collect();
    group.remove(&many).await.problem(413, "too-large");
    group.owner_of("*").await.problem(400, "invalid-request");
    group.api.get("node-groups/a%00b").await.problem(400, "invalid-request");
    assert_eq!(app.sim.total_calls(), 0);
}

async fn a_node_that_vanishes_does_not_stop_the_others_removal(provider: Provider) {
    let (app, [group]) = start(provider, [GroupSpec::sized(6)], "timeout = \"600s\"").await;
    let nodes = &group.members()[..3];
    let gate = app.sim.hold_next_request(provider.remove_action());
    let write = group.remove(nodes).spawn();
    gate.arrived().await;
    // The first call names the first node alone, except on Tencent, where it names all three.
    let vanishing = if provider == Provider::Oci { 0 } else { 1 };
    app.sim.groups().terminate(&group.id, &nodes[vanishing]);
    gate.release();
    if provider == Provider::Tencent {
        // Only a read after the lag window proves that the refused call took none of the others.
        eventually(async || group.reads(), |reads| *reads >= 2).await;
        assert_eq!(group.writes(), 1);
        app.advance(LAG_WINDOW + 1);
    }
    let operation = write.await.unwrap().ok();
    let mut expected = ["removed"; 3];
    expected[vanishing] = "already-leaving";
    assert_eq!((outcomes(&operation), &operation["target_size"]), (expected.to_vec(), &json!(4)));
    let calls = if provider == Provider::Tencent { 2 } else { 3 };
    assert_eq!((group.desired(), group.victims(), group.writes()), (4, 0, calls));
}

#[tokio::test]
async fn a_node_that_vanished_unseen_by_lagging_reads_does_not_stop_the_others_removal() {
    for provider in [Provider::Aws, Provider::Oci] {
        let (app, group) = one(provider, GroupSpec::sized(6)).await;
        let nodes = &group.members()[..3];
        app.sim.groups().freeze_reads(&group.id);
        app.sim.groups().terminate(&group.id, &nodes[1]);
        let operation = refused(&group.remove(nodes).await, 502, "partly-applied");
        assert_eq!(outcomes(&operation), ["removed", "not-removed", "removed"], "{operation}");
        assert_eq!((&operation["target_size"], group.desired(), group.writes()), (&json!(4), 4, 3));
    }
}

#[tokio::test]
async fn a_second_refusal_that_no_read_explains_ends_a_removal() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(20)).await;
    app.sim.fail(Provider::Aws.remove_action(), Fault::code(400, "ValidationError", "refused"));
    let operation = refused(&group.remove(&group.members()).await, 502, "cloud-error");
    assert_eq!((&operation["state"], group.reads(), group.writes()), (&json!("rejected"), 3, 2));
}

#[tokio::test]
async fn a_refused_batch_that_took_no_node_leaves_its_key_free() {
    let (app, group) = one(Provider::Tencent, GroupSpec::sized(6)).await;
    let nodes = &group.members()[..3];
    let remove = || group.remove(nodes).header("Idempotency-Key", "batch");
    let gate = app.sim.hold_next_request("RemoveInstances");
    let write = remove().spawn();
    gate.arrived().await;
    app.sim.groups().terminate(&group.id, &nodes[1]);
    gate.release();
    // The lag window is longer than the timeout, so the write cannot wait for its proof.
    let operation = refused(&write.await.unwrap(), 504, "outcome-unknown");
    app.advance(LAG_WINDOW + 1);
    group.becomes(&operation, "rejected").await;
    assert_eq!(outcomes(&remove().await.ok()), ["removed", "already-leaving", "removed"]);
    assert_eq!((group.desired(), group.writes()), (4, 2));
}
