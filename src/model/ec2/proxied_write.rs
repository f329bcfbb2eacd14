//! The record of a write that a tool sent through the proxy. It holds no parameter but instance
//! ids, since the others may be user data or keys.

use chrono::{DateTime, Utc};

use crate::model::instance::InstanceId;
use crate::model::operation::new_id;

/// As many as EC2 takes in one call.
const MAX_INSTANCES: usize = 1000;

#[derive(Clone, Debug)]
pub struct ProxiedWrite {
    pub id: String,
    pub cloud: String,
    pub client: String,
    pub action: String,
    pub created_at: DateTime<Utc>,
    pub state: ProxiedWriteState,
    /// Those that it touched, as far as they are known.
    pub instances: Vec<InstanceId>,
    /// Whether it can have changed no other.
    pub names_all: bool,
    pub error_code: Option<String>,
    pub cloud_request_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ProxiedWriteState {
    /// It may have taken effect. Every write is saved as this before it is sent, so a crash needs no repair.
    Unknown,
    Applied,
    /// EC2 refused it. Some actions act in part and still fail.
    Failed,
    NotSent,
}

impl ProxiedWrite {
    pub fn new(cloud: &str, client: &str, action: &str, now: DateTime<Utc>) -> Self {
        Self {
            id: new_id("pw"),
            cloud: cloud.to_owned(),
            client: client.to_owned(),
            action: action.to_owned(),
            created_at: now,
            state: ProxiedWriteState::Unknown,
            instances: Vec::new(),
            names_all: false,
            error_code: None,
            cloud_request_id: None,
        }
    }

    pub fn set_instances(&mut self, ids: &[InstanceId], are_all: bool) {
        self.names_all = are_all && ids.len() <= MAX_INSTANCES;
        self.instances = ids.iter().copied().take(MAX_INSTANCES).collect();
    }
}
