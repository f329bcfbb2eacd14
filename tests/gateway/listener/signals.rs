//! The real binary, under the signals that terminals, log rotators and supervisors send.

use std::process::Stdio;

use fleetgate::sim::{GroupSpec, Provider};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::harness::{Api, Setup, eventually, fleetgate, send_signal};

async fn with_a_group() -> Setup {
    let setup = Setup::new().await;
    let id = setup.sim.groups().create(Provider::Aws, GroupSpec::sized(5));
    setup.aws(&format!("allow_writes = true\nnode_groups = [{{ id = {id:?} }}]"))
}

async fn increase_path(api: &Api) -> String {
    let groups = api.get("node-groups").await.ok();
    format!("node-groups/{}/increase", groups["items"][0]["id"].as_str().unwrap())
}

#[tokio::test]
async fn a_signal_in_the_middle_of_a_write_is_logged_and_the_write_ends() {
    for signal in ["HUP", "USR1", "USR2", "ALRM", "QUIT", "INT"] {
        let setup = with_a_group().await;
        let gateway = setup.spawn().await;
        let gate = setup.sim.hold_next(Provider::Aws.resize_action());
        let write = gateway.post(increase_path(&gateway).await, json!({ "delta": 1 })).spawn();
        gate.arrived().await;
        gateway.signal(signal).await;
        eventually(async || gateway.log(), |log| log.contains(&format!("SIG{signal}")) || write.is_finished()).await;
        gate.release();
        assert_eq!(write.await.unwrap().ok()["target_size"], 6, "{signal}");
        assert_eq!(setup.sim.calls(Provider::Aws.resize_action()), 1);
        if !matches!(signal, "QUIT" | "INT") {
            gateway.get("/readyz").await.ok();
            assert!(!gateway.log().contains("stopping"));
            gateway.terminate().await;
        }
        assert!(gateway.exit().await.success(), "{signal}");
    }
}

#[tokio::test]
async fn the_gateway_outlives_the_reader_of_its_log() {
    let setup = with_a_group().await;
    let mut child = setup.command("serve").args(["--log-format", "json"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    let api = loop {
        let event: serde_json::Value = serde_json::from_str(&log.next_line().await.unwrap().unwrap()).unwrap();
        if event["message"] == "listening" {
            break Api::new(event["url"].as_str().unwrap().to_owned());
        }
    };
    drop(log);
    send_signal(&child, "HUP").await;
    api.post(increase_path(&api).await, json!({ "delta": 1 })).await.ok();
    send_signal(&child, "TERM").await;
    assert!(child.wait().await.unwrap().success());
}

#[tokio::test]
async fn a_failed_start_has_the_same_exit_status_when_nobody_reads_the_log() {
    let home = tempfile::tempdir().unwrap();
    let (_, closed) = std::io::pipe().unwrap();
    let status = fleetgate(home.path()).args(["serve", "--config", "absent.toml"]).stderr(closed).status().await;
    assert_eq!(status.unwrap().code(), Some(1));
}

#[tokio::test]
async fn the_demo_outlives_a_hangup_too() {
    let home = tempfile::tempdir().unwrap();
    let mut demo = fleetgate(home.path());
    demo.args(["demo", "--listen", "127.0.0.1:0", "--instances", "10", "--no-traffic"]).env("TMPDIR", home.path());
    let mut child = demo.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap();
    send_signal(&child, "HUP").await;
    send_signal(&child, "TERM").await;
    assert!(child.wait().await.unwrap().success());
    assert_eq!(home.path().read_dir().unwrap().count(), 0, "it removed its files");
}
