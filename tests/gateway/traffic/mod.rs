//! What clients ask, and which of their requests go wrong.

mod health;
mod queries;
mod requests;

use serde_json::Value;

use crate::harness::Api;

const DESCRIBE: &str = "DescribeInstances";
const OTHER_AWS: &str = "provider = \"aws\"\nregion = \"eu-west-1\"";
/// No retries and no waits, so that every call is one that the test caused.
const QUICK: &str = "max_attempts = 1\nbudget = { rate = 1000, burst = 1000 }";

async fn items(api: &Api, path: &str) -> Vec<Value> {
    api.get(path).await.ok()["items"].as_array().unwrap().clone()
}

fn column<'a>(items: &'a [Value], field: &str) -> Vec<&'a str> {
    items.iter().map(|item| item[field].as_str().unwrap_or("null")).collect()
}
