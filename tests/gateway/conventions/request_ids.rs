//! Every reply has an id, which is the same wherever the reply repeats it.

use std::collections::HashSet;

use fleetgate::sim::Fault;

use crate::harness::{Setup, TestApp, token_of};

const ID: &str = "x-request-id";

#[tokio::test]
async fn every_kind_of_reply_has_an_id_of_its_own() {
    let app = Setup::new()
        .await
        .setting("cors_origins = ['https://tool.example']\nanonymous_role = 'admin'")
        .aws("")
        .start()
        .await;
    let requests = [
        (app.get("instances"), 200),
        (app.get("/healthz"), 200),
        (app.get("/metrics"), 200),
        (app.get("/"), 200),
        (app.get("/static/base.css").header("if-none-match", "*"), 304),
        (app.get("/nowhere"), 404),
        (app.delete("instances"), 405),
        (app.delete("/ec2"), 405),
        (app.delete("cache").header("origin", "https://other.example"), 403),
        (app.get("/").header("host", "other.example"), 403),
        (app.request("OPTIONS", "instances").header("origin", "https://tool.example"), 200),
    ];
    let mut seen = HashSet::new();
    for (request, status) in requests {
        let reply = request.await;
        assert_eq!(reply.status, status, "{}", reply.text);
        assert!(reply.header(ID).starts_with("fleetgate-"), "{reply:?}");
        assert!(seen.insert(reply.header(ID).to_owned()));
        if reply.header("content-type") == "application/problem+json" {
            assert_eq!(reply.json["request_id"], reply.header(ID));
        }
    }
}

#[tokio::test]
async fn a_callers_id_is_kept_only_if_it_is_short_and_plain() {
    let app = Setup::new().await.aws("").client("reader", "").start().await;
    for kept in ["7", "deploy_42.step:3", "123e4567-e89b-12d3-a456-426614174000", &"x".repeat(64)] {
        assert_eq!(app.get("/healthz").header(ID, kept).await.header(ID), kept);
    }
    for replaced in ["", "two words", "<b>", "\"", &"x".repeat(65), &token_of("reader")] {
        let reply = app.get("/healthz").header(ID, replaced).await;
        assert!(reply.header(ID).starts_with("fleetgate-"), "{replaced}");
    }
}

#[tokio::test]
async fn the_ec2_endpoint_and_the_failure_page_repeat_the_id() {
    let app = TestApp::start("").await;
    app.sim.fail("DescribeSubnets", Fault::Denied);
    for (action, element) in [
        ("DescribeInstances", "requestId"),
        ("DescribeRegions", "requestId"),
        ("TerminateInstances", "RequestID"),
        ("DescribeSubnets", "RequestID"),
    ] {
        let reply = app.get(format!("/ec2?Action={action}")).header(ID, "mine").await;
        assert_eq!([reply.header(ID), reply.header("x-amzn-requestid")], ["mine"; 2], "{action}");
        assert!(reply.text.contains(&format!("<{element}>mine</{element}>")), "{}", reply.text);
    }
    let page = app.get("/node-group?cloud=none").header(ID, "mine").await;
    assert_eq!(page.status, 404);
    assert!(page.text.contains("<code>mine</code>"), "{}", page.text);
}

#[tokio::test]
async fn a_forwarded_reply_keeps_ec2s_body_and_has_each_callers_id_in_its_headers() {
    let app = TestApp::start("").await;
    let first = app.get("/ec2?Action=DescribeVpcs").header(ID, "first").await;
    let second = app.get("/ec2?Action=DescribeVpcs").header(ID, "second").await;
    assert_eq!([first.header("x-amzn-requestid"), second.header("x-amzn-requestid")], ["first", "second"]);
    assert_eq!(first.text, second.text);
    assert!(!second.text.contains("first"));
    assert_eq!(app.sim.calls("DescribeVpcs"), 1);
}
