//! `DescribeInstances` and `DescribeTags`.

use std::collections::{BTreeMap, HashSet};

use super::devices::{Device, Interface, Volume};
use super::filter::{Field, Filterable, Filters, is_literal, values};
use super::instance::{Instance, private_dns_name, public_dns_name};
use super::network::zone_id;
use super::paging::Page;
use super::{is_well_formed, render};
use crate::sim::AWS_ACCOUNT;
use crate::sim::wire::{Answer, Refusal, Request, Service};
use crate::sim::world::{World, aws_id};
use crate::sim::xml::{Xml, timestamp};

const MAX_IDS: usize = 1000;

pub fn describe(world: &mut World, request: &Request) -> Answer {
    let params = &request.params;
    let ids = params.list("InstanceId");
    let page = Page::parse(params, 5..=1000, (!ids.is_empty()).then_some("instancesSet"), &world.ec2)?;
    let filters = Filters::parse(params, field)?;
    let filtered_ids = params
        .filters()
        .into_iter()
        .find(|(name, values)| *name == "instance-id" && values.iter().all(|value| is_literal(value)))
        .map(|(_, values)| values)
        .unwrap_or_default();
    let named = if ids.is_empty() { &filtered_ids } else { &ids };
    check_ids(world, &ids)?;
    check_zone(world, if world.ec2.id_filter_avoids_impaired_zone { named } else { &ids })?;
    let is_shown = |id: &str| world.fleet.shown(id).is_some_and(|instance| instance.is_visible(world.now));
    check_existence(world, if world.ec2.id_filter_reports_not_found { named } else { &ids }, is_shown)?;

    let candidates: Box<dyn Iterator<Item = &Instance>> = if named.is_empty() {
        Box::new(world.fleet.shown_from(page.start))
    } else {
        let found = named.iter().filter_map(|id| world.fleet.shown(id));
        Box::new(found.map(|instance| (instance.serial, instance)).collect::<BTreeMap<_, _>>().into_values())
    };
    // Only `InstanceId.N` gets past the hiding of managed instances; an `instance-id` filter is a listing.
    let hides_managed = !world.ec2.managed_instances_visible;
    let shows_hidden = !ids.is_empty() || params.get("IncludeManagedResources") == Some("true");
    let selected = candidates
        .filter(|instance| shows_hidden || !hides_managed || instance.spec.managed_by.is_none())
        .filter(|instance| instance.is_visible(world.now) && filters.accept(instance));
    let (mut instances, token) = page.cut(selected.map(|instance| (instance.serial, instance)));
    instances.retain(|instance| !world.ec2.omit_once.remove(&*instance.id));
    instances.retain(|instance| !world.ec2.omit_always.contains(&*instance.id));
    Ok(Xml::ec2_reply(request, |xml| {
        let reservations = instances.chunk_by(|a, b| a.reservation == b.reservation);
        xml.items("reservationSet", reservations, |xml, members| render::reservation(xml, members, &world.ec2));
        xml.optional("nextToken", token);
    }))
}

/// The instances as they truly are, whatever reads show. One unknown id fails them all.
pub fn find_all(world: &World, ids: &[&str]) -> Result<Vec<Instance>, Refusal> {
    check_ids(world, ids)?;
    check_existence(world, ids, |id| world.fleet.get(id).is_some())?;
    let mut seen = HashSet::new();
    Ok(ids.iter().filter(|id| seen.insert(**id)).filter_map(|id| world.fleet.get(id).cloned()).collect())
}

pub fn find(world: &World, id: &str) -> Result<Instance, Refusal> {
    Ok(find_all(world, &[id])?.remove(0))
}

fn check_ids(world: &World, ids: &[&str]) -> Result<(), Refusal> {
    if ids.len() > MAX_IDS {
        return Err(Refusal::new("InvalidParameterValue", format!("At most {MAX_IDS} instance IDs may be specified.")));
    }
    match ids.iter().find(|id| !is_well_formed(id, "i") || world.ec2.malformed_ids.contains(**id)) {
        Some(id) => Err(Refusal::new("InvalidInstanceID.Malformed", format!("Invalid id: \"{id}\""))),
        None => Ok(()),
    }
}

fn check_zone(world: &World, ids: &[&str]) -> Result<(), Refusal> {
    let Some(zone) = &world.ec2.impaired_zone else { return Ok(()) };
    let is_impaired = |id: &&str| world.fleet.get(id).is_some_and(|instance| instance.spec.zone == *zone);
    if ids.is_empty() || ids.iter().any(is_impaired) { Err(Service::Ec2.unavailable()) } else { Ok(()) }
}

fn check_existence(world: &World, ids: &[&str], exists: impl Fn(&str) -> bool) -> Result<(), Refusal> {
    let mut seen = HashSet::new();
    let missing: Vec<&str> = ids.iter().copied().filter(|id| !exists(id) && seen.insert(*id)).collect();
    let message = match missing[..] {
        [] => return Ok(()),
        [_, _, ..] if !world.ec2.not_found_names_one => {
            format!("The instance IDs '{}' do not exist", missing.join(", "))
        }
        [first, ..] => format!("The instance ID '{first}' does not exist"),
    };
    Err(Refusal::new("InvalidInstanceID.NotFound", message))
}

impl Filterable for Instance {
    fn tag_pairs(&self) -> Vec<(&str, &str)> {
        self.tags().collect()
    }
}

fn field(name: &str) -> Option<Field<Instance>> {
    Some(match name {
        "instance-id" => |i| values([&i.id]),
        "instance-state-name" => |i| values([i.spec.state.name()]),
        "instance-state-code" => |i| values([i.spec.state as u8]),
        "instance-type" => |i| values([&i.spec.instance_type]),
        "instance-lifecycle" => |i| values(&i.spec.lifecycle),
        "availability-zone" => |i| values([&i.spec.zone]),
        "availability-zone-id" => |i| values([zone_id(&i.spec.zone)]),
        "vpc-id" | "network-interface.vpc-id" => |i| values(i.vpc_id()),
        "subnet-id" | "network-interface.subnet-id" => |i| values(i.subnet_id()),
        "image-id" => |i| values([&i.spec.image_id]),
        "architecture" => |i| values([&i.spec.architecture]),
        "private-ip-address" => |i| values(i.private_ip()),
        "private-dns-name" => |i| values(i.private_ip().map(private_dns_name)),
        "ip-address" | "network-interface.association.public-ip" => |i| values(i.public_ip()),
        "dns-name" => |i| values(i.public_ip().map(public_dns_name)),
        "instance.group-id" | "network-interface.group-id" => |i| values(i.security_groups().iter().map(|g| &g.0)),
        "instance.group-name" | "network-interface.group-name" => |i| values(i.security_groups().iter().map(|g| &g.1)),
        "network-interface.network-interface-id" => |i| values(Interface::of(i).iter().map(Device::id)),
        "network-interface.attachment.attachment-id" => {
            |i| values(Interface::of(i).iter().filter_map(Interface::attachment_id))
        }
        "network-interface.addresses.private-ip-address" | "network-interface.private-ip-address" => {
            |i| values(Interface::of(i).iter().flat_map(Interface::addresses))
        }
        "network-interface.private-dns-name" => {
            |i| values(Interface::of(i).iter().map(|it| private_dns_name(it.address)))
        }
        "capacity-reservation-id" => |i| values(&i.spec.capacity_reservation_id),
        "reservation-id" => |i| values([aws_id("r", i.reservation)]),
        "owner-id" => |_| values([AWS_ACCOUNT]),
        "requester-id" => |i| values(&i.spec.requester_id),
        "key-name" => |i| values(&i.spec.key_name),
        "tenancy" => |i| values([&i.spec.tenancy]),
        "launch-time" => |i| values([timestamp(i.launch_time())]),
        "iam-instance-profile.arn" => |i| values(i.profile_arn()),
        "block-device-mapping.volume-id" => |i| values(Volume::of(i).iter().map(Device::id)),
        "state-reason-code" => |i| values(i.state_reason()),
        "root-device-type" => |_| values(["ebs"]),
        "virtualization-type" => |_| values(["hvm"]),
        "monitoring-state" => |_| values(["disabled"]),
        "platform-details" => |_| values(["Linux/UNIX"]),
        "platform" => |_| Vec::new(),
        _ => return None,
    })
}

struct Tag<'a> {
    resource: &'a str,
    key: &'a str,
    value: &'a str,
}

impl Filterable for Tag<'_> {
    fn tag_pairs(&self) -> Vec<(&str, &str)> {
        vec![(self.key, self.value)]
    }
}

/// Lists the tags of instances only.
pub fn describe_tags(world: &mut World, request: &Request) -> Answer {
    // A position is the instance's serial number, then the tag's index in these low bits.
    const INDEX_BITS: u32 = 16;
    let page = Page::parse(&request.params, 5..=1000, None, &world.ec2)?;
    let filters = Filters::<Tag>::parse(&request.params, |name| {
        Some(match name {
            "resource-id" => |tag| values([tag.resource]),
            "resource-type" => |_| values(["instance"]),
            "key" => |tag| values([tag.key]),
            "value" => |tag| values([tag.value]),
            _ => return None,
        })
    })?;
    let instances = world.fleet.from(page.start >> INDEX_BITS).filter(|instance| instance.is_visible(world.now));
    let tags = instances.flat_map(|instance| {
        let tags = instance.tags().map(|(key, value)| Tag { resource: &instance.id, key, value });
        (instance.serial << INDEX_BITS..).zip(tags)
    });
    let (tags, token) = page.cut(tags.filter(|(_, tag)| filters.accept(tag)));
    Ok(Xml::ec2_reply(request, |xml| {
        xml.items("tagSet", tags, |xml, tag| {
            xml.text("resourceId", tag.resource).text("resourceType", "instance");
            xml.text("key", tag.key).text("value", tag.value);
        });
        xml.optional("nextToken", token);
    }))
}
