//! The instances. Lookups by id take constant time, and a page costs only the instances that it passes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::devices::Places;
use super::history::History;
use super::instance::{Instance, InstanceSpec, InstanceState, OwnTags};
use crate::sim::world::{Time, aws_id, later};

#[derive(Default)]
pub struct Fleet {
    now: Time,
    instances: BTreeMap<u64, Instance>,
    serials: HashMap<Arc<str>, u64>,
    next_serial: u64,
    /// When each terminated instance stops being listed.
    lingering: BTreeSet<(Time, String)>,
    /// The states that instances are on their way to, by when they arrive and by serial number.
    transitions: BTreeMap<(Time, u64), InstanceState>,
    arrivals: HashMap<u64, Time>,
    history: History,
    pub(super) places: Places,
}

impl Fleet {
    pub fn advance_to(&mut self, now: Time, read_lag: Duration) {
        self.now = now;
        self.history.advance_to(now, read_lag);
        while self.transitions.first_key_value().is_some_and(|((due, _), _)| *due <= now)
            && let Some(((due, serial), state)) = self.transitions.pop_first()
        {
            self.arrivals.remove(&serial);
            let Some(id) = self.instances.get(&serial).map(|instance| instance.id.clone()) else { continue };
            if state == InstanceState::Terminated {
                self.terminate(&id, due);
            } else {
                self.update_at(&id, due, |spec| spec.state = state);
            }
        }
    }

    pub fn next_serial(&self) -> u64 {
        self.next_serial
    }

    pub fn launch(&mut self, spec: InstanceSpec, now: Time) -> String {
        // A spec that was read from another instance must not bring that one's devices.
        self.insert(Arc::new(InstanceSpec { devices: None, ..spec }), self.next_serial, now)
    }

    pub fn insert(&mut self, spec: Arc<InstanceSpec>, reservation: u64, at: Time) -> String {
        self.history.record(self.next_serial, None, at);
        self.insert_unlagged(spec, reservation, OwnTags::default(), at)
    }

    /// Adds an instance that even lagging reads show at once.
    pub fn insert_unlagged(
        &mut self,
        spec: Arc<InstanceSpec>,
        reservation: u64,
        own_tags: OwnTags,
        at: Time,
    ) -> String {
        let serial = self.next_serial;
        self.next_serial += 1;
        let text = spec.id.clone().unwrap_or_else(|| aws_id("i", serial));
        self.remove(&text);
        let id = Arc::<str>::from(text.as_str());
        self.serials.insert(id.clone(), serial);
        self.instances.insert(serial, Instance { id, serial, reservation, launched_at: at, own_tags, spec });
        text
    }

    pub fn get(&self, id: &str) -> Option<&Instance> {
        self.by_serial(*self.serials.get(id)?)
    }

    pub fn by_serial(&self, serial: u64) -> Option<&Instance> {
        self.instances.get(&serial)
    }

    pub fn from(&self, serial: u64) -> impl Iterator<Item = &Instance> {
        self.instances.range(serial..).map(|(_, instance)| instance)
    }

    /// Like [`Fleet::get`], as a lagging read sees it.
    pub fn shown(&self, id: &str) -> Option<&Instance> {
        let unchanged = self.get(id).filter(|instance| self.history.version(instance.serial).is_none());
        unchanged.or_else(|| self.history.version_of(id))
    }

    /// Like [`Fleet::from`], as a lagging read sees it.
    pub fn shown_from(&self, serial: u64) -> impl Iterator<Item = &Instance> {
        self.history.overlay(serial, self.from(serial))
    }

    pub fn update(&mut self, id: &str, change: impl FnOnce(&mut InstanceSpec)) -> bool {
        self.update_at(id, self.now, change)
    }

    /// `at` is in the past while time catches up.
    pub fn update_at(&mut self, id: &str, at: Time, change: impl FnOnce(&mut InstanceSpec)) -> bool {
        let Some(instance) = self.serials.get(id).and_then(|serial| self.instances.get_mut(serial)) else {
            return false;
        };
        self.history.record(instance.serial, Some(&*instance), at);
        let mut spec = instance.to_spec();
        change(&mut spec);
        // A new state overrules the one that the instance was on its way to.
        if spec.state != instance.spec.state
            && let Some(due) = self.arrivals.remove(&instance.serial)
        {
            self.transitions.remove(&(due, instance.serial));
        }
        if spec.state == InstanceState::Terminated
            && let Some(devices) = &mut spec.devices
        {
            self.places.release(Arc::make_mut(devices));
        }
        instance.own_tags = OwnTags::default();
        instance.spec = Arc::new(spec);
        true
    }

    /// The instance is in the state `via` now, and in `to` after `delay`. One that is already on its way keeps its time.
    pub fn transition(&mut self, id: &str, via: InstanceState, to: InstanceState, delay: Duration) {
        let Some(instance) = self.get(id) else { return };
        let serial = instance.serial;
        if instance.spec.state != via {
            self.update(id, |spec| spec.state = via);
        }
        let due = *self.arrivals.entry(serial).or_insert(later(self.now, delay));
        self.transitions.insert((due, serial), to);
    }

    /// The instance stays listed for an hour. Unknown ids are ignored.
    pub fn terminate(&mut self, id: &str, now: Time) {
        if self.update_at(id, now, |spec| spec.state = InstanceState::Terminated) {
            self.lingering.insert((later(now, Duration::from_hours(1)), id.to_owned()));
        }
    }

    pub fn forget_terminated(&mut self, now: Time) {
        while self.lingering.first().is_some_and(|(until, _)| *until <= now)
            && let Some((until, id)) = self.lingering.pop_first()
        {
            self.remove_at(&id, until);
        }
    }

    pub fn remove(&mut self, id: &str) -> bool {
        self.remove_at(id, self.now)
    }

    fn remove_at(&mut self, id: &str, at: Time) -> bool {
        let Some(instance) = self.serials.remove(id).and_then(|serial| self.instances.remove(&serial)) else {
            return false;
        };
        self.history.record(instance.serial, Some(&instance), at);
        if let Some(devices) = &instance.spec.devices {
            self.places.release(&mut (**devices).clone());
        }
        true
    }
}
