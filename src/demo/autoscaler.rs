//! A sample autoscaler: it polls every group, and steers each along a slow wave of demand.

use std::time::Duration;

use serde_json::{Value, json};

use super::client::{Client, rounds};
use crate::sim::Provider;

const WAVE_SECONDS: f64 = 120.0;
const MAX_STEP: u64 = 3;

pub async fn run(client: Client) {
    let mut timer = rounds(Duration::from_secs(2));
    let started = tokio::time::Instant::now();
    for round in 0.. {
        timer.tick().await;
        let mut groups = Vec::new();
        for cloud in Provider::ALL.map(Provider::name) {
            let listed = client.list(&format!("{cloud}/node-groups")).await;
            groups.extend(listed.into_iter().map(|group| (cloud, group)));
        }
        let Some(turn) = usize::checked_rem(round, groups.len()) else { continue };
        let phase = started.elapsed().as_secs_f64() / WAVE_SECONDS * std::f64::consts::TAU + turn as f64;
        let (cloud, group) = &groups[turn];
        steer(&client, cloud, group, 0.4 + 0.25 * phase.sin()).await;
    }
}

/// Moves the group one step towards `demand`, a share of its maximum size.
async fn steer(client: &Client, cloud: &str, group: &Value, demand: f64) -> Option<Value> {
    let path = format!("{cloud}/node-groups/{}", group["id"].as_str()?);
    let target = client.get(&format!("{path}/target-size")).await?["target_size"].as_u64()?;
    let wanted = (group["max_size"].as_f64()? * demand).ceil() as u64;
    let nodes = client.list(&format!("{path}/nodes")).await;
    let running: Vec<_> =
        nodes.iter().filter(|node| node["state"] == "running").filter_map(|node| node["id"].as_str()).collect();
    client.get(&format!("{path}/template")).await;
    client.get(&format!("{cloud}/instances/{}/node-group", running.first()?)).await;

    let step = wanted.abs_diff(target).min(MAX_STEP);
    // A group that still waits for nodes, perhaps because launches fail, is left as it is.
    if step == 0 || (running.len() as u64) < target {
        return None;
    }
    if wanted > target {
        client.post(&format!("{path}/increase"), json!({ "delta": step, "expected_target_size": target })).await
    } else {
        let ids = &running[..step as usize];
        client.post(&format!("{path}/remove-nodes"), json!({ "ids": ids, "expected_target_size": target })).await
    }
}
