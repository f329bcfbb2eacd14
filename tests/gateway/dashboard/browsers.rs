//! What keeps other web sites from using a browser to reach the gateway.

use super::{between, crawl, with_roles, with_workers};
use crate::harness::{Setup, TestApp};

#[tokio::test]
async fn an_open_loopback_gateway_refuses_foreign_host_names() {
    let app = TestApp::start("").await;
    for path in ["/", "/metrics", "/v1/clouds/aws/instances", "/ec2/aws?Action=DescribeInstances"] {
        for host in ["other.example", "localhost.other.example:8080", "127.0.0.1.other.example"] {
            app.get(path).header("host", host).await.problem(403, "forbidden");
        }
    }
    assert_eq!(app.sim.total_calls(), 0);
    for host in ["localhost:8080", "127.0.0.1", "[::1]:8080"] {
        app.get("/v1/clouds").header("host", host).await.ok();
    }
    let guarded = with_roles(Setup::new().await.aws("")).start().await;
    guarded.as_client("read").get("/v1/clouds").header("host", "gateway.example").await.ok();
}

#[tokio::test]
async fn another_site_can_change_nothing() {
    let app = with_workers().await.start().await;
    let increase = || app.request("POST", "node-groups/workers/increase").body("{\"delta\": 1}");
    for (header, value) in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://other.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
    ] {
        let forms = ["/node-group/apply", "/node-groups/freeze", "/caches/invalidate", "/sign-in", "/sign-out"];
        for request in forms.map(|path| app.request("POST", path)).into_iter().chain([increase(), app.delete("cache")])
        {
            request.header(header, value).await.problem(403, "forbidden");
        }
        assert_eq!(app.get("/").header(header, value).await.status, 200);
    }
    assert_eq!(app.sim.groups().desired("workers"), 3);
    increase().header("origin", &app.url).await.ok();
    increase().header("sec-fetch-site", "same-origin").await.ok();
    assert_eq!(app.sim.groups().desired("workers"), 5);
}

#[tokio::test]
async fn every_page_has_a_strict_policy_and_needs_nothing_that_it_forbids() {
    let app = with_workers().await.start().await;
    app.get("node-groups/workers").await.ok();
    let pages = crawl(&app).await.into_keys().filter(|path| path != "/openapi.json");
    for path in pages.chain(["/sign-in", "/node-group?cloud=none", "/instances?q=*"].map(String::from)) {
        let reply = app.get(&path).await;
        let policy = reply.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'; script-src 'self'; style-src 'self';"), "{path}");
        assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("unsafe"));
        assert_eq!((reply.header("cache-control"), reply.header("x-content-type-options")), ("no-store", "nosniff"));
        assert!(!reply.text.contains("style=") && !reply.text.contains("<style"), "{path}");
        assert!(between(&reply.text, "<script", "</script>").all(|script| script.starts_with(" src=\"/")), "{path}");
        let links = between(&reply.text, "href=\"", "\"").chain(between(&reply.text, "src=\"", "\""));
        assert!(links.into_iter().all(|link| link.starts_with(['/', '#']) && !link.starts_with("//")), "{path}");
    }
}
