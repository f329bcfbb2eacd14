//! The secondary private addresses of network interfaces. An address is checked only against its own interface.

use std::net::Ipv4Addr;

use super::devices::Device;
use super::{acknowledge, interfaces};
use crate::sim::params::Params;
use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::World;
use crate::sim::xml::Xml;

/// On one interface, as for the largest instance types.
const MAX_ADDRESSES: usize = 50;

pub fn assign(world: &mut World, request: &Request) -> Answer {
    let mut interface = interfaces::named(world, request)?;
    let mut assigned = listed(&request.params)?;
    match (count(&request.params)?, assigned.is_empty()) {
        (Some(count), true) => assigned.extend((0..count).map(|_| allocate(world))),
        (None, false) => {}
        _ => return Err(Refusal::new("InvalidParameterCombination", "Give either addresses or a count of them.")),
    }
    for address in &assigned {
        if interface.addresses().any(|held| held == *address) {
            return Err(Refusal::new("InvalidParameterValue", format!("The address {address} is already assigned.")));
        }
        interface.secondary_addresses.push(*address);
        if interface.secondary_addresses.len() >= MAX_ADDRESSES {
            return Err(Refusal::new(
                "PrivateIpAddressLimitExceeded",
                "Number of private addresses will exceed limit.",
            ));
        }
    }
    let id = interface.id();
    world.fleet.store_device(interface);
    Ok(Xml::ec2_reply(request, |xml| {
        xml.text("networkInterfaceId", id).items("assignedPrivateIpAddressesSet", assigned, |xml, address| {
            xml.text("privateIpAddress", address);
        });
    }))
}

pub fn unassign(world: &mut World, request: &Request) -> Answer {
    let mut interface = interfaces::named(world, request)?;
    let addresses = listed(&request.params)?;
    if addresses.is_empty() {
        return Err(Refusal::missing("PrivateIpAddress"));
    }
    if !addresses.iter().all(|address| interface.secondary_addresses.contains(address)) {
        let message = format!("Some of the specified addresses are not assigned to interface {}", interface.id());
        return Err(Refusal::new("InvalidParameterValue", message));
    }
    interface.secondary_addresses.retain(|address| !addresses.contains(address));
    world.fleet.store_device(interface);
    acknowledge(request)
}

/// From 10.192.0.0/10, which lies above the addresses that instances are launched with.
pub fn allocate(world: &mut World) -> Ipv4Addr {
    Ipv4Addr::from(0x0ac0_0000 + (world.fleet.places.new_serial() % (1 << 22)) as u32)
}

pub fn count(params: &Params) -> Result<Option<usize>, Refusal> {
    params.number("SecondaryPrivateIpAddressCount", 0..=MAX_ADDRESSES - 1, "InvalidParameterValue")
}

pub fn parse(text: &str) -> Result<Ipv4Addr, Refusal> {
    text.parse().map_err(|_| Refusal::new("InvalidParameterValue", format!("Invalid private address '{text}'")))
}

fn listed(params: &Params) -> Result<Vec<Ipv4Addr>, Refusal> {
    params.list("PrivateIpAddress").into_iter().map(parse).collect()
}
