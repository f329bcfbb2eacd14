//! The demo's autoscaler.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::harness::grpc::{Channel, Message};
use crate::harness::{Api, eventually, fleetgate};

/// With the addresses that it prints.
async fn start(home: &Path, flags: &[&str]) -> (Child, Api, SocketAddr) {
    let mut demo = fleetgate(home);
    demo.args(["demo", "--listen", "127.0.0.1:0", "--instances", "10"]).args(flags).env("TMPDIR", home);
    let mut child = demo.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next_address = async || {
        let line = lines.next_line().await.unwrap().unwrap();
        line.split_once(": ").unwrap().1.split(',').next().unwrap().trim_end_matches('/').to_owned()
    };
    let dashboard = next_address().await;
    let _explorer = next_address().await;
    (child, Api::new(dashboard), next_address().await.parse().unwrap())
}

async fn autoscaler(api: &Api) -> Value {
    api.get("/v1/autoscalers").await.ok()["items"][0].clone()
}

#[tokio::test]
async fn each_of_two_demos_serves_an_autoscaler_at_the_address_that_it_prints() {
    let home = tempfile::tempdir().unwrap();
    let ((_busy, busy_api, busy_address), (_quiet, quiet_api, quiet_address)) =
        tokio::join!(start(home.path(), &[]), start(home.path(), &["--no-traffic"]));
    assert!(busy_address != quiet_address && busy_address.ip().is_loopback() && quiet_address.ip().is_loopback());
    eventually(async || autoscaler(&busy_api).await, |it| it["last_call_at"].is_string()).await;

    let shown = autoscaler(&quiet_api).await;
    assert_eq!((&shown["name"], &shown["cloud"]), (&"demo-cluster".into(), &"aws".into()));
    assert_eq!((&shown["listen"], &shown["last_call_at"]), (&quiet_address.to_string().into(), &Value::Null));
    let channel = Channel::connect(quiet_address).await;
    let groups = async || channel.call("NodeGroups", Message::default()).await.unwrap_or_default().all(1).len();
    eventually(groups, |count| *count == 4).await;
}
