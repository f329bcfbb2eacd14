//! A resize builds on the cloud's size, and never lets the cloud choose a node to terminate unless
//! forced.

use fleetgate::sim::{Fault, GroupSpec, Launches, Provider};
use futures::future::join_all;
use serde_json::json;

use super::fixture::{LAG_WINDOW, one, refused, start};
use crate::harness::eventually;

on_every_provider!(
    a_write_builds_on_the_cloud_and_not_on_the_cache,
    twenty_concurrent_increases_add_twenty,
    a_late_refresh_does_not_undo_a_write,
    going_below_the_nodes_needs_force,
    cancelling_is_refused_once_the_node_has_arrived,
    a_failed_launch_shows_its_reason_and_can_be_cancelled,
    bounds_and_the_expected_size_are_checked,
    a_dry_run_checks_everything_and_changes_nothing,
    a_throttled_write_is_repeated_with_its_checks_made_again,
    a_write_that_keeps_being_refused_gives_up,
    a_write_outlives_its_caller,
    reads_and_other_groups_do_not_wait_for_a_write,
    a_write_that_times_out_in_the_queue_is_never_sent,
);

async fn a_write_builds_on_the_cloud_and_not_on_the_cache(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(5)).await;
    app.sim.groups().set_desired(&group.id, 9);
    assert_eq!(group.size().await, 5);

    let operation = group.increase(1).await.ok();
    assert_eq!((&operation["previous_target_size"], &operation["target_size"]), (&json!(9), &json!(10)));
    assert_eq!(operation["state"], "applied");
    assert_eq!(operation["cloud_request_ids"], json!([app.sim.groups().writes(&group.id)[0].request_id]));
    assert_eq!((group.size().await, group.desired(), group.stored_size(&app.setup).await), (json!(10), 10, 10));
    assert_eq!((group.reads(), group.writes()), (1, 1));
}

async fn twenty_concurrent_increases_add_twenty(provider: Provider) {
    let (_app, group) = one(provider, GroupSpec::sized(3)).await;
    let replies = join_all((0..20).map(|_| group.increase(1).spawn())).await;
    let mut sizes: Vec<_> = replies.into_iter().map(|it| it.unwrap().ok()["target_size"].as_u64().unwrap()).collect();
    sizes.sort_unstable();
    assert_eq!(sizes, (4..=23).collect::<Vec<_>>());
    assert_eq!((group.desired(), group.reads(), group.writes()), (23, 20, 20));
}

async fn a_late_refresh_does_not_undo_a_write(provider: Provider) {
    // Without a lag window, only the order of the read and the write can protect it.
    let (app, [group]) = start(provider, [GroupSpec::sized(5)], "lag_window = \"0s\"").await;
    let gate = app.sim.hold_next(provider.read_action());
    let refresh = group.refresh().spawn();
    gate.arrived().await;
    group.set(8).await.ok();
    gate.release();
    assert_eq!(refresh.await.unwrap().ok()["target_size"], 8);
    assert_eq!((group.size().await, group.stored_size(&app.setup).await, group.writes()), (json!(8), 8, 1));
}

async fn going_below_the_nodes_needs_force(provider: Provider) {
    let (_app, group) = one(provider, GroupSpec::sized(6)).await;
    let reply = group.set(5).await;
    assert!(reply.problem(409, "would-remove-nodes").contains("remove-nodes"));
    assert_eq!(refused(&reply, 409, "would-remove-nodes")["state"], "rejected");
    assert_eq!((group.desired(), group.writes()), (6, 0));

    assert_eq!(group.set(6).await.ok()["state"], "applied");
    assert_eq!(group.writes(), 0, "it already has that size");
    group.force(5).await.ok();
    assert_eq!((group.desired(), group.victims(), group.writes()), (5, 1, 1));
}

async fn cancelling_is_refused_once_the_node_has_arrived(provider: Provider) {
    let (app, group) = one(provider, GroupSpec { launches: Launches::Stall, ..GroupSpec::sized(6) }).await;
    app.sim.groups().set_desired(&group.id, 7);
    assert_eq!(group.refresh().await.ok()["undelivered"], 1);
    app.sim.groups().deliver(&group.id, 1);

    refused(&group.decrease(1).await, 409, "would-remove-nodes");
    assert_eq!((group.desired(), group.victims(), group.reads(), group.writes()), (7, 0, 2, 0));
}

async fn a_failed_launch_shows_its_reason_and_can_be_cancelled(provider: Provider) {
    let reason = if provider == Provider::Aws { "Insufficient capacity." } else { "Out of host capacity." };
    let launches = Launches::Fail(reason.into());
    let (app, group) = one(provider, GroupSpec { launches, ..GroupSpec::sized(2) }).await;
    group.increase(1).await.ok();
    // Nobody asks: the gateway reads the group again by itself once the cloud must show the write.
    app.advance(LAG_WINDOW + 1);
    let shown = eventually(async || group.get("").await.ok(), |group| !group["launch_error"].is_null()).await;
    assert!(shown["launch_error"]["message"].as_str().unwrap().contains(reason));
    assert_eq!(shown["launch_error"]["out_of_capacity"], true);
    assert_eq!(shown["node_counts"], json!({"creating": 0, "running": 2, "deleting": 0, "stopped": 0, "failed": 1}));
    let failed = group.get("/nodes").await.ok()["items"][2].clone();
    assert_eq!(
        (&failed["id"], &failed["state"], &failed["error"]),
        (&json!(null), &json!("failed"), &shown["launch_error"])
    );
    let reply = group.post("/remove-nodes", json!({ "ids": [failed["id"]] })).await;
    assert!(reply.problem(400, "invalid-request").contains("decrease-target"));

    assert_eq!(group.decrease(1).await.ok()["target_size"], 2);
    let shown = group.get("").await.ok();
    assert_eq!((&shown["launch_error"], &shown["node_counts"]["failed"]), (&json!(null), &json!(0)));
    assert_eq!((group.desired(), group.victims(), group.writes()), (2, 0, 2));
}

async fn bounds_and_the_expected_size_are_checked(provider: Provider) {
    let (_app, group) = one(provider, GroupSpec::sized(3).bounds(2, 5)).await;
    refused(&group.increase(3).await, 409, "above-max-size");
    refused(&group.force(6).await, 409, "above-max-size");
    refused(&group.force(1).await, 409, "below-min-size");
    refused(&group.post("/increase", json!({"delta": 1, "expected_target_size": 2})).await, 409, "target-size-changed");
    for body in
        [json!({"delta": 0}), json!({"delta": -1}), json!({"delta": 4294967295u32}), json!({}), json!({"detla": 1})]
    {
        group.post("/increase", body.clone()).await.problem(400, "invalid-request");
        group.post("/decrease-target", body).await.problem(400, "invalid-request");
    }
    assert_eq!((group.reads(), group.writes()), (4, 0));
    let impossible = json!({"delta": 1, "expected_target_size": 1u32 << 31});
    group.post("/increase", impossible).await.problem(400, "invalid-request");
    group.post("/increase", json!({"delta": 2, "expected_target_size": 3})).await.ok();
    assert_eq!(group.desired(), 5);
}

async fn a_dry_run_checks_everything_and_changes_nothing(provider: Provider) {
    let (_app, group) = one(provider, GroupSpec::sized(3).bounds(0, 5)).await;
    let planned = group.post("/increase", json!({"delta": 2, "dry_run": true})).await.ok();
    assert_eq!((&planned["state"], &planned["target_size"]), (&json!("planned"), &json!(5)));
    let planned = group.post("/remove-nodes", json!({"ids": group.members()[..2], "dry_run": true})).await.ok();
    assert_eq!((&planned["target_size"], &planned["nodes"][1]["outcome"]), (&json!(1), &json!("planned")));
    refused(&group.post("/increase", json!({"delta": 3, "dry_run": true})).await, 409, "above-max-size");
    assert_eq!((group.size().await, group.reads(), group.writes()), (json!(3), 3, 0));
    assert!(group.operations().await.is_empty());
}

async fn a_throttled_write_is_repeated_with_its_checks_made_again(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(5).bounds(0, 10)).await;
    for (meanwhile, allowed) in [(8, true), (10, false)] {
        app.sim.fail_next(provider.resize_action(), 1, Fault::Throttle);
        let gate = app.sim.hold_next(provider.read_action());
        let write = group.increase(1).spawn();
        gate.arrived().await;
        app.sim.groups().set_desired(&group.id, meanwhile);
        gate.release();
        let reply = write.await.unwrap();
        if allowed {
            assert_eq!((&reply.ok()["target_size"], group.desired()), (&json!(9), 9));
        } else {
            refused(&reply, 409, "above-max-size");
        }
    }
    assert_eq!((group.desired(), group.victims(), group.writes()), (10, 0, 3));
}

async fn a_write_that_keeps_being_refused_gives_up(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(5)).await;
    app.sim.fail(provider.resize_action(), Fault::Throttle);
    assert_eq!(refused(&group.increase(1).await, 503, "cloud-throttled")["state"], "rejected");
    assert_eq!((group.reads(), group.writes()), (3, 3), "`max_attempts` is 3");
    app.sim.heal();
    app.sim.fail(provider.resize_action(), Fault::Denied);
    refused(&group.increase(1).await, 502, "cloud-denied");
    assert_eq!((group.size().await, group.writes()), (json!(5), 4));
}

async fn a_write_outlives_its_caller(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(5)).await;
    let gate = app.sim.hold_next(provider.read_action());
    let caller = group.increase(2).spawn();
    gate.arrived().await;
    caller.abort();
    assert!(caller.await.is_err());
    gate.release();
    eventually(async || group.operations().await, |all| all.iter().any(|it| it["state"] == "applied")).await;
    assert_eq!((group.size().await, group.desired(), group.writes()), (json!(7), 7, 1));
}

async fn reads_and_other_groups_do_not_wait_for_a_write(provider: Provider) {
    let (app, [held, other]) = start(provider, [GroupSpec::sized(2), GroupSpec::sized(2)], "").await;
    let gate = app.sim.hold_next_request(provider.resize_action());
    let write = held.increase(1).spawn();
    gate.arrived().await;
    assert_eq!((held.size().await, held.fresh_size().await), (json!(2), json!(2)));
    assert_eq!(held.operations().await[0]["state"], "pending");
    other.increase(1).await.ok();
    gate.release();
    write.await.unwrap().ok();
    assert_eq!((held.desired(), other.desired(), held.writes()), (3, 3, 2));
}

async fn a_write_that_times_out_in_the_queue_is_never_sent(provider: Provider) {
    let (app, [group]) = start(provider, [GroupSpec::sized(2)], "timeout = \"3s\"").await;
    app.sim.fail(provider.resize_action(), Fault::Hang);
    let hung = group.increase(1).spawn();
    eventually(async || group.writes(), |writes| *writes == 1).await;
    // The first write now holds the turn for its own call and for the read after it, which is over
    // the timeout.
    app.sim.fail(provider.read_action(), Fault::Hang);
    let queued = group.increase(5).await;
    assert!([503, 504].contains(&queued.status), "{}", queued.text);
    assert_eq!(queued.json["operation"]["state"], "rejected");
    refused(&hung.await.unwrap(), 504, "outcome-unknown");
    assert_eq!((group.desired(), group.writes()), (2, 1));
}
