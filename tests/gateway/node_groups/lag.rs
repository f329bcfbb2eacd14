//! While the cloud may not show a write, reads say what was written and no write builds on an old
//! size.

use fleetgate::sim::{Fault, GroupSpec, Launches, Provider, RepeatedRemoval};
use serde_json::json;

use super::fixture::{Group, LAG_WINDOW, draining, one, outcomes, prepare, refused, start};
use crate::harness::eventually;

on_every_provider!(
    reads_say_our_size_and_an_increase_builds_on_it,
    a_lagging_read_never_undoes_a_shrink,
    a_size_that_was_put_back_wins_after_the_lag_window,
    a_size_that_is_set_during_lag_starts_from_ours,
    a_size_that_is_set_waits_while_lag_looks_like_a_late_decrement,
    a_node_that_a_forced_shrink_may_have_taken_is_not_removed_again,
    a_shrink_waits_for_the_cloud_to_agree,
    a_size_that_we_never_had_is_someone_elses_and_wins,
    removed_nodes_are_remembered_across_a_restart,
);

async fn reads_say_our_size_and_an_increase_builds_on_it(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(4)).await;
    for size in 5..=8 {
        group.set(size).await.ok();
    }
    // The cloud shows 6, and is at 8.
    app.sim.groups().set_launches(&group.id, Launches::Stall);
    app.sim.groups().set_desired(&group.id, 6);
    app.sim.groups().freeze_reads(&group.id);
    app.sim.groups().set_desired(&group.id, 8);
    assert_eq!(group.fresh_size().await, 8);
    let app = app.restart().await;
    let group = group.at(&app);
    assert_eq!(group.fresh_size().await, 8);

    let reply = group.increase(1).await;
    if provider == Provider::Oci {
        // The lagging read has an old entity tag, so the cloud itself refuses until it catches up.
        refused(&reply, 409, "cloud-busy");
        app.sim.groups().thaw_reads(&group.id);
        group.increase(1).await.ok();
    } else {
        assert_eq!((&reply.ok()["previous_target_size"], group.writes()), (&json!(8), 5));
    }
    assert_eq!((group.fresh_size().await, group.desired()), (json!(9), 9));
}

async fn a_lagging_read_never_undoes_a_shrink(provider: Provider) {
    let (app, [group]) = start(provider, [GroupSpec::sized(100).bounds(0, 200)], "timeout = \"3s\"").await;
    app.sim.groups().freeze_reads(&group.id);
    group.force(10).await.ok();
    let operation = refused(&group.increase(1).await, 409, "cloud-busy");
    assert_eq!((&operation["previous_target_size"], group.desired(), group.writes()), (&json!(10), 10, 1));

    app.sim.groups().thaw_reads(&group.id);
    assert_eq!(group.increase(1).await.ok()["target_size"], 11);
    assert_eq!((group.desired(), group.victims(), group.writes()), (11, 90, 2));
}

async fn a_size_that_was_put_back_wins_after_the_lag_window(provider: Provider) {
    let (app, [group]) = start(provider, [GroupSpec::sized(10)], "timeout = \"3s\"").await;
    group.force(6).await.ok();
    app.sim.groups().set_desired(&group.id, 10);
    assert_eq!(group.fresh_size().await, 6, "10 could be a lagging read");
    // Seven would cost three nodes if ten is true.
    refused(&group.increase(1).await, 409, "cloud-busy");
    let counting = group.put("/target-size", json!({"target_size": 11, "expected_target_size": 6})).await;
    refused(&counting, 409, "cloud-busy");

    app.advance(LAG_WINDOW + 1);
    eventually(async || group.size().await, |size| size == 10).await;
    assert_eq!(group.increase(1).await.ok()["target_size"], 11);
    assert_eq!((group.desired(), group.victims(), group.writes()), (11, 4, 2));
}

async fn a_size_that_is_set_during_lag_starts_from_ours(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(10)).await;
    group.force(6).await.ok();
    app.sim.groups().set_desired(&group.id, 10);
    assert_eq!(group.set(12).await.ok()["previous_target_size"], 6);
    assert_eq!((group.desired(), group.writes()), (12, 2));
}

async fn a_size_that_is_set_waits_while_lag_looks_like_a_late_decrement(provider: Provider) {
    let (app, [group]) = start(provider, [draining(10)], "timeout = \"3s\"").await;
    group.remove(&group.members()[..1]).await.ok();
    app.sim.groups().freeze_reads(&group.id);
    group.force(8).await.ok();
    // Reads show a size of 9 and a node that is leaving, as they would if its decrement were still to come.
    refused(&group.set(12).await, 409, "cloud-busy");
    app.sim.groups().thaw_reads(&group.id);
    group.set(12).await.ok();

    app.sim.fail_next(provider.resize_action(), 1, Fault::DropRequest);
    let increase = || group.increase(1).header("idempotency-key", "k");
    increase().await.problem(504, "outcome-unknown");
    app.advance(LAG_WINDOW + 60);
    eventually(async || increase().await, |reply| reply.status == 200).await;
    assert_eq!(group.desired(), 13);
}

async fn a_node_that_a_forced_shrink_may_have_taken_is_not_removed_again(provider: Provider) {
    let (app, [group]) = start(provider, [draining(10)], "timeout = \"3s\"").await;
    app.sim.groups().configure(|cloud| cloud.repeated_removal = RepeatedRemoval::DecrementsAgain);
    let oldest = &group.members()[..1];
    app.sim.groups().freeze_reads(&group.id);
    group.force(8).await.ok();
    // The size is back where reads show it, so an old read cannot be told from a new one.
    let regrowth = group.set(10).await;
    assert_eq!(regrowth.status, if provider == Provider::Oci { 409 } else { 200 }, "OCI checks its entity tag");

    refused(&group.remove(oldest).await, 409, "cloud-busy");
    assert_eq!((group.victims(), app.sim.calls(provider.remove_action())), (2, 0));
}

#[tokio::test]
async fn a_shrink_that_shows_between_the_listings_of_nodes_and_size_hides_no_victim() {
    let (setup, [id]) = prepare(Provider::Tencent, [draining(10)], "").await;
    setup.sim.groups().configure(|cloud| cloud.repeated_removal = RepeatedRemoval::DecrementsAgain);
    let gateway = setup.spawn().await;
    let group = Group::new(&gateway, &setup.sim, Provider::Tencent, &id);
    eventually(async || group.get("").await.ok(), |group| group["instance_type"].is_string()).await;
    let oldest = &group.members()[..1];
    setup.sim.groups().freeze_reads(&id);
    group.force(8).await.ok();

    let old_nodes = setup.sim.hold_next("DescribeAutoScalingInstances");
    let removal = group.remove(oldest).spawn();
    old_nodes.arrived().await;
    setup.sim.groups().thaw_reads(&id);
    old_nodes.release();
    assert_eq!(outcomes(&removal.await.unwrap().ok()), ["already-leaving"]);
    assert_eq!((group.desired(), group.victims(), group.writes()), (8, 2, 1));
}

async fn a_shrink_waits_for_the_cloud_to_agree(provider: Provider) {
    let (app, group) = one(provider, GroupSpec { launches: Launches::Stall, ..GroupSpec::sized(5) }).await;
    app.sim.groups().freeze_reads(&group.id);
    group.increase(3).await.ok();
    let node = &group.members()[..1];
    let reply = group.remove(node).await;
    refused(&reply, 409, "cloud-busy");
    assert!(reply.header("retry-after").parse::<u64>().unwrap() <= LAG_WINDOW);
    assert!(group.reads() <= 10, "{} reads", group.reads());

    let gate = app.sim.hold_next(provider.read_action());
    let write = group.decrease(1).spawn();
    gate.arrived().await;
    app.sim.groups().thaw_reads(&group.id);
    assert_eq!(group.writes(), 1);
    gate.release();
    assert_eq!(write.await.unwrap().ok()["target_size"], 7);
    assert_eq!((group.desired(), group.victims(), group.writes()), (7, 0, 2));
}

async fn a_size_that_we_never_had_is_someone_elses_and_wins(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(5)).await;
    group.set(8).await.ok();
    app.sim.groups().set_desired(&group.id, 7);
    assert_eq!(group.fresh_size().await, 7);
    assert_eq!(group.increase(2).await.ok()["target_size"], 9);
    assert_eq!(group.writes(), 2);
}

async fn removed_nodes_are_remembered_across_a_restart(provider: Provider) {
    let (app, group) = one(provider, draining(5)).await;
    app.sim.groups().configure(|cloud| cloud.repeated_removal = RepeatedRemoval::DecrementsAgain);
    app.sim.groups().freeze_reads(&group.id);
    let node = &group.members()[..1];
    group.remove(node).await.ok();
    let app = app.restart().await;
    let group = group.at(&app);

    let shown = group.get("").no_cache().await.ok();
    assert_eq!((&shown["target_size"], &shown["node_counts"]["deleting"]), (&json!(4), &json!(1)));
    assert_eq!(outcomes(&group.remove(node).await.ok()), ["already-leaving"]);
    assert_eq!((group.desired(), group.writes()), (4, 1));
}
