//! Puts a group's node template together from its parts.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::parts::{Parts, no_instance_type};
use crate::cloud::CloudError;
use crate::cloud::groups::GroupProvider;
use crate::flow::Reader;
use crate::flow::cache::Served;
use crate::model::node_group::{Group, Hints, Machine, Taint};

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// What a new node of the group would be.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = NodeTemplate)]
pub struct Template {
    /// Null when the group names only requirements. The sizes are then the least that it accepts.
    #[schema(required, example = "m5.large")]
    instance_type: Option<String>,
    /// Virtual CPUs.
    #[schema(example = 2)]
    cpu: u32,
    #[schema(example = 8192)]
    memory_mib: u64,
    #[schema(example = 0)]
    gpu: u32,
    #[schema(required, example = "amd64")]
    architecture: Option<String>,
    /// The group's first zone.
    #[schema(required, example = "us-east-1a")]
    zone: Option<String>,
    /// The group's own, and Kubernetes' well-known labels for the architecture, type and zone.
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    /// Kubernetes quantities that the group's tags state. `cpu`, `memory` and `nvidia.com/gpu` also replace the sizes
    /// above, rounded up.
    #[schema(example = json!({"ephemeral-storage": "100Gi"}))]
    resources: BTreeMap<String, String>,
    /// What could not be read, and so may make a real node differ.
    warnings: Vec<String>,
}

struct NewNode {
    instance_type: Option<String>,
    machine: Machine,
    hints: Hints,
}

pub async fn compose(
    parts: &Parts,
    provider: &dyn GroupProvider,
    group: &Group,
    reader: Reader,
) -> Result<Served<Template>, CloudError> {
    let (node, zone) = tokio::try_join!(first_choice(parts, group, reader), parts.zone(group, reader))?;
    let provenance = node.provenance.and(zone.provenance);
    let NewNode { instance_type, machine, mut hints } = node.value;
    let zone = zone.value;

    let zone_label = match &zone {
        Some(zone) => provider.zone_label(zone, reader.priority.into()).await,
        None => None,
    };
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
    let value =
        Template { instance_type, cpu, memory_mib, gpu, architecture, zone, labels, taints, resources, warnings };
    Ok(Served { value, provenance })
}

async fn first_choice(parts: &Parts, group: &Group, reader: Reader) -> Result<Served<NewNode>, CloudError> {
    let choice = group.first_choice();
    let Served { value: details, provenance } = parts.launch_details(&choice, reader).await?;
    let spec = choice.machines(&details).into_iter().next().ok_or_else(no_instance_type)?;
    let machine = parts.machine(&spec, group, reader).await?;
    let value = NewNode {
        instance_type: spec.instance_type().map(str::to_owned),
        machine: group.hints.apply(details.cpu_options.apply(machine.value)),
        hints: group.hints.clone().or(details.hints),
    };
    Ok(Served { value, provenance: provenance.and(machine.provenance) })
}
