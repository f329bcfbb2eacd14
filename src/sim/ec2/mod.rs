//! EC2: its steering handle, its switches and the dispatch of its actions.

mod filter;
mod fleet;
mod images;
mod instances;
mod network;
mod paging;
mod render;
mod reservations;
mod seed;
mod shelf;
mod templates;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub(super) use self::fleet::Fleet;
pub use self::fleet::{InstanceSpec, InstanceState};
pub use self::images::ImageSpec;
pub(super) use self::network::ZONES;
pub use self::reservations::ReservationSpec;
pub(super) use self::shelf::Shelf;
use super::State;
use super::wire::{Answer, Refusal, Request};
use super::world::World;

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

    /// Adds an instance and returns its id. An existing instance with the spec's id is replaced.
    pub fn launch(&self, spec: InstanceSpec) -> String {
        let world = &mut *self.0.world();
        world.fleet.launch(spec, world.now)
    }

    pub fn instance(&self, id: &str) -> Option<InstanceSpec> {
        self.0.world().fleet.get(id).map(fleet::Instance::to_spec)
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

pub(super) fn answer(world: &mut World, request: &Request) -> Answer {
    let describe = match request.action.as_str() {
        "DescribeInstances" => instances::describe,
        "DescribeCapacityReservations" => reservations::describe,
        "DescribeImages" => images::describe,
        "DescribeInstanceTypes" => templates::describe_types,
        "DescribeLaunchTemplateVersions" => templates::describe_versions,
        "DescribeTags" => instances::describe_tags,
        "DescribeAvailabilityZones" => network::describe_zones,
        "DescribeRegions" => network::describe_regions,
        "DescribeSubnets" => network::describe_subnets,
        "DescribeVpcs" => network::describe_vpcs,
        "DescribeSecurityGroups" => network::describe_security_groups,
        action => return Err(Refusal::unknown_action(action)),
    };
    if request.params.get("DryRun").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        let message = "Request would have succeeded, but DryRun flag is set.";
        return Err(Refusal::new("DryRunOperation", message).status(412));
    }
    describe(world, request)
}

/// Whether `id` is `prefix`, a hyphen and 8 or 17 lower-case hexadecimal digits.
fn is_well_formed(id: &str, prefix: &str) -> bool {
    let digits = id.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('-')).unwrap_or_default();
    matches!(digits.len(), 8 | 17) && digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}
