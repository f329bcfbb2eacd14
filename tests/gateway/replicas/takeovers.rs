//! The active replica is stopped, killed, paused or cut off.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fleetgate::sim::Fault;
use serde_json::json;
use tokio::time::timeout;

use super::{Estate, keyed, sign_in};
use crate::harness::{Process, SHORT_LEASE, eventually};

#[tokio::test]
async fn no_request_to_another_replica_fails_during_a_handover() {
    let estate = Estate::new("replica.lease = \"60s\"").await;
    let [active, second, third] =
        [estate.setup.replica().await, estate.setup.replica().await, estate.setup.replica().await];
    let group = estate.group_at(&second);
    let gate = estate.setup.sim.hold_next("SetDesiredCapacity");
    let in_flight = group.increase(2).spawn();
    gate.arrived().await;

    let is_over = AtomicBool::new(false);
    let freeze_and_read = async |api| {
        let mut frozen = 0;
        while !is_over.load(Ordering::Relaxed) {
            // Large, so that it is partly sent when it is declined.
            let body =
                format!("{}{}", " ".repeat(900_000), json!({"cloud": "aws", "node_group": group.id, "reason": "x"}));
            let group = estate.group_at(api);
            group.api.request("POST", "/v1/freezes").body(body).await.expect(201);
            group.size().await;
            frozen += 1;
        }
        frozen
    };
    let hand_over = async {
        active.terminate().await;
        eventually(async || active.log(), |log| log.contains("stopping")).await;
        assert_eq!(estate.free_slots_at(&third).await, 10, "reads go on while it waits for the write");
        let held = timeout(Duration::from_secs(2), third.delete("/v1/freezes/none").into_future()).await;
        assert!(held.is_err(), "writes wait, and are declined many times over");
        gate.release();
        assert_eq!(in_flight.await.unwrap().ok()["target_size"], 7);
        assert!(active.process.exit().await.success());
        is_over.store(true, Ordering::Relaxed);
    };
    let (one, other, ()) = tokio::join!(freeze_and_read(&second), freeze_and_read(&third), hand_over);
    assert_eq!(third.get("/v1/freezes?limit=10000").await.ok()["items"].as_array().unwrap().len(), one + other);
    assert_eq!((group.size().await, group.writes()), (json!(7), 1));
}

#[tokio::test]
async fn a_handover_goes_on_answering_reads_while_it_waits_for_a_write_whose_caller_has_left() {
    let estate = Estate::new("").await;
    let [active, standby] = [estate.setup.replica().await, estate.setup.replica().await];
    let group = estate.group_at(&standby);
    let gate = estate.setup.sim.hold_next("SetDesiredCapacity");
    let abandoned = group.increase(2).spawn();
    gate.arrived().await;
    abandoned.abort();
    eventually(async || active.log(), |log| log.contains("caller-left")).await;
    active.terminate().await;
    eventually(async || active.log(), |log| log.contains("stopping")).await;
    for _ in 0..20 {
        assert_eq!(estate.free_slots_at(&standby).await, 10);
    }
    assert_eq!(standby.metric("lease_epoch").await, 1.0);
    gate.release();
    standby.until_metric("replica_active", 1.0).await;
    assert_eq!((&group.operations().await[0]["state"], group.writes()), (&json!("applied"), 1));
}

#[tokio::test]
async fn a_replica_that_is_locked_out_stops_answering_though_it_has_never_heard_of_its_successor() {
    let estate = Estate::new(SHORT_LEASE).await;
    let database = estate.setup.postgres.as_ref().unwrap();
    database.run("CREATE ROLE old LOGIN SUPERUSER").await;
    let mut serve = estate.setup.command("serve");
    serve.env("FLEETGATE_DATABASE", database.url().replace("fleetgate@", "old@"));
    let old = Process::start(serve).await;
    assert_eq!(estate.free_slots_at(&old).await, 10);
    database.lock_out("old").await;

    let new = estate.setup.spawn().await;
    estate.claim_at(&new, "claim").await.expect(201);
    old.until_metric("replica_active", 0.0).await;
    let free = estate.free_slots_at(&old);
    assert_eq!(tokio::join!(free, database.run("ALTER ROLE old LOGIN")).0, 9);
}

#[tokio::test]
async fn after_a_kill_reads_are_repeated_and_a_write_is_settled_and_never_repeated() {
    let estate = Estate::new(SHORT_LEASE).await;
    let [active, standby] = [estate.setup.replica().await, estate.setup.replica().await];
    let group = estate.group_at(&standby);
    estate.claim_at(&standby, "claim").await.expect(201);
    let gates = ["SetDesiredCapacity", "DescribeInstances"].map(|action| estate.setup.sim.hold_next(action));
    let read = standby.get(format!("instances/{}", group.members()[0])).spawn();
    let write = keyed(group.increase(2), "k").spawn();
    for gate in &gates {
        gate.arrived().await;
    }
    active.process.kill().await;

    write.await.unwrap().problem(504, "outcome-unknown");
    read.await.unwrap().ok();
    assert_eq!(keyed(group.increase(2), "k").await.ok()["target_size"], 7);
    estate.claim_at(&standby, "claim").await.expect(201);
    assert_eq!((group.desired(), group.writes(), estate.free_slots_at(&standby).await), (7, 1, 9));
}

#[tokio::test]
async fn a_read_that_a_kill_cuts_off_may_still_wait_at_the_successor() {
    let estate = Estate::new(SHORT_LEASE).await;
    let [active, standby] = [estate.setup.replica().await, estate.setup.replica().await];
    let group = estate.group_at(&standby);
    let path = format!("node-groups/{}/target-size", group.id);
    let held = standby.get(&path).await;
    let gate = estate.setup.sim.hold_next("DescribeAutoScalingGroups");
    let read = standby.get(&path).no_cache().header("if-none-match", held.header("etag"));
    let waiter = read.header("prefer", "wait=60").spawn();
    gate.arrived().await;
    active.process.kill().await;

    standby.until_metric("replica_active", 1.0).await;
    group.increase(2).await.ok();
    let changed = waiter.await.unwrap();
    assert_eq!((&changed.ok()["target_size"], changed.header("preference-applied")), (&json!(7), "wait=60"));
}

#[tokio::test]
async fn a_call_that_the_last_replica_may_still_send_stays_in_doubt_for_all_its_time() {
    let mut estate = Estate::new(SHORT_LEASE).await;
    estate.setup.settings = estate.setup.settings.replace("lag_window = \"300s\"", "lag_window = \"0s\"");
    let [active, standby] = [estate.setup.replica().await, estate.setup.replica().await];
    let group = estate.group_at(&standby);
    let gate = estate.setup.sim.hold_next_request("SetDesiredCapacity");
    let write = keyed(group.increase(2), "k").spawn();
    gate.arrived().await;
    active.process.kill().await;
    write.await.unwrap().problem(504, "outcome-unknown");

    keyed(group.increase(2), "k").await.problem(504, "outcome-unknown");
    gate.release();
    eventually(async || group.desired(), |size| *size == 7).await;
    assert_eq!((keyed(group.increase(2), "k").await.ok()["target_size"].clone(), group.writes()), (json!(7), 1));
}

#[tokio::test]
async fn a_replica_that_was_paused_past_its_lease_sends_no_write_and_gives_no_old_answer() {
    let estate = Estate::new(SHORT_LEASE).await;
    let [paused, standby] = [estate.setup.replica().await, estate.setup.replica().await];
    let group = estate.group_at(&paused);
    assert_eq!((estate.free_slots_at(&paused).await, group.size().await), (10, json!(5)));
    let gate = estate.setup.sim.hold_next("DescribeAutoScalingGroups");
    let write = group.increase(2).spawn();
    gate.arrived().await;
    paused.signal("STOP").await;
    gate.release();

    standby.until_metric("replica_active", 1.0).await;
    estate.claim_at(&standby, "claim").await.expect(201);
    let (free, ()) = tokio::join!(estate.free_slots_at(&paused), paused.signal("CONT"));
    assert_eq!(free, 9);
    assert!([503, 504].contains(&write.await.unwrap().status));
    assert_eq!((group.increase(1).await.ok()["target_size"].clone(), group.writes()), (json!(6), 1));
}

#[tokio::test]
async fn a_replica_that_loses_only_the_database_learns_of_its_successor_from_the_others() {
    let estate = Estate::new(SHORT_LEASE).await;
    let [cut_off, standby] = [estate.setup.replica().await, estate.setup.replica().await];
    cut_off.until_metric("replicas", 2.0).await;
    assert_eq!(estate.free_slots_at(&cut_off).await, 10);
    cut_off.wire.cut();
    cut_off.until_metric("replica_active", 0.0).await;
    estate.claim_at(&cut_off, "claim").await.expect(201);
    assert_eq!((cut_off.metric("database_up").await, estate.free_slots_at(&standby).await), (0.0, 9));

    cut_off.wire.mend();
    standby.terminate().await;
    cut_off.until_metric("replica_active", 1.0).await;
    assert_eq!(estate.free_slots_at(&cut_off).await, 9, "its second term starts from the database");
}

#[tokio::test]
async fn a_read_that_outlasts_a_handover_is_answered_by_the_successor() {
    let estate = Estate::new("").await;
    let [active, standby] = [estate.setup.replica().await, estate.setup.replica().await];
    let sim = &estate.setup.sim;
    sim.fail_next("DescribeInstances", 1, Fault::Hang);
    let read = active.get(format!("instances/{}", estate.group_at(&active).members()[0])).spawn();
    eventually(async || sim.calls("DescribeInstances"), |calls| *calls == 1).await;
    active.terminate().await;
    read.await.unwrap().ok();
    assert_eq!((standby.metric("replica_active").await, sim.calls("DescribeInstances")), (1.0, 2));
}

#[tokio::test]
async fn sessions_and_their_ends_outlive_a_takeover() {
    let mut estate = Estate::new(SHORT_LEASE).await;
    estate.setup = estate.setup.client("ci", "");
    let [active, standby] = [estate.setup.replica().await, estate.setup.replica().await];
    let [kept, ended] = [sign_in(&standby, "ci").await, sign_in(&active, "ci").await];
    standby.request("POST", "/sign-out").header("cookie", &ended).await.expect(303);
    active.process.kill().await;
    standby.get("/v1/clouds").header("cookie", &kept).await.ok();
    standby.get("/v1/clouds").header("cookie", &ended).await.problem(401, "unauthenticated");
}
