//! A varied fleet that depends only on serial numbers, so it is the same on every run.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::TimeDelta;

use super::fleet::Fleet;
use super::instance::{InstanceSpec, InstanceState};
use super::network::{SECURITY_GROUPS, VPCS, ZONES};
use crate::sim::world::{Time, aws_id, scramble};

/// Distinct specs in a fleet of any size.
const VARIANTS: u64 = 512;

const TYPES: [(&str, &str); 6] = [
    ("m5.large", "x86_64"),
    ("m5.xlarge", "x86_64"),
    ("c5.2xlarge", "x86_64"),
    ("r5.large", "x86_64"),
    ("m6g.large", "arm64"),
    ("g4dn.xlarge", "x86_64"),
];

pub fn seed(fleet: &mut Fleet, count: usize, now: Time) -> Vec<String> {
    let mut specs = HashMap::new();
    let mut ids = Vec::with_capacity(count);
    while ids.len() < count {
        let reservation = fleet.next_serial();
        let dice = scramble(reservation);
        let variant = (dice >> 32) % VARIANTS;
        let spec: &Arc<InstanceSpec> = specs.entry(variant).or_insert_with(|| Arc::new(spec(variant)));
        let size = [1, 1, 1, 2, 3, 4][(dice >> 48) as usize % 6];
        let launched_at = now - TimeDelta::minutes(10 + (dice >> 8) as i64 % 40_000);
        for _ in 0..usize::min(size, count - ids.len()) {
            let name = (!spec.tags.is_empty()).then(|| ("Name", format!("node-{}", fleet.next_serial()).into()));
            ids.push(fleet.insert_unlagged(spec.clone(), reservation, name.into_iter().collect(), launched_at));
        }
    }
    ids
}

fn spec(variant: u64) -> InstanceSpec {
    let mut rng = fastrand::Rng::with_seed(scramble(variant));
    let (instance_type, architecture) = TYPES[rng.usize(..TYPES.len())];
    let groups = [SECURITY_GROUPS[0], SECURITY_GROUPS[rng.usize(1..SECURITY_GROUPS.len())]];
    let is_spot = rng.u8(..5) == 0;
    let spec = InstanceSpec {
        state: match rng.u8(..40) {
            0..=3 => InstanceState::Stopped,
            4 | 5 => InstanceState::Terminated,
            6 => InstanceState::Pending,
            7 => InstanceState::Stopping,
            8 => InstanceState::ShuttingDown,
            _ => InstanceState::Running,
        },
        instance_type: instance_type.into(),
        architecture: architecture.into(),
        zone: ZONES[rng.usize(..ZONES.len())].into(),
        image_id: aws_id("ami", rng.u64(..4)),
        vpc_id: VPCS[usize::from(rng.u8(..4) == 0)].into(),
        security_groups: groups[rng.usize(..2)..].iter().map(|&(id, name)| (id.into(), name.into())).collect(),
        public: rng.u8(..3) == 0,
        second_interface: rng.u8(..6) == 0,
        lifecycle: is_spot.then(|| "spot".into()),
        capacity_reservation_id: (!is_spot && rng.u8(..8) == 0).then(|| aws_id("cr", rng.u64(..2))),
        key_name: [None, Some("ops"), Some("deploy")][rng.usize(..3)].map(Into::into),
        tenancy: if rng.u8(..12) == 0 { "dedicated" } else { "default" }.into(),
        instance_profile: (rng.u8(..4) > 0).then(|| "worker".into()),
        requester_id: (rng.u8(..3) == 0).then(|| "210987654321".into()),
        ..InstanceSpec::default()
    };
    if rng.u8(..25) == 0 {
        return spec;
    }
    let spec = spec
        .tag("team", ["web", "api", "data", "ml", "platform"][rng.usize(..5)])
        .tag("env", ["prod", "staging", "dev"][rng.usize(..3)]);
    match rng.u8(..10) {
        0 => spec.tag("note", "R&D <\"café\">, 50% *done*?"),
        1 => spec.tag("spare", ""),
        2..=4 => spec.tag("kubernetes.io/cluster/main", "owned"),
        _ => spec,
    }
}
