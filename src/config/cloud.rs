//! The settings of one cloud: one account in one region.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::values;
use crate::model::ec2::AllowedReads;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::IntoStaticStr, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Provider {
    Aws,
    Tencent,
    Oci,
}

impl Provider {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The scheme of its nodes' provider ids in Kubernetes, and how its instance ids begin.
    pub fn node_id_prefixes(self) -> (&'static str, &'static str) {
        match self {
            Self::Aws => ("aws", "i-"),
            Self::Tencent => ("qcloud", "ins-"),
            Self::Oci => ("oci", "ocid1.instance."),
        }
    }
}

/// The keys that only one provider has.
pub(super) const PROVIDER_KEYS: [(&str, Provider); 10] = [
    ("role_arn", Provider::Aws),
    ("external_id", Provider::Aws),
    ("inventory", Provider::Aws),
    ("inventory_in_memory", Provider::Aws),
    ("history", Provider::Aws),
    ("proxy", Provider::Aws),
    ("events_queue", Provider::Aws),
    ("credentials_file", Provider::Tencent),
    ("config_file", Provider::Oci),
    ("compartment_id", Provider::Oci),
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CloudSettings {
    #[serde(skip)]
    pub name: String,
    pub provider: Provider,
    #[serde(default, deserialize_with = "values::some_text")]
    pub region: Option<String>,
    /// Without a trailing slash.
    #[serde(default, deserialize_with = "values::endpoint")]
    pub endpoint: Option<String>,
    #[serde(default, deserialize_with = "values::some_text")]
    pub profile: Option<String>,
    #[serde(default, deserialize_with = "values::some_text")]
    pub role_arn: Option<String>,
    #[serde(default, deserialize_with = "values::some_text")]
    pub external_id: Option<String>,
    #[serde(default, deserialize_with = "values::some_text")]
    pub credentials_file: Option<PathBuf>,
    #[serde(default, deserialize_with = "values::some_text")]
    pub config_file: Option<PathBuf>,
    #[serde(default, deserialize_with = "values::some_text")]
    pub compartment_id: Option<String>,
    #[serde(default)]
    pub allow_writes: bool,
    #[serde(default = "seconds::<15>", deserialize_with = "values::duration")]
    pub timeout: Duration,
    #[serde(default = "default_max_attempts")]
    pub max_attempts: u32,
    #[serde(default = "seconds::<10>", deserialize_with = "values::duration")]
    pub lag_window: Duration,
    #[serde(default = "seconds::<60>", deserialize_with = "values::duration")]
    pub refresh: Duration,
    #[serde(default, deserialize_with = "values::some_duration")]
    pub inventory: Option<Duration>,
    #[serde(default)]
    pub inventory_in_memory: bool,
    #[serde(default)]
    pub history: HistorySettings,
    #[serde(default)]
    pub node_groups: Vec<NodeGroupSettings>,
    /// A value of `*` matches any.
    #[serde(default)]
    pub discover_tags: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "values::allowed_reads")]
    pub ec2_actions: AllowedReads,
    pub proxy: Option<ProxySettings>,
    #[serde(default, deserialize_with = "values::endpoint")]
    pub events_queue: Option<String>,
    #[serde(default)]
    pub batch: BatchSettings,
    #[serde(default)]
    pub cache: CacheSettings,
    #[serde(default)]
    pub budget: BudgetSettings,
}

impl CloudSettings {
    pub fn stores_inventory(&self) -> bool {
        self.inventory.is_some() && !self.inventory_in_memory
    }

    pub fn records_history(&self) -> bool {
        self.inventory.is_some() && self.history.max_changes > 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HistorySettings {
    #[serde(deserialize_with = "values::duration")]
    pub keep: Duration,
    pub max_changes: u32,
}

impl Default for HistorySettings {
    fn default() -> Self {
        Self { keep: Duration::from_hours(7 * 24), max_changes: 500_000 }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProxySettings {
    /// In lower case, without a port. They replace the region's own.
    #[serde(default, deserialize_with = "values::hosts")]
    pub hosts: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeGroupSettings {
    #[serde(deserialize_with = "values::text")]
    pub id: String,
    pub min_size: Option<u32>,
    pub max_size: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BatchSettings {
    #[serde(deserialize_with = "values::duration")]
    pub idle: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub max_wait: Duration,
    pub max_items: usize,
}

impl Default for BatchSettings {
    fn default() -> Self {
        Self { idle: Duration::from_millis(100), max_wait: Duration::from_millis(400), max_items: 500 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheSettings {
    #[serde(deserialize_with = "values::duration")]
    pub ttl: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub not_found_ttl: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub stale_if_error: Duration,
    pub max_instances: u64,
    pub stale_over_ec2: bool,
}

impl Default for CacheSettings {
    fn default() -> Self {
        Self {
            ttl: seconds::<30>(),
            not_found_ttl: seconds::<2>(),
            stale_if_error: seconds::<600>(),
            max_instances: 200_000,
            stale_over_ec2: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BudgetSettings {
    pub rate: f64,
    pub burst: u32,
}

impl Default for BudgetSettings {
    fn default() -> Self {
        Self { rate: 10.0, burst: 20 }
    }
}

fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

fn default_max_attempts() -> u32 {
    8
}
