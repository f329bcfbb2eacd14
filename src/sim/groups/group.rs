//! One group's life, beneath all three wire formats. Each event happens at its due time, however late it is noticed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::records::{Activity, ActivityKind, Node, View};
use super::spec::{GroupSpec, LaunchSource, Launches, NodeState, Provider, Removal, RemovalCause, Write};
use crate::sim::ec2::{Fleet, InstanceSpec, InstanceState};
use crate::sim::types::instance_type;
use crate::sim::world::{Time, hash, later, oci_id, tencent_id};

const MAX_RECORDS: usize = 100_000;
const MAX_ACTIVITIES: usize = 1_000;
const MAX_DELETED: usize = 100;
const MAX_HISTORY: usize = 1_000;
const NODE_TEMPLATE_TAG: &str = "k8s.io/cluster-autoscaler/node-template";

pub struct Group {
    pub id: String,
    pub provider: Provider,
    pub serial: u64,
    pub created_at: Time,
    pub spec: GroupSpec,
    pub live: View,
    pub activities: VecDeque<Activity>,
    pub(super) writes: VecDeque<Write>,
    pub(super) removals: VecDeque<Removal>,
    pub(super) frozen: Option<View>,
    history: VecDeque<(Time, View)>,
    launch_due: Option<Time>,
    /// Launches were tried and did not arrive; the next change tries again.
    pub(super) gave_up: bool,
    next_due: Option<Time>,
    issued: u64,
}

impl Group {
    pub(super) fn new(provider: Provider, serial: u64, spec: GroupSpec, now: Time, fleet: &mut Fleet) -> Self {
        let mut group = Self {
            id: String::new(),
            provider,
            serial,
            created_at: now,
            live: View { desired: spec.desired, ..View::default() },
            spec,
            activities: VecDeque::new(),
            writes: VecDeque::new(),
            removals: VecDeque::new(),
            frozen: None,
            history: VecDeque::new(),
            launch_due: None,
            gave_up: false,
            next_due: None,
            issued: 0,
        };
        group.id = match provider {
            Provider::Aws => group.name(),
            Provider::Tencent => tencent_id("asg", serial),
            Provider::Oci => oci_id("nodepool", serial),
        };
        group.launch(group.shortfall(), NodeState::Running, now, fleet);
        group.settle(now, fleet);
        group
    }

    pub fn name(&self) -> String {
        self.spec.name.clone().unwrap_or_else(|| format!("group-{}", self.serial))
    }

    pub fn instance_type(&self) -> &str {
        self.spec.instance_type.as_deref().unwrap_or(self.provider.default_instance_type())
    }

    pub fn launch_name(&self) -> String {
        self.spec.launch_name.clone().unwrap_or_else(|| format!("launch-{}", self.serial))
    }

    pub fn launch_key(&self) -> u64 {
        self.spec.launch_name.as_deref().map_or(self.serial, hash)
    }

    pub fn launch_source(&self) -> LaunchSource {
        let has_overrides = self.spec.weight > 1 || !self.spec.listed_types.is_empty();
        if has_overrides { LaunchSource::MixedOverride } else { self.spec.launch_source }
    }

    pub fn weight(&self) -> u32 {
        if self.provider != Provider::Aws {
            return 1;
        }
        match (self.spec.capacity_type.as_deref(), instance_type(Provider::Aws, self.instance_type())) {
            (Some("vcpu"), Some(known)) => known.cpus,
            (Some("memory-mib"), Some(known)) => known.memory_gib * 1024,
            _ => self.spec.weight.max(1),
        }
    }

    pub fn encoded_user_data(&self) -> Option<String> {
        self.spec.user_data.as_ref().map(|script| BASE64_STANDARD.encode(script))
    }

    /// The tags, with labels and taints written as AWS and Tencent groups carry them.
    pub fn tags_with_template(&self) -> BTreeMap<String, String> {
        let mut tags = self.spec.tags.clone();
        for (kind, pairs) in [("label", &self.spec.labels), ("taint", &self.spec.taints)] {
            tags.extend(pairs.iter().map(|(key, value)| (format!("{NODE_TEMPLATE_TAG}/{kind}/{key}"), value.clone())));
        }
        tags
    }

    /// What a read at `now` shows.
    pub fn view(&self, now: Time) -> &View {
        let lagging = self.history.iter().rfind(|(since, _)| later(*since, self.spec.read_lag) <= now);
        self.frozen.as_ref().or(lagging.or(self.history.front()).map(|(_, view)| view)).unwrap_or(&self.live)
    }

    pub fn node(&self, id: &str) -> Option<&Node> {
        self.live.nodes.iter().find(|node| node.id == id)
    }

    pub fn is_scaling(&self) -> bool {
        self.next_due.is_some()
    }

    pub(super) fn advance_to(&mut self, now: Time, fleet: &mut Fleet) {
        while let Some(due) = self.next_due.filter(|due| *due <= now) {
            self.settle(due, fleet);
        }
    }

    /// Works out the consequences of a change made at `now`. Every change ends here.
    pub(super) fn settle(&mut self, now: Time, fleet: &mut Fleet) {
        // A change that also turns lag on must lag too.
        if self.history.is_empty() && !self.spec.read_lag.is_zero() {
            self.history.push_back((Time::MIN_UTC, self.live.clone()));
        }
        while self.runs("Terminate")
            && self.capacity() >= self.spec.desired.saturating_add(self.weight())
            && let Some(victim) = self.live.nodes.iter().position(|node| node.is_active() && !node.protected)
        {
            self.dismiss(victim, RemovalCause::ScaleIn, now, fleet);
        }
        self.finish_transitions(now, fleet);
        if self.shortfall() == 0 || self.gave_up || !self.runs("Launch") {
            self.launch_due = None;
        } else if *self.launch_due.get_or_insert(later(now, self.spec.launch_delay)) <= now {
            self.launch_due = None;
            self.attempt_launch(now, fleet);
        }
        let shortfall = self.shortfall();
        let failed = self.live.failed.take().filter(|_| matches!(self.spec.launches, Launches::Fail(_)));
        self.live.failed = failed.map(|(count, reason)| (count.min(shortfall), reason)).filter(|(count, _)| *count > 0);
        self.next_due = self.live.nodes.iter().filter_map(|node| node.due).chain(self.launch_due).min();
        self.publish(now);
    }

    /// Whether the group does this by itself to reach its size.
    fn runs(&self, process: &str) -> bool {
        match self.provider {
            Provider::Aws => self.spec.suspended_processes.iter().all(|suspended| suspended != process),
            Provider::Tencent => !self.spec.disabled,
            Provider::Oci => true,
        }
    }

    fn publish(&mut self, now: Time) {
        self.live.changes += 1;
        self.live.size_changes += u64::from(self.live.desired != self.spec.desired);
        self.live.desired = self.spec.desired;
        if self.spec.read_lag.is_zero() {
            self.history.clear();
            return;
        }
        self.history.push_back((now, self.live.clone()));
        while self.history.len() > MAX_HISTORY
            || self.history.get(1).is_some_and(|(since, _)| later(*since, self.spec.read_lag) <= now)
        {
            self.history.pop_front();
        }
    }

    fn capacity(&self) -> u32 {
        let counted = self.live.nodes.iter().filter(|node| node.is_active() || node.owes_decrement).count();
        (counted as u32).saturating_mul(self.weight())
    }

    /// The nodes still needed to reach the desired size.
    pub(super) fn shortfall(&self) -> u32 {
        self.spec.desired.saturating_sub(self.capacity()).div_ceil(self.weight())
    }

    fn attempt_launch(&mut self, now: Time, fleet: &mut Fleet) {
        match self.spec.launches.clone() {
            Launches::Deliver => {
                let state = if self.spec.boot_delay.is_zero() { NodeState::Running } else { NodeState::Creating };
                self.launch(self.shortfall(), state, now, fleet);
            }
            Launches::Stall => self.gave_up = true,
            Launches::Fail(reason) => {
                self.gave_up = true;
                self.live.failed = Some((self.shortfall(), reason.clone()));
                self.begin(ActivityKind::Launch, Vec::new(), now, now, Some(reason));
            }
        }
    }

    /// Wakes stopped nodes before it makes new ones.
    pub(super) fn launch(&mut self, count: u32, state: NodeState, now: Time, fleet: &mut Fleet) -> Vec<String> {
        let due = (state == NodeState::Creating).then(|| later(now, self.spec.boot_delay));
        let mut ids = Vec::new();
        for node in self.live.nodes.iter_mut().filter(|node| node.state == NodeState::Stopped).take(count as usize) {
            (node.state, node.due) = (state, due);
            ids.push(node.id.clone());
        }
        let zones = self.provider.zones();
        let mut specs = [None, None, None];
        while ids.len() < count as usize {
            let turn = self.issued as usize % zones.len();
            let (zone, serial) = (zones[turn], self.issue());
            let id = match self.provider {
                Provider::Aws => {
                    let spec = specs[turn].get_or_insert_with(|| Arc::new(self.instance_spec(zone, state)));
                    fleet.insert(spec.clone(), fleet.next_serial(), now)
                }
                Provider::Tencent => tencent_id("ins", serial),
                Provider::Oci => oci_id("instance", serial),
            };
            ids.push(id.clone());
            self.live.nodes.push(Node { state, due, ..Node::running(id, zone, self.instance_type(), now) });
        }
        if !ids.is_empty() {
            self.begin(ActivityKind::Launch, ids.clone(), now, due.unwrap_or(now), None);
        }
        ids
    }

    pub(super) fn attach(&mut self, instance: &str, now: Time) {
        self.live.nodes.push(Node::running(instance.to_owned(), self.provider.zones()[0], self.instance_type(), now));
        self.spec.desired += self.weight();
    }

    fn instance_spec(&self, zone: &str, state: NodeState) -> InstanceSpec {
        let architecture =
            instance_type(Provider::Aws, self.instance_type()).map_or("x86_64", |known| known.architecture);
        let spec = InstanceSpec {
            state: if state == NodeState::Creating { InstanceState::Pending } else { InstanceState::Running },
            instance_type: self.instance_type().to_owned(),
            architecture: architecture.to_owned(),
            zone: zone.to_owned(),
            tags: self.spec.tags.clone(),
            ..InstanceSpec::default()
        };
        spec.tag("aws:autoscaling:groupName", &self.id)
    }

    pub(super) fn dismiss(&mut self, index: usize, cause: RemovalCause, now: Time, fleet: &mut Fleet) {
        let node = &mut self.live.nodes[index];
        node.state = if cause == RemovalCause::Stopped { NodeState::Stopping } else { NodeState::Deleting };
        node.due = Some(later(now, self.spec.terminate_delay));
        node.wire_state = None;
        node.is_marked = false;
        fleet.update_at(&node.id, now, |instance| instance.state = InstanceState::ShuttingDown);
        push_bounded(&mut self.removals, Removal { node: node.id.clone(), cause }, MAX_RECORDS);
    }

    fn finish_transitions(&mut self, now: Time, fleet: &mut Fleet) {
        let weight = self.weight();
        self.live.nodes.retain_mut(|node| {
            if node.due.take_if(|due| *due <= now).is_none() {
                return true;
            }
            self.spec.desired = self.spec.desired.saturating_sub(u32::from(node.owes_decrement) * weight);
            node.owes_decrement = false;
            match node.state {
                NodeState::Creating | NodeState::Running => {
                    node.state = NodeState::Running;
                    fleet.update_at(&node.id, now, |instance| instance.state = InstanceState::Running);
                }
                NodeState::Stopping | NodeState::Stopped => node.state = NodeState::Stopped,
                NodeState::Retained => {}
                NodeState::Deleting => {
                    fleet.terminate(&node.id, now);
                    push_bounded(&mut self.live.deleted, node.clone(), MAX_DELETED);
                }
            }
            node.state != NodeState::Deleting
        });
    }

    pub(super) fn begin(
        &mut self,
        kind: ActivityKind,
        nodes: Vec<String>,
        started: Time,
        ends: Time,
        error: Option<String>,
    ) -> Activity {
        let activity = Activity { serial: self.issue(), kind, nodes, started, ends, error };
        push_bounded(&mut self.activities, activity.clone(), MAX_ACTIVITIES);
        activity
    }

    pub(super) fn record(&mut self, write: Write) {
        push_bounded(&mut self.writes, write, MAX_RECORDS);
    }

    /// A number that no other node or activity of any group has.
    fn issue(&mut self) -> u64 {
        self.issued += 1;
        (self.serial << 24) + self.issued
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    if queue.len() == limit {
        queue.pop_front();
    }
    queue.push_back(item);
}
