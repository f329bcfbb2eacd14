//! Node groups: one model and one steering handle for all three providers.

mod group;
mod records;
mod spec;
mod writes;

use std::collections::BTreeMap;

pub(super) use self::group::Group;
pub use self::records::Node;
pub(super) use self::records::{Activity, ActivityKind, View};
pub use self::spec::{
    GroupSpec, GroupSwitches, LaunchSource, Launches, NodeState, Provider, Removal, RemovalCause, RepeatedRemoval,
    Write,
};
pub(super) use self::writes::{Objection, Removing, Writer};
use super::State;
use super::ec2::Fleet;
use super::wire::Request;
use super::world::{Time, World};

/// Steers node groups, as somebody other than the client under test. It always sees the truth, never a lagging read.
///
/// ```no_run
/// # use fleetgate::sim::{GroupSpec, Launches, Provider, Sim};
/// # fn example(sim: &Sim) {
/// let id = sim.groups().create(Provider::Oci, GroupSpec::sized(2).bounds(1, 10));
/// sim.groups().set_launches(&id, Launches::Fail("no capacity".into()));
/// sim.groups().set_desired(&id, 3);
/// assert_eq!((sim.groups().desired(&id), sim.groups().members(&id).len()), (3, 2));
/// # }
/// ```
pub struct Groups<'a>(pub(super) &'a State);

impl Groups<'_> {
    pub fn configure(&self, change: impl FnOnce(&mut GroupSwitches)) {
        change(&mut self.0.world().groups.switches);
    }

    /// Adds a group whose first nodes are already running, and returns its id. On AWS the nodes are EC2 instances
    /// too, and a group of the same name is replaced.
    pub fn create(&self, provider: Provider, spec: GroupSpec) -> String {
        let World { groups, fleet, now, .. } = &mut *self.0.world();
        groups.created += 1;
        let group = Group::new(provider, groups.created, spec, *now, fleet);
        let id = group.id.clone();
        groups.by_id.insert(id.clone(), group);
        id
    }

    /// The group vanishes at once, and its nodes are terminated.
    pub fn delete(&self, id: &str) {
        self.with(id, |group, now, fleet| group.live.nodes.iter().for_each(|node| fleet.terminate(&node.id, now)));
        self.0.world().groups.by_id.remove(id);
    }

    pub fn ids(&self, provider: Provider) -> Vec<String> {
        self.0.world().groups.of(provider).map(|group| group.id.clone()).collect()
    }

    /// Changes anything about a group, such as its tags, delays or lag.
    pub fn update(&self, id: &str, change: impl FnOnce(&mut GroupSpec)) {
        self.change(id, |group, _, _| change(&mut group.spec));
    }

    /// Ignores the bounds. Below the nodes that exist, the oldest are terminated.
    pub fn set_desired(&self, id: &str, desired: u32) {
        self.update(id, |spec| spec.desired = desired);
    }

    /// Also decides the fate of capacity that is already waiting.
    pub fn set_launches(&self, id: &str, launches: Launches) {
        self.update(id, |spec| spec.launches = launches);
    }

    /// Up to `count` of the nodes still owed arrive now, running. Returns their ids.
    pub fn deliver(&self, id: &str, count: u32) -> Vec<String> {
        self.change(id, |group, now, fleet| group.launch(count.min(group.shortfall()), NodeState::Running, now, fleet))
    }

    /// A running node with this id joins, and the size rises to match.
    pub fn attach(&self, id: &str, instance: &str) {
        self.change(id, |group, now, _| group.attach(instance, now));
    }

    /// The node starts to leave and the size stays, as when an instance dies.
    pub fn terminate(&self, id: &str, node: &str) {
        self.change(id, |group, now, fleet| group.dismiss(position(group, node), RemovalCause::Outside, now, fleet));
    }

    /// For setting a node's `state`, `protected` or `wire_state`.
    pub fn update_node(&self, id: &str, node: &str, change: impl FnOnce(&mut Node)) {
        self.change(id, |group, _, _| {
            let index = position(group, node);
            change(&mut group.live.nodes[index]);
        });
    }

    /// Until [`Groups::thaw_reads`], reads show the size and nodes as they are now. Writes still apply.
    pub fn freeze_reads(&self, id: &str) {
        self.with(id, |group, _, _| group.frozen = Some(group.live.clone()));
    }

    pub fn thaw_reads(&self, id: &str) {
        self.with(id, |group, _, _| group.frozen = None);
    }

    pub fn desired(&self, id: &str) -> u32 {
        self.with(id, |group, _, _| group.spec.desired)
    }

    /// The ids of the nodes that are running or being created, oldest first.
    pub fn members(&self, id: &str) -> Vec<String> {
        self.nodes(id).into_iter().filter(Node::is_active).map(|node| node.id).collect()
    }

    /// Every listed node, including those that are leaving or stopped.
    pub fn nodes(&self, id: &str) -> Vec<Node> {
        self.with(id, |group, _, _| group.live.nodes.clone())
    }

    /// The last 100,000 writes that clients made and that took effect, oldest first.
    pub fn writes(&self, id: &str) -> Vec<Write> {
        self.with(id, |group, _, _| group.writes.iter().cloned().collect())
    }

    /// The last 100,000 nodes that began to leave, and why, oldest first.
    pub fn removals(&self, id: &str) -> Vec<Removal> {
        self.with(id, |group, _, _| group.removals.iter().cloned().collect())
    }

    fn change<T>(&self, id: &str, change: impl FnOnce(&mut Group, Time, &mut Fleet) -> T) -> T {
        self.with(id, |group, now, fleet| {
            let result = change(group, now, fleet);
            group.gave_up = false;
            group.settle(now, fleet);
            result
        })
    }

    fn with<T>(&self, id: &str, visit: impl FnOnce(&mut Group, Time, &mut Fleet) -> T) -> T {
        let World { groups, fleet, now, .. } = &mut *self.0.world();
        let group = groups.by_id.get_mut(id).unwrap_or_else(|| panic!("the simulator has no group {id}"));
        visit(group, *now, fleet)
    }
}

fn position(group: &Group, node: &str) -> usize {
    let index = group.live.nodes.iter().position(|candidate| candidate.id == node);
    index.unwrap_or_else(|| panic!("group {} has no node {node}", group.id))
}

#[derive(Default)]
pub(super) struct Registry {
    pub by_id: BTreeMap<String, Group>,
    pub switches: GroupSwitches,
    created: u64,
}

impl Registry {
    pub fn advance_to(&mut self, now: Time, fleet: &mut Fleet) {
        self.by_id.values_mut().for_each(|group| group.advance_to(now, fleet));
    }

    /// EC2 was told to terminate this instance, so its group replaces it.
    pub fn lose_instance(&mut self, id: &str, now: Time, fleet: &mut Fleet) {
        for group in self.by_id.values_mut().filter(|group| group.provider == Provider::Aws) {
            if let Some(index) = group.live.nodes.iter().position(|node| node.id == id && node.is_active()) {
                group.dismiss(index, RemovalCause::Outside, now, fleet);
                group.settle(now, fleet);
            }
        }
    }

    pub fn of(&self, provider: Provider) -> impl Iterator<Item = &Group> {
        self.by_id.values().filter(move |group| group.provider == provider)
    }

    pub fn get(&self, provider: Provider, id: &str) -> Option<&Group> {
        self.by_id.get(id).filter(|group| group.provider == provider)
    }

    /// Whether every page of Auto Scaling and OCI is empty, and names another.
    pub fn pages_never_end(&self) -> bool {
        self.switches.short_pages == Some(0)
    }

    /// How many items a page holds when `asked` are wanted.
    pub fn page_size(&self, asked: usize) -> usize {
        self.switches.short_pages.map_or(asked, |short| short.clamp(1, asked.max(1)))
    }
}

impl World {
    pub(super) fn writer<'a>(&'a mut self, provider: Provider, id: &str, request: &'a Request) -> Option<Writer<'a>> {
        let Self { groups: Registry { by_id, switches, .. }, fleet, now, .. } = self;
        let group = by_id.get_mut(id).filter(|group| group.provider == provider)?;
        Some(Writer { group, switches, fleet, now: *now, request_id: &request.id })
    }
}

/// The tag filters that AWS and Tencent share. `None` for any other name.
pub(super) fn tags_match(tags: &BTreeMap<String, String>, filter: &str, values: &[&str]) -> Option<bool> {
    let wanted = |text: &String| values.contains(&text.as_str());
    match filter {
        "tag-key" => Some(tags.keys().any(wanted)),
        "tag-value" => Some(tags.values().any(wanted)),
        _ => Some(tags.get(filter.strip_prefix("tag:")?).is_some_and(wanted)),
    }
}
