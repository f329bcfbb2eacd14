//! A new node's capacity, as Kubernetes would state it.

use std::collections::BTreeMap;

use crate::model::node_group::{GpuMaker, Hints, Machine};

/// `machine` is without the sizes in the tags, which replace whatever they name here.
pub fn of(machine: &Machine, hints: &Hints) -> BTreeMap<String, String> {
    let gpus = gpu_resource(machine).map(|name| (name, machine.gpu.to_string()));
    let storage = hints.disk_gib.map(|size| ("ephemeral-storage", format!("{size}Gi")));
    let always = [
        ("cpu", machine.cpu.to_string()),
        ("memory", format!("{}Mi", machine.memory_mib)),
        ("pods", hints.pods().to_string()),
    ];
    let own = always.into_iter().chain(gpus).chain(storage).map(|(name, amount)| (name.to_owned(), amount));
    own.chain(hints.resources.clone()).collect()
}

/// Whether the node has GPUs that its capacity cannot name.
pub fn omits_gpus(machine: &Machine, hints: &Hints) -> bool {
    let mut names = [GpuMaker::Nvidia, GpuMaker::Amd].into_iter().filter_map(GpuMaker::resource);
    machine.gpu > 0 && gpu_resource(machine).is_none() && !names.any(|name| hints.resources.contains_key(name))
}

fn gpu_resource(machine: &Machine) -> Option<&'static str> {
    machine.gpu_maker.filter(|_| machine.gpu > 0)?.resource()
}
