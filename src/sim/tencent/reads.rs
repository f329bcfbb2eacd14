//! Tencent's listings: ids or filters but never both, and pages by offset that hold 20 items unless asked.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Outcome, check_group_ids, check_ids, integer, no_group, refusal, render, too_many};
use crate::sim::groups::{Group, Provider, tags_match};
use crate::sim::types::instance_types;
use crate::sim::wire::{Refusal, Request};
use crate::sim::world::{World, tencent_id};

struct Listing<'a> {
    ids: Vec<&'a str>,
    filters: Vec<(&'a str, Vec<&'a str>)>,
    offset: usize,
    limit: usize,
}

impl<'a> Listing<'a> {
    /// A name in `known` that ends in a colon is a prefix.
    fn parse(world: &World, request: &'a Request, id_list: &str, known: &[&str]) -> Result<Self, Refusal> {
        let (ids, filters) = (request.params.list(id_list), request.params.filters());
        if !ids.is_empty() && !filters.is_empty() {
            return Err(refusal("InvalidParameter.Conflict", format!("`{id_list}` and `Filters` cannot be combined.")));
        }
        let limit = integer(request, "Limit")?.unwrap_or(20) as usize;
        let too_wide = filters.len() > 10 || filters.iter().any(|(_, values)| values.len() > 5);
        let excesses = [(id_list, ids.len() > 100), ("Filters", too_wide), ("Limit", limit > 100)];
        if let Some((name, _)) = excesses.iter().find(|(_, exceeds)| *exceeds) {
            return Err(too_many(name));
        }
        let is_known = |name: &str| known.iter().any(|it| name == *it || (it.ends_with(':') && name.starts_with(it)));
        if let Some((name, _)) = filters.iter().find(|(name, _)| !is_known(name)) {
            return Err(refusal("InvalidParameterValue.InvalidFilter", format!("The filter `{name}` is not valid.")));
        }
        let offset = integer(request, "Offset")?.unwrap_or(0) as usize;
        Ok(Self { ids, filters, offset, limit: world.groups.page_size(limit) })
    }

    fn names(&self, id: &str) -> bool {
        self.ids.is_empty() || self.ids.contains(&id)
    }

    /// Whether every filter called `filter` accepts `value`.
    fn allows(&self, filter: &str, value: &str) -> bool {
        self.filters.iter().all(|(name, values)| *name != filter || values.contains(&value))
    }

    fn groups<'w>(&self, world: &'w World) -> impl Iterator<Item = &'w Group> {
        world.groups.of(Provider::Tencent).filter(|group| self.allows("auto-scaling-group-id", &group.id))
    }

    fn page<T>(&self, set: &str, items: impl Iterator<Item = T>, render: impl Fn(T) -> Value) -> Outcome {
        let items: Vec<T> = items.collect();
        let total = items.len();
        let page: Vec<_> = items.into_iter().skip(self.offset).take(self.limit).map(render).collect();
        Ok(json!({ "TotalCount": total, set: page }))
    }
}

pub fn groups(world: &World, request: &Request) -> Outcome {
    let known = ["auto-scaling-group-id", "auto-scaling-group-name", "tag-key", "tag-value", "tag:"];
    let listing = Listing::parse(world, request, "AutoScalingGroupIds", &known)?;
    check_group_ids(&listing.ids)?;
    if world.groups.switches.unknown_group_fails
        && let Some(id) = listing.ids.iter().find(|id| world.groups.get(Provider::Tencent, id).is_none())
    {
        return Err(no_group(id));
    }
    let groups = listing.groups(world).filter(|group| {
        let tags_allow = |(name, values): &(&str, Vec<&str>)| tags_match(&group.tags_with_template(), name, values);
        listing.names(&group.id)
            && listing.allows("auto-scaling-group-name", &group.name())
            && listing.filters.iter().all(|filter| tags_allow(filter) != Some(false))
    });
    listing.page("AutoScalingGroupSet", groups, |group| render::group(group, group.view(world.now)))
}

pub fn instances(world: &World, request: &Request) -> Outcome {
    let listing = Listing::parse(world, request, "InstanceIds", &["auto-scaling-group-id", "instance-id"])?;
    check_ids(&listing.ids, "ins-", "InvalidParameterValue.InvalidInstanceId")?;
    let nodes = listing
        .groups(world)
        .flat_map(|group| group.view(world.now).nodes.iter().map(move |node| (group, node)))
        .filter(|(_, node)| listing.names(&node.id) && listing.allows("instance-id", &node.id));
    listing.page("AutoScalingInstanceSet", nodes, |(group, node)| render::instance(group, node))
}

pub fn configurations(world: &World, request: &Request) -> Outcome {
    let listing = Listing::parse(world, request, "LaunchConfigurationIds", &["launch-configuration-id"])?;
    let mut configurations = BTreeMap::new();
    for group in listing.groups(world) {
        configurations.entry(render::configuration_id(group)).or_insert(group);
    }
    configurations.retain(|id, _| listing.names(id) && listing.allows("launch-configuration-id", id));
    listing.page("LaunchConfigurationSet", configurations.into_values(), render::configuration)
}

pub fn activities(world: &World, request: &Request) -> Outcome {
    let known = ["auto-scaling-group-id", "activity-id", "activity-status-code", "activity-type"];
    let listing = Listing::parse(world, request, "ActivityIds", &known)?;
    let mut activities: Vec<_> = listing
        .groups(world)
        .flat_map(|group| group.activities.iter().map(move |activity| (group, activity)))
        .filter(|(_, activity)| {
            let id = tencent_id("asa", activity.serial);
            listing.names(&id)
                && listing.allows("activity-id", &id)
                && listing.allows("activity-status-code", activity.status(world.now, render::STATUSES))
                && listing.allows("activity-type", render::activity_type(activity))
        })
        .collect();
    activities.sort_by_key(|(_, activity)| (activity.started, activity.serial));
    let with_details = !world.groups.switches.tencent_hides_failure_details;
    listing.page("ActivitySet", activities.into_iter().rev(), |(group, activity)| {
        render::activity(group, activity, world.now, with_details)
    })
}

pub fn types(request: &Request) -> Outcome {
    let mut configs = Vec::new();
    for zone in Provider::Tencent.zones() {
        configs.extend(instance_types(Provider::Tencent).iter().map(|it| {
            json!({
                "Zone": zone, "InstanceType": it.name, "InstanceFamily": it.name.split('.').next(),
                "CPU": it.cpus, "Memory": it.memory_gib, "GPU": it.gpus, "GpuCount": f64::from(it.gpus), "FPGA": 0,
            })
        }));
    }
    for (name, values) in request.params.filters() {
        let field = match name {
            "instance-type" => "InstanceType",
            "instance-family" => "InstanceFamily",
            "zone" => "Zone",
            _ => return Err(refusal("InvalidFilter", format!("The filter `{name}` is not valid."))),
        };
        let [value] = values[..] else { return Err(too_many("Filters.Values")) };
        configs.retain(|config| config[field] == value);
    }
    Ok(json!({ "InstanceTypeConfigSet": configs }))
}

pub fn zones() -> Value {
    let zones = Provider::Tencent.zones().map(|zone| {
        let id = format!("10000{}", render::zone_number(zone));
        json!({ "Zone": zone, "ZoneName": zone, "ZoneId": id, "ZoneState": "AVAILABLE" })
    });
    json!({ "TotalCount": zones.len(), "ZoneSet": zones })
}

pub fn subnets(request: &Request) -> Value {
    let ids = request.params.list("SubnetIds");
    let subnets: Vec<_> = Provider::Tencent
        .zones()
        .into_iter()
        .filter(|zone| ids.is_empty() || ids.contains(&render::subnet_id(zone).as_str()))
        .map(|zone| json!({ "SubnetId": render::subnet_id(zone), "VpcId": render::VPC_ID, "Zone": zone }))
        .collect();
    json!({ "TotalCount": subnets.len(), "SubnetSet": subnets })
}
