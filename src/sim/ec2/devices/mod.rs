//! Volumes and network interfaces.
//!
//! An attached device is part of its instance, so a lagging read of the instance shows the devices of that time. Those
//! that an instance was launched with follow from its serial number, and take no memory until a write changes one.

mod interface;
mod places;
mod volume;

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::SubsecRound;

pub use self::interface::Interface;
use self::places::Place;
pub use self::places::Places;
pub use self::volume::{ROOT_DEVICE, Volume};
use super::instance::Instance;
use crate::sim::world::{Time, aws_id};

/// All the devices of one instance.
#[derive(Clone, Debug)]
pub struct Devices {
    volumes: Vec<Volume>,
    interfaces: Vec<Interface>,
}

#[derive(Clone, Debug)]
pub struct Attachment<Slot> {
    pub instance: Arc<str>,
    /// A volume's device name, or an interface's device index.
    pub slot: Slot,
    pub at: Time,
    pub delete_on_termination: bool,
}

impl<Slot> Attachment<Slot> {
    pub fn at_launch(instance: &Instance, slot: Slot) -> Self {
        Self { instance: instance.id.clone(), slot, at: instance.launch_time(), delete_on_termination: true }
    }

    pub fn by_write(instance: &Instance, slot: Slot, now: Time) -> Self {
        Self { instance: instance.id.clone(), slot, at: now.trunc_subsecs(0), delete_on_termination: false }
    }
}

pub trait Device: Clone + 'static {
    type Slot;
    const ID_PREFIX: &'static str;
    /// The error codes for a bad id, and what their messages call the device.
    const MALFORMED: &'static str;
    const NOT_FOUND: &'static str;
    const NOUN: &'static str;
    /// Instance `n` is launched with devices whose serial numbers start at `n` times this.
    const PER_INSTANCE: u64;

    fn serial(&self) -> u64;
    fn attachment(&self) -> Option<&Attachment<Self::Slot>>;
    fn detach(&mut self);
    fn at_launch(instance: &Instance) -> Vec<Self>;
    fn among(devices: &Devices) -> &Vec<Self>;
    fn among_mut(devices: &mut Devices) -> &mut Vec<Self>;
    fn places(places: &Places) -> &BTreeMap<u64, Place<Self>>;
    fn places_mut(places: &mut Places) -> &mut BTreeMap<u64, Place<Self>>;

    fn id(&self) -> String {
        aws_id(Self::ID_PREFIX, self.serial())
    }

    fn instance_id(&self) -> Option<&str> {
        self.attachment().map(|attachment| &*attachment.instance)
    }

    fn status(&self) -> &'static str {
        if self.attachment().is_some() { "in-use" } else { "available" }
    }

    /// Those that are attached to `instance`.
    fn of(instance: &Instance) -> Vec<Self> {
        match &instance.spec.devices {
            _ if !instance.is_attached() => Vec::new(),
            Some(devices) => Self::among(devices).clone(),
            None => Self::at_launch(instance),
        }
    }
}
