//! The record of operations: what pushes one out, and what a page of them costs.

use fleetgate::sim::{GroupSpec, Provider};
use serde_json::{Value, json};

use crate::harness::{Process, Setup, eventually};
use crate::node_groups::fixture::{Group, database, one, prepare, refused};

/// Adds `count` copies of an operation, with the ids `ID-1` and so on, and no key.
pub async fn repeat(setup: &Setup, operation: &Value, count: u32) {
    let copy = "WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers LIMIT ?1) \
         INSERT INTO operations (id, cloud, node_group, client, state, created_at, operation) \
         SELECT id || '-' || n, cloud, node_group, client, state, created_at, replace(operation, id, id || '-' || n) \
         FROM numbers, (SELECT * FROM operations WHERE id = ?2)";
    let copy = sqlx::query(copy).bind(count).bind(operation["id"].as_str());
    copy.execute(&mut database(setup).await).await.unwrap();
}

pub fn path_of(operation: &Value) -> String {
    format!("/v1/operations/{}", operation["id"].as_str().unwrap())
}

fn ids(page: &Value) -> Vec<&str> {
    crate::reservations::ids(&page["items"])
}

#[tokio::test]
async fn refused_writes_push_out_only_that_clients_refused_writes() {
    let (setup, [id]) = prepare(Provider::Aws, [GroupSpec::sized(1).bounds(0, 5)], "").await;
    let app = setup.client("noisy", "role = \"write\"").client("quiet", "role = \"write\"").start().await;
    let [noisy, quiet] = ["noisy", "quiet"].map(|name| Group::new(&app.as_client(name), &app.sim, Provider::Aws, &id));
    let kept = [
        noisy.increase(1).await.ok(),
        quiet.increase(1).await.ok(),
        refused(&quiet.increase(9).await, 409, "above-max-size"),
    ];
    let oldest_refusal = refused(&noisy.increase(9).await, 409, "above-max-size");
    repeat(&app.setup, &oldest_refusal, 100_000).await;

    app.advance(61);
    eventually(async || noisy.api.get(path_of(&oldest_refusal)).await.status, |status| *status == 404).await;
    noisy.api.get(format!("{}-1", path_of(&oldest_refusal))).await.ok();
    for operation in kept {
        assert_eq!(quiet.api.get(path_of(&operation)).await.ok(), operation);
    }
}

#[tokio::test]
async fn a_page_reads_no_operation_beyond_the_one_that_follows_it() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(1)).await;
    let oldest = group.increase(1).await.ok();
    repeat(&app.setup, &oldest, 11).await;
    let garble = sqlx::query("UPDATE operations SET operation = '' WHERE id = ?").bind(oldest["id"].as_str());
    garble.execute(&mut database(&app.setup).await).await.unwrap();

    assert_eq!(ids(&app.get("/v1/operations?limit=10").await.ok()).len(), 10);
    app.get("/v1/operations?limit=11").await.problem(500, "internal-error");
}

#[tokio::test]
async fn pages_reach_every_operation_once_while_more_arrive() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(1)).await;
    let oldest = group.increase(1).await.ok();
    repeat(&app.setup, &oldest, 10_001).await;
    let first = app.get("/v1/operations?state=applied&limit=10000").await.ok();
    group.increase(1).await.ok();

    let cursor = first["next_cursor"].as_str().unwrap();
    let last = app.get(format!("/v1/operations?state=applied&limit=2&cursor={cursor}")).await.ok();
    let id = oldest["id"].as_str().unwrap();
    assert_eq!(ids(&first)[9999], format!("{id}-2"));
    assert_eq!((ids(&last), &last["next_cursor"]), (vec![format!("{id}-1").as_str(), id], &json!(null)));
    app.get(format!("/v1/operations?cursor={cursor}")).await.problem(400, "cursor-expired");
    app.get("/v1/operations?cursor=nonsense").await.problem(400, "invalid-request");
    app.get("/v1/operations?limit=0").await.problem(400, "invalid-request");
}

#[tokio::test]
async fn a_write_is_logged_in_its_own_span_under_its_request() {
    let (setup, [id]) = prepare(Provider::Aws, [GroupSpec::sized(1)], "").await;
    let mut serve = setup.command("serve");
    serve.env("FLEETGATE_LOG_FORMAT", "json");
    let gateway = Process::start(serve).await;
    let reply = Group::new(&gateway, &setup.sim, Provider::Aws, &id).increase(1).await;

    let is_write = |line: &&str| line.contains(r#""message":"write""#);
    let line = eventually(async || gateway.log().lines().find(is_write).map(str::to_owned), Option::is_some).await;
    let line: Value = serde_json::from_str(&line.unwrap()).unwrap();
    let request = json!({"name": "request", "id": reply.header("x-request-id")});
    let write = json!({"name": "write", "operation": reply.ok()["id"], "cloud": "aws", "group": id});
    assert_eq!(line["spans"], json!([request, write]));
}
