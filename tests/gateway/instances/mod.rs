//! Instance lookups and listings over REST.

mod conventions;
mod freshness;
mod inventory;
mod listings;
mod lookups;
mod outages;

use fleetgate::sim::InstanceSpec;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::harness::{Api, Reply, TestApp};

pub const DESCRIBE: &str = "DescribeInstances";

/// A well-formed id that the simulator never gives out.
pub fn unknown_id(n: usize) -> String {
    format!("i-f{n:016x}")
}

pub fn launch(app: &TestApp, team: &str) -> String {
    app.sim.ec2().launch(InstanceSpec::default().tag("team", team))
}

fn ids_of(list: &Value) -> Vec<String> {
    list["items"].as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap().to_owned()).collect()
}

fn sorted(mut ids: Vec<String>) -> Vec<String> {
    ids.sort();
    ids
}

async fn search(api: &Api, ids: &[String]) -> Reply {
    api.post("instances/search", json!({ "ids": ids })).await
}

/// Settings under which a batch closes when it is full and not before, however slow the machine.
fn batches_of(size: usize) -> String {
    format!("timeout = \"120s\"\nbatch = {{ idle = \"60s\", max_wait = \"60s\", max_items = {size} }}\n")
}

/// One caller per id. An earlier lookup is kept in flight, so that the first of them does not leave alone.
/// Call counts start from zero with these callers.
async fn crowd(app: &TestApp, ids: &[String], meanwhile: impl FnOnce()) -> Vec<Reply> {
    let gate = app.sim.hold_next(DESCRIBE);
    let earlier = app.get(format!("instances/{}", launch(app, "earlier"))).spawn();
    gate.arrived().await;
    app.sim.reset_calls();
    meanwhile();
    let replies = join_all(ids.iter().map(|id| app.get(format!("instances/{id}")).into_future())).await;
    gate.release();
    earlier.await.unwrap().ok();
    replies
}

#[track_caller]
fn assert_each_got_its_own(replies: &[Reply], ids: &[String]) {
    assert_eq!(replies.iter().map(|reply| reply.ok()["id"].clone()).collect::<Vec<_>>(), ids);
}
