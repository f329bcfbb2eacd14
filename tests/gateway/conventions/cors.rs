//! A listed origin may call the API with a token. No origin may use the session.

use serde_json::json;

use super::{INCREASE, with_workers};
use crate::harness::{Api, Request, Setup, token_of};

const TOOL: &str = "https://tool.example";
const ALLOW_ORIGIN: &str = "access-control-allow-origin";

async fn listing_the_tool() -> Setup {
    with_workers().await.setting(&format!("cors_origins = ['{TOOL}']"))
}

/// As a browser sends it from a sibling host, to which it also sends the cookie.
fn from(origin: &str, request: Request) -> Request {
    request.header("origin", origin).header("sec-fetch-site", "same-site")
}

fn preflight(api: &Api) -> Request {
    api.request("OPTIONS", INCREASE)
        .header("access-control-request-method", "PUT")
        .header("access-control-request-headers", "authorization,idempotency-key")
}

fn increase(api: &Api) -> Request {
    api.post(INCREASE, json!({"delta": 1}))
}

#[tokio::test]
async fn a_listed_origin_reads_and_writes_with_a_token() {
    let app = listing_the_tool().await.client("tool", "role = 'write'").start().await;
    let allowed = from(TOOL, preflight(&app)).await;
    assert_eq!((allowed.status, allowed.header(ALLOW_ORIGIN)), (200, TOOL));
    assert!(allowed.header("access-control-allow-methods").contains("PUT"));
    assert_eq!(allowed.header("access-control-allow-headers"), "authorization,idempotency-key");

    let tool = app.as_client("tool");
    for (request, status) in [(tool.get("instances"), 200), (increase(&tool), 200), (increase(&app), 401)] {
        let reply = from(TOOL, request).await;
        assert_eq!((reply.status, reply.header(ALLOW_ORIGIN)), (status, TOOL));
        assert_eq!(reply.header("access-control-expose-headers"), "*");
        assert_eq!(reply.header("access-control-allow-credentials"), "");
    }
    assert_eq!(app.sim.groups().desired("workers"), 4);

    let unchanged = from(TOOL, tool.get("/v1/freezes")).header("if-none-match", "*").await;
    assert_eq!((unchanged.status, unchanged.header(ALLOW_ORIGIN)), (304, TOOL));
    assert!(unchanged.header("vary").contains("origin"));
}

#[tokio::test]
async fn no_other_origin_is_allowed_and_by_default_none_is() {
    let others = ["https://other.example", "http://tool.example", "https://tool.example:8443", "null"];
    for (setup, origins) in [(listing_the_tool().await, &others[..]), (with_workers().await, &[TOOL])] {
        let app = setup.client("tool", "role = 'write'").start().await;
        let tool = app.as_client("tool");
        for origin in origins {
            assert_eq!(from(origin, preflight(&app)).await.header(ALLOW_ORIGIN), "");
            assert_eq!(from(origin, tool.get("instances")).await.header(ALLOW_ORIGIN), "");
            from(origin, increase(&tool)).await.problem(403, "forbidden");
        }
        assert_eq!(app.sim.groups().desired("workers"), 3);
    }
}

#[tokio::test]
async fn a_listed_origin_can_use_neither_the_session_nor_the_forms() {
    let app = listing_the_tool().await.client("admin", "role = 'admin'").start().await;
    let sign_in = || app.request("POST", "/sign-in").body(format!("token={}", token_of("admin")));
    let signed_in = sign_in().await;
    let cookie = signed_in.header("set-cookie").split(';').next().unwrap();

    for request in [app.get("instances"), increase(&app)] {
        from(TOOL, request).header("cookie", cookie).await.problem(401, "unauthenticated");
    }
    let from_an_old_browser = increase(&app).header("origin", TOOL);
    from_an_old_browser.header("cookie", cookie).await.problem(401, "unauthenticated");
    for form in [sign_in(), app.request("POST", "/sign-out"), app.request("POST", "/node-group/apply")] {
        from(TOOL, form).header("cookie", cookie).await.problem(403, "forbidden");
    }
    assert_eq!(app.sim.groups().desired("workers"), 3);

    // Behind a proxy, the listed origin may be the gateway's own.
    let own_page = increase(&app).header("origin", TOOL).header("sec-fetch-site", "same-origin");
    own_page.header("cookie", cookie).await.ok();
}

#[tokio::test]
async fn without_clients_a_listed_origin_has_the_anonymous_role() {
    let app = listing_the_tool().await.setting("anonymous_role = 'read'").start().await;
    from(TOOL, app.post("instances/search", json!({}))).await.ok();
    assert!(from(TOOL, increase(&app)).await.problem(403, "forbidden").contains("write role"));
}

#[tokio::test]
async fn without_clients_listing_an_origin_needs_an_explicit_role() {
    let refusal = listing_the_tool().await.gateway().await.err().unwrap();
    assert!(refusal.contains("`cors_origins`") && refusal.contains("`anonymous_role`"), "{refusal}");
}
