//! Compression changes the bytes of a large reply, and nothing that a caller relies on.

use serde_json::json;

use super::{INCREASE, with_workers};
use crate::harness::{Request, TestApp};

fn gzip(request: Request) -> Request {
    request.header("accept-encoding", "br, gzip")
}

#[tokio::test]
async fn large_replies_and_static_files_are_compressed_when_asked() {
    let app = TestApp::start("").await;
    app.sim.ec2().seed(200);
    let paths = [
        "instances",
        "instances?limit=20",
        "/ec2?Action=DescribeInstances",
        "/openapi.json",
        "/static/base.css",
        "/static/live.js",
    ];
    for path in paths {
        let request = || app.get(path).header("x-request-id", "same");
        let plain = request().await;
        let compressed = gzip(request()).await;
        assert_eq!([plain.header("content-encoding"), compressed.header("content-encoding")], ["", "gzip"], "{path}");
        assert_eq!([plain.header("vary"), compressed.header("vary")], ["accept-encoding"; 2], "{path}");
        assert!(compressed.text == plain.text, "{path}");
        assert!(compressed.sent_bytes * 10 < plain.sent_bytes * 6, "{path}: {}", compressed.sent_bytes);

        let head = gzip(app.request("HEAD", path)).await;
        assert_eq!([head.header("content-encoding"), head.header("etag")], ["gzip", compressed.header("etag")]);
    }
    let refused = app.get("instances").header("accept-encoding", "gzip;q=0").await;
    assert_eq!(refused.header("content-encoding"), "");
}

#[tokio::test]
async fn small_replies_are_never_compressed() {
    let app = TestApp::start("").await;
    let instance = format!("instances/{}", app.sim.ec2().seed(1)[0]);
    for path in [&instance, "/healthz", "/nowhere"] {
        let reply = gzip(app.get(path)).await;
        assert_eq!([reply.header("content-encoding"), reply.header("vary")], [""; 2], "{path}");
        assert!(!reply.header("etag").starts_with("W/"));
    }
}

#[tokio::test]
async fn either_tag_revalidates_and_the_304_has_the_headers_of_its_200() {
    let app = TestApp::start("").await;
    app.sim.ec2().seed(200);
    for path in ["instances", "/static/base.css"] {
        let strong = app.get(path).await.header("etag").to_owned();
        let weak = gzip(app.get(path)).await.header("etag").to_owned();
        assert_eq!(weak, format!("W/{strong}"));
        for held in [&strong, &weak, &format!("\"other\", {weak}")] {
            let request = || app.get(path).header("if-none-match", held);
            for (reply, tag) in [(request().await, &strong), (gzip(request()).await, &weak)] {
                assert_eq!((reply.status, reply.sent_bytes), (304, 0), "{path}");
                assert_eq!([reply.header("etag"), reply.header("vary")], [tag, "accept-encoding"]);
                assert_eq!(reply.header("content-encoding"), "");
            }
        }
        assert_eq!(gzip(app.get(path)).header("if-none-match", "W/\"other\"").await.status, 200);
    }
}

#[tokio::test]
async fn the_tag_of_a_compressed_read_guards_a_put() {
    let app = TestApp::start("").await;
    let class = |letter: &str| {
        let term =
            |number| json!({ "tags": { format!("key-{number}"): letter.repeat(250), "other": letter.repeat(100) } });
        json!({ "ami_selector_terms": (0..30).map(term).collect::<Vec<_>>() })
    };
    app.put("node-classes/web", class("a")).await.expect(201);
    let read = gzip(app.get("node-classes/web")).await;
    assert_eq!(read.header("content-encoding"), "gzip");
    let replace = |letter| app.put("node-classes/web", class(letter)).header("if-match", read.header("etag"));
    replace("b").await.ok();
    replace("c").await.problem(412, "invalid-request");
}

#[tokio::test]
async fn a_caller_that_accepts_no_encoding_still_gets_the_true_status() {
    let app = with_workers().await.start().await;
    let increase = |delta| app.post(INCREASE, json!({ "delta": delta })).header("accept-encoding", "identity;q=0");
    increase(1).await.ok();
    increase(100).await.problem(409, "above-max-size");
    assert_eq!(app.sim.groups().desired("workers"), 4);
}
