//! EC2: its steering handle and its switches.

mod actions;
mod addresses;
mod client_tokens;
mod create_fleet;
mod devices;
mod estate;
mod filter;
mod fleet;
mod history;
mod images;
mod instance;
mod instances;
mod interfaces;
mod launch;
mod launch_templates;
mod lifecycle;
mod network;
mod paging;
mod render;
mod reservations;
mod seed;
mod shelf;
mod status;
mod tags;
mod templates;
mod unmodelled;
mod volumes;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

pub(super) use self::actions::answer;
pub(super) use self::client_tokens::ClientTokens;
pub(super) use self::fleet::Fleet;
pub use self::images::ImageSpec;
pub use self::instance::{InstanceSpec, InstanceState};
pub(super) use self::launch_templates::LaunchTemplate;
pub(super) use self::network::ZONES;
pub use self::reservations::ReservationSpec;
pub(super) use self::shelf::Shelf;
use super::State;
use super::control::seconds;
use super::wire::{Answer, Request};
use super::xml::Xml;

/// Behaviour of EC2 that is rare or unverified. Everything is off by default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ec2Switches {
    /// `InvalidInstanceID.NotFound` names only the first missing id.
    pub not_found_names_one: bool,
    /// Ids left out of every successful reply.
    pub omit_always: BTreeSet<String>,
    /// Ids left out of the next reply that would hold them.
    pub omit_once: BTreeSet<String>,
    /// Well-formed ids that `InstanceId.N` nevertheless refuses as malformed.
    pub malformed_ids: BTreeSet<String>,
    /// An `instance-id` filter with an unknown value fails the call with `InvalidInstanceID.NotFound`.
    pub id_filter_reports_not_found: bool,
    /// The account's visibility setting lets listings show managed instances without being asked.
    pub managed_instances_visible: bool,
    /// An instance's tags and interfaces come in reverse order. EC2 promises none.
    pub reversed_lists: bool,
    /// Pages that were asked for hold at most this many items. With zero they never end.
    pub short_pages: Option<usize>,
    /// Every page is preceded by an empty one with a token.
    pub empty_pages: bool,
    /// Calls without `MaxResults`, even by id, are answered in pages of this size.
    pub forced_page_size: Option<usize>,
    /// `DescribeInstances` fails if it names an instance of this zone, or none.
    pub impaired_zone: Option<String>,
    /// With an impaired zone, the values of an `instance-id` filter count as named instances.
    pub id_filter_avoids_impaired_zone: bool,
    /// `DescribeInstanceTypes` leaves out unknown names instead of failing.
    pub omit_unknown_instance_types: bool,
    /// `DescribeInstances` shows each later change to an instance this late. Seeded instances show at once.
    #[serde(rename = "read_lag_seconds", deserialize_with = "seconds", serialize_with = "as_seconds")]
    pub read_lag: Duration,
    /// How long an instance is `pending` after a write launches or starts it.
    #[serde(rename = "boot_seconds", deserialize_with = "seconds", serialize_with = "as_seconds")]
    pub boot: Duration,
    /// How long an instance is `stopping` or `shutting-down` after a write.
    #[serde(rename = "stop_seconds", deserialize_with = "seconds", serialize_with = "as_seconds")]
    pub stop: Duration,
    /// Instance types and zones in which `RunInstances` and `CreateFleet` find no capacity; `*` means all.
    pub out_of_capacity: BTreeSet<String>,
}

fn as_seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

/// Steers EC2.
pub struct Ec2<'a>(pub(super) &'a State);

impl Ec2<'_> {
    pub fn configure(&self, change: impl FnOnce(&mut Ec2Switches)) {
        change(&mut self.0.world().ec2);
    }

    /// Adds a varied fleet, the same on every run, and returns its ids.
    ///
    /// Most are running, in reservations of one to four, with the tags `Name` (`node-N`), `team` (`web`, `api`,
    /// `data`, `ml`, `platform`) and `env` (`prod`, `staging`, `dev`). Some are in other states, spot or untagged.
    pub fn seed(&self, count: usize) -> Vec<String> {
        let world = &mut *self.0.world();
        seed::seed(&mut world.fleet, count, world.now)
    }

    /// As [`Self::seed`], with records as large and as varied as those of a company's real fleet.
    pub fn seed_estate(&self, count: usize) -> Vec<String> {
        let world = &mut *self.0.world();
        estate::seed(&mut world.fleet, count, world.now)
    }

    /// Adds an instance and returns its id. An existing instance with the spec's id is replaced.
    pub fn launch(&self, spec: InstanceSpec) -> String {
        let world = &mut *self.0.world();
        world.fleet.launch(spec, world.now)
    }

    pub fn instance(&self, id: &str) -> Option<InstanceSpec> {
        self.0.world().fleet.get(id).map(instance::Instance::to_spec)
    }

    /// Every instance's id, in the order of listings.
    pub fn instance_ids(&self) -> Vec<String> {
        self.0.world().fleet.from(0).map(|instance| instance.id.to_string()).collect()
    }

    pub fn update(&self, id: &str, change: impl FnOnce(&mut InstanceSpec)) {
        assert!(self.0.world().fleet.update(id, change), "the simulator has no instance {id}");
    }

    /// Makes the instance unknown, as EC2 does about an hour after terminating it.
    pub fn remove(&self, id: &str) {
        assert!(self.0.world().fleet.remove(id), "the simulator has no instance {id}");
    }

    pub fn add_reservation(&self, mut spec: ReservationSpec) -> String {
        let reservations = &mut self.0.world().reservations;
        let id = spec.id.get_or_insert_with(|| reservations.next_id("cr")).clone();
        reservations.put(&id, spec);
        id
    }

    pub fn reservation(&self, id: &str) -> Option<ReservationSpec> {
        self.0.world().reservations.get(id).cloned()
    }

    pub fn reservations(&self) -> Vec<ReservationSpec> {
        self.0.world().reservations.iter().map(|(_, (_, spec))| spec.clone()).collect()
    }

    pub fn update_reservation(&self, id: &str, change: impl FnOnce(&mut ReservationSpec)) {
        change(
            self.0.world().reservations.get_mut(id).unwrap_or_else(|| panic!("the simulator has no reservation {id}")),
        );
    }

    pub fn remove_reservation(&self, id: &str) {
        assert!(self.0.world().reservations.remove(id), "the simulator has no reservation {id}");
    }

    pub fn add_image(&self, mut spec: ImageSpec) -> String {
        let images = &mut self.0.world().images;
        let id = spec.id.get_or_insert_with(|| images.next_id("ami")).clone();
        images.put(&id, spec);
        id
    }

    pub fn update_image(&self, id: &str, change: impl FnOnce(&mut ImageSpec)) {
        change(self.0.world().images.get_mut(id).unwrap_or_else(|| panic!("the simulator has no image {id}")));
    }

    pub fn remove_image(&self, id: &str) {
        assert!(self.0.world().images.remove(id), "the simulator has no image {id}");
    }
}

/// Whether `id` is `prefix`, a hyphen and 8 or 17 lower-case hexadecimal digits.
fn is_well_formed(id: &str, prefix: &str) -> bool {
    let digits = id.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('-')).unwrap_or_default();
    matches!(digits.len(), 8 | 17) && digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

/// The reply to a write that has no result.
fn acknowledge(request: &Request) -> Answer {
    Ok(Xml::ec2_reply(request, |xml| {
        xml.text("return", true);
    }))
}
