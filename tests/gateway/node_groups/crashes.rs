//! The real binary, killed or told to stop in the middle of a write, or left without a disk.

use fleetgate::sim::{Fault, GroupSpec, Provider, RepeatedRemoval};
use serde_json::json;
use tokio::process::Command;

use super::fixture::{Group, LAG_WINDOW, database, draining, one, outcomes, prepare, refused};
use crate::harness::{Process, Request, eventually};

on_every_provider!(
    killed_after_the_cloud_applied_a_write,
    killed_before_the_cloud_saw_a_write,
    killed_in_a_removal_that_is_then_repeated,
    a_write_in_flight_is_finished_before_a_graceful_exit,
);

fn keyed(request: Request) -> Request {
    request.header("Idempotency-Key", "k")
}

async fn killed_after_the_cloud_applied_a_write(provider: Provider) {
    let (setup, [id]) = prepare(provider, [GroupSpec::sized(5)], "").await;
    let gateway = setup.spawn().await;
    let group = Group::new(&gateway, &setup.sim, provider, &id);
    setup.sim.groups().freeze_reads(&id);
    let gate = setup.sim.hold_next(provider.resize_action());
    let caller = tokio::spawn(keyed(group.increase(2)).try_send());
    gate.arrived().await;
    gateway.kill().await;
    assert!(caller.await.unwrap().is_err());

    let gateway = setup.spawn().await;
    let group = group.at(&gateway);
    let operation = refused(&keyed(group.increase(2)).await, 504, "outcome-unknown");
    refused(&group.increase(1).await, 409, "in-progress");
    setup.sim.groups().thaw_reads(&id);
    assert_eq!(keyed(group.increase(2)).await.ok()["id"], operation["id"]);
    assert_eq!((group.size().await, group.stored_size(&setup).await), (json!(7), 7));
    assert_eq!((group.desired(), group.writes()), (7, 1));
}

async fn killed_before_the_cloud_saw_a_write(provider: Provider) {
    let (setup, [id]) = prepare(provider, [GroupSpec::sized(5)], "lag_window = \"1s\"").await;
    let gateway = setup.spawn().await;
    let group = Group::new(&gateway, &setup.sim, provider, &id);
    setup.sim.fail_next(provider.resize_action(), 1, Fault::Hang);
    tokio::spawn(keyed(group.increase(2)).try_send());
    eventually(async || group.writes(), |writes| *writes == 1).await;
    gateway.kill().await;

    let gateway = setup.spawn().await;
    let group = group.at(&gateway);
    group.becomes(&group.operations().await[0], "rejected").await;
    assert_eq!((group.size().await, group.writes()), (json!(5), 1), "the intent is not carried out by itself");
    assert_eq!(keyed(group.increase(2)).await.ok()["target_size"], 7);
}

async fn killed_in_a_removal_that_is_then_repeated(provider: Provider) {
    let (setup, [id]) = prepare(provider, [draining(10)], "").await;
    setup.sim.groups().configure(|cloud| cloud.repeated_removal = RepeatedRemoval::DecrementsAgain);
    let mut gateway = setup.spawn().await;
    let group = Group::new(&gateway, &setup.sim, provider, &id);
    let node = &group.members()[..1];
    let gate = setup.sim.hold_next(provider.remove_action());
    tokio::spawn(group.remove(node).try_send());
    gate.arrived().await;
    for time in 0..2 {
        gateway.kill().await;
        gateway = setup.spawn().await;
        let group = group.at(&gateway);
        if time == 0 {
            // The start settles it, without any request.
            assert_eq!(outcomes(&group.becomes(&group.operations().await[0], "applied").await), ["removed"]);
        }
        for _ in 0..2 {
            assert_eq!(outcomes(&group.remove(node).await.ok()), ["already-leaving"]);
        }
    }
    gateway.kill().await;
    assert_eq!((group.desired(), group.stored_size(&setup).await, group.writes()), (9, 9, 1));
}

async fn a_write_in_flight_is_finished_before_a_graceful_exit(provider: Provider) {
    let (setup, [id]) = prepare(provider, [GroupSpec::sized(5)], "").await;
    let gateway = setup.spawn().await;
    let group = Group::new(&gateway, &setup.sim, provider, &id);
    let gate = setup.sim.hold_next(provider.resize_action());
    let caller = group.increase(1).spawn();
    gate.arrived().await;
    gateway.terminate().await;
    eventually(async || gateway.log(), |log| log.contains("stopping")).await;
    gate.release();
    let operation = caller.await.unwrap().ok();
    assert!(gateway.exit().await.success());

    let gateway = setup.spawn().await;
    assert_eq!((group.at(&gateway).operations().await, group.writes()), (vec![operation], 1));
}

#[tokio::test]
async fn on_a_full_disk_writes_fail_before_touching_the_cloud_and_reads_go_on() {
    let (setup, [id]) = prepare(Provider::Aws, [GroupSpec::sized(0).bounds(0, 1000)], "lag_window = \"0s\"").await;
    // No file may grow past 2,048 blocks, and with the signal ignored a write past that fails as on
    // a full disk.
    let serve = setup.command("serve");
    let serve = serve.as_std();
    let mut limited = Command::new("/bin/sh");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 2048; exec \"$@\"", "sh"])
        .arg(serve.get_program())
        .args(serve.get_args());
    limited.env_clear().envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?)))).kill_on_drop(true);
    let gateway = Process::start(limited).await;
    let group = Group::new(&gateway, &setup.sim, Provider::Aws, &id);

    let mut acknowledged = 0;
    let full = loop {
        match group.increase(1).await {
            reply if reply.status == 200 => acknowledged += 1,
            reply => break reply,
        }
    };
    // The disk fills either before a call, or between the call and the record of its outcome.
    let unrecorded = u32::from(full.json["code"] == "outcome-unknown");
    assert!(full.json["detail"].as_str().unwrap().contains("disk"), "{}", full.text);
    for _ in 0..3 {
        assert!(group.increase(1).await.problem(503, "storage-unavailable").contains("disk"));
        group.remove(&group.members()[..1]).await.problem(503, "storage-unavailable");
    }
    let size = acknowledged + unrecorded;
    assert!(acknowledged > 0);
    assert_eq!((group.fresh_size().await, group.desired(), group.writes()), (json!(size), size, size as usize));
    assert!(!group.operations().await.is_empty());

    gateway.kill().await;
    let gateway = setup.spawn().await;
    let group = group.at(&gateway);
    assert_eq!(group.increase(1).await.ok()["target_size"], size + 1);
    let applied = group.operations().await.iter().filter(|operation| operation["state"] == "applied").count();
    assert_eq!(applied, size as usize + 1);
}

#[tokio::test]
async fn an_outcome_that_cannot_be_recorded_is_not_acknowledged_and_is_settled_later() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(5)).await;
    let gate = app.sim.hold_next("SetDesiredCapacity");
    let write = group.increase(1).spawn();
    gate.arrived().await;
    let mut database = database(&app.setup).await;
    let refuse = "CREATE TRIGGER refuse BEFORE UPDATE ON operations BEGIN SELECT RAISE(ABORT, 'read-only'); END";
    sqlx::query(refuse).execute(&mut database).await.unwrap();
    gate.release();
    let operation = refused(&write.await.unwrap(), 504, "outcome-unknown");
    group.increase(1).await.problem(503, "storage-unavailable");

    sqlx::query("DROP TRIGGER refuse").execute(&mut database).await.unwrap();
    app.advance(LAG_WINDOW + 1);
    group.becomes(&operation, "applied").await;
    assert_eq!((group.size().await, group.writes()), (json!(6), 1));
}
