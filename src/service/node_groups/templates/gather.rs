//! Collects the parts of a group's template: through the cloud if need be, or from memory alone.

use super::keep_ready::Keeper;
use super::node_template::{NewNode, Placement};
use super::parts::{PartKey, Parts, no_instance_type, peek};
use crate::cloud::CloudError;
use crate::flow::Reader;
use crate::flow::cache::Served;
use crate::model::node_group::{Group, LaunchDetails, MachineSpec};

/// Why a template is not in memory.
#[derive(Clone, Debug)]
pub enum NoTemplate {
    /// A part has not been looked up yet.
    Pending,
    /// The latest lookup of a missing part failed.
    Failed(CloudError),
}

pub async fn read(parts: &Parts, group: &Group, reader: Reader) -> Result<Served<(NewNode, Placement)>, CloudError> {
    let (node, zone) = tokio::try_join!(read_node(parts, group, reader), parts.zone(group, reader))?;
    let zone_label = match &zone.value {
        Some(zone) => parts.zone_label(zone, reader.priority).await,
        None => None,
    };
    let provenance = node.provenance.and(zone.provenance);
    Ok(Served { value: (node.value, Placement { zone: zone.value, zone_label }), provenance })
}

async fn read_node(parts: &Parts, group: &Group, reader: Reader) -> Result<Served<NewNode>, CloudError> {
    let choice = group.first_choice();
    let Served { value: details, provenance } = parts.launch_details(&choice, reader).await?;
    let spec = choice.machines(&details).into_iter().next().ok_or_else(no_instance_type)?;
    let machine = parts.machine(&spec, group, reader).await?;
    let value = NewNode { instance_type: spec.instance_type().map(str::to_owned), machine: machine.value, details };
    Ok(Served { value, provenance: provenance.and(machine.provenance) })
}

pub fn recall(parts: &Parts, keeper: &Keeper, group: &Group) -> Result<(NewNode, Placement), NoTemplate> {
    match (recall_node(parts, keeper, group), recall_placement(parts, keeper, group)) {
        (Ok(node), Ok(placement)) => Ok((node, placement)),
        (_, Err(NoTemplate::Pending)) => Err(NoTemplate::Pending),
        (Err(why), _) | (_, Err(why)) => Err(why),
    }
}

fn recall_node(parts: &Parts, keeper: &Keeper, group: &Group) -> Result<NewNode, NoTemplate> {
    let choice = group.first_choice();
    let details = match choice.lookup() {
        Some(launch) => {
            peek(&parts.launches, launch).ok_or_else(|| why_missing(keeper, PartKey::Launch(launch.clone())))?
        }
        None => LaunchDetails::default(),
    };
    let spec = choice.machines(&details).into_iter().next().ok_or_else(|| NoTemplate::Failed(no_instance_type()))?;
    let instance_type = spec.instance_type().map(str::to_owned);
    let machine = match spec {
        MachineSpec::Sized { machine, .. } => machine,
        MachineSpec::Type(name) => {
            let key = (name, group.scope.clone());
            peek(&parts.machines, &key).ok_or_else(|| why_missing(keeper, PartKey::Machine(key)))?
        }
    };
    Ok(NewNode { instance_type, machine, details })
}

fn recall_placement(parts: &Parts, keeper: &Keeper, group: &Group) -> Result<Placement, NoTemplate> {
    let zone = match (&group.zone, &group.subnet) {
        (Some(zone), _) => zone.clone(),
        (None, Some(subnet)) => {
            peek(&parts.subnet_zones, subnet).ok_or_else(|| why_missing(keeper, PartKey::Subnet(subnet.clone())))?
        }
        (None, None) => return Ok(Placement { zone: None, zone_label: None }),
    };
    let zone_label = parts.last_zone_label(&zone);
    // A label that the cloud will not give is only a warning, as it is for a reader that waits.
    if zone_label.is_none() && keeper.failure(&PartKey::ZoneLabel(zone.clone())).is_none() {
        return Err(NoTemplate::Pending);
    }
    Ok(Placement { zone: Some(zone), zone_label })
}

fn why_missing(keeper: &Keeper, key: PartKey) -> NoTemplate {
    keeper.failure(&key).map_or(NoTemplate::Pending, NoTemplate::Failed)
}
