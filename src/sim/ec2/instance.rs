//! One instance: its spec, and what follows from that and its serial number.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use chrono::SubsecRound;
use serde::Deserialize;

use super::devices::Devices;
use super::network::{SECURITY_GROUPS, VPCS, subnet_id};
use crate::sim::world::{Time, aws_id, later, scramble};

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
    /// Generated when absent.
    pub client_token: Option<String>,
    /// Kept by the simulator, once a write has changed the instance's volumes or interfaces.
    #[serde(skip)]
    pub devices: Option<Arc<Devices>>,
    #[serde(skip)]
    pub equipment: Equipment,
}

/// What an instance is launched with, beyond one address on each interface and a root volume.
#[derive(Clone, Copy, Debug, Default)]
pub struct Equipment {
    /// Otherwise addresses count up from one instance to the next.
    pub has_scattered_address: bool,
    /// On each interface, as Kubernetes takes them for pods. At most 16.
    pub secondary_addresses: u32,
    pub has_ipv6: bool,
    /// At most 3.
    pub data_volumes: u64,
}

pub type OwnTags = Box<[(&'static str, Box<str>)]>;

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
            client_token: None,
            devices: None,
            equipment: Equipment::default(),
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
#[derive(Clone)]
pub struct Instance {
    pub id: Arc<str>,
    pub serial: u64,
    pub reservation: u64,
    pub launched_at: Time,
    /// Kept outside the shared spec.
    pub own_tags: OwnTags,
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
        self.own_tags.iter().map(|(key, value)| (*key, &**value)).chain(shared)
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

    /// The address of an interface that the instance was launched with.
    pub fn launch_address(&self, index: u32) -> Ipv4Addr {
        // An odd factor only permutes the addresses.
        let factor = if self.spec.equipment.has_scattered_address { 0x4f_1bbd } else { 1 };
        let host = (self.serial as u32).wrapping_mul(factor) % (1 << 23);
        let generated = Ipv4Addr::from(0x0a00_0004 + (index << 23) + host);
        self.spec.private_ip.filter(|_| index == 0).unwrap_or(generated)
    }

    /// From one /18 of 100.64.0.0/10. In a large fleet, some belong to several instances.
    pub fn launch_secondary_addresses(&self, index: u32) -> Vec<Ipv4Addr> {
        let subnet = 0x6440_0000 + ((scramble(self.serial) as u32 % 256) << 14);
        let host = |number: u32| scramble(self.serial << 5 | u64::from(index << 4 | number)) as u32 % (1 << 14);
        (0..self.spec.equipment.secondary_addresses).map(|number| Ipv4Addr::from(subnet + host(number))).collect()
    }

    pub fn private_ip(&self) -> Option<Ipv4Addr> {
        self.is_attached().then(|| self.launch_address(0))
    }

    /// From 198.18.0.0/15, which is set aside for tests and routed nowhere.
    pub fn public_ip(&self) -> Option<Ipv4Addr> {
        let has_one = self.spec.public && self.spec.state == InstanceState::Running;
        has_one.then(|| Ipv4Addr::from(0xc612_0000 + (self.serial as u32 + 1) % (1 << 17)))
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
