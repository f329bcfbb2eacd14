//! Node groups on Tencent Cloud Auto Scaling.
//!
//! A removal follows the group's scaling mode, or is refused.

mod activities;
mod api;
mod credentials;
mod envelope;
mod group;
mod identity;
mod labels;
mod listing;
mod members;
mod offset_paging;
mod signer;
mod templates;
mod writes;
mod zones;

use std::collections::{BTreeMap, HashMap};

use anyhow::Context;
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::de::IgnoredAny;
use serde_json::json;

use self::api::Api;
pub use self::identity::identity;
use self::offset_paging::PAGE_SIZE;
use self::zones::Zones;
use crate::cloud::groups::{BatchSizes, Discovered, GroupProvider, InvalidId, Progress, Receipt};
use crate::cloud::{CallOptions, CloudError, Connection, PermissionCheck, WriteConditions};
use crate::config::CloudSettings;
use crate::flow::budget::Priority;
use crate::model::node_group::labels::Labels;
use crate::model::node_group::{Fault, Group, Launch, LaunchDetails, Machine};

pub fn region(settings: &CloudSettings) -> anyhow::Result<String> {
    settings.region.clone().context("a Tencent cloud needs a `region`, such as \"ap-guangzhou\"")
}

pub struct Tencent {
    api: Api,
    region: String,
    zones: Zones,
}

impl Tencent {
    pub fn new(connection: &Connection) -> anyhow::Result<Self> {
        Ok(Self { api: Api::new(connection)?, region: connection.region.clone(), zones: Zones::new(connection) })
    }
}

#[async_trait]
impl GroupProvider for Tencent {
    fn batch_sizes(&self) -> BatchSizes {
        BatchSizes { groups: PAGE_SIZE, removals: PAGE_SIZE, owners: Some(PAGE_SIZE) }
    }

    fn check_group_id(&self, id: &str) -> Result<(), InvalidId> {
        match suffix_length(id, "asg-") {
            Some(1..=32) => Ok(()),
            _ => Err(InvalidId::new(id, "a scaling group's id; write it like \"asg-1a2b3c4d\"")),
        }
    }

    fn check_instance_id(&self, id: &str) -> Result<(), InvalidId> {
        match suffix_length(id, "ins-") {
            Some(8) => Ok(()),
            _ => Err(InvalidId::new(id, "an instance id; write it like \"ins-1a2b3c4d\"")),
        }
    }

    fn recall(&self, stored: &Group) {
        self.zones.recall(&stored.nodes);
    }

    async fn read_groups(
        &self,
        ids: &[String],
        options: CallOptions,
    ) -> Result<HashMap<String, Result<Group, CloudError>>, CloudError> {
        let mut groups = members::read_groups(&self.api, ids, options).await?;
        let nodes = groups.values_mut().flatten().flat_map(|group| &mut group.nodes).collect();
        self.zones.set_provider_ids(&self.api, nodes, options).await;
        Ok(groups)
    }

    async fn discover(
        &self,
        tags: &BTreeMap<String, String>,
        options: CallOptions,
    ) -> Result<Vec<Discovered>, CloudError> {
        let ids = group::discover(&self.api, tags, options).await?;
        Ok(ids.into_iter().map(|id| Discovered { id, group: None }).collect())
    }

    async fn owners(&self, instances: &[String], options: CallOptions) -> Result<HashMap<String, String>, CloudError> {
        members::owners(&self.api, instances, options).await
    }

    async fn launch_details(
        &self,
        launches: &[Launch],
        options: CallOptions,
    ) -> Vec<Result<LaunchDetails, CloudError>> {
        templates::launch_details(&self.api, launches, options).await
    }

    async fn machine(
        &self,
        instance_type: &str,
        _scope: Option<&str>,
        options: CallOptions,
    ) -> Result<Machine, CloudError> {
        templates::machine(&self.api, instance_type, options).await
    }

    async fn subnet_zone(&self, subnet: &str, options: CallOptions) -> Result<String, CloudError> {
        templates::subnet_zone(&self.api, subnet, options).await
    }

    fn looks_up_zone_labels(&self) -> bool {
        true
    }

    async fn zone_label(&self, zone: &str, options: CallOptions) -> Result<String, CloudError> {
        self.zones.number(&self.api, zone, options).await
    }

    fn add_node_labels(&self, labels: &mut Labels, group: &Group, zone: Option<&str>) {
        labels::add(labels, group, &self.region, zone);
    }

    fn gpu_label(&self) -> &'static str {
        "cloud.tencent.com/tke-accelerator"
    }

    async fn launch_failure(
        &self,
        group: &str,
        options: CallOptions,
    ) -> Result<Option<(Fault, DateTime<Utc>)>, CloudError> {
        activities::launch_failure(&self.api, group, options).await
    }

    fn check_removal(&self, group: &Group, decrement: bool) -> Result<(), CloudError> {
        writes::removal(group, decrement).map(drop)
    }

    async fn set_target_size(
        &self,
        group: &Group,
        target: u32,
        conditions: WriteConditions<'_>,
    ) -> Result<Receipt, CloudError> {
        writes::resize(&self.api, group, target, conditions).await
    }

    async fn remove_nodes(
        &self,
        group: &Group,
        nodes: &[String],
        decrement: bool,
        conditions: WriteConditions<'_>,
    ) -> Result<Receipt, CloudError> {
        writes::remove(&self.api, group, nodes, writes::removal(group, decrement)?, conditions).await
    }

    async fn progress(&self, follow_up: &str, options: CallOptions) -> Result<Progress, CloudError> {
        activities::progress(&self.api, follow_up, options).await
    }

    async fn check_permissions(&self) -> Vec<PermissionCheck> {
        let one = json!({ "Limit": 1 });
        let probes = [
            ("as:DescribeAutoScalingGroups", listing::GROUPS.action, one.clone()),
            ("as:DescribeAutoScalingInstances", listing::INSTANCES.action, one.clone()),
            ("as:DescribeLaunchConfigurations", listing::CONFIGURATIONS.action, one.clone()),
            ("as:DescribeAutoScalingActivities", listing::ACTIVITIES.action, one),
            ("cvm:DescribeInstanceTypeConfigs", templates::TYPES, templates::type_request("S5.MEDIUM4")),
            ("cvm:DescribeZones", zones::ZONES, json!({})),
            // Policies also call it DescribeSubnetEx.
            // Unlike Auto Scaling, VPC takes its limit as text.
            ("vpc:DescribeSubnet*", templates::SUBNETS, json!({ "Limit": "1" })),
        ];
        let checks = probes.map(|(permission, action, request)| async move {
            let result = self.api.read::<IgnoredAny>(action, &request, Priority::Background.into()).await;
            // These requests are valid, so any error is a real fault, such as an unknown region.
            PermissionCheck { permission, result: result.map(drop) }
        });
        futures::future::join_all(checks).await
    }
}

fn suffix_length(id: &str, prefix: &str) -> Option<usize> {
    let is_plain = |suffix: &&str| suffix.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    id.strip_prefix(prefix).filter(is_plain).map(str::len)
}
