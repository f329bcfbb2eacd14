//! An event has what it names read again. It is never believed, and a broken queue does no harm.

mod instances;
mod other_subjects;
mod queue;

use fleetgate::sim::{Fault, InstanceSpec, InstanceState};
use serde_json::{Value, json};

use crate::harness::{Setup, TestApp, eventually};
use crate::instances::{DESCRIBE, await_inventory, ids_of, sorted};

const QUEUE: &str = "events";
const RECEIVE: &str = "ReceiveMessage";
const DELETE: &str = "DeleteMessageBatch";
const LAG_WINDOW: u64 = 100;
/// Nothing expires while a test runs, so every call is one that it caused.
const LASTING: &str = "lag_window = \"100s\"\nrefresh = \"1000h\"\nmax_attempts = 1\ncache = { ttl = \"1000s\" }";
const STOPPED: &str = "instances?filter=instance-state-name=stopped&limit=1000";

/// The queue's URL has a host that cannot be reached, so every test shows that it is not dialled.
async fn with_queue(lines: &str) -> Setup {
    let setup = Setup::new().await;
    let url = setup.sim.sqs().create(QUEUE);
    setup.aws(&format!("events_queue = {url:?}\n{LASTING}\n{lines}"))
}

/// Running instances, in an inventory that has been read.
async fn fleet(size: usize) -> (TestApp, Vec<String>) {
    let setup = with_queue("inventory = \"1000s\"").await;
    let ids = sorted((0..size).map(|_| setup.sim.ec2().launch(InstanceSpec::default())).collect());
    let app = setup.start().await;
    await_inventory(&app).await;
    (app, ids)
}

fn event(source: &str, kind: &str, detail: Value) -> Value {
    json!({ "source": source, "detail-type": kind, "account": "123456789012", "region": "us-east-1", "detail": detail })
}

fn state_change(id: &str, state: &str) -> Value {
    event("aws.ec2", "EC2 Instance State-change Notification", json!({ "instance-id": id, "state": state }))
}

fn send(app: &TestApp, messages: impl IntoIterator<Item = impl ToString>) {
    app.sim.sqs().send(QUEUE, messages);
}

fn stop(app: &TestApp, id: &str) {
    app.sim.ec2().update(id, |spec| spec.state = InstanceState::Stopped);
}

async fn until_drained(app: &TestApp) {
    eventually(async || app.sim.sqs().messages(QUEUE), |left| *left == Some(0)).await;
}

async fn until_calls(app: &TestApp, action: &str, at_least: usize) {
    eventually(async || app.sim.calls(action), |calls| *calls >= at_least).await;
}

async fn until_listed(app: &TestApp, path: &str, ids: &[String]) {
    eventually(async || ids_of(&app.get(path).await.ok()), |listed| listed == ids).await;
}

async fn queue_stats(app: &TestApp) -> Value {
    app.get("/v1/stats").await.ok()["clouds"][0]["events"].clone()
}

async fn until_state(app: &TestApp, state: &str) -> Value {
    eventually(async || queue_stats(app).await, |queue| queue["state"] == state).await
}

/// Used, ignored and unreadable.
async fn counts(app: &TestApp) -> [u64; 3] {
    let queue = queue_stats(app).await;
    ["used", "ignored", "unreadable"].map(|name| queue[name].as_u64().unwrap())
}
