//! Puts a group's node template together from its parts.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::capacity;
use crate::cloud::groups::GroupProvider;
use crate::model::node_group::labels::{self, Labels};
use crate::model::node_group::{Group, Hints, LaunchDetails, Machine, Taint};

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
    /// The group's own, Kubernetes' well-known labels, and those that the provider gives its nodes.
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

pub fn compose(provider: &dyn GroupProvider, group: &Group, node: NewNode, placement: Placement) -> Template {
    let NewNode { instance_type, machine, details } = node;
    let Placement { zone, zone_label } = placement;
    let machine = details.cpu_options.apply(machine);
    let mut hints = group.hints.clone().or(details.hints);

    let mut labels = Labels::new(std::mem::take(&mut hints.labels));
    labels.add(labels::OS, Some("linux"));
    labels.add(labels::ARCH, machine.architecture.as_deref());
    labels.add(labels::INSTANCE_TYPE, instance_type.as_deref());
    labels.add(labels::ZONE, zone_label.as_deref());
    // The group's own label may name another of its zones.
    let labelled_zone = zone.as_deref().filter(|_| labels.get(labels::ZONE) == zone_label.as_deref());
    provider.add_node_labels(&mut labels, group, labelled_zone);

    if zone.is_some() && labels.get(labels::ZONE).is_none() {
        hints.warn(format!("the label {} is left out, because the cloud has not given the zone's id", labels::ZONE));
    }
    if capacity::omits_gpus(&machine, &hints) {
        hints.warn("the GPUs are left out of the capacity, because their maker is not known; state them in a tag");
    }

    let capacity = capacity::of(&machine, &hints);
    let pods = hints.pods();
    let Machine { cpu, memory_mib, gpu, architecture, .. } = hints.apply(machine);
    let Hints { taints, resources, warnings, .. } = hints;
    let labels = labels.into_map();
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
