//! A body costs memory from its first byte, so who may send one is settled first.

use fleetgate::testing::Clock;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;

use super::Wire;
use crate::ec2_query::signatures::{forged, signed};
use crate::harness::{Api, Setup, TestApp, token_of};

const MIB: usize = 1 << 20;
/// The gateway sends this status when it begins to read the body, and not before.
const CONTINUE: u16 = 100;
const LARGE_BODIES: usize = 32;

async fn start() -> TestApp {
    Setup::new().await.aws("").client("reader", "").client("other", "").start().await
}

fn bearer(client: &str) -> String {
    format!("Authorization: Bearer {}\r\n", token_of(client))
}

fn forged_headers(client: &str, date: &str) -> String {
    format!("Authorization: {}\r\nX-Amz-Date: {date}\r\n", forged(client, "host;x-amz-date"))
}

fn now() -> String {
    Clock::default().now().format("%Y%m%dT%H%M%SZ").to_string()
}

/// Sends the head of a request for a body of 1 MiB.
async fn announce(api: &Api, path: &str, headers: &str) -> Wire {
    let mut wire = Wire::open(api).await;
    let framing = format!("Content-Length: {MIB}\r\nExpect: 100-continue\r\n");
    wire.send(format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}{framing}\r\n")).await;
    wire
}

#[tokio::test]
async fn a_request_without_credentials_is_refused_before_its_body_is_read() {
    let app = start().await;
    let search = "/v1/clouds/aws/instances/search";
    let cases = [
        ("/ec2", String::new(), 401),
        ("/ec2/aws", bearer("stranger"), 401),
        ("/ec2", "Authorization: AWS4-HMAC-SHA256 nonsense\r\n".to_owned(), 401),
        ("/ec2", forged_headers("reader", "never"), 401),
        ("/ec2", forged_headers("reader", "20200101T000000Z"), 400),
        ("/sign-in", String::new(), 413),
        ("/sign-out", String::new(), 303),
        (search, String::new(), 401),
        ("/v1/freezes", bearer("reader"), 403),
        ("/node-group/apply", String::new(), 303),
        ("/nowhere", String::new(), 404),
        (search, bearer("reader"), CONTINUE),
        ("/ec2", bearer("reader"), CONTINUE),
    ];
    let mut statuses = Vec::new();
    for (path, headers, _) in &cases {
        statuses.push(announce(&app, path, headers).await.status().await);
    }
    assert_eq!(statuses, cases.map(|(_, _, status)| status));
}

#[tokio::test]
async fn a_sign_in_of_no_stated_length_is_cut_off_as_early() {
    let app = start().await;
    let mut wire = Wire::open(&app).await;
    wire.send("POST /sign-in HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nfffff\r\n").await;
    wire.send("x".repeat(16 * 1024 + 1)).await;
    assert_eq!(wire.status().await, 413);
}

#[tokio::test]
async fn forged_signatures_hold_few_bodies_and_keep_no_real_one_out() {
    let app = start().await;
    let mut forgeries = FuturesUnordered::new();
    // A name that exists is treated like one that does not, so neither gives the other away.
    for client in ["reader", "stranger"].repeat(50) {
        let mut wire = announce(&app, "/ec2", &forged_headers(client, &now())).await;
        assert_eq!(wire.status().await, CONTINUE);
        wire.send("x".repeat(20_000)).await;
        forgeries.push(async move { wire.status().await });
    }
    for _ in LARGE_BODIES..100 {
        assert_eq!(forgeries.next().await, Some(503));
    }
    let large = format!("Action=DescribeInstances{}", "&".repeat(500_000));
    assert_eq!(signed(&app, "reader", &large).await.status, 200);
    assert_eq!(forgeries.next().await, Some(503), "the oldest forgery made room");
}

#[tokio::test]
async fn a_client_waits_for_its_own_large_bodies_and_for_no_one_elses() {
    let app = start().await;
    let search = "/v1/clouds/aws/instances/search";
    let mut unfinished = Vec::new();
    for _ in 0..LARGE_BODIES {
        let mut wire = announce(&app, search, &bearer("reader")).await;
        assert_eq!(wire.status().await, CONTINUE);
        unfinished.push(wire);
    }
    assert_eq!(announce(&app, search, &bearer("other")).await.status().await, CONTINUE);
    app.as_client("reader").request("POST", search).body("{}").await.ok();

    // While the places are taken, the next body is left unread.
    let mut next = announce(&app, "/ec2", &bearer("reader")).await;
    app.as_client("reader").get("instances").await.ok();
    assert_eq!(next.0.try_read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    drop(unfinished);
    assert_eq!(next.status().await, CONTINUE);

    let large = format!("{{{}}}", " ".repeat(100_000));
    let burst = (0..100).map(|_| app.as_client("other").request("POST", search).body(large.clone()).into_future());
    assert!(join_all(burst).await.iter().all(|reply| reply.status == 200));
}
