//! Each attempt at a cloud call is a span, and ends with a debug line.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use serde_json::{Value, json};

use super::with_cloud;
use crate::harness::{Process, Setup, eventually};

/// The lines that end the attempts at `action`.
fn attempts(log: &str, action: &str) -> Vec<Value> {
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line["message"] == "cloud call ended" && line["span"]["action"] == action).collect()
}

#[tokio::test]
async fn each_attempt_logs_its_outcome_and_the_clouds_request_id() {
    for provider in Provider::ALL {
        let setup = with_cloud(Setup::new().await, provider, "");
        let mut serve = setup.command("serve");
        serve.env("FLEETGATE_LOG", "fleetgate=debug");
        let gateway = Process::start(serve).await;
        let action = provider.read_action();
        setup.sim.fail_next(action, 1, Fault::Unavailable);
        let id = setup.sim.groups().create(provider, GroupSpec::sized(1));
        let api = gateway.on_cloud(provider.name());
        // A registration tries its read once, and stands even if that fails.
        api.put(format!("node-groups/{id}/registration"), json!({})).await.expect(201);
        api.get(format!("node-groups/{id}")).no_cache().await.ok();

        let lines = eventually(async || attempts(&gateway.log(), action), |lines| lines.len() >= 2).await;
        assert_eq!([&lines[0]["outcome"], &lines[1]["outcome"]], ["failed", "ok"]);
        for (line, call) in lines.iter().zip(setup.sim.log(action)) {
            assert_eq!(line["level"], "DEBUG");
            assert_eq!([&line["span"]["name"], &line["span"]["cloud"]], ["cloud_call", provider.name()]);
            assert_eq!(line["cloud_request_id"], call.request_id, "{line}");
            assert!(line["elapsed_ms"].is_u64(), "{line}");
        }
    }
}

#[tokio::test]
async fn a_retry_has_the_next_attempt_number() {
    let setup = with_cloud(Setup::new().await, Provider::Aws, "");
    let mut serve = setup.command("serve");
    serve.env("FLEETGATE_LOG", "fleetgate=debug");
    let gateway = Process::start(serve).await;
    setup.sim.fail_next("DescribeInstances", 2, Fault::Unavailable);
    gateway.get("instances").await.ok();

    let lines = eventually(async || attempts(&gateway.log(), "DescribeInstances"), |lines| lines.len() >= 3).await;
    let numbers: Vec<_> = lines.iter().map(|line| line["span"]["attempt"].as_u64()).collect();
    assert_eq!(numbers, [Some(1), Some(2), Some(3)]);
}
