//! A client that reaches one of its limits leaves the others their own, and a freeze always has
//! room.

use std::time::Duration;

use fleetgate::sim::{GroupSpec, Provider};
use futures::future::{join_all, select_all};
use serde_json::json;

use crate::harness::{Api, Request, TestApp};
use crate::node_groups::fixture::{Group, database, prepare};

/// The admins `greedy` and `modest`, each with its handle on the same group.
async fn two_clients() -> (TestApp, Group, Group) {
    let (setup, [id]) = prepare(Provider::Aws, [GroupSpec::sized(0).bounds(0, 200)], "timeout = \"60s\"").await;
    let app = setup.client("greedy", "role = \"admin\"").client("modest", "role = \"admin\"").start().await;
    let [greedy, modest] =
        ["greedy", "modest"].map(|client| Group::new(&app.as_client(client), &app.sim, Provider::Aws, &id));
    greedy.size().await;
    (app, greedy, modest)
}

fn keyed(request: Request, key: &str) -> Request {
    request.header("Idempotency-Key", key)
}

fn freeze(api: &Api, cloud: Option<&str>) -> Request {
    api.post("/v1/freezes", json!({ "cloud": cloud, "reason": "incident" }))
}

#[tokio::test]
async fn a_million_keys_stop_only_that_clients_keyed_writes_and_never_a_freeze() {
    let (app, greedy, modest) = two_clients().await;
    let first = keyed(greedy.increase(1), "first").await.ok();
    let fill = "WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers LIMIT 1000000) \
         INSERT INTO idempotency_keys (client, key, request, created_at, reply) \
         SELECT client, n, x'', created_at, '' FROM numbers, (SELECT * FROM idempotency_keys LIMIT 1)";
    sqlx::query(fill).execute(&mut database(&app.setup).await).await.unwrap();

    keyed(modest.increase(1), "next").await.ok();
    assert!(keyed(greedy.increase(1), "next").await.problem(503, "overloaded").contains("this client"));
    keyed(greedy.api.put("resource-limits", json!({"nodes": {"max": 9}})), "next").await.problem(503, "overloaded");
    assert_eq!(greedy.api.get("resource-limits").await.ok()["nodes"]["max"], json!(null), "a refusal changed it");
    assert_eq!(keyed(greedy.increase(1), "first").await.ok()["id"], first["id"]);
    assert_eq!((greedy.desired(), greedy.writes()), (2, 2));

    let frozen = keyed(freeze(&greedy.api, None), "freeze").await.expect(201);
    assert_eq!(keyed(freeze(&greedy.api, None), "freeze").await.expect(201), frozen);
    keyed(greedy.api.delete(format!("/v1/freezes/{}", frozen["id"].as_str().unwrap())), "lift").await.expect(204);
}

#[tokio::test]
async fn a_thousand_freezes_refuse_only_that_clients_repeats() {
    let (app, greedy, _) = two_clients().await;
    freeze(&greedy.api, Some("aws")).await.expect(201);
    let setup = app.stop().await;
    let copy = "WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers LIMIT 999) \
         INSERT INTO freezes SELECT n, json_set(freeze, '$.id', 'fz-' || n) FROM numbers, freezes";
    sqlx::query(copy).execute(&mut database(&setup).await).await.unwrap();
    let app = setup.start().await;

    freeze(&app.as_client("modest"), Some("aws")).await.expect(201);
    freeze(&app.as_client("greedy"), Some("aws")).await.problem(409, "limit-exceeded");
    freeze(&app.as_client("greedy"), None).await.expect(201);
}

#[tokio::test]
async fn a_full_queue_for_a_group_neither_refuses_nor_holds_back_another_client() {
    let (app, greedy, modest) = two_clients().await;
    let gate = app.sim.hold_next("SetDesiredCapacity");
    let running = greedy.increase(1).spawn();
    gate.arrived().await;
    let (refusal, _, queued) = select_all((0..128).map(|_| greedy.increase(1).spawn())).await;
    refusal.unwrap().problem(503, "overloaded");

    // The refusal of one of these shows that the rest are waiting.
    let (refusal, _, others) = select_all((0..129).map(|_| modest.increase(1).spawn())).await;
    refusal.unwrap().problem(503, "overloaded");
    gate.release();
    running.await.unwrap().ok();
    let sizes = join_all(others).await.into_iter().map(|reply| reply.unwrap().json["target_size"].as_u64());
    let first_turn = sizes.flatten().min();
    assert!(first_turn.is_some_and(|size| size <= 3), "its first write led to {first_turn:?}");
    join_all(queued).await;
    assert_eq!((greedy.desired(), greedy.writes()), (200, 200));
}

#[tokio::test]
async fn writes_to_many_groups_do_not_hold_back_another_clients() {
    let lines = "budget = { rate = 4, burst = 100 }\ntimeout = \"60s\"";
    let (setup, ids) = prepare(Provider::Aws, [0; 21].map(GroupSpec::sized), lines).await;
    let app = setup.client("greedy", "role = \"write\"").client("modest", "role = \"write\"").start().await;
    let increase = |client, id| Group::new(&app.as_client(client), &app.sim, Provider::Aws, id).increase(1).spawn();
    app.sim.set_latency("SetDesiredCapacity", Duration::from_millis(200));
    let (first, _, flood) = select_all(ids[1..].iter().map(|id| increase("greedy", id))).await;
    first.unwrap().ok();
    increase("modest", &ids[0]).await.unwrap().ok();
    join_all(flood).await;

    let calls = app.sim.log("SetDesiredCapacity");
    let place = calls.iter().position(|call| call.params.get("AutoScalingGroupName") == Some(&ids[0]));
    assert!(place.unwrap() < 15 && calls.len() == 21, "it was call {place:?} of {}", calls.len());
}
