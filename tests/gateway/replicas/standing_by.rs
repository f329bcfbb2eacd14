//! A standby answers as the active replica does.

use futures::future::join_all;
use serde_json::json;

use super::Estate;
use crate::harness::Setup;

#[tokio::test]
async fn replicas_share_one_cache_and_one_writer() {
    let estate = Estate::new("").await;
    let [active, standby] = [estate.setup.replica().await, estate.setup.replica().await];
    let sim = &estate.setup.sim;
    let instance = format!("instances/{}", estate.group_at(&active).members()[0]);
    let [first, second] = [standby.get(&instance).await, active.get(&instance).await];
    assert_eq!((first.ok(), sim.calls("DescribeInstances")), (second.ok(), 1));

    let both = [&active, &standby].into_iter().cycle();
    let claims = join_all((0..30).zip(both).map(|(key, at)| estate.claim_at(at, &key.to_string()).into_future())).await;
    assert_eq!(claims.iter().filter(|reply| reply.status == 201).count(), 10);
    assert_eq!(sim.calls("DescribeCapacityReservations"), 1);

    assert_eq!([active.metric("replica_active").await, standby.metric("replica_active").await], [1.0, 0.0]);
    assert_eq!(standby.metric("forwarded_requests_total").await, 16.0);
    assert!(!standby.get("/metrics").await.text.contains("cloud=\"aws\""), "a scraper would count the cloud twice");
    active.until_metric("replicas", 2.0).await;
    let page = standby.get("/").await.text;
    assert!(page.contains("<h2>Replicas</h2>") && page.contains(">active<") && page.contains("standby"), "{page}");
    assert!(![active.log(), standby.log(), page].concat().contains("pg-s3cret"));
}

#[tokio::test]
async fn a_reply_keeps_its_status_headers_and_encoding() {
    let setup = Setup::new().await.aws("").client("ci", "role = \"admin\"");
    setup.sim.ec2().seed(2000);
    let app = setup.start_behind_standby().await;
    let ci = app.as_client("ci");
    let listing = || ci.get("instances?limit=2000");
    let plain = listing().header("x-request-id", "mine-1").await;
    assert_eq!((plain.ok()["items"].as_array().unwrap().len(), plain.header("x-request-id")), (2000, "mine-1"));
    let packed = listing().header("accept-encoding", "gzip").await;
    assert!(packed.json == plain.json && packed.sent_bytes < plain.sent_bytes / 2);
    listing().header("if-none-match", plain.header("etag")).await.expect(304);

    let head = ci.request("HEAD", "/v1/freezes").await;
    assert_eq!(head.header("content-length"), ci.get("/v1/freezes").await.sent_bytes.to_string());
    ci.post("/v1/freezes", json!({"reason": "x".repeat(2 << 20)})).await.problem(413, "too-large");
    let padded = format!("{}{}", " ".repeat(900_000), json!({"reason": "large"}));
    ci.request("POST", "/v1/freezes").body(padded).await.expect(201);
}

#[tokio::test]
async fn a_client_cannot_write_the_envelope() {
    let app = Setup::new().await.aws("").client("ci", "").start_behind_standby().await;
    let token = format!("Bearer {}", crate::harness::token_of("ci"));
    let forged = app.get("/v1/clouds").header("autoscaler", "blue").header("o-authorization", &token);
    forged.header("target", "/healthz").await.problem(401, "unauthenticated");
}
