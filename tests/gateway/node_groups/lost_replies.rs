//! A call whose reply is lost is never sent again. A read can prove at once that it was applied,
//! but only after the lag window that it was not.

use fleetgate::sim::{Fault, GroupSpec, Provider, Rule};
use serde_json::json;

use super::fixture::{LAG_WINDOW, draining, one, outcomes, refused, start};
use crate::harness::eventually;

on_every_provider!(
    a_read_proves_a_write_applied_at_once,
    a_write_is_not_applied_only_after_the_lag_window,
    a_lagging_read_does_not_disprove_a_write,
    a_request_that_arrives_late_is_still_found,
    a_size_that_the_group_had_before_proves_nothing,
    a_write_stays_unknown_while_the_group_cannot_be_read,
    a_write_hidden_by_someone_elses_stays_unknown_but_blocks_nothing,
    removals_are_settled_node_by_node,
    our_own_earlier_size_is_not_taken_for_someone_elses,
);

async fn a_read_proves_a_write_applied_at_once(provider: Provider) {
    let (app, group) = one(provider, draining(5)).await;
    for fault in [Fault::DropReply, Fault::ErrorAfterApply, Fault::Garbled] {
        app.sim.reset_calls();
        app.sim.fail_next(provider.resize_action(), 1, fault.clone());
        assert_eq!(group.increase(1).await.ok()["state"], "applied");
        app.sim.fail_next(provider.remove_action(), 1, fault);
        assert_eq!(outcomes(&group.remove(&group.members()[..1]).await.ok()), ["removed"]);
        assert_eq!((group.desired(), group.reads(), group.writes()), (5, 4, 2));
        // Without this, the next increase would lead to a size that a lagging read could also show.
        app.advance(LAG_WINDOW + 1);
        eventually(async || group.reads(), |reads| *reads == 5).await;
    }
}

async fn a_write_is_not_applied_only_after_the_lag_window(provider: Provider) {
    for fault in [Fault::DropRequest, Fault::Unavailable] {
        let (app, group) = one(provider, GroupSpec::sized(5)).await;
        app.sim.fail_next(provider.resize_action(), 1, fault);
        let operation = refused(&group.increase(1).await, 504, "outcome-unknown");
        assert_eq!((&operation["state"], &operation["target_size"]), (&json!("unknown"), &json!(6)));

        app.advance(LAG_WINDOW - 60);
        let blocked = group.increase(2).await;
        assert!(blocked.problem(409, "in-progress").contains(operation["id"].as_str().unwrap()));
        assert!(blocked.header("retry-after").parse::<u64>().unwrap() <= 60);
        refused(&group.remove(&group.members()[..1]).await, 409, "in-progress");
        assert_eq!((group.size().await, group.writes()), (json!(5), 1));

        app.advance(61);
        group.becomes(&operation, "rejected").await;
        assert_eq!(group.writes(), 1);
        assert_eq!(group.increase(2).await.ok()["target_size"], 7);
    }
}

async fn a_lagging_read_does_not_disprove_a_write(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(5)).await;
    app.sim.groups().freeze_reads(&group.id);
    app.sim.fail_next(provider.resize_action(), 1, Fault::DropReply);
    let operation = refused(&group.increase(3).await, 504, "outcome-unknown");
    refused(&group.increase(1).await, 409, "in-progress");

    app.sim.groups().thaw_reads(&group.id);
    assert_eq!(group.increase(1).await.ok()["target_size"], 9, "its own read settles the one before");
    assert_eq!(group.becomes(&operation, "applied").await["error"], json!(null));
    assert_eq!((group.desired(), group.victims(), group.writes()), (9, 0, 2));
}

async fn a_request_that_arrives_late_is_still_found(provider: Provider) {
    let (app, [group]) = start(provider, [GroupSpec::sized(5)], "timeout = \"3s\"").await;
    let gate = app.sim.hold_next_request(provider.resize_action());
    let operation = refused(&group.increase(1).await, 504, "outcome-unknown");
    gate.release();
    gate.finished().await;
    assert_eq!(group.fresh_size().await, 6);
    group.becomes(&operation, "applied").await;
    assert_eq!((group.desired(), group.writes()), (6, 1));
}

async fn a_size_that_the_group_had_before_proves_nothing(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(5)).await;
    group.increase(1).await.ok();
    app.sim.fail_next(provider.resize_action(), 1, Fault::DropRequest);
    let gate = app.sim.hold_next(provider.read_action());
    let write = group.force(5).spawn();
    gate.arrived().await;
    // The read after the lost call gets a copy from before the increase.
    app.sim.groups().set_desired(&group.id, 5);
    app.sim.groups().freeze_reads(&group.id);
    app.sim.groups().set_desired(&group.id, 6);
    gate.release();
    let operation = refused(&write.await.unwrap(), 504, "outcome-unknown");

    app.sim.groups().thaw_reads(&group.id);
    app.advance(LAG_WINDOW + 1);
    group.becomes(&operation, "rejected").await;
    assert_eq!((group.size().await, group.writes()), (json!(6), 2));
}

async fn a_write_stays_unknown_while_the_group_cannot_be_read(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(5)).await;
    app.sim.fail_next(provider.resize_action(), 1, Fault::DropReply);
    app.sim.inject(Rule::new(provider.read_action(), Fault::Denied).after(1));
    let operation = refused(&group.increase(1).await, 504, "outcome-unknown");
    app.advance(LAG_WINDOW + 1);
    eventually(async || group.reads(), |reads| *reads >= 3).await;
    let stored = &group.operations().await[0];
    assert_eq!(stored["state"], "unknown");
    assert!(stored["error"]["detail"].as_str().unwrap().contains("do not repeat it"), "{stored}");

    app.sim.heal();
    app.advance(10);
    group.becomes(&operation, "applied").await;
    assert_eq!(group.writes(), 1);
}

async fn a_write_hidden_by_someone_elses_stays_unknown_but_blocks_nothing(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(5)).await;
    app.sim.fail_next(provider.resize_action(), 1, Fault::DropRequest);
    let increase = || group.increase(1).header("Idempotency-Key", "hidden");
    refused(&increase().await, 504, "outcome-unknown");
    app.sim.groups().set_desired(&group.id, 9);
    app.advance(LAG_WINDOW + 1);
    assert_eq!(group.increase(1).await.ok()["target_size"], 10);
    let detail = increase().await.problem(504, "outcome-unknown");
    assert!(detail.contains("someone else") && detail.contains("decide again"), "{detail}");
    assert_eq!((group.desired(), group.writes()), (10, 2));
}

async fn removals_are_settled_node_by_node(provider: Provider) {
    let (app, group) = one(provider, draining(6)).await;
    let nodes = &group.members()[..3];
    if provider == Provider::Tencent {
        // One call names all three, and the cloud gets no further than the first.
        app.sim.fail_next(provider.remove_action(), 1, Fault::DropRequest);
    } else {
        app.sim.inject(Rule::new(provider.remove_action(), Fault::DropRequest).after(1));
    }
    let operation = refused(&group.remove(nodes).await, 504, "outcome-unknown");
    assert_eq!(outcomes(&operation)[1], "unknown");
    if provider == Provider::Tencent {
        // The simulator's own choice of victim is the oldest, which is the first.
        app.sim.groups().set_desired(&group.id, 5);
    }
    let calls = group.writes();
    app.advance(LAG_WINDOW + 1);
    let settled = group.becomes(&operation, "partial").await;
    assert_eq!(
        (outcomes(&settled), &settled["target_size"]),
        (vec!["removed", "not-removed", "not-removed"], &json!(5))
    );
    assert_eq!((group.size().await, group.writes()), (json!(5), calls));
}

async fn our_own_earlier_size_is_not_taken_for_someone_elses(provider: Provider) {
    for is_absolute in [false, true] {
        let (app, [group]) = start(provider, [GroupSpec::sized(10)], "timeout = \"3s\"").await;
        app.sim.groups().freeze_reads(&group.id);
        group.remove(&group.members()[..1]).await.ok();
        app.sim.fail(provider.resize_action(), Fault::Unavailable);
        let grow = || if is_absolute { group.set(11) } else { group.increase(2) }.header("Idempotency-Key", "grow");
        let operation = grow().await.json["operation"].clone();
        // An increase does not build on a read that may hide a shrink, so only the other is sent.
        assert_eq!(app.sim.calls(provider.resize_action()), usize::from(is_absolute));

        app.sim.heal();
        app.sim.groups().thaw_reads(&group.id);
        app.advance(LAG_WINDOW + 1);
        group.becomes(&operation, "rejected").await;
        assert_eq!(grow().await.ok()["target_size"], 11);
        assert_eq!((group.desired(), app.sim.groups().writes(&group.id).len()), (11, 2));
    }
}
