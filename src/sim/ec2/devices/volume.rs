//! An EBS volume.

use std::collections::BTreeMap;

use super::{Attachment, Device, Devices, Place, Places};
use crate::sim::ec2::instance::Instance;
use crate::sim::ec2::tags::Tags;
use crate::sim::world::Time;

pub const ROOT_DEVICE: &str = "/dev/xvda";

#[derive(Clone, Debug)]
pub struct Volume {
    pub serial: u64,
    pub zone: String,
    pub size_gib: usize,
    pub volume_type: String,
    pub iops: Option<usize>,
    pub throughput: Option<usize>,
    pub encrypted: bool,
    pub created_at: Time,
    pub tags: Tags,
    pub attachment: Option<Attachment<String>>,
}

impl Volume {
    pub fn new(serial: u64, zone: &str, created_at: Time) -> Self {
        Self {
            serial,
            zone: zone.to_owned(),
            size_gib: 8,
            volume_type: "gp2".to_owned(),
            iops: None,
            throughput: None,
            encrypted: false,
            created_at,
            tags: Tags::new(),
            attachment: None,
        }
    }

    pub fn device_name(&self) -> Option<&str> {
        self.attachment.as_ref().map(|attachment| attachment.slot.as_str())
    }
}

impl Device for Volume {
    type Slot = String;
    const ID_PREFIX: &'static str = "vol";
    const MALFORMED: &'static str = "InvalidVolumeID.Malformed";
    const NOT_FOUND: &'static str = "InvalidVolume.NotFound";
    const NOUN: &'static str = "volume";
    const PER_INSTANCE: u64 = 4;

    fn serial(&self) -> u64 {
        self.serial
    }

    fn attachment(&self) -> Option<&Attachment<String>> {
        self.attachment.as_ref()
    }

    fn detach(&mut self) {
        self.attachment = None;
    }

    fn at_launch(instance: &Instance) -> Vec<Self> {
        let volume = |(index, device): (u64, &str)| Self {
            attachment: Some(Attachment::at_launch(instance, device.to_owned())),
            ..Self::new(instance.serial * Self::PER_INSTANCE + index, &instance.spec.zone, instance.launch_time())
        };
        let devices = [ROOT_DEVICE, "/dev/xvdb", "/dev/xvdc", "/dev/xvdd"];
        (0..=instance.spec.equipment.data_volumes).zip(devices).map(volume).collect()
    }

    fn among(devices: &Devices) -> &Vec<Self> {
        &devices.volumes
    }

    fn among_mut(devices: &mut Devices) -> &mut Vec<Self> {
        &mut devices.volumes
    }

    fn places(places: &Places) -> &BTreeMap<u64, Place<Self>> {
        &places.volumes
    }

    fn places_mut(places: &mut Places) -> &mut BTreeMap<u64, Place<Self>> {
        &mut places.volumes
    }
}
