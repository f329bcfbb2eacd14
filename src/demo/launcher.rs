//! A sample launcher: it declares node classes, and fills and empties reservations slot by slot.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use super::client::{Client, rounds};
use crate::sim::{InstanceSpec, KUBERNETES_VERSION, Sim};

/// Three classes that become ready, one whose image does not exist, and one for a version that is not published.
pub async fn declare_node_classes(client: &Client) {
    let classes = [
        ("general", json!({ "alias": "al2023@latest" }), "data", KUBERNETES_VERSION),
        ("web", json!({ "name": "golden-*" }), "web", KUBERNETES_VERSION),
        ("training", json!({ "alias": "bottlerocket@latest" }), "ml", KUBERNETES_VERSION),
        ("next-release", json!({ "tags": { "release": "next" } }), "web", KUBERNETES_VERSION),
        ("next-version", json!({ "alias": "al2023@latest" }), "web", "1.34"),
    ];
    join_all(classes.map(async |(name, image, team, version)| {
        let class = json!({
            "ami_selector_terms": [image],
            "capacity_reservation_selector_terms": [{ "tags": { "team": team } }],
            "kubernetes_version": version,
        });
        client.put(&format!("aws/node-classes/{name}"), class).await
    }))
    .await;
}

/// They are discovered anyway. The API explorer's examples need a registration to read and one to delete.
pub async fn register_groups(client: &Client) {
    for group in ["workers", "gpu"] {
        client.put(&format!("aws/node-groups/{group}/registration"), json!({})).await;
    }
}

pub async fn run(client: Client, sim: Sim) {
    let ids = sim.ec2().reservations().into_iter().filter_map(|reservation| reservation.id);
    join_all(ids.map(|id| fill_and_empty(Launcher { client: &client, sim: &sim, reservation: id }))).await;
}

async fn fill_and_empty(launcher: Launcher<'_>) {
    let mut timer = rounds(Duration::from_secs(3));
    let mut instances = Vec::new();
    loop {
        timer.tick().await;
        if let Some(instance) = launcher.launch().await {
            instances.push(instance);
            continue;
        }
        // Stay full long enough to be seen.
        tokio::time::sleep(Duration::from_secs(15)).await;
        for instance in instances.drain(..) {
            launcher.terminate(&instance).await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}

struct Launcher<'a> {
    client: &'a Client,
    sim: &'a Sim,
    reservation: String,
}

impl Launcher<'_> {
    /// Claims a slot, launches into it in the cloud, and reports the launch.
    async fn launch(&self) -> Option<String> {
        let path = format!("aws/reservations/{}", self.reservation);
        self.client.get(&path).await?["available"].as_u64().filter(|available| *available > 0)?;
        let spec = self.sim.ec2().reservation(&self.reservation).filter(|spec| spec.available > 0)?;
        let claim = self.client.post(&format!("{path}/claims"), json!({ "count": 1, "ttl_seconds": 30 })).await?;
        // Long enough for the claim to be seen.
        tokio::time::sleep(Duration::from_secs(2)).await;
        self.sim.ec2().update_reservation(&self.reservation, |spec| spec.available = spec.available.saturating_sub(1));
        let instance = self.sim.ec2().launch(InstanceSpec {
            instance_type: spec.instance_type,
            zone: spec.zone,
            tags: spec.tags,
            capacity_reservation_id: spec.id,
            ..InstanceSpec::default()
        });
        self.client
            .post(&format!("{path}/launches"), json!({ "instance_id": instance, "claim_id": claim["id"] }))
            .await;
        Some(instance)
    }

    async fn terminate(&self, instance: &str) {
        self.sim.ec2().remove(instance);
        self.sim.ec2().update_reservation(&self.reservation, |spec| spec.available += 1);
        let path = format!("aws/reservations/{}/terminations", self.reservation);
        self.client.post(&path, json!({ "instance_id": instance })).await;
    }
}
