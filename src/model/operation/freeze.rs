//! An operator's order to stop changing the cloud.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// While it exists, cloud writes that it covers are refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Freeze {
    #[schema(example = "fz-5f0c2a9b7d1e4c3a8b6d0f21")]
    pub id: String,
    /// Null covers every cloud.
    #[schema(required, example = "aws")]
    pub cloud: Option<String>,
    /// Null covers every group.
    #[schema(required, example = "workers")]
    pub node_group: Option<String>,
    #[schema(example = "database failover in progress")]
    pub reason: String,
    /// Who froze it.
    #[schema(example = "on-call")]
    pub client: String,
    pub created_at: DateTime<Utc>,
}

impl Freeze {
    pub fn new_id() -> String {
        super::new_id("fz")
    }

    /// Stands in for a stored freeze that cannot be read. Its reach is unknown, so it covers all.
    pub fn unreadable(id: String) -> Self {
        Self {
            reason: format!("row {id} of the table `freezes` cannot be read, so it covers every cloud"),
            id,
            cloud: None,
            node_group: None,
            client: "fleetgate".to_owned(),
            created_at: DateTime::UNIX_EPOCH,
        }
    }

    pub fn covers(&self, cloud: &str, group: &str) -> bool {
        self.cloud.as_deref().is_none_or(|frozen| frozen == cloud)
            && self.node_group.as_deref().is_none_or(|frozen| frozen == group)
    }
}
