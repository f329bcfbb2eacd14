//! Kubernetes' provider ids and zone labels hold the zone's number, while Auto Scaling gives only its name.
//!
//! Numbers never change, so they are read once. While they cannot be read, those two are absent and all else works.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::api::{Api, Operation};
use crate::clock::Clock;
use crate::cloud::{CallOptions, Connection};
use crate::flow::budget::Priority;
use crate::model::node_group::Node;

pub const ZONES: Operation = Operation::cvm("DescribeZones");
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Reply {
    zone_set: Vec<Zone>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Zone {
    zone: String,
    zone_id: String,
}

pub struct Zones {
    numbers: RwLock<HashMap<String, String>>,
    /// Held while asking, so that callers with a new zone share one call. Callers with known zones never take it.
    asked_at: tokio::sync::Mutex<Option<Instant>>,
    patience: Duration,
    clock: Clock,
}

impl Zones {
    pub fn new(connection: &Connection) -> Self {
        let (patience, clock) = (connection.settings.timeout / 5, connection.clock.clone());
        Self { numbers: RwLock::default(), asked_at: Default::default(), patience, clock }
    }

    pub async fn set_provider_ids(&self, api: &Api, nodes: Vec<&mut Node>, options: CallOptions) {
        let is_new = |zone: &String| !self.numbers.read().contains_key(zone);
        // A write must not act on a read that has grown old meanwhile.
        if options.priority != Priority::Write && nodes.iter().any(|node| node.zone.as_ref().is_some_and(is_new)) {
            self.learn(api, options).await;
        }
        let numbers = self.numbers.read();
        for node in nodes {
            let number = node.zone.as_ref().and_then(|zone| numbers.get(zone));
            node.provider_id = number.zip(node.id.as_ref()).map(|(number, id)| format!("qcloud:///{number}/{id}"));
        }
    }

    pub async fn number(&self, api: &Api, zone: &str, options: CallOptions) -> Option<String> {
        let known = || self.numbers.read().get(zone).cloned();
        if known().is_none() {
            self.learn(api, options).await;
        }
        known()
    }

    async fn learn(&self, api: &Api, options: CallOptions) {
        let mut asked_at = self.asked_at.lock().await;
        if asked_at.is_some_and(|at| self.clock.since(at) < ASK_AGAIN_AFTER) {
            return;
        }
        let briefly = CallOptions { deadline: Some(Instant::now() + self.patience), attempts: Some(2), ..options };
        // A failure shows in the cloud's health, like that of any call.
        if let Ok(Reply { zone_set }) = api.read(ZONES, &json!({}), briefly).await {
            *self.numbers.write() = zone_set.into_iter().map(|zone| (zone.zone, zone.zone_id)).collect();
        }
        *asked_at = Some(self.clock.instant());
    }
}
