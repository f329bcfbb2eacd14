//! The actions on volumes. A change is complete by the next call, although its reply says that it is under way.

use chrono::SubsecRound;

use super::devices::{Attachment, Device, ROOT_DEVICE, Volume};
use super::filter::{Field, Filterable, values};
use super::instance::InstanceState::{Running, Stopped};
use super::lifecycle::require_state;
use super::network::{find_zone, zone_id};
use super::{acknowledge, instances, tags};
use crate::sim::params::Params;
use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::World;
use crate::sim::xml::{Xml, timestamp};

const TYPES: [&str; 7] = ["standard", "io1", "io2", "gp2", "gp3", "sc1", "st1"];

pub fn create(world: &mut World, request: &Request) -> Answer {
    let params = &request.params;
    let zone = find_zone(params.get("AvailabilityZoneId").map_or_else(|| params.required("AvailabilityZone"), Ok)?)?;
    params.required("Size")?;
    let mut volume = with_settings(Volume::new(0, zone, world.now.trunc_subsecs(3)), params, "Size")?;
    volume.tags = tags::specified(params, "volume")?;
    volume.serial = world.fleet.places.new_serial();
    world.fleet.store_device(volume.clone());
    Ok(Xml::ec2_reply(request, |xml| render(xml, &volume, "creating")))
}

/// `CreateVolume` and a block device mapping differ only in the name of the size.
pub fn with_settings(volume: Volume, params: &Params, size_parameter: &str) -> Result<Volume, Refusal> {
    let number = |name, range| params.number(name, range, "InvalidParameterValue");
    let volume_type = params.get("VolumeType").unwrap_or(&volume.volume_type).to_owned();
    if !TYPES.contains(&volume_type.as_str()) {
        return Err(Refusal::new("UnknownVolumeType", format!("Unsupported volume type '{volume_type}'.")));
    }
    let is_gp3 = volume_type == "gp3";
    Ok(Volume {
        size_gib: number(size_parameter, 1..=65_536)?.unwrap_or(volume.size_gib),
        iops: number("Iops", 100..=256_000)?.or(is_gp3.then_some(3000)),
        throughput: number("Throughput", 125..=2000)?.or(is_gp3.then_some(125)),
        encrypted: params.flag("Encrypted").unwrap_or(false),
        volume_type,
        ..volume
    })
}

pub fn delete(world: &mut World, request: &Request) -> Answer {
    let volume = named(world, request)?;
    require_detached(&volume)?;
    world.fleet.delete_device(&volume);
    acknowledge(request)
}

pub fn attach(world: &mut World, request: &Request) -> Answer {
    let mut volume = named(world, request)?;
    let instance = instances::find(world, request.params.required("InstanceId")?)?;
    let device = request.params.required("Device")?;
    require_detached(&volume)?;
    require_state(&instance, &[Running, Stopped]).map_err(|error| Refusal::new("IncorrectState", error.message))?;
    if volume.zone != instance.spec.zone {
        let message = format!("The volume '{}' is not in the zone of instance '{}'", volume.id(), instance.id);
        return Err(Refusal::new("InvalidVolume.ZoneMismatch", message));
    }
    if Volume::of(&instance).iter().any(|other| other.device_name() == Some(device)) {
        let message = format!("Invalid value '{device}' for unixDevice. Attachment point {device} is already in use");
        return Err(Refusal::new("InvalidParameterValue", message));
    }
    volume.attachment = Some(Attachment::by_write(&instance, device.to_owned(), world.now));
    world.fleet.store_device(volume.clone());
    Ok(Xml::ec2_reply(request, |xml| render_attachment(xml, &volume, "attaching")))
}

pub fn detach(world: &mut World, request: &Request) -> Answer {
    let volume = named(world, request)?;
    let Some(attachment) = &volume.attachment else {
        return Err(Refusal::new("IncorrectState", format!("Volume '{}' is in the 'available' state.", volume.id())));
    };
    let differs = |name, actual: &str| request.params.get(name).is_some_and(|given| given != actual);
    if differs("InstanceId", &attachment.instance) || differs("Device", &attachment.slot) {
        let message = format!("The volume '{}' is not attached to that instance or device.", volume.id());
        return Err(Refusal::new("InvalidAttachment.NotFound", message));
    }
    if attachment.slot == ROOT_DEVICE && instances::find(world, &attachment.instance)?.spec.state != Stopped {
        return Err(Refusal::new("IncorrectState", format!("Unable to detach root volume '{}'", volume.id())));
    }
    world.fleet.store_device(Volume { attachment: None, ..volume.clone() });
    Ok(Xml::ec2_reply(request, |xml| render_attachment(xml, &volume, "detaching")))
}

pub fn describe(world: &mut World, request: &Request) -> Answer {
    let (volumes, token) = world.select_devices(&request.params, "VolumeId", field)?;
    Ok(Xml::ec2_reply(request, |xml| {
        xml.items("volumeSet", &volumes, |xml, volume| render(xml, volume, volume.status()));
        xml.optional("nextToken", token);
    }))
}

fn named(world: &World, request: &Request) -> Result<Volume, Refusal> {
    world.fleet.device(request.params.required("VolumeId")?)
}

fn require_detached(volume: &Volume) -> Result<(), Refusal> {
    match volume.instance_id() {
        Some(id) => Err(Refusal::new("VolumeInUse", format!("Volume {} is currently attached to {id}", volume.id()))),
        None => Ok(()),
    }
}

impl Filterable for Volume {
    fn tag_pairs(&self) -> Vec<(&str, &str)> {
        tags::pairs(&self.tags)
    }
}

fn field(name: &str) -> Option<Field<Volume>> {
    Some(match name {
        "volume-id" => |volume| values([volume.id()]),
        "status" => |volume| values([volume.status()]),
        "availability-zone" => |volume| values([&volume.zone]),
        "attachment.instance-id" => |volume| values(volume.instance_id()),
        "attachment.device" => |volume| values(volume.device_name()),
        _ => return None,
    })
}

fn render(xml: &mut Xml, volume: &Volume, status: &str) {
    xml.text("volumeId", volume.id()).text("size", volume.size_gib).markup("<snapshotId/>");
    xml.text("availabilityZone", &volume.zone).text("availabilityZoneId", zone_id(&volume.zone));
    xml.text("status", status).text("createTime", timestamp(volume.created_at));
    xml.items("attachmentSet", &volume.attachment, |xml, _| render_attachment(xml, volume, "attached"));
    xml.text("volumeType", &volume.volume_type).optional("iops", volume.iops).optional("throughput", volume.throughput);
    xml.text("encrypted", volume.encrypted).text("multiAttachEnabled", false).tag_set(&volume.tags);
}

fn render_attachment(xml: &mut Xml, volume: &Volume, status: &str) {
    let Some(attachment) = &volume.attachment else { return };
    xml.text("volumeId", volume.id()).text("instanceId", &attachment.instance).text("device", &attachment.slot);
    xml.text("status", status).text("attachTime", timestamp(attachment.at));
    xml.text("deleteOnTermination", attachment.delete_on_termination);
}
