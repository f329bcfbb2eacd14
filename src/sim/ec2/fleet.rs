//! The instances. Lookups by id take constant time, and a page costs only the instances that it passes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use chrono::SubsecRound;
use serde::Deserialize;

use super::network::{SECURITY_GROUPS, VPCS, subnet_id};
use crate::sim::world::{Time, aws_id, later};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum InstanceState {
    Pending = 0,
    Running = 16,
    ShuttingDown = 32,
    Terminated = 48,
    Stopping = 64,
    Stopped = 80,
}

impl InstanceState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::ShuttingDown => "shutting-down",
            Self::Terminated => "terminated",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
        }
    }
}

/// An instance. The default is a running, untagged `m5.large` in `us-east-1a`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InstanceSpec {
    /// Generated when absent.
    pub id: Option<String>,
    pub state: InstanceState,
    pub instance_type: String,
    pub zone: String,
    pub image_id: String,
    pub architecture: String,
    pub tags: BTreeMap<String, String>,
    pub vpc_id: String,
    /// When absent, the VPC's subnet in the zone.
    pub subnet_id: Option<String>,
    /// Each group's id and name.
    pub security_groups: Vec<(String, String)>,
    /// Generated when absent.
    pub private_ip: Option<Ipv4Addr>,
    /// Whether it has a public address while running.
    pub public: bool,
    /// Whether it has a second network interface, with an address of its own.
    pub second_interface: bool,
    /// `spot`, for example; absent for on-demand instances.
    pub lifecycle: Option<String>,
    pub capacity_reservation_id: Option<String>,
    pub key_name: Option<String>,
    pub tenancy: String,
    /// The name of its IAM instance profile.
    pub instance_profile: Option<String>,
    pub requester_id: Option<String>,
    /// The service that manages it, such as `eks.amazonaws.com`. Listings hide it unless asked not to.
    pub managed_by: Option<String>,
    /// EC2 denies knowing the instance for this long after its launch.
    #[serde(skip)]
    pub visible_after: Duration,
}

impl Default for InstanceSpec {
    fn default() -> Self {
        let (group_id, group_name) = SECURITY_GROUPS[0];
        Self {
            id: None,
            state: InstanceState::Running,
            instance_type: "m5.large".into(),
            zone: "us-east-1a".into(),
            image_id: aws_id("ami", 0),
            architecture: "x86_64".into(),
            tags: BTreeMap::new(),
            vpc_id: VPCS[0].into(),
            subnet_id: None,
            security_groups: vec![(group_id.into(), group_name.into())],
            private_ip: None,
            public: false,
            second_interface: false,
            lifecycle: None,
            capacity_reservation_id: None,
            key_name: None,
            tenancy: "default".into(),
            instance_profile: None,
            requester_id: None,
            managed_by: None,
            visible_after: Duration::ZERO,
        }
    }
}

impl InstanceSpec {
    pub fn tag(mut self, key: &str, value: &str) -> Self {
        self.tags.insert(key.to_owned(), value.to_owned());
        self
    }
}

/// Instances share specs, and what is unique to one follows from its serial number.
pub struct Instance {
    pub id: Arc<str>,
    pub serial: u64,
    pub reservation: u64,
    pub launched_at: Time,
    /// A `Name` tag kept outside the shared spec.
    name: Option<Box<str>>,
    pub spec: Arc<InstanceSpec>,
}

impl Instance {
    pub fn to_spec(&self) -> InstanceSpec {
        let tags = self.tags().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        InstanceSpec { id: Some(self.id.to_string()), tags, ..(*self.spec).clone() }
    }

    pub fn is_visible(&self, now: Time) -> bool {
        self.spec.visible_after.is_zero() || later(self.launched_at, self.spec.visible_after) <= now
    }

    pub fn launch_time(&self) -> Time {
        self.launched_at.trunc_subsecs(0)
    }

    pub fn tags(&self) -> impl Iterator<Item = (&str, &str)> {
        let shared = self.spec.tags.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        self.name.as_deref().map(|name| ("Name", name)).into_iter().chain(shared)
    }

    /// A terminated instance has lost its addresses, groups and volumes.
    pub fn is_attached(&self) -> bool {
        self.spec.state != InstanceState::Terminated
    }

    pub fn vpc_id(&self) -> Option<&str> {
        self.is_attached().then_some(&self.spec.vpc_id)
    }

    pub fn subnet_id(&self) -> Option<String> {
        let spec = &self.spec;
        self.is_attached().then(|| spec.subnet_id.clone().unwrap_or_else(|| subnet_id(&spec.vpc_id, &spec.zone)))
    }

    pub fn security_groups(&self) -> &[(String, String)] {
        if self.is_attached() { &self.spec.security_groups } else { &[] }
    }

    /// Each network interface's id and address, the primary first.
    pub fn interfaces(&self) -> impl Iterator<Item = (String, Ipv4Addr)> {
        let count = if self.is_attached() { 1 + u32::from(self.spec.second_interface) } else { 0 };
        (0..count).map(|index| {
            let generated = Ipv4Addr::from(0x0a00_0004 + (index << 23) + self.serial as u32);
            let address = self.spec.private_ip.filter(|_| index == 0).unwrap_or(generated);
            (aws_id("eni", self.serial * 2 + u64::from(index)), address)
        })
    }

    pub fn private_ip(&self) -> Option<Ipv4Addr> {
        self.interfaces().next().map(|(_, address)| address)
    }

    /// From 198.18.0.0/15, which is set aside for tests and routed nowhere.
    pub fn public_ip(&self) -> Option<Ipv4Addr> {
        let has_one = self.spec.public && self.spec.state == InstanceState::Running;
        has_one.then(|| Ipv4Addr::from(0xc612_0000 + (self.serial as u32 + 1) % (1 << 17)))
    }

    pub fn volume_id(&self) -> Option<String> {
        self.is_attached().then(|| aws_id("vol", self.serial))
    }

    pub fn profile_arn(&self) -> Option<String> {
        let name = self.spec.instance_profile.as_ref()?;
        Some(format!("arn:aws:iam::{}:instance-profile/{name}", crate::sim::AWS_ACCOUNT))
    }

    pub fn state_reason(&self) -> Option<&'static str> {
        let is_up = matches!(self.spec.state, InstanceState::Pending | InstanceState::Running);
        (!is_up).then_some("Client.UserInitiatedShutdown")
    }
}

pub fn private_dns_name(address: Ipv4Addr) -> String {
    format!("ip-{}.ec2.internal", address.to_string().replace('.', "-"))
}

pub fn public_dns_name(address: Ipv4Addr) -> String {
    format!("ec2-{}.compute-1.amazonaws.com", address.to_string().replace('.', "-"))
}

#[derive(Default)]
pub struct Fleet {
    instances: BTreeMap<u64, Instance>,
    serials: HashMap<Arc<str>, u64>,
    next_serial: u64,
    /// When each terminated instance stops being listed.
    lingering: BTreeSet<(Time, String)>,
}

impl Fleet {
    pub fn next_serial(&self) -> u64 {
        self.next_serial
    }

    pub fn launch(&mut self, spec: InstanceSpec, now: Time) -> String {
        self.insert(Arc::new(spec), self.next_serial, None, now)
    }

    pub fn insert(&mut self, spec: Arc<InstanceSpec>, reservation: u64, name: Option<String>, at: Time) -> String {
        let serial = self.next_serial;
        self.next_serial += 1;
        let text = spec.id.clone().unwrap_or_else(|| aws_id("i", serial));
        self.remove(&text);
        let id = Arc::<str>::from(text.as_str());
        self.serials.insert(id.clone(), serial);
        let name = name.map(String::into_boxed_str);
        self.instances.insert(serial, Instance { id, serial, reservation, launched_at: at, name, spec });
        text
    }

    pub fn get(&self, id: &str) -> Option<&Instance> {
        self.instances.get(self.serials.get(id)?)
    }

    pub fn from(&self, serial: u64) -> impl Iterator<Item = &Instance> {
        self.instances.range(serial..).map(|(_, instance)| instance)
    }

    pub fn update(&mut self, id: &str, change: impl FnOnce(&mut InstanceSpec)) -> bool {
        let Some(instance) = self.serials.get(id).and_then(|serial| self.instances.get_mut(serial)) else {
            return false;
        };
        let mut spec = instance.to_spec();
        change(&mut spec);
        instance.name = None;
        instance.spec = Arc::new(spec);
        true
    }

    /// The instance stays listed for an hour. Unknown ids are ignored.
    pub fn terminate(&mut self, id: &str, now: Time) {
        if self.update(id, |spec| spec.state = InstanceState::Terminated) {
            self.lingering.insert((later(now, Duration::from_hours(1)), id.to_owned()));
        }
    }

    pub fn forget_terminated(&mut self, now: Time) {
        while self.lingering.first().is_some_and(|(until, _)| *until <= now)
            && let Some((_, id)) = self.lingering.pop_first()
        {
            self.remove(&id);
        }
    }

    pub fn remove(&mut self, id: &str) -> bool {
        self.serials.remove(id).and_then(|serial| self.instances.remove(&serial)).is_some()
    }
}
