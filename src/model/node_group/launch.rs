//! The kinds of node that a group may launch, and how much of its target each one meets.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Hints, Launch, Machine};

/// What a target size counts. With `units`, a node is one unit unless its group weighs its instance types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TargetUnit {
    #[default]
    Units,
    Vcpu,
    MemoryMib,
    Unknown,
}

impl TargetUnit {
    /// The weight of an instance type, where the unit alone decides it.
    pub fn weight_of(self, machine: &Machine) -> Option<u32> {
        let weight = match self {
            Self::Vcpu => machine.cpu,
            Self::MemoryMib => machine.memory_mib.try_into().ok()?,
            Self::Units | Self::Unknown => return None,
        };
        (weight > 0).then_some(weight)
    }
}

/// One of the ways in which a group launches nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchChoice {
    pub launch: Launch,
    /// The launch template that supplies all but the type, when `launch` overrides only that.
    pub template: Option<Launch>,
    /// None if the group alone does not tell. Never zero.
    pub weight: Option<u32>,
}

impl LaunchChoice {
    /// The launch configuration or template whose [`LaunchDetails`] complete this choice.
    pub fn lookup(&self) -> Option<&Launch> {
        match self.launch {
            Launch::Configuration(_) | Launch::Template { .. } => Some(&self.launch),
            _ => self.template.as_ref(),
        }
    }

    /// What it may launch, the preferred first.
    pub fn machines(&self, details: &LaunchDetails) -> Vec<MachineSpec> {
        match self.launch.clone() {
            Launch::Type(name) => vec![MachineSpec::Type(name)],
            Launch::Sized { instance_type, machine } => vec![MachineSpec::Sized { instance_type, machine }],
            _ => details.machines.clone(),
        }
    }
}

/// What a launch configuration or template says about a new node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchDetails {
    /// The preferred first. Empty if it leaves the type to the group.
    pub machines: Vec<MachineSpec>,
    pub cpu_options: CpuOptions,
    pub hints: Hints,
}

/// An instance type whose size must be looked up, or a size that is given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MachineSpec {
    Type(String),
    Sized { instance_type: Option<String>, machine: Machine },
}

impl MachineSpec {
    pub fn instance_type(&self) -> Option<&str> {
        match self {
            Self::Type(name) => Some(name),
            Self::Sized { instance_type, .. } => instance_type.as_deref(),
        }
    }
}

/// Cores and threads that replace an instance type's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuOptions {
    pub cores: Option<u32>,
    pub threads_per_core: Option<u32>,
}

impl CpuOptions {
    /// A type has one or two threads a core. If that is unknown, this errs towards fewer CPUs.
    pub fn apply(self, machine: Machine) -> Machine {
        if self == Self::default() {
            return machine;
        }
        let own_threads = machine.threads_per_core.unwrap_or(2).max(1);
        let cores = self.cores.unwrap_or(machine.cpu.div_ceil(own_threads));
        let threads_per_core = self.threads_per_core.or(machine.threads_per_core);
        let cpu = cores.saturating_mul(threads_per_core.unwrap_or(1));
        Machine { cpu, threads_per_core, ..machine }
    }
}
