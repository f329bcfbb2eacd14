//! Translates Tencent's scaling groups and their instances.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::api::Api;
use super::labels;
use super::listing::{GROUPS, Item, MAX_FILTERS, filter};
use crate::cloud::{CallOptions, CloudError};
use crate::model::node_group::{Fault, Group, Hints, Launch, Node, NodeFailure, NodeState, ScalingMode, Tags};

const CREATION_FAILED: &str = "CREATION_FAILED";
const STOPPING: &str = "STOPPING";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ScalingGroup {
    auto_scaling_group_id: String,
    auto_scaling_group_name: Option<String>,
    auto_scaling_group_status: Option<String>,
    enabled_status: Option<String>,
    min_size: u32,
    max_size: u32,
    desired_capacity: u32,
    pub instance_count: Option<usize>,
    pub in_service_instance_count: Option<usize>,
    launch_configuration_id: Option<String>,
    subnet_id_set: Option<Vec<String>>,
    zone_set: Option<Vec<String>>,
    service_settings: Option<ServiceSettings>,
    tags: Option<Vec<Tag>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ServiceSettings {
    scaling_mode: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Tag {
    key: String,
    value: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Instance {
    instance_id: Option<String>,
    instance_type: Option<String>,
    life_cycle_state: String,
    zone: Option<String>,
}

impl ScalingGroup {
    pub fn with_nodes(self, mut nodes: Vec<Node>) -> Group {
        let tags = self.tags.iter().flatten().map(|tag| (tag.key.as_str(), tag.value.as_deref().unwrap_or_default()));
        let tags = Tags::new(tags);
        let scaling_mode = match self.service_settings.and_then(|settings| settings.scaling_mode).as_deref() {
            Some("CLASSIC_SCALING") => ScalingMode::Classic,
            Some("WAKE_UP_STOPPED_SCALING") => ScalingMode::WakeUpStopped,
            _ => ScalingMode::Unknown,
        };
        // In this mode a node is removed by stopping it, so that needs no remark.
        if scaling_mode == ScalingMode::WakeUpStopped {
            for node in &mut nodes {
                node.error.take_if(|remark| remark.code.as_deref() == Some(STOPPING));
            }
        }
        let abnormal = non_empty(self.auto_scaling_group_status).filter(|status| status != "NORMAL");
        let launch_block = (self.enabled_status.as_deref() == Some("DISABLED")).then(|| Fault {
            code: Some("AutoScalingGroupDisabled".into()),
            message: "the scaling group is disabled, and launches nothing to meet its size; enable it".into(),
            out_of_capacity: false,
        });
        let first = |set: Option<Vec<String>>| non_empty(set.into_iter().flatten().next());
        Group {
            id: self.auto_scaling_group_id,
            name: non_empty(self.auto_scaling_group_name),
            min_size: Some(self.min_size),
            max_size: Some(self.max_size),
            target_size: self.desired_capacity,
            scaling_mode: Some(scaling_mode),
            status: abnormal.or(non_empty(self.enabled_status).filter(|status| status != "ENABLED")),
            launch_block,
            launch: non_empty(self.launch_configuration_id).map_or(Launch::Unknown, Launch::Configuration),
            zone: first(self.zone_set),
            subnet: first(self.subnet_id_set),
            hints: Hints::from_tags(tags.iter()).with_label_tags(labels::TAG_PREFIX, tags.iter()),
            tags,
            failures: nodes.iter().filter_map(failed_launch).collect(),
            nodes,
            ..Group::default()
        }
    }
}

fn failed_launch(node: &Node) -> Option<(String, NodeFailure)> {
    let never_started = node.error.as_ref()?.code.as_deref() == Some(CREATION_FAILED);
    node.id.clone().zip(never_started.then_some(NodeFailure::NeverStarted))
}

impl From<Instance> for Node {
    fn from(Instance { instance_id, instance_type, life_cycle_state: cloud_state, zone }: Instance) -> Self {
        let (state, remark) = match cloud_state.as_str() {
            "IN_SERVICE" | "MODIFYING_LB" => (NodeState::Running, None),
            "CREATING" | "ATTACHING" | "ATTACHING_LB" | "STARTING" | "IN_LAUNCHING_HOOK" => (NodeState::Creating, None),
            "TERMINATING" | "IN_TERMINATING_HOOK" => (NodeState::Deleting, None),
            "DETACHING" => (NodeState::Deleting, Some("it is being detached, and will run on outside the group")),
            "DETACHING_LB" => (NodeState::Deleting, Some("it is leaving its load balancers, and may stay in service")),
            STOPPING => (NodeState::Deleting, Some("it is being stopped, and will stay a member")),
            "STOPPED" => (NodeState::Stopped, None),
            _ if cloud_state.ends_with("_FAILED") => {
                (NodeState::Failed, Some("the instance's last change of state failed"))
            }
            // It may hold workloads, so it must count as a node that exists.
            _ => (NodeState::Running, Some("the gateway does not know this state, and counts the node as running")),
        };
        let error =
            remark.map(|message| Fault { code: Some(cloud_state), message: message.into(), out_of_capacity: false });
        Self {
            id: non_empty(instance_id),
            provider_id: None,
            state,
            zone: non_empty(zone),
            instance_type: non_empty(instance_type),
            weight: 1,
            weight_unknown: false,
            error,
        }
    }
}

/// The ids of the groups that have all of `tags`.
pub async fn discover(
    api: &Api,
    tags: &BTreeMap<String, String>,
    options: CallOptions,
) -> Result<Vec<String>, CloudError> {
    let by_tag = |(key, value): (&String, &String)| match value.as_str() {
        "*" => filter("tag-key", &[key]),
        _ => filter(&format!("tag:{key}"), &[value]),
    };
    let filters: Vec<_> = tags.iter().take(MAX_FILTERS).map(by_tag).collect();
    // Every tag is checked again here, as the request may have had no room for it.
    let has = |group: &Item, key: &str, value: &str| {
        let mut tags = group.json["Tags"].as_array().into_iter().flatten();
        tags.any(|tag| tag["Key"] == key && (value == "*" || tag["Value"] == value))
    };
    let groups = GROUPS.by_filters(api, &filters, options).await?;
    let matching = groups.iter().filter(|group| tags.iter().all(|(key, value)| has(group, key, value)));
    matching.map(|group| group.group_id().map(str::to_owned)).collect()
}

/// Tencent writes an empty string where it has no value.
pub fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}
