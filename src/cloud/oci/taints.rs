//! The taints of a pool's new nodes: the kubelet's own, and the one that OKE gives GPU nodes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::shapes;
use crate::model::node_group::{GpuMaker, Hints, Taint};

pub fn read(metadata: &BTreeMap<String, Value>, shape: &str) -> Hints {
    let text = |key: &str| metadata.get(key).and_then(Value::as_str).unwrap_or_default();
    let mut hints =
        Hints::from_kubelet_arguments(text("kubelet-extra-args")).or(Hints::from_user_data(text("user_data")));
    if shapes::has_gpus(shape) {
        let (key, value) =
            if shapes::gpu_maker(shape) == GpuMaker::Amd { ("amd.com/gpu", "present") } else { ("nvidia.com/gpu", "") };
        hints.add_taint(Taint { key: key.into(), value: value.into(), effect: "NoSchedule".into() });
    }
    hints
}
