//! Tokens, roles, scopes and sessions.

use serde_json::json;

use super::*;
use crate::ec2_query::signatures::signed;

async fn sign_in(app: &TestApp, token: &str) -> String {
    let reply = app.request("POST", "/sign-in").body(format!("token={}", token_of(token))).await;
    reply.header("set-cookie").split(';').next().unwrap().to_owned()
}

#[tokio::test]
async fn a_rotation_keeps_the_clients_name_and_idempotency_keys() {
    let mut setup = prepare().await;
    setup.settings += "role = \"admin\"\n";
    let app = setup.start_from_file().await;
    let freeze = async |token| {
        app.as_client(token).post("/v1/freezes", json!({"reason": "once"})).header("idempotency-key", "k").await
    };
    let first = freeze("ci").await.expect(201);

    give_ci(&app.setup, &["next", "ci"]);
    app.reload().await;
    assert_eq!([freeze("ci").await.expect(201), freeze("next").await.expect(201)], [first.clone(), first.clone()]);
    assert_eq!(signed(&app, "ci", "Action=DescribeInstances").await.status, 200, "it signs with the second token");

    give_ci(&app.setup, &["next"]);
    app.reload().await;
    freeze("ci").await.problem(401, "unauthenticated");
    assert_eq!(signed(&app, "ci", "Action=DescribeInstances").await.status, 401);
    assert_eq!((freeze("next").await.expect(201), &first["client"]), (first.clone(), &json!("ci")));
}

#[tokio::test]
async fn a_session_ends_for_good_with_its_token_and_follows_its_clients_role() {
    let setup = prepare().await;
    give_ci(&setup, &["ci", "next"]);
    let mut app = setup.start_from_file().await;
    let cookies = [sign_in(&app, "ci").await, sign_in(&app, "next").await];
    let invalidate = async |app: &TestApp| {
        let [old, new] = cookies.each_ref().map(|cookie| app.delete("cache").header("cookie", cookie));
        [old.await.status, new.await.status]
    };
    assert_eq!(invalidate(&app).await, [403, 403]);
    give_ci(&app.setup, &["next"]);
    app.reload_with("[clients.ci]", "[clients.ci]\nrole = \"admin\"").await;
    assert_eq!(invalidate(&app).await, [401, 204]);
    give_ci(&app.setup, &["ci", "next"]);
    app.reload().await;
    assert_eq!(invalidate(&app).await, [401, 204]);
    app.reload_with("[clients.ci]", "[clients.another]").await;
    assert_eq!(invalidate(&app).await, [401, 401], "the token is now another client's");
}

#[tokio::test]
async fn a_client_keeps_its_counts_and_its_used_rate_when_others_come_and_go() {
    let mut setup = prepare().await;
    setup.settings += "rate = 0.01\n";
    setup.variables.push(("NEW".into(), token_of("new")));
    let mut app = setup.start_from_file().await;
    app.as_client("ci").get("instances").await.ok();
    assert_eq!([status_as(&app, "ci").await, status_as(&app, "new").await], [429, 401]);

    app.reload_with("[clients.admin]", "[clients.a]\ntoken_env = \"NEW\"\n[clients.admin]").await;
    assert_eq!([status_as(&app, "ci").await, status_as(&app, "new").await], [429, 200]);
    let clients = app.as_client("admin").get("/v1/stats?window=5m").await.ok()["clients"].clone();
    assert_eq!(clients[0], json!({"name": "ci", "requests": 1, "batched_ids": 0, "own_calls": 1, "rate_limited": 2}));
    assert_eq!(clients[1], json!({"name": "a", "requests": 0, "batched_ids": 0, "own_calls": 0, "rate_limited": 0}));
}

#[tokio::test]
async fn a_cursor_shows_nothing_that_a_reload_has_taken_from_its_client() {
    let setup = prepare().await.cloud("other", "provider = \"aws\"");
    let mut app = setup.start_from_file().await;
    let ci = app.as_client("ci");
    let page = ci.get("/v1/clouds?limit=1").await.ok();
    let next = format!("/v1/clouds?limit=1&cursor={}", page["next_cursor"].as_str().unwrap());
    app.reload().await;
    assert_eq!(ci.get(&next).await.ok()["items"][0]["name"], "other");
    app.reload_with("[clients.ci]", "[clients.ci]\nclouds = [\"aws\"]").await;
    assert_eq!(ci.get(&next).await.json["code"], "cursor-expired");
}

#[tokio::test]
async fn a_reload_never_opens_the_gateway_further_but_may_close_it() {
    let mut app = prepare().await.start_from_file().await;
    let clients = app.setup.settings[app.setup.settings.find("[clients").unwrap()..].to_owned();
    app.reload_with(&clients, "").await;
    app.reload_with("", "anonymous_role = \"read\"\n").await;
    assert_eq!([status_as(&app, "nobody").await, status_as(&app, "ci").await], [401, 200]);
    assert_eq!(refusal(&app.as_client("ci")).await.unwrap(), "open-access");

    let mut app = app.stop().await.start_from_file().await;
    app.reload_with("anonymous_role = \"read\"\n", "").await;
    app.delete("cache").await.problem(403, "forbidden");
    assert_eq!(refusal(&app).await.unwrap(), "open-access");

    let by_name = |app: &TestApp| app.as_client("ci").get("/v1/clouds").header("host", "gateway.example");
    by_name(&app).await.problem(403, "forbidden");
    app.reload_with("", &clients).await;
    assert_eq!([status_as(&app, "nobody").await, by_name(&app).await.status], [401, 200]);
    assert_eq!(refusal(&app.as_client("ci")).await, None);
}

#[tokio::test]
async fn listed_origins_change_on_connections_that_are_open() {
    let mut app = prepare().await.start_from_file().await;
    let ci = app.as_client("ci");
    let is_allowed = async || {
        let reply = ci.get("/v1/clouds").header("origin", "https://tool.example").await;
        !reply.header("access-control-allow-origin").is_empty()
    };
    assert!(!is_allowed().await);
    app.reload_with("", "cors_origins = [\"https://tool.example\"]\n").await;
    assert!(is_allowed().await);
    app.reload_with("tool.example", "other.example").await;
    assert!(!is_allowed().await);
}
