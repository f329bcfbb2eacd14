//! AWS Auto Scaling over the shared group model.

mod render;

use std::collections::{BTreeMap, HashSet};

use super::groups::{Group, LaunchSource, Objection, Provider, Removing, tags_match};
use super::params::Params;
use super::wire::{Answer, Refusal, Reply, Request};
use super::world::{Time, World, uuid};
use super::xml::Xml;

const NAMESPACE: &str = "http://autoscaling.amazonaws.com/doc/2011-01-01/";
const STATUSES: [&str; 3] = ["InProgress", "Successful", "Failed"];

pub fn answer(world: &mut World, request: &Request) -> Answer {
    match request.action.as_str() {
        "DescribeAutoScalingGroups" => describe_groups(world, request),
        "DescribeAutoScalingInstances" => describe_instances(world, request),
        "DescribeScalingActivities" => describe_activities(world, request),
        "DescribeLaunchConfigurations" => describe_configurations(world, request),
        "SetDesiredCapacity" => set_desired_capacity(world, request),
        "TerminateInstanceInAutoScalingGroup" => terminate(world, request),
        action => Err(Refusal::unknown_action(action)),
    }
}

fn describe_groups(world: &World, request: &Request) -> Answer {
    let params = &request.params;
    let size = page_size(params, 50, 100)?;
    let names = limited_list(params, "AutoScalingGroupNames", size.max(50))?;
    let filters = params.filters();
    if let Some((name, _)) = filters.iter().find(|(name, _)| tags_match(&BTreeMap::new(), name, &[]).is_none()) {
        return Err(invalid(format!("The filter name '{name}' is not valid.")));
    }
    if world.groups.switches.unknown_group_fails
        && let Some(name) = names.iter().find(|name| world.groups.get(Provider::Aws, name).is_none())
    {
        return Err(no_group(name));
    }
    let groups = world.groups.of(Provider::Aws).filter(|group| {
        (names.is_empty() || names.contains(group.id.as_str()))
            && filters.iter().all(|(name, values)| tags_match(&group.tags_with_template(), name, values) == Some(true))
    });
    let with_instances = params.get("IncludeInstances") != Some("false");
    page(world, request, "AutoScalingGroups", size, groups, |xml, group| {
        render::group(xml, group, group.view(world.now), with_instances);
    })
}

fn describe_instances(world: &World, request: &Request) -> Answer {
    let ids = limited_list(&request.params, "InstanceIds", 50)?;
    let nodes = world
        .groups
        .of(Provider::Aws)
        .flat_map(|group| group.view(world.now).nodes.iter().map(move |node| (group, node)))
        .filter(|(_, node)| ids.is_empty() || ids.contains(node.id.as_str()));
    page(world, request, "AutoScalingInstances", page_size(&request.params, 50, 50)?, nodes, |xml, (group, node)| {
        xml.text("AutoScalingGroupName", &group.id);
        render::instance(xml, group, node, "HEALTHY");
    })
}

fn describe_activities(world: &World, request: &Request) -> Answer {
    let params = &request.params;
    let (name, ids) = (params.get("AutoScalingGroupName"), limited_list(params, "ActivityIds", 50)?);
    if let Some(name) = name.filter(|name| world.groups.get(Provider::Aws, name).is_none()) {
        return Err(no_group(name));
    }
    let mut activities: Vec<_> = world
        .groups
        .of(Provider::Aws)
        .filter(|group| name.is_none_or(|name| name == group.id))
        .flat_map(|group| group.activities.iter().map(move |activity| (group, activity)))
        .filter(|(_, activity)| ids.is_empty() || ids.contains(uuid(activity.serial).as_str()))
        .collect();
    for (filter, values) in params.filters() {
        let bound = values.first().and_then(|value| value.parse::<Time>().ok());
        match (filter, bound) {
            ("Status", _) => activities.retain(|(_, it)| values.contains(&it.status(world.now, STATUSES))),
            ("StartTimeLowerBound", Some(bound)) => activities.retain(|(_, it)| it.started >= bound),
            ("StartTimeUpperBound", Some(bound)) => activities.retain(|(_, it)| it.started <= bound),
            _ => return Err(invalid(format!("The filter '{filter}' or its value is not valid."))),
        }
    }
    activities.sort_by_key(|(_, activity)| (activity.ends > world.now, activity.started, activity.serial));
    let size = page_size(params, 100, 100)?;
    page(world, request, "Activities", size, activities.into_iter().rev(), |xml, (group, activity)| {
        render::activity(xml, &group.id, activity, world.now);
    })
}

fn describe_configurations(world: &World, request: &Request) -> Answer {
    let names = limited_list(&request.params, "LaunchConfigurationNames", 50)?;
    let mut configurations = BTreeMap::<String, &Group>::new();
    for group in world.groups.of(Provider::Aws).filter(|group| group.launch_source() == LaunchSource::Configuration) {
        configurations.entry(group.launch_name()).or_insert(group);
    }
    configurations.retain(|name, _| names.is_empty() || names.contains(name.as_str()));
    let size = page_size(&request.params, 50, 100)?;
    page(world, request, "LaunchConfigurations", size, configurations.into_values(), render::configuration)
}

fn set_desired_capacity(world: &mut World, request: &Request) -> Answer {
    let name = required(&request.params, "AutoScalingGroupName")?;
    let desired: u32 = required(&request.params, "DesiredCapacity")?
        .parse()
        .map_err(|_| invalid("DesiredCapacity must be a whole number, zero or more."))?;
    let mut writer = world.writer(Provider::Aws, name, request).ok_or_else(|| no_group(name))?;
    let (min, max) = (writer.group.spec.min_size, writer.group.spec.max_size);
    if !(min..=max).contains(&desired) {
        let fault = if desired > max { format!("above max value {max}") } else { format!("below min value {min}") };
        return Err(invalid(format!("New SetDesiredCapacity value {desired} is {fault} for the AutoScalingGroup.")));
    }
    if writer.is_busy() {
        return Err(busy());
    }
    writer.resize(desired);
    Ok(reply(request, |_| {}))
}

fn terminate(world: &mut World, request: &Request) -> Answer {
    let params = &request.params;
    let decrements = required(params, "ShouldDecrementDesiredCapacity")? == "true";
    let batch = params.list("InstanceIds");
    limited_list(params, "InstanceIds", 100)?;
    let (name, ids) = if batch.is_empty() {
        let id = required(params, "InstanceId")?;
        let group = world.groups.of(Provider::Aws).find(|group| group.node(id).is_some());
        (group.ok_or_else(|| no_instance(id))?.id.clone(), vec![id])
    } else {
        (required(params, "AutoScalingGroupName")?.to_owned(), batch.clone())
    };
    let mut writer = world.writer(Provider::Aws, &name, request).ok_or_else(|| no_group(&name))?;
    let min = writer.group.spec.min_size;
    let how = if decrements { Removing::AndShrink } else { Removing::AndReplace };
    let activity = writer.remove(&ids, how).map_err(|objection| match objection {
        Objection::Busy => busy(),
        Objection::NotMember(id) => no_instance(&id),
        Objection::AlreadyLeaving(id) => invalid(format!("The instance {id} is not in InService or Standby.")),
        Objection::BelowMinimum => invalid(format!(
            "Currently, desiredSize equals minSize ({min}). Terminating instance without replacement will violate \
             group's min size constraint."
        )),
    })?;
    // The reply shows the activity as it begins, however quickly it ends.
    let render = |xml: &mut Xml| render::activity(xml, &name, &activity, Time::MIN_UTC);
    Ok(reply(request, |xml| {
        if batch.is_empty() {
            xml.nest("Activity", render);
        } else {
            xml.list("Activities", "member", &ids, |xml, _| render(xml));
        }
    }))
}

fn page<T>(
    world: &World,
    request: &Request,
    list: &str,
    size: usize,
    items: impl Iterator<Item = T>,
    each: impl Fn(&mut Xml, T),
) -> Answer {
    let start: usize = match request.params.get("NextToken") {
        Some(token) => token
            .strip_prefix("from-")
            .and_then(|start| start.parse().ok())
            .ok_or_else(|| Refusal::new("InvalidNextToken", format!("The token '{token}' is invalid.")))?,
        None => 0,
    };
    let size = world.groups.page_size(size);
    let endless = world.groups.pages_never_end();
    let mut items = items.skip(start).take_while(|_| !endless);
    Ok(reply(request, |xml| {
        xml.list(list, "member", items.by_ref().take(size), each);
        let has_more = endless || items.next().is_some();
        xml.optional("NextToken", has_more.then(|| format!("from-{}", start + size)));
    }))
}

fn reply(request: &Request, content: impl FnOnce(&mut Xml)) -> Reply {
    Xml::query_reply(request, NAMESPACE, content)
}

fn page_size(params: &Params, default: usize, max: usize) -> Result<usize, Refusal> {
    Ok(params.number("MaxRecords", 1..=max, "ValidationError")?.unwrap_or(default))
}

fn limited_list<'a>(params: &'a Params, name: &str, limit: usize) -> Result<HashSet<&'a str>, Refusal> {
    let values = params.list(name);
    if values.len() > limit {
        return Err(invalid(format!("The number of {name} that may be passed in is limited to {limit}.")));
    }
    Ok(values.into_iter().collect())
}

fn required<'a>(params: &'a Params, name: &str) -> Result<&'a str, Refusal> {
    params.get(name).ok_or_else(|| invalid(format!("Value null at '{name}' failed to satisfy constraint.")))
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new("ValidationError", message)
}

fn no_group(name: &str) -> Refusal {
    invalid(format!("AutoScalingGroup name not found - AutoScalingGroup {name} not found"))
}

fn no_instance(id: &str) -> Refusal {
    invalid(format!("Instance Id not found - No managed instance found for instance ID: {id}"))
}

fn busy() -> Refusal {
    Refusal::new("ScalingActivityInProgress", "A scaling activity is in progress and blocks this action.")
}
