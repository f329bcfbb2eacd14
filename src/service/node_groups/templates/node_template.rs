//! Puts a group's node template together from its parts.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::cloud::groups::GroupProvider;
use crate::model::node_group::{Group, Hints, LaunchDetails, Machine, Taint};

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// What a new node of the group would be.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = NodeTemplate)]
pub struct Template {
    /// Null when the group names only requirements. The sizes are then the least that it accepts.
    #[schema(required, example = "m5.large")]
    pub instance_type: Option<String>,
    /// Virtual CPUs.
    #[schema(example = 2)]
    pub cpu: u32,
    #[schema(example = 8192)]
    pub memory_mib: u64,
    #[schema(example = 0)]
    pub gpu: u32,
    /// The most pods that the node runs.
    #[schema(example = 110)]
    pub pods: u32,
    #[schema(required, example = "amd64")]
    pub architecture: Option<String>,
    /// The group's first zone.
    #[schema(required, example = "us-east-1a")]
    pub zone: Option<String>,
    /// The group's own, and Kubernetes' well-known labels for the architecture, type and zone.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Kubernetes quantities that the group's tags state. `cpu`, `memory` and `nvidia.com/gpu` also replace the sizes
    /// above, rounded up.
    #[schema(example = json!({"ephemeral-storage": "100Gi"}))]
    pub resources: BTreeMap<String, String>,
    /// The node's whole Kubernetes capacity: `cpu`, `memory`, `pods`, GPUs and `ephemeral-storage` where they are known,
    /// and over those all of `resources`.
    #[schema(example = json!({"cpu": "2", "memory": "8192Mi", "pods": "110", "ephemeral-storage": "100Gi"}))]
    pub capacity: BTreeMap<String, String>,
    /// What could not be read, and so may make a real node differ.
    pub warnings: Vec<String>,
}

/// The group's first choice, before its tags and the launch's CPU options are applied.
pub struct NewNode {
    pub instance_type: Option<String>,
    pub machine: Machine,
    pub details: LaunchDetails,
}

pub struct Placement {
    pub zone: Option<String>,
    /// The zone as Kubernetes labels it.
    pub zone_label: Option<String>,
}

pub fn compose(_provider: &dyn GroupProvider, group: &Group, node: NewNode, placement: Placement) -> Template {
    let NewNode { instance_type, machine, details } = node;
    let Placement { zone, zone_label } = placement;
    let machine = group.hints.apply(details.cpu_options.apply(machine));
    let mut hints = group.hints.clone().or(details.hints);
    if zone.is_some() && zone_label.is_none() && !hints.labels.contains_key(ZONE_LABEL) {
        hints.warn(format!("the label {ZONE_LABEL} is left out, because the cloud has not given the zone's id"));
    }
    let well_known = [
        ("kubernetes.io/arch", machine.architecture.clone()),
        ("node.kubernetes.io/instance-type", instance_type.clone()),
        (ZONE_LABEL, zone_label),
    ];
    for (key, value) in well_known {
        if let Some(value) = value {
            hints.labels.entry(key.to_owned()).or_insert(value);
        }
    }

    let Machine { cpu, memory_mib, gpu, architecture, .. } = machine;
    let Hints { labels, taints, resources, warnings } = hints;
    let pods = 110;
    let sizes = [("cpu", cpu.to_string()), ("memory", format!("{memory_mib}Mi")), ("pods", pods.to_string())];
    let capacity = sizes.into_iter().map(|(name, size)| (name.to_owned(), size)).chain(resources.clone()).collect();
    Template {
        instance_type,
        cpu,
        memory_mib,
        gpu,
        pods,
        architecture,
        zone,
        labels,
        taints,
        resources,
        capacity,
        warnings,
    }
}
