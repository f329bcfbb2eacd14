//! The actions on network interfaces. A change is complete by the next call.

use super::devices::{Attachment, Device, Interface};
use super::filter::{Field, Filterable, values};
use super::instance::InstanceState::{Running, Stopped};
use super::lifecycle::require_state;
use super::network::{find_security_groups, find_subnet, zone_id};
use super::{acknowledge, addresses, instances, render, tags};
use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::{World, aws_serial};
use crate::sim::xml::Xml;

pub fn create(world: &mut World, request: &Request) -> Answer {
    let params = &request.params;
    let subnet = params.required("SubnetId")?;
    let (vpc, zone) = find_subnet(subnet)?;
    let security_groups = find_security_groups(&params.list("SecurityGroupId"))?;
    let tags = tags::specified(params, "network-interface")?;
    let chosen = params.get("PrivateIpAddress").map(addresses::parse).transpose()?;
    let secondary_count = addresses::count(params)?.unwrap_or(0);
    let interface = Interface {
        serial: world.fleet.places.new_serial(),
        zone: zone.to_owned(),
        vpc_id: vpc.to_owned(),
        subnet_id: subnet.to_owned(),
        description: params.get("Description").unwrap_or_default().to_owned(),
        security_groups,
        address: chosen.unwrap_or_else(|| addresses::allocate(world)),
        secondary_addresses: (0..secondary_count).map(|_| addresses::allocate(world)).collect(),
        has_ipv6: false,
        source_dest_check: true,
        tags,
        attachment: None,
        attachment_serial: 0,
    };
    world.fleet.store_device(interface.clone());
    Ok(Xml::ec2_reply(request, |xml| {
        xml.nest("networkInterface", |xml| render_interface(xml, world, &interface));
        xml.optional("clientToken", params.get("ClientToken"));
    }))
}

pub fn attach(world: &mut World, request: &Request) -> Answer {
    let params = &request.params;
    let mut interface = named(world, request)?;
    let instance = instances::find(world, params.required("InstanceId")?)?;
    let index = params.number("DeviceIndex", 0..=63, "InvalidParameterValue")?;
    let index = index.ok_or_else(|| Refusal::missing("DeviceIndex"))?;
    if interface.attachment.is_some() {
        return Err(Refusal::new("InvalidNetworkInterface.InUse", format!("Interface: [{}] in use.", interface.id())));
    }
    require_state(&instance, &[Running, Stopped])?;
    if interface.zone != instance.spec.zone {
        let message = "You may not attach a network interface to an instance in another availability zone";
        return Err(Refusal::new("InvalidParameterCombination", message));
    }
    if Interface::of(&instance).iter().any(|other| other.device_index() == Some(index)) {
        let message =
            format!("Instance '{}' already has an interface attached at device index '{index}'.", instance.id);
        return Err(Refusal::new("InvalidParameterValue", message));
    }
    interface.attachment = Some(Attachment::by_write(&instance, index, world.now));
    interface.attachment_serial = world.fleet.places.new_serial();
    world.fleet.places.attachments.insert(interface.attachment_serial, interface.serial);
    world.fleet.store_device(interface.clone());
    Ok(Xml::ec2_reply(request, |xml| {
        xml.optional("attachmentId", interface.attachment_id()).text("networkCardIndex", 0);
    }))
}

pub fn detach(world: &mut World, request: &Request) -> Answer {
    let id = request.params.required("AttachmentId")?;
    let fleet = &mut world.fleet;
    // An attachment from the launch has the serial number of its interface.
    let serial = aws_serial("eni-attach", id).map(|serial| *fleet.places.attachments.get(&serial).unwrap_or(&serial));
    let found = serial.and_then(|serial| fleet.device_by_serial::<Interface>(serial));
    let Some(interface) = found.filter(|interface| interface.attachment_id().as_deref() == Some(id)) else {
        return Err(Refusal::new(
            "InvalidAttachmentID.NotFound",
            format!("Interface attachment '{id}' does not exist"),
        ));
    };
    if interface.is_primary() {
        return Err(Refusal::new(
            "OperationNotPermitted",
            "The network interface at device index 0 cannot be detached.",
        ));
    }
    fleet.places.attachments.remove(&interface.attachment_serial);
    fleet.store_device(Interface { attachment: None, ..interface });
    acknowledge(request)
}

pub fn describe(world: &mut World, request: &Request) -> Answer {
    let (interfaces, token) = world.select_devices(&request.params, "NetworkInterfaceId", field)?;
    Ok(Xml::ec2_reply(request, |xml| {
        xml.items("networkInterfaceSet", &interfaces, |xml, interface| render_interface(xml, world, interface));
        xml.optional("nextToken", token);
    }))
}

pub fn named(world: &World, request: &Request) -> Result<Interface, Refusal> {
    world.fleet.device(request.params.required("NetworkInterfaceId")?)
}

impl Filterable for Interface {
    fn tag_pairs(&self) -> Vec<(&str, &str)> {
        tags::pairs(&self.tags)
    }
}

fn field(name: &str) -> Option<Field<Interface>> {
    Some(match name {
        "network-interface-id" => |it| values([it.id()]),
        "status" => |it| values([it.status()]),
        "vpc-id" => |it| values([&it.vpc_id]),
        "subnet-id" => |it| values([&it.subnet_id]),
        "addresses.private-ip-address" => |it| values(it.addresses()),
        "attachment.instance-id" => |it| values(it.instance_id()),
        "attachment.attachment-id" => |it| values(it.attachment_id()),
        _ => return None,
    })
}

fn render_interface(xml: &mut Xml, world: &World, interface: &Interface) {
    let public_ip = interface.instance_id().and_then(|id| world.fleet.get(id)?.public_ip());
    render::interface(xml, interface, public_ip, true);
    xml.text("availabilityZone", &interface.zone).text("availabilityZoneId", zone_id(&interface.zone));
    xml.text("requesterManaged", false).tag_set(&interface.tags);
}
