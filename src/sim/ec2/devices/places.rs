//! Finds, lists and moves devices.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Device, Devices, Interface, Volume};
use crate::sim::ec2::filter::{Field, Filterable, Filters};
use crate::sim::ec2::paging::Page;
use crate::sim::ec2::{Fleet, is_well_formed};
use crate::sim::params::Params;
use crate::sim::wire::Refusal;
use crate::sim::world::{World, aws_serial};

/// The serial numbers of created devices lie above those of the devices that instances are launched with.
const FIRST_CREATED: u64 = 1 << 48;
/// Listings put the devices in [`Places`] after all others, at their serial number plus this.
const FIRST_PLACED: u64 = 1 << 56;

pub enum Place<T> {
    Detached(T),
    /// On the instance with this serial number.
    Attached(u64),
}

/// Where the devices are that writes have created or moved, by serial number.
#[derive(Default)]
pub struct Places {
    pub(super) volumes: BTreeMap<u64, Place<Volume>>,
    pub(super) interfaces: BTreeMap<u64, Place<Interface>>,
    /// The interface of each attachment that a write made.
    pub attachments: BTreeMap<u64, u64>,
    created: u64,
}

impl Places {
    pub fn new_serial(&mut self) -> u64 {
        self.created += 1;
        FIRST_CREATED + self.created
    }

    /// Takes out and detaches the devices that outlive their instance.
    pub fn release(&mut self, devices: &mut Devices) {
        self.release_kind::<Volume>(devices);
        self.release_kind::<Interface>(devices);
    }

    fn release_kind<T: Device>(&mut self, devices: &mut Devices) {
        let survives = |device: &mut T| device.attachment().is_some_and(|it| !it.delete_on_termination);
        for mut device in T::among_mut(devices).extract_if(.., survives) {
            device.detach();
            T::places_mut(self).insert(device.serial(), Place::Detached(device));
        }
    }
}

impl Fleet {
    /// A copy of the device; [`Fleet::store_device`] takes it back.
    pub fn device<T: Device>(&self, id: &str) -> Result<T, Refusal> {
        if !is_well_formed(id, T::ID_PREFIX) {
            return Err(Refusal::new(T::MALFORMED, format!("Invalid id: \"{id}\"")));
        }
        let found = aws_serial(T::ID_PREFIX, id).and_then(|serial| self.device_by_serial(serial));
        found.ok_or_else(|| Refusal::new(T::NOT_FOUND, format!("The {} '{id}' does not exist", T::NOUN)))
    }

    pub fn device_by_serial<T: Device>(&self, serial: u64) -> Option<T> {
        let host = match T::places(&self.places).get(&serial) {
            Some(Place::Detached(device)) => return Some(device.clone()),
            Some(Place::Attached(host)) => *host,
            None => serial / T::PER_INSTANCE,
        };
        T::of(self.by_serial(host)?).into_iter().find(|device| device.serial() == serial)
    }

    /// Adds or replaces a device, and moves it to where its attachment says.
    pub fn store_device<T: Device>(&mut self, device: T) {
        let serial = device.serial();
        if let Some(old) = self.device_by_serial::<T>(serial)
            && let Some(former) = old.instance_id().filter(|former| device.instance_id() != Some(*former))
        {
            self.update_devices(former, |devices: &mut Vec<T>| devices.retain(|other| other.serial() != serial));
        }
        let Some(host) = device.instance_id().and_then(|id| self.get(id)).cloned() else {
            T::places_mut(&mut self.places).insert(serial, Place::Detached(device));
            return;
        };
        if host.serial == serial / T::PER_INSTANCE {
            T::places_mut(&mut self.places).remove(&serial);
        } else {
            T::places_mut(&mut self.places).insert(serial, Place::Attached(host.serial));
        }
        self.update_devices(&host.id, |devices: &mut Vec<T>| {
            match devices.iter().position(|other| other.serial() == serial) {
                Some(index) => devices[index] = device,
                None => devices.push(device),
            }
        });
    }

    /// The device must be detached.
    pub fn delete_device<T: Device>(&mut self, device: &T) {
        T::places_mut(&mut self.places).remove(&device.serial());
    }

    fn update_devices<T: Device>(&mut self, instance_id: &str, change: impl FnOnce(&mut Vec<T>)) {
        let Some(instance) = self.get(instance_id) else { return };
        let mut devices = Devices { volumes: Volume::of(instance), interfaces: Interface::of(instance) };
        change(T::among_mut(&mut devices));
        self.update(instance_id, |spec| spec.devices = Some(Arc::new(devices)));
    }

    /// Each device with its position, starting at or shortly before `start`.
    fn devices_from<T: Device>(&self, start: u64) -> impl Iterator<Item = (u64, T)> {
        let places = T::places(&self.places);
        let unmoved = self.from(start / T::PER_INSTANCE).flat_map(move |instance| {
            let mut devices = T::of(instance);
            devices.retain(|device| !places.contains_key(&device.serial()));
            devices.sort_by_key(T::serial);
            devices.into_iter().map(|device| (device.serial(), device))
        });
        let placed = places.range(start.saturating_sub(FIRST_PLACED)..);
        unmoved.chain(placed.filter_map(|(serial, _)| Some((FIRST_PLACED + serial, self.device_by_serial(*serial)?))))
    }
}

impl World {
    /// The page of devices that a read asks for, and the token for the next.
    pub(in crate::sim::ec2) fn select_devices<T: Device + Filterable>(
        &self,
        params: &Params,
        id_parameter: &str,
        field: fn(&str) -> Option<Field<T>>,
    ) -> Result<(Vec<T>, Option<String>), Refusal> {
        let ids = params.list(id_parameter);
        let page = Page::parse(params, 5..=1000, (!ids.is_empty()).then_some(id_parameter), &self.ec2)?;
        let filters = Filters::parse(params, field)?;
        let wanted = |(_, device): &(u64, T)| filters.accept(device);
        if ids.is_empty() {
            return Ok(page.cut(self.fleet.devices_from::<T>(page.start).filter(wanted)));
        }
        let named = ids.iter().map(|id| self.fleet.device::<T>(id).map(|device| (device.serial(), device)));
        Ok(page.cut(named.collect::<Result<BTreeMap<_, _>, _>>()?.into_iter().filter(wanted)))
    }
}
