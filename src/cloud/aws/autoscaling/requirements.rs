//! Instance requirements, which a group or a launch template gives in place of a type.

use crate::model::node_group::{GpuMaker, Machine};

/// A minimum of zero means none, but no instance type is smaller than this.
const SMALLEST_CPU: u32 = 1;
const SMALLEST_MEMORY_MIB: u64 = 512;
const GPU_MAKERS: [&str; 2] = ["nvidia", "amd"];
const NOT_GPUS: [&str; 7] = ["vu9p", "inferentia", "inferentia2", "trainium", "trainium2", "u30", "gaudi-hl-205"];
const NVIDIA_GPUS: [&str; 11] = ["a100", "a10g", "h100", "k520", "k80", "l4", "l40s", "m60", "t4", "t4g", "v100"];
const AMD_GPUS: [&str; 1] = ["radeon-pro-v520"];

pub struct Requirements<'a> {
    min_cpu: Option<i32>,
    min_memory_mib: Option<i32>,
    min_gib_per_cpu: Option<f64>,
    min_accelerators: Option<i32>,
    max_accelerators: Option<i32>,
    accelerator_types: Vec<&'a str>,
    accelerator_makers: Vec<&'a str>,
    accelerator_names: Vec<&'a str>,
}

/// Auto Scaling and EC2 each have a type of their own, with the same accessors.
macro_rules! from_sdk {
    ($sdk:ident) => {
        impl<'a> From<&'a $sdk::types::InstanceRequirements> for Requirements<'a> {
            fn from(given: &'a $sdk::types::InstanceRequirements) -> Self {
                Self {
                    min_cpu: given.v_cpu_count().and_then(|range| range.min()),
                    min_memory_mib: given.memory_mib().and_then(|range| range.min()),
                    min_gib_per_cpu: given.memory_gib_per_v_cpu().and_then(|range| range.min()),
                    min_accelerators: given.accelerator_count().and_then(|range| range.min()),
                    max_accelerators: given.accelerator_count().and_then(|range| range.max()),
                    accelerator_types: given.accelerator_types().iter().map(AsRef::as_ref).collect(),
                    accelerator_makers: given.accelerator_manufacturers().iter().map(AsRef::as_ref).collect(),
                    accelerator_names: given.accelerator_names().iter().map(AsRef::as_ref).collect(),
                }
            }
        }
    };
}

from_sdk!(aws_sdk_autoscaling);
from_sdk!(aws_sdk_ec2);

impl Requirements<'_> {
    /// The smallest machines that meet the requirements. If an accelerator may or may not be a GPU
    /// there are two, and the one without a GPU comes first.
    pub fn minimums(&self) -> Vec<Machine> {
        let cpu = at_least_zero(self.min_cpu).max(SMALLEST_CPU);
        let by_ratio = (self.min_gib_per_cpu.unwrap_or(0.0) * f64::from(cpu) * 1024.0) as u64;
        let memory_mib = u64::from(at_least_zero(self.min_memory_mib)).max(by_ratio).max(SMALLEST_MEMORY_MIB);
        let with_gpus = |gpu: u32| Machine {
            cpu,
            memory_mib,
            gpu,
            gpu_maker: (gpu > 0).then(|| self.gpu_maker()),
            ..Machine::default()
        };
        match self.accelerators() {
            count if count == 0 || !self.allows_gpus() => vec![with_gpus(0)],
            count if self.allows_only_gpus() => vec![with_gpus(count)],
            count => vec![with_gpus(0), with_gpus(count)],
        }
    }

    /// Naming a kind of accelerator asks for at least one.
    fn accelerators(&self) -> u32 {
        let lists = [&self.accelerator_types, &self.accelerator_makers, &self.accelerator_names];
        let names_a_kind = lists.iter().any(|list| !list.is_empty()) && self.max_accelerators != Some(0);
        at_least_zero(self.min_accelerators).max(names_a_kind.into())
    }

    /// Known only where the requirements allow no other.
    fn gpu_maker(&self) -> GpuMaker {
        let only = |list: &[&str], allowed: &[&str]| !list.is_empty() && list.iter().all(|it| allowed.contains(it));
        if only(&self.accelerator_makers, &["nvidia"]) || only(&self.accelerator_names, &NVIDIA_GPUS) {
            GpuMaker::Nvidia
        } else if only(&self.accelerator_makers, &["amd"]) || only(&self.accelerator_names, &AMD_GPUS) {
            GpuMaker::Amd
        } else {
            GpuMaker::Unknown
        }
    }

    fn allows_gpus(&self) -> bool {
        self.entries_are_gpus().iter().all(|list| list.is_empty() || list.contains(&true))
    }

    fn allows_only_gpus(&self) -> bool {
        self.entries_are_gpus().iter().any(|list| !list.is_empty() && !list.contains(&false))
    }

    /// For each list, whether each of its entries stands for GPUs.
    fn entries_are_gpus(&self) -> [Vec<bool>; 3] {
        [
            self.accelerator_types.iter().map(|kind| *kind == "gpu").collect(),
            self.accelerator_makers.iter().map(|maker| GPU_MAKERS.contains(maker)).collect(),
            self.accelerator_names.iter().map(|name| !NOT_GPUS.contains(name)).collect(),
        ]
    }
}

fn at_least_zero(number: Option<i32>) -> u32 {
    number.and_then(|number| number.try_into().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::types::builders::InstanceRequirementsBuilder;
    use aws_sdk_ec2::types::{AcceleratorCount, InstanceRequirements, MemoryGiBPerVCpu, VCpuCountRange};

    use super::*;

    fn minimums(given: InstanceRequirementsBuilder) -> Vec<(u32, u64, u32)> {
        let machines = Requirements::from(&given.build()).minimums();
        machines.iter().map(|machine| (machine.cpu, machine.memory_mib, machine.gpu)).collect()
    }

    #[test]
    fn a_gpus_maker_is_known_only_where_no_other_is_allowed() {
        let none = InstanceRequirements::builder;
        let maker = |given: InstanceRequirementsBuilder| Requirements::from(&given.build()).minimums()[0].gpu_maker;
        let nvidia = || none().accelerator_manufacturers("nvidia".into());
        assert_eq!(maker(nvidia()), Some(GpuMaker::Nvidia));
        assert_eq!(maker(none().accelerator_names("t4".into())), Some(GpuMaker::Nvidia));
        assert_eq!(maker(none().accelerator_names("radeon-pro-v520".into())), Some(GpuMaker::Amd));
        assert_eq!(maker(nvidia().accelerator_manufacturers("amd".into())), Some(GpuMaker::Unknown));
        assert_eq!(maker(none().accelerator_names("trainium".into())), None);
    }

    #[test]
    fn minimums_follow_from_every_bound() {
        let none = InstanceRequirements::builder;
        assert_eq!(minimums(none()), [(1, 512, 0)]);
        let four_cpus = none().v_cpu_count(VCpuCountRange::builder().min(4).build());
        let ratio = MemoryGiBPerVCpu::builder().min(2.0).build();
        assert_eq!(minimums(four_cpus.memory_gib_per_v_cpu(ratio)), [(4, 8192, 0)]);

        let nvidia = || none().accelerator_manufacturers("nvidia".into());
        assert_eq!(minimums(nvidia()), [(1, 512, 1)]);
        assert_eq!(minimums(nvidia().accelerator_count(AcceleratorCount::builder().max(0).build())), [(1, 512, 0)]);
        assert_eq!(minimums(nvidia().accelerator_manufacturers("xilinx".into())), [(1, 512, 0), (1, 512, 1)]);
        assert_eq!(minimums(none().accelerator_names("inferentia".into())), [(1, 512, 0)]);
    }
}
