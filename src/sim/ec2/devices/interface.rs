//! A network interface.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::{Attachment, Device, Devices, Place, Places};
use crate::sim::ec2::instance::Instance;
use crate::sim::ec2::tags::Tags;
use crate::sim::world::{aws_id, scramble};

#[derive(Clone, Debug)]
pub struct Interface {
    pub serial: u64,
    pub zone: String,
    pub vpc_id: String,
    pub subnet_id: String,
    pub description: String,
    pub security_groups: Vec<(String, String)>,
    pub address: Ipv4Addr,
    pub secondary_addresses: Vec<Ipv4Addr>,
    pub has_ipv6: bool,
    pub source_dest_check: bool,
    pub tags: Tags,
    pub attachment: Option<Attachment<usize>>,
    /// Gives the id of the attachment, which is new each time.
    pub attachment_serial: u64,
}

impl Interface {
    /// The primary address first.
    pub fn addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        [self.address].into_iter().chain(self.secondary_addresses.iter().copied())
    }

    /// From the range that is set aside for documentation.
    pub fn ipv6_address(&self) -> Option<Ipv6Addr> {
        self.has_ipv6.then(|| Ipv6Addr::from(0x2001_0db8 << 96 | u128::from(scramble(self.serial))))
    }

    pub fn attachment_id(&self) -> Option<String> {
        self.attachment.as_ref().map(|_| aws_id("eni-attach", self.attachment_serial))
    }

    pub fn device_index(&self) -> Option<usize> {
        self.attachment.as_ref().map(|attachment| attachment.slot)
    }

    pub fn is_primary(&self) -> bool {
        self.device_index() == Some(0)
    }
}

impl Device for Interface {
    type Slot = usize;
    const ID_PREFIX: &'static str = "eni";
    const MALFORMED: &'static str = "InvalidNetworkInterfaceId.Malformed";
    const NOT_FOUND: &'static str = "InvalidNetworkInterfaceID.NotFound";
    const NOUN: &'static str = "networkInterface ID";
    const PER_INSTANCE: u64 = 2;

    fn serial(&self) -> u64 {
        self.serial
    }

    fn attachment(&self) -> Option<&Attachment<usize>> {
        self.attachment.as_ref()
    }

    fn detach(&mut self) {
        self.attachment = None;
    }

    fn at_launch(instance: &Instance) -> Vec<Self> {
        let spec = &instance.spec;
        let interface = |index: u32| {
            let serial = instance.serial * Self::PER_INSTANCE + u64::from(index);
            Self {
                serial,
                zone: spec.zone.clone(),
                vpc_id: spec.vpc_id.clone(),
                subnet_id: instance.subnet_id().unwrap_or_default(),
                description: String::new(),
                security_groups: spec.security_groups.clone(),
                address: instance.launch_address(index),
                secondary_addresses: instance.launch_secondary_addresses(index),
                has_ipv6: spec.equipment.has_ipv6,
                source_dest_check: true,
                tags: Tags::new(),
                attachment: Some(Attachment::at_launch(instance, index as usize)),
                attachment_serial: serial,
            }
        };
        (0..=u32::from(spec.second_interface)).map(interface).collect()
    }

    fn among(devices: &Devices) -> &Vec<Self> {
        &devices.interfaces
    }

    fn among_mut(devices: &mut Devices) -> &mut Vec<Self> {
        &mut devices.interfaces
    }

    fn places(places: &Places) -> &BTreeMap<u64, Place<Self>> {
        &places.interfaces
    }

    fn places_mut(places: &mut Places) -> &mut BTreeMap<u64, Place<Self>> {
        &mut places.interfaces
    }
}
