//! A fleet as varied as a large company's, so that what is measured on it holds for real ones.
//!
//! Each workload has about 250 instances, and its own names, images and security groups. It is a pool of Kubernetes
//! nodes, an Auto Scaling group or a set of single servers, and is tagged as those are.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::TimeDelta;
use fastrand::Rng;

use super::fleet::Fleet;
use super::instance::{Equipment, InstanceSpec, InstanceState, OwnTags};
use super::network::{VPCS, ZONES};
use crate::sim::world::{Time, aws_id, scramble, uuid};

const INSTANCES_PER_WORKLOAD: usize = 250;
const WORKLOADS_PER_CLUSTER: u64 = 8;
const FAMILIES: [&str; 10] = ["m5", "m6i", "m7g", "m7i", "c5", "c6g", "c7i", "r6g", "r6i", "t3"];
const SIZES: [&str; 5] = ["large", "xlarge", "2xlarge", "4xlarge", "8xlarge"];
const PRODUCTS: [&str; 12] = [
    "billing",
    "catalog",
    "checkout",
    "identity",
    "ingest",
    "ledger",
    "mail",
    "media",
    "ranking",
    "search",
    "shipping",
    "telemetry",
];
const ROLES: [&str; 8] = ["api", "batch", "cache", "gateway", "indexer", "stream", "web", "worker"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    NodePool,
    Group,
    Servers,
}

/// What the instances of one launch have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Variant {
    workload: u64,
    zone: usize,
    /// Which of its workload's instance types and images it has.
    choice: u64,
    state: u8,
}

pub fn seed(fleet: &mut Fleet, count: usize, now: Time) -> Vec<String> {
    let workloads = count.div_ceil(INSTANCES_PER_WORKLOAD) as u64;
    let mut specs = HashMap::new();
    let mut ids = Vec::with_capacity(count);
    while ids.len() < count {
        let reservation = fleet.next_serial();
        let mut rng = Rng::with_seed(scramble(reservation));
        let variant = Variant {
            workload: rng.u64(..workloads),
            zone: rng.usize(..ZONES.len()),
            choice: rng.u64(..4),
            state: rng.u8(..30).min(3),
        };
        let spec: &Arc<InstanceSpec> = specs.entry(variant).or_insert_with(|| Arc::new(spec(variant)));
        let launched_at = now - TimeDelta::seconds(rng.i64(600..8_000_000));
        let size = [1, 1, 1, 1, 2, 3][rng.usize(..6)];
        for _ in 0..usize::min(size, count - ids.len()) {
            let tags = own_tags(variant.workload, reservation, fleet.next_serial());
            ids.push(fleet.insert_unlagged(spec.clone(), reservation, tags, launched_at));
        }
    }
    ids
}

fn kind(workload: u64) -> Kind {
    [Kind::NodePool, Kind::Group, Kind::NodePool, Kind::Group, Kind::Servers][workload as usize % 5]
}

fn name(workload: u64) -> String {
    let mut rng = Rng::with_seed(scramble(workload));
    format!("{}-{}-{workload}", PRODUCTS[rng.usize(..PRODUCTS.len())], ROLES[rng.usize(..ROLES.len())])
}

fn own_tags(workload: u64, reservation: u64, serial: u64) -> OwnTags {
    let mut tags = vec![("Name", format!("node-{serial}"))];
    match kind(workload) {
        Kind::NodePool => tags.extend([
            ("karpenter.sh/nodeclaim", format!("{}-{:05x}", name(workload), scramble(serial) >> 44)),
            ("aws:ec2:fleet-id", format!("fleet-{}", uuid(!reservation))),
        ]),
        Kind::Group => {}
        Kind::Servers => tags.push(("ticket", format!("OPS-{}", scramble(serial) % 100_000))),
    }
    tags.into_iter().map(|(key, value)| (key, value.into())).collect()
}

fn spec(Variant { workload, zone, choice, state }: Variant) -> InstanceSpec {
    let mut rng = Rng::with_seed(scramble(!workload));
    let (kind, name) = (kind(workload), name(workload));
    let cluster = workload / WORKLOADS_PER_CLUSTER;
    // A pool mixes instance types, and the others mix an older image with a newer one.
    let mixed = if kind == Kind::NodePool { choice as usize } else { 0 };
    let family = FAMILIES[(rng.usize(..FAMILIES.len()) + mixed) % FAMILIES.len()];
    let own_group = (aws_id("sg", workload), name.clone());
    let shared_group = (aws_id("sg", !cluster), format!("cluster-{cluster}-shared"));
    let spec = InstanceSpec {
        state: [InstanceState::Stopped, InstanceState::Terminated, InstanceState::Pending, InstanceState::Running]
            [usize::from(state)],
        instance_type: format!("{family}.{}", SIZES[rng.usize(..SIZES.len())]),
        architecture: if family.ends_with('g') { "arm64" } else { "x86_64" }.into(),
        zone: ZONES[zone].into(),
        image_id: aws_id("ami", workload * 2 + choice % 2),
        vpc_id: VPCS[cluster as usize % VPCS.len()].into(),
        subnet_id: Some(aws_id("subnet", cluster * 3 + zone as u64)),
        security_groups: vec![own_group, shared_group],
        public: kind != Kind::NodePool && rng.u8(..3) == 0,
        second_interface: kind == Kind::NodePool && choice > 1,
        lifecycle: (kind == Kind::NodePool && rng.bool()).then(|| "spot".into()),
        key_name: (kind != Kind::NodePool).then(|| format!("ops-{cluster}")),
        instance_profile: Some(name.clone()),
        requester_id: (kind == Kind::Group).then(|| "210987654321".into()),
        equipment: Equipment {
            has_scattered_address: true,
            secondary_addresses: if kind == Kind::NodePool { [3, 9, 9, 14][rng.usize(..4)] } else { 0 },
            has_ipv6: rng.u8(..8) == 0,
            data_volumes: [0, 0, 1, 2][rng.usize(..4)],
        },
        ..InstanceSpec::default()
    };
    let spec = spec
        .tag("team", PRODUCTS[rng.usize(..PRODUCTS.len())])
        .tag("env", ["prod", "staging", "dev"][rng.usize(..3)])
        .tag("service", &name)
        .tag("cost-center", &rng.u32(1000..1400).to_string());
    let from_template = |spec: InstanceSpec| {
        spec.tag("aws:ec2launchtemplate:id", &aws_id("lt", workload))
            .tag("aws:ec2launchtemplate:version", &(1 + choice % 2 + workload % 40).to_string())
    };
    match kind {
        Kind::NodePool => from_template(spec)
            .tag(&format!("kubernetes.io/cluster/cluster-{cluster}"), "owned")
            .tag("eks:eks-cluster-name", &format!("cluster-{cluster}"))
            .tag("karpenter.sh/nodepool", &name)
            .tag("karpenter.k8s.aws/ec2nodeclass", &name),
        Kind::Group => from_template(spec).tag("aws:autoscaling:groupName", &format!("{name}-{:x}", rng.u32(..))),
        Kind::Servers => spec.tag("backup", ["daily", "weekly", "none"][choice as usize % 3]),
    }
}
