//! `RunInstances`, and what it shares with `CreateFleet`: a launch that is put together from layers of parameters.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::devices::{Attachment, Device, Interface, ROOT_DEVICE, Volume};
use super::instance::{InstanceSpec, InstanceState};
use super::network::{find_security_groups, find_subnet, find_zone};
use super::tags::{self, Tags};
use super::{addresses, is_well_formed, launch_templates, render, volumes};
use crate::sim::groups::Provider;
use crate::sim::params::Params;
use crate::sim::types::{InstanceType, instance_type};
use crate::sim::wire::{Answer, Refusal, Request};
use crate::sim::world::{Time, World};
use crate::sim::xml::Xml;

/// Instances in one call.
pub const MAX_LAUNCHED: usize = 10_000;

#[derive(Clone)]
pub struct Launch {
    pub spec: InstanceSpec,
    /// By device name: the volume's settings, and whether it is deleted on termination.
    volumes: BTreeMap<String, (Volume, bool)>,
    volume_tags: Tags,
    interface_tags: Tags,
}

pub fn run_instances(world: &mut World, request: &Request) -> Answer {
    let params = &request.params;
    let count =
        |name, range| params.number(name, range, "InvalidParameterValue")?.ok_or_else(|| Refusal::missing(name));
    let least = count("MinCount", 1..=MAX_LAUNCHED)?;
    let most = count("MaxCount", least..=MAX_LAUNCHED)?;
    let template = params.structure("LaunchTemplate");
    let base = match template.iter().len() {
        0 => Launch::new(),
        _ => launch_templates::find(world, &template)?.launch(),
    };
    let launch = base.with(params)?.complete()?;
    if let Some(refusal) = launch.capacity_error(world) {
        return Err(refusal);
    }
    let ids = launch.start(world, most);
    let instances: Vec<_> = ids.iter().filter_map(|id| world.fleet.get(id)).collect();
    Ok(Xml::ec2_reply(request, |xml| render::reservation(xml, &instances, &world.ec2)))
}

pub fn find_type(name: &str) -> Result<&'static InstanceType, Refusal> {
    instance_type(Provider::Aws, name)
        .ok_or_else(|| Refusal::new("InvalidParameterValue", format!("Invalid value '{name}' for InstanceType.")))
}

impl Launch {
    pub fn new() -> Self {
        let spec = InstanceSpec { state: InstanceState::Pending, image_id: String::new(), ..InstanceSpec::default() };
        Self { spec, volumes: BTreeMap::new(), volume_tags: Tags::new(), interface_tags: Tags::new() }
    }

    /// Applies a template's data, a fleet's override or a request, which all use the same names.
    pub fn with(mut self, layer: &Params) -> Result<Self, Refusal> {
        let spec = &mut self.spec;
        let text = |name| layer.get(name).map(str::to_owned);
        if let Some(id) = text("ImageId") {
            if !is_well_formed(&id, "ami") {
                return Err(Refusal::new("InvalidAMIID.Malformed", format!("Invalid id: \"{id}\"")));
            }
            spec.image_id = id;
        }
        if let Some(name) = layer.get("InstanceType") {
            spec.architecture = find_type(name)?.architecture.to_owned();
            spec.instance_type = name.to_owned();
        }
        spec.key_name = text("KeyName").or(spec.key_name.take());
        spec.client_token = text("ClientToken").or(spec.client_token.take());
        spec.instance_profile = text("IamInstanceProfile.Name").or(spec.instance_profile.take());
        spec.lifecycle = text("InstanceMarketOptions.MarketType").or(spec.lifecycle.take());
        spec.tags.extend(tags::specified(layer, "instance")?);
        self.volume_tags.extend(tags::specified(layer, "volume")?);
        self.interface_tags.extend(tags::specified(layer, "network-interface")?);
        if let Some(zone) = layer.get("Placement.AvailabilityZone").or(layer.get("AvailabilityZone")) {
            spec.zone = find_zone(zone)?.to_owned();
        }
        apply_network(spec, layer)?;
        apply_network(spec, &layer.structure("NetworkInterface.1"))?;
        for mapping in layer.structures("BlockDeviceMapping") {
            let ebs = mapping.structure("Ebs");
            if ebs.iter().len() > 0 {
                let volume = volumes::with_settings(Volume::new(0, "", Time::default()), &ebs, "VolumeSize")?;
                let is_deleted = ebs.flag("DeleteOnTermination").unwrap_or(true);
                self.volumes.insert(mapping.required("DeviceName")?.to_owned(), (volume, is_deleted));
            }
        }
        Ok(self)
    }

    /// Refuses a launch to which no layer gave an image.
    pub fn complete(self) -> Result<Self, Refusal> {
        if self.spec.image_id.is_empty() { Err(Refusal::missing("ImageId")) } else { Ok(self) }
    }

    pub fn capacity_error(&self, world: &World) -> Option<Refusal> {
        let InstanceSpec { instance_type, zone, .. } = &self.spec;
        let is_out = ["*", instance_type, zone].iter().any(|name| world.ec2.out_of_capacity.contains(*name));
        is_out.then(|| {
            let message = format!("We currently do not have sufficient {instance_type} capacity in {zone}.");
            Refusal::new("InsufficientInstanceCapacity", message).status(500)
        })
    }

    /// Launches one reservation, and returns the ids of its instances.
    pub fn start(&self, world: &mut World, count: usize) -> Vec<String> {
        let spec = Arc::new(self.spec.clone());
        let reservation = world.fleet.next_serial();
        let start_one = |_| {
            let id = world.fleet.insert(spec.clone(), reservation, world.now);
            self.equip(world, &id);
            world.fleet.transition(&id, InstanceState::Pending, InstanceState::Running, world.ec2.boot);
            id
        };
        (0..count).map(start_one).collect()
    }

    /// Gives a new instance the devices that differ from the usual ones.
    fn equip(&self, world: &mut World, id: &str) {
        let fleet = &mut world.fleet;
        let Some(instance) = fleet.get(id).cloned() else { return };
        if !self.interface_tags.is_empty() {
            for interface in Interface::of(&instance) {
                fleet.store_device(Interface { tags: self.interface_tags.clone(), ..interface });
            }
        }
        if !self.volume_tags.is_empty() {
            for volume in Volume::of(&instance) {
                fleet.store_device(Volume { tags: self.volume_tags.clone(), ..volume });
            }
        }
        for (name, (settings, delete_on_termination)) in &self.volumes {
            let attachment = Attachment::at_launch(&instance, name.clone());
            let serial = if name == ROOT_DEVICE { instance.serial } else { fleet.places.new_serial() };
            fleet.store_device(Volume {
                serial,
                zone: self.spec.zone.clone(),
                created_at: attachment.at,
                tags: self.volume_tags.clone(),
                attachment: Some(Attachment { delete_on_termination: *delete_on_termination, ..attachment }),
                ..settings.clone()
            });
        }
    }
}

fn apply_network(spec: &mut InstanceSpec, layer: &Params) -> Result<(), Refusal> {
    if let Some(subnet) = layer.get("SubnetId") {
        let (vpc, zone) = find_subnet(subnet)?;
        spec.vpc_id = vpc.to_owned();
        spec.zone = zone.to_owned();
    }
    let groups = layer.list("SecurityGroupId");
    if !groups.is_empty() {
        spec.security_groups = find_security_groups(&groups)?;
    }
    spec.private_ip = layer.get("PrivateIpAddress").map(addresses::parse).transpose()?.or(spec.private_ip);
    spec.public = layer.flag("AssociatePublicIpAddress").unwrap_or(spec.public);
    Ok(())
}
