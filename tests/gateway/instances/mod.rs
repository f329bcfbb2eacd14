//! Instance lookups and listings over REST.

mod changes;
mod conventions;
mod crawl_pages;
mod freshness;
mod history;
mod inventory;
mod listings;
mod lookups;
mod managed;
mod neighbours;
mod outages;
mod stored;

use fleetgate::sim::{InstanceSpec, InstanceState};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::harness::{Api, Reply, TestApp, eventually};

pub const DESCRIBE: &str = "DescribeInstances";

/// A well-formed id that the simulator never gives out.
pub fn unknown_id(n: usize) -> String {
    format!("i-f{n:016x}")
}

pub fn launch(app: &TestApp, team: &str) -> String {
    app.sim.ec2().launch(InstanceSpec::default().tag("team", team))
}

pub fn ids_of(list: &Value) -> Vec<String> {
    list["items"].as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap().to_owned()).collect()
}

/// Returns once the first crawl has landed, with the counts of calls at zero.
pub async fn await_inventory(app: &TestApp) {
    let is_held = |metrics: &Reply| metrics.text.lines().any(|line| line.contains("kind=\"inventory\""));
    eventually(async || app.get("/metrics").await, is_held).await;
    app.sim.reset_calls();
}

async fn inventory_stats(api: &Api) -> Value {
    api.get("/v1/stats").await.ok()["clouds"][0]["inventory"].clone()
}

/// Returns once the latest crawl is in the database.
pub async fn until_saved(api: &Api) {
    eventually(async || inventory_stats(api).await, |it| it["saved"] == true && it["crawl"].is_null()).await;
}

/// For an inventory of 1000 s. Returns once the new crawl is in the database.
async fn crawl_again(app: &TestApp) {
    app.advance(1000);
    let age = async || app.get("/v1/stats").await.ok()["clouds"][0]["data_age_seconds"]["inventory"].as_f64();
    eventually(age, |age| age.is_some_and(|age| age < 1000.0)).await;
    until_saved(app).await;
}

/// The ids in the EC2 endpoint's reply to a DescribeInstances with these further parameters.
pub async fn ids_over_ec2(api: &Api, parameters: &str) -> Vec<String> {
    let reply = api.get(format!("/ec2/aws?Action=DescribeInstances&{parameters}")).await;
    assert_eq!(reply.status, 200, "{}", reply.text);
    let document = roxmltree::Document::parse(&reply.text).unwrap();
    let ids = document.descendants().filter(|node| node.has_tag_name("instanceId"));
    sorted(ids.map(|node| node.text().unwrap().to_owned()).collect())
}

fn stop(app: &TestApp, id: &str) {
    app.sim.ec2().update(id, |spec| spec.state = InstanceState::Stopped);
}

pub fn sorted(mut ids: Vec<String>) -> Vec<String> {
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

/// How many entries one of the caches holds.
async fn entries(app: &TestApp, cache: &str) -> usize {
    let metrics = app.get("/metrics").await.text;
    let is_wanted = |line: &&str| line.starts_with("fleetgate_cache_entries") && line.contains(&format!("\"{cache}\""));
    metrics.lines().find(is_wanted).unwrap().rsplit(' ').next().unwrap().parse::<f64>().unwrap() as usize
}
