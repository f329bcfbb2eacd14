//! The instance types and shapes that the clouds know.

use super::groups::Provider;

pub struct InstanceType {
    pub name: &'static str,
    /// vCPUs, or OCPUs on OCI.
    pub cpus: u32,
    pub memory_gib: u32,
    pub gpus: u32,
    pub architecture: &'static str,
}

const fn x86(name: &'static str, cpus: u32, memory_gib: u32, gpus: u32) -> InstanceType {
    InstanceType { name, cpus, memory_gib, gpus, architecture: "x86_64" }
}

const fn arm(name: &'static str, cpus: u32, memory_gib: u32) -> InstanceType {
    InstanceType { name, cpus, memory_gib, gpus: 0, architecture: "arm64" }
}

const AWS: &[InstanceType] = &[
    x86("t3.micro", 2, 1, 0),
    x86("t3.medium", 2, 4, 0),
    x86("m5.large", 2, 8, 0),
    x86("m5.xlarge", 4, 16, 0),
    x86("m5.2xlarge", 8, 32, 0),
    x86("m5.4xlarge", 16, 64, 0),
    x86("c5.large", 2, 4, 0),
    x86("c5.xlarge", 4, 8, 0),
    x86("c5.2xlarge", 8, 16, 0),
    x86("r5.large", 2, 16, 0),
    x86("g4ad.xlarge", 4, 16, 1),
    x86("g4dn.xlarge", 4, 16, 1),
    x86("g6f.large", 2, 8, 1),
    x86("p4d.24xlarge", 96, 1152, 8),
    arm("m6g.large", 2, 8),
    arm("c7g.xlarge", 4, 8),
];

const TENCENT: &[InstanceType] = &[
    x86("S5.MEDIUM4", 2, 4, 0),
    x86("S5.MEDIUM8", 2, 8, 0),
    x86("S5.LARGE8", 4, 8, 0),
    x86("S5.LARGE16", 4, 16, 0),
    x86("GA2.2XLARGE16", 8, 16, 1),
    x86("GN7.2XLARGE32", 8, 32, 1),
    arm("SR1.MEDIUM4", 2, 4),
];

const OCI: &[InstanceType] = &[
    x86("VM.Standard.E4.Flex", 1, 16, 0),
    arm("VM.Standard.A1.Flex", 1, 6),
    arm("VM.Standard.A2.Flex", 1, 6),
    arm("VM.Standard.Ampere.Generic", 1, 6),
    x86("VM.Standard2.1", 1, 15, 0),
    x86("VM.Standard2.2", 2, 30, 0),
    x86("VM.Standard2.4", 4, 60, 0),
    x86("VM.GPU.A10.1", 15, 240, 1),
    x86("BM.GPU.MI300X.8", 112, 2048, 8),
    InstanceType { gpus: 4, ..arm("BM.GPU.GB200.4", 144, 960) },
];

/// Whether an OCI pool chooses the size of this shape.
pub fn is_flexible(shape: &str) -> bool {
    shape.ends_with(".Flex") || shape.ends_with(".Generic")
}

pub fn instance_types(provider: Provider) -> &'static [InstanceType] {
    match provider {
        Provider::Aws => AWS,
        Provider::Tencent => TENCENT,
        Provider::Oci => OCI,
    }
}

pub fn instance_type(provider: Provider, name: &str) -> Option<&'static InstanceType> {
    instance_types(provider).iter().find(|known| known.name == name)
}
