//! `DescribeInstanceStatus`. Every running instance passes its checks.

use std::collections::BTreeMap;

use super::filter::{Filters, values};
use super::instance::{Instance, InstanceState};
use super::network::zone_id;
use super::paging::Page;
use super::{instances, render};
use crate::sim::wire::{Answer, Request};
use crate::sim::world::World;
use crate::sim::xml::Xml;

pub fn describe(world: &mut World, request: &Request) -> Answer {
    let params = &request.params;
    let ids = params.list("InstanceId");
    let page = Page::parse(params, 5..=1000, (!ids.is_empty()).then_some("instanceIdsSet"), &world.ec2)?;
    let filters = Filters::<Instance>::parse(params, |name| {
        Some(match name {
            "availability-zone" => |i| values([&i.spec.zone]),
            "instance-state-name" => |i| values([i.spec.state.name()]),
            "instance-status.status" | "system-status.status" => |i| values([status(i)]),
            "event.code" => |_| Vec::new(),
            _ => return None,
        })
    })?;
    let named: BTreeMap<_, _> = instances::find_all(world, &ids)?.into_iter().map(|it| (it.serial, it)).collect();
    let candidates: Box<dyn Iterator<Item = &Instance>> =
        if ids.is_empty() { Box::new(world.fleet.from(page.start)) } else { Box::new(named.values()) };
    let in_any_state = params.flag("IncludeAllInstances") == Some(true);
    let selected = candidates.filter(|instance| (in_any_state || is_running(instance)) && filters.accept(instance));
    let (instances, token) = page.cut(selected.map(|instance| (instance.serial, instance)));
    Ok(Xml::ec2_reply(request, |xml| {
        xml.items("instanceStatusSet", instances, render_status).optional("nextToken", token);
    }))
}

fn is_running(instance: &Instance) -> bool {
    instance.spec.state == InstanceState::Running
}

fn status(instance: &Instance) -> &'static str {
    if is_running(instance) { "ok" } else { "not-applicable" }
}

fn render_status(xml: &mut Xml, instance: &Instance) {
    let zone = &instance.spec.zone;
    xml.text("instanceId", &instance.id).text("availabilityZone", zone).text("availabilityZoneId", zone_id(zone));
    render::state(xml, "instanceState", instance.spec.state);
    for element in ["systemStatus", "instanceStatus"] {
        xml.nest(element, |xml| {
            xml.text("status", status(instance));
            if is_running(instance) {
                xml.markup("<details><item><name>reachability</name><status>passed</status></item></details>");
            }
        });
    }
}
