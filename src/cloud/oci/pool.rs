//! Translates OKE's node pools and their nodes.
//!
//! The size is the one that the pool states, never the length of its list of nodes.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use super::api::Api;
use super::error::{fault, not_found_as_denied};
use super::{shapes, taints};
use crate::cloud::{CallOptions, CloudError, Kind};
use crate::model::node_group::{Group, Hints, Launch, Node, NodeFailure, NodeState, Tags};
use crate::text::quoted;

/// Cluster Autoscaler's convention on OCI, where the key of a tag cannot hold a dot.
const STORAGE_TAG: &str = "cluster-autoscaler/node-ephemeral-storage";
const FAULT_DOMAIN_LABEL: &str = "oci.oraclecloud.com/fault-domain";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pool {
    id: String,
    name: Option<String>,
    compartment_id: Option<String>,
    lifecycle_state: Option<String>,
    node_shape: Option<String>,
    node_shape_config: Option<shapes::Size>,
    node_config_details: Option<NodeConfig>,
    node_source_details: Option<NodeSource>,
    quantity_per_subnet: Option<u32>,
    subnet_ids: Option<Vec<String>>,
    nodes: Option<Vec<PoolNode>>,
    initial_node_labels: Option<Vec<Label>>,
    node_metadata: Option<BTreeMap<String, Value>>,
    #[serde(flatten)]
    tags: PoolTags,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PoolTags {
    freeform_tags: Option<BTreeMap<String, Value>>,
    defined_tags: Option<BTreeMap<String, BTreeMap<String, Value>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeConfig {
    size: Option<u32>,
    placement_configs: Option<Vec<Placement>>,
    node_pool_pod_network_option_details: Option<PodNetwork>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodNetwork {
    max_pods_per_node: Option<u32>,
}

#[derive(Deserialize)]
struct NodeSource {
    #[serde(rename = "bootVolumeSizeInGBs")]
    boot_volume_gib: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Placement {
    availability_domain: Option<String>,
    fault_domains: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Label {
    key: Option<String>,
    value: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PoolNode {
    id: Option<String>,
    availability_domain: Option<String>,
    lifecycle_state: Option<String>,
    lifecycle_details: Option<String>,
    node_error: Option<NodeError>,
}

#[derive(Deserialize)]
struct NodeError {
    code: Option<String>,
    message: Option<String>,
}

/// A pool as listings show it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    id: String,
    lifecycle_state: Option<String>,
    #[serde(flatten)]
    tags: PoolTags,
}

pub async fn read(api: &Api, id: &str, options: CallOptions) -> Result<Group, CloudError> {
    let request = api.oke("GetNodePool", &["nodePools", id]);
    // Parsed in two steps, so that only broken JSON is retried. A malformed pool would stay so.
    let (json, etag): (Value, _) = api.read_with_header(&request, "etag", options).await?;
    let pool: Pool = serde_path_to_error::deserialize(json).map_err(CloudError::unreadable)?;
    if pool.id != id {
        return Err(CloudError::unreadable("it describes another pool"));
    }
    pool.into_group(etag)
}

/// The ids of the pools in `compartment` that have all of `tags`.
pub async fn discover(
    api: &Api,
    compartment: &str,
    tags: &BTreeMap<String, String>,
    options: CallOptions,
) -> Result<Vec<String>, CloudError> {
    let request = api.oke("ListNodePools", &["nodePools"]).query("compartmentId", compartment).query("limit", "1000");
    let pools: Vec<Summary> = api.list(&request, options).await.map_err(not_found_as_denied)?;
    let is_wanted =
        |pool: &Summary| pool.lifecycle_state.as_deref() != Some("DELETED") && pool.tags.read().has_all(tags);
    let mut ids = Vec::from_iter(pools.into_iter().filter(is_wanted).map(|pool| pool.id));
    // Pages can overlap.
    let mut seen = HashSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    Ok(ids)
}

impl PoolTags {
    fn read(&self) -> Tags {
        let freeform = self.freeform_tags.iter().flatten().map(|(key, value)| (key.clone(), text_of(value)));
        let defined = self.defined_tags.iter().flatten().flat_map(|(namespace, tags)| {
            tags.iter().map(move |(key, value)| (format!("{namespace}.{key}"), text_of(value)))
        });
        Tags::ignoring_case(freeform.chain(defined))
    }
}

impl Pool {
    fn into_group(self, version: Option<String>) -> Result<Group, CloudError> {
        let state = self.lifecycle_state.as_deref().unwrap_or("ACTIVE");
        if state == "DELETED" {
            return Err(CloudError::new(Kind::NotFound, "the node pool has been deleted"));
        }
        let target_size = self.size().ok_or_else(|| CloudError::unreadable("the pool has no size"))?;
        // Its whole size would look unfilled, and cancelling that would destroy nodes.
        if self.nodes.is_none() && target_size > 0 && state == "ACTIVE" {
            return Err(CloudError::unreadable("the pool has a size but no list of nodes"));
        }
        let tags = self.tags.read();
        let min_size = bound(&tags, "minSize")?;
        let max_size = bound(&tags, "maxSize")?;
        if min_size.zip(max_size).is_some_and(|(min, max)| min > max) {
            return Err(CloudError::new(Kind::Rejected, "the pool's tag minSize exceeds its tag maxSize"));
        }
        let mut placements = self.node_config_details.iter().flat_map(|config| &config.placement_configs).flatten();
        let hints = self.hints(&tags);
        let failures = self.nodes.iter().flatten().filter_map(PoolNode::failure).collect();
        let mut nodes = Vec::from_iter(self.nodes.into_iter().flatten().filter_map(PoolNode::into_node));
        let mut seen = HashSet::new();
        nodes.retain(|node| node.id.clone().is_none_or(|id| seen.insert(id)));
        Ok(Group {
            id: self.id,
            name: self.name,
            min_size,
            max_size,
            target_size,
            version,
            status: (!matches!(state, "ACTIVE" | "UPDATING")).then(|| state.to_owned()),
            scope: self.compartment_id,
            launch: self.node_shape.map_or(Launch::Unknown, |shape| shapes::launch(shape, self.node_shape_config)),
            zone: placements.find_map(|placement| zone(placement.availability_domain.as_deref())),
            hints,
            tags,
            nodes,
            failures,
            ..Group::default()
        })
    }

    fn hints(&self, tags: &Tags) -> Hints {
        let shape = self.node_shape.as_deref().unwrap_or_default();
        let mut hints = taints::read(self.node_metadata.as_ref().unwrap_or(&BTreeMap::new()), shape);
        for label in self.initial_node_labels.iter().flatten() {
            hints.labels.extend(label.key.clone().map(|key| (key, label.value.clone().unwrap_or_default())));
        }
        if let Some(storage) = tags.get(STORAGE_TAG)
            && let Err(advice) = hints.add_resource("ephemeral-storage", storage)
        {
            hints.warn_of_tag(STORAGE_TAG, storage, advice);
        }
        if let Some(domain) = self.only_fault_domain() {
            hints.labels.entry(FAULT_DOMAIN_LABEL.to_owned()).or_insert_with(|| domain.to_owned());
        }
        let config = self.node_config_details.as_ref();
        let network = config.and_then(|config| config.node_pool_pod_network_option_details.as_ref());
        let max_pods = network.and_then(|network| network.max_pods_per_node).filter(|pods| *pods > 0);
        let disk_gib = self.node_source_details.as_ref().and_then(|source| source.boot_volume_gib);
        hints.or(Hints { max_pods, disk_gib: disk_gib.filter(|size| *size > 0), ..Hints::default() })
    }

    /// None if OKE has a choice.
    fn only_fault_domain(&self) -> Option<&str> {
        let (first, others) = self.node_config_details.as_ref()?.placement_configs.as_ref()?.split_first()?;
        let [domain] = first.fault_domains.as_deref()? else { return None };
        others.iter().all(|other| other.fault_domains == first.fault_domains).then_some(domain.as_str())
    }

    fn size(&self) -> Option<u32> {
        let by_subnet = || {
            let subnets = u32::try_from(self.subnet_ids.as_ref()?.len()).ok()?;
            self.quantity_per_subnet?.checked_mul(subnets).filter(|size| *size > 0)
        };
        self.node_config_details.as_ref().and_then(|config| config.size).or_else(by_subnet)
    }
}

/// An unreadable bound is an error: ignoring it would allow what its author meant to forbid.
fn bound(tags: &Tags, name: &str) -> Result<Option<u32>, CloudError> {
    let Some(text) = tags.get(name) else { return Ok(None) };
    text.trim().parse().map(Some).map_err(|_| {
        CloudError::new(Kind::Rejected, format!("the pool's tag {name} is {}; make it a whole number", quoted(text)))
    })
}

impl PoolNode {
    fn failure(&self) -> Option<(String, NodeFailure)> {
        let failure = match self.lifecycle_state.as_deref()? {
            "CREATING" if self.node_error.is_some() => NodeFailure::NeverStarted,
            "INACTIVE" => NodeFailure::PoweredOff,
            _ => return None,
        };
        Some((self.id.clone().filter(|id| !id.is_empty())?, failure))
    }

    fn into_node(self) -> Option<Node> {
        let cloud_state = self.lifecycle_state.unwrap_or_default();
        let error = self.node_error.map(|error| fault(error.code, error.message.unwrap_or_default()));
        let (state, remark) = match cloud_state.as_str() {
            "DELETED" => return None,
            "DELETING" => (NodeState::Deleting, None),
            "ACTIVE" => (NodeState::Running, None),
            _ if error.is_some() => (NodeState::Failed, None),
            "CREATING" | "UPDATING" => (NodeState::Creating, None),
            // Not `Stopped`: an inactive node still counts towards the pool's size.
            "FAILING" | "INACTIVE" => (NodeState::Failed, Some("the node is not in service")),
            // It may hold workloads, so it must count as a node that exists.
            _ => (NodeState::Running, Some("the gateway does not know this state, and counts the node as running")),
        };
        let details = self.lifecycle_details.filter(|details| !details.is_empty());
        let remark = remark.map(|remark| fault(Some(cloud_state), details.unwrap_or_else(|| remark.into())));
        let error = error.or(remark);
        let id = self.id.filter(|id| !id.is_empty());
        Some(Node {
            provider_id: id.clone(),
            id,
            state,
            zone: zone(self.availability_domain.as_deref()),
            instance_type: None,
            weight: 1,
            weight_unknown: false,
            error,
        })
    }
}

/// As Kubernetes labels it: without the tenancy's prefix.
fn zone(availability_domain: Option<&str>) -> Option<String> {
    availability_domain?.rsplit(':').next().filter(|zone| !zone.is_empty()).map(str::to_owned)
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn group(pool: Value) -> Result<Group, CloudError> {
        serde_json::from_value::<Pool>(pool).unwrap().into_group(None)
    }

    #[test]
    fn a_missing_list_of_nodes_is_empty_only_where_it_can_be() {
        let pool = |state, size| json!({ "id": "p", "lifecycleState": state, "nodeConfigDetails": { "size": size } });
        assert_eq!(group(pool("ACTIVE", 0)).unwrap().nodes, []);
        assert_eq!(group(pool("CREATING", 3)).unwrap().nodes, []);
        assert_eq!(group(pool("ACTIVE", 3)).unwrap_err().kind, Kind::Unavailable);
    }

    #[test]
    fn a_legacy_pool_is_sized_by_its_subnets() {
        let pool = json!({ "id": "p", "quantityPerSubnet": 2, "subnetIds": ["a", "b", "c"], "nodes": [] });
        assert_eq!(group(pool).unwrap().target_size, 6);
    }

    #[test]
    fn nodes_without_ids_all_stay_and_a_repeated_id_counts_once() {
        let node = |id| json!({ "id": id, "lifecycleState": "CREATING" });
        let nodes = [node(""), node(""), json!({ "lifecycleState": "CREATING" }), node("a"), node("a")];
        let group = group(json!({ "id": "p", "nodeConfigDetails": { "size": 4 }, "nodes": nodes })).unwrap();
        assert_eq!(
            group.nodes.iter().map(|node| node.id.as_deref()).collect::<Vec<_>>(),
            [None, None, None, Some("a")]
        );
    }
}
