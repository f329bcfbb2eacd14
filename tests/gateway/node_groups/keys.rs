//! An idempotency key turns any number of repeated requests into one write.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use futures::future::join_all;
use serde_json::json;

use super::fixture::{Group, LAG_WINDOW, one, prepare, refused};
use crate::harness::{Request, eventually};

on_every_provider!(a_repeat_gets_the_same_operation_for_a_day, a_repeat_of_a_lost_write_happens_once);

fn keyed(request: Request) -> Request {
    request.header("Idempotency-Key", "k")
}

async fn a_repeat_gets_the_same_operation_for_a_day(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(3)).await;
    let replies = join_all((0..10).map(|_| keyed(group.increase(1)).spawn())).await;
    let first = keyed(group.increase(1)).await.ok();
    for reply in replies.into_iter().map(Result::unwrap) {
        match reply.status {
            200 => assert_eq!(reply.json["id"], first["id"]),
            _ => drop(reply.problem(409, "in-progress")),
        }
    }
    keyed(group.increase(2)).await.problem(422, "idempotency-key-reused");
    keyed(group.decrease(1)).await.problem(422, "idempotency-key-reused");
    assert_eq!((group.desired(), group.reads(), group.writes()), (4, 1, 1));

    let app = app.restart().await;
    let group = group.at(&app);
    app.advance(23 * 3600);
    let respelled =
        group.api.request("POST", group.path("/increase")).body("\u{feff}{ \"dry_run\": false, \"delta\": 1 }\r\n");
    assert_eq!(respelled.header("Idempotency-Key", "\"k\"").await.ok()["id"], first["id"]);
    app.advance(3601);
    assert_eq!(keyed(group.increase(1)).await.ok()["target_size"], 5);
}

async fn a_repeat_of_a_lost_write_happens_once(provider: Provider) {
    for fault in [Fault::DropReply, Fault::DropRequest] {
        let (app, group) = one(provider, GroupSpec::sized(3)).await;
        app.sim.groups().freeze_reads(&group.id);
        app.sim.fail_next(provider.resize_action(), 1, fault);
        let lost = refused(&keyed(group.increase(1)).await, 504, "outcome-unknown");
        assert_eq!(refused(&keyed(group.increase(1)).await, 504, "outcome-unknown")["id"], lost["id"]);
        assert_eq!(group.writes(), 1);

        app.sim.groups().thaw_reads(&group.id);
        app.advance(LAG_WINDOW + 1);
        eventually(async || keyed(group.increase(1)).await.status, |status| *status == 200).await;
        assert_eq!((group.desired(), app.sim.groups().writes(&group.id).len()), (4, 1));
    }
}

#[tokio::test]
async fn dry_runs_and_refusals_do_not_use_a_key_up() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(3).bounds(0, 5)).await;
    keyed(group.post("/increase", json!({"delta": 1, "dry_run": true}))).await.ok();
    refused(&keyed(group.increase(9)).await, 409, "above-max-size");
    app.sim.fail_next("SetDesiredCapacity", 1, Fault::Denied);
    refused(&keyed(group.increase(1)).await, 502, "cloud-denied");
    assert_eq!(keyed(group.increase(2)).await.ok()["target_size"], 5);
    for key in [" ", &"k".repeat(256)] {
        group.increase(1).header("Idempotency-Key", key).await.problem(400, "invalid-request");
    }
}

#[tokio::test]
async fn each_client_has_keys_of_its_own() {
    let (setup, [id]) = prepare(Provider::Aws, [GroupSpec::sized(3)], "").await;
    let app = setup.client("one", "role = \"write\"").client("two", "role = \"write\"").start().await;
    for (client, size) in [("one", 4), ("two", 5), ("one", 4)] {
        let operation = keyed(Group::new(&app.as_client(client), &app.sim, Provider::Aws, &id).increase(1)).await.ok();
        assert_eq!((&operation["client"], &operation["target_size"]), (&json!(client), &json!(size)));
    }
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 2);
}

#[tokio::test]
async fn writes_to_the_gateways_own_state_replay_their_answer() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(3)).await;
    let with = |key: &str, request: Request| request.header("Idempotency-Key", key);
    let freeze = with("a", app.post("/v1/freezes", json!({"reason": "once"}))).await.expect(201);
    let lift = format!("/v1/freezes/{}", freeze["id"].as_str().unwrap());
    for _ in 0..2 {
        assert_eq!(with("a", app.post("/v1/freezes", json!({"reason": "once"}))).await.expect(201), freeze);
        with("b", app.delete(&lift)).await.expect(204);
        with("c", group.put("/registration", json!({"max_size": 4}))).await.expect(201);
        with("d", app.delete(group.path("/registration"))).await.expect(204);
        with("e", group.refresh()).await.ok();
    }
    with("a", group.increase(1)).await.problem(422, "idempotency-key-reused");
    assert_eq!(app.get("/v1/freezes").await.ok()["items"], json!([]));
    assert_eq!((app.get("/v1/operations").await.ok()["items"].as_array().unwrap().len(), group.reads()), (4, 1));
}
