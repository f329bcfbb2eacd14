//! A `PUT` never wipes by accident, and with `If-Match` replaces only what its caller has seen.

use fleetgate::sim::{GroupSpec, Provider, ReservationSpec};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::harness::{Setup, TestApp};

const REGISTRATION: &str = "node-groups/workers/registration";
const TARGET_SIZE: &str = "node-groups/workers/target-size";

async fn start() -> TestApp {
    let setup = Setup::new().await;
    setup.sim.groups().create(Provider::Aws, GroupSpec::sized(3).named("workers"));
    setup.aws("allow_writes = true\nnode_groups = [{ id = \"workers\" }]").start().await
}

async fn tag_of(app: &TestApp, path: &str) -> String {
    let reply = app.get(path).await;
    reply.ok();
    reply.header("etag").to_owned()
}

fn class(name: &str) -> Value {
    json!({"ami_selector_terms": [{ "name": name }]})
}

#[tokio::test]
async fn a_registration_without_a_body_keeps_its_bounds() {
    let app = start().await;
    app.put(REGISTRATION, json!({"min_size": 2, "max_size": 5})).await.expect(201);
    for body in ["", " \r\n", "\u{feff}"] {
        assert!(app.request("PUT", REGISTRATION).body(body).await.problem(400, "invalid-request").contains("`{}`"));
    }
    assert_eq!(app.get("node-groups/workers").await.ok()["max_size"], 5);
    app.put(REGISTRATION, json!({})).await.ok();
    assert_eq!(app.get("node-groups/workers").await.ok()["max_size"], 100);
}

#[tokio::test]
async fn of_two_puts_with_one_tag_only_the_first_applies() {
    let app = start().await;
    let reservation = format!("reservations/{}", app.sim.ec2().add_reservation(ReservationSpec::sized(10, 10)));
    let availability = format!("{reservation}/availability");
    app.put(REGISTRATION, json!({})).await.expect(201);
    app.put("node-classes/web", class("golden-*")).await.expect(201);
    let cases = [
        ("resource-limits", "resource-limits", [50, 60].map(|max| json!({"nodes": {"max": max}}))),
        (REGISTRATION, REGISTRATION, [50, 60].map(|max| json!({"max_size": max}))),
        (TARGET_SIZE, TARGET_SIZE, [5, 6].map(|size| json!({"target_size": size}))),
        ("node-classes/web", "node-classes/web", ["a", "b"].map(class)),
        (&reservation, &availability, [5, 6].map(|count| json!({"available": count}))),
    ];
    for (read, written, bodies) in cases {
        let tag = tag_of(&app, read).await;
        let puts = bodies.map(|body| app.put(written, body).header("If-Match", &tag).into_future());
        let mut replies = join_all(puts).await;
        replies.sort_by_key(|reply| reply.status);
        replies[0].ok();
        assert!(replies[1].problem(412, "invalid-request").contains("nothing was changed"), "{written}");
    }
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 1);
}

#[tokio::test]
async fn a_target_size_is_compared_with_the_cloud_and_outlives_a_refresh() {
    let app = start().await;
    let tag = tag_of(&app, TARGET_SIZE).await;
    let set =
        || app.put(TARGET_SIZE, json!({"target_size": 8})).header("If-Match", &tag).header("Idempotency-Key", "k");
    app.sim.groups().set_desired("workers", 4);
    let refusal = set().await;
    refusal.problem(412, "invalid-request");
    assert_eq!((&refusal.json["operation"]["state"], app.sim.calls("SetDesiredCapacity")), (&json!("rejected"), 0));

    app.sim.groups().set_desired("workers", 3);
    app.post("node-groups/workers/refresh", json!({})).await.ok();
    assert_eq!(tag_of(&app, TARGET_SIZE).await, tag);
    // The repeat is answered from its key, though the tag no longer holds.
    assert_eq!(set().await.ok(), set().await.ok());
    assert_eq!((app.sim.groups().desired("workers"), app.sim.calls("SetDesiredCapacity")), (8, 1));
}

#[tokio::test]
async fn a_star_tells_creating_from_replacing() {
    let app = start().await;
    for (path, body) in [(REGISTRATION, json!({})), ("node-classes/web", class("golden-*"))] {
        let put = |header| app.put(path, body.clone()).header(header, "*");
        put("If-Match").await.problem(412, "invalid-request");
        app.get(path).await.problem(404, "not-found");
        put("If-None-Match").await.expect(201);
        put("If-None-Match").await.problem(412, "invalid-request");
        put("If-Match").await.ok();
    }
}

#[tokio::test]
async fn a_tag_works_as_it_is_pasted_and_junk_never_matches() {
    let app = start().await;
    let tag = tag_of(&app, "resource-limits").await;
    let put = |tag: &str| app.put("resource-limits", json!({})).header("If-Match", tag);
    for pasted in [tag.trim_matches('"').to_owned(), format!("W/{tag}"), format!("\"other\", {tag}")] {
        put(&pasted).await.ok();
    }
    for junk in ["", "\"\"", "\"other\"", "\"00\""] {
        put(junk).await.problem(412, "invalid-request");
    }
}

#[tokio::test]
async fn other_writes_refuse_a_condition_that_they_would_not_check() {
    let app = start().await;
    app.put(REGISTRATION, json!({})).await.expect(201);
    for write in [app.post("node-groups/workers/increase", json!({"delta": 1})), app.delete(REGISTRATION)] {
        assert!(write.header("If-Match", "\"other\"").await.problem(400, "invalid-request").contains("If-Match"));
    }
    assert_eq!((app.get(REGISTRATION).await.status, app.sim.calls("SetDesiredCapacity")), (200, 0));
}
