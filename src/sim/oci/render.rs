//! Node pools, work requests and shapes as OCI writes them.

use serde_json::{Value, json};

use super::{OCI_CLUSTER, OCI_COMPARTMENT, work_request_id};
use crate::sim::groups::{Activity, Group, GroupSwitches, Node, NodeState, Provider, View};
use crate::sim::types::{InstanceType, is_flexible};
use crate::sim::world::{Time, oci_id};
use crate::sim::xml::timestamp;

/// A pool as listings show it: without nodes or their metadata.
pub fn summary(group: &Group, view: &View) -> Value {
    let spec = &group.spec;
    let labels: Vec<_> = spec.labels.iter().map(|(key, value)| json!({ "key": key, "value": value })).collect();
    let mut pool = json!({
        "id": group.id,
        "name": group.name(),
        "compartmentId": OCI_COMPARTMENT,
        "clusterId": OCI_CLUSTER,
        "kubernetesVersion": "v1.33.1",
        "lifecycleState": spec.status.as_deref().unwrap_or(if group.is_scaling() { "UPDATING" } else { "ACTIVE" }),
        "nodeShape": group.instance_type(),
        "nodeSourceDetails": { "sourceType": "IMAGE", "imageId": oci_id("image", 0), "bootVolumeSizeInGBs": spec.disk_gib },
        "initialNodeLabels": labels,
        "quantityPerSubnet": if spec.legacy { view.desired } else { 0 },
        "subnetIds": [oci_id("subnet", 0)],
        "freeformTags": spec.tags,
        "definedTags": {},
    });
    if spec.bounds_as_tags {
        for (tag, bound) in [("minSize", spec.min_size), ("maxSize", spec.max_size)] {
            pool["freeformTags"][tag] = spec.tags.get(tag).cloned().unwrap_or_else(|| bound.to_string()).into();
        }
    }
    for (name, value) in &spec.defined_tags {
        let (namespace, key) = name.split_once('.').unwrap_or(("default", name));
        pool["definedTags"][namespace][key] = value.as_str().into();
    }
    if is_flexible(group.instance_type()) {
        pool["nodeShapeConfig"] = json!({ "ocpus": spec.shape_config.0, "memoryInGBs": spec.shape_config.1 });
    }
    if !spec.malformed {
        let placement = |zone| json!({ "availabilityDomain": zone, "subnetId": oci_id("subnet", 0), "faultDomains": spec.fault_domains });
        let placements = Provider::Oci.zones().map(placement);
        pool["nodeConfigDetails"] = json!({ "size": view.desired, "placementConfigs": placements });
        pool["nodeConfigDetails"]["nodePoolPodNetworkOptionDetails"] = match spec.max_pods_per_node {
            Some(pods) => {
                json!({ "cniType": "OCI_VCN_IP_NATIVE", "podSubnetIds": [oci_id("subnet", 0)], "maxPodsPerNode": pods })
            }
            None => json!({ "cniType": "FLANNEL_OVERLAY" }),
        };
    }
    pool
}

pub fn pool(group: &Group, view: &View, switches: &GroupSwitches) -> Value {
    let mut nodes = Vec::new();
    if switches.oci_lists_deleted_nodes {
        nodes.extend(view.deleted.iter().map(|deleted| node(group, deleted, "DELETED")));
    }
    nodes.extend(view.nodes.iter().map(|listed| node(group, listed, state(listed))));
    if let Some((count, reason)) = &view.failed {
        nodes.extend((0..*count).map(|index| failed_node(group, index, reason)));
    }
    let taints: Vec<_> = group.spec.taints.iter().map(|(key, rest)| format!("{key}={rest}")).collect();
    let mut pool = summary(group, view);
    pool["nodes"] = nodes.into();
    pool["nodeMetadata"] = match taints.join(",") {
        taints if taints.is_empty() => json!({}),
        taints => json!({ "kubelet-extra-args": format!("--v=2 --register-with-taints={taints}") }),
    };
    if let Some(user_data) = group.encoded_user_data() {
        pool["nodeMetadata"]["user_data"] = user_data.into();
    }
    pool
}

fn state(node: &Node) -> &str {
    node.wire_state.as_deref().unwrap_or(match node.state {
        NodeState::Creating => "CREATING",
        NodeState::Running => "ACTIVE",
        NodeState::Deleting => "DELETING",
        NodeState::Stopping | NodeState::Stopped | NodeState::Retained => "INACTIVE",
    })
}

fn node(group: &Group, node: &Node, state: &str) -> Value {
    json!({
        "id": node.id,
        "name": format!("oke-{}", node.id.rsplit('.').next().unwrap_or_default()),
        "nodePoolId": group.id,
        "availabilityDomain": node.zone,
        "faultDomain": "FAULT-DOMAIN-1",
        "lifecycleState": state,
        "nodeError": null,
    })
}

/// A launch that failed never got an instance, so it has no id.
fn failed_node(group: &Group, index: u32, reason: &str) -> Value {
    let code = group.spec.launch_failure_code.as_deref().unwrap_or("LimitExceeded");
    json!({
        "id": null,
        "name": format!("oke-{}-{index}", group.serial),
        "nodePoolId": group.id,
        "availabilityDomain": Provider::Oci.zones()[0],
        "lifecycleState": "CREATING",
        "nodeError": { "code": code, "message": reason, "status": "400", "opc-request-id": "launch" },
    })
}

pub fn work_request(group: &Group, work: &Activity, now: Time) -> Value {
    json!({
        "id": work_request_id(work),
        "operationType": "NODEPOOL_UPDATE",
        "status": work.status(now, ["IN_PROGRESS", "SUCCEEDED", "FAILED"]),
        "compartmentId": OCI_COMPARTMENT,
        "resources": [{ "actionType": "UPDATED", "entityType": "nodepool", "identifier": group.id }],
        "timeAccepted": timestamp(work.started),
        "timeStarted": timestamp(work.started),
        "timeFinished": (work.ends <= now).then(|| timestamp(work.ends)),
    })
}

pub fn work_request_errors(work: &Activity, now: Time) -> Value {
    let error = |message| json!({ "code": "InternalError", "message": message, "timestamp": timestamp(work.ends) });
    work.failure(now).into_iter().map(error).collect()
}

pub fn shape(shape: &InstanceType) -> Value {
    json!({
        "shape": shape.name,
        "ocpus": f64::from(shape.cpus),
        "memoryInGBs": f64::from(shape.memory_gib),
        "gpus": shape.gpus,
        "isFlexible": is_flexible(shape.name),
    })
}
