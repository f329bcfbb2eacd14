//! An Auto Scaling group in the gateway's own terms.

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance, LaunchTemplateOverrides, LaunchTemplateSpecification};

use super::requirements::Requirements;
use super::{labels, suspension};
use crate::model::node_group::{Fault, Group, Hints, Launch, LaunchChoice, Node, NodeState, Tags, TargetUnit};

/// None if a size or a member makes no sense.
pub fn read(name: &str, group: &AutoScalingGroup) -> Option<Group> {
    let size = |size: Option<i32>| u32::try_from(size?).ok();
    let tags = group.tags().iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default())));
    let default_weight = default_weight(group);
    let overrides = overrides(group, default_weight);
    let members = group.instances().iter().filter(|instance| is_member(lifecycle(instance)));
    let nodes = members.map(|member| node(member, member_weight(member, &overrides, default_weight)));
    Some(Group {
        id: name.to_owned(),
        min_size: Some(size(group.min_size())?),
        max_size: Some(size(group.max_size())?),
        target_size: size(group.desired_capacity())?,
        target_unit: target_unit(group),
        status: group.status().map(str::to_owned).or_else(|| suspension::status(group)),
        launch_block: suspension::launch_block(group),
        launch: launch(group, &overrides),
        zone: group.availability_zones().first().cloned(),
        hints: Hints::from_tags(tags.clone()).with_label_tags(labels::TAG_PREFIX, tags.clone()),
        tags: Tags::new(tags),
        nodes: nodes.collect::<Option<_>>()?,
        overrides,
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

fn node(instance: &Instance, weight: Option<u32>) -> Option<Node> {
    let id = instance.instance_id().filter(|id| !id.is_empty())?;
    let zone = instance.availability_zone().filter(|zone| !zone.is_empty());
    let cloud_state = lifecycle(instance);
    let (state, remark) = state_of(cloud_state);
    Some(Node {
        id: Some(id.to_owned()),
        provider_id: zone.map(|zone| format!("aws:///{zone}/{id}")),
        state,
        zone: zone.map(str::to_owned),
        instance_type: instance.instance_type().filter(|name| !name.is_empty()).map(str::to_owned),
        weight: weight.unwrap_or(1),
        weight_unknown: weight.is_none(),
        error: remark.map(|message| Fault {
            code: Some(cloud_state.into()),
            message: message.into(),
            out_of_capacity: false,
        }),
    })
}

/// Also gives a remark where the state alone would mislead.
fn state_of(lifecycle: &str) -> (NodeState, Option<&'static str>) {
    match lifecycle {
        "Terminating" | "Terminating:Wait" | "Terminating:Proceed" => (NodeState::Deleting, None),
        "Terminating:Retained" => {
            (NodeState::Stopped, Some("its termination was abandoned, so it runs and is billed until it is removed"))
        }
        "Detaching" => (NodeState::Deleting, Some("it is being detached, and will run on outside the group")),
        "EnteringStandby" | "Standby" => (NodeState::Stopped, None),
        _ if lifecycle.starts_with("Terminating") => {
            (NodeState::Deleting, Some("the gateway does not know whether this state ends in termination"))
        }
        _ if lifecycle.starts_with("Pending") => (NodeState::Creating, None),
        // An unknown state counts as running, so that lowering the target cannot remove the node.
        _ => (NodeState::Running, None),
    }
}

fn target_unit(group: &AutoScalingGroup) -> TargetUnit {
    match group.desired_capacity_type() {
        None | Some("" | "units") => TargetUnit::Units,
        Some("vcpu") => TargetUnit::Vcpu,
        Some("memory-mib") => TargetUnit::MemoryMib,
        Some(_) => TargetUnit::Unknown,
    }
}

fn parse_weight(stated: Option<&str>) -> Option<u32> {
    stated?.trim().parse().ok().filter(|weight| *weight > 0)
}

/// Changing an override changes the weight of the members of its type. A member whose override was
/// removed keeps its last weight.
fn member_weight(instance: &Instance, overrides: &[LaunchChoice], default: Option<u32>) -> Option<u32> {
    let is_its_type = |launch: &Launch| matches!(launch, Launch::Type(name) if instance.instance_type() == Some(name));
    let overridden = overrides.iter().find(|choice| is_its_type(&choice.launch)).and_then(|choice| choice.weight);
    let stated = instance.weighted_capacity().filter(|stated| !stated.is_empty());
    match (stated, default) {
        (None, _) => overridden.or(default),
        (Some(_), None) => overridden.or(parse_weight(stated)),
        // The group no longer has weights, so only the member knows its own.
        (Some(_), Some(_)) => parse_weight(stated),
    }
}

/// 1 in a group that counts nodes. In any other group, no weight may be assumed.
fn default_weight(group: &AutoScalingGroup) -> Option<u32> {
    let is_weighted = |choice: &LaunchTemplateOverrides| choice.weighted_capacity().is_some_and(|it| !it.is_empty());
    let has_weights = listed_overrides(group).iter().any(is_weighted);
    (target_unit(group) == TargetUnit::Units && !has_weights).then_some(1)
}

fn listed_overrides(group: &AutoScalingGroup) -> &[LaunchTemplateOverrides] {
    let mixed = group.mixed_instances_policy().and_then(|policy| policy.launch_template());
    mixed.map(|mixed| mixed.overrides()).unwrap_or_default()
}

fn overrides(group: &AutoScalingGroup, default_weight: Option<u32>) -> Vec<LaunchChoice> {
    let mut choices = Vec::new();
    for listed in listed_overrides(group) {
        let template = listed.launch_template_specification().map(template).or_else(|| group_template(group));
        let weight = parse_weight(listed.weighted_capacity()).or(default_weight);
        if let Some(name) = listed.instance_type().filter(|name| !name.is_empty()) {
            choices.push(LaunchChoice { launch: Launch::Type(name.to_owned()), template, weight });
        } else if let Some(requirements) = listed.instance_requirements() {
            choices.extend(Requirements::from(requirements).minimums().into_iter().map(|machine| LaunchChoice {
                weight: weight.or(target_unit(group).weight_of(&machine)),
                launch: Launch::Sized { instance_type: None, machine },
                template: template.clone(),
            }));
        } else {
            choices.push(LaunchChoice { launch: template.unwrap_or_default(), template: None, weight });
        }
    }
    choices
}

fn launch(group: &AutoScalingGroup, overrides: &[LaunchChoice]) -> Launch {
    if let Some(name) = group.launch_configuration_name().filter(|name| !name.is_empty()) {
        return Launch::Configuration(name.to_owned());
    }
    overrides.first().map(|first| first.launch.clone()).or_else(|| group_template(group)).unwrap_or_default()
}

fn group_template(group: &AutoScalingGroup) -> Option<Launch> {
    let of_policy = || group.mixed_instances_policy()?.launch_template()?.launch_template_specification();
    group.launch_template().or_else(of_policy).map(template)
}

fn template(specification: &LaunchTemplateSpecification) -> Launch {
    let id = specification.launch_template_id().filter(|id| !id.is_empty()).map(str::to_owned);
    // EC2 takes one or the other.
    let name = specification.launch_template_name().filter(|_| id.is_none()).map(str::to_owned);
    let version = specification.version().filter(|version| !version.is_empty()).unwrap_or("$Default");
    Launch::Template { id, name, version: version.to_owned() }
}
