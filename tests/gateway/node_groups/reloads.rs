//! Writes across a reload that restarts their cloud.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use futures::FutureExt;

use super::fixture::{Group, prepare};
use crate::harness::{TestApp, eventually};

on_every_provider!(
    a_write_whose_caller_left_ends_before_its_cloud_is_replaced,
    a_write_in_doubt_is_settled_by_the_next_run_and_not_sent_again,
);

async fn start(provider: Provider) -> (TestApp, Group) {
    let (setup, [id]) = prepare(provider, [GroupSpec::sized(5)], "timeout = \"1m\"").await;
    let app = setup.start_from_file().await;
    let group = Group::new(&app, &app.sim, provider, &id);
    group.get("").await.ok();
    (app, group)
}

async fn a_write_whose_caller_left_ends_before_its_cloud_is_replaced(provider: Provider) {
    let (mut app, group) = start(provider).await;
    let reply = app.sim.hold_next(provider.resize_action());
    let caller = group.increase(1).header("idempotency-key", "once").spawn();
    reply.arrived().await;
    caller.abort();

    app.edit("allow_writes = true", "allow_writes = false");
    app.edit("", "cors_origins = [\"https://a.example\"]\nanonymous_role = \"admin\"\n");
    let mut reload = Box::pin(app.reload());
    assert!((&mut reload).now_or_never().is_none());
    // The origins change just before the cloud begins to stop.
    let probe = async || app.get("/readyz").header("origin", "https://a.example").await;
    eventually(probe, |reply| !reply.header("access-control-allow-origin").is_empty()).await;
    let repeat = group.increase(1).header("idempotency-key", "once").spawn();
    let another = group.increase(1).spawn();
    assert!((&mut reload).now_or_never().is_none());

    reply.release();
    reload.await;
    assert_eq!(repeat.await.unwrap().ok()["target_size"], 6);
    assert_eq!(another.await.unwrap().json["code"], "writes-disabled");
    assert_eq!((group.writes(), &group.get("").await.ok()["target_size"]), (1, &6.into()));
}

async fn a_write_in_doubt_is_settled_by_the_next_run_and_not_sent_again(provider: Provider) {
    let (mut app, group) = start(provider).await;
    let reply = app.sim.hold_next(provider.resize_action());
    app.sim.fail_next(provider.resize_action(), 1, Fault::DropReply);
    let write = group.increase(1).header("idempotency-key", "once").spawn();
    reply.arrived().await;
    app.sim.fail(provider.read_action(), Fault::Unavailable);
    reply.release();
    assert_eq!(write.await.unwrap().json["code"], "outcome-unknown");

    app.reload_with("max_attempts = 3", "max_attempts = 4").await;
    app.sim.heal();
    let repeat = async || group.increase(1).header("idempotency-key", "once").await;
    assert_eq!(eventually(repeat, |reply| reply.status == 200).await.json["target_size"], 6);
    assert_eq!(app.sim.calls(provider.resize_action()), 1);
}
