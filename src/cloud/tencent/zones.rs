//! Finds a zone's number, which Kubernetes' provider ids and zone labels hold. Auto Scaling gives
//! only its name.
//!
//! Numbers never change, so they are read once. Until that succeeds, nodes have no provider id and
//! no zone label, and everything else works.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::api::{Api, ApiAction};
use crate::clock::{Clock, Moment};
use crate::cloud::{CallOptions, Connection};
use crate::flow::budget::Priority;
use crate::model::node_group::Node;

pub const ZONES: ApiAction = ApiAction::cvm("DescribeZones");
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ZoneList {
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
    /// Held during the call, so that callers with a new zone share it. Others never wait for it.
    asked_at: tokio::sync::Mutex<Option<Moment>>,
    timeout: Duration,
    clock: Clock,
}

impl Zones {
    pub fn new(connection: &Connection) -> Self {
        Self {
            numbers: RwLock::default(),
            asked_at: Default::default(),
            timeout: connection.settings.timeout / 5,
            clock: connection.clock.clone(),
        }
    }

    pub async fn set_provider_ids(&self, api: &Api, nodes: Vec<&mut Node>, options: CallOptions) {
        let is_new = |zone: &String| !self.numbers.read().contains_key(zone);
        let has_new_zone = nodes.iter().any(|node| node.zone.as_ref().is_some_and(is_new));
        // A write skips this call, which would only make the read that it acts on older.
        if options.priority != Priority::Write && has_new_zone {
            self.fetch_numbers(api, options).await;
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
            self.fetch_numbers(api, options).await;
        }
        known()
    }

    async fn fetch_numbers(&self, api: &Api, options: CallOptions) {
        let mut asked_at = self.asked_at.lock().await;
        if asked_at.is_some_and(|at| self.clock.since(at) < ASK_AGAIN_AFTER) {
            return;
        }
        let briefly = CallOptions { deadline: Some(Instant::now() + self.timeout), attempts: Some(2), ..options };
        // A failure shows in the cloud's health, like that of any call.
        if let Ok(ZoneList { zone_set }) = api.read(ZONES, &json!({}), briefly).await {
            *self.numbers.write() = zone_set.into_iter().map(|zone| (zone.zone, zone.zone_id)).collect();
        }
        *asked_at = Some(self.clock.moment());
    }
}
