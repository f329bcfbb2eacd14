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
use crate::cloud::{CallOptions, CloudError, Connection, Kind};
use crate::flow::budget::Priority;
use crate::model::node_group::Node;
use crate::text::quoted;

pub const ZONES: ApiAction = ApiAction::cvm("DescribeZones");
const SCHEME: &str = "qcloud:///";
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

struct LastCall {
    ended_at: Moment,
    result: Result<(), CloudError>,
}

pub struct Zones {
    numbers: RwLock<HashMap<String, String>>,
    /// Held during the call, so that callers with a new zone share it. Others never wait for it.
    last_call: tokio::sync::Mutex<Option<LastCall>>,
    timeout: Duration,
    clock: Clock,
}

impl Zones {
    pub fn new(connection: &Connection) -> Self {
        Self {
            numbers: RwLock::default(),
            last_call: Default::default(),
            timeout: connection.settings.timeout / 5,
            clock: connection.clock.clone(),
        }
    }

    /// Takes the numbers from stored provider ids, so that a restart does not lose those ids.
    pub fn recall(&self, stored: &[Node]) {
        let number_of = |node: &Node| {
            let (number, _instance) = node.provider_id.as_ref()?.strip_prefix(SCHEME)?.split_once('/')?;
            Some((node.zone.clone()?, number.to_owned()))
        };
        self.numbers.write().extend(stored.iter().filter_map(number_of));
    }

    pub async fn set_provider_ids(&self, api: &Api, nodes: Vec<&mut Node>, options: CallOptions) {
        let is_new = |zone: &String| !self.numbers.read().contains_key(zone);
        let has_new_zone = nodes.iter().any(|node| node.zone.as_ref().is_some_and(is_new));
        // A write skips this call, which would only make the read that it acts on older.
        if options.priority != Priority::Write && has_new_zone {
            // A failure shows in the cloud's health, like that of any call.
            let _ = self.fetch_numbers(api, options).await;
        }
        let numbers = self.numbers.read();
        for node in nodes {
            let number = node.zone.as_ref().and_then(|zone| numbers.get(zone));
            node.provider_id = number.zip(node.id.as_ref()).map(|(number, id)| format!("{SCHEME}{number}/{id}"));
        }
    }

    pub async fn number(&self, api: &Api, zone: &str, options: CallOptions) -> Result<String, CloudError> {
        let known = || self.numbers.read().get(zone).cloned();
        if known().is_none() {
            self.fetch_numbers(api, options).await?;
        }
        known().ok_or_else(|| CloudError::new(Kind::NotFound, format!("the cloud has no zone {}", quoted(zone))))
    }

    /// Soon after a call, gives that call's result instead.
    async fn fetch_numbers(&self, api: &Api, options: CallOptions) -> Result<(), CloudError> {
        let mut last_call = self.last_call.lock().await;
        if let Some(call) = last_call.as_ref().filter(|call| self.clock.since(call.ended_at) < ASK_AGAIN_AFTER) {
            return call.result.clone();
        }
        let briefly = CallOptions { deadline: Some(Instant::now() + self.timeout), attempts: Some(2), ..options };
        let result = api.read(ZONES, &json!({}), briefly).await.map(|ZoneList { zone_set }| {
            *self.numbers.write() = zone_set.into_iter().map(|zone| (zone.zone, zone.zone_id)).collect();
        });
        *last_call = Some(LastCall { ended_at: self.clock.moment(), result: result.clone() });
        result
    }
}
