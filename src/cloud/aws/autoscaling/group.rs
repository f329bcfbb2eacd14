//! An Auto Scaling group in the gateway's own terms.

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance, InstanceRequirements, LaunchTemplateSpecification};

use crate::model::node_group::{Group, Launch, Machine, Node, NodeState, from_template_tags};

/// None if a size or a member makes no sense.
pub fn read(name: &str, group: &AutoScalingGroup) -> Option<Group> {
    let size = |size: Option<i32>| u32::try_from(size?).ok();
    let tags = group.tags().iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default())));
    let (labels, taints) = from_template_tags(tags);
    let members = group.instances().iter().filter(|instance| is_member(lifecycle(instance)));
    Some(Group {
        id: name.to_owned(),
        min_size: Some(size(group.min_size())?),
        max_size: Some(size(group.max_size())?),
        target_size: size(group.desired_capacity())?,
        status: group.status().map(str::to_owned),
        launch: launch(group),
        zone: group.availability_zones().first().cloned(),
        labels,
        taints,
        nodes: members.map(node).collect::<Option<_>>()?,
        ..Group::default()
    })
}

/// Instances of a warm pool are not in the group until they leave the pool.
pub fn is_member(lifecycle: &str) -> bool {
    !matches!(lifecycle, "Terminated" | "Detached") && !lifecycle.starts_with("Warmed:")
}

fn lifecycle(instance: &Instance) -> &str {
    instance.lifecycle_state().map_or("", |state| state.as_str())
}

fn node(instance: &Instance) -> Option<Node> {
    let id = instance.instance_id().filter(|id| !id.is_empty())?;
    let zone = instance.availability_zone().filter(|zone| !zone.is_empty());
    let state = match lifecycle(instance).split(':').next() {
        Some("Pending") => NodeState::Creating,
        Some("Terminating" | "Detaching") => NodeState::Deleting,
        Some("EnteringStandby" | "Standby") => NodeState::Stopped,
        // A state that is new to us counts as in service, which keeps it safe from a lowered target.
        _ => NodeState::Running,
    };
    Some(Node {
        id: Some(id.to_owned()),
        provider_id: Some(format!("aws:///{}/{id}", zone.unwrap_or_default())),
        state,
        zone: zone.map(str::to_owned),
        weight: match instance.weighted_capacity().filter(|weight| !weight.is_empty()) {
            Some(weight) => weight.parse().ok().filter(|weight| *weight > 0)?,
            None => 1,
        },
        error: None,
    })
}

fn launch(group: &AutoScalingGroup) -> Launch {
    if let Some(name) = group.launch_configuration_name().filter(|name| !name.is_empty()) {
        return Launch::Configuration(name.to_owned());
    }
    let mixed = group.mixed_instances_policy().and_then(|policy| policy.launch_template());
    let first = mixed.and_then(|mixed| mixed.overrides().first());
    if let Some(name) = first.and_then(|first| first.instance_type()) {
        return Launch::Type(name.to_owned());
    }
    if let Some(machine) = first.and_then(|first| first.instance_requirements()).and_then(least) {
        return Launch::Sized { instance_type: None, machine };
    }
    let specification = group.launch_template().or(mixed.and_then(|mixed| mixed.launch_template_specification()));
    specification.map_or(Launch::Unknown, template)
}

fn least(requirements: &InstanceRequirements) -> Option<Machine> {
    let gpu = requirements.accelerator_count().and_then(|count| count.min()).unwrap_or(0);
    Some(Machine {
        cpu: requirements.v_cpu_count()?.min()?.try_into().ok()?,
        memory_mib: requirements.memory_mib()?.min()?.try_into().ok()?,
        gpu: gpu.try_into().ok()?,
        architecture: None,
    })
}

fn template(specification: &LaunchTemplateSpecification) -> Launch {
    let id = specification.launch_template_id().filter(|id| !id.is_empty()).map(str::to_owned);
    // EC2 takes one or the other.
    let name = specification.launch_template_name().filter(|_| id.is_none()).map(str::to_owned);
    let version = specification.version().filter(|version| !version.is_empty()).unwrap_or("$Default");
    Launch::Template { id, name, version: version.to_owned() }
}
